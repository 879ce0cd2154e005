/* Deaths against an array of times, and their stored form. */
#include "base/random.h"
#include "base/timestamp.h"
#include "storage/rowset/deaths.h"
#include "tests/unit/test.h"

enum { ROWS = 3 * BLOCK_ROWS + 100, TIMES = 40 };

struct model {
    uint64_t times[ROWS]; /* TIMESTAMP_NEVER while it lives. */
};

static void model_clear(struct model *model) {
    for (size_t row = 0; row < ROWS; row++) model->times[row] = TIMESTAMP_NEVER;
}

static void note(void *arg, struct death death) {
    struct model *model = arg;
    assert_true(death.row < ROWS && model->times[death.row] == TIMESTAMP_NEVER);
    model->times[death.row] = death.timestamp;
}

static void kill_some(struct deaths *deaths, struct model *model, struct random *random) {
    uint64_t longest = (uint64_t)1 << random_next(random) % 12;
    struct death death = {random_next(random) % ROWS, 1 + random_next(random) % TIMES};
    uint64_t end = death.row + 1 + random_next(random) % longest;
    for (; death.row < MIN(end, ROWS); death.row++) {
        assert_int_equal(deaths_has(deaths, death.row), model->times[death.row] <= TIMES);
        if (model->times[death.row] <= TIMES) continue;
        deaths_add(deaths, death);
        note(model, death);
    }
}

static void check_snapshot(struct deaths *deaths, const struct model *model, uint64_t snapshot) {
    struct dead_rows dead CLEANUP(dead_rows_release) = {.below = snapshot};
    uint32_t count = 0, dead_blocks = 0;
    for (uint32_t first = 0; first < ROWS; first += BLOCK_ROWS) {
        uint32_t size = MIN(ROWS - first, (uint32_t)BLOCK_ROWS), rows[BLOCK_ROWS], before = count;
        struct selection ranged, listed, died = {0};
        selection_set_range(&ranged, 0, size);
        listed = ranged;
        for (uint32_t i = 0; i < size; i++) rows[i] = first + i;
        deaths_hide_range(deaths, &dead, first, &ranged);
        deaths_hide_listed(deaths, &dead, rows, size, &listed);
        struct period later = {snapshot, TIMESTAMP_NEVER};
        if (deaths_find_block(deaths, later, first / BLOCK_ROWS, &died) != first / BLOCK_ROWS)
            died = (struct selection){0};
        for (uint32_t i = 0; i < size; i++) {
            uint64_t time = model->times[first + i];
            assert_int_equal(selection_has(&ranged, i), time >= snapshot);
            assert_int_equal(selection_has(&listed, i), time >= snapshot);
            assert_int_equal(selection_has(&died, i), time >= snapshot && time <= TIMES);
            count += time < snapshot;
        }
        dead_blocks += count - before == BLOCK_ROWS;
    }
    assert_int_equal(deaths_summarize(deaths, snapshot).count, count);
    assert_int_equal(deaths_summarize(deaths, snapshot).dead_blocks, dead_blocks);
}

static void check_round_trip(struct deaths *deaths, const struct model *model, uint64_t horizon) {
    struct deaths copy CLEANUP(deaths_release) = {.budget = deaths->budget};
    struct buffer stored CLEANUP(buffer_release) = {0};
    deaths_encode(deaths, (struct period){0, TIMESTAMP_NEVER}, &stored);
    assert_true(deaths_decode(&copy, buffer_slice(&stored), ROWS));
    struct model seen;
    model_clear(&seen);
    deaths_visit(&copy, (struct period){0, TIMESTAMP_NEVER}, note, &seen);
    for (size_t row = 0; row < ROWS; row++)
        assert_true(seen.times[row] == (model->times[row] < horizon ? 0 : model->times[row]));
}

static void test_deaths_agree_with_a_model(void **state UNUSED) {
    struct budget budget = {.limit = GIB};
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct random random = {seed};
        struct deaths deaths CLEANUP(deaths_release) = {.budget = &budget};
        struct model model;
        model_clear(&model);
        for (uint64_t i = 0; i < 3 * seed; i++) kill_some(&deaths, &model, &random);
        uint64_t horizon = random_next(&random) % TIMES;
        deaths_forget(&deaths, horizon);
        for (uint64_t snapshot = horizon + 1; snapshot <= TIMES + 1; snapshot += 3)
            check_snapshot(&deaths, &model, snapshot);
        check_round_trip(&deaths, &model, horizon);
    }
    assert_int_equal(budget_used(&budget), 0);
}

static void test_stored_deaths_are_checked(void **state UNUSED) {
    static const struct {
        const char *name;
        uint8_t bytes[8];
        uint32_t size;
        int count; /* Or -1. */
    } cases[] = {
        {"single rows, as format 1 has them", {1, 2, 5, 0, 9, 6, 0, 0}, 8, 2},
        {"a whole word", {0, 1, 64, 63 << 2, 9}, 5, 64},
        {"a run into the next word", {0, 1, 65, 63 << 2, 9}, 5, -1},
        {"a run to the last row", {3, 1, 98, 1 << 2, 9}, 5, 2},
        {"a run past the last row", {3, 1, 98, 2 << 2, 9}, 5, -1},
        {"runs that overlap", {0, 2, 5, 3 << 2, 9, 8, 0, 1}, 8, -1},
    };
    struct budget budget = {.limit = GIB};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct deaths deaths CLEANUP(deaths_release) = {.budget = &budget};
        bool ok = deaths_decode(&deaths, slice_of(cases[i].bytes, cases[i].size), ROWS);
        int count = ok ? (int)deaths_summarize(&deaths, TIMESTAMP_NEVER).count : -1;
        if (count != cases[i].count) FAIL("%s: %d deaths", cases[i].name, count);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_deaths_agree_with_a_model),
        cmocka_unit_test(test_stored_deaths_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
