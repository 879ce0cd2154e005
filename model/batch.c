#include "model/batch.h"

#include "base/checksum.h"

void vector_init(struct vector *vector, enum physical physical, bool nullable) {
    *vector = (struct vector){.physical = physical, .nullable = nullable};
    vector_clear(vector);
}

void vector_clear(struct vector *vector) {
    vector->count = vector->values.size = vector->bytes.size = vector->valid.size = 0;
    if (vector->physical != PHYS_BYTES) return;
    put_u32le(&vector->values, 0);
    buffer_reserve(&vector->bytes, 0); /* So that even an empty string has an address. */
}

void vector_release(struct vector *vector) {
    buffer_release(&vector->values);
    buffer_release(&vector->bytes);
    buffer_release(&vector->valid);
    vector->count = 0;
}

void vector_append(struct vector *vector, struct cell cell) {
    bool present = cell.state == CELL_VALUE;
    if (vector->nullable) {
        if (vector->count % 8 == 0) put_u8(&vector->valid, 0);
        if (present) bitmap_set(vector->valid.data, vector->count);
    }
    vector->count++;
    if (vector->physical == PHYS_BYTES) {
        if (present) put_bytes(&vector->bytes, cell_value(cell));
        put_u32le(&vector->values, (uint32_t)vector->bytes.size);
    } else if (present) {
        put_bytes(&vector->values, cell_value(cell));
    } else {
        put_zeros(&vector->values, physical_width(vector->physical));
    }
}

void vector_append_repeated(struct vector *vector, struct cell cell, size_t count) {
    for (size_t i = 0; i < count; i++) vector_append(vector, cell);
}

size_t vector_size(const struct vector *vector) {
    return vector->values.size + vector->bytes.size + vector->valid.size;
}

void batch_init(struct batch *batch, const struct schema *schema, const size_t *columns,
                size_t column_count) {
    *batch = (struct batch){xcalloc(column_count, sizeof(struct vector)), column_count, 0};
    for (size_t i = 0; i < column_count; i++) {
        const struct column *column = &schema->columns[columns ? columns[i] : i];
        vector_init(&batch->columns[i], column->physical, column->nullable);
    }
}

void batch_clear(struct batch *batch) {
    for (size_t i = 0; i < batch->column_count; i++) vector_clear(&batch->columns[i]);
    batch->row_count = 0;
}

void batch_release(struct batch *batch) {
    for (size_t i = 0; i < batch->column_count; i++) vector_release(&batch->columns[i]);
    free(batch->columns);
    *batch = (struct batch){0};
}

size_t batch_size(const struct batch *batch) {
    size_t size = 0;
    for (size_t i = 0; i < batch->column_count; i++) size += vector_size(&batch->columns[i]);
    return size;
}

/* Rows are filled a column at a time: each loop below has one width, known at compile time. */

static size_t row_cell_size(const struct vector *vector) {
    return vector->physical == PHYS_BYTES ? STRING_CELL_SIZE : physical_width(vector->physical);
}

static inline __attribute__((always_inline)) void scatter(const struct vector *vector, size_t width,
                                                          uint8_t *at, size_t stride) {
    const uint8_t *values = vector->values.data;
    for (size_t row = 0, count = vector->count; row < count; row++)
        memcpy(at + row * stride, values + row * width, width);
}

static void scatter_strings(const struct vector *vector, uint8_t *at, size_t stride,
                            struct buffer *indirect) {
    const uint32_t *offsets = (const uint32_t *)vector->values.data;
    for (size_t row = 0; row < vector->count; row++, at += stride) {
        uint32_t size = offsets[row + 1] - offsets[row];
        store_u64(at, size ? indirect->size + offsets[row] : 0);
        store_u64(at + 8, size);
    }
    put_bytes(indirect, buffer_slice(&vector->bytes));
}

static void scatter_column(const struct vector *vector, uint8_t *at, size_t stride,
                           struct buffer *indirect) {
    switch (physical_width(vector->physical)) {
    case 1: scatter(vector, 1, at, stride); break;
    case 2: scatter(vector, 2, at, stride); break;
    case 4: scatter(vector, 4, at, stride); break;
    case 8: scatter(vector, 8, at, stride); break;
    case 16: scatter(vector, 16, at, stride); break;
    default: scatter_strings(vector, at, stride, indirect);
    }
}

void batch_to_rows(const struct batch *batch, const uint8_t *padding, struct buffer *rows,
                   struct buffer *indirect) {
    size_t cells_size = 0, nulls_size = 0;
    for (size_t i = 0; i < batch->column_count; i++) {
        CHECK(batch->columns[i].count == batch->row_count);
        cells_size += row_cell_size(&batch->columns[i]) + (padding ? padding[i] : 0);
        if (batch->columns[i].nullable) nulls_size = bitmap_size(batch->column_count);
    }
    size_t stride = cells_size + nulls_size;
    if (stride == 0 || batch->row_count == 0) return;
    uint8_t *first = buffer_extend(rows, stride * batch->row_count);
    if (nulls_size || padding) memset(first, 0, stride * batch->row_count);

    for (size_t i = 0, offset = 0; i < batch->column_count; i++) {
        const struct vector *vector = &batch->columns[i];
        scatter_column(vector, first + offset, stride, indirect);
        offset += row_cell_size(vector) + (padding ? padding[i] : 0);
        for (size_t row = 0; vector->nullable && row < batch->row_count; row++)
            if (!bitmap_get(vector->valid.data, row))
                bitmap_set(first + row * stride + cells_size, i);
    }
}

uint64_t batch_checksum(const struct batch *batch) {
    if (batch->column_count == 0) return batch->row_count;
    uint64_t sum = 0;
    for (size_t row = 0; row < batch->row_count; row++) {
        uint64_t hash = 0;
        for (size_t i = 0; i < batch->column_count; i++) {
            struct cell cell = vector_cell(&batch->columns[i], row);
            hash = checksum_seeded(cell_value(cell), hash + cell.state);
        }
        sum += hash;
    }
    return sum;
}
