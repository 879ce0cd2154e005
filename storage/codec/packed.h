/* packed.h: frame of reference with bit-packing, which every other encoding is built from.
 *
 *     width (u8) | base (zigzag varint) | step (varint) | codes, width bits each, lowest bit first
 *
 * Value i is base + step * code i, modulo 2^64. A width of 0 is a constant and one of 64 is plain.
 * The step divides out what prices in cents and times in whole seconds have in common.
 *
 * Codes lie end to end rather than interleaved by SIMD lane: an update reads single cells of every
 * column, and here a cell is one load. Widths from 57 to 63 would need two, so they round up. */
#pragma once

#include "base/buffer.h"
#include "base/reader.h"
#include "storage/codec/selection.h"

/* Decoders load whole words and vectors. This many bytes after any encoding must be readable. */
enum { CODEC_PADDING = 128 };

struct packed {
    const uint8_t *codes;
    uint64_t base, step;
    unsigned width;
};

/* Borrows the reader's bytes. Any fault sets overrun. */
struct packed packed_read(struct reader *in, size_t count);
/* Removes from selection the values outside low to high, without decoding any. */
void packed_filter(const struct packed *packed, size_t count, int64_t low, int64_t high,
                   struct selection *selection);
/* The same for the codes from first to last, which fits the width. */
void packed_keep_codes(const struct packed *packed, size_t count, uint64_t first, uint64_t last,
                       struct selection *selection);

/* The width that codes up to highest need. */
static inline unsigned packed_width(uint64_t highest) {
    unsigned width = highest ? 64 - (unsigned)__builtin_clzll(highest) : 0;
    return width > 56 ? 64 : width;
}

static inline uint64_t packed_highest_code(const struct packed *packed) {
    return packed->width == 64 ? UINT64_MAX : ((uint64_t)1 << packed->width) - 1;
}

static inline uint64_t packed_code(const struct packed *packed, size_t i) {
    size_t bit = i * packed->width;
    return (load_u64(packed->codes + bit / 8) >> (bit % 8)) & packed_highest_code(packed);
}

static inline int64_t packed_get(const struct packed *packed, size_t i) {
    return (int64_t)(packed->base + packed->step * packed_code(packed, i));
}
