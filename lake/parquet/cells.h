/* cells.h: moving ranges of cells between vectors. Parquet stores only the values that are not
 * NULL, with a bitmap apart, so a page is held as a dense vector: one that is not nullable. */
#pragma once

#include "model/batch.h"

/* Loops over strings move this many bytes at a time, so their buffers have as many to spare. */
enum { CELLS_PADDING = 16 };

static inline const uint32_t *cells_offsets(const struct vector *strings) {
    return (const uint32_t *)strings->values.data;
}

static inline struct slice cells_string(const struct vector *strings, size_t i) {
    const uint32_t *offsets = cells_offsets(strings);
    return slice_of(strings->bytes.data + offsets[i], offsets[i + 1] - offsets[i]);
}

/* What a range takes in a vector, but for the bitmap. */
static inline size_t cells_size(const struct vector *vector, size_t first, size_t count) {
    if (vector->physical != PHYS_BYTES) return count * physical_width(vector->physical);
    const uint32_t *offsets = cells_offsets(vector);
    return count * sizeof *offsets + (offsets[first + count] - offsets[first]);
}

/* May read and write CELLS_PADDING bytes too many. */
static inline void copy_padded(uint8_t *to, const uint8_t *from, size_t size) {
    size_t at = 0;
    do memcpy(to + at, from + at, CELLS_PADDING);
    while ((at += CELLS_PADDING) < size);
}

void cells_pad(struct vector *vector);           /* Lasts until the vector next changes. */
size_t cells_widest(const struct vector *dense); /* The greatest cells_size of one cell. */
bool cells_are_alike(const struct vector *vector, size_t first, size_t count);
void cells_truncate(struct vector *dense, size_t count);

/* These append values to `to` and raise its count, and leave its bitmap alone. */
void cells_copy(struct vector *to, const struct vector *from, size_t first, size_t count);
void cells_copy_present(struct vector *to, const struct vector *from, size_t first, size_t count);
void cells_repeat(struct vector *to, struct slice value, size_t count);
/* The dictionary is padded. */
void cells_gather(struct vector *to, const struct vector *dictionary, const uint16_t *indices,
                  size_t count);
/* The values from first on are those of the set bits among the next count of the vector's bitmap.
 * Moves each to its row. */
void cells_spread(struct vector *vector, size_t first, size_t count);

size_t bits_count(const uint8_t *bitmap, size_t first, size_t count);
/* Both append to a bitmap that has `used` bits, and keep its spare ones zero. */
void bits_copy(struct buffer *to, size_t used, const uint8_t *from, size_t first, size_t count);
void bits_repeat(struct buffer *to, size_t used, bool value, size_t count);
