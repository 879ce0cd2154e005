/* kernels.c: built once per instruction set, with ENCODING naming the table. It is all plain C, in
 * short loops that the compiler can vectorize.
 *
 * Integers are first made unsigned offsets from some origin. Nearly every block lies within 2^30 of
 * its first value, whatever its type, and then the offsets take 32 bits: twice as many fit a
 * vector, and AVX2 can multiply those and take their minimum. integers.inc does the rest. */
#include "storage/encode/kernels.h"

#include <math.h>

#include "base/bitmap.h"
#include "storage/codec/decimal.h"
#include "storage/codec/integers.h"

enum {
    PACK_MAX_WIDTH = 56, /* A wider code might not fit a word beside what is pending. */
    SLOT_BITS = 11,
    SAMPLE_ROWS = 64,
    SAMPLE_MAX_DISTINCT = 59, /* 64 draws from a full dictionary give 57, on average. */
    STEP_SAMPLE_ROWS = 12,
    NEAR_ULPS = 3, /* A greater correction means that the digits are of no use. */
};

/* Packing. The analyzer cannot follow how many codes each halving leaves. */
/* NOLINTBEGIN(clang-analyzer-core.UndefinedBinaryOperatorResult) */

/* Stores a whole word after every code, so that the loop has no branch. */
static void pack_singly(const uint64_t *codes, size_t count, unsigned width, uint8_t *to) {
    uint64_t pending = 0;
    unsigned filled = 0;
    for (size_t i = 0; i < count; i++) {
        pending |= codes[i] << filled;
        store_u64(to, pending);
        filled += width;
        to += filled / 8;
        pending >>= filled & ~7U;
        filled %= 8;
    }
}

/* That loop is serial, so neighbours are first joined into codes twice as wide, while those fit. */
static void pack_uint64_t(const uint64_t *codes, size_t count, unsigned width, uint8_t *to) {
    uint64_t halves[2][BLOCK_ROWS / 2];
    for (size_t turn = 0; 2 * width <= PACK_MAX_WIDTH && count > 1; turn++, width *= 2) {
        uint64_t *restrict joined = halves[turn % 2];
        for (size_t i = 0; i < count / 2; i++) joined[i] = codes[2 * i] | codes[2 * i + 1] << width;
        if (count % 2) joined[count / 2] = codes[count - 1];
        count = DIV_CEIL(count, 2);
        codes = joined;
    }
    if (width == 64)
        memcpy(to, codes, count * sizeof *codes);
    else
        pack_singly(codes, count, width, to);
}

/* NOLINTEND(clang-analyzer-core.UndefinedBinaryOperatorResult) */

static void pack_uint32_t(const uint32_t *codes, size_t count, unsigned width, uint8_t *to) {
    uint64_t joined[BLOCK_ROWS];
    if (2 * width > PACK_MAX_WIDTH) {
        for (size_t i = 0; i < count; i++) joined[i] = codes[i];
        pack_uint64_t(joined, count, width, to);
        return;
    }
    for (size_t i = 0; i < count / 2; i++) {
        uint64_t pair = load_u64(codes + 2 * i);
        joined[i] = (pair & UINT32_MAX) | pair >> 32 << width;
    }
    if (count % 2) joined[count / 2] = codes[count - 1];
    pack_uint64_t(joined, DIV_CEIL(count, 2), 2 * width, to);
}

/* Appends all of a packed sequence but its codes, and returns where those go. */
static uint8_t *put_frame(const struct packed *frame, size_t count, struct buffer *out) {
    put_u8(out, (uint8_t)frame->width);
    put_varint(out, frame->base << 1 ^ -(frame->base >> 63));
    put_varint(out, frame->step);
    size_t size = bitmap_size(count * frame->width);
    buffer_reserve(out, size + sizeof(uint64_t));
    return buffer_extend(out, size);
}

/* Integers */

static uint64_t gcd(uint64_t a, uint64_t b) {
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Modulo 2^64, and so modulo 2^32 as well. Each round doubles the correct bits. */
static uint64_t inverse_of(uint64_t odd) {
    uint64_t inverse = odd;
    for (int i = 0; i < 5; i++) inverse *= 2 - odd * inverse;
    return inverse;
}

/* Eight flags, each 0 or 1, as bits: the product gathers them in its top byte. */
static inline uint64_t flags_to_byte(const uint8_t *flags) {
    return (load_u64(flags) * 0x0102040810204080) >> 56;
}

#define PASTE(name, type) name##_##type
#define EXPAND(name, type) PASTE(name, type)
#define FN(name) EXPAND(name, U)

/* NOLINTBEGIN(readability-duplicate-include) */
#define U uint32_t
#define S int32_t
#include "storage/encode/integers.inc"
#define U uint64_t
#define S int64_t
#include "storage/encode/integers.inc"
/* NOLINTEND(readability-duplicate-include) */

static inline int64_t integer_at(enum physical physical, const void *values, size_t i) {
    switch (physical) {
    case PHYS_I8: return ((const int8_t *)values)[i];
    case PHYS_I16: return ((const int16_t *)values)[i];
    case PHYS_I32: return ((const int32_t *)values)[i];
    default: return ((const int64_t *)values)[i];
    }
}

/* False if some offset would not be below 2^31, and so their differences not fit 32 bits. */
static inline bool try_offsets(enum physical physical, const void *values, size_t count,
                               uint64_t origin, uint32_t *restrict offsets) {
    uint64_t any = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = (uint64_t)integer_at(physical, values, i) - origin;
        any |= physical == PHYS_I64 ? offset : (uint32_t)offset;
        offsets[i] = (uint32_t)offset;
    }
    return any <= INT32_MAX;
}

/* The start of a window of 2^31 around the first value, which stays within the type's range: so no
 * value outside it can wrap into it. */
static uint64_t origin_for(enum physical physical, const void *values) {
    const int64_t reach = 1 << 30, highest = physical == PHYS_I64 ? INT64_MAX : INT32_MAX;
    int64_t first = integer_at(physical, values, 0);
    return (uint64_t)(MIN(MAX(first, -highest - 1 + reach), highest - reach + 1) - reach);
}

static struct integer_range write_integers(enum physical physical, const void *values, size_t count,
                                           struct buffer *out) {
    CHECK(count > 0 && count <= BLOCK_ROWS);
    uint32_t narrow[BLOCK_ROWS];
    uint64_t origin = origin_for(physical, values);
    bool fits;
    switch (physical) { /* So that each copy of the loop has a constant type. */
    case PHYS_I8: fits = try_offsets(PHYS_I8, values, count, origin, narrow); break;
    case PHYS_I16: fits = try_offsets(PHYS_I16, values, count, origin, narrow); break;
    case PHYS_I32: fits = try_offsets(PHYS_I32, values, count, origin, narrow); break;
    default: fits = try_offsets(PHYS_I64, values, count, origin, narrow); break;
    }
    if (fits) return write_offsets_uint32_t(narrow, count, origin, out);

    uint64_t wide[BLOCK_ROWS];
    origin = (uint64_t)INT64_MIN;
    kernels->widen[physical](values, count, (int64_t *)wide);
    for (size_t i = 0; i < count; i++) wide[i] -= origin;
    return write_offsets_uint64_t(wide, count, origin, out);
}

/* Floats */

/* The compiler may not reorder a minimum of floats, so this keeps many minima side by side. */
static inline struct float_range bound(enum physical physical, const int64_t *bits, size_t count) {
    enum { WAYS = 32 };
    struct float_range range = {INFINITY, -INFINITY, 0};
    double mins[WAYS], maxes[WAYS];
    for (size_t way = 0; way < WAYS; way++) mins[way] = range.min, maxes[way] = range.max;
    for (size_t start = 0; start < count; start += WAYS) {
        size_t ways = MIN(count - start, WAYS);
        for (size_t way = 0; way < ways; way++) {
            double value = decimal_to_double(physical, bits[start + way]);
            mins[way] = MIN(value, mins[way]);
            maxes[way] = MAX(value, maxes[way]);
        }
    }
    for (size_t way = 0; way < WAYS; way++) {
        range.min = MIN(mins[way], range.min);
        range.max = MAX(maxes[way], range.max);
    }
    const int64_t unsign = physical == PHYS_F32 ? INT32_MAX : INT64_MAX;
    const int64_t infinity = physical == PHYS_F32 ? 0x7f800000 : 0x7ff0000000000000;
    for (size_t i = 0; i < count; i++) range.nans += (bits[i] & unsign) > infinity;
    return range;
}

static struct float_range bound_floats(enum physical physical, const int64_t *bits, size_t count) {
    return physical == PHYS_F32 ? bound(PHYS_F32, bits, count) : bound(PHYS_F64, bits, count);
}

static inline size_t split(enum physical physical, const int64_t *restrict bits, size_t count,
                           double scale, int64_t *restrict digits, int64_t *restrict corrections) {
    const uint64_t zero = load_u64(&(double){DECIMAL_PIVOT}), reach = (uint64_t)1 << 50;
    size_t outliers = 0;
    for (size_t i = 0; i < count; i++) {
        double pivoted = decimal_to_double(physical, bits[i]) * scale + DECIMAL_PIVOT;
        uint64_t rounded = load_u64(&pivoted) - zero; /* Beyond reach if it was, or was a NaN. */
        uint64_t correction =
            (uint64_t)bits[i] - (uint64_t)decimal_add(physical, (int64_t)rounded, scale, 0);
        bool is_outlier = (rounded + reach >= 2 * reach) | (correction + NEAR_ULPS > 2 * NEAR_ULPS);
        digits[i] = (int64_t)rounded;
        corrections[i] = is_outlier ? DECIMAL_OUTLIER : (int64_t)correction;
        outliers += is_outlier;
    }
    return outliers;
}

static size_t split_decimals(enum physical physical, const int64_t *bits, size_t count,
                             double scale, int64_t *digits, int64_t *corrections) {
    return physical == PHYS_F32 ? split(PHYS_F32, bits, count, scale, digits, corrections)
                                : split(PHYS_F64, bits, count, scale, digits, corrections);
}

const struct encoding_kernels ENCODING = {write_integers, bound_floats, split_decimals};
