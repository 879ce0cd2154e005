/* reader.c: one scan, from drawing it to its place in the history. */
#include <inttypes.h>

#include "base/log.h"
#include "base/timestamp.h"
#include "tests/simulation/trial.h"

enum { DAWDLE_MS = 800, LEAST_BATCH_BYTES = 256 };

struct reading {
    struct trial *trial;
    struct scan scan;
    enum table_scan_mode mode;
    size_t columns[COLUMNS], column_count;
    bool is_ordered;
    /* It is count(*), grouped by all its columns. So each partial row is a row, and then a 1. */
    bool is_aggregate;
    int64_t next_key[SHARDS]; /* In an ordered scan, the lowest that may still come. */
    /* A diff scan is laid over this earlier snapshot, and enters the history as a snapshot. */
    const struct scan *base;
    struct map changed; /* The keys that it gave. */
    struct table_scan *source;
    struct reply_batch *batch;
    size_t batches;
    uint64_t dawdles_until_ms;
    struct timer pause;
    VEC(struct row) rows;
    struct error *err;
    done_fn *done;
    void *arg;
};

static struct condition draw_condition(struct trial *trial, size_t column) {
    struct random *random = trial->run->random;
    const struct history *history = &trial->history;
    if (column == COLUMN_TEXT || (column == COLUMN_SERIAL && random_one_in(random, 3)))
        return random_one_in(random, 2) ? (struct condition){column, VALUE_NULL, 0}
                                        : (struct condition){column, 0, INT64_MAX};
    const uint64_t limits[] = {SHARDS, 2 * (uint64_t)history->hot_keys, 10,
                               history->writes.count + 1};
    int64_t lower = (int64_t)random_below(random, limits[column]);
    int64_t width = (int64_t)run_draw_scale(trial->run, 1, limits[column]);
    return (struct condition){column, lower, lower + width};
}

/* A recent snapshot's, to see it repeat, or one right beside a recent write. 0 if there is none. */
static uint64_t draw_past_timestamp(struct trial *trial) {
    struct run *run = trial->run;
    const struct history *history = &trial->history;
    size_t scans = history->scans.count, writes = history->writes.count;
    if (scans && random_one_in(run->random, 2))
        return history->scans.items[scans - run_draw_scale(run, 1, scans)]->snapshot;
    if (!writes) return 0;
    uint64_t timestamp = history->writes.items[writes - run_draw_scale(run, 1, writes)]->timestamp;
    return timestamp ? timestamp + random_below(run->random, 2) : 0;
}

struct scan reader_draw_scan(struct trial *trial, enum table_scan_mode *mode) {
    struct random *random = trial->run->random;
    *mode = TABLE_SCAN_SNAPSHOT_NOW;
    if (trial->run->calm && random_one_in(random, 2)) return (struct scan){0};
    struct scan scan = {.only_counts = random_one_in(random, 8)};
    if (scan.only_counts) {
        int64_t shard = (int64_t)random_below(random, SHARDS);
        scan.conditions[scan.condition_count++] =
            (struct condition){COLUMN_SHARD, shard, shard + 1};
    }
    while (scan.condition_count < MAX_CONDITIONS && random_one_in(random, 2))
        scan.conditions[scan.condition_count++] =
            draw_condition(trial, random_below(random, COLUMNS));
    *mode = random_one_in(random, 2) ? TABLE_SCAN_LATEST : TABLE_SCAN_SNAPSHOT_NOW;
    if (random_one_in(random, 3)) scan.snapshot = draw_past_timestamp(trial);
    scan.in_the_past = scan.snapshot != 0;
    if (scan.in_the_past) *mode = TABLE_SCAN_SNAPSHOT_AT;
    return scan;
}

static struct slice key_of(const struct row *row) {
    return slice_of(row->cells, (COLUMN_KEY + 1) * sizeof *row->cells);
}

static void check_order(struct reading *reading, const struct row *row) {
    int64_t shard = row->cells[COLUMN_SHARD], key = row->cells[COLUMN_KEY];
    if (shard < 0 || shard >= SHARDS || key < reading->next_key[shard])
        run_fail(reading->trial->run, "an ordered scan gave key %" PRId64 " out of order", key);
    reading->next_key[shard] = key + 1;
}

/* Returns false for a row that was deleted. */
static bool take_change(struct reading *reading, const struct row *row, size_t index) {
    struct coverage *coverage = reading->trial->run->coverage;
    bool is_deleted = reply_batch_cell(reading->batch, reading->column_count, index).data[0];
    map_put(&reading->changed, key_of(row), reading);
    ++*(is_deleted ? &coverage->rows_deleted_in_diffs : &coverage->rows_changed_in_diffs);
    return !is_deleted;
}

static void add_unchanged_rows(struct reading *reading) {
    const struct scan *base = reading->base;
    for (const struct row *row = base->rows; row < base->rows + base->row_count; row++)
        if (!map_get(&reading->changed, key_of(row))) VEC_PUSH(&reading->rows, *row);
    reading->scan.row_count = reading->rows.count;
}

static size_t rows_in_batch(const struct reading *reading) {
    const struct reply_batch *batch = reading->batch;
    if (!reading->is_aggregate) return batch->row_count;
    size_t rows = 0;
    for (size_t i = 0; i < batch->row_count; i++)
        rows += load_u64(reply_batch_cell(batch, reading->column_count, i).data);
    if (!reading->scan.only_counts && rows != batch->row_count)
        run_fail(reading->trial->run, "an aggregate counted %zu rows as %zu", batch->row_count,
                 rows);
    return rows;
}

static void take_rows(struct reading *reading) {
    const struct reply_batch *batch = reading->batch;
    reading->scan.row_count += rows_in_batch(reading);
    for (size_t i = 0; i < batch->row_count && !reading->scan.only_counts; i++) {
        struct row row = {{VALUE_UNSET, VALUE_UNSET, VALUE_UNSET, VALUE_UNSET, VALUE_UNSET}};
        for (size_t j = 0; j < reading->column_count; j++) {
            size_t column = reading->columns[j];
            if (!rows_from_cell(column, reply_batch_cell(batch, j, i), &row.cells[column]))
                run_fail(reading->trial->run, "a scan gave a value that nobody wrote");
        }
        if (reading->is_ordered) check_order(reading, &row);
        if (!reading->base || take_change(reading, &row, i)) VEC_PUSH(&reading->rows, row);
    }
}

static void record(struct reading *reading) {
    struct trial *trial = reading->trial;
    struct coverage *coverage = trial->run->coverage;
    struct scan *scan = &reading->scan;
    if (reading->base) add_unchanged_rows(reading);
    scan->rows = reading->rows.items;
    if (reading->mode == TABLE_SCAN_SNAPSHOT_NOW) {
        scan->snapshot = table_scan_snapshot(reading->source);
        for (int64_t shard = 0; shard < SHARDS; shard++)
            if (scan_reaches_shard(scan, shard)) trial->snapshot_at[shard] = scan->span.began;
    }
    history_add_scan(&trial->history, scan);
    log_debug("%s scan of moment %" PRIu64 " gives %zu rows at snapshot %" PRIu64, trial->name,
              scan->span.began, scan->row_count, scan->snapshot);
    coverage->latest_scans += reading->mode == TABLE_SCAN_LATEST;
    coverage->new_snapshots += reading->mode == TABLE_SCAN_SNAPSHOT_NOW;
    coverage->past_snapshots += reading->mode == TABLE_SCAN_SNAPSHOT_AT;
    coverage->ordered_scans += reading->is_ordered;
    coverage->aggregates += reading->is_aggregate;
    coverage->scans_of_several_batches += reading->batches > SHARDS;
}

/* History is counted by the servers' clocks, which a restart may put half a second ahead, and
 * damage to the log some more. */
static bool may_have_expired(const struct reading *reading) {
    const struct trial *trial = reading->trial;
    uint64_t oldest =
        reading->base ? reading->base->snapshot : table_scan_snapshot(reading->source);
    uint64_t snapshot_us = timestamp_to_us(oldest);
    return trial->run->clocks_jumped || trial->run->bits_flipped ||
           env_wall_us(trial->owner->env) + 1000000 > snapshot_us + trial->history_s * 1000000;
}

bool reader_lost_its_scanner(const struct error *err) {
    return err->code == ERR_EXPIRED || err->code == ERR_NETWORK || err->code == ERR_NOT_LEADER ||
           strstr(err->text, "is out of sequence");
}

static void tolerate(const struct reading *reading, const struct error *err) {
    struct trial *trial = reading->trial;
    bool expired = strstr(err->text, "is too old") && may_have_expired(reading);
    bool in_the_future = strstr(err->text, "ahead of this server") && trial->run->clocks_jumped;
    trial->run->coverage->expired_snapshots += expired;
    /* Only an ordered scan can go on at another replica once the tablet has given rows. */
    bool met_damage = err->code == ERR_CORRUPT && trial->run->bits_flipped &&
                      strstr(err->text, "after some of its rows");
    bool is_stranded = !reading->is_ordered && (met_damage || reader_lost_its_scanner(err));
    /* An aggregate starts its tablet again, but only so often. */
    if (reading->is_aggregate) is_stranded = strstr(err->text, "gave up after losing");
    if (expired || in_the_future || is_stranded)
        log_debug("scanning %s: %s", trial->name, err->text);
    else
        trial_tolerate(trial, error_copy(err), "scanning");
}

static void on_closed(void *arg, struct error *err) {
    struct reading *reading = arg;
    if (err) run_fail(reading->trial->run, "could not close a scan: %s", err->text);
    reading->done(reading->arg, reading->err);
    VEC_RELEASE(&reading->rows);
    map_release(&reading->changed);
    free(reading);
}

static void on_batch(void *arg, struct error *err);

static void ask_for_batch(void *arg) {
    struct reading *reading = arg;
    table_scan_next(reading->source, &reading->batch, on_batch, reading);
}

static void on_batch(void *arg, struct error *err) {
    struct reading *reading = arg;
    if (!err && reading->batch) {
        reading->batches++;
        take_rows(reading);
        reply_batch_free(reading->batch);
        if (run_now_ms(reading->trial->run) < reading->dawdles_until_ms)
            env_timer_start(reading->trial->owner->env, &reading->pause, DAWDLE_MS, ask_for_batch,
                            reading);
        else
            ask_for_batch(reading);
        return;
    }
    if (err)
        tolerate(reading, err);
    else
        record(reading);
    reading->err = err;
    table_scan_close(reading->source, on_closed, reading);
}

/* The key and some other columns, in any order; but the last scan shows everything. */
static void draw_columns(struct reading *reading) {
    struct random *random = reading->trial->run->random;
    bool all = reading->trial->step == TRIAL_LAST_SCAN;
    for (size_t column = 0; column < COLUMNS && !reading->scan.only_counts; column++) {
        if (column > COLUMN_KEY && !all && random_one_in(random, 3)) continue;
        size_t at = random_below(random, reading->column_count + 1);
        reading->columns[reading->column_count++] = reading->columns[at];
        reading->columns[at] = column;
    }
}

/* A recent snapshot whose rows no write can move in or out of its conditions; or NULL. */
static const struct scan *draw_base(struct trial *trial) {
    size_t scans = trial->history.scans.count;
    if (scans == 0) return NULL;
    const struct scan *base =
        trial->history.scans.items[scans - run_draw_scale(trial->run, 1, scans)];
    for (size_t i = 0; i < base->condition_count; i++)
        if (base->conditions[i].column > COLUMN_KEY) return NULL;
    return base->snapshot && !base->only_counts ? base : NULL;
}

static void draw_order(struct reading *reading) {
    struct scan *scan = &reading->scan;
    reading->is_ordered = reading->mode != TABLE_SCAN_LATEST && !scan->only_counts &&
                          !random_one_in(reading->trial->run->random, 3);
    if (!reading->is_ordered || reading->mode != TABLE_SCAN_SNAPSHOT_NOW) return;
    reading->base = draw_base(reading->trial);
    if (!reading->base) return;
    scan->condition_count = reading->base->condition_count;
    memcpy(scan->conditions, reading->base->conditions, sizeof scan->conditions);
}

static void start(struct reading *reading, struct client_table *table) {
    struct trial *trial = reading->trial;
    enum table_scan_mode mode = reading->mode;
    reading->scan.span.began = history_next_moment(&trial->history);
    log_debug("%s scan of moment %" PRIu64 " begins", trial->name, reading->scan.span.began);
    draw_columns(reading);
    draw_order(reading);
    reading->is_aggregate =
        mode != TABLE_SCAN_LATEST && !reading->is_ordered && random_one_in(trial->run->random, 2);
    const struct scan *scan = &reading->scan;

    struct arena arena CLEANUP(arena_release) = {0};
    struct predicate predicates[MAX_CONDITIONS];
    for (size_t i = 0; i < scan->condition_count; i++)
        predicates[i] = rows_predicate(&scan->conditions[i], table->definition.schema, &arena);
    struct column inputs[COLUMNS];
    for (size_t i = 0; i < reading->column_count; i++)
        inputs[i] = table->definition.schema->columns[reading->columns[i]];
    struct aggregation counts = {inputs, reading->column_count, reading->column_count,
                                 &(struct aggregate){.function = AGGREGATE_COUNT}, 1};
    struct table_scan_spec spec = {
        .columns = reading->columns,
        .column_count = reading->column_count,
        .predicates = predicates,
        .predicate_count = scan->condition_count,
        .mode = mode,
        .snapshot = scan->snapshot,
        .ordered = reading->is_ordered,
        .diff_from = reading->base ? reading->base->snapshot : 0,
        .batch_bytes = reading->dawdles_until_ms
                           ? LEAST_BATCH_BYTES
                           : (uint32_t)run_draw_scale(trial->run, LEAST_BATCH_BYTES, 64 * KIB),
        .aggregation = reading->is_aggregate ? &counts : NULL,
    };
    reading->source = table_scan_open(table, &spec);
    ask_for_batch(reading);
}

void reader_start(struct trial *trial, struct client_table *table, const struct scan *scan,
                  enum table_scan_mode mode, done_fn *done, void *arg) {
    start(
        NEW(struct reading, .trial = trial, .scan = *scan, .mode = mode, .done = done, .arg = arg),
        table);
}

void reader_dawdle(struct trial *trial, uint64_t ms, done_fn *done, void *arg) {
    start(NEW(struct reading, .trial = trial, .mode = TABLE_SCAN_LATEST,
              .dawdles_until_ms = run_now_ms(trial->run) + ms, .done = done, .arg = arg),
          trial->table);
}
