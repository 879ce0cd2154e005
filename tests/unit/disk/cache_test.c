#include <pthread.h>

#include "base/nowait.h"
#include "tests/unit/disk/fixture.h"

enum { FILES = 12, ROWS = 30000, NOISE = 1 };

/* One file opened many times, which to the cache is many files. Its NOISE column takes 240 kB. */
struct shelf {
    struct table table;
    struct budget budget;
    struct budget lender;
    struct disk_cache *cache;
    struct disk_rowset *rowsets[FILES];
};

static void shelf_init_with_lender(struct shelf *shelf, const struct fixture *fixture,
                                   size_t capacity, size_t lender_limit) {
    *shelf = (struct shelf){.budget.limit = SIZE_MAX, .lender.limit = lender_limit};
    table_add_even_keys(&shelf->table, ROWS);
    sample_column(&(struct random){1}, SHAPE_NOISE, ROWS,
                  table_add(&shelf->table, PHYS_I64, false));
    table_write(&shelf->table, fixture->env, fixture->path);
    shelf->cache = disk_cache_new(
        fixture->env, &(struct disk_cache_options){&shelf->budget, capacity, .max_open_files = 2,
                                                   .lender = lender_limit ? &shelf->lender : NULL});
    for (size_t i = 0; i < FILES; i++)
        assert_ok(disk_rowset_open(shelf->cache, fixture->path, &shelf->rowsets[i]));
}

static void shelf_init(struct shelf *shelf, const struct fixture *fixture, size_t capacity) {
    shelf_init_with_lender(shelf, fixture, capacity, 0);
}

static void shelf_release(struct shelf *shelf) {
    for (size_t i = 0; i < FILES; i++) disk_rowset_close(shelf->rowsets[i]);
    assert_int_equal(budget_used(&shelf->budget), 0);
    assert_int_equal(disk_cache_stats(shelf->cache).open_files, 0);
    disk_cache_free(shelf->cache);
    table_release(&shelf->table);
}

/* Returns how many pages had to come from the disk. */
static uint64_t scan(struct shelf *shelf, size_t file) {
    uint64_t before = disk_cache_stats(shelf->cache).misses;
    assert_ok(read_and_compare(shelf->rowsets[file], &shelf->table, NOISE));
    return disk_cache_stats(shelf->cache).misses - before;
}

static void test_memory_and_open_files_stay_within_their_limits(void **state) {
    struct shelf shelf CLEANUP(shelf_release);
    shelf_init(&shelf, *state, 500 * KIB);
    for (size_t i = 0; i < FILES; i++) {
        assert_true(scan(&shelf, i) > 0);
        struct disk_cache_stats stats = disk_cache_stats(shelf.cache);
        assert_in_range(stats.bytes_held, 200 * KIB, 500 * KIB);
        assert_int_equal(budget_used(&shelf.budget), stats.bytes_held);
        assert_in_range(stats.open_files, 1, 2);
    }
}

static struct error *scan_second(void *arg) {
    struct shelf *shelf = arg;
    return read_and_compare(shelf->rowsets[1], &shelf->table, NOISE);
}

static void test_a_loop_closes_no_surplus_file(void **state) {
    struct shelf shelf CLEANUP(shelf_release);
    shelf_init(&shelf, *state, 0);
    scan(&shelf, 0);
    scan(&shelf, 1);
    assert_ok(disk_rowset_keep_open(shelf.rowsets[2]));
    struct error *err;
    assert_false(nowait_run(scan_second, &shelf, &err));
    assert_int_equal(disk_cache_stats(shelf.cache).open_files, 3);
    assert_ok(scan_second(&shelf));
    assert_int_equal(disk_cache_stats(shelf.cache).open_files, 2);
}

static void test_capacity_can_be_withheld_and_given_back(void **state) {
    struct shelf shelf CLEANUP(shelf_release);
    shelf_init(&shelf, *state, 800 * KIB);
    scan(&shelf, 0);
    assert_int_equal(disk_cache_withhold(shelf.cache, GIB), 700 * KIB);
    assert_in_range(disk_cache_stats(shelf.cache).bytes_held, 0, 100 * KIB);
    assert_int_equal(disk_cache_withhold(shelf.cache, 0), 0);
    for (size_t i = 0; i < FILES; i++) scan(&shelf, i);
    assert_in_range(disk_cache_stats(shelf.cache).bytes_held, 400 * KIB, 800 * KIB);
}

static void assert_about_full(struct shelf *shelf, size_t capacity) {
    assert_in_range(disk_cache_stats(shelf->cache).bytes_held, capacity - 50 * KIB, capacity);
}

static void test_idle_memory_is_borrowed_and_repaid(void **state) {
    struct shelf shelf CLEANUP(shelf_release);
    shelf_init_with_lender(&shelf, *state, 800 * KIB, 1600 * KIB);
    for (size_t i = 0; i < FILES; i++) scan(&shelf, i);
    assert_about_full(&shelf, 2000 * KIB);
    assert_int_equal(budget_used(&shelf.lender), 0);

    static const size_t capacities_kib[] = {1400, 800, 800, 800, 800};
    for (size_t i = 0; i < COUNT_OF(capacities_kib); i++) {
        budget_charge(&shelf.lender, 400 * KIB);
        disk_cache_repay(shelf.cache);
        assert_about_full(&shelf, capacities_kib[i] * KIB);
    }
}

static void test_a_loan_is_withheld_too_and_may_end_meanwhile(void **state) {
    struct shelf shelf CLEANUP(shelf_release);
    shelf_init_with_lender(&shelf, *state, 800 * KIB, 1600 * KIB);
    for (size_t i = 0; i < FILES; i++) scan(&shelf, i);
    assert_int_equal(disk_cache_withhold(shelf.cache, 1000 * KIB), 1000 * KIB);
    assert_about_full(&shelf, 1000 * KIB);
    budget_charge(&shelf.lender, 800 * KIB);
    disk_cache_repay(shelf.cache);
    assert_about_full(&shelf, 100 * KIB);
}

static void test_a_big_scan_leaves_hot_pages_alone(void **state) {
    struct shelf shelf CLEANUP(shelf_release);
    shelf_init(&shelf, *state, MIB);
    for (int i = 0; i < 3; i++) scan(&shelf, 0);
    for (size_t i = 1; i < FILES; i++) scan(&shelf, i);
    assert_true(disk_cache_stats(shelf.cache).evictions > 50);
    assert_int_equal(scan(&shelf, 0), 0);
}

static void test_a_new_working_set_displaces_the_old(void **state) {
    struct shelf shelf CLEANUP(shelf_release);
    shelf_init(&shelf, *state, MIB);
    for (size_t i = 0; i < 3 * (size_t)FILES / 2; i++) scan(&shelf, i / 3);
    uint64_t misses = 0;
    for (int round = 0; round < 20; round++)
        misses = scan(&shelf, FILES - 1) + scan(&shelf, FILES - 2) + scan(&shelf, FILES - 3);
    assert_int_equal(misses, 0);
}

static void test_a_repeated_scan_that_is_too_large_keeps_what_fits(void **state) {
    struct shelf shelf CLEANUP(shelf_release);
    shelf_init(&shelf, *state, 2 * MIB);
    uint64_t misses[6] = {0};
    for (size_t round = 0; round < COUNT_OF(misses); round++)
        for (size_t i = 0; i < FILES; i++) misses[round] += scan(&shelf, i);
    assert_in_range(misses[COUNT_OF(misses) - 1], 1, misses[0] / 2);
}

static bool reads_right(struct disk_cursor *cursor, const struct vector *column, uint32_t row) {
    struct vector got CLEANUP(vector_release);
    vector_init(&got, column->physical, column->nullable);
    struct error *err = disk_cursor_gather(cursor, &row, 1, &got);
    bool is_right = !err && cell_equal(vector_cell(&got, 0), vector_cell(column, row));
    error_free(err);
    return is_right;
}

static void test_a_scan_that_pauses_often_leaves_hot_pages_alone(void **state) {
    struct shelf shelf CLEANUP(shelf_release);
    shelf_init(&shelf, *state, MIB);
    for (int i = 0; i < 3; i++) scan(&shelf, 0);
    for (size_t i = 1; i < FILES; i++) {
        struct disk_cursor cursor CLEANUP(disk_cursor_close);
        assert_true(disk_cursor_open(&cursor, shelf.rowsets[i], shelf.table.columns[NOISE].id));
        for (uint32_t row = 0; row < ROWS; row += BLOCK_ROWS) {
            assert_true(reads_right(&cursor, &shelf.table.vectors[NOISE], row));
            disk_cursor_unpin(&cursor);
        }
    }
    assert_int_equal(scan(&shelf, 0), 0);
}

static void test_pinned_pages_outlast_a_cache_with_no_room(void **state) {
    struct shelf shelf CLEANUP(shelf_release);
    shelf_init(&shelf, *state, 0);
    struct disk_cursor cursor CLEANUP(disk_cursor_close);
    assert_true(disk_cursor_open(&cursor, shelf.rowsets[0], shelf.table.columns[NOISE].id));
    assert_true(reads_right(&cursor, &shelf.table.vectors[NOISE], 0));
    scan(&shelf, 1);
    uint64_t misses = disk_cache_stats(shelf.cache).misses;
    assert_true(reads_right(&cursor, &shelf.table.vectors[NOISE], 1));
    assert_int_equal(disk_cache_stats(shelf.cache).misses, misses);
}

static bool reads_range_right(const struct shelf *shelf, size_t file, uint32_t first,
                              size_t count) {
    const struct vector *column = &shelf->table.vectors[NOISE];
    struct disk_cursor cursor CLEANUP(disk_cursor_close);
    CHECK(disk_cursor_open(&cursor, shelf->rowsets[file], shelf->table.columns[NOISE].id));
    struct vector got CLEANUP(vector_release);
    vector_init(&got, column->physical, column->nullable);
    struct error *err = disk_cursor_read_range(&cursor, first, count, &got);
    bool is_right = !err && slice_equal(buffer_slice(&got.values),
                                        slice_of(column->values.data + first * sizeof(int64_t),
                                                 count * sizeof(int64_t)));
    error_free(err);
    return is_right;
}

static void test_a_range_starts_in_the_last_ones_page_while_that_is_cached(void **state) {
    struct shelf shelf CLEANUP(shelf_release);
    shelf_init(&shelf, *state, 200 * KIB);
    assert_true(reads_range_right(&shelf, 0, 100, 9000));
    struct disk_cache_stats before = disk_cache_stats(shelf.cache);
    assert_true(reads_range_right(&shelf, 0, 9100, 50));
    assert_int_equal(disk_cache_stats(shelf.cache).hits, before.hits + 1); /* And no index. */
    assert_true(reads_range_right(&shelf, 0, 0, 10));
    assert_true(reads_range_right(&shelf, 0, ROWS - 1, 1));

    for (size_t i = 1; i < FILES; i++) scan(&shelf, i);
    before = disk_cache_stats(shelf.cache);
    assert_true(reads_range_right(&shelf, 0, ROWS - 1, 1));
    assert_true(disk_cache_stats(shelf.cache).misses > before.misses);
}

struct prober {
    pthread_t thread;
    const struct shelf *shelf;
    struct random random;
    size_t wrong; /* cmocka's assertions are for the main thread. */
};

static void *probe(void *arg) {
    struct prober *prober = arg;
    const struct table *table = &prober->shelf->table;
    for (int i = 0; i < 1500; i++) {
        size_t file = random_below(&prober->random, 4);
        struct disk_rowset *rowset = prober->shelf->rowsets[file];
        uint32_t row = (uint32_t)random_below(&prober->random, ROWS);
        struct disk_cursor cursor CLEANUP(disk_cursor_close);
        CHECK(disk_cursor_open(&cursor, rowset, table->columns[NOISE].id));
        prober->wrong += !reads_right(&cursor, &table->vectors[NOISE], row);
        if (i % 2) prober->wrong += !reads_range_right(prober->shelf, file, ROWS - 1 - row, 1);
    }
    return NULL;
}

static void test_threads_share_a_cache_that_is_too_small(void **state) {
    struct shelf shelf CLEANUP(shelf_release);
    shelf_init(&shelf, *state, 400 * KIB);
    struct prober probers[4];
    for (size_t i = 0; i < COUNT_OF(probers); i++) {
        probers[i] = (struct prober){.shelf = &shelf, .random = {i}};
        assert_int_equal(pthread_create(&probers[i].thread, NULL, probe, &probers[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(probers); i++)
        assert_int_equal(pthread_join(probers[i].thread, NULL), 0);
    for (size_t i = 0; i < COUNT_OF(probers); i++) assert_int_equal(probers[i].wrong, 0);
    assert_true(disk_cache_stats(shelf.cache).evictions > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_memory_and_open_files_stay_within_their_limits),
        cmocka_unit_test(test_a_loop_closes_no_surplus_file),
        cmocka_unit_test(test_capacity_can_be_withheld_and_given_back),
        cmocka_unit_test(test_idle_memory_is_borrowed_and_repaid),
        cmocka_unit_test(test_a_loan_is_withheld_too_and_may_end_meanwhile),
        cmocka_unit_test(test_a_big_scan_leaves_hot_pages_alone),
        cmocka_unit_test(test_a_new_working_set_displaces_the_old),
        cmocka_unit_test(test_a_repeated_scan_that_is_too_large_keeps_what_fits),
        cmocka_unit_test(test_a_scan_that_pauses_often_leaves_hot_pages_alone),
        cmocka_unit_test(test_pinned_pages_outlast_a_cache_with_no_room),
        cmocka_unit_test(test_a_range_starts_in_the_last_ones_page_while_that_is_cached),
        cmocka_unit_test(test_threads_share_a_cache_that_is_too_small),
    };
    return cmocka_run_group_tests(tests, fixture_start, fixture_stop);
}
