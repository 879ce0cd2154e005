#include "rpc/block.h"

void sidecars_attach(const struct sidecars *sidecars, struct rpc_call *call) {
    VEC_EACH (part, &sidecars->parts) rpc_call_attach_blob(call, part->shared);
}

void sidecars_release(struct sidecars *sidecars) {
    VEC_EACH (part, &sidecars->parts) blob_unref(part->shared.blob);
    VEC_RELEASE(&sidecars->parts);
    sidecars->footprint = 0;
}

/* Takes the memory of bytes, and returns the sidecar's index. */
static int32_t add(struct sidecars *sidecars, struct buffer *bytes) {
    enum { LEAST_TRIMMED = 16 * KIB };
    if (bytes->capacity > 2 * bytes->size + LEAST_TRIMMED) { /* A scan's last reply is kept long. */
        bytes->data = xrealloc(bytes->data, bytes->size);
        bytes->capacity = bytes->size;
    }
    struct blob_slice shared = {blob_adopt(bytes->data), buffer_slice(bytes)};
    VEC_PUSH(&sidecars->parts, (struct sidecar){shared, bytes->capacity});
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

static void reclaim(struct sidecar *sidecar, struct buffer *out) {
    struct blob *blob = sidecar->shared.blob;
    if (blob->refs > 1) return;
    buffer_release(out);
    *out = (struct buffer){.data = blob->adopted, .capacity = sidecar->capacity};
    blob->adopted = NULL;
}

void column_block_reclaim(const Kudu__ColumnBlock *pb, struct sidecars *sidecars,
                          struct batch *batch) {
    CHECK(batch->row_count == 0 && batch->column_count == pb->n_columns);
    struct sidecar *parts = sidecars->parts.items;
    for (size_t i = 0; i < batch->column_count; i++) {
        const Kudu__ColumnBlock__Vector *column = pb->columns[i];
        reclaim(&parts[column->values], &batch->columns[i].values);
        if (column->has_bytes) reclaim(&parts[column->bytes], &batch->columns[i].bytes);
    }
    batch_clear(batch);
}

Kudu__RowBlock *row_block_pack(const struct batch *batch, const uint8_t *padding,
                               struct arena *arena, struct sidecars *sidecars) {
    CHECK(batch->row_count <= INT32_MAX);
    struct buffer rows = {0}, indirect = {0};
    size_t string_bytes = 0;
    for (size_t i = 0; i < batch->column_count; i++) string_bytes += batch->columns[i].bytes.size;
    if (string_bytes) buffer_reserve(&indirect, string_bytes);
    batch_to_rows(batch, padding, &rows, &indirect);
    Kudu__RowBlock *pb = pb_new(arena, &kudu__row_block__descriptor);
    PB_SET(pb, row_count, (int32_t)batch->row_count);
    PB_SET(pb, rows, add(sidecars, &rows));
    PB_SET(pb, indirect, add(sidecars, &indirect));
    return pb;
}
