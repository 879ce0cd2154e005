/* A weave against a cell at a time, on stand-ins for files that hold their rows in a vector. */
#include "storage/rowset/weave.h"

#include "base/random.h"
#include "tests/unit/test.h"

enum { ROWSETS = 3, ROWS = 700 };

struct stand_in {
    struct rowset rowset;
    struct vector cells;
    size_t rows_in_ranges;
};

static struct error *gather(struct rowset *rowset, const struct column *column UNUSED,
                            const uint32_t *rows, size_t count, struct vector *out) {
    const struct vector *cells = &CONTAINER_OF(rowset, struct stand_in, rowset)->cells;
    for (size_t i = 0; i < count; i++) {
        assert_in_range(rows[i], i ? rows[i - 1] : 0, cells->count - 1);
        vector_append(out, vector_cell(cells, rows[i]));
    }
    return NULL;
}

static struct error *gather_range(struct rowset *rowset, const struct column *column UNUSED,
                                  uint32_t first, size_t count, struct vector *out) {
    struct stand_in *self = CONTAINER_OF(rowset, struct stand_in, rowset);
    vector_append_range(out, &self->cells, first, count);
    self->rows_in_ranges += count;
    return NULL;
}

static void stand_in_init(struct stand_in *out, const struct column *column, size_t longest,
                          struct random *random) {
    static const struct rowset_ops ops = {
        .kind = ROWSET_FILE, .gather = gather, .gather_range = gather_range};
    out->rowset.ops = &ops;
    vector_init(&out->cells, column->physical, column->nullable);
    for (size_t row = 0; row < ROWS; row++) {
        uint64_t bytes[16];
        for (size_t i = 0; i < COUNT_OF(bytes); i++) bytes[i] = random_next(random);
        size_t size = column->width ?: 1 + random_below(random, longest);
        bool is_null = column->nullable && random_one_in(random, 3);
        vector_append(&out->cells, is_null ? cell_null() : cell_of(slice_of(bytes, size)));
    }
}

/* Gives how many of the rowsets were read in ranges. */
static size_t check_weave(uint64_t seed) {
    struct random random = {seed};
    enum physical physical =
        seed % 2 ? PHYS_BYTES : (enum physical)random_below(&random, PHYS_BYTES);
    struct column column = {.physical = physical,
                            .width = (uint32_t)physical_width(physical),
                            .nullable = random_one_in(&random, 2)};
    struct stand_in rowsets[ROWSETS] = {0};
    size_t longest = (size_t)1 << random_below(&random, 8);
    for (size_t i = 0; i < ROWSETS; i++) stand_in_init(&rowsets[i], &column, longest, &random);

    struct weave weave CLEANUP(weave_release) = {.reads_ranges = !random_one_in(&random, 4)};
    size_t sparse = random_below(&random, ROWSETS + 1), added[ROWSETS] = {0};
    struct vector got CLEANUP(vector_release), wanted CLEANUP(vector_release);
    vector_init(&got, physical, column.nullable);
    vector_init(&wanted, physical, column.nullable);
    for (int round = 0; round < 2; round++, weave_clear(&weave)) {
        uint32_t next[ROWSETS] = {5, 0, 9};
        for (size_t i = 0; next[i] < ROWS; i = random_below(&random, ROWSETS)) {
            vector_append(&wanted, vector_cell(&rowsets[i].cells, next[i]));
            weave_add(&weave, &rowsets[i].rowset, next[i]);
            added[i]++;
            next[i] += i < sparse ? random_below(&random, 6) : 1U + random_one_in(&random, 4);
        }
        assert_ok(weave_gather(&weave, &column, &got));
    }
    assert_slice_equal(buffer_slice(&got.values), buffer_slice(&wanted.values));
    assert_slice_equal(buffer_slice(&got.bytes), buffer_slice(&wanted.bytes));
    assert_slice_equal(buffer_slice(&got.valid), buffer_slice(&wanted.valid));
    size_t ranged = 0;
    for (size_t i = 0; i < ROWSETS; i++) {
        assert_in_range(rowsets[i].rows_in_ranges, 0, weave.reads_ranges * added[i] * 3 / 2);
        ranged += rowsets[i].rows_in_ranges > 0;
        vector_release(&rowsets[i].cells);
    }
    return ranged;
}

static void test_cells_come_in_the_order_added(void **state UNUSED) {
    size_t met[ROWSETS + 1] = {0};
    for (uint64_t seed = 0; seed < 100; seed++) met[check_weave(seed)]++;
    for (size_t i = 0; i < COUNT_OF(met); i++) assert_true(met[i] > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cells_come_in_the_order_added),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
