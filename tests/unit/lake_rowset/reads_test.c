/* What a rowset over a lake's file asks of the lake, and what it makes of failures. */
#include "base/nowait.h"
#include "lake/parquet/footer.h"
#include "lake/place.h"
#include "tests/unit/lake_rowset/twins.h"

enum { GROUPS = 8, ROWS_PER_GROUP = 10240, ROWS = GROUPS * ROWS_PER_GROUP };
enum { HOST, TIME, KIND, NOISE_A, NOISE_B, NOISE_C, COLUMNS };
enum { ROWS_PER_HOST = ROWS / 2 - 100 };

struct fixture {
    struct twins twins;
    struct footer footer;
    size_t reads, bytes; /* When they were last looked at. */
    bool is_done;
};

/* (host, time) is the key. Kinds are 0, 2 and 4, and each column of noise takes 80 KiB of a group.
 */
static int set_up_with(void **state, size_t cache_bytes) {
    static const char *const names[] = {"host", "time", "kind", "a", "b", "c"};
    struct fixture *fixture = *state = xcalloc(1, sizeof *fixture);
    struct twins *twins = &fixture->twins;
    struct column columns[COLUMNS];
    for (uint32_t i = 0; i < COLUMNS; i++)
        columns[i] = (struct column){names[i], i, .type = TYPE_INT64};
    twins_start(twins, cache_bytes);
    assert_ok(schema_new(columns, COLUMNS, 2, &twins->schema));
    batch_init(&twins->rows, twins->schema, NULL, COLUMNS);
    struct random random = {1};
    for (uint64_t row = 0; row < ROWS; row++) {
        uint64_t cells[COLUMNS] = {row / ROWS_PER_HOST, row % ROWS_PER_HOST * 2, row % 3 * 2};
        for (size_t i = NOISE_A; i < COLUMNS; i++) cells[i] = random_next(&random);
        for (size_t i = 0; i < COLUMNS; i++)
            vector_append(&twins->rows.columns[i], cell_of(slice_of(&cells[i], 8)));
    }
    twins->rows.row_count = ROWS;
    twins_write_cold(twins, &(struct parquet_options){2 * MIB, .group_rows = ROWS_PER_GROUP});

    struct parquet_source source = parquet_source_of_bytes("file", buffer_slice(&twins->file));
    struct window window = {0};
    struct slice bytes;
    uint64_t offset;
    assert_ok(footer_fetch(&source, &window, &bytes, &offset));
    assert_ok(footer_read_all(bytes, offset, &fixture->footer));
    buffer_release(&window.bytes);
    assert_int_equal(fixture->footer.groups.count, GROUPS);
    return 0;
}

static int set_up(void **state) {
    return set_up_with(state, 64 * MIB);
}

static int set_up_cramped(void **state) {
    return set_up_with(state, 512 * KIB);
}

static int tear_down(void **state) {
    struct fixture *fixture = *state;
    footer_release(&fixture->footer);
    twins_stop(&fixture->twins);
    free(fixture);
    return 0;
}

static const struct lake_counts *counts_of(const struct fixture *fixture) {
    return lake_access_counts(fixture->twins.access);
}

#define assert_read(fixture, wanted_reads, wanted_bytes)                                           \
    do {                                                                                           \
        assert_int_equal(counts_of(fixture)->reads - (fixture)->reads, wanted_reads);              \
        assert_int_equal(counts_of(fixture)->bytes_read - (fixture)->bytes, wanted_bytes);         \
        (fixture)->reads += (wanted_reads);                                                        \
        (fixture)->bytes += (wanted_bytes);                                                        \
    } while (0)

#define TAIL (64 * KIB)

/* Of some neighbouring columns in some row groups. */
static size_t size_of(const struct fixture *fixture, size_t first_group, size_t groups,
                      size_t first, size_t last) {
    size_t size = 0;
    for (size_t group = first_group; group < first_group + groups; group++)
        for (size_t i = first; i <= last; i++) size += fixture->footer.chunks.items[group][i].size;
    return size;
}

struct question {
    size_t columns[COLUMNS], column_count;
    bool is_filtered; /* By low <= column < high. */
    size_t column;
    int64_t low, high;
    struct key_range keys;
};

static struct error *count_rows(struct fixture *fixture, struct question question, size_t *rows) {
    struct predicate range = {question.column, PREDICATE_RANGE, cell_of(slice_of(&question.low, 8)),
                              .upper = cell_of(slice_of(&question.high, 8))};
    struct filter filter;
    filter_init(&filter, &range, PHYS_I64);
    struct walk_spec spec = {
        question.keys,       TIMESTAMP_NEVER,       .schema = fixture->twins.schema,
        question.columns,    question.column_count, &filter,
        question.is_filtered};
    struct harvest harvest CLEANUP(harvest_release);
    TRY(harvest_walk(fixture->twins.cold, &spec, NULL, &harvest));
    *rows = harvest.rows.count;
    return NULL;
}

static size_t rows_of(struct fixture *fixture, struct question question) {
    size_t rows = 0;
    assert_ok(count_rows(fixture, question, &rows));
    return rows;
}

static const struct question only_a = {{NOISE_A}, .column_count = 1};

/* Pruning */

static void test_opening_and_counting_read_nothing(void **state) {
    struct fixture *fixture = *state;
    assert_int_equal(rows_of(fixture, (struct question){0}), ROWS);
    assert_int_equal(sim_s3_counts(fixture->twins.s3).requests, 1); /* The upload. */
}

static void test_a_scan_fetches_its_columns_once_and_neighbours_together(void **state) {
    struct fixture *fixture = *state;
    assert_int_equal(rows_of(fixture, (struct question){{NOISE_B, NOISE_A}, .column_count = 2}),
                     ROWS);
    assert_read(fixture, 1 + GROUPS, TAIL + size_of(fixture, 0, GROUPS, NOISE_A, NOISE_B));
    assert_int_equal(sim_s3_counts(fixture->twins.s3).requests, 1 + fixture->reads);
    assert_int_equal(rows_of(fixture, only_a), ROWS);
    assert_read(fixture, 0, 0);

    twins_reopen(&fixture->twins);
    assert_int_equal(rows_of(fixture, (struct question){{NOISE_A, NOISE_C}, .column_count = 2}),
                     ROWS);
    assert_read(fixture, 1 + 2 * GROUPS,
                TAIL + size_of(fixture, 0, GROUPS, NOISE_A, NOISE_A) +
                    size_of(fixture, 0, GROUPS, NOISE_C, NOISE_C));
}

static void test_a_scan_keeps_nothing_that_it_decoded(void **state) {
    struct fixture *fixture = *state;
    rows_of(fixture, only_a);
    size_t decoded = counts_of(fixture)->pages_decoded;
    assert_true(decoded > GROUPS);
    rows_of(fixture, only_a);
    assert_int_equal(counts_of(fixture)->pages_decoded, 2 * decoded);
}

static void test_bounds_rule_row_groups_out(void **state) {
    struct fixture *fixture = *state;
    struct question last_host = {{NOISE_C}, 1, true, HOST, 2, .high = 3};
    assert_int_equal(rows_of(fixture, last_host), ROWS - 2 * ROWS_PER_HOST);
    assert_read(fixture, 3,
                TAIL + size_of(fixture, GROUPS - 1, 1, HOST, HOST) +
                    size_of(fixture, GROUPS - 1, 1, NOISE_C, NOISE_C));
    assert_int_equal(rows_of(fixture, (struct question){{0}, 0, true, KIND, 0, .high = 5}), ROWS);
    assert_read(fixture, 0, 0);
}

static void test_a_dictionary_rules_pages_and_other_columns_out(void **state) {
    struct fixture *fixture = *state;
    assert_int_equal(rows_of(fixture, (struct question){{NOISE_C}, 1, true, KIND, 1, .high = 2}),
                     0);
    assert_read(fixture, 1 + GROUPS, TAIL + size_of(fixture, 0, GROUPS, KIND, KIND));
    assert_int_equal(counts_of(fixture)->pages_decoded, GROUPS);
}

static void test_a_key_range_reads_its_row_group(void **state) {
    struct fixture *fixture = *state;
    struct question range = only_a;
    range.keys = (struct key_range){twins_key(&fixture->twins, 5 * ROWS_PER_GROUP + 7),
                                    twins_key(&fixture->twins, 5 * ROWS_PER_GROUP + 3007)};
    assert_int_equal(rows_of(fixture, range), 3000);
    /* The groups in which the host changes have bounds that hold every key of the second host. */
    assert_in_range(counts_of(fixture)->reads, 3, 5);
    assert_in_range(counts_of(fixture)->bytes_read, 0,
                    TAIL + size_of(fixture, 3, 3, HOST, TIME) +
                        size_of(fixture, 5, 1, NOISE_A, NOISE_A));
}

static struct error *read_as_a_write_does(void *arg) {
    struct twins *twins = arg;
    struct rowset *cold = twins->cold;
    struct slice key = twins_key(twins, ROWS_PER_GROUP + 77);
    uint32_t row;
    TRY(cold->ops->find(cold, &key, 1, &row));
    assert_int_equal(row, ROWS_PER_GROUP + 77);
    for (size_t i = KIND; i < COLUMNS; i++) {
        struct vector cell CLEANUP(vector_release);
        vector_init(&cell, PHYS_I64, false);
        TRY(cold->ops->gather(cold, &twins->schema->columns[i], &row, 1, &cell));
        assert_true(cell_equal(vector_cell(&cell, 0), vector_cell(&twins->rows.columns[i], row)));
    }
    return NULL;
}

static void test_a_late_write_reads_one_row_group(void **state) {
    struct fixture *fixture = *state;
    struct rowset *cold = fixture->twins.cold;
    struct slice key = twins_key(&fixture->twins, 77);
    uint32_t row;
    assert_ok(cold->ops->find(cold, &key, 1, &row));
    assert_int_equal(row, 77);
    /* The search also passes the group in which the host changes. */
    assert_in_range(counts_of(fixture)->reads, 2, 3);
    assert_in_range(counts_of(fixture)->bytes_read, 0,
                    TAIL + size_of(fixture, 0, 1, HOST, TIME) + size_of(fixture, 3, 1, HOST, TIME));
    fixture->reads = counts_of(fixture)->reads;
    fixture->bytes = counts_of(fixture)->bytes_read;
    assert_ok(read_as_a_write_does(&fixture->twins));
    assert_read(fixture, 2, size_of(fixture, 1, 1, HOST, NOISE_C));
}

enum { LATENCY_MS = 100 };

static enum s3_fate answer_late(void *sim, struct sim_machine *from UNUSED,
                                const char *method UNUSED, const char *key UNUSED) {
    sim_stall(sim, LATENCY_MS);
    return S3_WORKS;
}

static struct error *write_to_every_group(void *arg) {
    struct twins *twins = &((struct fixture *)arg)->twins;
    struct rowset *cold = twins->cold;
    struct slice keys[GROUPS];
    uint32_t rows[GROUPS];
    for (size_t i = 0; i < GROUPS; i++) keys[i] = twins_key(twins, i * ROWS_PER_GROUP + 5);
    TRY(cold->ops->find(cold, keys, GROUPS, rows));
    for (size_t column = KIND; column < COLUMNS; column++) {
        struct vector cells CLEANUP(vector_release);
        vector_init(&cells, PHYS_I64, false);
        TRY(cold->ops->gather(cold, &twins->schema->columns[column], rows, GROUPS, &cells));
        for (size_t i = 0; i < GROUPS; i++)
            assert_true(cell_equal(vector_cell(&cells, i), vector_cell(&twins->rows.columns[column],
                                                                       i * ROWS_PER_GROUP + 5)));
    }
    return NULL;
}

static void end_job(void *fixture, struct error *err) {
    assert_ok(err);
    ((struct fixture *)fixture)->is_done = true;
}

/* The footer, the keys and the other columns are three rounds of requests. */
static void test_a_scattered_write_waits_for_its_row_groups_together(void **state) {
    struct fixture *fixture = *state;
    struct twins *twins = &fixture->twins;
    sim_s3_set_faults(twins->s3, answer_late, twins->sim);
    env_work(twins->env, LANE_FOREGROUND, write_to_every_group, end_job, fixture);
    assert_true(sim_run_until(twins->sim, &fixture->is_done, 5 * (uint64_t)LATENCY_MS));
    assert_read(fixture, 1 + 2 * GROUPS, TAIL + size_of(fixture, 0, GROUPS, HOST, NOISE_C));
}

static void test_a_loop_turns_back_unless_all_is_decoded(void **state) {
    struct fixture *fixture = *state;
    struct error *err = NULL;
    assert_false(nowait_run(read_as_a_write_does, &fixture->twins, &err));
    assert_read(fixture, 0, 0);
    assert_ok(read_as_a_write_does(&fixture->twins));
    assert_true(nowait_run(read_as_a_write_does, &fixture->twins, &err));
    assert_ok(err);
    assert_int_equal(counts_of(fixture)->failures, 0);
}

static void test_the_cache_keeps_its_bound(void **state) {
    struct fixture *fixture = *state;
    struct question all = {{HOST, TIME, KIND, NOISE_A, NOISE_B, NOISE_C}, .column_count = COLUMNS};
    assert_true(fixture->twins.file.size > 3 * 512 * KIB);
    assert_int_equal(rows_of(fixture, all), ROWS);
    assert_in_range(store_cache_stats(fixture->twins.store).bytes_held, 1, 512 * KIB);
    assert_int_equal(counts_of(fixture)->bytes_read,
                     TAIL + size_of(fixture, 0, GROUPS, HOST, NOISE_C));
}

/* Failures */

static enum s3_fate lose_requests(void *arg UNUSED, struct sim_machine *from UNUSED,
                                  const char *method UNUSED, const char *key UNUSED) {
    return S3_LOSES_REQUEST;
}

static void test_a_lake_that_is_down_or_lacks_the_file_is_named(void **state) {
    struct fixture *fixture = *state;
    size_t rows;
    sim_s3_set_faults(fixture->twins.s3, lose_requests, NULL);
    assert_fails(count_rows(fixture, only_a, &rows), ERR_UNAVAILABLE,
                 "from the lake: could not read " TWIN_LOCATION "/" TWIN_PATH);
    sim_s3_set_faults(fixture->twins.s3, NULL, NULL);
    assert_int_equal(rows_of(fixture, only_a), ROWS);

    struct objects *objects;
    assert_ok(objects_open(fixture->twins.env, TWIN_LOCATION, NULL, &objects));
    assert_ok(objects_remove(objects, TWIN_PATH));
    objects_close(objects);
    assert_fails(count_rows(fixture, (struct question){{NOISE_B}, .column_count = 1}, &rows),
                 ERR_UNAVAILABLE, "NoSuchKey");
    assert_int_equal(counts_of(fixture)->failures, 2);
}

/* Each flip is undone before the next, so damage that was cached would show. */
static void test_damage_is_an_error_and_is_not_kept(void **state) {
    struct fixture *fixture = *state;
    struct twins *twins = &fixture->twins;
    struct random random = {1};
    size_t rows;
    for (size_t i = 0; i < 12; i++) {
        struct chunk_extent chunk = fixture->footer.chunks.items[i % GROUPS][KIND];
        size_t byte = i % 3 ? chunk.offset + random_below(&random, chunk.size)
                            : twins->file.size - 1 - random_below(&random, 2000);
        uint8_t bit = (uint8_t)(1 << random_below(&random, 8));
        struct question kinds = {{KIND}, .column_count = 1};
        twins_reopen(twins);
        twins->file.data[byte] ^= bit;
        twins_upload(twins);
        assert_fails(count_rows(fixture, kinds, &rows), ERR_UNAVAILABLE, TWIN_PATH " is damaged");
        twins->file.data[byte] ^= bit;
        twins_upload(twins);
        assert_int_equal(rows_of(fixture, kinds), ROWS);
    }
}

static void test_another_file_in_its_place_is_refused(void **state) {
    struct fixture *fixture = *state;
    struct twins *twins = &fixture->twins;
    size_t rows;
    twins->rows.row_count--;
    twins_reopen(twins);
    assert_fails(count_rows(fixture, only_a, &rows), ERR_UNAVAILABLE, "but was written with");
    twins->rows.row_count++;
    twins_reopen(twins);

    struct column text = {"a", NOISE_A, TYPE_STRING, .physical = PHYS_BYTES};
    struct vector out CLEANUP(vector_release);
    vector_init(&out, PHYS_BYTES, false);
    assert_fails(twins->cold->ops->gather_range(twins->cold, &text, 0, 1, &out), ERR_UNAVAILABLE,
                 "column \"a\" is not of type STRING");
}

/* As the change feed asks for the versions from before a widening. */
static void test_cells_come_narrower_if_asked(void **state) {
    struct rowset *cold = ((struct fixture *)*state)->twins.cold;
    struct column narrow = {"kind", KIND, TYPE_INT8, .physical = PHYS_I8};
    struct vector out CLEANUP(vector_release);
    vector_init(&out, PHYS_I8, false);
    assert_ok(cold->ops->gather_range(cold, &narrow, 1, 3, &out));
    assert_memory_equal(out.values.data, "\2\4\0", 3);
}

static void test_a_malformed_place_is_refused(void **state UNUSED) {
    static const struct {
        const char *bytes;
        size_t size;
        enum error_code code;
    } cases[] = {{"", 0, ERR_CORRUPT},
                 {"\1\1a", 3, ERR_CORRUPT},
                 {"\1\1a\1\0", 5, ERR_CORRUPT},
                 {"\1\1a\1b!", 6, ERR_CORRUPT},
                 {"\2\1a\1b", 5, ERR_UNSUPPORTED}};
    struct arena arena CLEANUP(arena_release) = {0};
    struct lake_place place;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(lake_place_decode(slice_of(cases[i].bytes, cases[i].size), &arena, &place),
                     cases[i].code, "the place of a lake file");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_opening_and_counting_read_nothing),
        TEST(test_a_scan_fetches_its_columns_once_and_neighbours_together),
        TEST(test_a_scan_keeps_nothing_that_it_decoded),
        TEST(test_bounds_rule_row_groups_out),
        TEST(test_a_dictionary_rules_pages_and_other_columns_out),
        TEST(test_a_key_range_reads_its_row_group),
        TEST(test_a_late_write_reads_one_row_group),
        TEST(test_a_scattered_write_waits_for_its_row_groups_together),
        TEST(test_a_loop_turns_back_unless_all_is_decoded),
        cmocka_unit_test_setup_teardown(test_the_cache_keeps_its_bound, set_up_cramped, tear_down),
        TEST(test_a_lake_that_is_down_or_lacks_the_file_is_named),
        TEST(test_damage_is_an_error_and_is_not_kept),
        TEST(test_another_file_in_its_place_is_refused),
        TEST(test_cells_come_narrower_if_asked),
        cmocka_unit_test(test_a_malformed_place_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
