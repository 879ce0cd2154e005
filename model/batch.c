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

/* Rows are filled a tile at a time, which stays in the CPU's cache, and that a column at a time:
 * each loop below has one width, known at compile time. */

enum { TILE_BYTES = 16 * KIB };

struct tile {
    size_t first, end; /* Rows. The first is a multiple of 8. */
    size_t stride;
};

static size_t row_cell_size(const struct vector *vector) {
    return vector->physical == PHYS_BYTES ? STRING_CELL_SIZE : physical_width(vector->physical);
}

static inline __attribute__((always_inline)) void scatter(const struct vector *vector, size_t width,
                                                          struct tile tile, uint8_t *at) {
    const uint8_t *values = vector->values.data;
    for (size_t row = tile.first; row < tile.end; row++, at += tile.stride)
        memcpy(at, values + row * width, width);
}

static void scatter_strings(const struct vector *vector, struct tile tile, uint8_t *at,
                            size_t base) {
    const uint32_t *offsets = (const uint32_t *)vector->values.data;
    for (size_t row = tile.first; row < tile.end; row++, at += tile.stride) {
        uint32_t start = offsets[row], size = offsets[row + 1] - start;
        store_u64(at, size ? base + start : 0);
        store_u64(at + 8, size);
    }
}

/* base is where the column's strings start among the indirect bytes. */
static void scatter_column(const struct vector *vector, struct tile tile, uint8_t *at,
                           size_t base) {
    switch (physical_width(vector->physical)) {
    case 1: scatter(vector, 1, tile, at); break;
    case 2: scatter(vector, 2, tile, at); break;
    case 4: scatter(vector, 4, tile, at); break;
    case 8: scatter(vector, 8, tile, at); break;
    case 16: scatter(vector, 16, tile, at); break;
    default: scatter_strings(vector, tile, at, base);
    }
}

/* bitmaps is that of the tile's first row. */
static void mark_nulls(const struct vector *vector, size_t column, struct tile tile,
                       uint8_t *bitmaps) {
    for (size_t start = tile.first; start < tile.end; start += 8) {
        unsigned nulls = (uint8_t)~vector->valid.data[start / 8];
        for (; nulls; nulls &= nulls - 1) {
            size_t row = start + (size_t)__builtin_ctz(nulls);
            if (row >= tile.end) return;
            bitmap_set(bitmaps + (row - tile.first) * tile.stride, column);
        }
    }
}

void batch_to_rows(const struct batch *batch, const uint8_t *padding, struct buffer *rows,
                   struct buffer *indirect) {
    size_t cells_size = 0, nulls_size = 0, strings_size = 0;
    for (size_t i = 0; i < batch->column_count; i++) {
        CHECK(batch->columns[i].count == batch->row_count);
        cells_size += row_cell_size(&batch->columns[i]) + (padding ? padding[i] : 0);
        strings_size += batch->columns[i].bytes.size;
        if (batch->columns[i].nullable) nulls_size = bitmap_size(batch->column_count);
    }
    size_t stride = cells_size + nulls_size;
    if (stride == 0 || batch->row_count == 0) return;
    uint8_t *all = buffer_extend(rows, stride * batch->row_count);

    size_t tile_rows = (TILE_BYTES / stride / 8 + 1) * 8;
    for (size_t first = 0; first < batch->row_count; first += tile_rows) {
        struct tile tile = {first, MIN(first + tile_rows, batch->row_count), stride};
        uint8_t *start = all + first * stride;
        if (nulls_size || padding) memset(start, 0, (tile.end - first) * stride);
        for (size_t i = 0, offset = 0, base = indirect->size; i < batch->column_count; i++) {
            const struct vector *vector = &batch->columns[i];
            scatter_column(vector, tile, start + offset, base);
            if (vector->nullable) mark_nulls(vector, i, tile, start + cells_size);
            offset += row_cell_size(vector) + (padding ? padding[i] : 0);
            base += vector->bytes.size;
        }
    }
    if (strings_size == 0) return;
    buffer_reserve(indirect, strings_size);
    for (size_t i = 0; i < batch->column_count; i++)
        put_bytes(indirect, buffer_slice(&batch->columns[i].bytes));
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
