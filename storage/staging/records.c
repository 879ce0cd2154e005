#include "storage/staging/records.h"

#include "base/nowait.h"
#include "storage/codec/fill.h"
#include "storage/rowset/weave.h"

enum { CHUNK_BYTES = 4 * MIB }; /* At most about so much is read before it is counted. */

void records_release(struct records *records) {
    VEC_RELEASE(&records->items);
    VEC_RELEASE(&records->edits);
    arena_release(&records->arena);
}

static struct column part_column(size_t index) {
    return (struct column){.id = (uint32_t)index,
                           .type = TYPE_BINARY,
                           .physical = PHYS_BYTES,
                           .nullable = index > EDITS_FIRST_PART};
}

size_t record_widest(struct rowset *rowset, const struct schema *schema) {
    size_t bytes = schema->column_count * sizeof(struct field);
    if (!holds_edits(rowset))
        return bytes + rowset_widest_row(rowset, schema, NULL, schema->column_count);
    for (size_t i = 0, end = EDITS_FIRST_PART + edits_parts(rowset); i < end; i++) {
        struct column column = part_column(i);
        bytes += rowset->ops->longest(rowset, &column);
    }
    return bytes + row_weight(schema);
}

/* Some records, parted by kind. */
struct chunk {
    struct weave rows, lists;
    size_t parts;
};

static void chunk_release(struct chunk *chunk) {
    weave_release(&chunk->rows);
    weave_release(&chunk->lists);
}

static void chunk_add(struct chunk *chunk, const struct record *record) {
    CHECK(record->rowset);
    bool is_list = holds_edits(record->rowset);
    if (is_list && record->rowset != chunk->lists.last_rowset) {
        size_t parts = edits_parts(record->rowset);
        chunk->parts = MAX(chunk->parts, parts);
    }
    weave_add(is_list ? &chunk->lists : &chunk->rows, record->rowset, record->row);
}

/* Keys */

struct error *records_keys(struct records *records, struct slice **out) {
    const struct schema *schema = records->definition->schema;
    struct chunk chunk CLEANUP(chunk_release) = {0};
    VEC_EACH (record, &records->items) chunk_add(&chunk, record);
    struct vector of_rows CLEANUP(vector_release), of_lists CLEANUP(vector_release);
    vector_init(&of_rows, PHYS_BYTES, false);
    vector_init(&of_lists, PHYS_BYTES, false);
    if (chunk.rows.stitches.count) {
        struct batch parts CLEANUP(batch_release);
        batch_init(&parts, schema, NULL, schema->key_count);
        for (size_t i = 0; i < schema->key_count; i++)
            TRY(weave_gather(&chunk.rows, &schema->columns[i], &parts.columns[i]));
        keys_encode(parts.columns, parts.column_count, &of_rows);
    }
    struct column key = part_column(EDITS_KEY);
    if (chunk.lists.stitches.count) TRY(weave_gather(&chunk.lists, &key, &of_lists));

    *out = arena_alloc(&records->arena, (records->items.count + 1) * sizeof **out);
    for (size_t i = 0, rows = 0; i < records->items.count; i++) {
        struct cell cell = holds_edits(records->items.items[i].rowset)
                               ? vector_cell(&of_lists, i - rows)
                               : vector_cell(&of_rows, rows++);
        (*out)[i] = arena_copy(&records->arena, cell_value(cell));
    }
    return NULL;
}

/* Reading */

/* A blind upsert has no say in the columns that were added after it. */
static size_t columns_set(const struct records *records) {
    const struct schema *schema = records->definition->schema;
    size_t count = schema->column_count;
    while (!stage_judges(records->stage) && count > schema->key_count &&
           schema->columns[count - 1].id >= records->stage->column_id_end)
        count--;
    return count;
}

/* Gives the fields of the weave's rows, end to end. */
static struct error *read_rows(struct records *records, struct weave *weave, size_t columns,
                               struct field **out) {
    struct vector cells CLEANUP(vector_release) = {0};
    size_t count = weave->stitches.count;
    struct field *fields = *out = arena_alloc(&records->arena, count * columns * sizeof *fields);
    for (size_t i = 0; i < columns; i++) {
        const struct column *column = &records->definition->schema->columns[i];
        vector_retype(&cells, column);
        TRY(weave_gather(weave, column, &cells));
        struct vector kept = cells;
        struct buffer *bytes = kept.physical == PHYS_BYTES ? &kept.bytes : &kept.values;
        uint8_t *copy = arena_alloc(&records->arena, bytes->size + 1);
        copy_bytes(copy, bytes->data, bytes->size);
        bytes->data = copy;
        for (size_t row = 0; row < count; row++)
            fields[row * columns + i] = field_of(i, vector_cell(&kept, row));
    }
    return NULL;
}

static struct error *read_parts(struct chunk *chunk, struct batch *parts) {
    *parts = (struct batch){xcalloc(chunk->parts, sizeof(struct vector)), chunk->parts, 0};
    for (size_t i = 0; i < chunk->parts; i++) {
        struct column column = part_column(EDITS_FIRST_PART + i);
        vector_retype(&parts->columns[i], &column);
        TRY(weave_gather(&chunk->lists, &column, &parts->columns[i]));
    }
    return NULL;
}

static struct slice join_parts(const struct batch *parts, size_t row, struct arena *arena) {
    size_t size = 0;
    for (size_t i = 0; i < parts->column_count; i++)
        size += vector_cell(&parts->columns[i], row).size;
    uint8_t *bytes = arena_alloc(arena, size + 1), *next = bytes;
    for (size_t i = 0; i < parts->column_count; i++) {
        struct cell part = vector_cell(&parts->columns[i], row);
        copy_bytes(next, part.data, part.size);
        next += part.size;
    }
    return slice_of(bytes, size);
}

/* Appends the fields, and a cell for each other column that `fill` gives one. */
static struct fields fill_fields(struct records *records, struct fields fields,
                                 struct cell (*fill)(struct records *records, size_t column)) {
    size_t columns = records->definition->schema->column_count, count = 0;
    struct field *out = arena_alloc(&records->arena, columns * sizeof *out);
    for (size_t i = 0, next = 0; i < columns; i++) {
        bool is_set = next < fields.count && fields.items[next].column == i;
        struct cell cell = is_set ? field_cell(&fields.items[next++]) : fill(records, i);
        if (cell.state != CELL_UNSET) out[count++] = field_of(i, cell);
    }
    return (struct fields){out, count};
}

static struct cell read_default(struct records *records, size_t column) {
    return absent_cell(&records->definition->schema->columns[column]);
}

/* An insert may have left these two out, since that is not the same as to set their defaults. */
static struct cell read_default_but_for_ordering(struct records *records, size_t column) {
    struct ordering ordering = records->definition->ordering;
    bool was_there =
        records->definition->schema->columns[column].id < records->stage->column_id_end;
    bool was_left = was_there && (column == ordering.column || column == ordering.delete_flag);
    return was_left ? (struct cell){0} : read_default(records, column);
}

/* A row that was judged to be new has had all columns, so those that it lacks were added since. */
static void complete(struct records *records, struct edit *edit) {
    if (edit->fields.count == records->definition->schema->column_count) return;
    if (edit->type == OP_UPSERT) edit->fields = fill_fields(records, edit->fields, read_default);
    if (edit->type == OP_INSERT)
        edit->fields = fill_fields(records, edit->fields, read_default_but_for_ordering);
}

static void settle_record(struct records *records, struct record *record, size_t first_edit) {
    record->first_edit = (uint32_t)first_edit;
    record->edit_count = (uint32_t)(records->edits.count - first_edit);
    for (size_t i = first_edit; i < records->edits.count; i++) {
        struct edit *edit = &records->edits.items[i];
        if (stage_judges(records->stage)) complete(records, edit);
        for (size_t field = 0; field < edit->fields.count; field++)
            records->bytes += sizeof(struct field) + edit->fields.items[field].size;
    }
}

static struct error *read_chunk(struct records *records, struct record *first, struct record *end) {
    struct chunk chunk CLEANUP(chunk_release) = {0};
    struct batch parts CLEANUP(batch_release) = {0};
    struct field *row = NULL;
    size_t columns = columns_set(records), lists = 0;
    for (struct record *record = first; record < end; record++) chunk_add(&chunk, record);
    if (chunk.rows.stitches.count) TRY(read_rows(records, &chunk.rows, columns, &row));
    if (chunk.lists.stitches.count) TRY(read_parts(&chunk, &parts));

    for (struct record *record = first; record < end; record++) {
        size_t first_edit = records->edits.count;
        if (!holds_edits(record->rowset)) {
            VEC_PUSH(&records->edits, (struct edit){OP_UPSERT, {row, columns}});
            row += columns;
        } else if (!edits_decode(join_parts(&parts, lists++, &records->arena),
                                 records->definition->schema, &records->arena, &records->edits)) {
            return error_new(ERR_CORRUPT, "a transaction's writes to a key are malformed");
        }
        settle_record(records, record, first_edit);
    }
    return NULL;
}

struct error *records_read(struct records *records, size_t most) {
    struct record *items = records->items.items;
    for (size_t first = 0, end = 0; end < records->items.count && records->bytes <= most;
         first = end) {
        size_t bytes = 0, widest = 0;
        for (; end < records->items.count && bytes < CHUNK_BYTES; end++) {
            if (end == first || items[end].rowset != items[end - 1].rowset)
                widest = record_widest(items[end].rowset, records->definition->schema);
            bytes += widest;
        }
        TRY(nowait_spend(bytes));
        TRY(read_chunk(records, items + first, items + end));
    }
    return NULL;
}

/* Replaying */

static enum op_type ignoring(enum op_type type) {
    return type == OP_INSERT   ? OP_INSERT_IGNORE
           : type == OP_UPDATE ? OP_UPDATE_IGNORE
           : type == OP_DELETE ? OP_DELETE_IGNORE
                               : OP_UPSERT_IGNORE;
}

static bool is_required(const struct column *column) {
    return !column->nullable && column->write_default.state != CELL_VALUE;
}

static struct cell lost_default(struct records *records, size_t index) {
    static const uint8_t zeros[sizeof(struct cell_space)];
    const struct column *column = &records->definition->schema->columns[index];
    if (!is_required(column)) return (struct cell){0};
    return column->read_default.state == CELL_VALUE ? column->read_default
                                                    : cell_of(slice_of(zeros, column->width));
}

static bool lacks_required(const struct schema *schema, struct fields fields) {
    for (size_t i = schema->key_count;
         fields.count < schema->column_count && i < schema->column_count; i++)
        if (is_required(&schema->columns[i]) && !fields_find(fields, i)) return true;
    return false;
}

/* A judged edit has lost the cells that it could not set, and is not judged again by later bans. */
static void replay_edit(const struct records *records, struct edit edit, struct slice key,
                        struct operations *out) {
    const struct schema *schema = records->definition->schema;
    bool sets_immutable = false;
    if (!stage_judges(records->stage) && (edit.type == OP_UPSERT || edit.type == OP_UPDATE))
        for (size_t i = schema->key_count; i < edit.fields.count; i++)
            sets_immutable |= schema->columns[edit.fields.items[i].column].immutable;
    operations_append(out, key, ignoring(edit.type), edit.fields, sets_immutable);
}

/* A write that was accepted must not fail because a default has been removed since. */
void record_replay(struct records *records, const struct record *record, struct slice key,
                   struct operations *out) {
    for (size_t i = 0; i < record->edit_count; i++) {
        struct edit edit = records->edits.items[record->first_edit + i];
        if ((edit.type == OP_UPSERT || edit.type == OP_INSERT) &&
            lacks_required(records->definition->schema, edit.fields)) {
            if (edit.type == OP_UPSERT)
                replay_edit(records, (struct edit){OP_UPDATE, edit.fields}, key, out);
            edit = (struct edit){OP_INSERT, fill_fields(records, edit.fields, lost_default)};
        }
        replay_edit(records, edit, key, out);
    }
}

/* Ranges */

static struct slice first_key(struct rowset *rowset) {
    bool has_tree = rowset_is_in_memory(rowset) && rowset_kind(rowset) != ROWSET_REAM;
    return has_tree ? versions_of(rowset)->lowest_key : rowset->keys.lower;
}

static bool lies_below(struct rowset *rowset, struct slice key) {
    if (rowset_is_in_memory(rowset)) return versions_are_below(versions_of(rowset), key);
    return slice_compare(rowset->keys.upper, key) <= 0;
}

uint32_t rowset_live_rows(struct rowset *rowset) {
    return rowset->rows - deaths_summarize(&rowset->deaths, TIMESTAMP_NEVER).count;
}

bool rowset_meets_view(struct rowset *rowset, const struct view *view) {
    VEC_EACH (each, &view->rowsets)
        if ((*each)->rows > 0 && !lies_below(rowset, first_key(*each)) &&
            !lies_below(*each, first_key(rowset)) && rowset_live_rows(*each) > 0)
            return true;
    return false;
}
