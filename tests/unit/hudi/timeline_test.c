#include "lake/hudi/hudi.h"
#include "lake/hudi/names.h"
#include "tests/unit/hudi/fixture.h"
#include "tests/unit/test.h"

static struct error *clean(struct fixture *fixture, uint64_t keep_ms) {
    fixture->wall_ms += 10;
    return ledger_clean(&fixture->ledger, fixture->wall_ms - keep_ms, fixture->wall_ms);
}

static void export_often(struct fixture *fixture, int count) {
    for (int i = 1; i <= count; i++) {
        fixture_set(fixture, 5, 1, i);
        assert_ok(fixture_export(fixture, 0));
        assert_ok(clean(fixture, 0));
        fixture_check(fixture);
    }
}

static struct error *random_step(struct fixture *fixture, struct random *random) {
    switch (random_below(random, 8)) {
    case 0: return fixture_run_plans(fixture, EFFORT_COMPACT);
    case 1:
        fixture->policy.clustering = (struct clustering){CURVE_SORT, {1}, random_below(random, 2)};
        return fixture_run_plans(fixture, EFFORT_CLUSTER);
    case 2: return clean(fixture, random_below(random, 5000));
    }
    for (int i = 0; i < 4; i++) {
        size_t count = random_below(random, random_one_in(random, 20) ? KEYS : 20) + 1;
        int64_t value = random_one_in(random, 3) ? 0 : (int64_t)random_below(random, 1000);
        fixture_set(fixture, random_below(random, KEYS - count + 1), count, value);
    }
    return fixture_export(fixture, random_one_in(random, 5) ? (unsigned)random_next(random) : 0);
}

static void recover_from_crash(struct fixture *fixture, bool was_exporting) {
    fixture_reboot(fixture);
    struct rows seen;
    fixture_read(fixture, &seen);
    assert_ok(ledger_recover(&fixture->ledger));
    if (was_exporting && fixture->ledger.state->timestamp == fixture->wall_ms * 1000 << 12) {
        assert_true(memcmp(&seen, &fixture->exported, sizeof seen) == 0 ||
                    memcmp(&seen, &fixture->attempted, sizeof seen) == 0);
        fixture_settle(fixture);
    } else {
        assert_memory_equal(&seen, &fixture->exported, sizeof seen);
    }
}

static void test_readers_see_one_commit_whatever_crashes(void **state) {
    struct fixture *fixture = *state;
    struct random *random = sim_random(fixture->sim);
    for (int step = 0; step < 400; step++) {
        if (step < 20 || random_one_in(random, 3))
            sim_crash_at_file_call(fixture->machine, SIM_POWER_CUT, random_below(random, 70) + 1);
        uint64_t wall_ms = fixture->wall_ms;
        struct error *err = random_step(fixture, random);
        if (err && sim_is_up(fixture->machine)) FAIL("step %d: %s", step, err->text);
        error_free(err);
        if (!sim_is_up(fixture->machine))
            recover_from_crash(fixture, fixture->wall_ms == wall_ms + 1000);
        sim_crash_at_file_call(fixture->machine, SIM_POWER_CUT, 0);
        if (step % 10 == 9)
            assert_ok(ledger_settle(&fixture->ledger, true, fixture->wall_ms += 10));
        fixture_check(fixture);
    }
    assert_true(sim_counts(fixture->sim)->crashes_in_file_calls > 50);
    assert_true(fixture_count_files(fixture, ".hoodie/archived", ".commits_.archive.") > 5);

    export_often(fixture, 2);
    size_t files = 0;
    VEC_EACH (group, &fixture->ledger.state->groups) files += 1 + group->amendment_count;
    assert_int_equal(fixture_count_files(fixture, "", "-0_"), files);
    assert_in_range(fixture_count_files(fixture, ".hoodie", "."), 1, 16);
}

/* Abandons an export, whose tasks then turn out to have written their files after the sweep. */
static void leave_stragglers(struct fixture *fixture) {
    struct objects *objects = fixture->ledger.objects;
    struct task_outcome outcome CLEANUP(task_outcome_release) = {0};
    assert_ok(fixture_write(fixture, 0, &outcome));
    const struct file_group *group = &outcome.written.items[0];
    const char *path = group->amendment_count ? group->amendments[0].path : group->base.path;
    struct buffer file CLEANUP(buffer_release) = {0};
    assert_ok(objects_get(objects, path, MIB, &file));
    assert_ok(ledger_recover(&fixture->ledger));
    assert_int_equal(fixture_count_files(fixture, "", path), 0);
    assert_ok(objects_put(objects, path, buffer_slice(&file)));
}

static void test_archiving_waits_for_an_abandoned_round(void **state) {
    struct fixture *fixture = *state;
    fixture_set(fixture, 0, 10, 7);
    leave_stragglers(fixture); /* Of the very first round: a base file. */
    assert_ok(fixture_export(fixture, 0));
    fixture_set(fixture, 1, 1, 8);
    leave_stragglers(fixture); /* A log. */
    fixture->values[1] = 7;
    fixture->changed[1] = false;
    export_often(fixture, 4);
    assert_int_equal(fixture_count_files(fixture, ".hoodie", ".rollback"), 6);
    assert_int_equal(fixture_count_files(fixture, ".hoodie/archived", "archive."), 0);

    assert_ok(ledger_settle(&fixture->ledger, true, fixture->wall_ms += 10));
    export_often(fixture, 1);
    assert_int_equal(fixture_count_files(fixture, ".hoodie", ".rollback"), 0);
    assert_int_equal(fixture_count_files(fixture, ".hoodie/archived", "archive."), 1);
}

static void test_a_late_publisher_leaves_no_gap(void **state) {
    struct fixture *fixture = *state;
    fixture_set(fixture, 0, 10, 7);
    assert_ok(fixture_export(fixture, 0));
    for (unsigned afresh = 0; afresh < 2; afresh++) {
        assert_ok(fixture_export(fixture, afresh));
        struct lake_state *old = lake_state_ref(fixture->ledger.state);
        fixture_set(fixture, 20 + afresh, 1, 7);
        export_often(fixture, 3);
        assert_fails(hudi_format.publish(fixture->ledger.objects, old), ERR_MISMATCH, "removed");
        fixture_check(fixture);

        /* What one that stalled within its steps may leave goes with the next round. */
        struct hudi_timeline_path stale =
            hudi_timeline_path_of(old->last.wall_ms, HUDI_DELTACOMMIT, HUDI_COMPLETED);
        assert_ok(objects_put(fixture->ledger.objects, stale.text, slice_of_text("{}")));
        export_often(fixture, 1);
        lake_state_unref(old);
    }
}

static void test_settling_removes_an_action_that_was_given_up(void **state) {
    struct fixture *fixture = *state;
    fixture_set(fixture, 0, 10, 7);
    assert_ok(fixture_export(fixture, 0));
    assert_ok(fixture_export(fixture, 1));
    uint64_t replaced_ms = fixture->ledger.state->last.wall_ms;
    fixture_set(fixture, 20, 1, 7);
    assert_ok(fixture_export(fixture, 0));
    assert_int_equal(fixture_count_files(fixture, ".hoodie", ".replacecommit"), 3);
    size_t files = fixture_count_files(fixture, ".hoodie", "commit");

    for (enum hudi_stage stage = HUDI_REQUESTED; stage <= HUDI_INFLIGHT; stage++)
        assert_ok(objects_put(fixture->ledger.objects,
                              hudi_timeline_path_of(replaced_ms, HUDI_DELTACOMMIT, stage).text,
                              (struct slice){0}));
    assert_ok(ledger_settle(&fixture->ledger, true, fixture->wall_ms += 10));
    assert_int_equal(fixture_count_files(fixture, ".hoodie", "commit"), files);
    fixture_check(fixture);
}

static void test_another_writer_stops_the_export(void **state) {
    static const struct {
        const char *path, *phrase;
    } cases[] = {
        {".hoodie/20990101000000000.deltacommit", "has committed .hoodie/2099"},
        {".hoodie/20990101000000.commit", "has committed .hoodie/2099"},
        {".hoodie/20990101000000000.inflight", "has begun .hoodie/2099"},
        {".hoodie/20990101000000000.replacecommit.requested", "has begun .hoodie/2099"},
    };
    struct fixture *fixture = *state;
    struct objects *objects = fixture->ledger.objects;
    for (size_t i = 0; i < COUNT_OF(cases); i++) { /* The first is before Puku's first commit. */
        assert_ok(objects_put(objects, cases[i].path, slice_of_text("{}")));
        assert_fails(fixture_export(fixture, 0), ERR_MISMATCH, cases[i].phrase);
        assert_ok(ledger_recover(&fixture->ledger));
        assert_ok(objects_remove(objects, cases[i].path));
        fixture_set(fixture, i, 1, 1);
        assert_ok(fixture_export(fixture, 0));
        fixture_check(fixture);
    }
    assert_ok(objects_remove(
        objects, hudi_timeline_path_of(fixture->wall_ms, HUDI_DELTACOMMIT, HUDI_COMPLETED).text));
    assert_fails(fixture_export(fixture, 0), ERR_MISMATCH, "has removed commit 2023");
}

int main(void) {
    const struct CMUnitTest tests[] = {
#define TEST(name) cmocka_unit_test_setup_teardown(name, fixture_set_up, fixture_tear_down)
        TEST(test_readers_see_one_commit_whatever_crashes),
        TEST(test_archiving_waits_for_an_abandoned_round),
        TEST(test_a_late_publisher_leaves_no_gap),
        TEST(test_settling_removes_an_action_that_was_given_up),
        TEST(test_another_writer_stops_the_export),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
