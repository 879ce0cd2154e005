#include "client/core/reply_batch.h"

#include "base/bitmap.h"

/* A sidecar that is absent reads as empty, which the checks of size then judge. */
static struct slice sidecar(const struct rpc_reply *reply, bool present, int32_t index) {
    if (!present || index < 0 || (size_t)index >= reply->sidecar_count) return (struct slice){0};
    return reply->sidecars[index].bytes;
}

static bool offsets_are_sound(const struct reply_column *column, size_t rows) {
    if (column->values.size / sizeof(uint32_t) != rows + 1) return false;
    const uint8_t *offsets = column->values.data;
    bool ascending = true;
    for (size_t i = 0; i < rows; i++)
        ascending &= load_u32(offsets + 4 * i) <= load_u32(offsets + 4 * i + 4);
    size_t end = load_u32(offsets + 4 * rows);
    return ascending && end <= column->bytes.size && end <= INT32_MAX;
}

static bool column_is_sound(const struct reply_column *column, size_t rows) {
    if (column->nullable && column->valid.size < bitmap_size(rows)) return false;
    size_t width = physical_width(column->physical);
    if (!width) return offsets_are_sound(column, rows);
    return column->values.size % width == 0 && column->values.size / width == rows;
}

static struct reply_batch *batch_new(struct blob *frame, size_t row_count, size_t column_count) {
    struct reply_batch *batch = xmalloc(sizeof *batch + column_count * sizeof batch->columns[0]);
    *batch =
        (struct reply_batch){.frame = frame, .row_count = row_count, .column_count = column_count};
    return batch;
}

struct error *reply_batch_of_block(const struct rpc_reply *reply, const Kudu__ColumnBlock *block,
                                   struct scan_columns columns, struct reply_batch **out) {
    *out = NULL;
    if (!block || block->row_count == 0) return NULL;
    if (block->row_count < 0 || block->n_columns != columns.count)
        return error_new(ERR_CORRUPT,
                         "the reply holds %lld rows of %zu columns; expected %zu columns",
                         (long long)block->row_count, block->n_columns, columns.count);

    struct reply_batch *batch =
        batch_new(blob_ref(reply->frame), (size_t)block->row_count, columns.count);
    for (size_t i = 0; i < columns.count; i++) {
        const struct column *column = &columns.items[i];
        const Kudu__ColumnBlock__Vector *vector = block->columns[i];
        batch->columns[i] = (struct reply_column){
            .physical = column->physical,
            .nullable = column->nullable,
            .values = sidecar(reply, vector->has_values, vector->values),
            .bytes = sidecar(reply, vector->has_bytes, vector->bytes),
            .valid = sidecar(reply, vector->has_valid, vector->valid),
        };
        if (!column_is_sound(&batch->columns[i], batch->row_count)) {
            reply_batch_free(batch);
            return error_new(ERR_CORRUPT, "column \"%s\" of the reply is malformed", column->name);
        }
    }
    *out = batch;
    return NULL;
}

struct error *reply_batch_read(const struct rpc_reply *reply, struct scan_columns columns,
                               struct reply_batch **out) {
    const Kudu__ScanReply *message = reply->message;
    *out = NULL;
    if (message->rows && message->rows->row_count != 0)
        return error_new(ERR_CORRUPT, "the reply holds rows where columns were asked for");
    TRY(reply_batch_of_block(reply, message->columns, columns, out));
    if (*out) (*out)->last_key = pb_slice(message->last_key);
    return NULL;
}

static struct slice move_to(uint8_t **at, const struct buffer *bytes) {
    struct slice moved = slice_of(*at, bytes->size);
    copy_bytes(*at, bytes->data, bytes->size);
    *at += bytes->size;
    return moved;
}

struct reply_batch *reply_batch_of(const struct batch *rows) {
    struct reply_batch *batch =
        batch_new(blob_new(batch_size(rows)), rows->row_count, rows->column_count);
    uint8_t *at = batch->frame->data;
    for (size_t i = 0; i < rows->column_count; i++) {
        const struct vector *vector = &rows->columns[i];
        struct reply_column *column = &batch->columns[i];
        *column = (struct reply_column){.physical = vector->physical, .nullable = vector->nullable};
        column->values = move_to(&at, &vector->values);
        column->bytes = move_to(&at, &vector->bytes);
        column->valid = move_to(&at, &vector->valid);
    }
    return batch;
}

struct cell reply_batch_cell(const struct reply_batch *batch, size_t column, size_t row) {
    const struct reply_column *vector = &batch->columns[column];
    if (vector->nullable && !bitmap_get(vector->valid.data, row)) return cell_null();
    size_t width = physical_width(vector->physical);
    if (width) return cell_of(slice_of(vector->values.data + row * width, width));
    uint32_t start = load_u32(vector->values.data + 4 * row);
    uint32_t size = load_u32(vector->values.data + 4 * row + 4) - start;
    return cell_of(slice_of(size ? vector->bytes.data + start : NULL, size));
}

void reply_batch_free(struct reply_batch *batch) {
    if (!batch) return;
    blob_unref(batch->frame);
    free(batch);
}
