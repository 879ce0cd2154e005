/* fill.h: appending many rows to a vector at once, for decoders. */
#pragma once

#include "model/batch.h"

/* Adds count rows that are not NULL. Returns where the caller must put their values, or for
 * PHYS_BYTES the offsets of their ends. */
static inline void *vector_extend(struct vector *vector, size_t count) {
    size_t row = vector->count, end = row + count;
    if (vector->nullable) {
        put_zeros(&vector->valid, bitmap_size(end) - vector->valid.size);
        for (; row < end && row % 8; row++) bitmap_set(vector->valid.data, row);
        memset(vector->valid.data + row / 8, 0xff, (end - row) / 8);
        for (row += (end - row) / 8 * 8; row < end; row++) bitmap_set(vector->valid.data, row);
    }
    vector->count = end;
    size_t width = physical_width(vector->physical);
    return buffer_extend(&vector->values, count * (width ? width : sizeof(uint32_t)));
}

/* Stores where each of count strings of one size ends, if the first is at start. */
void set_even_ends(uint32_t *ends, size_t count, size_t start, size_t size);

/* Appends count rows of a vector of the same type, from first on. */
void vector_append_range(struct vector *to, const struct vector *from, size_t first, size_t count);

/* The memory that it holds, in use or not. */
static inline size_t vector_footprint(const struct vector *vector) {
    return vector->values.capacity + vector->bytes.capacity + vector->valid.capacity;
}

/* Strings up to this long are copied as if they were this long, which takes no call and no loop. So
 * this many bytes from a string's start must be readable. */
enum { STRING_SLACK = 32 };

static inline void copy_string(uint8_t *to, struct slice string) {
    if (string.size <= STRING_SLACK)
        memcpy(to, string.data, STRING_SLACK);
    else
        memcpy(to, string.data, string.size);
}

/* Appends the strings to bytes, and stores where each ends. */
static inline void copy_strings(const struct slice *strings, size_t count, uint32_t *ends,
                                struct buffer *bytes) {
    size_t end = bytes->size, total = 0;
    for (size_t i = 0; i < count; i++) total += strings[i].size;
    CHECK(end + total <= UINT32_MAX);
    buffer_reserve(bytes, total + STRING_SLACK);
    uint8_t *to = bytes->data;
    for (size_t i = 0; i < count; i++) {
        struct slice string = strings[i];
        copy_string(to + end, string);
        end += string.size;
        ends[i] = (uint32_t)end;
    }
    bytes->size = end;
}
