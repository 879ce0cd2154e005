/* The operations of a sheet, made without a look at any cell but the keys'. That is possible if
 * each row makes a whole version and has no fault of its own, which can be told from the columns.
 */
#include "storage/write/operations.h"

bool absence_matters(const struct ordering *ordering, const struct column *column, size_t index) {
    return ordering && index > 0 &&
           (index == ordering->column ||
            (index == ordering->delete_flag && cell_is_true(column->write_default)));
}

/* Gives NULL if the rows would not be whole, or some could fail row_check, or cells have to be
 * converted one by one. */
static struct sheet_column *match_columns(const struct sheet *sheet, const struct schema *schema,
                                          struct operations *out) {
    bool inserts = op_plain(sheet->type) == OP_INSERT;
    struct sheet_column *columns =
        ARENA_NEW(&out->arena, struct sheet_column, schema->column_count);
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        int source = schema_find(sheet->layout, slice_of_text(column->name));
        bool is_set = source >= 0 && sheet->columns[source].is_set;
        if (!inserts && (!is_set || (column->immutable && i >= schema->key_count))) return NULL;
        if (!is_set && absence_matters(out->ordering, column, i)) return NULL;
        if (column->auto_incrementing) {
            if (is_set || out->last_number > INT64_MAX - ROW_OPS_MAX_ROWS) return NULL;
            columns[i] = sheet_column_counting(out->last_number + 1);
        } else if (is_set) {
            columns[i] = sheet->columns[source];
            if (!sheet_column_widen(&columns[i], column->physical)) return NULL;
        } else if (column->nullable || column->write_default.state == CELL_VALUE) {
            columns[i] =
                sheet_column_repeating(column->physical, column->write_default, &out->arena);
        } else {
            return NULL;
        }
    }
    return columns;
}

static bool keys_surely_fit(const struct sheet_column *columns, const struct schema *schema,
                            size_t rows) {
    size_t longest = 0; /* Escaping may double a string. */
    for (size_t i = 0; i < schema->key_count; i++)
        longest += schema->columns[i].width ?: 2 * columns[i].longest + 2;
    return longest <= SCHEMA_MAX_KEY && rows * longest <= GIB;
}

static struct slice key_at(const struct buffer *keys, const uint32_t *offsets, size_t row) {
    return slice_of(keys->data + offsets[row], offsets[row + 1] - offsets[row]);
}

/* Uses keys and offsets as scratch. */
static bool all_in_partition(const struct tablet_spec *spec, const struct sheet_column *columns,
                             size_t rows, struct buffer *keys, uint32_t *offsets) {
    for (size_t i = 0; i < spec->partitioning.hash_count; i++) {
        const struct hash_dimension *hash = &spec->partitioning.hashes[i];
        sheet_encode_keys(columns, hash->columns, rows, keys, offsets);
        for (size_t row = 0; row < rows; row++)
            if (hash_bucket(hash, key_at(keys, offsets, row)) != spec->partition.buckets[i])
                return false;
    }
    struct key_range range = spec->partition.range;
    if (!range.lower.size && !range.upper.size) return true;
    sheet_encode_keys(columns, spec->partitioning.range, rows, keys, offsets);
    for (size_t row = 0; row < rows; row++)
        if (!key_range_contains(range, key_at(keys, offsets, row))) return false;
    return true;
}

static bool keys_ascend(const struct sorted_sheet *sheet) {
    for (size_t row = 1; row < sheet->count; row++)
        if (key_order(sorted_sheet_key(sheet, row - 1), sorted_sheet_key(sheet, row)) >= 0)
            return false;
    return true;
}

static void list_rows(struct operations *out, const uint32_t *offsets, size_t rows) {
    VEC_RESERVE(&out->all, rows);
    VEC_RESERVE(&out->sorted, rows);
    for (uint32_t row = 0; row < rows; row++) {
        struct slice key = key_at(&out->keys, offsets, row);
        out->all.items[row] = (struct operation){.key_offset = offsets[row],
                                                 .key_size = (uint16_t)key.size,
                                                 .type = (uint8_t)out->sheet_type};
        out->sorted.items[row] = (struct ranked){key_head(key), row};
    }
    out->all.count = out->sorted.count = rows;
}

void operations_list(struct operations *operations) {
    if (operations->all.count == 0)
        list_rows(operations, operations->sorted_sheet.key_offsets, operations->sorted_sheet.count);
}

bool operations_take_sheet(const struct tablet_spec *spec, const struct schema *schema,
                           const struct sheet *sheet, struct operations *out) {
    size_t rows = sheet->row_count;
    const struct sheet_column *columns = match_columns(sheet, schema, out);
    if (!columns || !keys_surely_fit(columns, schema, rows)) return false;
    uint32_t *offsets = arena_alloc(&out->arena, (rows + 1) * sizeof *offsets);
    if (!all_in_partition(spec, columns, rows, &out->keys, offsets)) {
        out->keys.size = 0;
        return false;
    }

    uint32_t *key_indexes = ARENA_NEW(&out->arena, uint32_t, schema->key_count);
    for (uint32_t i = 0; i < schema->key_count; i++) key_indexes[i] = i;
    sheet_encode_keys(columns, (struct key_columns){key_indexes, schema->key_count}, rows,
                      &out->keys, offsets);
    out->columns = columns;
    out->sheet_type = sheet->type;
    struct sorted_sheet all = {columns, rows, out->keys.data, offsets};
    if (rows >= REAM_FEWEST_ROWS && keys_ascend(&all))
        out->sorted_sheet = all;
    else
        list_rows(out, offsets, rows);
    if (schema_is_auto_incrementing(schema)) out->last_number += (int64_t)rows;
    return true;
}
