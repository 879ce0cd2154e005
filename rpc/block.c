#include "rpc/block.h"

void sidecars_attach(const struct sidecars *sidecars, struct rpc_call *call) {
    VEC_EACH (part, &sidecars->parts) rpc_call_attach_blob(call, *part);
}

void sidecars_release(struct sidecars *sidecars) {
    VEC_EACH (part, &sidecars->parts) blob_unref(part->blob);
    VEC_RELEASE(&sidecars->parts);
    sidecars->footprint = 0;
}

/* Takes the memory of bytes, and returns the sidecar's index. */
static int32_t add(struct sidecars *sidecars, struct buffer *bytes) {
    VEC_PUSH(&sidecars->parts, (struct blob_slice){blob_adopt(bytes->data), buffer_slice(bytes)});
    sidecars->footprint += sizeof(struct blob) + bytes->capacity;
    *bytes = (struct buffer){0};
    return (int32_t)sidecars->parts.count - 1;
}

/* The widest values go first, so that each array starts at a multiple of its width. */
static void add_values(struct sidecars *sidecars, struct batch *batch, Kudu__ColumnBlock *pb) {
    for (size_t width = physical_width(PHYS_I128); width > 0; width /= 2) {
        for (size_t i = 0; i < batch->column_count; i++) {
            struct vector *vector = &batch->columns[i];
            bool strings = vector->physical == PHYS_BYTES;
            if (width != (strings ? sizeof(uint32_t) : physical_width(vector->physical))) continue;
            CHECK(vector->count == batch->row_count);
            if (vector->count == 0) vector->values.size = 0; /* Not even a first offset. */
            PB_SET(pb->columns[i], values, add(sidecars, &vector->values));
        }
    }
}

Kudu__ColumnBlock *column_block_pack(struct batch *batch, struct arena *arena,
                                     struct sidecars *sidecars) {
    Kudu__ColumnBlock *pb = pb_new(arena, &kudu__column_block__descriptor);
    PB_SET(pb, row_count, (int64_t)batch->row_count);
    pb->n_columns = batch->column_count;
    pb->columns = pb_new_list(arena, &kudu__column_block__vector__descriptor, pb->n_columns);
    add_values(sidecars, batch, pb);
    for (size_t i = 0; i < batch->column_count; i++) {
        struct vector *vector = &batch->columns[i];
        enum physical physical = vector->physical;
        bool nullable = vector->nullable;
        if (physical == PHYS_BYTES) PB_SET(pb->columns[i], bytes, add(sidecars, &vector->bytes));
        if (nullable) PB_SET(pb->columns[i], valid, add(sidecars, &vector->valid));
        vector_release(vector);
        vector_init(vector, physical, nullable);
    }
    batch->row_count = 0;
    return pb;
}

Kudu__RowBlock *row_block_pack(const struct batch *batch, const uint8_t *padding,
                               struct arena *arena, struct sidecars *sidecars) {
    CHECK(batch->row_count <= INT32_MAX);
    struct buffer rows = {0}, indirect = {0};
    batch_to_rows(batch, padding, &rows, &indirect);
    Kudu__RowBlock *pb = pb_new(arena, &kudu__row_block__descriptor);
    PB_SET(pb, row_count, (int32_t)batch->row_count);
    PB_SET(pb, rows, add(sidecars, &rows));
    PB_SET(pb, indirect, add(sidecars, &indirect));
    return pb;
}
