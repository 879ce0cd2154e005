#include "tests/unit/disk/fixture.h"

static int by_bytes(const void *a, const void *b) {
    return slice_compare(*(const struct slice *)a, *(const struct slice *)b);
}

/* A row of some unsorted columns. The key comes first, so that by_bytes sorts these too. */
struct keyed_row {
    struct slice key;
    size_t row;
};

static struct keyed_row *sort_by_key(const struct table *table, struct arena *arena) {
    size_t rows = table->vectors[0].count;
    struct keyed_row *sorted = ARENA_NEW(arena, struct keyed_row, rows);
    struct buffer key CLEANUP(buffer_release) = {0};
    for (size_t row = 0; row < rows; row++) {
        key.size = 0;
        for (size_t i = 0; i < table->column_count; i++)
            key_append(&key, table->columns[i].physical,
                       cell_value(vector_cell(&table->vectors[i], row)),
                       i + 1 == table->column_count);
        sorted[row] = (struct keyed_row){arena_copy(arena, buffer_slice(&key)), row};
    }
    qsort(sorted, rows, sizeof *sorted, by_bytes);
    return sorted;
}

/* Fills table with key columns of random types, and gives its keys. Many of them repeat. */
static struct keyed_row *sample_keys(struct random *random, size_t rows, struct table *table,
                                     struct arena *arena) {
    static const enum physical types[] = {PHYS_I8,   PHYS_I16,   PHYS_I32,  PHYS_I64,
                                          PHYS_I128, PHYS_BYTES, PHYS_BYTES};
    struct table unsorted CLEANUP(table_release) = {0};
    table->key_count = 1 + random_below(random, 3);
    for (size_t i = 0; i < table->key_count; i++) {
        struct vector *column =
            table_add(&unsorted, types[random_below(random, COUNT_OF(types))], false);
        sample_column(random, random_below(random, SHAPE_COUNT), rows, column);
    }
    struct keyed_row *sorted = sort_by_key(&unsorted, arena);
    for (size_t i = 0; i < table->key_count; i++) {
        struct vector *column = table_add(table, unsorted.columns[i].physical, false);
        for (size_t row = 0; row < rows; row++)
            vector_append(column, vector_cell(&unsorted.vectors[i], sorted[row].row));
    }
    return sorted;
}

/* A key as it is, cut short, made longer, or with a byte changed. */
static struct slice near_key(struct random *random, struct slice key, struct arena *arena) {
    uint8_t *bytes = ARENA_NEW(arena, uint8_t, key.size + 1);
    copy_bytes(bytes, key.data, key.size);
    size_t at = random_below(random, key.size + 1);
    switch (random_below(random, 6)) {
    case 0: return slice_of(bytes, at);
    case 1: return slice_of(bytes, key.size + 1);
    case 2: bytes[at] += random_one_in(random, 2) ? 1 : -1; break;
    default: break;
    }
    return slice_of(bytes, key.size);
}

static void check_searches(struct random *random, struct disk_rowset *rowset,
                           const struct keyed_row *sorted, struct arena *arena) {
    size_t rows = disk_rowset_rows(rowset), count = random_one_in(random, 3) ? 5 : 500;
    struct slice probes[500];
    uint32_t found[500];
    for (size_t i = 0; i < count; i++)
        probes[i] = near_key(random, sorted[random_below(random, rows)].key, arena);
    qsort(probes, count, sizeof *probes, by_bytes);
    assert_ok(disk_rowset_find(rowset, probes, count, found));

    size_t below = 0, up_to = 0;
    for (size_t i = 0; i < count; i++) {
        while (below < rows && slice_compare(sorted[below].key, probes[i]) < 0) below++;
        while (up_to < rows && slice_compare(sorted[up_to].key, probes[i]) <= 0) up_to++;
        assert_int_equal(found[i], up_to > below ? up_to - 1 : DISK_NO_ROW);
        uint32_t bound;
        assert_ok(disk_rowset_lower_bound(rowset, probes[i], &bound));
        assert_int_equal(bound, below);
    }
}

static void test_searches_agree_with_a_sorted_list(void **state) {
    for (uint64_t seed = 0; seed < 80; seed++) {
        struct random random = {seed};
        struct arena arena CLEANUP(arena_release) = {0};
        struct table table CLEANUP(table_release) = {0};
        size_t rows = seed % 20 == 0 ? 20000 : 1 + random_below(&random, seed % 5 ? 4000 : 3);
        struct keyed_row *sorted = sample_keys(&random, rows, &table, &arena);
        struct opened opened CLEANUP(opened_close) = table_open(&table, *state, 4 * MIB);
        assert_slice_equal(disk_rowset_first_key(opened.rowset), sorted[0].key);
        assert_slice_equal(disk_rowset_last_key(opened.rowset), sorted[rows - 1].key);
        check_searches(&random, opened.rowset, sorted, &arena);

        struct vector keys CLEANUP(vector_release);
        vector_init(&keys, PHYS_BYTES, false);
        uint32_t first = (uint32_t)random_below(&random, rows);
        struct picks picks;
        for (size_t row = first; row < rows; row += picks.count) {
            size_t begin = row % BLOCK_ROWS, wanted = 1 + random_below(&random, rows - row);
            picks_set_range(&picks, begin, MIN(begin + wanted, BLOCK_ROWS));
            assert_ok(disk_rowset_read_keys(opened.rowset, row / BLOCK_ROWS, &picks, &keys));
        }
        assert_int_equal(keys.count, rows - first);
        for (size_t i = 0; i < keys.count; i++)
            assert_slice_equal(cell_value(vector_cell(&keys, i)), sorted[first + i].key);
    }
}

static void test_absent_keys_rarely_reach_the_key_column(void **state) {
    enum { ROWS = 40000, PROBES = 4000 };
    struct table table CLEANUP(table_release) = {0};
    table_add_even_keys(&table, ROWS);
    struct opened opened CLEANUP(opened_close) = table_open(&table, *state, 4 * MIB);
    struct buffer key CLEANUP(buffer_release) = {0};
    size_t got_through = 0;
    for (int64_t odd = 1; odd < 2 * ROWS; odd += 2 * ROWS / PROBES) {
        key.size = 0;
        key_append(&key, PHYS_I64, slice_of(&odd, sizeof odd), true);
        struct disk_cache_stats before = disk_cache_stats(opened.cache);
        uint32_t row;
        assert_ok(disk_rowset_find(opened.rowset, &(struct slice){key.data, key.size}, 1, &row));
        assert_int_equal(row, DISK_NO_ROW);
        struct disk_cache_stats after = disk_cache_stats(opened.cache);
        /* The key index and the filter are two pages. */
        got_through += after.hits + after.misses - before.hits - before.misses > 2;
    }
    assert_in_range(got_through, 1, PROBES / 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_searches_agree_with_a_sorted_list),
        cmocka_unit_test(test_absent_keys_rarely_reach_the_key_column),
    };
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
