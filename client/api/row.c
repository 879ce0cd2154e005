#include "client/api/row.h"

puku_row *puku_row_new(puku_table *table) {
    size_t count = table->schema->column_count;
    return NEW(puku_row, .table = table_ref(table), .schema = table->schema,
               .cells = xcalloc(count, sizeof(struct cell)),
               .slots = xcalloc(count, sizeof(struct row_slot)));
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
    if (target->physical == PHYS_BYTES && cell->state == CELL_VALUE) {
        slot->string.size = 0;
        put_bytes(&slot->string, cell_value(*cell));
        cell->data = slot->string.data;
    }
    return true;
}

bool puku_row_set_null(puku_row *row, size_t column) {
    return puku_row_set(row, column, puku_null());
}

bool puku_row_set_bool(puku_row *row, size_t column, bool value) {
    return puku_row_set(row, column, puku_bool(value));
}

bool puku_row_set_int(puku_row *row, size_t column, int64_t value) {
    return puku_row_set(row, column, puku_int(value));
}

bool puku_row_set_double(puku_row *row, size_t column, double value) {
    return puku_row_set(row, column, puku_double(value));
}

bool puku_row_set_decimal(puku_row *row, size_t column, int64_t unscaled, int scale) {
    return puku_row_set(row, column, puku_decimal(unscaled, scale));
}

bool puku_row_set_string(puku_row *row, size_t column, const char *text) {
    return puku_row_set(row, column, puku_string(text));
}

bool puku_row_set_bytes(puku_row *row, size_t column, const void *data, size_t size) {
    return puku_row_set(row, column, puku_bytes(data, size));
}
