#include "storage/write/operations.h"

enum { MISSES_PER_LESSON = 16 };

struct decoder {
    const struct tablet_spec *spec;
    struct row_cursor cursor;
    struct row_shape shape;
    size_t misses; /* Rows since the last that had the shape. */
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
    const struct tablet_spec *spec = decoder->spec;
    struct partitioning partitioning = spec->partitioning;
    if (!spec->partition.range.lower.size && !spec->partition.range.upper.size) {
        if (partitioning.hash_count == 0) return true;
        partitioning.range.count = 0;
    }
    decoder->partition_key.size = 0;
    partition_key_encode(&partitioning, spec->schema, decoder->row, &decoder->partition_key);
    return partition_contains(&spec->partition, buffer_slice(&decoder->partition_key));
}

/* Keeps a row that has passed row_check, unless it belongs elsewhere. Its key cells are in
 * decoder->row, and its fields just past the end of the list. */
static void admit_row(struct decoder *decoder, struct operation *operation) {
    struct operations *out = decoder->out;
    if (!is_in_partition(decoder)) {
        operation->fault = ROW_WRONG_PARTITION;
        return;
    }
    operation->key_offset = (uint32_t)out->keys.size;
    key_encode(decoder->spec->schema, decoder->row, &out->keys);
    operation->key_size = (uint16_t)(out->keys.size - operation->key_offset);
    operation->first_field = (uint32_t)out->fields.count;
    out->fields.count += operation->field_count;
    VEC_PUSH(&out->sorted,
             (struct ranked){key_head(operation_key(out, operation)), (uint32_t)out->all.count});
}

static bool read_shaped(struct decoder *decoder, struct operation *operation,
                        struct field *fields) {
    if (!row_shape_read(&decoder->shape, &decoder->cursor, fields)) return false;
    operation->type = (enum op_type)decoder->shape.header.data[0];
    operation->field_count = (uint16_t)decoder->shape.count;
    for (size_t i = 0; i < decoder->spec->schema->key_count; i++)
        decoder->row[i] = field_cell(&fields[i]);
    decoder->misses = 0;
    return true;
}

static struct error *read_any(struct decoder *decoder, struct operation *operation,
                              struct field *fields) {
    const struct schema *schema = decoder->spec->schema;
    const uint8_t *record = decoder->cursor.in.rest.data;
    TRY(row_cursor_next(&decoder->cursor, &operation->type, decoder->row));
    if (!op_is_write(operation->type))
        return error_new(ERR_INVALID, "row %zu has operation %d, which is not a write",
                         decoder->out->all.count, (int)operation->type);
    struct row_error error = row_check(schema, operation->type, decoder->row);
    operation->fault = error.fault;
    operation->fault_column = error.column;
    if (error.fault) return NULL;
    operation->field_count =
        (uint16_t)fields_from_cells(decoder->row, schema->column_count, fields);
    /* Learning costs more than reading, so it is tried seldom if rows keep differing. */
    if (decoder->misses++ % MISSES_PER_LESSON == 0 && !row_cursor_done(&decoder->cursor))
        row_shape_learn(&decoder->shape, &decoder->cursor, record);
    return NULL;
}

static struct error *decode_row(struct decoder *decoder) {
    struct operations *out = decoder->out;
    struct operation operation = {0};
    VEC_RESERVE(&out->fields, decoder->spec->schema->column_count);
    struct field *fields = out->fields.items + out->fields.count;
    if (!read_shaped(decoder, &operation, fields)) TRY(read_any(decoder, &operation, fields));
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
    return slice_compare(operation_key(operations, &operations->all.items[a.operation]),
                         operation_key(operations, &operations->all.items[b.operation])) < 0;
}

/* A stable merge sort, which only looks at a request that is in order already. */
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

struct error *operations_decode(const struct tablet_spec *spec, const struct write_request *request,
                                struct operations *out) {
    struct decoder decoder CLEANUP(decoder_release) = {
        .spec = spec,
        .row = xcalloc(spec->schema->column_count, sizeof(struct cell)),
        .out = out,
    };
    buffer_reserve(&out->keys, 1);
    VEC_RESERVE(&out->fields, request->ops.rows.size / 8); /* A guess, to spare most regrowing. */
    TRY(row_cursor_open(&decoder.cursor, request->layout, spec->schema, request->ops));
    while (!row_cursor_done(&decoder.cursor)) TRY(decode_row(&decoder));

    struct ranked *spare AUTO_FREE = xmalloc((out->sorted.count / 2 + 1) * sizeof *spare);
    sort_ranked(out, out->sorted.items, out->sorted.count, spare);
    return NULL;
}

void operations_release(struct operations *operations) {
    VEC_RELEASE(&operations->all);
    VEC_RELEASE(&operations->sorted);
    VEC_RELEASE(&operations->fields);
    buffer_release(&operations->keys);
}

void operations_report(const struct operations *operations, struct write_result *result) {
    VEC(struct row_error) errors = {0};
    for (uint32_t row = 0; row < operations->all.count; row++) {
        const struct operation *operation = &operations->all.items[row];
        if (operation->fault == ROW_OK)
            result->succeeded[operation->type]++;
        else if (op_plain(operation->type) != operation->type &&
                 (operation->fault == ROW_DUPLICATE || operation->fault == ROW_NOT_FOUND))
            result->ignored[operation->type]++;
        else
            VEC_PUSH(&errors, (struct row_error){row, operation->fault, operation->fault_column});
    }
    result->errors = errors.items;
    result->error_count = errors.count;
}
