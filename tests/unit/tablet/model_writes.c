/* A write is drawn whole, numbers and all, and only then applied, since any row may refuse it. */
#include "model/sheet.h"
#include "tests/unit/tablet/model.h"

/* Drawing */

static void random_row(struct model *model, const struct model_key *key, enum op_type type,
                       struct cell *row) {
    const struct schema *schema = model->definition.schema;
    struct cell current[MODEL_MAX_COLUMNS];
    bool sets_all = chance(model, 3);
    bool repeats = chance(model, 4) && model_row(key, UINT64_MAX, schema, current);
    memcpy(row, key->cells, schema->key_count * sizeof *row);
    for (size_t i = schema->key_count; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        bool orders = i == model->definition.ordering.column;
        if (type == OP_DELETE && !orders) continue;
        bool is_needed = type != OP_UPDATE && !column->nullable && !column->write_default.state;
        if (type == OP_DELETE ? chance(model, 4)
                              : !sets_all && !is_needed && chance(model, 3) == orders)
            continue;
        if (repeats && !chance(model, 8))
            row[i] = current[i];
        else if (column->nullable && chance(model, 4))
            row[i] = cell_null();
        else
            row[i] = model_value(model, column->type, 20);
    }
    bool draws_number = schema_is_auto_incrementing(schema) && type == OP_INSERT;
    if (draws_number != chance(model, 300)) row[schema->key_count - 1] = (struct cell){0};
}

/* Gives the row the cells that another has, so that a run of them takes the fast way. */
static void imitate(struct model *model, const struct cell *other, struct cell *row) {
    const struct schema *schema = model->definition.schema;
    for (size_t i = schema->key_count; i < schema->column_count; i++)
        if (!other[i].state || !row[i].state) row[i] = other[i];
}

static struct draft *draw_rows(struct model *model, size_t count) {
    static const enum op_type ops[] = {
        OP_INSERT, OP_INSERT_IGNORE, OP_UPSERT, OP_UPSERT,        OP_UPSERT_IGNORE,
        OP_UPDATE, OP_UPDATE_IGNORE, OP_UPDATE, OP_DELETE_IGNORE, OP_DELETE,
    };
    size_t keys = model->keys.count, first = below(model, keys);
    size_t window = chance(model, 2) ? keys : 1 + below(model, 2 * count + 1);
    bool in_order = chance(model, 4), all_alike = chance(model, 3);
    bool stays_inside = all_alike && !chance(model, 4); /* As a sheet must, to be stored at once. */
    struct draft *drafts = ARENA_NEW(&model->arena, struct draft, count);
    for (size_t i = 0; i < count; i++) {
        struct draft *draft = &drafts[i];
        size_t key = (first + (in_order ? i : below(model, window))) % keys;
        for (size_t tries = 0;
             stays_inside && tries < keys && !model->keys.items[key]->in_partition; tries++)
            key = (key + 1) % keys;
        draft->type = all_alike && i ? drafts->type : ops[below(model, COUNT_OF(ops))];
        draft->row = ARENA_NEW(&model->arena, struct cell, model->definition.schema->column_count);
        random_row(model, model->keys.items[key], op_plain(draft->type), draft->row);
        if (all_alike) imitate(model, drafts->row, draft->row);
    }
    return drafts;
}

/* Whole rows with distinct keys in order, which mostly go on from the last such write. It lowers
 * *count if the keys run out. */
static struct draft *draw_sorted_rows(struct model *model, size_t *count) {
    const struct schema *schema = model->definition.schema;
    enum op_type type = (enum op_type[]){OP_INSERT, OP_UPSERT, OP_UPSERT}[below(model, 3)];
    struct draft *drafts = ARENA_NEW(&model->arena, struct draft, *count);
    size_t *next = &model->next_sorted_key, drawn = 0, spread = chance(model, 2) ? 20 : 100000;
    if (*next == model->key_count || chance(model, 5)) *next = below(model, model->key_count) / 2;
    for (bool has_nulls = chance(model, 2); drawn < *count && *next < model->key_count; ++*next) {
        const struct model_key *key = model->keys.items[*next];
        if (!key->in_partition) continue;
        struct cell *row = ARENA_NEW(&model->arena, struct cell, schema->column_count);
        for (size_t i = 0; i < schema->column_count; i++) {
            const struct column *column = &schema->columns[i];
            if (i < schema->key_count)
                row[i] = column->auto_incrementing && type == OP_INSERT ? row[i] : key->cells[i];
            else if (column->nullable && has_nulls && chance(model, 4))
                row[i] = cell_null();
            else if (type == OP_UPSERT || (!column->nullable && !column->write_default.state) ||
                     (column->id + *count) % 3)
                row[i] = model_value(model, column->type, spread);
            if (drawn && !row[i].state != !drafts->row[i].state) row[i] = drafts->row[i];
            if (row[i].size > SHEET_LONGEST_LISTED && i >= schema->key_count && spread < 100)
                row[i].size = SHEET_LONGEST_LISTED;
        }
        drafts[drawn++] = (struct draft){type, .row = row};
    }
    *count = drawn;
    return drafts;
}

/* Sets sources[i] to the table's column of the same name as the layout's. False if they clash. */
static bool match_layout(const struct schema *layout, const struct schema *table, int *sources) {
    bool fits = true;
    for (size_t i = 0; i < layout->column_count; i++) {
        const struct column *column = &layout->columns[i];
        int at = schema_find(table, slice_of_text(column->name));
        bool is_alike = at >= 0 && column_has_been(&table->columns[at], column);
        sources[i] = is_alike ? at : -1;
        fits &= is_alike;
    }
    for (const struct column *own = table->columns; own < table->columns + table->column_count;
         own++)
        fits &= own->nullable || own->write_default.state ||
                schema_find(layout, slice_of_text(own->name)) >= 0;
    return fits;
}

/* A writer that has not heard of a widening has only values of the old type. */
static struct cell as_sent(struct model *model, struct cell cell, const struct column *column) {
    bool fits = cell.state == CELL_NULL
                    ? column->nullable
                    : !cell.state || !column->width || cell.size == column->width;
    return fits ? cell : model_value(model, column->type, 20);
}

/* Also unsets the cells that the layout has no place for. */
static struct row_ops encode(struct model *model, const struct schema *layout, const int *sources,
                             struct draft *drafts, size_t count) {
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    for (struct draft *draft = drafts; draft < drafts + count; draft++) {
        struct cell sent[MODEL_MAX_COLUMNS];
        for (size_t i = 0; i < layout->column_count; i++)
            sent[i] = sources[i] < 0 ? (struct cell){0}
                                     : as_sent(model, draft->row[sources[i]], &layout->columns[i]);
        row_writer_add(&writer, layout, draft->type, sent);
        memset(draft->row, 0, model->definition.schema->column_count * sizeof *draft->row);
        for (size_t i = 0; i < layout->column_count; i++) {
            if (sources[i] < 0) continue;
            const struct column *own = &model->definition.schema->columns[sources[i]];
            bool is_narrow = own->width != layout->columns[i].width;
            draft->row[sources[i]] =
                is_narrow
                    ? model_widen(sent[i], own, ARENA_NEW(&model->arena, struct cell_space, 1))
                    : sent[i];
            model->narrow_cells_sent += is_narrow;
        }
    }
    struct row_ops ops = row_writer_ops(&writer);
    return (struct row_ops){arena_copy(&model->arena, ops.rows),
                            arena_copy(&model->arena, ops.indirect)};
}

/* False at the first row that sets a number that it should not, or the reverse. */
static bool number_rows(struct model *model, struct draft *drafts, size_t count) {
    const struct schema *schema = model->definition.schema;
    for (size_t i = 0; i < count && schema_is_auto_incrementing(schema); i++) {
        struct cell *cell = &drafts[i].row[schema->key_count - 1];
        if (op_plain(drafts[i].type) == OP_INSERT) {
            if (cell->state) return false;
            model->last_number++;
            *cell = cell_of(arena_copy(&model->arena, slice_of(&model->last_number, 8)));
        } else if (op_plain(drafts[i].type) == OP_UPSERT) {
            if (!cell->state) return false;
            model->last_number = MAX(model->last_number, (int64_t)load_u64(cell->data));
        }
    }
    return true;
}

/* Applying */

/* Gives the first immutable column that the row sets, or 0; and unsets them all. */
static uint16_t strip_immutable(const struct schema *schema, struct cell *row) {
    size_t first = 0;
    for (size_t i = schema->key_count; i < schema->column_count; i++) {
        if (!schema->columns[i].immutable || !row[i].state) continue;
        first = first ?: i;
        row[i] = (struct cell){0};
    }
    return (uint16_t)first;
}

void model_set_row(struct model *model, struct model_key *key, const struct cell *row,
                   uint64_t timestamp) {
    const struct schema *schema = model->definition.schema;
    if (key->versions.count && VEC_LAST(&key->versions).timestamp == timestamp)
        key->versions.count--;
    struct cell before[MODEL_MAX_COLUMNS];
    bool is_same = model_row(key, timestamp, schema, before) == (row != NULL);
    for (size_t i = 0; row && is_same && i < schema->column_count; i++)
        is_same = cell_equal(before[i], row[i]);
    if (!is_same) VEC_PUSH(&key->versions, (struct model_version){timestamp, schema, .row = row});
}

void model_truncate(struct model *model, uint64_t timestamp) {
    model->definition.truncation = model->definition.version;
    VEC_EACH (key, &model->keys) model_set_row(model, *key, NULL, timestamp);
    VEC_EACH (key, &model->keys) (*key)->tombstone = (struct cell){0};
}

struct row_error model_apply_row(struct model *model, struct draft draft,
                                 struct model_key *stand_in, uint64_t timestamp,
                                 uint16_t *stripped) {
    const struct schema *schema = model->definition.schema;
    enum op_type type = op_plain(draft.type);
    struct cell *row = draft.row, old[MODEL_MAX_COLUMNS];
    if (type == OP_UPDATE && !draft.lifts_bans) *stripped = strip_immutable(schema, row);
    struct ordering ordering = model->definition.ordering;
    struct cell order = ordering.column ? row[ordering.column] : (struct cell){0};
    if (type == OP_DELETE && order.state) row[ordering.column] = (struct cell){0};
    struct row_error error = row_check(schema, type, row);
    if (*stripped && draft.type == OP_UPDATE && error.fault != ROW_MISSING_VALUE)
        return (struct row_error){.fault = ROW_IMMUTABLE, .column = *stripped};
    if (error.fault) return error;

    struct model_key *key = stand_in ?: model_key(model, row);
    bool exists = model_row(key, UINT64_MAX, schema, old);
    if (!key->in_partition) return (struct row_error){.fault = ROW_WRONG_PARTITION};
    struct cell flag = ordering.delete_flag ? row[ordering.delete_flag] : (struct cell){0};
    bool is_stale = model_is_stale(model, key, exists ? old : NULL, order);
    bool is_flagged = flag.state == CELL_VALUE && flag.data[0];
    if (is_stale || is_flagged || (type == OP_DELETE && order.state)) {
        *stripped = 0;
        if (is_stale) return error;
        model->seen.flagged += is_flagged;
        model_leave_tombstone(model, key, order, timestamp);
        model_set_row(model, key, NULL, timestamp);
        return error;
    }
    if (exists && type == OP_INSERT) return (struct row_error){.fault = ROW_DUPLICATE};
    if (!exists && (type == OP_UPDATE || type == OP_DELETE))
        return (struct row_error){.fault = ROW_NOT_FOUND};
    if (exists && type == OP_UPSERT && !draft.lifts_bans) *stripped = strip_immutable(schema, row);
    if (*stripped && draft.type == OP_UPSERT)
        return (struct row_error){.fault = ROW_IMMUTABLE, .column = *stripped};

    for (size_t i = 0; i < schema->column_count; i++) {
        if (!row[i].state) row[i] = exists ? old[i] : schema->columns[i].write_default;
        if (!row[i].state) row[i] = cell_null();
    }
    model_set_row(model, key, type == OP_DELETE ? NULL : row, timestamp);
    return error;
}

static struct write_result apply_rows(struct model *model, struct model_transaction *transaction,
                                      const struct draft *drafts, size_t count,
                                      uint64_t timestamp) {
    struct write_result result = {.timestamp = timestamp,
                                  .errors = ARENA_NEW(&model->arena, struct row_error, count)};
    for (uint32_t i = 0; i < count; i++) {
        enum op_type type = drafts[i].type;
        uint16_t stripped = 0;
        struct row_error error =
            transaction ? model_stage_row(model, transaction, drafts[i], &stripped)
                        : model_apply_row(model, drafts[i], NULL, timestamp, &stripped);
        bool is_ignored = type != op_plain(type) &&
                          (error.fault == ROW_DUPLICATE || error.fault == ROW_NOT_FOUND);
        error.row = i;
        result.succeeded[type] += !error.fault;
        result.ignored[type] += is_ignored || (stripped && !error.fault);
        if (error.fault && !is_ignored) result.errors[result.error_count++] = error;
    }
    return result;
}

struct model_write model_write(struct model *model, uint64_t timestamp) {
    struct model_write write = {.table = model->definition.schema};
    struct model_transaction *transaction = model_draw_writer(model, &write);
    bool is_sorted = chance(model, transaction ? 2 : 6);
    size_t count = is_sorted ? 50 + below(model, chance(model, 6) ? 2000 : 100)
                             : below(model, chance(model, 6) ? model->key_count : 30);
    size_t age = chance(model, 6) && model->schemas.count > 1;
    write.layout = model->schemas.items[model->schemas.count - 1 - age];
    struct draft *drafts = is_sorted ? draw_sorted_rows(model, &count) : draw_rows(model, count);
    int sources[MODEL_MAX_COLUMNS] = {0};
    bool fits = match_layout(write.layout, write.table, sources);
    write.ops = encode(model, write.layout, sources, drafts, count);
    if (write.refusal) return write;
    if (!fits)
        write.refusal = ERR_MISMATCH;
    else if (!number_rows(model, drafts, count))
        write.refusal = ERR_INVALID;
    else
        write.result = apply_rows(model, transaction, drafts, count, timestamp);
    return write;
}
