#include "base/files.h"
#include "base/sim/sim.h"
#include "server/identity.h"
#include "tests/unit/test.h"

struct start {
    struct id server, cluster;
};

/* Restarts the machine on those folders, and joins the given cluster unless it is zero. */
static struct error *restart(struct sim_machine *machine, enum server_role role, const char *first,
                             const char *second, struct start *out) {
    if (sim_is_up(machine)) sim_crash(machine, SIM_POWER_CUT);
    struct env *env = sim_boot(machine);
    struct identity *identity;
    TRY(identity_open(env, role, (const char *[]){first, second}, second ? 2 : 1, "/wal",
                      &identity));
    sim_keep(env, identity);
    if (!id_is_zero(out->cluster)) TRY(identity_join(identity, out->cluster));
    *out = (struct start){identity->server, identity_cluster(identity)};
    return NULL;
}

static void test_a_server_keeps_its_id_and_cluster_when_folders_are_added(void **state UNUSED) {
    struct sim *sim = sim_new(1);
    struct sim_machine *machine = sim_add_machine(sim, "a", 1);
    struct start first = {.cluster = {{7}}}, later = {0};
    assert_ok(restart(machine, SERVER_TSERVER, "/one", NULL, &first));
    assert_ok(restart(machine, SERVER_TSERVER, "/deep/two", "/one", &later));
    assert_false(id_is_zero(first.server));
    assert_memory_equal(&first, &later, sizeof first);
    sim_free(sim);
}

static void test_wrong_folders_are_refused(void **state UNUSED) {
    struct sim *sim = sim_new(2);
    struct sim_machine *machine = sim_add_machine(sim, "a", 1);
    struct start start = {0};
    assert_ok(restart(machine, SERVER_TSERVER, "/one", "/two", &start));
    assert_fails(restart(machine, SERVER_TSERVER, "/one", NULL, &start), ERR_NOT_FOUND,
                 "/two is empty");
    assert_fails(restart(machine, SERVER_MASTER, "/one", "/two", &start), ERR_INVALID,
                 "belongs to a tablet server");
    assert_fails(restart(machine, SERVER_TSERVER, "/one", "/one", &start), ERR_BUSY, "in use");
    assert_fails(restart(machine, SERVER_TSERVER, "/", NULL, &start), ERR_INVALID, "neither empty");

    sim_crash(machine, SIM_KILL);
    assert_ok(files_remove_dir(sim_boot(machine), "/wal/log"));
    assert_fails(restart(machine, SERVER_TSERVER, "/one", "/two", &start), ERR_NOT_FOUND,
                 "/wal/log is empty");
    assert_true(sim_flip_bit(machine, "/one/identity", 200));
    assert_fails(restart(machine, SERVER_TSERVER, "/one", "/two", &start), ERR_CORRUPT, "checksum");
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
        error_free(identity_open(env, SERVER_TSERVER, (const char *[]){"/one", "/two"}, 2, "/wal",
                                 &identity));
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
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_server_keeps_its_id_and_cluster_when_folders_are_added),
        cmocka_unit_test(test_wrong_folders_are_refused),
        cmocka_unit_test(test_formatting_survives_a_power_cut_at_any_point),
        cmocka_unit_test(test_a_file_of_a_newer_format_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
