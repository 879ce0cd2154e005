#include "base/sim/sim.h"
#include "tests/unit/disk/fixture.h"

/* Fails one file call, a read on both its tries, and counts down to it. */
static struct error *fail_nth_call(void *arg, enum sim_file_call call, const char *path UNUSED) {
    int64_t *calls_left = arg;
    int64_t left = (*calls_left)--;
    return left == 0 || (left == -1 && call == SIM_READ) ? error_new(ERR_IO, "the disk failed")
                                                         : NULL;
}

static struct error *write_whole(struct env *env, struct table *table) {
    struct disk_writer *writer;
    TRY(disk_writer_open(env, "/rows", table->columns, table->column_count, table->key_count,
                         &writer));
    struct error *err = table_append(table, table->key_count, writer);
    if (!err) err = disk_writer_finish(writer);
    disk_writer_close(writer);
    return err;
}

/* A read that has failed once must leave nothing behind that spoils the next. */
static struct error *read_whole(struct env *env, struct table *table) {
    struct opened opened CLEANUP(opened_close) = {
        .cache = disk_cache_new(env, &(struct disk_cache_options){.capacity_bytes = MIB})};
    TRY(disk_rowset_open(opened.cache, "/rows", &opened.rowset));
    struct error *err = read_and_compare(opened.rowset, table, 1);
    if (err) assert_ok(read_and_compare(opened.rowset, table, 1));
    return err;
}

static void fail_each_call(struct sim_machine *machine, struct env *env, struct table *table,
                           struct error *(*operation)(struct env *, struct table *)) {
    for (int64_t nth = 0;; nth++) {
        int64_t calls_left = nth;
        sim_set_disk_faults(machine, fail_nth_call, &calls_left);
        struct error *err = operation(env, table);
        sim_set_disk_faults(machine, NULL, NULL);
        if (!err) {
            assert_true(calls_left >= 0 && nth > 3); /* No failure was swallowed. */
            return;
        }
        assert_fails(err, ERR_IO, "/rows");
    }
}

static void test_failed_calls_are_reported_and_a_finished_file_is_durable(void **state UNUSED) {
    struct table table CLEANUP(table_release) = {0};
    table_add_even_keys(&table, 70000);
    sample_column(&(struct random){1}, SHAPE_NOISE, 70000, table_add(&table, PHYS_I64, false));
    struct sim *sim = sim_new(1);
    struct sim_machine *machine = sim_add_machine(sim, "host", 1);
    struct env *env = sim_boot(machine);

    fail_each_call(machine, env, &table, write_whole);
    assert_ok(env_sync_dir(env, "/"));
    sim_crash(machine, SIM_POWER_CUT);
    fail_each_call(machine, sim_boot(machine), &table, read_whole);
    sim_free(sim);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_failed_calls_are_reported_and_a_finished_file_is_durable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
