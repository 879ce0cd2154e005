#include "base/files.h"
#include "base/log.h"
#include "base/sim/sim.h"
#include "server/identity.h"
#include "tests/unit/test.h"

#define THIS_RELEASE ((struct level_range){0})

struct start {
    struct id server, cluster;
    struct identity *identity;
};

/* Restarts the machine on those folders, and joins the given cluster unless it is zero. */
static struct error *restart(struct sim_machine *machine, enum server_role role, const char *first,
                             const char *second, struct start *out) {
    if (sim_is_up(machine)) sim_crash(machine, SIM_POWER_CUT);
    struct env *env = sim_boot(machine);
    struct identity *identity;
    TRY(identity_open(env, role, THIS_RELEASE, (const char *[]){first, second}, second ? 2 : 1,
                      "/wal", &identity));
    sim_keep(env, identity);
    if (!id_is_zero(out->cluster)) TRY(identity_join(identity, out->cluster));
    *out = (struct start){identity->server, identity_cluster(identity), identity};
    return NULL;
}

static void test_a_server_keeps_its_id_and_cluster_when_folders_are_added(void **state UNUSED) {
    struct sim *sim = sim_new(1);
    struct sim_machine *machine = sim_add_machine(sim, "a", 1);
    struct start first = {.cluster = {{7}}}, later = {0};
    assert_ok(restart(machine, SERVER_TSERVER, "/one", NULL, &first));
    assert_ok(restart(machine, SERVER_TSERVER, "/deep/two", "/one", &later));
    assert_false(id_is_zero(first.server));
    assert_true(id_equal(first.server, later.server) && id_equal(first.cluster, later.cluster));
    sim_free(sim);
}

static void test_the_log_is_found_whatever_the_order_of_the_folders(void **state UNUSED) {
    static const char *const orders[][3] = {
        {"/one", "/two"}, {"/two", "/one"}, {"/new", "/two", "/one"}};
    struct sim *sim = sim_new(1);
    struct sim_machine *machine = sim_add_machine(sim, "a", 1);
    struct id server = {0};
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        struct env *env = sim_boot(machine);
        struct identity *identity;
        assert_ok(identity_open(env, SERVER_TSERVER, THIS_RELEASE, orders[i], orders[i][2] ? 3 : 2,
                                NULL, &identity));
        sim_keep(env, identity);
        if (i == 0) server = identity->server;
        assert_true(id_equal(server, identity->server));
        assert_string_equal(identity->log_dir, "/one/log");
        assert_null(identity->missing);
        sim_crash(machine, SIM_POWER_CUT);
    }
    sim_free(sim);
}

static void test_wrong_folders_are_refused(void **state UNUSED) {
    struct sim *sim = sim_new(2);
    struct sim_machine *machine = sim_add_machine(sim, "a", 1);
    struct start start = {0};
    assert_ok(restart(machine, SERVER_TSERVER, "/one", "/two", &start));
    assert_fails(restart(machine, SERVER_MASTER, "/one", "/two", &start), ERR_INVALID,
                 "belongs to a tablet server");
    assert_fails(restart(machine, SERVER_TSERVER, "/one", "/one", &start), ERR_BUSY, "in use");
    assert_fails(restart(machine, SERVER_TSERVER, "/", NULL, &start), ERR_INVALID, "neither empty");

    sim_crash(machine, SIM_KILL);
    assert_ok(files_remove_dir(sim_boot(machine), "/wal/log"));
    assert_fails(restart(machine, SERVER_TSERVER, "/one", "/two", &start), ERR_NOT_FOUND,
                 "/wal/log is empty");
    sim_free(sim);
}

static void test_the_folder_of_another_server_is_refused(void **state UNUSED) {
    struct sim *sim = sim_new(2);
    struct sim_machine *machine = sim_add_machine(sim, "a", 1);
    struct env *env = sim_boot(machine);
    struct identity *other;
    struct start start = {0};
    assert_ok(identity_open(env, SERVER_TSERVER, THIS_RELEASE, (const char *[]){"/other"}, 1, NULL,
                            &other));
    sim_keep(env, other);
    assert_ok(restart(machine, SERVER_TSERVER, "/one", NULL, &start));
    assert_fails(restart(machine, SERVER_TSERVER, "/one", "/other", &start), ERR_INVALID,
                 "/other belongs to another server");
    assert_fails(restart(machine, SERVER_TSERVER, "/other", NULL, &start), ERR_INVALID,
                 "/wal/log belongs to another server");
    sim_free(sim);
}

static void test_a_tablet_server_starts_without_a_data_folder(void **state UNUSED) {
    struct sim *sim = sim_new(2);
    struct sim_machine *machine = sim_add_machine(sim, "a", 1);
    struct sim_disk *disk = sim_add_disk(machine, "/two");
    struct start first = {0}, later = {0};
    assert_ok(restart(machine, SERVER_TSERVER, "/one", "/two", &first));
    assert_ok(restart(machine, SERVER_TSERVER, "/one", NULL, &later));
    assert_string_equal(later.identity->missing, "/two");
    assert_ok(restart(machine, SERVER_TSERVER, "/one", "/two", &later));
    assert_null(later.identity->missing);

    sim_set_disk_state(disk, SIM_DISK_FAILED);
    for (int again = 0; again < 2; again++) {
        assert_ok(restart(machine, SERVER_TSERVER, "/one", "/two", &later));
        assert_true(!later.identity->troubles[0] && error_is(later.identity->troubles[1], ERR_IO));
    }
    sim_wipe_disk(disk);
    assert_true(sim_flip_bit(machine, "/one/identity", 200));
    assert_ok(restart(machine, SERVER_TSERVER, "/one", "/two", &later));
    assert_true(error_is(later.identity->troubles[0], ERR_CORRUPT) && !later.identity->troubles[1]);
    assert_string_equal(later.identity->missing, "/two");
    assert_true(id_equal(first.server, later.server));

    assert_true(sim_flip_bit(machine, "/wal/log/identity", 200));
    assert_fails(restart(machine, SERVER_TSERVER, "/one", "/two", &later), ERR_CORRUPT,
                 "cannot run without its log");
    sim_free(sim);
}

static void test_a_folder_that_there_is_no_room_for_is_formatted_late(void **state UNUSED) {
    struct sim *sim = sim_new(2);
    struct sim_machine *machine = sim_add_machine(sim, "a", 1);
    struct sim_disk *disk = sim_add_disk(machine, "/two");
    struct start start = {0};
    sim_resize_disk(disk, 0);
    assert_fails(restart(machine, SERVER_TSERVER, "/one", "/two/new", &start), ERR_NO_SPACE,
                 "/two/new");
    assert_ok(restart(machine, SERVER_TSERVER, "/one", NULL, &start));
    assert_ok(restart(machine, SERVER_TSERVER, "/one", "/two/new", &start));
    assert_null(start.identity->troubles[1]);
    assert_fails(identity_format_late(start.identity, 1), ERR_NO_SPACE, "/two/new");

    /* What has come to be there meanwhile is not written over. */
    struct env *env = start.identity->env;
    sim_resize_disk(disk, GIB);
    assert_ok(files_make_dirs(env, "/two/new/photos"));
    assert_fails(identity_format_late(start.identity, 1), ERR_INVALID, "neither empty");
    assert_ok(files_write_sealed(env, "/two/new/identity", &(struct file_format){"PUKUSELF", 1},
                                 slice_of_text("another's")));
    assert_fails(identity_format_late(start.identity, 1), ERR_INVALID, "now has an identity");
    assert_ok(env_remove(env, "/two/new/photos"));
    assert_ok(env_remove(env, "/two/new/identity"));

    assert_ok(identity_format_late(start.identity, 1));
    assert_fails(env_lock_dir(env, "/two/new"), ERR_BUSY, "in use");
    assert_ok(restart(machine, SERVER_TSERVER, "/one", "/two/new", &start));
    assert_true(!start.identity->missing && !start.identity->troubles[1]);
    sim_free(sim);
}

static void test_a_master_needs_all_its_folders(void **state UNUSED) {
    struct sim *sim = sim_new(2);
    struct sim_machine *machine = sim_add_machine(sim, "a", 1);
    struct start start = {0};
    assert_ok(restart(machine, SERVER_MASTER, "/one", NULL, &start));
    assert_fails(restart(machine, SERVER_MASTER, "/typo", NULL, &start), ERR_NOT_FOUND,
                 "/one is empty or was not given");
    assert_true(sim_flip_bit(machine, "/one/identity", 200));
    assert_fails(restart(machine, SERVER_MASTER, "/one", NULL, &start), ERR_CORRUPT, "checksum");
    sim_free(sim);
}

static void test_formatting_survives_a_power_cut_at_any_point(void **state UNUSED) {
    size_t cuts = 0;
    for (uint64_t seed = 0; seed < 300; seed++) {
        struct sim *sim = sim_new(seed);
        struct sim_machine *machine = sim_add_machine(sim, "a", 1);
        struct env *env = sim_boot(machine);
        struct identity *identity = NULL;
        sim_crash_at_file_call(machine, SIM_POWER_CUT, 1 + seed % 50);
        error_free(identity_open(env, SERVER_TSERVER, THIS_RELEASE,
                                 (const char *[]){"/one", "/two"}, 2, "/wal", &identity));
        sim_keep(env, identity);
        cuts += !sim_is_up(machine);
        struct start start = {0};
        assert_ok(restart(machine, SERVER_TSERVER, "/one", "/two", &start));
        sim_free(sim);
    }
    assert_in_range(cuts, 150, 299);
}

static void test_a_file_of_a_newer_format_is_refused(void **state UNUSED) {
    struct sim *sim = sim_new(3);
    struct env *env = sim_boot(sim_add_machine(sim, "a", 1));
    struct buffer payload CLEANUP(buffer_release) = {0};
    assert_ok(
        files_write_sealed(env, "/f", &(struct file_format){"PUKUTEST", 2}, slice_of_text("x")));
    assert_fails(files_read_sealed(env, "/f", &(struct file_format){"PUKUTEST", 1}, &payload),
                 ERR_UNSUPPORTED, "has format 2");
    sim_free(sim);
}

int main(void) {
    log_set_level(LOG_NONE);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_server_keeps_its_id_and_cluster_when_folders_are_added),
        cmocka_unit_test(test_the_log_is_found_whatever_the_order_of_the_folders),
        cmocka_unit_test(test_wrong_folders_are_refused),
        cmocka_unit_test(test_the_folder_of_another_server_is_refused),
        cmocka_unit_test(test_a_tablet_server_starts_without_a_data_folder),
        cmocka_unit_test(test_a_folder_that_there_is_no_room_for_is_formatted_late),
        cmocka_unit_test(test_a_master_needs_all_its_folders),
        cmocka_unit_test(test_formatting_survives_a_power_cut_at_any_point),
        cmocka_unit_test(test_a_file_of_a_newer_format_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
