/* What a tablet may hold or take at once, however large its rows, requests and files are. */
#include "base/nowait.h"
#include "storage/state.h"
#include "tests/unit/tablet/table.h"

enum { BLOB_COLUMNS = 16, BLOB_ROW_BYTES = BLOB_COLUMNS * SCHEMA_MAX_CELL };

static int start(void **state) {
    return table_start(state, 16 * KIB);
}

/* A table of a key, a number and some strings. */
static void start_blobs(struct rig *rig, size_t strings) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct column *columns = ARENA_NEW(&arena, struct column, strings + 2);
    for (uint32_t i = 0; i < strings + 2; i++)
        columns[i] = (struct column){.id = i,
                                     .name = arena_format(&arena, "c%u", i),
                                     .type = i < 2 ? TYPE_INT64 : TYPE_BINARY,
                                     .nullable = i > 0};
    struct tablet_definition definition CLEANUP(tablet_definition_release) = {.table_name =
                                                                                  "blobs"};
    assert_ok(schema_new(columns, strings + 2, 1, &definition.schema));
    rig_start(rig, 1, (struct store_options){.block_cache_bytes = 64 * MIB}, NULL, &definition);
}

/* Sets the number to the rows' value, and that many strings to zeros of that size. */
static void write_blobs(struct rig *rig, struct rows rows, size_t strings, size_t size) {
    const struct schema *schema = schema_of(rig->tablet);
    uint8_t *zeros AUTO_FREE = xcalloc(size + 1, 1);
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    for (int64_t key = rows.first; key < rows.first + rows.count; key++) {
        struct cell row[BLOB_COLUMNS + 2] = {cell_of(slice_of(&key, 8)),
                                             cell_of(slice_of(&rows.value, 8))};
        if (rows.type == OP_DELETE) row[1] = (struct cell){0};
        for (size_t i = 0; i < strings; i++) row[2 + i] = cell_of(slice_of(zeros, size));
        row_writer_add(&writer, schema, rows.type, row);
    }
    struct write_request request = {NULL, schema, .ops = row_writer_ops(&writer)};
    struct write_result result CLEANUP(write_result_release);
    assert_ok(tablet_apply(rig->tablet, next_position(rig->tablet, 1), &request, &result));
    assert_int_equal(result.succeeded[rows.type], rows.count);
}

struct scanned {
    size_t rows, string_bytes, largest_batch;
};

static struct scanned scan_blobs(struct rig *rig) {
    const struct schema *schema = schema_of(rig->tablet);
    size_t columns[BLOB_COLUMNS + 2];
    for (size_t i = 0; i < COUNT_OF(columns); i++) columns[i] = i;
    struct scan_spec spec = {.columns = columns,
                             .column_count = COUNT_OF(columns),
                             .snapshot = TIMESTAMP_NEVER,
                             .limit = SCAN_NO_LIMIT};
    struct scanner *scanner;
    assert_ok(scanner_open(rig->tablet, &spec, &scanner));
    struct batch batch CLEANUP(batch_release);
    batch_init(&batch, schema, columns, COUNT_OF(columns));
    struct scanned scanned = {0};
    for (bool more = true; more; batch_clear(&batch)) {
        assert_ok(scanner_next(scanner, &batch, MIB, &more));
        scanned.rows += batch.row_count;
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            scanned.string_bytes += batch.columns[i].bytes.size;
        scanned.largest_batch = MAX(scanned.largest_batch, batch_size(&batch));
    }
    scanner_close(scanner);
    return scanned;
}

static void assert_scan_is_bounded(struct rig *rig) {
    struct scanned scanned = scan_blobs(rig);
    assert_int_equal(scanned.rows, 112);
    assert_int_equal(scanned.string_bytes, 12 * BLOB_ROW_BYTES);
    assert_in_range(scanned.largest_batch, 1, 9 * MIB);
}

static void test_large_rows_after_small_ones_do_not_swell_a_batch(void **state UNUSED) {
    struct rig rig;
    start_blobs(&rig, BLOB_COLUMNS);
    write_blobs(&rig, (struct rows){OP_INSERT, .count = 100}, 0, 0);
    write_blobs(&rig, (struct rows){OP_INSERT, .first = 100, .count = 12}, BLOB_COLUMNS,
                SCHEMA_MAX_CELL);
    assert_scan_is_bounded(&rig);
    flush(&rig);
    rig_restart(&rig, true);
    assert_scan_is_bounded(&rig);
    write_blobs(&rig, (struct rows){OP_UPDATE, .count = 112, .value = 1}, 0, 0);
    assert_scan_is_bounded(&rig); /* Patches are as large as their origins. */
    rig_stop(&rig);
}

static void test_small_rows_are_read_a_block_at_a_time(void **state) {
    struct rig *rig = *state;
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = 20000});
    struct scanner *scanner = open_sums(rig->tablet, TIMESTAMP_NEVER);
    struct batch batch CLEANUP(batch_release);
    batch_init(&batch, schema_of(rig->tablet), (size_t[]){0, 1, 2}, 3);
    bool more;
    assert_ok(scanner_next(scanner, &batch, MIB, &more));
    assert_int_equal(batch.row_count, 20000); /* Smaller reads would use up the call's work. */
    scanner_close(scanner);
}

static void test_a_flush_of_large_rows_holds_little_and_is_charged(void **state UNUSED) {
    struct rig rig;
    start_blobs(&rig, BLOB_COLUMNS);
    write_blobs(&rig, (struct rows){OP_INSERT, .count = 100}, 0, 0);
    write_blobs(&rig, (struct rows){OP_INSERT, .first = 100, .count = 100}, BLOB_COLUMNS,
                SCHEMA_MAX_CELL);
    size_t before = budget_used(&rig.memory), peak = before;
    struct maintenance *task = maintenance_begin(rig.tablet, MAINTENANCE_FLUSH);
    for (bool done = false; !done; peak = MAX(peak, budget_used(&rig.memory)))
        assert_ok(maintenance_step(task, &done));
    maintenance_free(task);
    assert_in_range(peak - before, 8 * MIB, 64 * MIB);
    assert_in_range(tablet_stats(rig.tablet).rowsets, 5, 7);
    assert_int_equal(settle(rig.tablet), 0); /* They pack small, but would come out the same. */
    rig_restart(&rig, true);
    assert_int_equal(settle(rig.tablet), 0);
    assert_int_equal(scan_blobs(&rig).string_bytes, 100 * BLOB_ROW_BYTES);
    rig_stop(&rig);
}

static void assert_updates_copy_no_strings(struct rig *rig, int64_t first_value) {
    size_t before = budget_used(&rig->memory);
    for (int64_t i = 0; i < 20; i++)
        write_blobs(rig, (struct rows){OP_UPDATE, .count = 2, .value = first_value + i}, 0, 0);
    assert_in_range(budget_used(&rig->memory) - before, 0, 2 * MIB);
}

static void test_an_update_shares_the_strings_that_it_keeps(void **state UNUSED) {
    struct rig rig;
    start_blobs(&rig, BLOB_COLUMNS);
    write_blobs(&rig, (struct rows){OP_INSERT, .count = 2}, BLOB_COLUMNS, SCHEMA_MAX_CELL);
    assert_updates_copy_no_strings(&rig, 1);
    assert_int_equal(scan_blobs(&rig).string_bytes, 2 * BLOB_ROW_BYTES);
    flush(&rig);

    write_blobs(&rig, (struct rows){OP_UPDATE, .count = 2}, 8, SCHEMA_MAX_CELL - 1);
    assert_updates_copy_no_strings(&rig, 100); /* Patches on patches. */
    assert_int_equal(scan_blobs(&rig).string_bytes, 2 * (BLOB_ROW_BYTES - 8));
    flush(&rig);
    assert_int_equal(scan_blobs(&rig).string_bytes, 2 * (BLOB_ROW_BYTES - 8));
    rig_stop(&rig);
}

static void test_the_plan_of_a_reinsert_does_not_grow_with_the_columns(void **state UNUSED) {
    enum { KEYS = 200 };
    struct rig rig;
    start_blobs(&rig, 500);
    const struct schema *schema = schema_of(rig.tablet);
    struct cell *row AUTO_FREE = xcalloc(schema->column_count, sizeof *row);
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    for (int64_t key = 0; key < KEYS; key++) {
        row[0] = cell_of(slice_of(&key, 8));
        row_writer_add(&writer, schema, OP_DELETE, row);
        row_writer_add(&writer, schema, OP_INSERT, row);
    }
    struct write_request request = {NULL, schema, .ops = row_writer_ops(&writer)};
    struct write_result result CLEANUP(write_result_release);
    assert_ok(tablet_apply(rig.tablet, next_position(rig.tablet, 1), &request, &result));

    struct operations operations CLEANUP(operations_release) = {0};
    struct changes changes CLEANUP(changes_release) = {.schema = schema};
    assert_ok(operations_decode(tablet_spec(rig.tablet), schema, &request, &operations));
    assert_ok(changes_plan(&changes, &operations, rig.tablet->view, &rig.tablet->hints));
    assert_in_range(changes.arena.footprint, 1, KEYS * KIB);
    rig_stop(&rig);
}

/* Gives how many entries it asked for. */
static size_t tick_while_asked(struct tablet *tablet) {
    size_t ticks = 0;
    for (uint64_t due; (due = maintenance_needs(tablet).expiry_timestamp) != TIMESTAMP_NEVER;) {
        assert_true(++ticks < 100);
        struct position position = next_position(tablet, 0);
        position.timestamp = due;
        tablet_advance(tablet, position);
    }
    return ticks;
}

static void test_an_idle_tablet_asks_for_entries_until_its_records_are_gone(void **state) {
    struct rig *rig = *state;
    struct row_writer rows CLEANUP(row_writer_release) = {0};
    rows_encode(schema_of(rig->tablet), (struct rows){OP_INSERT, .count = 1}, &rows);
    struct request_id id = {slice_of_text("c"), 1, 1};
    struct write_request request = {&id, schema_of(rig->tablet), .ops = row_writer_ops(&rows)};
    assert_int_equal(refusal_of(rig->tablet, &request), 0);
    flush(rig);
    rig_restart(rig, true);
    assert_true(budget_used(&rig->memory) > 0);
    assert_int_equal(tick_while_asked(rig->tablet), 61);
    assert_int_equal(budget_used(&rig->memory), 0);
}

/* Whether the request would be applied, for the first time or again. */
static bool is_admitted(const struct retries *retries, const struct schema *schema,
                        struct request_id id) {
    struct write_result result CLEANUP(write_result_release) = {0};
    return !retries_answer(retries, &id, schema, &result);
}

static void test_the_oldest_results_make_room_and_stay_refused(void **state) {
    enum { ERRORS = 100000, WRITES = 60 };
    const struct schema *schema = schema_of(((struct rig *)*state)->tablet);
    struct write_result result CLEANUP(write_result_release) = {
        .errors = xcalloc(ERRORS, sizeof(struct row_error)), .error_count = ERRORS};
    const struct slice clients[] = {slice_of_text("ann"), slice_of_text("bob")};
    struct retries retries CLEANUP(retries_release) = {0}, copy CLEANUP(retries_release) = {0};
    struct buffer stored CLEANUP(buffer_release) = {0}, same CLEANUP(buffer_release) = {0};
    for (int64_t i = 0; i < WRITES; i++) {
        struct request_id id = {clients[i % 2], i, 0};
        result.timestamp = (uint64_t)i + 1;
        retries_record(&retries, &id, schema, &result);
        assert_in_range(retries.footprint, 1, 9 * MIB);
        if (i > WRITES / 2) retries_record(&copy, &id, schema, &result);
        if (i != WRITES / 2) continue;
        retries_encode(&retries, &stored); /* A replica that restarts here evicts the same. */
        assert_true(retries_decode(&copy, buffer_slice(&stored)));
    }
    stored.size = 0;
    retries_encode(&retries, &stored);
    retries_encode(&copy, &same);
    assert_slice_equal(buffer_slice(&stored), buffer_slice(&same));
    for (int64_t i = 0; i < WRITES; i++) {
        struct write_result again CLEANUP(write_result_release) = {0};
        assert_true(
            retries_answer(&retries, &(struct request_id){clients[i % 2], i, 0}, schema, &again));
        if (i < WRITES / 2) assert_true(error_is(again.refusal, ERR_EXPIRED));
        if (i >= WRITES - 20) assert_int_equal(again.error_count, ERRORS);
    }
}

static void test_new_clients_wait_while_too_many_are_remembered(void **state) {
    const struct schema *schema = schema_of(((struct rig *)*state)->tablet);
    struct retries retries CLEANUP(retries_release) = {0};
    uint64_t name[32] = {0};
    struct request_id id = {slice_of(name, sizeof name), 1, 1};
    for (; is_admitted(&retries, schema, id); name[0]++) {
        retries_record(&retries, &id, schema, &(struct write_result){.timestamp = name[0] + 1});
        assert_in_range(retries.footprint, 1, 17 * MIB);
    }
    assert_true(name[0] > 20000);
    struct write_result result CLEANUP(write_result_release) = {0};
    assert_true(retries_answer(&retries, &id, schema, &result));
    assert_true(error_is(result.refusal, ERR_BUSY));

    name[0] = 0; /* Nobody was forgotten, and those who are known go on. */
    assert_false(is_admitted(&retries, schema, id));
    id.sequence++;
    assert_true(is_admitted(&retries, schema, id));
}

static void test_an_idle_scanner_holds_only_the_rowsets_ahead_of_it(void **state) {
    struct rig *rig = *state;
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = 1000});
    flush(rig);
    struct scanner *early = open_sums(rig->tablet, TIMESTAMP_NEVER); /* Nothing is in memory yet. */
    write_rows(rig->tablet, (struct rows){OP_INSERT, .first = 1000, .count = 5000});
    struct scanner *past = open_sums(rig->tablet, TIMESTAMP_NEVER);
    struct batch batch CLEANUP(batch_release);
    batch_init(&batch, schema_of(rig->tablet), (size_t[]){0, 1, 2}, 3);
    for (bool more; batch.row_count <= 5000;)
        assert_ok(scanner_next(past, &batch, batch_size(&batch) + KIB, &more));

    flush(rig);
    assert_in_range(budget_used(&rig->memory), 1, 32 * KIB);
    struct sums sums;
    assert_ok(finish_sums(rig->tablet, past, &sums));
    assert_int_equal(sums.count + (int64_t)batch.row_count, 6000);
    assert_ok(finish_sums(rig->tablet, early, &sums));
    assert_int_equal(sums.count, 1000);
}

/* Files that each span all keys, and are nearly as large as a file may be. */
static void write_layers(struct rig *rig, int64_t layers) {
    for (int64_t i = 0; i < layers; i++) {
        write_rows(rig->tablet,
                   (struct rows){OP_INSERT, .first = i, .count = 900, .stride = layers});
        flush(rig);
    }
}

static void test_a_round_of_compaction_takes_a_few_files(void **state) {
    struct rig *rig = *state;
    write_layers(rig, 30);
    struct view *inputs = view_new();
    policy_choose(rig->tablet->view, &rig->tablet->manifest,
                  (struct file_limits){16 * KIB, rig->store->full.rows}, inputs);
    uint64_t bytes = 0;
    VEC_EACH (rowset, &inputs->rowsets) bytes += as_file_rowset(*rowset)->info.size;
    view_unref(inputs);
    assert_in_range(bytes, 1, 8 * 16 * KIB);
    settle(rig->tablet);
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).k, 27000 * 26999 / 2);
}

static void assert_no_overlap_below(struct rig *rig, int64_t limit) {
    struct buffer key CLEANUP(buffer_release) = {0};
    for (int64_t value = 0; value < limit; value += 50) {
        key.size = 0;
        key_append(&key, PHYS_I64, slice_of(&value, 8), true);
        size_t holders = 0;
        VEC_EACH (rowset, &rig->tablet->view->rowsets)
            holders +=
                as_file_rowset(*rowset) && key_range_contains((*rowset)->keys, buffer_slice(&key));
        assert_int_equal(holders, 1);
    }
}

static void test_a_full_compaction_flushes_on_its_way_and_ends(void **state) {
    struct rig *rig = *state;
    write_layers(rig, 30);
    uint64_t started = tablet_stats(rig->tablet).applied.index;
    struct maintenance *task = maintenance_begin(rig->tablet, MAINTENANCE_COMPACT_ALL);
    int64_t rows = 27000;
    for (bool done = false; !done; rows += 10) {
        assert_true(rows < 100000);
        assert_ok(maintenance_step(task, &done));
        write_rows(rig->tablet, (struct rows){OP_INSERT, .first = rows, .count = 10});
    }
    maintenance_free(task);
    assert_true(tablet_stats(rig->tablet).durable.index > started + 10);
    assert_no_overlap_below(rig, 27000);
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).k, rows * (rows - 1) / 2);
}

static void test_scattered_rows_consult_a_long_list_of_deaths_once(void **state UNUSED) {
    enum { ROWS = 3 * BLOCK_ROWS, STEP = 1031 }; /* The step visits every row, out of order. */
    struct budget budget = {.limit = GIB};
    struct deaths deaths CLEANUP(deaths_release) = {.budget = &budget};
    uint64_t died[ROWS] = {0};
    for (uint32_t i = 1; i <= 2000; i++) {
        died[i * STEP % ROWS] = i;
        deaths_add(&deaths, (struct death){i * STEP % ROWS, i});
    }
    deaths_forget(&deaths, 100);
    for (uint64_t snapshot = 100; snapshot <= 2000; snapshot += 190) {
        struct dead_rows dead CLEANUP(dead_rows_release) = {.below = snapshot};
        for (uint32_t first = 0; first < ROWS; first += 64) {
            uint32_t rows[64];
            for (uint32_t i = 0; i < 64; i++) rows[i] = (first + i) * 7 % ROWS;
            struct selection kept;
            selection_set_range(&kept, 0, 64);
            deaths_hide_listed(&deaths, &dead, rows, 64, &kept);
            for (size_t i = 0; i < 64; i++)
                assert_int_equal(selection_has(&kept, i),
                                 !died[rows[i]] || died[rows[i]] >= snapshot);
        }
        assert_int_equal(dead.blocks.count,
                         snapshot < 2000 ? 3 : 0); /* Short tails keep nothing. */
    }
}

static uint64_t page_uses(struct rig *rig) {
    struct disk_cache_stats stats = disk_cache_stats(rig->store->cache);
    return stats.hits + stats.misses;
}

/* Leaves patches for the rows, on files that a compaction has replaced. */
static void strand_patches(struct rig *rig, int64_t rows, size_t string_size) {
    write_blobs(rig, (struct rows){OP_INSERT, .count = rows + 1}, BLOB_COLUMNS, string_size);
    flush(rig);
    write_blobs(rig, (struct rows){OP_DELETE, .first = rows, .count = 1}, 0, 0);
    struct maintenance *task = maintenance_begin(rig->tablet, MAINTENANCE_COMPACT_ALL);
    bool done;
    assert_ok(maintenance_step(task, &done));
    write_blobs(rig, (struct rows){OP_UPDATE, .count = rows, .value = 1}, 0, 0);
    while (!done) assert_ok(maintenance_step(task, &done));
    maintenance_free(task);
}

static void test_rows_leave_a_replaced_file_a_column_at_a_time(void **state UNUSED) {
    struct rig rig;
    start_blobs(&rig, BLOB_COLUMNS);
    strand_patches(&rig, 2000, 20);
    uint64_t before = page_uses(&rig);
    write_blobs(&rig, (struct rows){OP_UPDATE, .count = 2000, .value = 2}, 0, 0);
    assert_in_range(page_uses(&rig) - before, 1, 200);
    assert_int_equal(rig.tablet->intake.memrowset->rows, 2000);
    assert_int_equal(scan_blobs(&rig).string_bytes, 2000 * BLOB_COLUMNS * 20);
    rig_stop(&rig);
}

static void test_one_write_takes_only_so_much_out_of_a_replaced_file(void **state UNUSED) {
    struct rig rig;
    start_blobs(&rig, BLOB_COLUMNS);
    strand_patches(&rig, 24, SCHEMA_MAX_CELL);
    write_blobs(&rig, (struct rows){OP_UPDATE, .count = 24, .value = 2}, 0, 0);
    assert_int_equal(rig.tablet->intake.memrowset->rows, 16);
    assert_int_equal(rig.tablet->intake.patchset->rows, 24 + 8);
    assert_int_equal(scan_blobs(&rig).string_bytes, 24 * BLOB_ROW_BYTES);
    rig_stop(&rig);
}

struct attempt {
    struct tablet *tablet;
    struct write_request request;
};

static struct error *attempt_write(void *arg) {
    struct attempt *attempt = arg;
    struct write_result result CLEANUP(write_result_release);
    TRY(tablet_apply(attempt->tablet, next_position(attempt->tablet, 1), &attempt->request,
                     &result));
    assert_null(result.refusal);
    return NULL;
}

/* Sets the first three columns of rows from key 0 on. All share one string of that size. */
static bool loop_applies(struct rig *rig, enum op_type type, int64_t rows, size_t size) {
    static const uint8_t text[8 * KIB];
    struct schema *layout CLEANUP(schema_unref_indirect) = NULL;
    assert_ok(schema_new(schema_of(rig->tablet)->columns, 3, 1, &layout));
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    for (int64_t key = 0; key < rows; key++) {
        struct cell number = cell_of(slice_of(&key, 8));
        writer.indirect.size = 0;
        row_writer_add(&writer, layout, type,
                       (struct cell[]){number, number, cell_of(slice_of(text, size))});
    }
    struct attempt attempt = {rig->tablet, {NULL, layout, .ops = row_writer_ops(&writer)}};
    struct write_request *request = &attempt.request;
    request->ops_size = writer.rows.size + writer.indirect.size;
    struct buffer sheet CLEANUP(buffer_release) = {0};
    struct row_tally tally;
    if (sheet_pack(layout, request->ops, &sheet, &tally)) request->sheet = buffer_slice(&sheet);

    uint64_t before = tablet_stats(rig->tablet).applied.index;
    struct error *err;
    bool ran = nowait_run(attempt_write, &attempt, &err);
    assert_ok(err);
    assert_int_equal(tablet_stats(rig->tablet).applied.index, before + ran);
    return ran;
}

static void test_a_loop_takes_no_small_write_that_is_much_work(void **state UNUSED) {
    struct rig rig;
    start_blobs(&rig, 500);
    assert_false(loop_applies(&rig, OP_INSERT, 100, 0)); /* A sheet, and unset columns. */
    assert_false(loop_applies(&rig, OP_UPSERT, 100, 1));
    assert_true(loop_applies(&rig, OP_INSERT, 10, 0));
    rig_stop(&rig);

    start_blobs(&rig, BLOB_COLUMNS);
    assert_false(loop_applies(&rig, OP_INSERT, 100, 8 * KIB));
    assert_true(loop_applies(&rig, OP_INSERT, 100, 8));
    assert_true(loop_applies(&rig, OP_UPDATE, 100, 9));
    rig_stop(&rig);

    start_blobs(&rig, BLOB_COLUMNS);
    write_blobs(&rig, (struct rows){OP_INSERT, .count = 4}, 1, SCHEMA_MAX_CELL);
    assert_false(loop_applies(&rig, OP_UPDATE, 4, 1)); /* It would read the old strings. */
    assert_true(loop_applies(&rig, OP_UPDATE, 1, 1));
    rig_stop(&rig);
}

static void test_a_loop_takes_no_large_rows_out_of_a_replaced_file(void **state UNUSED) {
    struct rig rig;
    start_blobs(&rig, BLOB_COLUMNS);
    strand_patches(&rig, 4, 8 * KIB);
    scan_blobs(&rig); /* So that no page is missing. */
    assert_false(loop_applies(&rig, OP_UPDATE, 4, 1));
    rig_stop(&rig);
}

static struct disk_cache_stats cache_stats(const struct rig *rig) {
    return disk_cache_stats(rig->store->cache);
}

static void test_a_rewrite_leaves_the_block_cache_as_it_was(void **state UNUSED) {
    enum { ROWS = 150000 };
    struct rig rig;
    struct tablet_definition definition CLEANUP(tablet_definition_release) = table_definition();
    rig_start(&rig, 1, (struct store_options){.block_cache_bytes = 64 * MIB}, NULL, &definition);
    write_rows(rig.tablet, (struct rows){OP_INSERT, .count = ROWS});
    flush(&rig);
    uint64_t size = tablet_stats(rig.tablet).disk_bytes;
    write_rows(rig.tablet, (struct rows){OP_UPDATE, .count = ROWS / 4, .stride = 4, .value = 1});
    sums_at(rig.tablet, TIMESTAMP_NEVER); /* Reads all but the text. */

    struct disk_cache_stats before = cache_stats(&rig);
    flush(&rig);
    struct disk_cache_stats after = cache_stats(&rig);
    assert_in_range(after.bytes_read - before.bytes_read, size / 8, size); /* No page twice. */
    assert_in_range(after.bytes_held, before.bytes_held, before.bytes_held + size / 16);
    rig_stop(&rig);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, table_stop)

static void count_rows(struct tablet *tablet) {
    struct scanner *scanner;
    struct scan_spec spec = {.snapshot = TIMESTAMP_NEVER, .limit = SCAN_NO_LIMIT};
    assert_ok(scanner_open(tablet, &spec, &scanner));
    for (bool more = true; more;) assert_ok(scanner_next(scanner, &(struct batch){0}, MIB, &more));
    scanner_close(scanner);
}

static void test_any_work_takes_back_what_the_cache_borrowed(void **state UNUSED) {
    enum { WRITE, FLUSH, SCAN, KINDS_OF_WORK };
    struct tablet_definition definition CLEANUP(tablet_definition_release) = table_definition();
    struct rig rig CLEANUP(rig_stop);
    rig_start(&rig, 1, (struct store_options){.lends_memory = true}, NULL, &definition);
    write_rows(rig.tablet, (struct rows){OP_INSERT, 0, .count = 2000});
    flush(&rig);
    for (int work = 0; work < KINDS_OF_WORK; work++) {
        sums_at(rig.tablet, TIMESTAMP_NEVER);
        assert_true(disk_cache_stats(rig.store->cache).bytes_held > 0);
        uint64_t misses = disk_cache_stats(rig.store->cache).misses;
        budget_charge(&rig.memory, rig.memory.limit / 2);
        if (work == WRITE) write_rows(rig.tablet, (struct rows){OP_INSERT, 5000, .count = 1});
        if (work == FLUSH) flush(&rig);
        if (work == SCAN) count_rows(rig.tablet);
        assert_int_equal(disk_cache_stats(rig.store->cache).bytes_held, 0);
        assert_int_equal(disk_cache_stats(rig.store->cache).misses, misses); /* Those evict too. */
        budget_refund(&rig.memory, rig.memory.limit / 2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_large_rows_after_small_ones_do_not_swell_a_batch),
        TEST(test_small_rows_are_read_a_block_at_a_time),
        cmocka_unit_test(test_a_flush_of_large_rows_holds_little_and_is_charged),
        cmocka_unit_test(test_an_update_shares_the_strings_that_it_keeps),
        cmocka_unit_test(test_the_plan_of_a_reinsert_does_not_grow_with_the_columns),
        TEST(test_an_idle_tablet_asks_for_entries_until_its_records_are_gone),
        TEST(test_the_oldest_results_make_room_and_stay_refused),
        TEST(test_new_clients_wait_while_too_many_are_remembered),
        TEST(test_an_idle_scanner_holds_only_the_rowsets_ahead_of_it),
        TEST(test_a_round_of_compaction_takes_a_few_files),
        TEST(test_a_full_compaction_flushes_on_its_way_and_ends),
        cmocka_unit_test(test_scattered_rows_consult_a_long_list_of_deaths_once),
        cmocka_unit_test(test_rows_leave_a_replaced_file_a_column_at_a_time),
        cmocka_unit_test(test_one_write_takes_only_so_much_out_of_a_replaced_file),
        cmocka_unit_test(test_a_loop_takes_no_small_write_that_is_much_work),
        cmocka_unit_test(test_a_loop_takes_no_large_rows_out_of_a_replaced_file),
        cmocka_unit_test(test_a_rewrite_leaves_the_block_cache_as_it_was),
        cmocka_unit_test(test_any_work_takes_back_what_the_cache_borrowed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
