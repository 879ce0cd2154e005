#include "model/row_ops.h"

#include <ctype.h>

#include "base/bitmap.h"
#include "model/offering.h"

/* For its place in an index and its timestamps, or for its error. */
enum { STORED_ROW_OVERHEAD = 64 };

enum op_type op_plain(enum op_type type) {
    switch (type) {
    case OP_INSERT_IGNORE: return OP_INSERT;
    case OP_UPDATE_IGNORE: return OP_UPDATE;
    case OP_DELETE_IGNORE: return OP_DELETE;
    case OP_UPSERT_IGNORE: return OP_UPSERT;
    default: return type;
    }
}

bool op_is_write(enum op_type type) {
    type = op_plain(type);
    return type == OP_INSERT || type == OP_UPDATE || type == OP_DELETE || type == OP_UPSERT;
}

/* The common widths as single moves; memcpy of an unknown size is a call. */
static inline void copy_value(uint8_t *to, const uint8_t *from, size_t width) {
    if (width == 8)
        store_u64(to, load_u64(from));
    else if (width == 4)
        store_u32(to, load_u32(from));
    else
        memcpy(to, from, width);
}

void row_writer_add(struct row_writer *writer, const struct schema *schema, enum op_type type,
                    const struct cell *row) {
    size_t count = schema->column_count;
    size_t bitmaps = bitmap_size(count) * (schema->has_nullable ? 2 : 1);
    uint8_t *start = buffer_reserve(&writer->rows, 1 + bitmaps + count * STRING_CELL_SIZE);
    uint8_t *set = start + 1, *nulls = set + bitmap_size(count), *at = set + bitmaps;
    *start = (uint8_t)type;
    memset(set, 0, bitmaps);
    for (size_t i = 0; i < count; i++) {
        if (row[i].state == CELL_UNSET) continue;
        bitmap_set(set, i);
        size_t width = schema->columns[i].width;
        if (row[i].state == CELL_NULL) {
            CHECK(schema->has_nullable);
            bitmap_set(nulls, i);
        } else if (width) {
            copy_value(at, row[i].data, width);
            at += width;
        } else {
            store_u64(at, writer->indirect.size);
            store_u64(at + 8, row[i].size);
            put_bytes(&writer->indirect, cell_value(row[i]));
            at += STRING_CELL_SIZE;
        }
    }
    writer->rows.size += (size_t)(at - start);
}

struct row_ops row_writer_ops(const struct row_writer *writer) {
    return (struct row_ops){buffer_slice(&writer->rows), buffer_slice(&writer->indirect)};
}

void row_writer_release(struct row_writer *writer) {
    buffer_release(&writer->rows);
    buffer_release(&writer->indirect);
}

/* What the cursor needs to know of one of the layout's columns. */
struct row_field {
    uint16_t target; /* Its index in the table. */
    uint8_t size;    /* In a record. */
    enum { FIELD_FIXED, FIELD_BOOL, FIELD_STRING } kind : 8;
};

static bool needs_value(const struct column *column) {
    return !column->nullable && column->write_default.state == CELL_UNSET;
}

/* Kudu's clients know an unknown column's error by how it begins. */
static struct error *match_column(const struct schema *table, const struct column *column,
                                  size_t *index) {
    struct error *err = schema_match(table, column, index);
    if (!err || schema_find(table, slice_of_text(column->name)) >= 0) return err;
    return error_wrap(err, "Client provided column %s %s %s not present in tablet", column->name,
                      column_type_format(column).text, column->nullable ? "NULLABLE" : "NOT NULL");
}

struct error *row_cursor_open(struct row_cursor *cursor, const struct schema *layout,
                              const struct schema *table, struct row_ops ops) {
    *cursor =
        (struct row_cursor){.in = {.rest = ops.rows},
                            .indirect = ops.indirect,
                            .layout = layout,
                            .table = table,
                            .fields = xcalloc(layout->column_count, sizeof(struct row_field))};
    for (size_t i = 0; i < layout->column_count; i++) {
        const struct column *column = &layout->columns[i];
        size_t target = i;
        if (layout != table) TRY(match_column(table, column, &target));
        struct row_field *field = &cursor->fields[i];
        *field = (struct row_field){(uint16_t)target, (uint8_t)column->width, FIELD_FIXED};
        if (column->type == TYPE_BOOL) field->kind = FIELD_BOOL;
        if (!column->width)
            *field = (struct row_field){field->target, STRING_CELL_SIZE, FIELD_STRING};
    }
    for (size_t i = 0; layout->column_count < table->column_count && i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        if (needs_value(column) && schema_find(layout, slice_of_text(column->name)) < 0)
            return error_new(ERR_MISMATCH, "the request lacks the required column \"%s\"",
                             column->name);
    }
    return NULL;
}

static inline struct cell read_cell(struct reader *in, struct slice indirect,
                                    struct row_field field) {
    static const uint8_t booleans[2] = {0, 1};
    struct slice bytes = read_bytes(in, field.size);
    if (field.kind == FIELD_FIXED || bytes.size == 0) return cell_of(bytes);
    if (field.kind == FIELD_BOOL) return cell_of(slice_of(&booleans[bytes.data[0] != 0], 1));
    uint64_t offset = load_u64(bytes.data), size = load_u64(bytes.data + 8);
    in->overrun |= offset > indirect.size || size > indirect.size - offset || size > UINT32_MAX;
    return cell_of(in->overrun || size == 0 ? slice_of("", 0)
                                            : slice_of(indirect.data + offset, size));
}

struct error *row_cursor_next(struct row_cursor *cursor, enum op_type *type, struct cell *row) {
    struct reader in = cursor->in; /* A copy, which the compiler can keep in registers. */
    size_t count = cursor->layout->column_count, index = cursor->index++;
    uint8_t number = read_u8(&in);
    struct slice set = read_bytes(&in, bitmap_size(count));
    struct slice nulls = read_bytes(&in, cursor->layout->has_nullable ? set.size : 0);
    if (number < OP_INSERT || (number >= OP_TYPE_LIMIT && !op_is_offering(number)))
        return error_new(ERR_INVALID, "row %zu has the unknown operation type %u", index, number);
    *type = (enum op_type)number;

    memset(row, 0, cursor->table->column_count * sizeof *row);
    for (size_t byte = 0; byte < set.size && !in.overrun; byte++) {
        unsigned null_bits = nulls.size ? nulls.data[byte] : 0;
        for (unsigned bits = set.data[byte]; bits; bits &= bits - 1) {
            unsigned bit = (unsigned)__builtin_ctz(bits);
            if (byte * 8 + bit >= count) break;
            struct row_field field = cursor->fields[byte * 8 + bit];
            bool is_null = (null_bits >> bit) & 1;
            row[field.target] = is_null ? cell_null() : read_cell(&in, cursor->indirect, field);
        }
    }
    cursor->in = in;
    if (in.overrun)
        return error_new(ERR_INVALID, "row %zu is cut short, or points outside the indirect data",
                         index);
    return NULL;
}

bool row_cursor_gives_narrow_cells(const struct row_cursor *cursor) {
    for (size_t i = 0; cursor->table->has_widened && i < cursor->layout->column_count; i++)
        if (cursor->layout->columns[i].width !=
            cursor->table->columns[cursor->fields[i].target].width)
            return true;
    return false;
}

void row_cursor_release(struct row_cursor *cursor) {
    free(cursor->fields);
    cursor->fields = NULL;
}

struct error *row_ops_tally(const struct schema *layout, struct row_ops ops,
                            struct row_tally *out) {
    struct row_cursor cursor CLEANUP(row_cursor_release);
    TRY(row_cursor_open(&cursor, layout, layout, ops));
    size_t *strings AUTO_FREE = xcalloc(layout->column_count, sizeof *strings), string_count = 0;
    for (size_t i = 0; i < layout->column_count; i++)
        if (!layout->columns[i].width) strings[string_count++] = i;
    struct cell *row AUTO_FREE = xcalloc(layout->column_count, sizeof *row);
    for (*out = (struct row_tally){0}; !row_cursor_done(&cursor); out->count++) {
        if (out->count == ROW_OPS_MAX_ROWS)
            return error_new(ERR_INVALID, "a request may hold at most %d rows", ROW_OPS_MAX_ROWS);
        enum op_type type;
        TRY(row_cursor_next(&cursor, &type, row));
        for (size_t i = 0; i < string_count; i++) out->string_bytes += row[strings[i]].size;
    }
    return NULL;
}

uint64_t row_weight(const struct schema *table) {
    uint64_t bytes = STORED_ROW_OVERHEAD;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        uint32_t default_size = MAX(column->read_default.size, column->write_default.size);
        bytes += column->width ?: STRING_CELL_SIZE + default_size;
    }
    return bytes;
}

static struct row_error fault_at(enum row_fault fault, size_t column) {
    return (struct row_error){.fault = (uint16_t)fault, .column = (uint16_t)column};
}

/* The size that key_encode would give, without building the key. */
static size_t key_size(const struct schema *table, const struct cell *row) {
    size_t size = 0;
    for (size_t i = 0; i < table->key_count; i++) {
        size += row[i].size;
        if (table->columns[i].width || i + 1 == table->key_count) continue;
        size += 2;
        for (size_t at = 0; at < row[i].size; at++) size += row[i].data[at] == 0;
    }
    return size;
}

struct row_error row_check(const struct schema *table, enum op_type type, const struct cell *row) {
    type = op_plain(type);
    bool makes_row = type == OP_INSERT || type == OP_UPSERT;
    size_t key_bytes = 0, set_count = 0;
    for (size_t i = 0; i < table->key_count; i++) {
        if (row[i].state == CELL_UNSET) return fault_at(ROW_MISSING_VALUE, i);
        if (row[i].state == CELL_NULL) return fault_at(ROW_NULL_VALUE, i);
        key_bytes += row[i].size;
    }
    for (size_t i = table->key_count; i < table->column_count; i++) {
        if (row[i].state == CELL_UNSET) {
            if (makes_row && needs_value(&table->columns[i])) return fault_at(ROW_MISSING_VALUE, i);
            continue;
        }
        set_count++;
        if (type == OP_DELETE) return fault_at(ROW_DELETE_SETS_VALUE, i);
        if (row[i].size > SCHEMA_MAX_CELL) return fault_at(ROW_CELL_TOO_BIG, i);
        if (row[i].state == CELL_NULL && !table->columns[i].nullable)
            return fault_at(ROW_NULL_VALUE, i);
    }
    if (type == OP_UPDATE && set_count == 0) return fault_at(ROW_NOTHING_TO_UPDATE, 0);
    if (2 * (key_bytes + table->key_count) > SCHEMA_MAX_KEY &&
        key_size(table, row) > SCHEMA_MAX_KEY)
        return fault_at(ROW_KEY_TOO_BIG, 0);
    return fault_at(ROW_OK, 0);
}

/* Kudu's clients know these two errors by how they begin. */

static struct error *explain_immutable(const struct schema *table, size_t index) {
    static const char opening[] = "UPDATE not allowed for immutable column";
    if (index >= table->column_count)
        return error_new(ERR_IMMUTABLE, "%s, which has been dropped since", opening);
    const struct column *column = &table->columns[index];
    return error_new(ERR_IMMUTABLE, "%s: %s %s %s IMMUTABLE", opening, column->name,
                     column_type_format(column).text, column->nullable ? "NULLABLE" : "NOT NULL");
}

static struct error *explain_empty_update(const struct schema *table) {
    struct buffer key CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < table->key_count; i++) {
        struct type_text type = column_type_format(&table->columns[i]);
        for (char *letter = type.text; *letter; letter++) *letter = (char)tolower(*letter);
        buffer_format(&key, "%s%s %s=<redacted>", i ? ", " : "", type.text, table->columns[i].name);
    }
    return error_new(ERR_INVALID,
                     "No fields updated, key is: (%.*s): the update sets no column that can change",
                     (int)key.size, (const char *)key.data);
}

struct error *row_error_explain(const struct schema *table, struct row_error error) {
    const char *name =
        error.column < table->column_count ? table->columns[error.column].name : "(dropped)";
    switch ((enum row_fault)error.fault) {
    case ROW_DUPLICATE: return error_new(ERR_EXISTS, "key already present");
    case ROW_NOT_FOUND: return error_new(ERR_NOT_FOUND, "key not found");
    case ROW_WRONG_PARTITION:
        return error_new(ERR_NOT_FOUND, "row is not in this tablet's partition");
    case ROW_MISSING_VALUE:
        return error_new(ERR_INVALID, "no value for required column \"%s\"", name);
    case ROW_NULL_VALUE: return error_new(ERR_INVALID, "column \"%s\" may not be NULL", name);
    case ROW_CELL_TOO_BIG:
        return error_new(ERR_INVALID, "value too large for column \"%s\": the limit is %d bytes",
                         name, SCHEMA_MAX_CELL);
    case ROW_KEY_TOO_BIG:
        return error_new(ERR_INVALID, "encoded primary key too large: the limit is %d bytes",
                         SCHEMA_MAX_KEY);
    case ROW_NOTHING_TO_UPDATE: return explain_empty_update(table);
    case ROW_IMMUTABLE: return explain_immutable(table, error.column);
    case ROW_DELETE_SETS_VALUE:
        return error_new(ERR_INVALID, "delete sets column \"%s\", which is not in the key", name);
    case ROW_NOT_BLIND:
        return error_new(ERR_INVALID, "a blind transaction cannot tell whether a key is present: "
                                      "use an upsert, or the operation's IGNORE form");
    case ROW_OK:
    case ROW_FAULT_LIMIT: break;
    }
    return error_new(ERR_INVALID, "row failed with the unknown fault %u", error.fault);
}
