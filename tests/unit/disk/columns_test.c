#include "tests/unit/disk/fixture.h"

static void check_scattered_reads(struct random *random, struct disk_cursor *cursor,
                                  const struct vector *column) {
    struct vector got CLEANUP(vector_release), wanted CLEANUP(vector_release);
    vector_init(&got, column->physical, column->nullable);
    vector_init(&wanted, column->physical, column->nullable);

    static const size_t gaps[] = {2, 20, 3000}; /* A gap of 0 repeats a row. */
    for (size_t i = 0; i < COUNT_OF(gaps); i++) {
        uint32_t rows[2500];
        size_t count = 0, row = random_below(random, MIN(column->count, 2000));
        for (; row < column->count && count < COUNT_OF(rows);
             row += random_below(random, gaps[i])) {
            rows[count++] = (uint32_t)row;
            vector_append(&wanted, vector_cell(column, row));
        }
        assert_ok(disk_cursor_gather(cursor, rows, count, &got));
    }
    disk_cursor_unpin(cursor);

    size_t first = random_below(random, column->count);
    size_t count = random_below(random, MIN(column->count - first, 3000) + 1);
    for (size_t row = first; row < first + count; row++)
        vector_append(&wanted, vector_cell(column, row));
    assert_ok(read_row_range(cursor, (uint32_t)first, (uint32_t)count, &got));
    assert_vectors_equal(&got, &wanted);
}

static void check_filter(struct random *random, struct disk_cursor *cursor,
                         const struct vector *column) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct predicate predicate = sample_predicate(random, column, &arena);
    struct filter filter;
    filter_init(&filter, &predicate, column->physical);
    for (size_t first = 0; first < column->count; first += BLOCK_ROWS) {
        struct selection before;
        selection_set_range(&before, 0, MIN(column->count - first, BLOCK_ROWS));
        struct selection after = before;
        assert_ok(disk_cursor_filter(cursor, (uint32_t)(first / BLOCK_ROWS), &filter, &after));
        assert_filtered(column, first, &predicate, &before, &after);
    }
}

static void test_columns_come_back_as_written(void **state) {
    static const size_t sizes[] = {1, 1023, 1024, 1025, 5000, 40000};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct random random = {i};
        struct table table CLEANUP(table_release) = {0};
        table_add_even_keys(&table, sizes[i]);
        for (size_t kind = 0; kind < 2 * (size_t)PHYS_COUNT; kind++)
            table_add_sample(&table, &random, kind / 2, kind % 2);
        struct opened opened CLEANUP(opened_close) = table_open(&table, *state, 200 * KIB);
        assert_int_equal(disk_rowset_rows(opened.rowset), sizes[i]);
        assert_null(disk_rowset_column(opened.rowset, 1));

        for (size_t column = 0; column < table.column_count; column++) {
            assert_ok(read_and_compare(opened.rowset, &table, column));
            struct disk_cursor cursor CLEANUP(disk_cursor_close);
            assert_true(disk_cursor_open(&cursor, opened.rowset, table.columns[column].id));
            check_scattered_reads(&random, &cursor, &table.vectors[column]);
            for (int n = 0; n < 3; n++) check_filter(&random, &cursor, &table.vectors[column]);
        }
    }
}

static void test_bounds_spare_the_pages_that_cannot_matter(void **state) {
    enum { BLOCKS = 200 };
    struct table table CLEANUP(table_release) = {0};
    table_add_even_keys(&table, (size_t)BLOCKS * BLOCK_ROWS);
    struct opened opened CLEANUP(opened_close) = table_open(&table, *state, MIB);

    /* From within block 2 to the end of block 150: only block 2 has rows on both sides. */
    int64_t lower = 2 * (2 * BLOCK_ROWS + 100), upper = 2 * 151 * BLOCK_ROWS;
    struct predicate range = {.kind = PREDICATE_RANGE,
                              .lower = cell_of(slice_of(&lower, 8)),
                              .upper = cell_of(slice_of(&upper, 8))};
    struct filter filter;
    filter_init(&filter, &range, PHYS_I64);
    struct disk_cursor cursor CLEANUP(disk_cursor_close);
    assert_true(disk_cursor_open(&cursor, opened.rowset, table.columns[0].id));
    size_t matches = 0;
    for (uint32_t block = 0; block < BLOCKS; block++) {
        struct selection selection;
        selection_set_range(&selection, 0, BLOCK_ROWS);
        assert_ok(disk_cursor_filter(&cursor, block, &filter, &selection));
        matches += selection_count(&selection);
    }
    assert_int_equal(matches, (upper - lower) / 2);
    assert_int_equal(disk_cache_stats(opened.cache).misses, 2); /* The index, and one page. */
    assert_ok(read_and_compare(opened.rowset, &table, 0));
    assert_true(disk_cache_stats(opened.cache).misses > 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_columns_come_back_as_written),
        cmocka_unit_test(test_bounds_spare_the_pages_that_cannot_matter),
    };
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
