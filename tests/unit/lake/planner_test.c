#include "lake/planner.h"

#include "base/random.h"
#include "lake/successor.h"
#include "tests/unit/test.h"

enum { FILE_BYTES = 1000 };

static const struct lake_policy plain = {.file_bytes = FILE_BYTES, .compact_percent = 20};
static const struct lake_policy ordered = {
    .file_bytes = FILE_BYTES, .compact_percent = 20, .clustering = {CURVE_ZORDER, {1, 2}, 2}};

/* A row takes a byte. */
static struct file_group group_of(struct lake_state *state, uint64_t rows, uint64_t amended) {
    static uint64_t serial;
    struct file_group group = {.base = {.bytes = rows, .rows = rows, .round = state->last.number}};
    store_u64(group.id.bytes, ++serial);
    group.base.path = arena_format(&state->arena, "%s", id_format(group.id).text);
    group.amendments = ARENA_NEW(&state->arena, struct lake_file, 1);
    group.amendments[0] = (struct lake_file){"amendment", amended, amended, .round = 0};
    group.amendment_count = amended > 0;
    return group;
}

static struct lake_state *new_state(void) {
    return lake_state_new((struct id){{1}}, LAKE_ICEBERG, "/lake");
}

static void test_examples(void **unused UNUSED) {
    /* Groups are "rows" or "rows/amended rows". A plan is its kind's first letters and its size. */
    static const struct {
        const char *groups;
        const struct lake_policy *policy;
        enum effort effort;
        const char *plans;
    } cases[] = {
        {"1000/199", &plain, EFFORT_AS_DUE, ""},
        {"1000/200", &plain, EFFORT_AS_DUE, "co1 "},
        {"1000/1", &plain, EFFORT_COMPACT, "co1 "},
        {"9 9 9 9 9 9 9", &plain, EFFORT_AS_DUE, ""},
        {"9 9 9 9 9 9 9 9/9", &plain, EFFORT_AS_DUE, "me8 "},
        {"9 9 9 9 9 9 9 400", &plain, EFFORT_AS_DUE, ""},
        {"1 90 90 90 90 90 90 90 90", &plain, EFFORT_AS_DUE, "me8 "},
        {"9 400 500", &plain, EFFORT_COMPACT, "me2 "},
        {"9 1000", &plain, EFFORT_COMPACT, ""},
        {"9 1000", &ordered, EFFORT_AS_DUE, "cl1 "},
        {"9 1000", &ordered, EFFORT_CLUSTER, "cl2 "},
        {"9 9 9 9 9 9 9 9", &ordered, EFFORT_AS_DUE, "cl8 "},
        {"1000 1000 1000 1000 1000", &ordered, EFFORT_AS_DUE, "cl4 cl1 "},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct lake_state *state = new_state();
        for (char *rest = (char *)cases[i].groups; *rest;) {
            uint64_t rows = strtoull(rest, &rest, 10);
            uint64_t amended = *rest == '/' ? strtoull(rest + 1, &rest, 10) : 0;
            VEC_PUSH(&state->groups, group_of(state, rows, amended));
        }
        assert_int_equal(plans_revise(state, cases[i].policy, cases[i].effort),
                         cases[i].plans[0] != 0);
        struct buffer plans CLEANUP(buffer_release) = {0};
        VEC_EACH (plan, &state->plans)
            buffer_format(&plans, "%.2s%zu ", round_kind_name(plan->kind), plan->group_count);
        if (!slice_equal(buffer_slice(&plans), slice_of_text(cases[i].plans)))
            FAIL("%s: planned \"%.*s\"", cases[i].groups, SLICE_ARGS(buffer_slice(&plans)));
        assert_false(plans_revise(state, cases[i].policy, cases[i].effort));
        lake_state_unref(state);
    }
}

static void take(struct lake_state **state, enum round_kind kind, struct task_outcome *outcome,
                 const struct lake_policy *policy) {
    struct round round = {(*state)->last.number + 1, .kind = kind};
    struct lake_state *after = successor_of(*state, &round);
    struct file_changes changes CLEANUP(file_changes_release) = {0};
    successor_take_outcome(after, *state, outcome, &changes);
    successor_drop_plans(after, kind != ROUND_EXPORT);
    after->garbage.count = after->commits.count = 0;
    plans_revise(after, policy, EFFORT_AS_DUE);
    task_outcome_release(outcome);
    lake_state_unref(*state);
    *state = after;
}

/* Gives the rows that it wrote. */
static uint64_t run_first_plan(struct lake_state **state, const struct lake_policy *policy) {
    const struct lake_plan *plan = &(*state)->plans.items[0];
    struct task_outcome outcome = {0};
    uint64_t rows = 0;
    for (size_t i = 0; i < plan->group_count; i++) {
        rows += lake_state_find_group(*state, plan->tablet, plan->groups[i])->base.rows;
        VEC_PUSH(&outcome.removed, plan->groups[i]);
    }
    for (uint64_t done = 0; done < rows; done += FILE_BYTES) {
        VEC_PUSH(&outcome.written, group_of(*state, MIN(rows - done, FILE_BYTES), 0));
        VEC_LAST(&outcome.written).order = clustering_hash(&policy->clustering);
    }
    take(state, plan->kind, &outcome, policy);
    return rows;
}

static void test_a_stream_leaves_few_files_and_is_rewritten_few_times(void **unused UNUSED) {
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct random random = {seed};
        const struct lake_policy *policy = seed % 2 ? &plain : &ordered;
        struct lake_state *state = new_state();
        uint64_t exported = 0, rewritten = 0, kept = 0, largest = 1ULL << (seed % 10);
        for (size_t i = 0; i < 200; i++) {
            struct task_outcome outcome = {0};
            VEC_PUSH(&outcome.written, group_of(state, 1 + random_below(&random, largest), 0));
            exported += outcome.written.items[0].base.rows;
            take(&state, ROUND_EXPORT, &outcome, policy);
            if (state->plans.count && random_below(&random, 2))
                rewritten += run_first_plan(&state, policy);
        }
        for (size_t left = 100; state->plans.count; left--) {
            assert_true(left > 0);
            rewritten += run_first_plan(&state, policy);
        }
        VEC_EACH (group, &state->groups) kept += group->base.rows;
        assert_int_equal(kept, exported);
        assert_in_range(rewritten, 1, 4 * exported);
        assert_in_range(state->groups.count, 1, 2 * exported / FILE_BYTES + 24);
        lake_state_unref(state);
    }
}

static void test_a_tablet_bound_for_the_cold_is_sorted_by_key_and_left_so(void **unused UNUSED) {
    const struct id tablet = {0};
    struct lake_state *state = new_state();
    for (size_t i = 0; i < 3; i++) {
        VEC_PUSH(&state->groups, group_of(state, i ? FILE_BYTES : 9, i == 1));
        VEC_LAST(&state->groups).order = i ? 0 : clustering_hash(&ordered.clustering);
    }
    assert_true(plans_revise(state, &ordered, EFFORT_AS_DUE));
    assert_int_equal(state->plans.items[0].kind, ROUND_CLUSTER);

    struct tier_change change CLEANUP(tier_change_release) = {0};
    VEC_PUSH(&change.berths, (struct berth){tablet, .kind = BERTH_AGED});
    VEC_PUSH(&change.pinned, (struct pin){tablet, .generation = 1});
    tier_change_apply(&change, state);
    assert_int_equal(state->pins.count, 0);
    plans_for_pins(state, &ordered, NULL, 0);
    assert_int_equal(state->plans.count, 0);
    plans_for_pins(state, &ordered, &tablet, 1);
    assert_int_equal(state->plans.count, 2);
    assert_int_equal(state->plans.items[0].kind, ROUND_MERGE);
    assert_int_equal(state->plans.items[1].kind, ROUND_COMPACT);
    while (state->plans.count) run_first_plan(&state, &plain);
    assert_true(pins_may_cover(state, tablet));

    VEC_PUSH(&state->groups, group_of(state, 9, 0));
    tier_change_apply(&change, state);
    assert_non_null(pins_current(state, tablet));
    assert_false(plans_revise(state, &ordered, EFFORT_COMPACT));
    state->last.number++;
    VEC_PUSH(&state->groups, group_of(state, 9, 0));
    assert_false(plans_revise(state, &ordered, EFFORT_COMPACT));
    state->berths.items[0].kind = BERTH_HOT;
    assert_true(plans_revise(state, &ordered, EFFORT_AS_DUE));
    lake_state_unref(state);
}

static void test_expiry_dooms_the_files_that_only_those_commits_had(void **unused UNUSED) {
    struct lake_state *state = new_state();
    for (uint64_t number = 1; number <= 3; number++) {
        VEC_PUSH(&state->commits, (struct round){number, .wall_ms = 1000 * number});
        lake_state_discard(state, arena_format(&state->arena, "left at %d", (int)number), number);
    }
    successor_expire(state, 1);
    assert_int_equal(state->doomed.count, 2);
    assert_string_equal(state->garbage.items[0].path, "left at 3");
    lake_state_unref(state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_examples),
        cmocka_unit_test(test_a_stream_leaves_few_files_and_is_rewritten_few_times),
        cmocka_unit_test(test_a_tablet_bound_for_the_cold_is_sorted_by_key_and_left_so),
        cmocka_unit_test(test_expiry_dooms_the_files_that_only_those_commits_had),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
