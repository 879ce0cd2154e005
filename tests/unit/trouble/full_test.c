/* Disks that fill up, in a simulated cluster. */
#include "base/files.h"
#include "tests/unit/trouble/rig.h"

#define EACH_TSERVER(host, rig)                                                                    \
    for (struct host *host = (rig)->tservers; host < (rig)->tservers + (rig)->options.tservers;    \
         host++)

static bool is_sound(const struct host *host) {
    bool sound = true;
    for (enum mount mount = 0; mount < MOUNT_COUNT; mount++)
        sound &= host_disk_state(host, mount) == DISK_SOUND;
    return sound;
}

/* With no restart, and with the very replicas that it had. */
static void recover(struct rig *rig, struct rig_table *table) {
    EACH_TSERVER(host, rig) host_free_all(host);
    EACH_TSERVER(host, rig) AWAIT(rig, is_sound(host));
    sim_run_for(rig->sim, 2000);
    assert_ok(table_write(table, 1000));
    table_check(table);
    EACH_TSERVER(host, rig) {
        AWAIT(rig, host_count(host, LOG).rows == host_count(rig->tservers, LOG).rows);
        assert_int_equal(host_count(host, LOG).failed, 0);
        MAP_EACH (entry, &host->tserver->shards[0].replicas)
            assert_int_equal(((const struct replica *)entry->value)->folder.joined, 0);
    }
}

static void test_full_disks_refuse_writes_and_serve_reads(void **state UNUSED) {
    static const struct {
        bool one_disk, log, data;
        const char *named;
    } cases[] = {{true, true, true, ":7050: the disk of /data"},
                 {false, true, false, ":7050: the disk of /log/log"},
                 {false, false, true, ":7050: the disk of /data"}};
    for (int i = 0; i < (int)COUNT_OF(cases); i++) {
        struct rig *rig = rig_new((struct rig_options){i, 1, 3, cases[i].one_disk});
        struct rig_table *table = rig_new_table(rig, "t", 3);
        assert_ok(table_write(table, 5000));
        EACH_TSERVER(host, rig) {
            for (enum mount mount = 0; mount < MOUNT_COUNT; mount++)
                if (mount == LOG ? cases[i].log : cases[i].data) host_fill(host, mount);
        }
        sim_run_for(rig->sim, 3000);
        assert_fails(table_write(table, 100), ERR_IO, cases[i].named);
        assert_int_equal(host_reported_state(rig->tservers, cases[i].log ? LOG : DATA0), DISK_FULL);
        table_check(table);

        struct host *leader = rig_busiest(rig);
        sim_crash(leader->machine, SIM_KILL);
        table_check(table);
        EACH_TSERVER(host, rig) host_restart(host, SIM_POWER_CUT);
        table_check(table);
        assert_fails(table_write(table, 100), ERR_IO, "is full");
        recover(rig, table);
        rig_free(rig);
    }
}

static void test_one_full_server_hands_over_and_catches_up(void **state UNUSED) {
    struct rig *rig = rig_new((struct rig_options){1, 1, 3, true});
    struct rig_table *table = rig_new_table(rig, "t", 3);
    assert_ok(table_write(table, 1000));
    struct host *full = rig_busiest(rig);
    host_fill_all(full);
    for (int i = 0; i < 30; i++) {
        assert_ok(table_write(table, 3000));
        sim_run_for(rig->sim, 200);
        host_fill_all(full);
    }
    assert_int_equal(host_count(full, LOG).leading, 0);
    assert_true(host_count(full, LOG).rows < table->acknowledged.count / 2);

    /* With a second one, there is no majority. */
    struct host *second = rig_busiest(rig);
    for (int i = 0; i < 200; i++) { /* Or what trimming frees might be enough to recover. */
        host_fill_all(full);
        host_fill_all(second);
        sim_run_for(rig->sim, 50);
    }
    assert_fails(table_write(table, 100), ERR_IO, "is full");
    table_check(table);
    recover(rig, table);
    rig_free(rig);
}

static void test_dropping_a_table_brings_space_back(void **state UNUSED) {
    struct rig *rig = rig_new((struct rig_options){2, 1, 3, true});
    struct rig_table *kept = rig_new_table(rig, "kept", 3), *big = rig_new_table(rig, "big", 3);
    assert_ok(table_write(kept, 1000));
    EACH_TSERVER(host, rig)
    sim_resize_disk(host->disks[LOG], sim_disk_used(host->disks[LOG]) + 8 * RIG_RESERVE);
    for (int refusals = 0; refusals < 5;) { /* At first, a flush may still bring some. */
        struct error *err = table_write(big, 4000);
        refusals = err ? refusals + 1 : 0;
        if (err) assert_fails(err, ERR_IO, "is full");
        sim_run_for(rig->sim, err ? 3000 : 300);
    }
    host_fill_all(rig->masters);
    EACH_TSERVER(host, rig) host_fill_all(host);
    sim_run_for(rig->sim, 3000);
    table_check(big);

    assert_ok(rig_drop(rig, "big"));
    EACH_TSERVER(host, rig) AWAIT(rig, is_sound(host));
    sim_run_for(rig->sim, 2000);
    assert_ok(table_write(kept, 1000));
    table_check(kept);
    rig_free(rig);
}

/* The client has ten times the reserve in flight when the space runs out. */
static void test_a_flood_into_small_disks_leaves_them_readable(void **state UNUSED) {
    struct rig *rig = rig_new((struct rig_options){5, 1, 3, true});
    struct rig_table *table = rig_new_table(rig, "t", 3);
    EACH_TSERVER(host, rig)
    sim_resize_disk(host->disks[LOG], sim_disk_used(host->disks[LOG]) + 6 * RIG_RESERVE);
    for (int i = 0; i < 40; i++) {
        table_add(table, 5000);
        sim_run_for(rig->sim, 6);
    }
    error_free(table_flush(table));
    table_check(table);
    assert_ok(rig_drop(rig, "t"));
    EACH_TSERVER(host, rig) AWAIT(rig, is_sound(host) && host_count(host, LOG).all == 0);
    rig_free(rig);
}

static struct error *refuse_log_writes(void *host, enum sim_file_call call, const char *path) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct sim_file *files = NULL;
    size_t count = sim_list_files(((struct host *)host)->machine, &arena, &files);
    for (size_t i = 0; i < count && call == SIM_WRITE && strstr(path, "/segments/"); i++)
        if (strstr(files[i].path, "/tablets/")) return error_new(ERR_NO_SPACE, "%s", path);
    return NULL;
}

/* As on a file system that copies on write, where reserved space is none. */
static void test_a_table_can_be_dropped_while_the_log_waits_for_space(void **state UNUSED) {
    struct rig *rig = rig_new((struct rig_options){6, 1, 1, true});
    struct rig_table *table = rig_new_table(rig, "t", 1);
    struct host *host = rig->tservers;
    sim_set_disk_faults(host->machine, refuse_log_writes, host);
    table_add(table, 100);
    AWAIT(rig, host_disk_state(host, LOG) == DISK_FULL);
    assert_ok(rig_drop(rig, "t"));
    AWAIT(rig, is_sound(host) && host_count(host, LOG).all == 0);
    sim_set_disk_faults(host->machine, NULL, NULL);
    AWAIT(rig, host_reported_state(host, LOG) == DISK_SOUND);
    assert_ok(table_write(rig_new_table(rig, "next", 1), 100));
    rig_free(rig);
}

static void test_a_flush_gets_through_on_the_ballast(void **state UNUSED) {
    struct rig *rig = rig_new((struct rig_options){3, 1, 1, true});
    struct rig_table *table = rig_new_table(rig, "t", 1);
    struct host *host = rig->tservers;
    for (int i = 0; i < 5; i++) assert_ok(table_write(table, 2000));
    assert_int_equal(tserver_counts(host->tserver)->flushes, 0);
    host_fill_all(host);
    AWAIT(rig, tserver_counts(host->tserver)->flushes > 0);
    recover(rig, table);
    rig_free(rig);
}

/* With room for nothing, for the first identity file, and for the second but for no subfolder. */
static void test_a_new_folder_on_a_full_disk_is_used_once_it_has_room(void **state UNUSED) {
    for (int stage = 0; stage < 3; stage++) {
        struct rig *rig = rig_new((struct rig_options){stage, 1, 1, false});
        struct host *host = rig->tservers;
        sim_crash(host->machine, SIM_POWER_CUT);
        if (stage < 2) sim_wipe_disk(host->disks[DATA1]);
        if (stage == 2) assert_ok(files_remove_dir(sim_boot(host->machine), "/data1/tablets"));
        sim_resize_disk(host->disks[DATA1],
                        sim_disk_used(host->disks[DATA1]) + (stage == 1 ? 100 : 0));
        for (int again = 0; again < 2; again++) {
            host_restart(host, SIM_KILL);
            assert_int_equal(host_disk_state(host, DATA1), DISK_FULL);
            sim_run_for(rig->sim, 10000);
            assert_int_equal(host_reported_state(host, DATA1), DISK_FULL);
        }
        host_free_all(host);
        AWAIT(rig, is_sound(host));
        struct rig_table *table = rig_new_table(rig, "t", 1);
        assert_ok(table_write(table, 1000));
        assert_true(host_count(host, DATA1).rows > 0);
        host_restart(host, SIM_POWER_CUT);
        assert_null(host->server->identity->missing);
        table_check(table);
        rig_free(rig);
    }
}

static void test_a_master_starts_and_serves_on_a_full_disk(void **state UNUSED) {
    struct rig *rig = rig_new((struct rig_options){4, 3, 3, true});
    struct rig_table *table = rig_new_table(rig, "t", 3);
    struct host *first = rig_leading_master(rig);
    host_fill_all(first);
    AWAIT(rig, rig_leading_master(rig) && rig_leading_master(rig) != first);
    for (size_t i = 0; i < MAX_MASTERS; i++) {
        host_fill_all(&rig->masters[i]);
        host_restart(&rig->masters[i], SIM_POWER_CUT);
    }
    assert_ok(rig_create(rig, "other", 3));
    assert_ok(rig_drop(rig, "other"));
    assert_ok(table_write(table, 100));
    rig_free(rig);
}

/* Another process takes every byte as soon as it is free, while rows are on their way. */
static void test_disks_may_fill_at_any_moment(void **state UNUSED) {
    size_t refusals = 0;
    for (int seed = 0; seed < 8; seed++) {
        struct rig *rig = rig_new((struct rig_options){seed, 1, 3, seed % 2});
        struct rig_table *table = rig_new_table(rig, "t", 3);
        struct random *random = sim_random(rig->sim);
        bool greedy[3] = {0};
        for (int step = 0; step < 200; step++) {
            size_t which = random_below(random, 3);
            if (random_one_in(random, 12)) greedy[which] = !random_one_in(random, 3);
            if (!greedy[which]) host_free_all(&rig->tservers[which]);
            if (random_one_in(random, 40))
                host_restart(&rig->tservers[which], (enum sim_crash)random_below(random, 2));
            table_add(table, random_below(random, 500));
            sim_run_for(rig->sim, random_below(random, 100));
            for (size_t i = 0; i < 3; i++)
                if (greedy[i]) host_fill_all(&rig->tservers[i]);
        }
        EACH_TSERVER(host, rig) host_free_all(host);
        struct error *err = table_flush(table);
        refusals += err != NULL;
        if (err) assert_fails(err, ERR_IO, "is full");
        recover(rig, table);
        rig_free(rig);
    }
    assert_true(refusals >= 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_full_disks_refuse_writes_and_serve_reads),
        cmocka_unit_test(test_one_full_server_hands_over_and_catches_up),
        cmocka_unit_test(test_dropping_a_table_brings_space_back),
        cmocka_unit_test(test_a_flood_into_small_disks_leaves_them_readable),
        cmocka_unit_test(test_a_table_can_be_dropped_while_the_log_waits_for_space),
        cmocka_unit_test(test_a_flush_gets_through_on_the_ballast),
        cmocka_unit_test(test_a_new_folder_on_a_full_disk_is_used_once_it_has_room),
        cmocka_unit_test(test_a_master_starts_and_serves_on_a_full_disk),
        cmocka_unit_test(test_disks_may_fill_at_any_moment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
