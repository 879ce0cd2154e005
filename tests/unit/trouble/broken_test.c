/* Disks that fail, hang or are gone, in a simulated cluster. */
#include "tests/unit/trouble/rig.h"

static size_t running_replicas(const struct rig *rig) {
    size_t count = 0;
    for (size_t i = 0; i < rig->options.tservers; i++)
        count += host_count(&rig->tservers[i], LOG).running;
    return count;
}

static void test_a_failed_data_disk_costs_only_its_own_replicas(void **state UNUSED) {
    for (enum sim_disk_state how = SIM_DISK_READ_ONLY; how <= SIM_DISK_FAILED; how++) {
        struct rig *rig = rig_new((struct rig_options){(int)how, 1, 3, false});
        struct rig_table *table = rig_new_table(rig, "t", 3);
        assert_ok(table_write(table, 1000));
        struct host *host = rig_busiest(rig);
        size_t spared = host_count(host, DATA0).running;
        assert_true(spared > 0);
        sim_set_disk_state(host->disks[DATA1], how);
        AWAIT(rig, host_reported_state(host, DATA1) == DISK_FAILED);
        assert_int_equal(host_count(host, DATA1).running, 0);
        assert_true(host_count(host, DATA0).running >= spared);
        assert_ok(table_write(table, 1000));

        /* They are evicted and deleted, and made again on the other disk. */
        AWAIT(rig, host_count(host, DATA0).rows == 2000 && host_count(host, DATA1).all == 0);
        assert_ok(rig_create(rig, "new", 3));
        AWAIT(rig, host_count(host, DATA0).running == 2 * (size_t)TABLETS);

        /* The files that could not be deleted come back, but their replicas do not. */
        sim_set_disk_state(host->disks[DATA1], SIM_DISK_SOUND);
        host_restart(host, SIM_KILL);
        AWAIT(rig, host_count(host, DATA0).rows == 2000);
        assert_int_equal(host_count(host, DATA1).all, 0);
        table_check(table);
        rig_free(rig);
    }
}

static void test_an_evicted_replica_never_opens_with_its_successors_log(void **state UNUSED) {
    struct rig *rig = rig_new((struct rig_options){1, 1, 3, false});
    struct rig_table *table = rig_new_table(rig, "t", 3);
    struct host *host = rig->tservers;
    assert_ok(table_write(table, 1000));
    assert_true(host_count(host, DATA1).running > 0);
    sim_set_disk_state(host->disks[DATA1], SIM_DISK_FAILED);
    AWAIT(rig, host_count(host, DATA0).rows == 1000);

    sim_crash(rig->masters[0].machine, SIM_KILL);
    sim_set_disk_state(host->disks[DATA1], SIM_DISK_SOUND);
    sim_set_disk_state(host->disks[DATA0], SIM_DISK_FAILED);
    host_restart(host, SIM_KILL);
    sim_run_for(rig->sim, 3000);
    assert_int_equal(host_count(host, LOG).failed, TABLETS);
    assert_int_equal(host_count(host, LOG).running, 0);
    sim_set_disk_state(host->disks[DATA0], SIM_DISK_SOUND);
    host_restart(host, SIM_KILL);
    AWAIT(rig, host_count(host, DATA0).rows == 1000);
    rig_free(rig);
}

static struct error *fail_rowset_syncs(void *count, enum sim_file_call call, const char *path) {
    if (call != SIM_SYNC || !strstr(path, "/tablets/") || *(int *)count == 0) return NULL;
    --*(int *)count;
    return error_new(ERR_IO, "could not sync %s", path);
}

static void test_a_file_that_fails_to_sync_is_written_anew(void **state UNUSED) {
    struct rig *rig = rig_new((struct rig_options){2, 1, 1, false});
    struct rig_table *table = rig_new_table(rig, "t", 1);
    struct host *host = rig->tservers;
    int failures = 2;
    sim_set_disk_faults(host->machine, fail_rowset_syncs, &failures);
    while (failures > 0 || tserver_counts(host->tserver)->flushes < TABLETS) {
        assert_ok(table_write(table, 3000));
        sim_run_for(rig->sim, 2000);
    }
    assert_int_equal(host_disk_state(host, DATA0), DISK_SOUND);
    assert_int_equal(host_disk_state(host, DATA1), DISK_SOUND);
    host_restart(host, SIM_POWER_CUT);
    table_check(table);
    rig_free(rig);
}

static void test_a_folder_that_is_away_loses_no_last_copy(void **state UNUSED) {
    struct rig *rig = rig_new((struct rig_options){3, 1, 1, false});
    struct rig_table *table = rig_new_table(rig, "t", 1);
    struct host *host = rig->tservers;
    assert_ok(table_write(table, 1000));
    size_t away = host_count(host, DATA1).all;
    assert_in_range(away, 1, TABLETS - 1);
    for (int start = 0; start < 3; start++) { /* It cannot be read, and then is not given. */
        host->dir_count = start == 0 ? 2 : 1;
        sim_set_disk_state(host->disks[DATA1], SIM_DISK_FAILED);
        host_restart(host, SIM_POWER_CUT);
        sim_run_for(rig->sim, 20000);
        assert_int_equal(host_count(host, LOG).failed, away);
        assert_int_equal(host_count(host, LOG).running, TABLETS - away);
    }
    host->dir_count = 2;
    sim_set_disk_state(host->disks[DATA1], SIM_DISK_SOUND);
    host_restart(host, SIM_POWER_CUT);
    table_check(table);
    rig_free(rig);
}

static void test_the_replicas_of_a_replaced_disk_are_rebuilt(void **state UNUSED) {
    struct rig *rig = rig_new((struct rig_options){4, 1, 3, false});
    struct rig_table *table = rig_new_table(rig, "t", 3);
    assert_ok(table_write(table, 1000));
    struct host *host = rig_busiest(rig);
    sim_crash(host->machine, SIM_POWER_CUT);
    sim_wipe_disk(host->disks[DATA0]);
    host_restart(host, SIM_KILL);
    assert_true(host_count(host, LOG).failed > 0);
    AWAIT(rig, host_count(host, LOG).rows == 1000 && host_count(host, LOG).failed == 0);
    table_check(table);
    rig_free(rig);
}

static void test_the_replicas_of_a_failed_log_are_rebuilt(void **state UNUSED) {
    struct rig *rig = rig_new((struct rig_options){5, 1, 4, false});
    struct rig_table *table = rig_new_table(rig, "t", 3);
    struct host *host = rig_busiest(rig);
    sim_set_disk_state(host->disks[LOG], SIM_DISK_READ_ONLY);
    assert_ok(table_write(table, 1000));
    AWAIT(rig, host_reported_state(host, LOG) == DISK_FAILED);
    AWAIT(rig, host_count(host, LOG).running == 0 && running_replicas(rig) == 3 * (size_t)TABLETS);
    table_check(table);
    rig_free(rig);
}

static void test_leaders_leave_a_disk_that_hangs(void **state UNUSED) {
    for (int of_log = 0; of_log < 2; of_log++) {
        struct rig *rig = rig_new((struct rig_options){of_log, 1, 3, false});
        struct rig_table *table = rig_new_table(rig, "t", 3);
        assert_ok(table_write(table, 1000));
        struct host *host = rig_busiest(rig);
        enum mount mount = host_count(host, DATA0).leading ? DATA0 : DATA1;
        if (of_log) mount = LOG;
        sim_set_disk_state(host->disks[mount], SIM_DISK_HUNG);
        assert_ok(table_write(table, 60000));
        AWAIT(rig, host_reported_state(host, mount) == DISK_HUNG);
        assert_int_equal(host_count(host, mount).leading, 0);
        table_check(table);

        /* The other disk's replicas keep up, and are flushed though a flush is stuck. */
        size_t flushes = tserver_counts(host->tserver)->flushes;
        assert_ok(table_write(table, 60000));
        if (!of_log) AWAIT(rig, tserver_counts(host->tserver)->flushes > flushes);

        sim_set_disk_state(host->disks[mount], SIM_DISK_SOUND);
        AWAIT(rig, host_count(host, LOG).rows == table->acknowledged.count);
        AWAIT(rig, host_reported_state(host, mount) == DISK_SOUND);
        assert_int_equal(host_count(host, LOG).failed, 0);
        rig_free(rig);
    }
}

static void test_an_idle_master_leaves_a_disk_that_hangs_or_fails(void **state UNUSED) {
    static const struct {
        enum mount mount;
        enum sim_disk_state how;
    } cases[] = {{LOG, SIM_DISK_SYNCS_HANG},
                 {DATA0, SIM_DISK_HUNG},
                 {LOG, SIM_DISK_FAILED},
                 {DATA0, SIM_DISK_READ_ONLY}};
    for (int i = 0; i < (int)COUNT_OF(cases); i++) {
        struct rig *rig = rig_new((struct rig_options){i, 3, 1, false});
        struct host *first = rig_leading_master(rig);
        sim_set_disk_state(first->disks[cases[i].mount], cases[i].how);
        AWAIT(rig, rig_leading_master(rig) && rig_leading_master(rig) != first);
        assert_ok(rig_create(rig, "t", 1));
        rig_free(rig);
    }
}

static void test_a_pause_of_the_process_accuses_no_disk(void **state UNUSED) {
    struct rig *rig = rig_new((struct rig_options){6, 1, 1, false});
    struct host *host = rig->tservers;
    uint64_t hung_calls = sim_counts(rig->sim)->hung_calls;
    sim_set_disk_state(host->disks[DATA0], SIM_DISK_HUNG);
    AWAIT(rig, sim_counts(rig->sim)->hung_calls > hung_calls);
    sim_pause(host->machine, true);
    sim_run_for(rig->sim, 60000);
    sim_pause(host->machine, false);
    sim_run_for(rig->sim, 2000);
    assert_int_equal(host_disk_state(host, DATA0), DISK_SOUND);
    AWAIT(rig, host_disk_state(host, DATA0) == DISK_HUNG);
    rig_free(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_failed_data_disk_costs_only_its_own_replicas),
        cmocka_unit_test(test_an_evicted_replica_never_opens_with_its_successors_log),
        cmocka_unit_test(test_a_file_that_fails_to_sync_is_written_anew),
        cmocka_unit_test(test_a_folder_that_is_away_loses_no_last_copy),
        cmocka_unit_test(test_the_replicas_of_a_replaced_disk_are_rebuilt),
        cmocka_unit_test(test_the_replicas_of_a_failed_log_are_rebuilt),
        cmocka_unit_test(test_leaders_leave_a_disk_that_hangs),
        cmocka_unit_test(test_an_idle_master_leaves_a_disk_that_hangs_or_fails),
        cmocka_unit_test(test_a_pause_of_the_process_accuses_no_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
