#include "rpc/block.h"

/* The widest values go first, so that each array starts at a multiple of its width. */
static void attach_values(struct rpc_call *call, struct batch *batch, Kudu__ColumnBlock *pb) {
    for (size_t width = physical_width(PHYS_I128); width > 0; width /= 2) {
        for (size_t i = 0; i < batch->column_count; i++) {
            struct vector *vector = &batch->columns[i];
            bool strings = vector->physical == PHYS_BYTES;
            if (width != (strings ? sizeof(uint32_t) : physical_width(vector->physical))) continue;
            CHECK(vector->count == batch->row_count);
            if (vector->count == 0) vector->values.size = 0; /* Not even a first offset. */
            PB_SET(pb->columns[i], values, rpc_call_attach(call, &vector->values));
        }
    }
}

Kudu__ColumnBlock *column_block_attach(struct rpc_call *call, struct batch *batch) {
    Kudu__ColumnBlock *pb = pb_new(&call->arena, &kudu__column_block__descriptor);
    PB_SET(pb, row_count, (int64_t)batch->row_count);
    pb->n_columns = batch->column_count;
    pb->columns = pb_new_list(&call->arena, &kudu__column_block__vector__descriptor, pb->n_columns);
    attach_values(call, batch, pb);
    for (size_t i = 0; i < batch->column_count; i++) {
        struct vector *vector = &batch->columns[i];
        enum physical physical = vector->physical;
        bool nullable = vector->nullable;
        if (physical == PHYS_BYTES)
            PB_SET(pb->columns[i], bytes, rpc_call_attach(call, &vector->bytes));
        if (nullable) PB_SET(pb->columns[i], valid, rpc_call_attach(call, &vector->valid));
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
