#include "rpc/block.h"

Kudu__ColumnBlock *column_block_attach(struct rpc_call *call, struct batch *batch) {
    Kudu__ColumnBlock *pb = pb_new(&call->arena, &kudu__column_block__descriptor);
    PB_SET(pb, row_count, (int64_t)batch->row_count);
    pb->n_columns = batch->column_count;
    pb->columns = pb_new_list(&call->arena, &kudu__column_block__vector__descriptor, pb->n_columns);
    for (size_t i = 0; i < batch->column_count; i++) {
        struct vector *vector = &batch->columns[i];
        CHECK(vector->count == batch->row_count);
        if (vector->count == 0) vector->values.size = 0; /* Not even a first offset. */
        PB_SET(pb->columns[i], values, rpc_call_attach(call, &vector->values));
        if (vector->physical == PHYS_BYTES)
            PB_SET(pb->columns[i], bytes, rpc_call_attach(call, &vector->bytes));
        if (vector->nullable) PB_SET(pb->columns[i], valid, rpc_call_attach(call, &vector->valid));
        enum physical physical = vector->physical;
        bool nullable = vector->nullable;
        vector_release(vector);
        vector_init(vector, physical, nullable);
    }
    batch->row_count = 0;
    return pb;
}

Kudu__RowBlock *row_block_attach(struct rpc_call *call, const struct batch *batch) {
    CHECK(batch->row_count <= INT32_MAX);
    struct buffer rows = {0}, indirect = {0};
    batch_to_rows(batch, &rows, &indirect);
    Kudu__RowBlock *pb = pb_new(&call->arena, &kudu__row_block__descriptor);
    PB_SET(pb, row_count, (int32_t)batch->row_count);
    PB_SET(pb, rows, rpc_call_attach(call, &rows));
    PB_SET(pb, indirect, rpc_call_attach(call, &indirect));
    return pb;
}

/* Replaces out with the first size bytes of a sidecar. */
static struct error *copy_sidecar(const struct rpc_reply *reply, bool present, int32_t index,
                                  size_t size, struct buffer *out) {
    if (!present || index < 0 || (size_t)index >= reply->sidecar_count)
        return error_new(ERR_CORRUPT, "a sidecar is missing");
    struct slice bytes = reply->sidecars[index].bytes;
    if (bytes.size < size)
        return error_new(ERR_CORRUPT, "sidecar %d has %zu bytes, and needs %zu", index, bytes.size,
                         size);
    out->size = 0;
    put_bytes(out, slice_of(bytes.data, size));
    return NULL;
}

static struct error *read_strings(const Kudu__ColumnBlock__Vector *pb,
                                  const struct rpc_reply *reply, size_t count,
                                  struct vector *vector) {
    TRY(copy_sidecar(reply, pb->has_values, pb->values, (count + 1) * sizeof(uint32_t),
                     &vector->values));
    const uint32_t *offsets = (const uint32_t *)vector->values.data;
    bool disordered = offsets[0] != 0;
    for (size_t i = 0; i < count; i++) disordered |= offsets[i] > offsets[i + 1];
    if (disordered) return error_new(ERR_CORRUPT, "its string offsets are out of order");
    return copy_sidecar(reply, pb->has_bytes, pb->bytes, offsets[count], &vector->bytes);
}

/* Kudu leaves stale bytes under a NULL, and in a bitmap's spare bits. */
static void clear_nulls(struct vector *vector) {
    size_t width = physical_width(vector->physical), count = vector->count;
    uint8_t *valid = vector->valid.data;
    if (count % 8) valid[count / 8] &= (uint8_t)((1U << count % 8) - 1);
    if (!width) return;
    for (size_t byte = 0; byte < bitmap_size(count); byte++) {
        for (unsigned nulls = (uint8_t)~valid[byte]; nulls; nulls &= nulls - 1) {
            size_t row = byte * 8 + __builtin_ctz(nulls);
            if (row < count) memset(vector->values.data + row * width, 0, width);
        }
    }
}

static struct error *read_vector(const Kudu__ColumnBlock__Vector *pb, const struct rpc_reply *reply,
                                 size_t count, struct vector *vector) {
    size_t width = physical_width(vector->physical);
    if (width)
        TRY(copy_sidecar(reply, pb->has_values, pb->values, count * width, &vector->values));
    else
        TRY(read_strings(pb, reply, count, vector));
    vector->count = count;
    if (!vector->nullable) return NULL;
    TRY(copy_sidecar(reply, pb->has_valid, pb->valid, bitmap_size(count), &vector->valid));
    clear_nulls(vector);
    return NULL;
}

struct error *column_block_read(const Kudu__ColumnBlock *pb, const struct rpc_reply *reply,
                                struct batch *batch) {
    batch_clear(batch);
    if (!pb || pb->row_count == 0) return NULL;
    if (pb->row_count < 0 || (pb->n_columns && pb->row_count > INT32_MAX) ||
        pb->n_columns != batch->column_count)
        return error_new(ERR_CORRUPT, "a scan for %zu columns got %lld rows of %zu",
                         batch->column_count, (long long)pb->row_count, pb->n_columns);
    for (size_t i = 0; i < batch->column_count; i++) {
        struct error *err = read_vector(pb->columns[i], reply, pb->row_count, &batch->columns[i]);
        if (!err) continue;
        batch_clear(batch);
        return error_wrap(err, "column %zu of a scan's reply is malformed", i);
    }
    batch->row_count = pb->row_count;
    return NULL;
}
