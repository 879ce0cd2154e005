#include "base/nowait.h"

#include "base/sim/sim.h"
#include "tests/unit/test.h"

static struct error *count_call(void *count, enum sim_file_call call UNUSED,
                                const char *path UNUSED) {
    ++*(size_t *)count;
    return NULL;
}

static struct error *fail_by_itself(void *arg UNUSED) {
    return error_new(ERR_BUSY, "its own");
}

static struct error *read_a_byte(void *file) {
    return file_read(file, 0, &(char){0}, 1);
}

static struct error *read_and_shrug(void *file) {
    error_free(read_a_byte(file));
    return NULL;
}

static void test_a_job_that_needs_a_file_is_turned_back(void **state UNUSED) {
    struct sim *sim = sim_new(1);
    struct sim_machine *machine = sim_add_machine(sim, "host", 1);
    struct file *file;
    assert_ok(env_open(sim_boot(machine), "/file", FILE_CREATE, &file));
    assert_ok(file_write(file, 0, slice_of_text("x")));
    size_t calls = 0;
    sim_set_disk_faults(machine, count_call, &calls);

    struct error *err;
    assert_false(nowait_run(read_a_byte, file, &err));
    assert_null(err);
    assert_false(nowait_run(read_and_shrug, file, &err));
    assert_int_equal(calls, 0);
    assert_true(nowait_run(fail_by_itself, NULL, &err));
    assert_fails(err, ERR_BUSY, "its own");
    assert_ok(read_a_byte(file));
    assert_int_equal(calls, 1);
    file_close(file);
    sim_free(sim);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_job_that_needs_a_file_is_turned_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
