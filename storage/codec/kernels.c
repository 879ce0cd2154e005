/* kernels.c: built once per instruction set, with KERNELS naming the table. The loops are plain C
 * for the compiler to vectorize. Only two things that it cannot find are spelled out for AVX2:
 * turning flags into bits, and unpacking eight codes at a time. */
#include "storage/codec/kernels.h"

#include "storage/codec/decimal.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

enum { FEW_VALUES = 16 }; /* Up to here, comparing with a whole list beats searching it. */

static void keep_in_blooms(const uint8_t *values, size_t width, size_t count,
                           const struct predicate *predicate, struct selection *selection) {
    for (size_t start = 0; start < count; start += 64) {
        uint64_t kept = 0;
        for (uint64_t rows = selection->words[start / 64]; rows; rows &= rows - 1) {
            size_t bit = (size_t)__builtin_ctzll(rows);
            struct slice value = slice_of(values + (start + bit) * width, width);
            kept |= (uint64_t)predicate_blooms_have(predicate, value) << bit;
        }
        selection->words[start / 64] = kept;
    }
}

static inline uint64_t flags_to_word(const uint8_t flags[64]) {
    uint64_t word = 0;
#ifdef __AVX2__
    for (size_t i = 0; i < 64; i += 32) {
        __m256i tops = _mm256_slli_epi16(_mm256_loadu_si256((const __m256i *)(flags + i)), 7);
        word |= (uint64_t)(uint32_t)_mm256_movemask_epi8(tops) << i;
    }
#else
    /* The product gathers the low bits of eight bytes in its top byte. */
    for (size_t i = 0; i < 64; i += 8)
        word |= (load_u64(flags + i) * 0x0102040810204080) >> 56 << i;
#endif
    return word;
}

#define PASTE(name, type) name##_##type
#define EXPAND(name, type) PASTE(name, type)
#define FN(name) EXPAND(name, T)

typedef __int128 int128;

/* NOLINTBEGIN(readability-duplicate-include) */
#define IS_INTEGER
#define IS_NARROW
#define T int8_t
#include "storage/codec/kernels.inc"
#define T int16_t
#include "storage/codec/kernels.inc"
#define T int32_t
#include "storage/codec/kernels.inc"
#define T int64_t
#include "storage/codec/kernels.inc"
#undef IS_NARROW
#define T int128
#include "storage/codec/kernels.inc"
#undef IS_INTEGER
#define T float
#include "storage/codec/kernels.inc"
#define T double
#include "storage/codec/kernels.inc"
/* NOLINTEND(readability-duplicate-include) */

static void keep_flagged(const uint8_t *flags, size_t count, bool wanted,
                         struct selection *selection) {
    uint64_t flip = wanted ? 0 : UINT64_MAX;
    size_t start = 0;
    for (; start + 64 <= count; start += 64)
        selection->words[start / 64] &= flags_to_word(flags + start) ^ flip;
    if (start == count) return;
    uint8_t tail[64] = {0};
    memcpy(tail, flags + start, count - start);
    selection->words[start / 64] &= flags_to_word(tail) ^ flip;
}

static size_t count_selected(const struct selection *selection) {
    size_t count = 0;
    for (size_t i = 0; i < SELECTION_WORDS; i++)
        count += (size_t)__builtin_popcountll(selection->words[i]);
    return count;
}

static void measure(const int64_t *values, size_t count, struct integer_stats *out) {
    int64_t min = values[0], max = values[0];
    int64_t min_delta = count > 1 ? INT64_MAX : 0, max_delta = count > 1 ? INT64_MIN : 0;
    size_t runs = 1;
    for (size_t i = 1; i < count; i++) {
        int64_t value = values[i], delta = (int64_t)((uint64_t)value - (uint64_t)values[i - 1]);
        min = MIN(min, value);
        max = MAX(max, value);
        min_delta = MIN(min_delta, delta);
        max_delta = MAX(max_delta, delta);
        runs += delta != 0;
    }
    *out = (struct integer_stats){min, max, min_delta, max_delta, runs};
}

#ifdef __AVX2__
/* Eight codes take exactly width bytes, so one shuffle and one shift serve a whole sequence. A code
 * must lie within the four bytes of its lane, wherever in a byte it starts. */
enum { LANE_MAX_WIDTH = 25 };

struct lanes {
    __m256i shuffle, shift, mask;
    size_t upper_half; /* The byte that holds the start of the fifth code. */
};

static inline struct lanes lanes_for(unsigned width) {
    int half = (int)width / 2;
    __m256i bit = _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
                                     _mm256_set1_epi32((int)width));
    __m256i byte = _mm256_sub_epi32(_mm256_srli_epi32(bit, 3),
                                    _mm256_setr_epi32(0, 0, 0, 0, half, half, half, half));
    return (struct lanes){
        .shuffle = _mm256_add_epi32(_mm256_mullo_epi32(byte, _mm256_set1_epi32(0x01010101)),
                                    _mm256_set1_epi32(0x03020100)),
        .shift = _mm256_and_si256(bit, _mm256_set1_epi32(7)),
        .mask = _mm256_set1_epi32((1 << width) - 1),
        .upper_half = (size_t)half,
    };
}

static inline __m256i lanes_load(const struct lanes *lanes, const uint8_t *at) {
    __m256i bytes =
        _mm256_loadu2_m128i((const __m128i *)(at + lanes->upper_half), (const __m128i *)at);
    __m256i codes = _mm256_srlv_epi32(_mm256_shuffle_epi8(bytes, lanes->shuffle), lanes->shift);
    return _mm256_and_si256(codes, lanes->mask);
}

static void unpack_lanes(struct packed packed, size_t count, int64_t *out) {
    struct lanes lanes = lanes_for(packed.width);
    __m256i base = _mm256_set1_epi64x((int64_t)packed.base);
    __m256i step = _mm256_set1_epi64x((int64_t)packed.step);
    for (size_t i = 0; i < count; i += 8, packed.codes += packed.width) {
        __m256i codes = lanes_load(&lanes, packed.codes);
        __m256i low = _mm256_cvtepu32_epi64(_mm256_castsi256_si128(codes));
        __m256i high = _mm256_cvtepu32_epi64(_mm256_extracti128_si256(codes, 1));
        __m256i *to = (__m256i *)(out + i);
        _mm256_storeu_si256(to, _mm256_add_epi64(base, _mm256_mul_epu32(low, step)));
        _mm256_storeu_si256(to + 1, _mm256_add_epi64(base, _mm256_mul_epu32(high, step)));
    }
}

static void lanes_between(struct packed packed, size_t count, int low, int high,
                          struct selection *selection) {
    struct lanes lanes = lanes_for(packed.width);
    __m256i below = _mm256_set1_epi32(low - 1), above = _mm256_set1_epi32(high + 1);
    uint8_t *bytes = (uint8_t *)selection->words;
    for (size_t i = 0; i < DIV_CEIL(count, 8); i++, packed.codes += packed.width) {
        __m256i codes = lanes_load(&lanes, packed.codes);
        __m256i inside =
            _mm256_and_si256(_mm256_cmpgt_epi32(codes, below), _mm256_cmpgt_epi32(above, codes));
        bytes[i] &= (uint8_t)_mm256_movemask_ps(_mm256_castsi256_ps(inside));
    }
}
#endif

static void unpack(const struct packed *packed, size_t count, int64_t *restrict out) {
#ifdef __AVX2__
    if (packed->width <= LANE_MAX_WIDTH && packed->step <= UINT32_MAX) {
        unpack_lanes(*packed, count, out);
        return;
    }
#endif
    struct packed local = *packed;
    for (size_t i = 0; i < count; i++) out[i] = packed_get(&local, i);
}

static void codes_between(const struct packed *packed, size_t count, uint64_t low, uint64_t high,
                          struct selection *selection) {
#ifdef __AVX2__
    if (packed->width <= LANE_MAX_WIDTH) {
        lanes_between(*packed, count, (int)low, (int)high, selection);
        return;
    }
#endif
    struct packed local = *packed;
    for (size_t start = 0; start < count; start += 64) {
        uint64_t rows = selection->words[start / 64], kept = 0;
        for (; rows; rows &= rows - 1) {
            int row = __builtin_ctzll(rows);
            kept |= (uint64_t)(packed_code(&local, start + row) - low <= high - low) << row;
        }
        selection->words[start / 64] = kept;
    }
}

static void add_decimals(enum physical physical, const int64_t *restrict digits, size_t count,
                         double scale, int64_t *restrict bits) {
    if (physical == PHYS_F32)
        for (size_t i = 0; i < count; i++)
            bits[i] = decimal_add(PHYS_F32, digits[i], scale, bits[i]);
    else
        for (size_t i = 0; i < count; i++)
            bits[i] = decimal_add(PHYS_F64, digits[i], scale, bits[i]);
}

#define NARROW_TYPES(name) name##_int8_t, name##_int16_t, name##_int32_t, name##_int64_t

const struct kernels KERNELS = {
    .name = KERNELS_NAME,
    .filter = {NARROW_TYPES(filter), filter_int128, filter_float, filter_double},
    .pick = {NARROW_TYPES(pick), pick_int128, pick_int32_t, pick_int64_t},
    .widen = {NARROW_TYPES(widen), NULL, widen_int32_t, widen_int64_t},
    .narrow = {NARROW_TYPES(narrow), NULL, narrow_int32_t, narrow_int64_t},
    .keep_flagged = keep_flagged,
    .count = count_selected,
    .measure = measure,
    .unpack = unpack,
    .codes_between = codes_between,
    .add_decimals = add_decimals,
};
