#include "storage/staging/edits.h"

#include "storage/memory/memrowset.h"
#include "storage/rowset/file_rowset.h"

enum {
    LOOK_BACK = 16, /* So that adding to a list takes a bounded time. */
    RUN_ROWS = 64,
};

/* Pruning. An edit is *valued* if it sets the table's order column. */

static struct cell order_of(struct edit edit, const struct tablet_definition *definition) {
    uint32_t column = definition->ordering.column;
    const struct field *field = column ? fields_find(edit.fields, column) : NULL;
    return field ? field_cell(field) : (struct cell){0};
}

static bool is_valued(struct edit edit, const struct tablet_definition *definition) {
    return order_of(edit, definition).state != CELL_UNSET;
}

static enum physical order_physical(const struct tablet_definition *definition) {
    return definition->schema->columns[definition->ordering.column].physical;
}

static bool leaves_tombstone(struct edit edit, const struct tablet_definition *definition) {
    return edit.type == OP_DELETE &&
           order_is_known(order_physical(definition), order_of(edit, definition));
}

/* Whether anything with a lower value is stale after it, be it applied or stale itself. */
static bool sets_bar(struct edit edit, const struct tablet_definition *definition) {
    return edit.type == OP_UPSERT ? is_valued(edit, definition)
                                  : leaves_tombstone(edit, definition);
}

static bool is_futile_after(struct edit last, struct edit edit,
                            const struct tablet_definition *definition) {
    bool both_update = last.type == OP_UPDATE && edit.type == OP_UPDATE;
    return is_valued(edit, definition) && (both_update || sets_bar(last, definition)) &&
           order_is_below(order_physical(definition), order_of(edit, definition),
                          order_of(last, definition));
}

static bool sets_immutable(struct edit edit, const struct schema *schema) {
    for (size_t i = schema->key_count; i < edit.fields.count; i++)
        if (schema->columns[edit.fields.items[i].column].immutable) return true;
    return false;
}

static bool covers(struct fields later, struct fields earlier) {
    for (size_t i = 0; i < earlier.count; i++)
        if (!fields_find(later, earlier.items[i].column)) return false;
    return true;
}

/* Among edits of its own kind at the end of the list, whose values cannot be above its own, it
 * overwrites those whose columns it sets too. An immutable cell stays as the first has set it. */
static void drop_covered(edit_list *list, struct edit edit,
                         const struct tablet_definition *definition) {
    if (sets_immutable(edit, definition->schema)) return;
    for (size_t i = list->count, seen = 0; i-- > 0 && seen < LOOK_BACK; seen++) {
        struct edit earlier = list->items[i];
        if (earlier.type != edit.type || sets_immutable(earlier, definition->schema) ||
            is_valued(earlier, definition) != is_valued(edit, definition))
            return;
        if (covers(edit.fields, earlier.fields)) VEC_ERASE(list, i, 1);
    }
}

bool edits_add(edit_list *list, struct edit edit, const struct tablet_definition *definition) {
    const struct schema *schema = definition->schema;
    if (list->count && is_futile_after(VEC_LAST(list), edit, definition)) return false;
    if (leaves_tombstone(edit, definition)) {
        while (list->count && sets_bar(VEC_LAST(list), definition)) list->count--;
    } else if (edit.type == OP_DELETE && !is_valued(edit, definition)) {
        while (list->count && !leaves_tombstone(VEC_LAST(list), definition)) list->count--;
    } else if (edit.type == OP_UPSERT && edit.fields.count == schema->column_count &&
               !definition->ordering.column && !sets_immutable(edit, schema)) {
        /* A delete still counts for the columns that may yet be added. */
        while (list->count && VEC_LAST(list).type != OP_DELETE) list->count--;
    } else if (edit.type == OP_UPSERT || edit.type == OP_UPDATE) {
        drop_covered(list, edit, definition);
    }
    VEC_PUSH(list, edit);
    return true;
}

/* The stored form */

void edits_encode(const edit_list *list, const struct schema *schema, struct buffer *out) {
    VEC_EACH (edit, list) {
        put_u8(out, (uint8_t)edit->type);
        put_varint(out, edit->fields.count);
        for (size_t i = 0; i < edit->fields.count; i++) {
            const struct field *field = &edit->fields.items[i];
            put_varint(out, schema->columns[field->column].id);
            put_varint(out, field->state == CELL_VALUE ? field->size + 1 : 0);
            if (field->state == CELL_VALUE) put_bytes(out, cell_value(field_cell(field)));
        }
    }
}

/* Whether the column could have had such a cell, now or before it was widened. */
static bool could_hold(const struct column *column, struct cell cell) {
    if (cell.state == CELL_NULL) return column->nullable;
    if (!column->width) return cell.size <= SCHEMA_MAX_CELL;
    size_t least = physical_width(column_original(column).physical);
    return cell.size == column->width ||
           (cell.size >= least && cell.size < column->width && !(cell.size & (cell.size - 1)));
}

/* Columns keep their order through alters, so the search goes on from the last. */
static struct fields fields_decode(struct reader *in, const struct schema *schema,
                                   struct arena *arena) {
    size_t stored = read_count(in, 2), count = 0, next = 0;
    struct field *fields = arena_alloc(arena, (stored + 1) * sizeof *fields);
    for (; stored > 0 && !in->overrun; stored--) {
        uint64_t id = read_varint(in), size = read_varint(in);
        struct cell cell = size ? cell_of(read_bytes(in, size - 1)) : cell_null();
        size_t index = next;
        while (index < schema->column_count && schema->columns[index].id != id) index++;
        if (index == schema->column_count) continue; /* It has been dropped. */
        const struct column *column = &schema->columns[index];
        in->overrun |= !could_hold(column, cell);
        if (in->overrun) break;
        fields[count++] = field_of(index, cell_convert_in(cell, column->physical, arena));
        next = index + 1;
    }
    return (struct fields){fields, count};
}

bool edits_decode(struct slice bytes, const struct schema *schema, struct arena *arena,
                  edit_list *list) {
    struct reader in = {.rest = bytes};
    while (in.rest.size > 0 && !in.overrun) {
        struct edit edit = {.type = read_u8(&in)};
        edit.fields = fields_decode(&in, schema, arena);
        size_t keys = schema->key_count;
        bool has_key = edit.fields.count >= keys && edit.fields.items[keys - 1].column == keys - 1;
        if (!op_is_write(edit.type) || op_plain(edit.type) != edit.type ||
            (edit.type != OP_DELETE && !has_key))
            return false;
        VEC_PUSH(list, edit);
    }
    return !in.overrun;
}

/* Their rowsets */

struct schema *edits_schema(size_t parts) {
    struct arena arena CLEANUP(arena_release) = {0};
    size_t count = EDITS_FIRST_PART + parts;
    struct column *columns = ARENA_NEW(&arena, struct column, count);
    for (uint32_t i = 0; i < count; i++)
        columns[i] = (struct column){.name = arena_format(&arena, "%u", i),
                                     .id = i,
                                     .type = TYPE_BINARY,
                                     .nullable = i > EDITS_FIRST_PART};
    struct schema *schema = NULL;
    CHECK(!schema_new(columns, count, 1, &schema));
    return schema;
}

bool holds_edits(struct rowset *rowset) {
    const struct file_rowset *file = as_file_rowset(rowset);
    if (file) return file->info.holds_edits;
    return rowset_is_in_memory(rowset) && versions_of(rowset)->holds_edits;
}

size_t edits_parts(struct rowset *rowset) {
    const struct file_rowset *file = as_file_rowset(rowset);
    if (!file) return versions_of(rowset)->schema->column_count - EDITS_FIRST_PART;
    uint32_t end = EDITS_FIRST_PART + 1;
    while (end < SCHEMA_MAX_COLUMNS && disk_rowset_column(file->disk, end)) end++;
    return end - EDITS_FIRST_PART;
}

struct rowset *edits_memrowset_new(size_t parts, struct budget *budget) {
    struct schema *schema CLEANUP(schema_unref_indirect) = edits_schema(parts);
    struct rowset *rowset = memrowset_new(schema, budget);
    versions_of(rowset)->holds_edits = true;
    return rowset;
}

static void split_list(struct slice list, struct field *row, size_t columns) {
    struct reader in = {.rest = list};
    for (size_t i = EDITS_FIRST_PART; i < columns; i++) {
        struct slice part = read_bytes(&in, MIN(in.rest.size, (size_t)SCHEMA_MAX_CELL));
        row[i] = field_of(i, part.size || i == EDITS_FIRST_PART ? cell_of(part) : cell_null());
    }
    CHECK(in.rest.size == 0);
}

void edits_append(struct rowset *memrowset, const struct slice *keys, const struct slice *lists,
                  size_t count, uint64_t birth) {
    size_t columns = versions_of(memrowset)->schema->column_count;
    struct field *fields AUTO_FREE =
        xmalloc(MIN(count, (size_t)RUN_ROWS) * columns * sizeof *fields);
    const struct field *rows[RUN_ROWS];
    for (size_t done = 0; done < count; done += RUN_ROWS) {
        size_t run = MIN(count - done, (size_t)RUN_ROWS);
        for (size_t i = 0; i < run; i++) {
            struct field *row = fields + i * columns;
            row[EDITS_KEY] = field_of(EDITS_KEY, cell_of(keys[done + i]));
            split_list(lists[done + i], row, columns);
            rows[i] = row;
        }
        memrowset_append(memrowset, keys + done, rows, run, birth);
    }
}
