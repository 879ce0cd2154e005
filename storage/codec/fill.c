#include "storage/codec/fill.h"

#include "storage/codec/prefetch.h"

void set_even_ends(uint32_t *ends, size_t count, size_t start, size_t size) {
    enum { LINE = CACHE_LINE / sizeof *ends };
    uint32_t end = (uint32_t)start, step = (uint32_t)size, ahead[LINE];
    for (uint32_t i = 0; i < LINE; i++) ahead[i] = (i + 1) * step;
    for (; count >= LINE; count -= LINE, ends += LINE, end += LINE * step) {
        prefetch_ahead(ends);
        for (size_t i = 0; i < LINE; i++) ends[i] = end + ahead[i];
    }
    for (size_t i = 0; i < count; i++) ends[i] = end + ahead[i];
}

/* Eight bits from any place in a bitmap that has them all. */
static inline uint8_t byte_at(const uint8_t *bitmap, size_t bit) {
    return bit % 8 ? (uint8_t)(load_u16(bitmap + bit / 8) >> bit % 8) : bitmap[bit / 8];
}

/* The bits that it copies to are all set. */
static void copy_validity(uint8_t *to, size_t start, const uint8_t *from, size_t first,
                          size_t count) {
    for (size_t i = 0; i < count;) {
        size_t row = start + i;
        if (row % 8 == 0 && i + 8 <= count) {
            to[row / 8] = byte_at(from, first + i);
            i += 8;
        } else {
            to[row / 8] ^= (uint8_t)(!bitmap_get(from, first + i++) << row % 8);
        }
    }
}

void vector_append_range(struct vector *to, const struct vector *from, size_t first, size_t count) {
    CHECK(to->physical == from->physical && to->nullable == from->nullable);
    CHECK(first + count <= from->count);
    if (count == 0) return;
    size_t width = physical_width(to->physical), start = to->count;
    void *values = vector_extend(to, count);
    if (width) {
        memcpy(values, from->values.data + first * width, count * width);
    } else {
        const uint32_t *offsets = (const uint32_t *)from->values.data + first;
        uint32_t *ends = values, shift = (uint32_t)to->bytes.size - offsets[0];
        for (size_t i = 0; i < count; i++) ends[i] = offsets[i + 1] + shift;
        size_t size = offsets[count] - offsets[0];
        if (size) put_bytes(&to->bytes, slice_of(from->bytes.data + offsets[0], size));
        CHECK(to->bytes.size <= UINT32_MAX);
    }
    if (to->nullable) copy_validity(to->valid.data, start, from->valid.data, first, count);
}
