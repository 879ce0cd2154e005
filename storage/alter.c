/* Alters. Rowsets name their columns by id and show the read default for one that they lack, so an
 * alter rewrites nothing. If it adds or drops a column, or changes how one is held, the rowsets in
 * memory are frozen as they are, and new ones take the versions that follow. */
#include <inttypes.h>

#include "model/widening.h"
#include "storage/state.h"

struct error *tablet_definition_init(struct tablet_definition *out, struct slice name,
                                     struct slice schema, uint64_t history_us) {
    *out = (struct tablet_definition){.history_us = history_us};
    TRY(name_check("table name", name));
    copy_bytes(out->table_name, name.data, name.size);
    TRY(schema_decode(&(struct reader){.rest = schema}, &out->schema));
    return schema_check_table(out->schema);
}

struct tablet_definition tablet_definition_copy(const struct tablet_definition *definition) {
    schema_ref(definition->schema);
    return *definition;
}

void tablet_definition_release(struct tablet_definition *definition) {
    schema_unref(definition->schema);
    definition->schema = NULL;
}

bool has_column_beyond(const struct schema *schema, const struct schema *other) {
    for (size_t i = 0; schema != other && i < schema->column_count; i++)
        if (schema_find_id(other, schema->columns[i].id) < 0) return true;
    return false;
}

struct error *check_column_remains(const struct schema *current, const struct column *column) {
    int index = schema_find_id(current, column->id);
    if (index < 0) return error_new(ERR_MISMATCH, "column \"%s\" has been dropped", column->name);
    if (column_widens_to(&current->columns[index], column)) return NULL;
    return error_new(ERR_BUSY, "column \"%s\" has just been widened; try again", column->name);
}

static bool have_same_columns(const struct schema *a, const struct schema *b) {
    if (a->column_count != b->column_count) return false;
    for (size_t i = 0; i < a->column_count; i++)
        if (a->columns[i].id != b->columns[i].id ||
            !columns_are_held_alike(&a->columns[i], &b->columns[i]))
            return false;
    return true;
}

/* Whether what was stored for one column can be read as the other. */
static bool can_become(const struct column *before, const struct column *after) {
    struct column original = column_original(before);
    return before->id == after->id && before->auto_incrementing == after->auto_incrementing &&
           column_has_been(after, before) && column_has_been(after, &original);
}

/* A replica may have been created with a later schema than it is given first. */
static struct error *check_key(const struct schema *old, const struct schema *schema) {
    bool is_same = schema->key_count == old->key_count;
    for (size_t i = 0; is_same && i < old->key_count; i++) {
        struct column original = column_original(&old->columns[i]);
        is_same = can_become(&original, &schema->columns[i]);
    }
    return is_same ? NULL : error_new(ERR_INVALID, "the primary key cannot change");
}

static struct error *check_column(const struct tablet *tablet, const struct column *column) {
    const struct schema *old = tablet->definition.schema;
    int index = schema_find_id(old, column->id);
    if (index >= 0) {
        const struct column *before = &old->columns[index];
        struct cell_space space;
        if (can_become(before, column) &&
            cell_equal(cell_convert(absent_cell(before), column->physical, &space),
                       absent_cell(column)))
            return NULL;
        return error_new(
            ERR_INVALID,
            "the type of column \"%s\" can only widen, and its read default cannot change",
            column->name);
    }
    if (column->id < tablet->counters.column_id_end)
        return error_new(ERR_INVALID, "new column \"%s\" cannot have the old id %" PRIu32,
                         column->name, column->id);
    if (!column->nullable && column->read_default.state != CELL_VALUE)
        return error_new(ERR_INVALID, "new column \"%s\" must be nullable or have a default",
                         column->name);
    return NULL;
}

/* Every replica must come to the same verdict, and at version 0 they agree only on the key. */
static struct error *check_successor(const struct tablet *tablet, const struct schema *schema) {
    TRY(check_key(tablet->definition.schema, schema));
    if (tablet->definition.version == 0) return NULL;
    for (size_t i = 0; i < schema->column_count; i++)
        TRY(check_column(tablet, &schema->columns[i]));
    return NULL;
}

/* By id, which is RESERVED_COLUMN_ID if there is none. */
static uint32_t order_column(const struct tablet_definition *definition) {
    uint32_t index = definition->ordering.column;
    return index ? definition->schema->columns[index].id : RESERVED_COLUMN_ID;
}

static void take_definition(struct tablet *tablet, struct position position,
                            const struct tablet_definition *definition) {
    struct tablet_definition replaced CLEANUP(tablet_definition_release) = tablet->definition;
    struct schema *schema = schemas_share(&tablet->store->schemas, schema_ref(definition->schema));
    bool keeps_rowsets = replaced.version > 0 && have_same_columns(replaced.schema, schema);
    bool truncates = definition->truncation > replaced.version;

    LOCK_SCOPE(&tablet->apply_lock);
    if (truncates) view_kill_rows(tablet->view, position.timestamp);
    struct view *before = tablet->view;
    struct view *view = keeps_rowsets ? view_ref(before) : tablet_start_rowsets(tablet, schema);
    bool has_drop = has_column_beyond(tablet->manifest.definition.schema, schema);
    uint64_t *id_end = &tablet->counters.column_id_end;
    for (size_t i = 0; i < schema->column_count; i++)
        *id_end = MAX(*id_end, (uint64_t)schema->columns[i].id + 1);

    tablet_age_retries(tablet, position);
    mutex_lock(&tablet->lock);
    /* A longer lifetime revives no tombstone, and those of one column say nothing of another. */
    tablet->counters.first_tombstone =
        order_column(&replaced) == order_column(definition)
            ? tombstones_since(&replaced, tablet->counters, position.timestamp)
            : position.timestamp;
    tablet_publish(tablet, position);
    if (truncates) tablet_note_truncation(tablet, position.timestamp);
    /* A longer history starts here: what the shorter one let go may be gone on some replicas. */
    if (replaced.version > 0) tablet->least_horizon = tablet_horizon(tablet);
    tablet->definition = *definition;
    tablet->definition.schema = schema;
    shapes_note(&tablet->shapes, &replaced, &tablet->definition, position.timestamp);
    stages_follow_alter(tablet, &replaced, !keeps_rowsets);
    tablet->view = view;
    tablet->has_unflushed_drop = has_drop;
    mutex_unlock(&tablet->lock);
    view_unref(before);
}

struct error *tablet_alter(struct tablet *tablet, struct position position,
                           const struct tablet_definition *definition) {
    bool is_newer = definition->version > tablet->definition.version && !tablet->sealed;
    struct error *err = is_newer ? check_successor(tablet, definition->schema) : NULL;
    if (is_newer && !err && tablet->staging.prepared)
        err = error_new(ERR_BUSY, "a transaction is being committed to the tablet");
    if (is_newer && !err)
        take_definition(tablet, position, definition);
    else
        tablet_advance(tablet, position);
    return error_wrap(err, "version %" PRIu32 " of table \"%s\" cannot follow version %" PRIu32,
                      definition->version, definition->table_name, tablet->definition.version);
}
