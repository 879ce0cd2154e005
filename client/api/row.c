/* row.c: puku_row_set decides what a column takes. The typed setters run for every cell of a
 * stream, so they first look for the usual case, where there is nothing to convert or to explain.
 */
#include "client/api/row.h"

static struct row_slot slot_for(const struct column *column) {
    struct row_slot slot = {.numbers = {.lowest = 1, .highest = 0}};
    if (column_is_exact(column)) slot.numbers = column_exact_range(column);
    if (column->physical == PHYS_BYTES) slot.ascii_limit = SCHEMA_MAX_CELL + 1;
    if (column->type == TYPE_VARCHAR) slot.ascii_limit = (size_t)column->length + 1;
    return slot;
}

puku_row *puku_row_new(puku_table *table) {
    size_t count = table->schema->column_count;
    struct row_slot *slots = xcalloc(count, sizeof *slots);
    for (size_t i = 0; i < count; i++) slots[i] = slot_for(&table->schema->columns[i]);
    return NEW(puku_row, .table = table_ref(table), .schema = table->schema,
               .cells = xcalloc(count, sizeof(struct cell)), .slots = slots);
}

void puku_row_free(puku_row *row) {
    if (!row) return;
    for (size_t i = 0; i < row->schema->column_count; i++) buffer_release(&row->slots[i].string);
    free(row->slots);
    free(row->cells);
    puku_error_free(row->mistake);
    puku_table_close(row->table);
    free(row);
}

void puku_row_clear(puku_row *row) {
    memset(row->cells, 0, row->schema->column_count * sizeof *row->cells);
    if (LIKELY(!row->mistake)) return;
    puku_error_free(row->mistake);
    row->mistake = NULL;
}

const puku_error *puku_row_error(const puku_row *row) {
    return row->mistake;
}

static bool refuse(puku_row *row, struct error *err) {
    if (!row->mistake) row->mistake = error_publish_copy(err);
    error_free(err);
    return false;
}

static bool keep_string(puku_row *row, size_t column, struct slice bytes) {
    struct buffer *string = &row->slots[column].string;
    string->size = 0;
    put_bytes(string, bytes);
    row->cells[column] = cell_of(buffer_slice(string));
    return true;
}

bool puku_row_set(puku_row *row, size_t column, puku_value value) {
    if (UNLIKELY(column >= row->schema->column_count))
        return refuse(row, error_new(ERR_INVALID, "table \"%s\" has no column at index %zd",
                                     puku_table_name(row->table), (ssize_t)column));
    const struct column *target = &row->schema->columns[column];
    struct row_slot *slot = &row->slots[column];
    struct cell *cell = &row->cells[column];
    struct error *err = value_import(target, value, &slot->fixed, cell);
    if (UNLIKELY(err)) {
        *cell = (struct cell){0};
        return refuse(row, err);
    }
    if (target->physical != PHYS_BYTES || cell->state != CELL_VALUE) return true;
    return keep_string(row, column, cell_value(*cell));
}

static inline bool keep_number(puku_row *row, size_t column, __int128 bits) {
    struct value_room *room = &row->slots[column].fixed;
    value_room_set(room, bits);
    row->cells[column] = cell_of(slice_of(room->bytes, row->schema->columns[column].width));
    return true;
}

static inline bool takes_number(const puku_row *row, size_t column, int64_t number, int scale) {
    if (column >= row->schema->column_count) return false;
    const struct exact_range *range = &row->slots[column].numbers;
    return scale == range->scale && number >= range->lowest && number <= range->highest;
}

static inline bool is_ascii(struct slice text) {
    uint64_t bits = 0;
    size_t i = 0;
    for (; i + 8 <= text.size; i += 8) bits |= load_u64(text.data + i);
    for (; i < text.size; i++) bits |= text.data[i];
    return (bits & 0x8080808080808080) == 0;
}

bool puku_row_set_null(puku_row *row, size_t column) {
    return puku_row_set(row, column, puku_null());
}

bool puku_row_set_bool(puku_row *row, size_t column, bool value) {
    return puku_row_set(row, column, puku_bool(value));
}

bool puku_row_set_int(puku_row *row, size_t column, int64_t value) {
    if (LIKELY(takes_number(row, column, value, 0))) return keep_number(row, column, value);
    return puku_row_set(row, column, puku_int(value));
}

bool puku_row_set_double(puku_row *row, size_t column, double value) {
    if (column < row->schema->column_count && row->schema->columns[column].type == TYPE_DOUBLE)
        return keep_number(row, column, load_u64(&value));
    return puku_row_set(row, column, puku_double(value));
}

bool puku_row_set_decimal(puku_row *row, size_t column, int64_t unscaled, int scale) {
    if (scale != 0 && takes_number(row, column, unscaled, scale))
        return keep_number(row, column, unscaled);
    return puku_row_set(row, column, puku_decimal(unscaled, scale));
}

bool puku_row_set_string(puku_row *row, size_t column, const char *text) {
    return text ? puku_row_set_bytes(row, column, text, strlen(text))
                : puku_row_set_null(row, column);
}

bool puku_row_set_bytes(puku_row *row, size_t column, const void *data, size_t size) {
    struct slice bytes = slice_of(data, size);
    if (column < row->schema->column_count && size < row->slots[column].ascii_limit &&
        is_ascii(bytes))
        return keep_string(row, column, bytes);
    return puku_row_set(row, column, puku_bytes(data, size));
}
