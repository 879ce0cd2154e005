#include "storage/write/operations.h"

#include <inttypes.h>

#include "model/offering.h"

enum { MISSES_PER_LESSON = 16 };

struct decoder {
    const struct tablet_spec *spec;
    const struct schema *schema;
    struct partitioning partitioning; /* Less the parts that cannot put a row elsewhere. */
    bool is_numbered, has_immutable;
    bool widens; /* The writer has yet to learn of a wider type. */
    struct row_cursor cursor;
    struct row_shape shape;
    struct operation shaped; /* What all rows of that shape start as. */
    size_t misses;           /* Rows since the last that had the shape. */
    struct cell *row;
    struct buffer partition_key;
    struct operations *out;
};

static void decoder_release(struct decoder *decoder) {
    row_cursor_release(&decoder->cursor);
    row_shape_release(&decoder->shape);
    free(decoder->row);
    buffer_release(&decoder->partition_key);
}

static bool is_in_partition(struct decoder *decoder) {
    const struct partitioning *partitioning = &decoder->partitioning;
    if (partitioning->hash_count == 0 && partitioning->range.count == 0) return true;
    decoder->partition_key.size = 0;
    partition_key_encode(partitioning, decoder->schema, decoder->row, &decoder->partition_key);
    return partition_contains(&decoder->spec->partition, buffer_slice(&decoder->partition_key));
}

/* Keeps a row that has passed row_check, unless it belongs elsewhere. Its key cells are in
 * decoder->row, and its fields just past the end of the list. */
static void admit_row(struct decoder *decoder, struct operation *operation) {
    struct operations *out = decoder->out;
    if (!is_in_partition(decoder)) {
        *operation = (struct operation){.type = operation->type, .fault = ROW_WRONG_PARTITION};
        return;
    }
    operation->key_offset = (uint32_t)out->keys.size;
    key_encode(decoder->schema, decoder->row, &out->keys);
    operation->key_size = (uint16_t)(out->keys.size - operation->key_offset);
    operation->first_field = (uint32_t)out->fields.count;
    out->fields.count += operation->field_count;
    VEC_PUSH(&out->sorted,
             (struct ranked){key_head(operation_key(out, operation)), (uint32_t)out->all.count});
}

/* Auto-incrementing keys. As in Kudu, the counter moves whatever becomes of the row. */

static struct error *draw_number(struct operations *out, struct cell *cell) {
    if (cell->state == CELL_VALUE)
        return error_new(ERR_INVALID, "auto-incrementing column should not be set by an insert");
    if (out->last_number == INT64_MAX)
        return error_new(ERR_INVALID, "the tablet's auto-incrementing column has reached its "
                                      "highest value, so only upserts can add rows");
    out->last_number++;
    *cell = cell_of(arena_copy(&out->arena, slice_of(&out->last_number, sizeof(int64_t))));
    return NULL;
}

static struct error *heed_number(struct operations *out, struct cell cell) {
    if (cell.state == CELL_UNSET)
        return error_new(ERR_INVALID, "auto-incrementing column should be set by an upsert");
    int64_t number = (int64_t)load_u64(cell.data);
    if (number < 0)
        return error_new(ERR_INVALID, "auto-incrementing column may not be negative: %" PRId64,
                         number);
    out->last_number = MAX(out->last_number, number);
    return NULL;
}

/* Works on the key's last cell in decoder->row. A NULL is left for row_check. */
static struct error *number_row(struct decoder *decoder, enum op_type type) {
    struct cell *cell = &decoder->row[decoder->schema->key_count - 1];
    struct error *err = NULL;
    if (cell->state == CELL_NULL) return NULL;
    if (op_plain(type) == OP_INSERT) err = draw_number(decoder->out, cell);
    if (op_plain(type) == OP_UPSERT) err = heed_number(decoder->out, *cell);
    return err ? error_wrap(err, "row %zu", decoder->out->all.count) : NULL;
}

/* Immutable columns */

/* Notes the first one that decoder->row sets. An update loses them all. */
static void find_immutable(struct decoder *decoder, struct operation *operation) {
    const struct schema *schema = decoder->schema;
    enum op_type type = op_plain(operation->type);
    if (type != OP_UPDATE && type != OP_UPSERT) return;
    for (size_t i = schema->column_count; i-- > schema->key_count;) {
        if (!schema->columns[i].immutable || decoder->row[i].state == CELL_UNSET) continue;
        operation->sets_immutable = true;
        operation->fault_column = (uint16_t)i;
        if (type == OP_UPDATE) decoder->row[i] = (struct cell){0};
    }
}

/* The fault that counts is that of the first column. */
static void check_row(struct decoder *decoder, struct operation *operation) {
    if (decoder->has_immutable) find_immutable(decoder, operation);
    struct row_error error = row_check(decoder->schema, operation->type, decoder->row);
    enum op_type type = op_plain(operation->type);
    if (error.fault == ROW_DELETE_SETS_VALUE && decoder->out->ordering)
        error =
            ordering_check_delete(decoder->schema, decoder->out->ordering->column, decoder->row);
    /* No row has such a key, and the IGNORE forms pass over a row that is not there. */
    if (error.fault == ROW_KEY_TOO_BIG && (type == OP_UPDATE || type == OP_DELETE))
        error.fault = ROW_NOT_FOUND;
    if (operation->sets_immutable && operation->type == OP_UPDATE &&
        (!error.fault || error.fault == ROW_NOTHING_TO_UPDATE || error.fault == ROW_NOT_FOUND ||
         error.column > operation->fault_column)) {
        operation->fault = ROW_IMMUTABLE;
    } else if (error.fault) {
        operation->fault = error.fault;
        operation->fault_column = error.column;
    }
}

/* Rows */

/* For a row that row_shape_read has put in fields. That of an insert lacks its number. */
static struct error *take_shaped(struct decoder *decoder, struct operation *operation,
                                 struct field *fields) {
    size_t last = decoder->schema->key_count - 1;
    *operation = decoder->shaped;
    decoder->misses = 0;
    for (size_t i = 0; i < last; i++) decoder->row[i] = field_cell(&fields[i]);
    if (LIKELY(!decoder->is_numbered)) {
        decoder->row[last] = field_cell(&fields[last]);
        return NULL;
    }
    if (op_plain(operation->type) == OP_INSERT) {
        memmove(fields + last + 1, fields + last, (decoder->shape.count - last) * sizeof *fields);
        fields[last] = (struct field){0};
    }
    decoder->row[last] = field_cell(&fields[last]);
    TRY(number_row(decoder, operation->type));
    fields[last] = field_of(last, decoder->row[last]);
    return NULL;
}

/* A new row takes defaults in its key too. Returns whether decoder->row did. */
static bool default_key(struct decoder *decoder, enum op_type type) {
    if (op_plain(type) != OP_INSERT && op_plain(type) != OP_UPSERT) return false;
    bool any = false;
    for (size_t i = 0; i < decoder->schema->key_count; i++) {
        struct cell fallback = decoder->schema->columns[i].write_default;
        if (decoder->row[i].state != CELL_UNSET || fallback.state != CELL_VALUE) continue;
        decoder->row[i] = fallback;
        any = true;
    }
    return any;
}

static struct error *read_any(struct decoder *decoder, struct operation *operation,
                              struct field *fields) {
    const uint8_t *record = decoder->cursor.in.rest.data;
    enum op_type type;
    TRY(row_cursor_next(&decoder->cursor, &type, decoder->row));
    bool is_offering = op_is_offering(type);
    if (is_offering) {
        const struct ordering *ordering = decoder->out->ordering;
        row_keep_key_and_order(decoder->schema, ordering ? ordering->column : 0, decoder->row);
        type &= ~OP_OFFERING;
    }
    if (!op_is_write(type))
        return error_new(ERR_INVALID, "row %zu has operation %d, which is not a write",
                         decoder->out->all.count, (int)type);
    operation->type = (uint8_t)type;
    if (decoder->is_numbered) TRY(number_row(decoder, type));
    bool has_gained_cells = default_key(decoder, type);
    check_row(decoder, operation);
    if (operation->fault) return NULL;
    operation->field_count =
        (uint16_t)fields_from_cells(decoder->row, decoder->schema->column_count, fields);

    bool has_lost_cells = is_offering || (operation->sets_immutable && type == OP_UPDATE_IGNORE);
    /* Learning costs more than reading, so it is tried seldom if rows keep differing. */
    if (!has_lost_cells && !has_gained_cells && decoder->misses++ % MISSES_PER_LESSON == 0 &&
        !row_cursor_done(&decoder->cursor)) {
        row_shape_learn(&decoder->shape, &decoder->cursor, record);
        decoder->shaped = *operation;
    }
    return NULL;
}

static void widen_fields(struct decoder *decoder, struct field *fields, size_t count) {
    for (struct field *field = fields; field < fields + count; field++) {
        enum physical physical = decoder->schema->columns[field->column].physical;
        *field = field_of(field->column,
                          cell_convert_in(field_cell(field), physical, &decoder->out->arena));
    }
}

static struct error *decode_row(struct decoder *decoder) {
    struct operations *out = decoder->out;
    struct operation operation = {0};
    VEC_RESERVE(&out->fields, decoder->schema->column_count);
    struct field *fields = out->fields.items + out->fields.count;
    if (row_shape_read(&decoder->shape, &decoder->cursor, fields))
        TRY(take_shaped(decoder, &operation, fields));
    else
        TRY(read_any(decoder, &operation, fields));
    if (UNLIKELY(decoder->widens)) widen_fields(decoder, fields, operation.field_count);
    if (!operation.fault) admit_row(decoder, &operation);
    VEC_PUSH(&out->all, operation);
    /* Rows can share their strings, so a request's size does not bound that of its keys. */
    if (out->keys.size > GIB)
        return error_new(ERR_INVALID, "the request is too large: send its rows in smaller batches");
    return NULL;
}

static inline bool is_before(const struct operations *operations, struct ranked a,
                             struct ranked b) {
    if (a.head != b.head) return a.head < b.head;
    return key_order(operation_key(operations, &operations->all.items[a.operation]),
                     operation_key(operations, &operations->all.items[b.operation])) < 0;
}

/* A stable merge sort. */
static void sort_ranked(const struct operations *operations, struct ranked *items, size_t count,
                        struct ranked *spare) {
    if (count < 2) return;
    size_t half = count / 2;
    sort_ranked(operations, items, half, spare);
    sort_ranked(operations, items + half, count - half, spare);
    if (!is_before(operations, items[half], items[half - 1])) return;

    memcpy(spare, items, half * sizeof *items);
    const struct ranked *left = spare, *right = items + half, *end = items + count;
    while (left < spare + half && right < end) {
        bool take_right = is_before(operations, *right, *left);
        *items++ = *(take_right ? right : left);
        right += take_right;
        left += !take_right;
    }
    memcpy(items, left, (size_t)(spare + half - left) * sizeof *items);
}

/* Deals the items by their heads to about as many buckets, and then sorts each. Unless the heads
 * crowd together, that leaves little to merge. */
static void sort_in_buckets(const struct operations *operations, struct ranked *items,
                            size_t count) {
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (size_t i = 0; i < count; i++) {
        lowest = MIN(lowest, items[i].head);
        highest = MAX(highest, items[i].head);
    }
    unsigned shift = 0;
    while ((highest - lowest) >> shift >= 2 * count) shift++;
    size_t buckets = ((highest - lowest) >> shift) + 1;
    uint32_t *ends AUTO_FREE = xcalloc(buckets + 1, sizeof *ends); /* Their starts, at first. */
    for (size_t i = 0; i < count; i++) ends[((items[i].head - lowest) >> shift) + 1]++;
    for (size_t i = 1; i < buckets; i++) ends[i] += ends[i - 1];
    struct ranked *spare AUTO_FREE = xmemdup(items, count * sizeof *items);
    for (size_t i = 0; i < count; i++) items[ends[(spare[i].head - lowest) >> shift]++] = spare[i];
    for (size_t i = 0, start = 0; i < buckets; start = ends[i++])
        if (ends[i] - start > 1) sort_ranked(operations, items + start, ends[i] - start, spare);
}

static void sort_operations(struct operations *operations) {
    struct ranked *items = operations->sorted.items;
    size_t count = operations->sorted.count, in_order = 1;
    while (in_order < count && !is_before(operations, items[in_order], items[in_order - 1]))
        in_order++;
    if (in_order < count) sort_in_buckets(operations, items, count);
}

static bool has_immutable(const struct schema *schema) {
    for (size_t i = schema->key_count; i < schema->column_count; i++)
        if (schema->columns[i].immutable) return true;
    return false;
}

/* The leader could not know the schema that the request would meet. */
static struct error *check_weight(const struct schema *schema, uint64_t limit) {
    if (limit == 0 || row_weight(schema) <= limit) return NULL;
    return error_new(
        ERR_INVALID,
        "each row of this table takes %" PRIu64 " bytes, and a request of so many rows "
        "has room for %" PRIu64 ": send smaller batches, or raise the server's --memory",
        row_weight(schema), limit);
}

static struct error *decode_records(struct decoder *decoder, struct row_ops ops) {
    const struct schema *schema = decoder->schema;
    const struct tablet_spec *spec = decoder->spec;
    decoder->partitioning = spec->partitioning;
    if (!spec->partition.range.lower.size && !spec->partition.range.upper.size)
        decoder->partitioning.range.count = 0;
    decoder->is_numbered = schema_is_auto_incrementing(schema);
    decoder->has_immutable = has_immutable(schema);
    decoder->widens = row_cursor_gives_narrow_cells(&decoder->cursor);
    decoder->row = xcalloc(schema->column_count, sizeof *decoder->row);
    decoder->cursor.in.rest = ops.rows;
    decoder->cursor.indirect = ops.indirect;
    VEC_RESERVE(&decoder->out->fields, ops.rows.size / 8); /* A guess, to spare most regrowing. */
    while (!row_cursor_done(&decoder->cursor)) TRY(decode_row(decoder));
    return NULL;
}

static struct error *decode_sheet(struct decoder *decoder, const struct write_request *request) {
    struct operations *out = decoder->out;
    struct sheet sheet;
    TRY(sheet_open(&sheet, request->layout, request->sheet, &out->arena));
    if (sheet.least_ops_size > request->ops_size)
        return error_new(ERR_INVALID, "the columns of a write hold more than its %zu bytes of rows",
                         request->ops_size);
    if (operations_take_sheet(decoder->spec, decoder->schema, &sheet, out)) return NULL;
    sheet_to_rows(&sheet, &out->records);
    return decode_records(decoder, row_writer_ops(&out->records));
}

struct error *operations_decode(const struct tablet_spec *spec, const struct schema *schema,
                                const struct write_request *request, struct operations *out) {
    struct decoder decoder CLEANUP(decoder_release) = {.spec = spec, .schema = schema, .out = out};
    buffer_reserve(&out->keys, 1);
    TRY(row_cursor_open(&decoder.cursor, request->layout, schema, (struct row_ops){0}));
    TRY(check_weight(schema, request->max_row_weight));
    TRY(request->sheet.size ? decode_sheet(&decoder, request)
                            : decode_records(&decoder, request->ops));
    sort_operations(out);
    return NULL;
}

void operations_append(struct operations *operations, struct slice key, enum op_type type,
                       struct fields fields, bool sets_immutable) {
    struct operation operation = {.first_field = (uint32_t)operations->fields.count,
                                  .key_offset = (uint32_t)operations->keys.size,
                                  .field_count = (uint16_t)fields.count,
                                  .key_size = (uint16_t)key.size,
                                  .type = (uint8_t)type,
                                  .sets_immutable = sets_immutable};
    buffer_reserve(&operations->keys, 1);
    put_bytes(&operations->keys, key);
    VEC_RESERVE(&operations->fields, fields.count + 1);
    copy_bytes(operations->fields.items + operation.first_field, fields.items,
               fields.count * sizeof *fields.items);
    operations->fields.count += fields.count;
    VEC_PUSH(&operations->sorted, (struct ranked){key_head(key), (uint32_t)operations->all.count});
    VEC_PUSH(&operations->all, operation);
}

uint64_t operations_weight(const struct schema *schema, const struct write_request *request) {
    struct row_tally tally = {0};
    if (request->sheet.size)
        tally = (struct row_tally){sheet_claimed_rows(request->sheet), request->ops_size};
    else /* Decoding meets any error again. */
        error_free(row_ops_tally(request->layout, request->ops, &tally));
    return tally.count * row_weight(schema) + tally.string_bytes;
}

void operations_release(struct operations *operations) {
    VEC_RELEASE(&operations->all);
    VEC_RELEASE(&operations->sorted);
    VEC_RELEASE(&operations->fields);
    buffer_release(&operations->keys);
    row_writer_release(&operations->records);
    arena_release(&operations->arena);
}

void operations_report(const struct operations *operations, struct write_result *result) {
    VEC(struct row_error) errors = {0};
    if (operations->all.count == 0)
        result->succeeded[operations->sheet_type] = (uint32_t)operations->sorted_sheet.count;
    for (uint32_t row = 0; row < operations->all.count; row++) {
        const struct operation *operation = &operations->all.items[row];
        if (operation->fault == ROW_OK) {
            result->succeeded[operation->type]++;
            if (operation->is_trimmed) result->ignored[operation->type]++;
        } else if (operation->fault == ROW_STALE) {
            result->succeeded[operation->type]++;
        } else if (op_plain(operation->type) != operation->type &&
                   (operation->fault == ROW_DUPLICATE || operation->fault == ROW_NOT_FOUND)) {
            result->ignored[operation->type]++;
        } else {
            VEC_PUSH(&errors, (struct row_error){row, operation->fault, operation->fault_column});
        }
    }
    result->errors = errors.items;
    result->error_count = errors.count;
}
