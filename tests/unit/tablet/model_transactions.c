/* A transaction keeps every operation that it has accepted, and forgets none. To judge another, or
 * to commit, it applies them all in turn to a copy of the key. */
#include "tests/unit/tablet/model.h"
#include "tests/unit/test.h"

enum { MOST_TRANSACTIONS = 3 };

struct accepted {
    enum op_type type;
    const struct schema *schema;
    const struct cell *row;
};

struct written_key {
    struct model_key *key;
    VEC(struct accepted) operations;
};

struct model_transaction {
    struct stage_terms terms;
    enum stage_state state;
    uint64_t attempt, since;
    bool is_alone; /* Nobody else writes meanwhile, so that it may commit however much it does. */
    /* An alter has changed what its operations mean. A stage has then dropped some that would count
     * again, which the model does not know. */
    bool must_abort;
    struct map written; /* By encoded key. */
};

static bool judges(const struct model_transaction *transaction) {
    return transaction->terms.mode == STAGE_SNAPSHOT || transaction->terms.overwrites;
}

static struct cell *copy_row(struct model *model, const struct cell *row) {
    size_t size = model->definition.schema->column_count * sizeof *row;
    return memcpy(arena_alloc(&model->arena, size), row, size);
}

/* Replaying */

static struct cell *in_present_columns(struct model *model, const struct accepted *accepted,
                                       bool is_whole) {
    const struct schema *schema = model->definition.schema;
    struct cell *row = ARENA_NEW(&model->arena, struct cell, schema->column_count);
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        int index = schema_find_id(accepted->schema, column->id);
        if (index < 0 && is_whole)
            row[i] = column->read_default.state ? column->read_default : cell_null();
        if (index < 0) continue;
        row[i] = accepted->row[index];
        if (accepted->schema->columns[index].width != column->width)
            row[i] = model_widen(row[i], column, ARENA_NEW(&model->arena, struct cell_space, 1));
    }
    return row;
}

/* Gives whether there were any. */
static bool supply_lost_defaults(const struct schema *schema, struct cell *row) {
    static const uint8_t zeros[16];
    bool any = false;
    for (size_t i = schema->key_count; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        if (row[i].state || column->nullable || column->write_default.state) continue;
        row[i] = column->read_default.state ? column->read_default
                                            : cell_of(slice_of(zeros, column->width));
        any = true;
    }
    return any;
}

static void replay(struct model *model, const struct model_transaction *transaction,
                   const struct accepted *accepted, struct model_key *copy, uint64_t timestamp) {
    enum op_type type = op_plain(accepted->type);
    bool creates = type == OP_INSERT || type == OP_UPSERT;
    struct draft draft = {accepted->type,
                          in_present_columns(model, accepted, creates && judges(transaction)),
                          judges(transaction)};
    struct cell *supplied = copy_row(model, draft.row), old[MODEL_MAX_COLUMNS];
    if (creates && supply_lost_defaults(model->definition.schema, supplied)) {
        if (type == OP_UPSERT && model_row(copy, UINT64_MAX, model->definition.schema, old))
            draft.type = OP_UPDATE_IGNORE;
        else
            draft.row = supplied;
    }
    model_apply_row(model, draft, copy, timestamp, &(uint16_t){0});
}

/* The key as the transaction would leave it now. Release its versions. */
static struct model_key as_left(struct model *model, const struct model_transaction *transaction,
                                const struct model_key *key, uint64_t timestamp) {
    struct model_key copy = {.in_partition = true, .arena = key->arena};
    if (!transaction->terms.overwrites) {
        copy.tombstone = key->tombstone;
        copy.deleted_at = key->deleted_at;
        if (key->versions.count) {
            VEC_PUSH(&copy.versions, VEC_LAST(&key->versions));
            copy.versions.items[0].timestamp = 0;
        }
    }
    const struct written_key *written = map_get(&transaction->written, key->encoded);
    for (size_t i = 0; written && i < written->operations.count; i++)
        replay(model, transaction, &written->operations.items[i], &copy, timestamp);
    return copy;
}

/* Writing */

static struct written_key *note_written(struct model *model, struct model_transaction *transaction,
                                        struct model_key *key) {
    struct written_key *written = map_get(&transaction->written, key->encoded);
    if (written) return written;
    written = ARENA_NEW(&model->arena, struct written_key, 1);
    written->key = key;
    map_put(&transaction->written, key->encoded, written);
    return written;
}

static bool is_whole_upsert(const struct schema *schema, struct draft draft) {
    for (size_t i = schema->key_count; i < schema->column_count; i++)
        if (!draft.row[i].state || schema->columns[i].immutable) return false;
    return op_plain(draft.type) == OP_UPSERT;
}

/* An insert takes its defaults now, but for those whose absence means something. Gives whether it
 * then has all columns. */
static bool take_defaults(const struct tablet_definition *definition, struct cell *row) {
    bool has_all = true;
    for (size_t i = definition->schema->key_count; i < definition->schema->column_count; i++) {
        struct cell fallback = definition->schema->columns[i].write_default;
        if (row[i].state) continue;
        if (i == definition->ordering.column ||
            (i == definition->ordering.delete_flag && cell_is_true(fallback)))
            has_all = false;
        else
            row[i] = fallback.state ? fallback : cell_null();
    }
    return has_all;
}

static struct accepted accept(struct model *model, const struct model_transaction *transaction,
                              struct draft draft, bool meets_row) {
    const struct schema *schema = model->definition.schema;
    struct ordering ordering = model->definition.ordering;
    enum op_type type = op_plain(draft.type);
    bool deletes = type == OP_DELETE ||
                   (ordering.delete_flag && cell_is_true(draft.row[ordering.delete_flag]));
    bool is_judged = judges(transaction), is_whole = is_whole_upsert(schema, draft);
    bool updates = type == OP_UPDATE || (is_judged && meets_row && !is_whole);
    for (size_t i = schema->key_count; i < schema->column_count; i++)
        if (deletes ? i != ordering.column : updates && schema->columns[i].immutable)
            draft.row[i] = (struct cell){0};
    type = deletes ? OP_DELETE_IGNORE : updates ? OP_UPDATE_IGNORE : OP_UPSERT_IGNORE;
    if (type == OP_UPSERT_IGNORE && (is_judged || op_plain(draft.type) == OP_INSERT) &&
        !(take_defaults(&model->definition, draft.row) && is_judged))
        type = OP_INSERT_IGNORE;
    return (struct accepted){type, schema, draft.row};
}

/* Applies a copy of the draft to a key that is the caller's own, and releases that. */
static struct row_error try_on(struct model *model, struct draft draft, struct model_key key,
                               uint16_t *stripped) {
    draft.row = copy_row(model, draft.row);
    struct row_error error = model_apply_row(model, draft, &key, 1, stripped);
    VEC_RELEASE(&key.versions);
    return error;
}

struct row_error model_stage_row(struct model *model, struct model_transaction *transaction,
                                 struct draft draft, uint16_t *stripped) {
    const struct schema *schema = model->definition.schema;
    struct model_key nothing = {.in_partition = true, .arena = &model->arena};
    struct row_error error = try_on(model, draft, nothing, &(uint16_t){0});
    if (error.fault && error.fault != ROW_NOT_FOUND) return error;
    struct model_key *key = model_key(model, draft.row);
    if (!key->in_partition) return (struct row_error){.fault = ROW_WRONG_PARTITION};

    bool ignores = op_plain(draft.type) != draft.type, meets_row = false, is_stale = false;
    if (judges(transaction)) {
        struct model_key copy = as_left(model, transaction, key, 1);
        struct cell old[MODEL_MAX_COLUMNS];
        uint32_t order = model->definition.ordering.column;
        meets_row = model_row(&copy, UINT64_MAX, schema, old);
        is_stale = order && model_is_stale(model, &copy, meets_row ? old : NULL, draft.row[order]);
        error = try_on(model, draft, copy, stripped);
        if (error.fault && !ignores) return error;
    } else if (ignores || draft.type == OP_UPSERT) {
        error.fault = ROW_OK;
    } else {
        return (struct row_error){.fault = ROW_NOT_BLIND};
    }
    struct written_key *written = note_written(model, transaction, key);
    if (!error.fault && (!is_stale || is_whole_upsert(schema, draft)))
        VEC_PUSH(&written->operations, accept(model, transaction, draft, meets_row));
    return error;
}

static struct model_transaction *the_one_alone(const struct model *model) {
    VEC_EACH (each, &model->transactions)
        if ((*each)->is_alone && (*each)->state == STAGE_OPEN) return *each;
    return NULL;
}

struct model_transaction *model_draw_writer(struct model *model, struct model_write *write) {
    size_t count = model->transactions.count;
    struct model_transaction *transaction = the_one_alone(model);
    if (!transaction && count && !chance(model, 4))
        transaction = model->transactions.items[below(model, count)];
    if (transaction && transaction->must_abort) transaction = NULL;
    write->transaction = transaction ? transaction->terms.transaction : 0;
    if (transaction && transaction->state != STAGE_OPEN) write->refusal = ERR_CANCELLED;
    if (model->prepared) write->refusal = ERR_BUSY;
    return transaction;
}

static uint32_t id_of(const struct tablet_definition *definition, uint32_t index) {
    return index ? definition->schema->columns[index].id : RESERVED_COLUMN_ID;
}

void model_alter_transactions(struct model *model, const struct tablet_definition *before) {
    const struct tablet_definition *now = &model->definition;
    bool reorders =
        id_of(before, before->ordering.column) != id_of(now, now->ordering.column) ||
        id_of(before, before->ordering.delete_flag) != id_of(now, now->ordering.delete_flag);
    bool bans = false;
    for (size_t i = now->schema->key_count; i < now->schema->column_count; i++) {
        int index = schema_find_id(before->schema, now->schema->columns[i].id);
        bans |= index >= 0 && now->schema->columns[i].immutable &&
                !before->schema->columns[index].immutable;
    }
    VEC_EACH (each, &model->transactions)
        (*each)->must_abort |=
            map_count(&(*each)->written) && (reorders || (bans && !judges(*each)));
}

/* Steps */

static uint64_t last_change_of(const struct model_key *key) {
    return key->versions.count ? VEC_LAST(&key->versions).timestamp : 0;
}

static uint64_t last_change(const struct model *model) {
    uint64_t last = 0;
    VEC_EACH (key, &model->keys) last = MAX(last, last_change_of(*key));
    return last;
}

uint64_t model_held_from(const struct model *model) {
    uint64_t hold = model->prepared ?: TIMESTAMP_NEVER;
    VEC_EACH (each, &model->transactions) hold = MIN(hold, (*each)->since ?: TIMESTAMP_NEVER);
    return hold;
}

static struct model_transaction *begin(struct model *model, uint64_t last_entry, uint64_t timestamp,
                                       uint64_t horizon) {
    struct model_transaction *transaction = ARENA_NEW(&model->arena, struct model_transaction, 1);
    uint64_t back = horizon != TIMESTAMP_NEVER && chance(model, 2)
                        ? below(model, MIN(timestamp, timestamp_from_us(4000000)))
                        : 0;
    uint64_t start = timestamp - back;
    transaction->terms = (struct stage_terms){.transaction = ++model->last_transaction, start};
    transaction->terms.mode = chance(model, 2) ? STAGE_BLIND : STAGE_SNAPSHOT;
    transaction->terms.overwrites = chance(model, 4);
    transaction->is_alone = transaction->terms.mode == STAGE_SNAPSHOT && chance(model, 2);
    transaction->since = transaction->terms.mode == STAGE_BLIND ? TIMESTAMP_NEVER
                         : last_change(model) < start
                             ? MAX((model->prepared ?: last_entry) + 1, start)
                         : start >= horizon ? start
                                            : 0;
    VEC_PUSH(&model->transactions, transaction);
    return transaction;
}

static void release_written(struct model_transaction *transaction) {
    MAP_EACH (entry, &transaction->written)
        VEC_RELEASE(&((struct written_key *)entry->value)->operations);
    map_release(&transaction->written);
}

void model_drop_transactions(struct model *model) {
    VEC_EACH (each, &model->transactions) release_written(*each);
    VEC_RELEASE(&model->transactions);
}

static struct model_step finish(struct model *model, struct model_transaction *transaction,
                                struct model_step step) {
    size_t index = 0;
    while (model->transactions.items[index] != transaction) index++;
    VEC_ERASE(&model->transactions, index, 1);
    release_written(transaction);
    if (transaction->state == STAGE_PREPARED) model->prepared = 0;
    step.terms = transaction->terms;
    step.attempt = transaction->attempt;
    model->ended_attempt = MAX(model->ended_attempt, step.attempt);
    return step;
}

static bool conflicts(const struct model *model, const struct model_transaction *transaction) {
    if (transaction->terms.overwrites) return last_change(model) >= transaction->since;
    MAP_EACH (entry, &transaction->written)
        if (last_change_of(((struct written_key *)entry->value)->key) >= transaction->since)
            return true;
    return false;
}

static struct model_step prepare(struct model *model, struct model_transaction *transaction,
                                 uint64_t timestamp) {
    bool is_late =
        model->ended_attempt && transaction->state != STAGE_PREPARED && chance(model, 10);
    struct model_step step = {STEP_PREPARE, transaction->terms,
                              .attempt = is_late ? model->ended_attempt : ++model->last_attempt};
    if (transaction->state == STAGE_CONFLICTED) {
        step.vote.answer = STAGE_CONFLICT;
    } else if (is_late || (model->prepared && transaction->state != STAGE_PREPARED)) {
        step.vote.answer = is_late ? STAGE_STALE : STAGE_BUSY;
    } else {
        transaction->attempt = step.attempt;
        if (transaction->state != STAGE_PREPARED && conflicts(model, transaction)) {
            transaction->state = STAGE_CONFLICTED;
            step.vote.answer = STAGE_CONFLICT;
        } else {
            transaction->state = STAGE_PREPARED;
            step.vote.prepared = model->prepared = model->prepared ?: timestamp;
        }
    }
    return step;
}

static struct model_step commit(struct model *model, struct model_transaction *transaction,
                                uint64_t timestamp) {
    uint64_t earliest = model->prepared + 1;
    if (!chance(model, 3)) timestamp = earliest + below(model, timestamp - earliest + 1);
    VEC_EACH (each, &model->keys) {
        struct model_key *key = *each;
        if (!transaction->terms.overwrites && !map_get(&transaction->written, key->encoded))
            continue;
        struct model_key copy = as_left(model, transaction, key, timestamp);
        struct cell row[MODEL_MAX_COLUMNS];
        bool exists = model_row(&copy, UINT64_MAX, model->definition.schema, row);
        model_set_row(model, key, exists ? copy_row(model, row) : NULL, timestamp);
        key->tombstone = copy.tombstone;
        key->deleted_at = copy.deleted_at;
        VEC_RELEASE(&copy.versions);
    }
    return finish(model, transaction, (struct model_step){STEP_COMMIT, .timestamp = timestamp});
}

static struct model_step decide(struct model *model, uint64_t timestamp) {
    struct model_transaction **each = model->transactions.items;
    while ((*each)->state != STAGE_PREPARED) each++;
    struct model_transaction *transaction = *each;
    if (!chance(model, 4)) return commit(model, transaction, timestamp);
    if (chance(model, 3))
        return finish(model, transaction, (struct model_step){.kind = STEP_ABORT});
    transaction->state = STAGE_CLOSED;
    model->prepared = 0;
    model->ended_attempt = MAX(model->ended_attempt, transaction->attempt);
    return (struct model_step){STEP_RELEASE, transaction->terms, .attempt = transaction->attempt};
}

struct model_step model_step(struct model *model, uint64_t last_entry, uint64_t timestamp,
                             uint64_t horizon) {
    size_t count = model->transactions.count;
    if (model->prepared && !chance(model, 4)) return decide(model, timestamp);
    if (count == 0 || (count < MOST_TRANSACTIONS && chance(model, 4)))
        return (struct model_step){STEP_JOIN,
                                   .terms = begin(model, last_entry, timestamp, horizon)->terms};
    struct model_transaction *transaction = model->transactions.items[below(model, count)];
    if (transaction->must_abort || chance(model, transaction->state == STAGE_CONFLICTED ? 1 : 16))
        return finish(model, transaction, (struct model_step){.kind = STEP_ABORT});
    if (transaction->state == STAGE_OPEN && chance(model, 2))
        return (struct model_step){STEP_JOIN, .terms = transaction->terms};
    return prepare(model, transaction, timestamp);
}

struct error *model_step_apply(const struct model_step *step, struct tablet *tablet,
                               struct position position, bool *done) {
    uint64_t transaction = step->terms.transaction;
    struct stage_vote vote = {0};
    *done = true;
    switch (step->kind) {
    case STEP_NONE: break;
    case STEP_JOIN: vote.answer = stage_join(tablet, position, &step->terms); break;
    case STEP_PREPARE:
        TRY(stage_prepare(tablet, position, &step->terms, step->attempt, &vote));
        break;
    case STEP_RELEASE: stage_release(tablet, position, transaction, step->attempt); break;
    case STEP_ABORT: stage_abort(tablet, position, transaction, step->attempt); break;
    case STEP_COMMIT:
        return stage_commit(tablet, position, transaction, step->attempt, step->timestamp, done);
    }
    assert_int_equal(vote.answer, step->vote.answer);
    assert_int_equal(vote.prepared, step->vote.prepared);
    return NULL;
}
