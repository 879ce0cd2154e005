/* A bulletin in the simulator: when it is made, who waits for it, and when it goes. */
#include "server/pages/bulletin.h"

#include "base/sim/sim.h"
#include "tests/unit/test.h"

enum { FRESH_MS = 2000, LONG_MS = 60000 };

static struct rig {
    struct sim *sim;
    struct bulletin bulletin;
    unsigned composed, discarded, reads;
    unsigned read; /* The edition that the last reader got, or 0 for none. */
} rig;

static void compose(void *arg UNUSED) {
    rig.composed++;
}

static void discard(void *edition) {
    rig.discarded++;
    free(edition);
}

static void note_read(void *arg UNUSED) {
    rig.reads++;
    rig.read = rig.bulletin.edition ? *(unsigned *)rig.bulletin.edition : 0;
}

static void ask(void) {
    bulletin_read(&rig.bulletin, note_read, NULL);
}

static void publish(void) {
    bulletin_publish(&rig.bulletin, NEW(unsigned, rig.composed), FRESH_MS, NULL);
}

static void assert_counts(unsigned composed, unsigned reads, unsigned read) {
    assert_int_equal(rig.composed, composed);
    assert_int_equal(rig.reads, reads);
    assert_int_equal(rig.read, read);
}

static int start(void **state UNUSED) {
    rig = (struct rig){.sim = sim_new(1)};
    struct env *env = sim_boot(sim_add_machine(rig.sim, "server", 1));
    rig.bulletin = (struct bulletin){env, compose, .discard = discard};
    return 0;
}

static int stop(void **state UNUSED) {
    sim_run_for(rig.sim, LONG_MS);
    assert_null(rig.bulletin.edition);
    error_free(rig.bulletin.failure);
    sim_free(rig.sim);
    return 0;
}

static void test_readers_share_one_edition_while_it_is_fresh(void **state UNUSED) {
    ask();
    ask();
    sim_run_for(rig.sim, LONG_MS);
    assert_counts(1, 0, 0);
    publish();
    assert_counts(1, 2, 1);
    sim_run_for(rig.sim, FRESH_MS / 2);
    ask();
    assert_counts(1, 3, 1);
    sim_run_for(rig.sim, FRESH_MS);
    ask();
    assert_counts(2, 3, 1);
    publish();
    assert_counts(2, 4, 2);
    assert_int_equal(rig.discarded, 1);
}

static void test_a_slow_edition_is_not_waited_for(void **state UNUSED) {
    ask();
    publish();
    sim_run_for(rig.sim, 2 * (uint64_t)FRESH_MS);
    ask();
    sim_run_for(rig.sim, 1100);
    assert_counts(2, 2, 1);
    ask();
    assert_counts(2, 3, 1);
    publish();
    assert_counts(2, 3, 1);
}

static void test_a_failure_leaves_the_last_edition_to_age(void **state UNUSED) {
    ask();
    bulletin_publish(&rig.bulletin, NULL, 0, error_new(ERR_TIMEOUT, "first"));
    assert_counts(1, 1, 0);
    assert_string_equal(rig.bulletin.failure->text, "first");
    ask();
    publish();
    uint64_t as_of_ms = rig.bulletin.as_of_ms;
    sim_run_for(rig.sim, 2 * (uint64_t)FRESH_MS);
    ask();
    bulletin_publish(&rig.bulletin, NULL, FRESH_MS, error_new(ERR_TIMEOUT, "second"));
    ask();
    assert_counts(3, 4, 2);
    assert_int_equal(rig.bulletin.as_of_ms, as_of_ms);
}

static void test_nothing_is_made_or_kept_while_nobody_reads(void **state UNUSED) {
    ask();
    publish();
    sim_run_for(rig.sim, LONG_MS);
    assert_counts(1, 1, 1);
    assert_int_equal(rig.discarded, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_readers_share_one_edition_while_it_is_fresh, start,
                                        stop),
        cmocka_unit_test_setup_teardown(test_a_slow_edition_is_not_waited_for, start, stop),
        cmocka_unit_test_setup_teardown(test_a_failure_leaves_the_last_edition_to_age, start, stop),
        cmocka_unit_test_setup_teardown(test_nothing_is_made_or_kept_while_nobody_reads, start,
                                        stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
