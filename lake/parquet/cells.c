#include "lake/parquet/cells.h"

#define SPECIALIZED static inline __attribute__((always_inline))

/* Calls kernel(width, ...) with a width that is known at compile time. */
#define WITH_WIDTH(physical, kernel, ...)                                                          \
    switch (physical_width(physical)) {                                                            \
    case 1: kernel(1, __VA_ARGS__); break;                                                         \
    case 2: kernel(2, __VA_ARGS__); break;                                                         \
    case 4: kernel(4, __VA_ARGS__); break;                                                         \
    case 8: kernel(8, __VA_ARGS__); break;                                                         \
    default: kernel(16, __VA_ARGS__);                                                              \
    }

static uint32_t *extend_offsets(struct vector *strings, size_t count) {
    strings->count += count;
    return (uint32_t *)buffer_extend(&strings->values, count * sizeof(uint32_t));
}

static uint8_t *extend_values(struct vector *fixed, size_t count) {
    fixed->count += count;
    return buffer_extend(&fixed->values, count * physical_width(fixed->physical));
}

void cells_pad(struct vector *vector) {
    if (vector->physical == PHYS_BYTES)
        memset(buffer_reserve(&vector->bytes, CELLS_PADDING), 0, CELLS_PADDING);
}

size_t cells_widest(const struct vector *dense) {
    if (dense->physical != PHYS_BYTES) return physical_width(dense->physical);
    const uint32_t *offsets = cells_offsets(dense);
    uint32_t widest = 0;
    for (size_t i = 0; i < dense->count; i++) widest = MAX(widest, offsets[i + 1] - offsets[i]);
    return widest + sizeof *offsets;
}

bool cells_are_alike(const struct vector *vector, size_t first, size_t count) {
    struct slice value = cell_value(vector_cell(vector, first));
    if (vector->nullable && bits_count(vector->valid.data, first, count) < count) return false;
    if (vector->physical == PHYS_BYTES)
        for (size_t i = 1; i < count; i++)
            if (cells_string(vector, first + i).size != value.size) return false;
    return slice_equal(slice_of(value.data, (count - 1) * value.size),
                       slice_of(value.data + value.size, (count - 1) * value.size));
}

void cells_truncate(struct vector *dense, size_t count) {
    dense->count = count;
    if (dense->physical == PHYS_BYTES) {
        dense->values.size = (count + 1) * sizeof(uint32_t);
        dense->bytes.size = cells_offsets(dense)[count];
    } else {
        dense->values.size = count * physical_width(dense->physical);
    }
}

void cells_copy(struct vector *to, const struct vector *from, size_t first, size_t count) {
    if (count == 0) return;
    size_t width = physical_width(from->physical);
    if (width) {
        memcpy(extend_values(to, count), from->values.data + first * width, count * width);
        return;
    }
    const uint32_t *offsets = cells_offsets(from) + first;
    uint32_t shift = (uint32_t)to->bytes.size - offsets[0];
    uint32_t *ends = extend_offsets(to, count);
    for (size_t i = 0; i < count; i++) ends[i] = offsets[i + 1] + shift;
    put_bytes(&to->bytes, slice_of(from->bytes.data + offsets[0], offsets[count] - offsets[0]));
}

SPECIALIZED void copy_present(size_t width, struct vector *to, const struct vector *from,
                              size_t first, size_t count) {
    uint8_t *out = buffer_reserve(&to->values, count * width);
    const uint8_t *values = from->values.data, *valid = from->valid.data;
    size_t taken = 0;
    for (size_t row = first; row < first + count; row++) {
        memcpy(out + taken * width, values + row * width, width);
        taken += bitmap_get(valid, row);
    }
    extend_values(to, taken);
}

void cells_copy_present(struct vector *to, const struct vector *from, size_t first, size_t count) {
    if (from->physical != PHYS_BYTES) {
        WITH_WIDTH(from->physical, copy_present, to, from, first, count);
        return;
    }
    for (size_t row = first, end = first + count; row < end; row++) {
        size_t start = row;
        while (row < end && bitmap_get(from->valid.data, row)) row++;
        cells_copy(to, from, start, row - start);
    }
}

void cells_repeat(struct vector *to, struct slice value, size_t count) {
    bool is_string = to->physical == PHYS_BYTES;
    if (is_string) {
        uint32_t *ends = extend_offsets(to, count), end = (uint32_t)to->bytes.size;
        for (size_t i = 0; i < count; i++) ends[i] = end += (uint32_t)value.size;
    }
    size_t size = count * value.size;
    if (size == 0) return;
    uint8_t *out = is_string ? buffer_extend(&to->bytes, size) : extend_values(to, count);
    memcpy(out, value.data, value.size);
    for (size_t done = value.size; done < size; done *= 2)
        memcpy(out + done, out, MIN(done, size - done));
}

SPECIALIZED void gather(size_t width, uint8_t *restrict out, const uint8_t *values,
                        const uint16_t *indices, size_t count) {
    for (size_t i = 0; i < count; i++) memcpy(out + i * width, values + indices[i] * width, width);
}

void cells_gather(struct vector *to, const struct vector *dictionary, const uint16_t *indices,
                  size_t count) {
    if (to->physical != PHYS_BYTES) {
        uint8_t *out = extend_values(to, count);
        WITH_WIDTH(to->physical, gather, out, dictionary->values.data, indices, count);
        return;
    }
    const uint32_t *offsets = cells_offsets(dictionary);
    uint32_t *ends = extend_offsets(to, count), end = (uint32_t)to->bytes.size;
    for (size_t i = 0; i < count; i++)
        ends[i] = end += offsets[indices[i] + 1] - offsets[indices[i]];
    uint8_t *out = buffer_reserve(&to->bytes, end - to->bytes.size + CELLS_PADDING);
    const uint8_t *bytes = dictionary->bytes.data;
    for (size_t i = 0; i < count; i++) {
        uint32_t start = offsets[indices[i]], size = offsets[indices[i] + 1] - start;
        copy_padded(out, bytes + start, size);
        out += size;
    }
    to->bytes.size = end;
}

SPECIALIZED void spread(size_t width, struct vector *vector, size_t first, size_t from) {
    uint8_t *values = vector->values.data;
    for (size_t row = vector->count; row-- > first;) {
        if (bitmap_get(vector->valid.data, row))
            memmove(values + row * width, values + --from * width, width);
        else
            memset(values + row * width, 0, width);
    }
}

void cells_spread(struct vector *vector, size_t first, size_t count) {
    size_t from = vector->count, nulls = first + count - from;
    if (nulls == 0) return;
    if (vector->physical != PHYS_BYTES) {
        extend_values(vector, nulls);
        WITH_WIDTH(vector->physical, spread, vector, first, from);
        return;
    }
    extend_offsets(vector, nulls);
    uint32_t *offsets = (uint32_t *)vector->values.data;
    for (size_t row = vector->count; row-- > first;) {
        offsets[row + 1] = offsets[from];
        from -= bitmap_get(vector->valid.data, row);
    }
}

/* Bitmaps are handled this many bits at a time, which fit in a word wherever they start. */
enum { STRIDE = 56 };

static uint64_t low_bits(size_t count) {
    return ((uint64_t)1 << count) - 1;
}

static uint64_t load_bits(const uint8_t *bitmap, size_t first, size_t count) {
    uint64_t word = 0;
    memcpy(&word, bitmap + first / 8, bitmap_size(first % 8 + count));
    return word >> (first % 8) & low_bits(count);
}

static void append_bits(struct buffer *to, size_t used, uint64_t bits, size_t count) {
    buffer_reserve(to, sizeof bits);
    uint8_t *at = to->data + used / 8;
    store_u64(at, bits << (used % 8) | (used % 8 ? *at : 0));
    to->size = bitmap_size(used + count);
}

size_t bits_count(const uint8_t *bitmap, size_t first, size_t count) {
    size_t set = 0;
    for (size_t at = 0; at < count; at += STRIDE)
        set += (size_t)__builtin_popcountll(load_bits(bitmap, first + at, MIN(count - at, STRIDE)));
    return set;
}

void bits_copy(struct buffer *to, size_t used, const uint8_t *from, size_t first, size_t count) {
    for (size_t at = 0; at < count; at += STRIDE) {
        size_t step = MIN(count - at, STRIDE);
        append_bits(to, used + at, load_bits(from, first + at, step), step);
    }
}

void bits_repeat(struct buffer *to, size_t used, bool value, size_t count) {
    for (size_t at = 0; at < count; at += STRIDE) {
        size_t step = MIN(count - at, STRIDE);
        append_bits(to, used + at, value ? low_bits(step) : 0, step);
    }
}
