/* alterer.c: adds, renames, widens and drops one extra column of a table while the workers, who
 * never hear of it, go on. After each alter it sets the column in two rows, and reads it in all.
 *
 * The extra column's default is the stage at which it was added, so each life of a name can be told
 * from the last. Each alter also replaces a token column that is named after its stage. That moves
 * the extra column's index, and makes a request fail that the network delivers a second time;
 * unless it has an id, as every other one does, and then must succeed. */
#include <inttypes.h>

#include "base/log.h"
#include "client/core/alter.h"
#include "rpc/convert.h"
#include "tests/simulation/tiers.h"

enum { FIRST_STAMP = 1000000 }; /* Above every default. */

struct shape {
    int64_t stage;    /* How many alters led to it. */
    const char *name; /* Of the extra column; NULL if there is none. */
    int64_t born;
    bool is_wide; /* It starts as an INT32 NOT NULL. */
};

/* One write of the extra column, whose value is FIRST_STAMP plus its index. It goes to a marker,
 * which nothing else touches, and to a hot row, which the workers may delete and insert again. */
struct stamp {
    int64_t born; /* Of the column that it was meant for. */
    int64_t shard, marker, hot_key;
    enum write_fate fate;
};

struct alterer {
    struct trial *trial;
    enum { NEXT_OPEN, NEXT_STAMP, NEXT_SCAN, NEXT_ALTER, NEXT_PAUSE } next;
    struct timer timer;
    uint64_t pause_ms;
    struct shape settled, wanted;
    bool is_acknowledged; /* The master has said that the wanted shape is there. */
    VEC(struct stamp) stamps;

    struct client_table *table;
    size_t column; /* The extra one, in that table. */
    struct table_scan *scan;
    struct reply_batch *batch;
    struct arena arena; /* Of the request. */
};

static void resume(void *arg, struct error *err);

static const char *token_name(int64_t stage, struct arena *arena) {
    return arena_format(arena, "stage%" PRId64, stage);
}

/* Altering */

static struct shape draw_shape(struct random *random, struct shape from) {
    struct shape to = {from.stage + 1, from.name, from.stage + 1, false};
    uint64_t choice = random_below(random, 5);
    if (!from.name) {
        to.name = "x";
    } else if (choice == 0) {
        to.name = NULL;
    } else if (choice < 4) {
        to.name = *from.name == 'x' ? "y" : "x";
        to.born = from.born;
        to.is_wide = from.is_wide || choice > 1;
    } /* Otherwise the name is dropped and added again. */
    return to;
}

static Kudu__AlterStep *add_step(Kudu__AlterTableRequest *request, Kudu__AlterStep__Kind kind,
                                 struct arena *arena) {
    Kudu__AlterStep *step = pb_new(arena, &kudu__alter_step__descriptor);
    PB_SET(step, kind, kind);
    return request->steps[request->n_steps++] = step;
}

static void add_column(Kudu__AlterTableRequest *request, const char *name, int64_t value,
                       struct arena *arena) {
    struct cell cell = cell_of(arena_copy(arena, slice_of(&value, sizeof(int32_t))));
    struct column column = {name, .type = TYPE_INT32, .read_default = cell, .write_default = cell,
                            .comment = ""};
    Kudu__AlterStep *step = add_step(request, KUDU__ALTER_STEP__KIND__ADD_COLUMN, arena);
    step->add_column = pb_new(arena, &kudu__alter_step__add_column__descriptor);
    step->add_column->column = column_to_pb(&column, arena);
}

static void drop_column(Kudu__AlterTableRequest *request, const char *name, struct arena *arena) {
    Kudu__AlterStep *step = add_step(request, KUDU__ALTER_STEP__KIND__DROP_COLUMN, arena);
    step->drop_column = pb_new(arena, &kudu__alter_step__drop_column__descriptor);
    step->drop_column->name = pb_text(name);
}

static void rename_column(Kudu__AlterTableRequest *request, const char *name, const char *new_name,
                          struct arena *arena) {
    Kudu__AlterStep *step = add_step(request, KUDU__ALTER_STEP__KIND__RENAME_COLUMN, arena);
    step->rename_column = pb_new(arena, &kudu__alter_step__rename_column__descriptor);
    step->rename_column->name = pb_text(name);
    step->rename_column->new_name = pb_text(new_name);
}

static void widen_column(Kudu__AlterTableRequest *request, const char *name, struct arena *arena) {
    Kudu__AlterStep *step = add_step(request, KUDU__ALTER_STEP__KIND__ALTER_COLUMN, arena);
    step->alter_column = pb_new(arena, &kudu__alter_step__alter_column__descriptor);
    Kudu__AlterStep__Change *change = pb_new(arena, &kudu__alter_step__change__descriptor);
    PB_SET(change, name, pb_text(name));
    PB_SET(change, wider_type, TYPE_INT64);
    PB_SET(change, make_nullable, true);
    step->alter_column->change = change;
}

static bool has_id(struct shape shape) {
    return shape.stage % 2;
}

static Kudu__AlterTableRequest *make_request(struct alterer *self) {
    struct arena *arena = &self->arena;
    struct shape from = self->settled, to = self->wanted;
    Kudu__AlterTableRequest *request = pb_new(arena, &kudu__alter_table_request__descriptor);
    request->table = pb_new(arena, &kudu__table_ref__descriptor);
    PB_SET(request->table, id, pb_text(self->table->id));
    request->steps = ARENA_NEW(arena, Kudu__AlterStep *, 4);
    if (has_id(to)) PB_SET(request, alter_id, pb_text(token_name(to.stage, arena)));
    if (from.stage == 0)
        add_column(request, "altered", 0, arena); /* The first request's guard, which stays. */
    else
        drop_column(request, token_name(from.stage, arena), arena);
    add_column(request, token_name(to.stage, arena), 0, arena);
    if (from.name && to.name && to.born == from.born) {
        rename_column(request, from.name, to.name, arena);
        if (to.is_wide) widen_column(request, to.name, arena);
        return request;
    }
    if (from.name) drop_column(request, from.name, arena);
    if (to.name) add_column(request, to.name, to.born, arena);
    return request;
}

static void on_altered(void *arg, struct error *err) {
    struct alterer *self = arg;
    self->is_acknowledged = !err;
    if (!has_id(self->wanted) && (error_is(err, ERR_EXISTS) || error_is(err, ERR_NOT_FOUND)))
        log_failure(LOG_DEBUG, err, "an alter of %s met its own work", self->trial->name);
    else if (err)
        trial_tolerate(self->trial, err, "altering");
    resume(self, NULL);
}

static void start_alter(struct alterer *self) {
    if (self->wanted.stage == self->settled.stage)
        self->wanted = draw_shape(self->trial->run->random, self->settled);
    log_info("%s is altered to stage %" PRId64, self->trial->name, self->wanted.stage);
    client_alter_table(self->table, make_request(self), NULL, on_altered, self);
}

static bool has_shape(struct alterer *self, struct shape shape) {
    const struct schema *schema = self->table->definition.schema;
    if (shape.stage == 0) return schema->column_count == COLUMNS;
    int column = shape.name ? schema_find(schema, slice_of_text(shape.name)) : 0;
    self->column = (size_t)column;
    return column >= 0 &&
           (!shape.name || shape.is_wide == (schema->columns[column].type == TYPE_INT64)) &&
           schema->column_count == COLUMNS + 2 + (size_t)(shape.name != NULL) &&
           schema_find(schema, slice_of_text(token_name(shape.stage, &self->arena))) >= 0;
}

static void review_schema(struct alterer *self) {
    struct run *run = self->trial->run;
    if (self->wanted.stage > self->settled.stage && has_shape(self, self->wanted)) {
        self->settled = self->wanted;
        run->coverage->alters_under_faults += !run->calm;
        run->coverage->unknown_alters_applied += !self->is_acknowledged;
    } else if (self->is_acknowledged || !has_shape(self, self->settled)) {
        run_fail(run, "table %s has lost an alter, or half of one", self->trial->name);
    }
    self->is_acknowledged = false;
}

/* Writing */

static void on_outcome(void *arg, const struct write_outcome *outcome) {
    struct alterer *self = arg;
    struct stamp *stamp = &VEC_LAST(&self->stamps);
    bool is_hot = outcome->tag;
    if (outcome->timestamp && outcome->error && !(is_hot && outcome->error->code == ERR_NOT_FOUND))
        run_fail(self->trial->run, "setting a new column: %s", outcome->error->text);
    if (is_hot) return;
    stamp->fate = outcome->unknown ? WRITE_UNKNOWN : WRITE_FAILED;
    if (outcome->timestamp)
        stamp->fate = WRITE_ACKNOWLEDGED;
    else
        trial_tolerate(self->trial, error_copy(outcome->error), "setting a new column of");
}

static const struct stamp *stamp_on_marker(const struct alterer *self, int64_t key) {
    VEC_EACH (stamp, &self->stamps)
        if (stamp->marker == key) return stamp;
    return NULL;
}

/* Returns false if it drew no marker that is surely there and has no stamp. */
static bool start_stamp(struct alterer *self) {
    const struct history *history = &self->trial->history;
    struct run *run = self->trial->run;
    size_t writes = history->writes.count;
    if (writes == 0) return false;
    const struct write *write = history->writes.items[writes - run_draw_scale(run, 1, writes)];
    const int64_t *marker = write->changes[write->change_count - 1].row.cells;
    if (write->fate != WRITE_ACKNOWLEDGED || stamp_on_marker(self, marker[COLUMN_KEY]))
        return false;

    int64_t value = FIRST_STAMP + (int64_t)self->stamps.count;
    struct stamp stamp = {self->settled.born, marker[COLUMN_SHARD], marker[COLUMN_KEY],
                          write->changes->row.cells[COLUMN_KEY], WRITE_PENDING};
    VEC_PUSH(&self->stamps, stamp);
    struct session *session = session_open(self->table, on_outcome, self);
    for (uint64_t is_hot = 0; is_hot < 2; is_hot++) {
        struct cell cells[MAX_COLUMNS] = {0};
        struct row row = {{stamp.shard, is_hot ? stamp.hot_key : stamp.marker, VALUE_UNSET,
                           VALUE_UNSET, VALUE_UNSET}};
        rows_to_cells(&row, &self->arena, cells);
        cells[self->column] =
            cell_of(slice_of(&value, self->table->definition.schema->columns[self->column].width));
        if (session_add(session, OP_UPDATE, cells, is_hot) != SESSION_ADDED)
            run_fail(run, "the session of %s refused a row", self->trial->name);
    }
    session_close(session, resume, self);
    return true;
}

/* Reading */

/* Writes name columns, so one of unknown outcome may yet land in a later column of its name. */
static bool may_show(const struct alterer *self, int64_t key, int64_t value) {
    int64_t born = self->settled.born;
    if (value == born) {
        const struct stamp *stamp = stamp_on_marker(self, key);
        return !stamp || stamp->fate != WRITE_ACKNOWLEDGED || stamp->born != born;
    }
    if (value < FIRST_STAMP || value - FIRST_STAMP >= (int64_t)self->stamps.count) return false;
    const struct stamp *stamp = &self->stamps.items[value - FIRST_STAMP];
    return (key == stamp->marker || key == stamp->hot_key) &&
           (stamp->fate == WRITE_UNKNOWN ||
            (stamp->fate == WRITE_ACKNOWLEDGED && stamp->born == born));
}

static void check_rows(const struct alterer *self) {
    struct run *run = self->trial->run;
    for (size_t row = 0; row < self->batch->row_count; row++) {
        int64_t key = (int64_t)load_u64(reply_batch_cell(self->batch, 0, row).data);
        int64_t value =
            (int64_t)value_to_integer(cell_value(reply_batch_cell(self->batch, 1, row)));
        if (!may_show(self, key, value))
            run_fail(run,
                     "table %s: key %" PRId64 " shows %" PRId64 " in the column of stage %" PRId64,
                     self->trial->name, key, value, self->settled.born);
        run->coverage->new_columns_read_back += value >= FIRST_STAMP;
    }
}

static void on_batch(void *arg, struct error *err) {
    struct alterer *self = arg;
    if (!err && self->batch) {
        check_rows(self);
        reply_batch_free(self->batch);
        table_scan_next(self->scan, &self->batch, on_batch, self);
        return;
    }
    if (err && reader_lost_its_scanner(err))
        error_free(err);
    else if (err)
        trial_tolerate(self->trial, err, "scanning a new column of");
    table_scan_close(self->scan, resume, self);
}

static void start_scan(struct alterer *self) {
    struct table_scan_spec spec = {.columns = (size_t[]){COLUMN_KEY, self->column},
                                   .column_count = 2};
    self->scan = table_scan_open(self->table, &spec);
    table_scan_next(self->scan, &self->batch, on_batch, self);
}

/* The round */

static void begin_round(void *arg) {
    resume(arg, NULL);
}

/* It stays until its last alter has shown, so one that is stuck tries the run's patience. */
static void end_round(struct alterer *self) {
    struct trial *trial = self->trial;
    if (self->table) client_table_close(self->table);
    self->table = NULL;
    arena_release(&self->arena);
    self->next = NEXT_OPEN;
    if (trial->step == TRIAL_WORK || self->wanted.stage > self->settled.stage) {
        env_timer_start(trial->owner->env, &self->timer,
                        random_below(trial->run->random, self->pause_ms), begin_round, self);
        return;
    }
    trial->altering = false;
    VEC_RELEASE(&self->stamps);
    free(self);
}

static void resume(void *arg, struct error *err) {
    struct alterer *self = arg;
    struct trial *trial = self->trial;
    if (err) {
        trial_tolerate(trial, err, "preparing to alter");
        self->next = NEXT_PAUSE;
    }
    switch (self->next++) {
    case NEXT_OPEN:
        client_table_open(trial->owner->client, trial->name, &self->table, resume, self);
        break;
    case NEXT_STAMP:
        review_schema(self);
        if (self->wanted.stage > self->settled.stage || !self->settled.name)
            self->next = NEXT_ALTER; /* The column may go at any moment, or has gone. */
        if (self->next == NEXT_ALTER || !start_stamp(self)) resume(self, NULL);
        break;
    case NEXT_SCAN: start_scan(self); break;
    case NEXT_ALTER:
        if (trial->step == TRIAL_WORK || self->wanted.stage > self->settled.stage)
            start_alter(self);
        else
            end_round(self);
        break;
    case NEXT_PAUSE: end_round(self); break;
    }
}

void alterer_start(struct trial *trial) {
    trial->altering = true;
    struct alterer *self =
        NEW(struct alterer, .trial = trial, .pause_ms = run_draw_scale(trial->run, 200, 3000));
    if (seed_has_tiers(trial->run->seed)) self->pause_ms += 4000; /* Or no tablet could go cold. */
    env_post(trial->owner->env, begin_round, self);
    sim_keep(trial->owner->env, self);
}
