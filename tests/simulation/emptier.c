#include "tests/simulation/emptier.h"

#include <inttypes.h>

#include "base/log.h"
#include "client/core/alter.h"
#include "client/core/catalog.h"
#include "client/core/changes/consumers.h"
#include "master/catalog.h"
#include "rpc/convert.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/trial.h"

#define TABLE "emptied"
#define CONSUMER "late"

enum { MAX_EMPTYINGS = 6, MAX_INSERTS = 2000, MAX_IN_FLIGHT = 4, SPLIT = SHARDS / 2 };

static struct node *owner(const struct emptier *self) {
    return &self->run->nodes[0];
}

/* A step that faults have defeated is taken again. */
static void end_step(struct emptier *self, struct error *err, enum emptier_step next) {
    self->busy = false;
    arena_release(&self->arena);
    if (err && !faults_explain(self->run, err))
        run_fail(self->run, "step %d of table " TABLE ": error %d: %s", self->step, err->code,
                 err->text);
    if (!err) self->step = next;
    log_failure(LOG_DEBUG, err, "a step of table " TABLE " failed");
}

/* A retry meets that error if it has succeeded before. */
static struct error *unless_done_already(struct error *err, enum error_code code) {
    if (!error_is(err, code)) return err;
    error_free(err);
    return NULL;
}

/* NULL while no master leads. */
static const struct table *table_in_catalog(const struct emptier *self) {
    const struct catalog *catalog = audit_catalog(self->run);
    return catalog ? map_get(&catalog->tables_by_name, slice_of_text(TABLE)) : NULL;
}

/* Appends the bounds of the shards from first to end. */
static void put_bounds(struct emptier *self, int64_t first, int64_t end, struct row_writer *out) {
    for (size_t is_upper = 0; is_upper < 2; is_upper++) {
        struct row row = {
            {is_upper ? end : first, VALUE_UNSET, VALUE_UNSET, VALUE_UNSET, VALUE_UNSET}};
        struct cell cells[COLUMNS];
        rows_to_cells(&row, &self->arena, cells);
        row_writer_add(out, self->definition.schema, is_upper ? OP_UPPER_BOUND : OP_LOWER_BOUND,
                       cells);
    }
}

static struct row_ops keep_ops(struct emptier *self, const struct row_writer *writer) {
    struct row_ops ops = row_writer_ops(writer);
    return (struct row_ops){arena_copy(&self->arena, ops.rows),
                            arena_copy(&self->arena, ops.indirect)};
}

/* Inserting */

static void on_outcome(void *arg, const struct write_outcome *outcome) {
    struct emptier *self = arg;
    struct insert *insert = &self->inserts.items[outcome->tag];
    self->inserts_in_flight--;
    insert->span.ended = ++self->moment;
    insert->fate = outcome->unknown ? WRITE_UNKNOWN : WRITE_FAILED;
    if (!outcome->error) {
        insert->fate = WRITE_ACKNOWLEDGED;
        insert->timestamp = outcome->timestamp;
    } else if (!faults_explain(self->run, outcome->error)) {
        run_fail(self->run, "inserting into " TABLE ": %s", outcome->error->text);
    }
}

static void insert_one(void *arg) {
    struct emptier *self = arg;
    struct arena arena CLEANUP(arena_release) = {0};
    int64_t shard = (int64_t)random_below(self->run->random, SHARDS),
            key = (int64_t)self->inserts.count;
    struct cell cells[COLUMNS];
    rows_to_cells(&(struct row){{shard, key, VALUE_UNSET, key, key}}, &arena, cells);
    VEC_PUSH(&self->inserts, (struct insert){.span.began = ++self->moment, .shard = shard});
    if (session_add(self->session, OP_INSERT, cells, (uint64_t)key) != SESSION_ADDED)
        run_fail(self->run, "the session of " TABLE " refused a row");
}

/* Beginning */

static void on_created(void *arg, struct error *err) {
    if (error_is(err, ERR_INVALID) && strstr(err->text, "live")) err->code = ERR_TIMEOUT;
    end_step(arg, unless_done_already(err, ERR_EXISTS), EMPTIER_OPEN);
}

static void create(struct emptier *self) {
    struct row_writer bounds CLEANUP(row_writer_release) = {0};
    put_bounds(self, 0, SPLIT, &bounds);
    put_bounds(self, SPLIT, SHARDS, &bounds);
    client_create_table(owner(self)->client, &self->definition, keep_ops(self, &bounds), on_created,
                        self);
}

static void on_opened(void *arg, struct error *err) {
    struct emptier *self = arg;
    if (!err) {
        CHECK(id_parse(slice_of_text(self->table->id), &self->id));
        self->session = session_open(self->table, on_outcome, self);
    }
    end_step(self, err, EMPTIER_SUBSCRIBE);
}

/* A day's leap of the clocks passes the consumer's bound, and a range may be given up unsealed. */
static bool may_have_lost_changes(const struct emptier *self) {
    const struct table *table = table_in_catalog(self);
    return self->run->clocks_jumped || !table || table->complete_from;
}

static void on_reader_closed(void *arg, struct error *err) {
    struct emptier *self = arg;
    CHECK(!err);
    err = self->outcome;
    self->outcome = NULL;
    bool is_replay = self->step == EMPTIER_REPLAY;
    if (error_is(err, ERR_EXPIRED) && may_have_lost_changes(self)) {
        if (is_replay)
            err = unless_done_already(err, ERR_EXPIRED);
        else
            err->code = ERR_TIMEOUT;
    }
    end_step(self, err, is_replay ? EMPTIER_UNSUBSCRIBE : EMPTIER_EMPTY);
}

static void close_reader(void *arg, struct error *err) {
    struct emptier *self = arg;
    struct change_reader *reader = self->reader;
    self->outcome = err;
    self->reader = NULL;
    if (reader)
        change_reader_close(reader, on_reader_closed, self);
    else
        on_reader_closed(self, NULL);
}

static void on_subscribed(void *arg, struct error *err) {
    struct emptier *self = arg;
    if (err)
        close_reader(self, err);
    else
        change_reader_commit(self->reader, NULL, close_reader, self);
}

/* Emptying */

static void on_emptied(void *arg, struct error *err) {
    struct emptier *self = arg;
    struct emptying *emptying = &VEC_LAST(&self->emptyings);
    bool truncates = emptying->end_shard - emptying->first_shard == SHARDS;
    struct coverage *coverage = self->run->coverage;
    if (!err) emptying->span.ended = ++self->moment;
    if (!err && !self->run->calm)
        ++*(truncates ? &coverage->truncations_under_faults
                      : &coverage->ranges_replaced_under_faults);
    end_step(self, err, EMPTIER_SCAN);
}

static Kudu__AlterTableRequest *make_alter(struct emptier *self, const struct emptying *emptying) {
    struct arena *arena = &self->arena;
    Kudu__AlterTableRequest *request = pb_new(arena, &kudu__alter_table_request__descriptor);
    request->table = pb_new(arena, &kudu__table_ref__descriptor);
    PB_SET(request->table, id, pb_text(self->table->id));
    PB_SET(request, alter_id, pb_text(arena_format(arena, "%zu", self->emptyings.count)));
    request->steps = pb_new_list(arena, &kudu__alter_step__descriptor, 2);
    if (emptying->end_shard - emptying->first_shard == SHARDS) {
        PB_SET(request->steps[request->n_steps], kind, KUDU__ALTER_STEP__KIND__TRUNCATE);
        request->n_steps++;
        return request;
    }
    struct row_writer bounds CLEANUP(row_writer_release) = {0};
    put_bounds(self, emptying->first_shard, emptying->end_shard, &bounds);
    Kudu__AlterStep__Range *range = pb_new(arena, &kudu__alter_step__range__descriptor);
    range->bounds = row_ops_to_pb(keep_ops(self, &bounds), arena);
    request->layout = schema_to_pb(self->definition.schema, false, arena);
    request->n_steps = 2;
    PB_SET(request->steps[0], kind, KUDU__ALTER_STEP__KIND__DROP_RANGE);
    PB_SET(request->steps[1], kind, KUDU__ALTER_STEP__KIND__ADD_RANGE);
    request->steps[0]->drop_range = request->steps[1]->add_range = range;
    return request;
}

static void on_altered(void *arg, struct error *err) {
    if (error_is(err, ERR_INVALID) && strstr(err->text, "live")) err->code = ERR_TIMEOUT;
    on_emptied(arg, err);
}

static void empty(struct emptier *self) {
    static const struct emptying kinds[] = {{.end_shard = SHARDS},
                                            {.end_shard = SHARDS},
                                            {.end_shard = SPLIT},
                                            {.first_shard = SPLIT, SHARDS}};
    if (self->emptyings.count == 0 || VEC_LAST(&self->emptyings).span.ended) {
        VEC_PUSH(&self->emptyings, kinds[random_below(self->run->random, COUNT_OF(kinds))]);
        VEC_LAST(&self->emptyings).span.began = ++self->moment;
    }
    log_info("table " TABLE " is emptied for time %zu", self->emptyings.count);
    client_alter_table(self->table, make_alter(self, &VEC_LAST(&self->emptyings)), NULL, on_altered,
                       self);
}

/* Scanning. No emptying is under way meanwhile. */

static struct insert *insert_at(struct emptier *self, const struct reply_batch *batch, size_t row) {
    uint64_t key = load_u64(reply_batch_cell(batch, COLUMN_KEY, row).data);
    if (key >= self->inserts.count) run_fail(self->run, TABLE " has a row out of nowhere");
    return &self->inserts.items[key];
}

static void check_insert(const struct emptier *self, const struct insert *insert) {
    bool is_known = insert->fate == WRITE_ACKNOWLEDGED;
    bool must_stay = is_known && insert->span.ended < self->scan_began,
         must_go = insert->fate == WRITE_FAILED;
    VEC_EACH (emptying, &self->emptyings) {
        if (insert->shard < emptying->first_shard || insert->shard >= emptying->end_shard) continue;
        must_stay &= emptying->span.ended < insert->span.began;
        must_go |= is_known && insert->span.ended < emptying->span.began;
    }
    if (insert->is_scanned ? must_go : must_stay)
        run_fail(self->run, "row %td of " TABLE " %s", insert - self->inserts.items,
                 must_go ? "has survived" : "is lost");
}

static void on_scan_closed(void *arg, struct error *err) {
    struct emptier *self = arg;
    CHECK(!err);
    err = self->outcome;
    self->outcome = NULL;
    if (err && reader_lost_its_scanner(err)) err->code = ERR_TIMEOUT;
    if (!err)
        VEC_EACH (insert, &self->inserts) check_insert(self, insert);
    self->due_ms = run_now_ms(self->run) + run_draw_scale(self->run, 20, 2000);
    end_step(self, err, self->is_last_scan ? EMPTIER_REPLAY : EMPTIER_EMPTY);
}

static void on_batch(void *arg, struct error *err) {
    struct emptier *self = arg;
    if (err || !self->batch) {
        self->outcome = err;
        table_scan_close(self->scan, on_scan_closed, self);
        return;
    }
    for (size_t row = 0; row < self->batch->row_count; row++)
        insert_at(self, self->batch, row)->is_scanned = true;
    reply_batch_free(self->batch);
    table_scan_next(self->scan, &self->batch, on_batch, self);
}

static void scan(struct emptier *self) {
    VEC_EACH (insert, &self->inserts) insert->is_scanned = false;
    self->scan_began = ++self->moment;
    struct table_scan_spec spec = {.columns = (size_t[]){COLUMN_SHARD, COLUMN_KEY},
                                   .column_count = 2};
    self->scan = table_scan_open(self->table, &spec);
    table_scan_next(self->scan, &self->batch, on_batch, self);
}

/* Replaying */

static void replay_rows(struct emptier *self, const struct change_batch *rows) {
    for (size_t i = 0, before = 0, after = 0; i < rows->count; i++) {
        enum change_op op = change_batch_op(rows, i);
        bool adds = op == CHANGE_OP_INSERT;
        struct insert *insert =
            adds ? insert_at(self, rows->after, after++) : insert_at(self, rows->before, before++);
        if (op == CHANGE_OP_UPDATE || insert->is_replayed == adds)
            run_fail(self->run, "the feed of " TABLE " has a stray '%c' of row %td", op,
                     insert - self->inserts.items);
        insert->is_replayed = adds;
        self->run->coverage->emptied_rows_replayed += !adds;
    }
}

/* An insert of unknown outcome may have come after the last scan. */
static void check_replay(const struct emptier *self) {
    VEC_EACH (insert, &self->inserts)
        if (insert->is_replayed != insert->is_scanned &&
            (insert->is_scanned || insert->fate != WRITE_UNKNOWN))
            run_fail(self->run, "the feed of " TABLE " and its scan differ in row %td",
                     insert - self->inserts.items);
}

static void replay(void *arg, struct error *err) {
    struct emptier *self = arg;
    if (!err && self->event.kind == EVENT_ROWS) replay_rows(self, self->event.rows);
    if (!err && self->event.kind == EVENT_END) check_replay(self);
    if (err || self->event.kind == EVENT_END)
        close_reader(self, err);
    else
        change_reader_next(self->reader, UINT64_MAX, &self->event, replay, self);
}

static void open_reader(struct emptier *self, done_fn *done) {
    VEC_EACH (insert, &self->inserts) insert->is_replayed = false;
    self->event = (struct change_event){0};
    change_reader_open(
        self->table,
        &(struct changes_spec){.consumer = CONSUMER, .ends = self->step == EMPTIER_REPLAY},
        &self->reader, done, self);
}

/* Ending */

static void on_unsubscribed(void *arg, struct error *err) {
    end_step(arg, unless_done_already(err, ERR_NOT_FOUND), EMPTIER_OUTWAIT);
}

static void on_session_closed(void *arg, struct error *err) {
    struct emptier *self = arg;
    client_table_close(self->table);
    end_step(self, err, EMPTIER_OVER);
}

/* Timestamps that have leapt ahead stand still, and so history does not pass. */
static bool has_sealed_tablets(const struct emptier *self) {
    const struct table *table = table_in_catalog(self);
    return !self->run->clocks_jumped && (!table || table->dropped.count > 0);
}

static void begin_step(void *arg) {
    struct emptier *self = arg;
    switch (self->step) {
    case EMPTIER_CREATE: create(self); break;
    case EMPTIER_OPEN:
        client_table_open(owner(self)->client, TABLE, &self->table, on_opened, self);
        break;
    case EMPTIER_SUBSCRIBE: open_reader(self, on_subscribed); break;
    case EMPTIER_EMPTY: empty(self); break;
    case EMPTIER_SCAN: scan(self); break;
    case EMPTIER_REPLAY: open_reader(self, replay); break;
    case EMPTIER_UNSUBSCRIBE:
        client_drop_consumer(self->table, CONSUMER, on_unsubscribed, self);
        break;
    case EMPTIER_OUTWAIT: session_close(self->session, on_session_closed, self); break;
    case EMPTIER_OVER: UNREACHABLE();
    }
}

/* Between two emptyings. */
static bool may_go_on(struct emptier *self) {
    if (!self->run->calm) return self->emptyings.count < MAX_EMPTYINGS;
    if (self->inserts_in_flight) return false;
    self->step = EMPTIER_SCAN;
    self->is_last_scan = true;
    return true;
}

void emptier_tick(struct emptier *self) {
    if (self->step == EMPTIER_OVER) return;
    struct run *run = self->run;
    if (self->step >= EMPTIER_EMPTY && !run->calm && self->inserts_in_flight < MAX_IN_FLIGHT &&
        self->inserts.count < MAX_INSERTS && random_one_in(run->random, 3)) {
        self->inserts_in_flight++;
        env_post(owner(self)->env, insert_one, self);
    }
    if (self->busy || run_now_ms(run) < self->due_ms) return;
    bool is_emptying = self->emptyings.count && !VEC_LAST(&self->emptyings).span.ended;
    if (self->step == EMPTIER_EMPTY && !is_emptying && !may_go_on(self)) return;
    if (self->step == EMPTIER_OUTWAIT &&
        (has_sealed_tablets(self) || !emptier_lake_is_current(self)))
        return;
    self->busy = true;
    env_post(owner(self)->env, begin_step, self);
}

void emptier_start(struct emptier *self, struct run *run) {
    static const uint32_t shard_column[] = {COLUMN_SHARD};
    static const struct hash_dimension hash = {{shard_column, 1}, 2, 0};
    *self = (struct emptier){run, .step = EMPTIER_CREATE, .settings = {{"history", "1s"}}};
    self->definition = (struct client_table_definition){
        .name = TABLE,
        .schema = rows_schema(),
        .partitioning = {&hash, .hash_count = random_below(run->random, 2),
                         .range = {shard_column, 1}},
        .replicas = run->replicas,
        .settings = self->settings,
        .setting_count = 1,
    };
    emptier_draw_export(self);
}

void emptier_release(struct emptier *self) {
    if (!self->run) return;
    emptier_close_export(self);
    if (self->step != EMPTIER_OVER) sim_keep(owner(self)->env, xmemdup(self, sizeof *self));
    error_free(self->outcome);
    schema_unref(self->definition.schema);
    arena_release(&self->arena);
    VEC_RELEASE(&self->inserts);
    VEC_RELEASE(&self->emptyings);
}
