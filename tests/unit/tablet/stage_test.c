/* What the model does not see of stages: their cost in memory and on disk, late entries, and sizes
 * and alters that it avoids. */
#include "storage/feed.h"
#include "storage/state.h"
#include "tests/unit/tablet/table.h"

enum { ROWS = 20000, BATCH = 1000, FILE_BYTES = 256 * KIB, COLUMN_A = 1, COLUMN_S = 3 };

static const struct stage_terms snapshot = {.transaction = 1, TIMESTAMP_NEVER},
                                blind = {.transaction = 1, .mode = STAGE_BLIND},
                                overwrite = {
                                    .transaction = 1, .mode = STAGE_BLIND, .overwrites = true};

static void load(struct rig *rig, struct rows rows) {
    int64_t end = rows.first + rows.count;
    for (rows.count = BATCH; rows.first < end; rows.first += BATCH) write_rows(rig->tablet, rows);
}

static uint64_t folder_bytes(struct rig *rig) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct names names;
    uint64_t total = 0;
    assert_ok(env_list_dir(rig->env, RIG_FOLDER, &arena, &names));
    for (size_t i = 0; i < names.count; i++) {
        struct file *file;
        uint64_t size;
        assert_ok(env_open(rig->env, arena_format(&arena, RIG_FOLDER "/%s", names.items[i]),
                           FILE_READ, &file));
        assert_ok(file_size(file, &size));
        file_close(file);
        total += size;
    }
    return total;
}

/* Gives the number of events from that time on, and where the feed ends. */
static size_t count_events(struct tablet *tablet, uint64_t from, uint64_t confirmed,
                           uint64_t *end) {
    struct feed_spec spec = {{.timestamp = from}, TIMESTAMP_NEVER, .confirmed = confirmed};
    size_t count = 0;
    for (bool has_more = true; has_more;) {
        struct feed *feed;
        struct feed_batch batch CLEANUP(feed_batch_release);
        assert_ok(feed_open(tablet, &spec, &feed));
        feed_batch_init(feed, &batch);
        while (!feed_done(feed)) assert_ok(feed_next(feed, &batch, GIB));
        count += batch.events.row_count;
        *end = spec.from.timestamp = feed_position(feed).timestamp;
        has_more = feed_outline(feed)->is_cut_short;
        feed_close(feed);
    }
    return count;
}

static struct error *count_call(void *count, enum sim_file_call call UNUSED,
                                const char *path UNUSED) {
    ++*(size_t *)count;
    return NULL;
}

static void test_a_load_in_key_order_is_neither_read_nor_copied(void **state) {
    struct rig *rig = *state;
    struct rows rows = {OP_INSERT, .count = ROWS, .value = 1, .as_sheet = true, .transaction = 1};
    join_stage(rig->tablet, snapshot);
    load(rig, rows);
    assert_true(tablet_expects_append(rig->tablet));
    flush(rig);
    rig_restart(rig, true);
    rows.first = ROWS;
    load(rig, rows);
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).count, 0);

    size_t calls = 0, memory = budget_used(&rig->memory);
    assert_true(tablet_stats(rig->tablet).unflushed_bytes > ROWS);
    sim_set_disk_faults(rig->machine, count_call, &calls);
    uint64_t time = commit_stage(rig->tablet, 1), end;
    sim_set_disk_faults(rig->machine, NULL, NULL);
    assert_int_equal(calls, 0);
    assert_in_range(budget_used(&rig->memory), memory - 16 * KIB, memory + 16 * KIB);
    assert_true(tablet_stats(rig->tablet).unflushed_bytes > ROWS);
    assert_true(maintenance_needs(rig->tablet).flush_sheds);
    for (size_t round = 0; round < 2; round++) {
        assert_int_equal(sums_at(rig->tablet, time).count, 0);
        assert_int_equal(sums_at(rig->tablet, time + 1).a, 2 * ROWS);
        assert_int_equal(count_events(rig->tablet, time, 0, &end), 2 * ROWS);
        flush(rig);
        assert_false(maintenance_needs(rig->tablet).flush_sheds);
        rig_restart(rig, true);
    }
}

static void test_small_transactions_add_no_rowsets(void **state) {
    struct rig *rig = *state;
    size_t rowsets = tablet_stats(rig->tablet).unflushed_rowsets;
    for (int64_t i = 0; i < 20; i++) {
        join_stage(rig->tablet, snapshot);
        write_rows(rig->tablet,
                   (struct rows){OP_INSERT, 100 * i, 100, .as_sheet = true, .transaction = 1});
        write_rows(rig->tablet, (struct rows){OP_UPDATE, .count = 10, i, .transaction = 1});
        commit_stage(rig->tablet, 1);
    }
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).a, 10 * 19);
    assert_int_equal(tablet_stats(rig->tablet).unflushed_rowsets, rowsets);
    assert_false(maintenance_needs(rig->tablet).flush_sheds);
}

static void test_an_overwrite_leaves_only_its_differences(void **state) {
    struct rig *rig = *state;
    load(rig, (struct rows){OP_INSERT, .count = ROWS, .as_sheet = true});
    flush(rig);
    uint64_t size = folder_bytes(rig), end;

    join_stage(rig->tablet, overwrite);
    load(rig, (struct rows){OP_INSERT, BATCH, ROWS, .as_sheet = true, .transaction = 1});
    flush(rig);
    write_rows(rig->tablet,
               (struct rows){OP_UPDATE, BATCH, 50, 7, .stride = 300, .transaction = 1});
    flush(rig);
    assert_true(folder_bytes(rig) > size * 19 / 10);
    uint64_t time = commit_stage(rig->tablet, 1);
    assert_int_equal(count_events(rig->tablet, time, 0, &end), 2 * BATCH + 50);

    assert_true(maintenance_needs(rig->tablet).flush_sheds);
    flush(rig);
    rig_restart(rig, true);
    settle(rig->tablet);
    assert_true(folder_bytes(rig) < size * 11 / 10);
    assert_int_equal(count_events(rig->tablet, time, 0, &end), 2 * BATCH + 50);
    assert_int_equal(sums_at(rig->tablet, time).a, 0);
    assert_int_equal(sums_at(rig->tablet, time + 1).a, 7 * 50);
    assert_int_equal(tablet_stats(rig->tablet).live_rows, ROWS);
}

static void test_an_abort_frees_memory_and_disk(void **state) {
    struct rig *rig = *state;
    join_stage(rig->tablet, snapshot);
    load(rig, (struct rows){OP_INSERT, .count = ROWS, .transaction = 1});
    flush(rig);
    load(rig, (struct rows){OP_UPDATE, .count = ROWS, 1, .transaction = 1});
    struct stage_status status;
    assert_true(stage_find(rig->tablet, 1, &status));
    assert_true(status.keys == ROWS && status.memory_bytes > ROWS && status.disk_bytes > ROWS);

    stage_abort(rig->tablet, next_position(rig->tablet, 1), 1, 0);
    assert_false(tablet_has_stages(rig->tablet));
    assert_int_equal(tablet_stats(rig->tablet).unflushed_bytes, 0);
    assert_true(maintenance_needs(rig->tablet).flush_sheds);
    flush(rig);
    assert_int_equal(budget_used(&rig->memory), 0);
    assert_true(folder_bytes(rig) < KIB);
}

static void test_the_files_of_a_stage_are_merged(void **state) {
    struct rig *rig = *state;
    join_stage(rig->tablet, snapshot);
    for (int64_t i = 0; i < 16; i++) {
        write_rows(rig->tablet,
                   (struct rows){OP_INSERT, i, 500, 1, .stride = 16, .transaction = 1});
        flush(rig);
        settle(rig->tablet);
        assert_true(tablet_stats(rig->tablet).rowsets < 8);
    }
    commit_stage(rig->tablet, 1);
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).a, 16 * 500);
}

static struct error *fill_disk(void *is_full, enum sim_file_call call, const char *path) {
    if (!*(bool *)is_full || call != SIM_WRITE) return NULL;
    return error_new(ERR_NO_SPACE, "no room for %s", path);
}

static void test_a_commit_that_copies_spills_and_outlasts_a_full_disk(void **state) {
    struct rig *rig = *state;
    load(rig, (struct rows){OP_INSERT, .count = ROWS, .as_sheet = true});
    join_stage(rig->tablet, snapshot);
    load(rig, (struct rows){OP_UPDATE, .count = ROWS, 1, .transaction = 1});
    flush(rig);
    assert_int_equal(prepare_stage(rig->tablet, 1), STAGE_OK);

    struct position position = next_position(rig->tablet, 1);
    bool is_full = true;
    size_t most = 0;
    sim_set_disk_faults(rig->machine, fill_disk, &is_full);
    for (bool done = false; !done; most = MAX(most, budget_used(&rig->memory))) {
        assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).a, 0);
        struct error *err = stage_commit(rig->tablet, position, 1, 0, position.timestamp, &done);
        if (!err) continue;
        assert_true(is_full);
        assert_fails(err, ERR_BUSY, "no room");
        is_full = false;
    }
    sim_set_disk_faults(rig->machine, NULL, NULL);
    assert_false(is_full);
    assert_true(most < 6 * FILE_BYTES); /* The patches alone would take ten times a file. */
    assert_true(tablet_stats(rig->tablet).unflushed_bytes < 2 * FILE_BYTES);
    flush(rig);
    rig_restart(rig, true);
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).a, ROWS);
}

/* All of a server's tablets commit at once, and no flush can free what they hold meanwhile. */
static void test_many_commits_at_once_keep_to_the_memory(void **state) {
    enum { TABLETS = 24, EACH = 10 * BATCH };
    struct rig *rig = *state;
    load(rig, (struct rows){OP_INSERT, .count = EACH, .as_sheet = true});
    join_stage(rig->tablet, snapshot);
    load(rig, (struct rows){OP_UPDATE, .count = EACH, 1, .transaction = 1});
    assert_int_equal(prepare_stage(rig->tablet, 1), STAGE_OK);
    flush(rig);

    struct tablet *tablets[TABLETS];
    struct tablet_image *image = tablet_image_pin(rig->tablet);
    for (size_t i = 0; i < TABLETS; i++) {
        char *folder AUTO_FREE = xformat("/data/%zu", i);
        tablets[i] = rig_copy(rig, image, folder);
    }
    tablet_image_release(image);

    struct position position = next_position(rig->tablet, 1);
    size_t most = 0;
    rig->memory.limit = 16 * MIB;
    rig->store->full.bytes = rig->memory.limit;
    rig->store->run_bytes = rig->memory.limit / 256;
    for (size_t left = TABLETS, i = 0; left > 0; i = (i + 1) % TABLETS) {
        bool done = false;
        if (!tablet_prepared(tablets[i])) continue;
        assert_ok(stage_commit(tablets[i], position, 1, 0, position.timestamp, &done));
        most = MAX(most, budget_used(&rig->memory));
        if (done) assert_ok(run_task(tablets[i], MAINTENANCE_FLUSH));
        left -= done;
    }
    for (size_t i = 0; i < TABLETS; i++) {
        assert_int_equal(sums_at(tablets[i], TIMESTAMP_NEVER).a, EACH);
        tablet_unref(tablets[i]);
    }
    assert_in_range(most, 0, rig->memory.limit);
}

static void alter_with(struct rig *rig, const struct column *columns, size_t count,
                       struct ordering ordering) {
    struct tablet_definition definition CLEANUP(tablet_definition_release) =
        tablet_definition(rig->tablet);
    schema_unref(definition.schema);
    assert_ok(schema_new(columns, count, 1, &definition.schema));
    definition.version++;
    definition.ordering = ordering;
    assert_ok(tablet_alter(rig->tablet, next_position(rig->tablet, 1), &definition));
}

static void test_nothing_moves_while_a_stage_is_prepared(void **state) {
    struct rig *rig = *state;
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = 10});
    join_stage(rig->tablet, blind);
    assert_int_equal(prepare_stage(rig->tablet, 1), STAGE_OK);
    uint64_t prepared = tablet_prepared(rig->tablet), end;
    tablet_advance(rig->tablet, next_position(rig->tablet, 2 * TABLE_HISTORY_SECONDS * SECOND));
    flush(rig);
    rig_restart(rig, true);
    assert_int_equal(tablet_prepared(rig->tablet), prepared);

    struct tablet_definition definition CLEANUP(tablet_definition_release) =
        tablet_definition(rig->tablet);
    definition.truncation = ++definition.version;
    assert_fails(tablet_alter(rig->tablet, next_position(rig->tablet, 1), &definition), ERR_BUSY,
                 "being committed");
    tablet_seal(rig->tablet, next_position(rig->tablet, 1));
    assert_int_equal(tablet_sealed(rig->tablet), 0);
    assert_int_equal(sums_at(rig->tablet, prepared + 1).count, 10);
    assert_int_equal(count_events(rig->tablet, prepared, TIMESTAMP_NEVER, &end), 0);
    assert_int_equal(end, prepared + 1);

    stage_release(rig->tablet, next_position(rig->tablet, 1), 1, 1); /* Of an earlier attempt. */
    assert_int_equal(tablet_prepared(rig->tablet), prepared);
    stage_release(rig->tablet, next_position(rig->tablet, 1), 1, 100);
    tablet_seal(rig->tablet, next_position(rig->tablet, 1));
    assert_false(tablet_has_stages(rig->tablet));
    assert_int_equal(stage_join(rig->tablet, next_position(rig->tablet, 1), &blind), STAGE_SEALED);
}

static void test_late_entries_do_not_empty_the_tablet(void **state) {
    struct rig *rig = *state;
    join_stage(rig->tablet, overwrite);
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = 10, .transaction = 1});
    uint64_t time = commit_stage(rig->tablet, 1),
             attempt = tablet_stats(rig->tablet).applied.index - 1;
    flush(rig);
    rig_restart(rig, true);

    struct stage_vote vote;
    assert_ok(
        stage_prepare(rig->tablet, next_position(rig->tablet, 1), &overwrite, attempt, &vote));
    assert_int_equal(vote.answer, STAGE_STALE);
    assert_false(tablet_has_stages(rig->tablet));
    assert_ok(
        stage_prepare(rig->tablet, next_position(rig->tablet, 1), &overwrite, attempt + 1, &vote));
    assert_int_equal(vote.answer, STAGE_OK);
    for (size_t i = 0; i < 2; i++) {
        bool done;
        assert_ok(
            stage_commit(rig->tablet, next_position(rig->tablet, 1), 1, attempt, time, &done));
        assert_true(done && !tablet_has_stages(rig->tablet) && !tablet_prepared(rig->tablet));
        assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).count, 10);
    }
}

static void test_a_tablet_has_only_so_many_stages(void **state) {
    struct rig *rig = *state;
    for (uint64_t i = 0; i < MAX_STAGES; i++)
        join_stage(rig->tablet, (struct stage_terms){.transaction = 2 + i});
    assert_int_equal(stage_join(rig->tablet, next_position(rig->tablet, 1), &blind), STAGE_BUSY);
    struct stage_status *list AUTO_FREE = NULL;
    assert_int_equal(stage_list(rig->tablet, &list), MAX_STAGES);
    assert_int_equal(list[MAX_STAGES - 1].terms.transaction, MAX_STAGES + 1);
}

/* The start lies before the manifest's position, and all that follows is replayed. */
static void test_a_compaction_keeps_the_history_that_a_replay_checks(void **state) {
    struct rig *rig = *state;
    load(rig, (struct rows){OP_INSERT, .count = 2 * BATCH});
    flush(rig);
    struct stage_terms terms = {.transaction = 1, next_position(rig->tablet, 1).timestamp};
    write_rows(rig->tablet, (struct rows){OP_DELETE, .count = BATCH});
    flush(rig);
    for (size_t round = 0; round < 2; round++) {
        join_stage(rig->tablet, terms);
        write_rows(rig->tablet, (struct rows){OP_UPDATE, BATCH, 1, 5, .transaction = 1});
        commit_stage(rig->tablet, 1);
        tablet_advance(rig->tablet, next_position(rig->tablet, 2 * TABLE_HISTORY_SECONDS * SECOND));
        assert_true(maintenance_needs(rig->tablet).flush_expires);
        assert_ok(run_task(rig->tablet, MAINTENANCE_COMPACT));
        settle(rig->tablet);
        if (round == 0) rig_restart(rig, true);
    }
    flush(rig);
    assert_true(rig->tablet->manifest.horizon > terms.start);
}

static void write_cells(struct rig *rig, enum op_type type, const struct cell *row) {
    const struct schema *schema = schema_of(rig->tablet);
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    row_writer_add(&writer, schema, type, row);
    struct write_request request = {NULL, schema, row_writer_ops(&writer), .transaction = 1};
    assert_int_equal(refusal_of(rig->tablet, &request), 0);
}

static struct batch first_row(struct rig *rig) {
    struct scan_spec spec = {SCAN_ORDERED, .columns = (size_t[]){0, 1, 2, 3, 4, 5, 6},
                             .column_count = schema_of(rig->tablet)->column_count,
                             .snapshot = TIMESTAMP_NEVER, .limit = 1};
    struct scanner *scanner;
    struct batch batch;
    assert_ok(scanner_open(rig->tablet, &spec, &scanner));
    scanner_init_batch(scanner, &batch);
    for (bool more = true; more;) assert_ok(scanner_next(scanner, &batch, GIB, &more));
    scanner_close(scanner);
    assert_int_equal(batch.row_count, 1);
    return batch;
}

static void test_edits_may_be_longer_than_a_cell(void **state) {
    enum { COLUMNS = 7 };
    struct rig *rig = *state;
    struct column columns[COLUMNS];
    memcpy(columns, schema_of(rig->tablet)->columns, 4 * sizeof *columns);
    for (uint32_t i = 4; i < COLUMNS; i++) {
        columns[i] = columns[COLUMN_S];
        columns[i].id = i;
        columns[i].name = (const char *[]){"t", "u", "v"}[i - 4];
    }
    alter_with(rig, columns, COLUMNS, (struct ordering){0});
    uint8_t *text AUTO_FREE = xmalloc(SCHEMA_MAX_CELL + COLUMNS);
    for (size_t i = 0; i < SCHEMA_MAX_CELL + COLUMNS; i++) text[i] = (uint8_t)('a' + i * i % 23);

    join_stage(rig->tablet, blind);
    struct cell zero = cell_of(slice_of(&(int64_t){0}, sizeof(int64_t)));
    for (size_t i = COLUMN_S; i < COLUMNS; i++) {
        struct cell row[COLUMNS] = {zero, zero, zero};
        row[i] = cell_of(slice_of(text + i, SCHEMA_MAX_CELL));
        write_cells(rig, OP_UPSERT, row);
        struct cell other[COLUMNS] = {cell_of(slice_of(&i, sizeof i)), zero, zero};
        write_cells(rig, OP_UPSERT, other); /* Its list takes only one part. */
        if (i % 2) continue;
        flush(rig);
        rig_restart(rig, true);
    }
    commit_stage(rig->tablet, 1);

    struct batch batch CLEANUP(batch_release) = first_row(rig);
    for (size_t i = COLUMN_S; i < COLUMNS; i++)
        assert_slice_equal(cell_value(vector_cell(&batch.columns[i], 0)),
                           slice_of(text + i, SCHEMA_MAX_CELL));
    assert_int_equal(tablet_stats(rig->tablet).live_rows, 1 + COLUMNS - COLUMN_S);
}

static void order_by_a(struct rig *rig) {
    struct schema *schema CLEANUP(schema_unref_indirect) = tablet_schema(rig->tablet);
    alter_with(rig, schema->columns, schema->column_count,
               (struct ordering){COLUMN_A, .tombstones_us = 1000000});
}

static void test_a_key_that_is_written_often_keeps_a_short_record(void **state) {
    struct rig *rig = *state;
    order_by_a(rig);
    join_stage(rig->tablet, blind);
    struct cell key = cell_of(slice_of(&(int64_t){0}, sizeof(int64_t)));
    for (int64_t i = 0; i < 1000; i++) {
        int64_t order = i - i % 7 * 3;
        struct cell row[4] = {key, cell_of(slice_of(&order, sizeof order))};
        if (i % 10) row[2] = key;
        write_cells(rig, i % 10 ? OP_UPSERT : OP_DELETE_IGNORE, row);
    }
    struct stage_status status;
    assert_true(stage_find(rig->tablet, 1, &status));
    assert_true(status.memory_bytes < 128 * KIB);
    commit_stage(rig->tablet, 1);
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).a, 994);
}

static void test_spilled_tombstones_keep_out_attached_rows(void **state) {
    struct rig *rig = *state;
    order_by_a(rig);
    join_stage(rig->tablet, blind);
    for (int64_t first = 0; first < ROWS; first += BATCH) {
        struct row_writer writer CLEANUP(row_writer_release) = {0};
        for (int64_t key = first; key < first + BATCH; key++) {
            struct cell cell = cell_of(slice_of(&key, sizeof key));
            row_writer_add(&writer, schema_of(rig->tablet), OP_DELETE_IGNORE,
                           (struct cell[4]){cell, cell});
        }
        struct write_request request = {NULL, schema_of(rig->tablet), row_writer_ops(&writer),
                                        .transaction = 1};
        assert_int_equal(refusal_of(rig->tablet, &request), 0);
    }
    commit_stage(rig->tablet, 1);
    assert_true(tablet_stats(rig->tablet).unflushed_bytes < 2 * FILE_BYTES);
    flush(rig);
    rig_restart(rig, true);

    join_stage(rig->tablet, blind);
    load(rig, (struct rows){OP_UPSERT, .count = ROWS, 99, .as_sheet = true, .transaction = 1});
    commit_stage(rig->tablet, 1);
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).count, 100);
}

static void test_a_blind_row_has_no_say_in_a_later_column(void **state) {
    struct rig *rig = *state;
    struct schema *held CLEANUP(schema_unref_indirect) = tablet_schema(rig->tablet);
    join_stage(rig->tablet, blind);
    load(rig, (struct rows){OP_UPSERT, .count = 2 * BATCH, .as_sheet = true, .transaction = 1});
    struct column columns[5] = {[4] = {.id = 4,
                                       .name = "new",
                                       .type = TYPE_STRING,
                                       .nullable = true,
                                       .write_default = cell_of(slice_of_text("given"))}};
    memcpy(columns, held->columns, 4 * sizeof *columns);
    alter_with(rig, columns, 5, (struct ordering){0});
    commit_stage(rig->tablet, 1);
    struct batch batch CLEANUP(batch_release) = first_row(rig);
    assert_true(cell_equal(vector_cell(&batch.columns[4], 0), columns[4].write_default));
}

/* Rows that were staged before the flag had a meaning are deletes too, wherever they lie. */
static void test_a_new_ordering_holds_for_rows_that_could_be_attached(void **state) {
    struct rig *rig = *state;
    struct schema *held CLEANUP(schema_unref_indirect) = tablet_schema(rig->tablet);
    struct column columns[5] = {[4] = {.id = 4,
                                       .name = "gone",
                                       .type = TYPE_BOOL,
                                       .write_default = cell_of(slice_of("\1", 1)),
                                       .read_default = cell_of(slice_of("\1", 1))}};
    memcpy(columns, held->columns, 4 * sizeof *columns);
    alter_with(rig, columns, 5, (struct ordering){0});
    join_stage(rig->tablet, snapshot);
    struct cell row[5] = {0};
    for (int64_t key = 0; key < 2 * BATCH; key++) {
        row[0] = row[1] = row[2] = cell_of(slice_of(&key, sizeof key));
        write_cells(rig, OP_INSERT, row);
    }
    flush(rig);
    alter_with(rig, columns, 5, (struct ordering){COLUMN_A, 4, 1000000});
    commit_stage(rig->tablet, 1);
    assert_int_equal(tablet_stats(rig->tablet).live_rows, 0);
}

static int start(void **state) {
    return table_start(state, FILE_BYTES);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, table_stop)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_a_load_in_key_order_is_neither_read_nor_copied),
        TEST(test_small_transactions_add_no_rowsets),
        TEST(test_an_overwrite_leaves_only_its_differences),
        TEST(test_an_abort_frees_memory_and_disk),
        TEST(test_the_files_of_a_stage_are_merged),
        TEST(test_a_commit_that_copies_spills_and_outlasts_a_full_disk),
        TEST(test_many_commits_at_once_keep_to_the_memory),
        TEST(test_nothing_moves_while_a_stage_is_prepared),
        TEST(test_late_entries_do_not_empty_the_tablet),
        TEST(test_a_tablet_has_only_so_many_stages),
        TEST(test_a_compaction_keeps_the_history_that_a_replay_checks),
        TEST(test_edits_may_be_longer_than_a_cell),
        TEST(test_a_key_that_is_written_often_keeps_a_short_record),
        TEST(test_spilled_tombstones_keep_out_attached_rows),
        TEST(test_a_blind_row_has_no_say_in_a_later_column),
        TEST(test_a_new_ordering_holds_for_rows_that_could_be_attached),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
