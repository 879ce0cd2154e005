/* churner.c: beside a trial, a table whose ranges are dropped and added, and which is truncated and
 * altered, between writes. A follower replays its feed, and must come to what scans find.
 *
 * A scan does not show what a dropped range once had. So the churner does one thing at a time, and
 * repeats an alter until it is acknowledged; its id keeps a late copy from acting again. */
#include <inttypes.h>

#include "base/log.h"
#include "client/core/alter.h"
#include "client/core/catalog.h"
#include "rpc/convert.h"
#include "tests/simulation/follower.h"

#define NAME "churned"
#define STEP(kind) KUDU__ALTER_STEP__KIND__##kind

enum { RANGES = 2, KEYS = 400, MAX_STEPS = 5 };

enum step { CREATE, OPEN, REOPEN, WRITE, ALTER, SCAN, AWAIT_FEED, DROP };

struct churner {
    struct trial *trial;
    enum step step;
    struct timer timer;
    uint64_t pause_ms;
    struct client_table_definition definition;
    struct row_writer bounds;
    struct client_table *followed, *table;
    struct follower follower;

    int64_t serial;
    Kudu__AlterTableRequest *alter; /* Until it is acknowledged. */
    struct arena arena;             /* Of that. */
    struct table_scan *scan;
    struct reply_batch *batch;
    row_list rows;
    uint64_t snapshot; /* Of those; 0 if the scan failed. */
    bool is_last_round;
};

static void take_step(void *arg);

static struct random *random_of(const struct churner *self) {
    return self->trial->run->random;
}

static void go_to(struct churner *self, enum step step) {
    self->step = step;
    env_timer_start(self->trial->owner->env, &self->timer,
                    random_below(random_of(self), self->pause_ms), take_step, self);
}

/* Takes the step again after an error, unless that says that it is done. */
static bool has_succeeded(struct churner *self, struct error *err, enum error_code done_already) {
    if (!err || err->code == done_already) {
        error_free(err);
        return true;
    }
    if (err->code == ERR_INVALID && strstr(err->text, "live")) err->code = ERR_TIMEOUT;
    trial_tolerate(self->trial, err, "churning beside");
    go_to(self, self->step);
    return false;
}

static void add_bounds(struct row_writer *bounds, const struct schema *schema, int32_t shard) {
    struct cell cells[COLUMNS] = {cell_of(slice_of(&shard, sizeof shard))};
    row_writer_add(bounds, schema, OP_LOWER_BOUND, cells);
    shard++;
    row_writer_add(bounds, schema, OP_UPPER_BOUND, cells);
}

/* Writing. Whatever becomes of a row, the feed and the scans must agree. */

static void ignore_outcome(void *arg UNUSED, const struct write_outcome *outcome UNUSED) {
}

static void on_written(void *arg, struct error *err) {
    struct churner *self = arg;
    CHECK(!err);
    go_to(self, random_one_in(random_of(self), 3) ? WRITE : ALTER);
}

static void write_rows(struct churner *self) {
    struct random *random = random_of(self);
    struct arena arena CLEANUP(arena_release) = {0};
    struct session *session = session_open(self->table, ignore_outcome, NULL);
    for (size_t left = run_draw_scale(self->trial->run, 1, 4 * KEYS); left > 0; left--) {
        bool deletes = random_one_in(random, 5);
        struct row row = {{(int64_t)random_below(random, RANGES)}};
        row.cells[COLUMN_KEY] = (int64_t)random_below(random, KEYS);
        for (size_t i = COLUMN_KEY + 1; i < COLUMNS; i++)
            row.cells[i] = deletes ? VALUE_UNSET : self->serial;
        struct cell cells[MAX_COLUMNS] = {0};
        rows_to_cells(&row, &arena, cells);
        if (!deletes && self->table->definition.schema->column_count > COLUMNS)
            cells[COLUMNS] = cell_of(slice_of(&self->serial, sizeof self->serial));
        if (session_add(session, deletes ? OP_DELETE_IGNORE : OP_UPSERT, cells, 0) == SESSION_FULL)
            break;
    }
    self->serial++;
    session_close(session, on_written, self);
}

/* Altering */

static Kudu__AlterStep *add_step(struct churner *self, Kudu__AlterStep__Kind kind) {
    Kudu__AlterStep *step = pb_new(&self->arena, &kudu__alter_step__descriptor);
    PB_SET(step, kind, kind);
    PB_SET(step, lenient, true);
    return self->alter->steps[self->alter->n_steps++] = step;
}

static Kudu__AlterStep__Range *range_of(struct churner *self, int32_t shard) {
    struct row_writer bounds CLEANUP(row_writer_release) = {0};
    add_bounds(&bounds, self->definition.schema, shard);
    struct row_ops ops = row_writer_ops(&bounds);
    ops.rows = arena_copy(&self->arena, ops.rows);
    Kudu__AlterStep__Range *range = pb_new(&self->arena, &kudu__alter_step__range__descriptor);
    range->bounds = row_ops_to_pb(ops, &self->arena);
    self->alter->layout = schema_to_pb(self->definition.schema, false, &self->arena);
    return range;
}

static void replace_column(struct churner *self) {
    Kudu__AlterStep *step = add_step(self, STEP(DROP_COLUMN));
    step->drop_column = pb_new(&self->arena, &kudu__alter_step__drop_column__descriptor);
    step->drop_column->name = pb_text("x");
    step = add_step(self, STEP(ADD_COLUMN));
    step->add_column = pb_new(&self->arena, &kudu__alter_step__add_column__descriptor);
    step->add_column->column = column_to_pb(
        &(struct column){"x", .type = TYPE_INT64, .nullable = true, .comment = ""}, &self->arena);
}

static void draw_alter(struct churner *self) {
    struct random *random = random_of(self);
    struct arena *arena = &self->arena;
    self->alter = pb_new(arena, &kudu__alter_table_request__descriptor);
    self->alter->table = pb_new(arena, &kudu__table_ref__descriptor);
    self->alter->steps = ARENA_NEW(arena, Kudu__AlterStep *, MAX_STEPS);
    PB_SET(self->alter->table, id, pb_text(self->followed->id));
    PB_SET(self->alter, alter_id, pb_text(arena_format(arena, "%" PRId64, self->serial++)));
    int32_t shard = (int32_t)random_below(random, RANGES);
    while (self->alter->n_steps == 0) {
        if (random_one_in(random, 3))
            add_step(self, STEP(DROP_RANGE))->drop_range = range_of(self, shard);
        if (random_one_in(random, 2))
            add_step(self, STEP(ADD_RANGE))->add_range = range_of(self, shard);
        if (random_one_in(random, 4)) add_step(self, STEP(TRUNCATE));
        if (random_one_in(random, 4)) replace_column(self);
    }
}

static void on_altered(void *arg, struct error *err) {
    struct churner *self = arg;
    struct coverage *coverage = self->trial->run->coverage;
    if (!has_succeeded(self, err, 0)) return;
    for (size_t i = 0; i < self->alter->n_steps; i++) {
        coverage->ranges_dropped_under_feeds += self->alter->steps[i]->kind == STEP(DROP_RANGE);
        coverage->truncations_under_feeds += self->alter->steps[i]->kind == STEP(TRUNCATE);
    }
    self->alter = NULL;
    arena_release(&self->arena);
    self->is_last_round = self->trial->step > TRIAL_WORK;
    go_to(self, REOPEN);
}

static void alter_table(struct churner *self) {
    if (!self->alter) draw_alter(self);
    for (size_t i = 0; i < self->alter->n_steps; i++)
        log_info(NAME " takes an alter's step of kind %d", self->alter->steps[i]->kind);
    client_alter_table(self->table, self->alter, NULL, on_altered, self);
}

/* Comparing */

static void on_scan_closed(void *arg, struct error *err) {
    struct churner *self = arg;
    CHECK(!err);
    self->step = AWAIT_FEED;
}

static void on_batch(void *arg, struct error *err) {
    struct churner *self = arg;
    if (err || !self->batch) {
        self->snapshot = err ? 0 : table_scan_snapshot(self->scan);
        log_failure(LOG_DEBUG, err, "scanning " NAME); /* The trials judge the errors of scans. */
        table_scan_close(self->scan, on_scan_closed, self);
        return;
    }
    for (size_t i = 0; i < self->batch->row_count; i++) {
        struct row row;
        for (size_t column = 0; column < COLUMNS; column++)
            CHECK(rows_from_cell(column, reply_batch_cell(self->batch, column, i),
                                 &row.cells[column]));
        VEC_PUSH(&self->rows, row);
    }
    reply_batch_free(self->batch);
    table_scan_next(self->scan, &self->batch, on_batch, self);
}

static void scan_table(struct churner *self) {
    static const size_t columns[COLUMNS] = {0, 1, 2, 3, 4};
    struct table_scan_spec spec = {
        .columns = columns, .column_count = COLUMNS, .mode = TABLE_SCAN_SNAPSHOT_NOW};
    self->rows.count = 0;
    self->scan = table_scan_open(self->table, &spec);
    table_scan_next(self->scan, &self->batch, on_batch, self);
}

static int by_bytes(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct row));
}

static void compare(struct churner *self) {
    row_list rebuilt = {0};
    mirror_rows(&self->follower.mirror, self->snapshot, &rebuilt);
    size_t count = rebuilt.count;
    if (count && count == self->rows.count) {
        qsort(rebuilt.items, count, sizeof(struct row), by_bytes);
        qsort(self->rows.items, count, sizeof(struct row), by_bytes);
    }
    if (!slice_equal(slice_of(rebuilt.items, count * sizeof(struct row)),
                     slice_of(self->rows.items, self->rows.count * sizeof(struct row))))
        run_fail(self->trial->run,
                 "the feed of " NAME " rebuilds other rows (%zu) than it has (%zu)", count,
                 self->rows.count);
    VEC_RELEASE(&rebuilt);
    self->trial->run->coverage->churned_tables_rebuilt++;
}

/* After a clock has jumped, the watermark may be a day behind a snapshot. */
static bool observe(void *arg) {
    struct churner *self = arg;
    const struct follower *follower = &self->follower;
    bool has_passed = follower->watermark >= self->snapshot;
    if (self->step != AWAIT_FEED || !(has_passed || self->trial->run->clocks_jumped)) return false;
    if (has_passed && self->snapshot && self->snapshot >= follower->base) compare(self);
    if (!self->is_last_round) go_to(self, WRITE);
    return self->is_last_round;
}

/* The table's life */

static void on_created(void *arg, struct error *err) {
    if (has_succeeded(arg, err, ERR_EXISTS)) go_to(arg, OPEN);
}

static void on_followed(void *arg) {
    go_to(arg, DROP);
}

static void on_opened(void *arg, struct error *err) {
    struct churner *self = arg;
    if (!has_succeeded(self, err, 0)) return;
    self->follower =
        (struct follower){self->trial, self->followed, observe, on_followed, .arg = self};
    follower_start(&self->follower);
    go_to(self, REOPEN);
}

static void on_reopened(void *arg, struct error *err) {
    struct churner *self = arg;
    if (has_succeeded(self, err, 0))
        go_to(self, self->is_last_round || random_one_in(random_of(self), 3) ? SCAN : WRITE);
}

static void reopen(struct churner *self) {
    if (self->table) client_table_close(self->table);
    self->table = NULL;
    client_table_open_id(self->trial->owner->client, self->followed->id, &self->table, on_reopened,
                         self);
}

static void on_dropped(void *arg, struct error *err) {
    struct churner *self = arg;
    if (!has_succeeded(self, err, ERR_NOT_FOUND)) return;
    client_table_close(self->table);
    client_table_close(self->followed);
    schema_unref(self->definition.schema);
    row_writer_release(&self->bounds);
    VEC_RELEASE(&self->rows);
    self->trial->followers--;
    free(self);
}

static void take_step(void *arg) {
    struct churner *self = arg;
    struct client *client = self->trial->owner->client;
    switch (self->step) {
    case CREATE:
        client_create_table(client, &self->definition, row_writer_ops(&self->bounds), on_created,
                            self);
        break;
    case OPEN: client_table_open(client, NAME, &self->followed, on_opened, self); break;
    case REOPEN: reopen(self); break;
    case WRITE: write_rows(self); break;
    case ALTER: alter_table(self); break;
    case SCAN: scan_table(self); break;
    case AWAIT_FEED: UNREACHABLE();
    case DROP: client_drop_table(client, NAME, on_dropped, self); break;
    }
}

void churner_start(struct trial *trial) {
    static const uint32_t shard_column[] = {COLUMN_SHARD}, key_column[] = {COLUMN_KEY};
    static const struct hash_dimension hash = {{key_column, 1}, 2, 0};
    struct run *run = trial->run;
    struct churner *self = NEW(struct churner, trial, .pause_ms = run_draw_scale(run, 10, 200));
    self->definition = (struct client_table_definition){
        .name = NAME,
        .schema = rows_schema(),
        .partitioning = {&hash, .hash_count = random_below(run->random, 2),
                         .range = {shard_column, 1}},
        .replicas = run->replicas,
        .settings = trial->settings, /* The first is its history. */
        .setting_count = 1,
    };
    add_bounds(&self->bounds, self->definition.schema, 0);
    trial->followers++;
    go_to(self, CREATE);
    sim_keep(trial->owner->env, self);
}
