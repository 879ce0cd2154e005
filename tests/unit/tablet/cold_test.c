/* Going cold and coming back, by set plots. The model test does both among all else. */
#include "base/files.h"
#include "storage/feed.h"
#include "storage/split.h"
#include "storage/state.h"
#include "tests/unit/tablet/cellar.h"
#include "tests/unit/tablet/table.h"

enum { ROWS = 5000 };

static struct cellar cellar;

static void define(struct rig *rig, uint32_t truncation, uint64_t held_from, const char *name) {
    struct tablet_definition definition CLEANUP(tablet_definition_release) =
        tablet_definition(rig->tablet);
    definition.version++;
    definition.truncation = truncation;
    definition.held_from = held_from;
    definition.table_name[0] = name[0];
    assert_ok(tablet_alter(rig->tablet, next_position(rig->tablet, 1), &definition));
}

/* With rows in files and in memory. */
static int start(void **state) {
    table_start(state, 64 * KIB);
    struct rig *rig = *state;
    cellar_init(&cellar);
    rig->options.cold = &cellar.opener;
    rig_restart(rig, false);
    define(rig, 0, 0, "t");
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = ROWS - 100});
    flush(rig);
    write_rows(rig->tablet, (struct rows){OP_INSERT, ROWS - 100, .count = 100});
    write_rows(rig->tablet, (struct rows){OP_UPDATE, 0, ROWS / 10, .value = 3, .stride = 10});
    return 0;
}

static int stop(void **state) {
    table_stop(state);
    cellar_release(&cellar);
    return 0;
}

static uint64_t now_of(struct rig *rig) {
    return tablet_stats(rig->tablet).applied.timestamp;
}

static enum temperature temperature(struct rig *rig) {
    return tablet_cold_status(rig->tablet).temperature;
}

static void obey(struct rig *rig, struct buffer *order) {
    assert_ok(tablet_move(rig->tablet, next_position(rig->tablet, 1), buffer_slice(order)));
    buffer_release(order);
}

static struct buffer order_to_cool(struct rig *rig) {
    struct buffer order = {0};
    assert_ok(cellar_export(&cellar, rig->tablet, 2));
    assert_ok(cellar_prove(&cellar, rig->tablet, &order));
    return order;
}

static void cool(struct rig *rig) {
    struct buffer order = order_to_cool(rig);
    obey(rig, &order);
    flush(rig);
    assert_int_equal(temperature(rig), TABLET_COLD);
}

static void move(struct rig *rig, enum cold_move move) {
    struct buffer order = {0};
    cold_order_encode(move, ++cellar.generation, 0, &order);
    obey(rig, &order);
}

static void expect_rows(struct rig *rig, int64_t count, int64_t sum_of_a) {
    struct sums sums = sums_at(rig->tablet, TIMESTAMP_NEVER);
    assert_int_equal(sums.count, count);
    assert_int_equal(sums.a, sum_of_a);
    assert_int_equal(sums.b, sums.k);
    assert_int_equal(tablet_stats(rig->tablet).live_rows, count);
}

static size_t files_in_folder(struct rig *rig) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct names names;
    assert_ok(env_list_dir(rig->env, RIG_FOLDER, &arena, &names));
    return names.count;
}

static uint32_t format_of_manifest(struct rig *rig) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    assert_ok(files_read(rig->env, RIG_FOLDER "/manifest", SIZE_MAX, &bytes));
    return load_u32(bytes.data + 8);
}

static void test_only_the_manifest_stays(void **state) {
    struct rig *rig = *state;
    assert_int_equal(format_of_manifest(rig), 3);
    struct buffer order = order_to_cool(rig);
    obey(rig, &order);
    assert_int_equal(temperature(rig), TABLET_COOLING);
    assert_true(maintenance_needs(rig->tablet).flush_sheds);
    assert_int_equal(tablet_stats(rig->tablet).unflushed_bytes, 0);

    cellar.is_down = true;
    flush(rig);
    assert_int_equal(files_in_folder(rig), 1);
    assert_int_equal(format_of_manifest(rig), 4);
    rig_restart(rig, true);
    assert_int_equal(temperature(rig), TABLET_COLD);
    assert_int_equal(tablet_cold_status(rig->tablet).rows, ROWS);
    assert_ok(run_task(rig->tablet, MAINTENANCE_COMPACT_ALL));
    struct sums sums;
    assert_fails(finish_sums(rig->tablet, open_sums(rig->tablet, TIMESTAMP_NEVER), &sums),
                 ERR_UNAVAILABLE, "locked");
    cellar.is_down = false;
    expect_rows(rig, ROWS, 3 * ROWS / 10);
}

static void test_files_that_differ_are_refused(void **state) {
    struct rig *rig = *state;
    struct buffer order = {0};
    assert_ok(cellar_export(&cellar, rig->tablet, 2));
    struct batch *rows = &VEC_LAST(&cellar.files)->rows;
    uint8_t *text = &rows->columns[3].bytes.data[rows->columns[3].bytes.size - 1];
    *text ^= 1;
    assert_fails(cellar_prove(&cellar, rig->tablet, &order), ERR_MISMATCH, "column \"s\" differs");
    *text ^= 1;

    int64_t *keys = (int64_t *)rows->columns[0].values.data;
    keys[2000] -= 2;
    assert_fails(cellar_prove(&cellar, rig->tablet, &order), ERR_MISMATCH, "row 2001 of file 2");
    keys[2000] += 1; /* The other file has that one. */
    assert_fails(cellar_prove(&cellar, rig->tablet, &order), ERR_MISMATCH, "differs");
    keys[2000] += 1;
    keys[ROWS / 2 - 1]++;
    assert_fails(cellar_prove(&cellar, rig->tablet, &order), ERR_MISMATCH, "of its bounds");
    rows->row_count--;
    assert_fails(cellar_prove(&cellar, rig->tablet, &order), ERR_MISMATCH, "have 4999 rows");
    assert_int_equal(order.size, 0);
}

static void test_history_must_have_expired(void **state) {
    struct rig *rig = *state;
    uint64_t changed = now_of(rig);
    struct cold_proof *proof;
    assert_fails(cold_proof_begin(rig->tablet, &(struct cold_offer){1, NULL, 0, changed}, &proof),
                 ERR_BUSY, "within the table's history");
    define(rig, 0, changed, "t");
    assert_ok(cellar_export(&cellar, rig->tablet, 1));
    assert_fails(cellar_prove(&cellar, rig->tablet, NULL), ERR_BUSY, "holds its history");

    define(rig, 0, changed + 1, "t");
    cool(rig);
    rig_restart(rig, true);
    struct scanner *scanner;
    assert_fails(scanner_open(rig->tablet, &(struct scan_spec){.snapshot = changed}, &scanner),
                 ERR_EXPIRED, "too old");
    assert_int_equal(sums_at(rig->tablet, changed + 1).count, ROWS);
}

static void test_an_order_that_is_overtaken_does_nothing(void **state) {
    struct rig *rig = *state;
    for (int by = 0; by < 5; by++) {
        struct buffer order = order_to_cool(rig);
        if (by == 0) write_rows(rig->tablet, (struct rows){OP_DELETE, 1, .count = 1});
        if (by == 1) define(rig, 0, 0, "v");
        if (by == 2) move(rig, MOVE_FENCE);
        if (by == 3) define(rig, 0, 1, "u");
        if (by == 4) tablet_seal(rig->tablet, next_position(rig->tablet, 1));
        obey(rig, &order);
        assert_int_equal(temperature(rig), TABLET_HOT);
        assert_int_equal(cellar_clean(&cellar, rig->tablet), 0);
        define(rig, 0, 0, "u");
    }
}

static size_t count_events(struct rig *rig, uint64_t from) {
    struct feed *feed;
    struct feed_spec spec = {.from.timestamp = from, .until = TIMESTAMP_NEVER, .all_columns = true};
    assert_ok(feed_open(rig->tablet, &spec, &feed));
    struct feed_batch batch;
    feed_batch_init(feed, &batch);
    while (!feed_done(feed)) assert_ok(feed_next(feed, &batch, GIB));
    size_t count = batch.events.row_count;
    feed_batch_release(&batch);
    feed_close(feed);
    return count;
}

static void test_late_writes_are_flushed_without_the_files(void **state) {
    struct rig *rig = *state;
    uint64_t before = now_of(rig) + 1;
    cool(rig);
    cellar.is_down = true;
    assert_int_equal(count_events(rig, before), 0);
    cellar.is_down = false;
    uint64_t cold = now_of(rig) + 1;
    write_rows(rig->tablet, (struct rows){OP_UPDATE, 0, 10, .value = 3, .stride = 10});
    assert_int_equal(temperature(rig), TABLET_COLD); /* That changed nothing. */
    write_rows(rig->tablet, (struct rows){OP_UPDATE, 1, 100, .value = 1, .stride = 10});
    write_rows(rig->tablet, (struct rows){OP_DELETE, 2, 50, .stride = 10});
    assert_int_equal(temperature(rig), TABLET_AMENDED);

    cellar.is_down = true;
    assert_ok(run_task(rig->tablet, MAINTENANCE_COMPACT_ALL));
    rig_restart(rig, true);
    cellar.is_down = false;
    expect_rows(rig, ROWS - 50, 3 * ROWS / 10 + 100);
    assert_int_equal(sums_at(rig->tablet, cold).count, ROWS);
    assert_int_equal(count_events(rig, cold), 150);
    cool(rig);
    assert_int_equal(files_in_folder(rig), 1);
    assert_int_equal(cellar_clean(&cellar, rig->tablet), 2);
    expect_rows(rig, ROWS - 50, 3 * ROWS / 10 + 100);
}

/* Only so much is fetched at once. The rest are patches, which keep their origin in use. */
static void test_an_update_of_wide_rows_takes_little_memory(void **state) {
    struct rig *rig = *state;
    const struct schema *schema = schema_of(rig->tablet);
    uint8_t *text AUTO_FREE = xcalloc(60 * KIB, 1);
    struct cell zero = cell_of(slice_of(text, sizeof(int64_t)));
    struct row_writer row CLEANUP(row_writer_release) = {0};
    row_writer_add(&row, schema, OP_UPDATE,
                   (struct cell[]){zero, zero, zero, cell_of(slice_of(text, 60 * KIB))});
    assert_int_equal(
        refusal_of(rig->tablet, &(struct write_request){NULL, schema, .ops = row_writer_ops(&row)}),
        0);
    cool(rig);
    write_rows(rig->tablet, (struct rows){OP_UPDATE, 0, ROWS, .value = 1});
    assert_in_range(rig->tablet->intake.patchset->rows, ROWS / 2, ROWS - 1);
    move(rig, MOVE_WARM);
    while (maintenance_needs(rig->tablet).warms) assert_ok(run_task(rig->tablet, MAINTENANCE_WARM));
    assert_int_equal(cellar_clean(&cellar, rig->tablet), 2);
    expect_rows(rig, ROWS, ROWS);
    flush(rig);
    assert_int_equal(cellar_clean(&cellar, rig->tablet), 0);
    expect_rows(rig, ROWS, ROWS);
}

static void test_warming_goes_on_after_a_restart_and_spares_readers(void **state) {
    struct rig *rig = *state;
    cool(rig);
    move(rig, MOVE_WARM);
    flush(rig);
    cellar.is_down = true;
    assert_fails(run_task(rig->tablet, MAINTENANCE_WARM), ERR_UNAVAILABLE, "could not warm");
    cellar.is_down = false;
    assert_ok(run_task(rig->tablet, MAINTENANCE_WARM));
    rig_restart(rig, true);
    assert_int_equal(temperature(rig), TABLET_WARMING);
    assert_int_equal(tablet_cold_status(rig->tablet).rows, ROWS / 2);

    struct scanner *scanner = open_sums(rig->tablet, TIMESTAMP_NEVER);
    assert_ok(run_task(rig->tablet, MAINTENANCE_WARM));
    assert_int_equal(temperature(rig), TABLET_HOT);
    assert_int_equal(cellar_clean(&cellar, rig->tablet), 2);
    struct sums sums;
    assert_ok(finish_sums(rig->tablet, scanner, &sums));
    settle(rig->tablet);
    assert_int_equal(cellar_clean(&cellar, rig->tablet), 0);
    expect_rows(rig, sums.count, 3 * ROWS / 10);
}

static void test_splitting_and_truncating_read_nothing(void **state) {
    struct rig *rig = *state;
    cool(rig);
    cellar.is_down = true;
    struct arena arena CLEANUP(arena_release) = {0};
    struct parts parts;
    struct split_spec spec = {
        .schema = rig->tablet->definition.schema, .column_count = 4, .target_bytes = 1};
    assert_ok(tablet_split(rig->tablet, &spec, &arena, &parts));
    assert_int_equal(parts.count, 2);
    assert_in_range(parts.items[0].bytes, ROWS, tablet_cold_status(rig->tablet).bytes / 2);

    define(rig, 2, 0, "t");
    expect_rows(rig, 0, 0);
    flush(rig);
    settle(rig->tablet);
    assert_int_equal(cellar_clean(&cellar, rig->tablet), 2);
    tablet_advance(rig->tablet, next_position(rig->tablet, (TABLE_HISTORY_SECONDS + 1) * SECOND));
    settle(rig->tablet);
    assert_int_equal(cellar_clean(&cellar, rig->tablet), 0);
    assert_int_equal(files_in_folder(rig), 1);

    cool(rig); /* On no files, which the masters must not offer again and again. */
    rig_restart(rig, true);
    assert_int_equal(tablet_cold_status(rig->tablet).in_use, cellar.generation);
}

static void test_a_malformed_order_changes_nothing(void **state) {
    struct rig *rig = *state;
    struct buffer order CLEANUP(buffer_release) = order_to_cool(rig);
    uint64_t before = now_of(rig);
    for (size_t size = 0; size < order.size; size++)
        assert_fails(
            tablet_move(rig->tablet, next_position(rig->tablet, 1), slice_of(order.data, size)),
            ERR_CORRUPT, "malformed");
    assert_true(now_of(rig) == before && temperature(rig) == TABLET_HOT);
}

#define WITH_TABLE(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_TABLE(test_only_the_manifest_stays),
        WITH_TABLE(test_files_that_differ_are_refused),
        WITH_TABLE(test_history_must_have_expired),
        WITH_TABLE(test_an_order_that_is_overtaken_does_nothing),
        WITH_TABLE(test_late_writes_are_flushed_without_the_files),
        WITH_TABLE(test_an_update_of_wide_rows_takes_little_memory),
        WITH_TABLE(test_warming_goes_on_after_a_restart_and_spares_readers),
        WITH_TABLE(test_splitting_and_truncating_read_nothing),
        WITH_TABLE(test_a_malformed_order_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
