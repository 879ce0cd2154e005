/* A write to a stage is planned without a lock, as one to the tablet is:
 *
 *   1. locate   each key's record in the stage, and read those that the write does not replace;
 *   2. judge    the operations, by folding them after the records' edits, on the tablet's latest
 *               rows. Upserts of whole rows cannot fail and need not be, nor can a blind stage;
 *   3. compose  each key's next record from the last and the operations that took effect.
 *
 * A sorted sheet whose keys are new needs none of that, and goes to the stage's own ream. */
#include "base/nowait.h"
#include "storage/memory/memrowset.h"
#include "storage/staging/records.h"
#include "storage/state.h"
#include "storage/write/referee.h"

enum { MAX_READ_BYTES = 256 * MIB }; /* Of the records that one write adds to. */

struct stager {
    struct tablet *tablet;
    struct stage *stage;
    const struct tablet_definition *definition;
    struct operations *operations;
    bool judges, keeps_rows;

    /* The stage's view; and what the rows are judged on, which is nothing for an overwrite. */
    struct view *staged, *live, *tombstones;
    uint64_t tombstones_since;

    struct changes changes; /* To the stage: the records that end, and the new whole rows. */
    struct records records;
    struct record **record_of; /* By key, where its record has been read. */

    edit_list list; /* Of the key in hand. */
    VEC(struct slice) list_keys, lists;
    size_t parts;
    struct buffer encoded;
    struct error *refusal;
};

static void stager_release(struct stager *self) {
    changes_release(&self->changes);
    records_release(&self->records);
    VEC_RELEASE(&self->list);
    VEC_RELEASE(&self->list_keys);
    VEC_RELEASE(&self->lists);
    buffer_release(&self->encoded);
    view_unref(self->staged);
    view_unref(self->live);
    view_unref(self->tombstones);
}

/* Operations */

static struct cell cell_at(const struct stager *self, const struct operation *operation,
                           size_t column, struct cell_space *space) {
    const struct operations *operations = self->operations;
    if (operations->columns)
        return sheet_cell(&operations->columns[column], (size_t)(operation - operations->all.items),
                          space);
    const struct field *field = fields_find(operation_fields(operations, operation), column);
    return field ? field_cell(field) : (struct cell){0};
}

static bool sets_all(const struct stager *self, const struct operation *operation) {
    return self->operations->columns ||
           operation->field_count == self->definition->schema->column_count;
}

static bool deletes(const struct stager *self, const struct operation *operation) {
    uint32_t flag = self->definition->ordering.delete_flag;
    struct cell_space space;
    return op_plain(operation->type) == OP_DELETE ||
           (flag && cell_is_true(cell_at(self, operation, flag, &space)));
}

static bool is_whole_upsert(const struct stager *self, const struct operation *operation) {
    return op_plain(operation->type) == OP_UPSERT && sets_all(self, operation) &&
           !operation->sets_immutable;
}

static bool leaves_out_ordering(const struct stager *self, const struct operation *operation,
                                size_t column) {
    const struct operations *operations = self->operations;
    return !operations->columns &&
           absence_matters(operations->ordering, &self->definition->schema->columns[column],
                           column) &&
           !fields_find(operation_fields(operations, operation), column);
}

/* Whether an operation that counts can be kept as a whole row, with defaults for what it lacks. */
static bool makes_whole_row(const struct stager *self, const struct operation *operation) {
    struct ordering ordering = self->definition->ordering;
    if (deletes(self, operation)) return false;
    if (is_whole_upsert(self, operation)) return self->keeps_rows;
    return self->judges && !operation->meets_row &&
           !leaves_out_ordering(self, operation, ordering.column) &&
           !leaves_out_ordering(self, operation, ordering.delete_flag);
}

/* A whole upsert counts even if it is stale, so that it need not be judged at all. */
static bool counts(const struct stager *self, const struct operation *operation) {
    return operation->fault == ROW_OK ||
           (operation->fault == ROW_STALE && is_whole_upsert(self, operation));
}

static bool is_error(const struct operation *operation) {
    bool ignores = op_plain(operation->type) != operation->type;
    return operation->fault != ROW_OK && operation->fault != ROW_STALE &&
           !(ignores && (operation->fault == ROW_DUPLICATE || operation->fault == ROW_NOT_FOUND));
}

static struct fields fields_of(struct stager *self, const struct operation *operation) {
    if (!self->operations->columns) return operation_fields(self->operations, operation);
    size_t count = self->definition->schema->column_count;
    struct field *fields = arena_alloc(&self->changes.arena, count * sizeof *fields);
    struct cell_space *spaces = arena_alloc(&self->changes.arena, count * sizeof *spaces);
    for (size_t i = 0; i < count; i++)
        fields[i] = field_of(i, cell_at(self, operation, i, &spaces[i]));
    return (struct fields){fields, count};
}

static void refuse_sighted(struct operations *operations) {
    size_t kept = 0;
    for (size_t rank = 0; rank < operations->sorted.count; rank++) {
        struct operation *operation = operation_at(operations, rank);
        if (operation->type == OP_UPSERT || op_plain(operation->type) != operation->type)
            operations->sorted.items[kept++] = operations->sorted.items[rank];
        else
            *operation = (struct operation){.type = operation->type, .fault = ROW_NOT_BLIND};
    }
    operations->sorted.count = kept;
}

/* Locate */

/* Whether what the key's record says no longer matters. */
static bool is_replaced(const struct stager *self, const struct change *change) {
    return !self->operations->ordering && (self->judges || !holds_edits(change->old)) &&
           is_whole_upsert(self, operation_at(self->operations, change->first_rank));
}

static struct error *read_records(struct stager *self) {
    struct changes *changes = &self->changes;
    self->record_of = ARENA_NEW(&changes->arena, struct record *, changes->count + 1);
    VEC_RESERVE(&self->records.items, changes->count); /* So that none moves. */
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        if (!change->old || is_replaced(self, change)) continue;
        VEC_PUSH(&self->records.items, (struct record){change->old, .row = change->old_row});
        self->record_of[i] = &VEC_LAST(&self->records.items);
    }
    TRY(records_read(&self->records, MAX_READ_BYTES));
    if (self->records.bytes > MAX_READ_BYTES)
        self->refusal = error_new(ERR_INVALID,
                                  "the transaction has written more than %d MiB to the rows of "
                                  "this request already: send smaller batches",
                                  MAX_READ_BYTES >> 20);
    return NULL;
}

/* Judge */

static struct error *judge_operations(struct stager *self, struct operations *operations) {
    struct changes verdict CLEANUP(changes_release) = {
        .schema = self->definition->schema,
        .tombstones = {self->tombstones, self->tablet->store->tombstone_schema,
                       self->tombstones_since}};
    return changes_judge(&verdict, operations, self->live);
}

static struct error *judge_after_records(struct stager *self) {
    struct operations *own = self->operations;
    struct operations all CLEANUP(operations_release) = {.ordering = own->ordering};
    uint32_t *copies = ARENA_NEW(&self->changes.arena, uint32_t, own->sorted.count);
    for (size_t i = 0; i < self->changes.count; i++) {
        const struct change *change = &self->changes.items[i];
        struct slice key = self->changes.keys[i];
        if (self->record_of[i]) record_replay(&self->records, self->record_of[i], key, &all);
        for (size_t rank = change->first_rank; rank < change[1].first_rank; rank++) {
            const struct operation *operation = operation_at(own, rank);
            copies[rank] = (uint32_t)all.all.count;
            operations_append(&all, key, operation->type, fields_of(self, operation),
                              operation->sets_immutable);
        }
    }
    TRY(judge_operations(self, &all));
    for (size_t rank = 0; rank < own->sorted.count; rank++) {
        struct operation *operation = operation_at(own, rank), *copy = &all.all.items[copies[rank]];
        operation->fault = copy->fault;
        operation->is_trimmed = copy->is_trimmed;
        operation->meets_row = copy->meets_row;
    }
    return NULL;
}

static struct error *judge(struct stager *self) {
    struct operations *operations = self->operations;
    size_t rank = 0;
    while (rank < operations->sorted.count && is_whole_upsert(self, operation_at(operations, rank)))
        rank++;
    if (rank == operations->sorted.count) return NULL;
    return self->records.items.count ? judge_after_records(self)
                                     : judge_operations(self, operations);
}

/* Compose */

static struct fields with_defaults(struct stager *self, const struct operation *operation) {
    const struct schema *schema = self->definition->schema;
    struct fields fields = fields_of(self, operation);
    if (fields.count == schema->column_count) return fields;
    struct field *row = arena_alloc(&self->changes.arena, schema->column_count * sizeof *row);
    size_t count = 0;
    for (size_t i = 0, next = 0; i < schema->column_count; i++) {
        if (next < fields.count && fields.items[next].column == i)
            row[count++] = fields.items[next++];
        else if (!leaves_out_ordering(self, operation, i))
            row[count++] = field_of(i, default_cell(schema, i));
    }
    return (struct fields){row, count};
}

static struct fields without_immutable(struct stager *self, struct fields fields) {
    const struct schema *schema = self->definition->schema;
    struct field *kept = arena_alloc(&self->changes.arena, fields.count * sizeof *kept);
    size_t count = 0;
    for (size_t i = 0; i < fields.count; i++)
        if (i < schema->key_count || !schema->columns[fields.items[i].column].immutable)
            kept[count++] = fields.items[i];
    return (struct fields){kept, count};
}

/* What has been judged is kept as what it came to: an upsert is then always whole. */
static struct edit edit_of(struct stager *self, const struct operation *operation) {
    enum op_type type = op_plain(operation->type);
    if (deletes(self, operation)) {
        uint32_t column = self->definition->ordering.column;
        const struct field *order = column ? fields_find(fields_of(self, operation), column) : NULL;
        return (struct edit){OP_DELETE, {order, order != NULL}};
    }
    if (makes_whole_row(self, operation))
        return (struct edit){OP_UPSERT, with_defaults(self, operation)};
    if (self->judges ? !operation->meets_row : type == OP_INSERT)
        return (struct edit){OP_INSERT, with_defaults(self, operation)};
    struct fields fields = fields_of(self, operation);
    if (!self->judges) return (struct edit){type, fields};
    return (struct edit){OP_UPDATE,
                         operation->is_trimmed ? without_immutable(self, fields) : fields};
}

static void keep_row(struct stager *self, struct change *change,
                     const struct operation *operation) {
    const struct operations *operations = self->operations;
    change->is_reinsert = true;
    change->new_row = (uint32_t)(operation - operations->all.items);
    if (operations->columns)
        change->fields.count = self->definition->schema->column_count;
    else
        change->fields = operation_fields(operations, operation);
}

static void keep_list(struct stager *self, struct slice key) {
    self->encoded.size = 0;
    edits_encode(&self->list, self->definition->schema, &self->encoded);
    if (self->encoded.size > EDITS_MAX_BYTES && !self->refusal)
        self->refusal = error_new(ERR_INVALID,
                                  "a transaction's writes to one key may take up to %d MiB, unless "
                                  "each replaces the last",
                                  EDITS_MAX_BYTES >> 20);
    self->parts = MAX(self->parts, edits_parts_needed(self->encoded.size));
    VEC_PUSH(&self->list_keys, key);
    VEC_PUSH(&self->lists, arena_copy(&self->changes.arena, buffer_slice(&self->encoded)));
}

static void compose(struct stager *self, size_t key) {
    struct change *change = &self->changes.items[key];
    const struct record *record = self->record_of[key];
    const struct operation *last = operation_at(self->operations, change->first_rank);
    if (!record && change[1].first_rank == change->first_rank + 1 && counts(self, last) &&
        makes_whole_row(self, last)) {
        keep_row(self, change, last);
        return;
    }

    self->list.count = 0;
    for (size_t i = 0; record && i < record->edit_count; i++)
        VEC_PUSH(&self->list, self->records.edits.items[record->first_edit + i]);
    bool is_written = false;
    last = NULL;
    for (size_t rank = change->first_rank; rank < change[1].first_rank; rank++) {
        const struct operation *operation = operation_at(self->operations, rank);
        is_written |= !is_error(operation);
        if (!counts(self, operation)) continue;
        if (self->judges && !self->operations->ordering && makes_whole_row(self, operation))
            self->list.count = 0;
        if (edits_add(&self->list, edit_of(self, operation), self->definition)) last = operation;
    }
    if (last && self->list.count == 1 && makes_whole_row(self, last))
        keep_row(self, change, last);
    else if (last || (is_written && !change->old))
        keep_list(self, self->changes.keys[key]);
    else
        change->old = NULL;
}

/* The whole */

static bool is_append(const struct stager *self) {
    const struct operations *operations = self->operations;
    const struct sorted_sheet *sheet = &operations->sorted_sheet;
    if (!sheet->count || !view_is_vacant(self->staged, sheet) ||
        (operations->ordering && sheet_has_deletes(operations)))
        return false;
    if (op_plain(operations->sheet_type) == OP_UPSERT) return self->keeps_rows;
    return self->judges && view_is_vacant(self->live, sheet) &&
           (!operations->ordering || view_is_vacant(self->tombstones, sheet));
}

static struct error *plan(struct stager *self) {
    struct operations *operations = self->operations;
    struct changes *changes = &self->changes;
    changes->columns = operations->columns;
    if (operations->sorted_sheet.count) changes->sheet = &operations->sorted_sheet;
    self->tablet->hints.appended = is_append(self);
    if (self->tablet->hints.appended) return NULL;
    TRY(nowait_spend(operations->unspent_weight));
    operations_list(operations);
    if (!self->judges) refuse_sighted(operations);
    changes_list(changes, operations);
    TRY(changes_locate(changes, self->staged));
    TRY(read_records(self));
    if (self->refusal) return NULL;
    if (self->judges) TRY(judge(self));
    size_t rows = 0;
    for (size_t i = 0; i < changes->count; i++) {
        compose(self, i);
        rows += changes->items[i].fields.count > 0;
    }
    if (rows < operations->sorted_sheet.count) changes->sheet = NULL;
    return NULL;
}

/* Needs apply_lock. Takes the rowset's reference. */
static struct rowset *show(struct stager *self, struct rowset *rowset) {
    struct view *view = view_new();
    VEC_PUSH(&view->rowsets, rowset);
    VEC_EACH (older, &self->stage->view->rowsets) view_add(view, *older);
    stage_set_view(self->tablet, self->stage, view);
    return rowset;
}

/* Needs apply_lock. */
static void store(struct stager *self, uint64_t timestamp) {
    struct stage *stage = self->stage;
    struct budget *memory = self->tablet->store->memory;
    if (!stage->intake.memrowset)
        stage->intake.memrowset = show(self, memrowset_new(self->definition->schema, memory));
    bool had_ream = stage->intake.ream;
    changes_commit(&self->changes, &stage->intake, timestamp);
    if (stage->intake.ream && !had_ream) show(self, stage->intake.ream);
    if (self->lists.count == 0) return;
    if (!stage->edits || edits_parts(stage->edits) < self->parts)
        stage->edits = show(self, edits_memrowset_new(self->parts, memory));
    edits_append(stage->edits, self->list_keys.items, self->lists.items, self->lists.count,
                 timestamp);
}

struct error *stage_try_write(struct tablet *tablet, struct stage *stage, struct position position,
                              const struct request_id *id, struct operations *operations,
                              struct write_result *result) {
    const struct tablet_definition *definition = &tablet->definition;
    bool sees_rows = stage->terms.mode == STAGE_SNAPSHOT && !stage->terms.overwrites;
    struct stager self CLEANUP(stager_release) = {
        tablet,
        stage,
        definition,
        operations,
        .judges = stage_judges(stage),
        .keeps_rows = stage_judges(stage) || stage_rows_are_final(stage, definition->schema),
        .staged = stage_view(tablet, stage),
        .live = sees_rows ? tablet_view(tablet) : view_new(),
        .tombstones = sees_rows ? tablet_tombstones(tablet) : view_new(),
        .tombstones_since = tombstones_since(definition, tablet->counters, position.timestamp),
        .changes.schema = definition->schema,
        .records = {stage, .definition = definition},
    };
    TRY(plan(&self));
    result->refusal = self.refusal;
    if (result->refusal) return NULL;

    LOCK_SCOPE(&tablet->apply_lock);
    if (stage->view != self.staged) return NULL;
    store(&self, position.timestamp);
    mutex_lock(&tablet->lock);
    stage->last_entry = position.timestamp;
    mutex_unlock(&tablet->lock);
    tablet_answer_write(tablet, position, id, operations, (struct effect){0}, result);
    return NULL;
}
