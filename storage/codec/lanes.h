/* lanes.h: the loops of kernels.c that a compiler cannot vectorize, spelled out for AVX2.
 *
 * Eight codes take exactly `width` bytes, so one shuffle puts each group's codes in lanes of their
 * own, and one shift aligns them, throughout a sequence. A code must lie within its lane's bytes,
 * wherever in a byte it starts.
 *
 * These work on whole groups, and so read past the last code, within CODEC_PADDING. */
#pragma once

#include <immintrin.h>

#include "storage/codec/packed.h"
#include "storage/codec/prefetch.h"

enum { LANE_MAX_WIDTH = 25 };

static inline __m256i load_halves(const uint8_t *lower, const uint8_t *upper) {
    return _mm256_loadu2_m128i((const __m128i *)upper, (const __m128i *)lower);
}

/* Eight lanes of 32 bits */

struct lanes {
    __m256i shuffle;
    __m256i raise;     /* Puts a code at the top of its lane. */
    size_t upper_half; /* The byte that holds the start of the fifth code. */
};

/* For codes that start at that bit of a byte. */
static inline struct lanes lanes_for(unsigned width, unsigned phase) {
    int half = (int)(4 * width + phase) / 8;
    __m256i bit = _mm256_add_epi32(_mm256_mullo_epi16(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
                                                      _mm256_set1_epi32((int)width)),
                                   _mm256_set1_epi32((int)phase));
    __m256i byte = _mm256_sub_epi32(_mm256_srli_epi32(bit, 3),
                                    _mm256_setr_epi32(0, 0, 0, 0, half, half, half, half));
    return (struct lanes){
        .shuffle = _mm256_add_epi32(_mm256_mullo_epi32(byte, _mm256_set1_epi32(0x01010101)),
                                    _mm256_set1_epi32(0x03020100)),
        .raise = _mm256_sub_epi32(_mm256_set1_epi32(32 - (int)width),
                                  _mm256_and_si256(bit, _mm256_set1_epi32(7))),
        .upper_half = (size_t)half,
    };
}

/* Below each code are stray bits. */
static inline __m256i lanes_raised(const struct lanes *lanes, const uint8_t *at) {
    __m256i bytes = _mm256_shuffle_epi8(load_halves(at, at + lanes->upper_half), lanes->shuffle);
    return _mm256_sllv_epi32(bytes, lanes->raise);
}

static inline __m256i lanes_codes(const struct lanes *lanes, const uint8_t *at, unsigned width) {
    return _mm256_srlv_epi32(lanes_raised(lanes, at), _mm256_set1_epi32(32 - (int)width));
}

static void lanes_unpack_codes(struct packed packed, size_t count, uint32_t *out) {
    struct lanes lanes = lanes_for(packed.width, 0);
    for (size_t i = 0; i < count; i += 8, packed.codes += packed.width) {
        prefetch_ahead(packed.codes);
        _mm256_storeu_si256((__m256i *)(out + i), lanes_codes(&lanes, packed.codes, packed.width));
    }
}

/* Stores eight values of 4 or 8 bytes each. Here and below, the step must fit 32 bits. */
static inline void store_values(const struct packed *packed, __m256i codes, size_t size,
                                void *out) {
    __m256i *to = out;
    if (size == sizeof(int32_t)) {
        __m256i steps = _mm256_mullo_epi32(codes, _mm256_set1_epi32((int)packed->step));
        _mm256_storeu_si256(to, _mm256_add_epi32(steps, _mm256_set1_epi32((int)packed->base)));
        return;
    }
    __m256i base = _mm256_set1_epi64x((int64_t)packed->base);
    __m256i step = _mm256_set1_epi64x((int64_t)packed->step);
    __m256i low = _mm256_cvtepu32_epi64(_mm256_castsi256_si128(codes));
    __m256i high = _mm256_cvtepu32_epi64(_mm256_extracti128_si256(codes, 1));
    _mm256_storeu_si256(to, _mm256_add_epi64(base, _mm256_mul_epu32(low, step)));
    _mm256_storeu_si256(to + 1, _mm256_add_epi64(base, _mm256_mul_epu32(high, step)));
}

static void lanes_unpack(struct packed packed, size_t count, int64_t *out) {
    struct lanes lanes = lanes_for(packed.width, 0);
    for (size_t i = 0; i < count; i += 8, packed.codes += packed.width) {
        prefetch_ahead(packed.codes);
        store_values(&packed, lanes_codes(&lanes, packed.codes, packed.width), sizeof *out,
                     out + i);
    }
}

/* For picks with few gaps: from codes to values in one pass, a run of consecutive rows at a time.
 * Gives how many picks are done: all but fewer than eight. */
static inline size_t lanes_pick_runs(struct packed packed, const struct picks *picks, size_t size,
                                     uint8_t *out) {
    size_t done = 0, count = picks->count;
    while (done + 8 <= count) {
        size_t bit = (size_t)picks->rows[done] * packed.width;
        struct lanes lanes = lanes_for(packed.width, bit % 8);
        __m128i run = _mm_add_epi16(_mm_set1_epi16((short)picks->rows[done]),
                                    _mm_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7));
        for (const uint8_t *at = packed.codes + bit / 8; done + 8 <= count; at += packed.width) {
            prefetch_ahead(at);
            prefetch_ahead(out + done * size);
            store_values(&packed, lanes_codes(&lanes, at, packed.width), size, out + done * size);
            __m128i rows = _mm_loadu_si128((const __m128i *)(picks->rows + done));
            unsigned in_run = (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi16(rows, run));
            if (UNLIKELY(in_run != 0xffff)) {
                done += (size_t)__builtin_ctz(~in_run) / 2;
                break;
            }
            done += 8;
            run = _mm_add_epi16(run, _mm_set1_epi16(8));
        }
    }
    return done;
}

/* Eight picks that lie within 16 rows take two loads and two permutations. So codes needs 16
 * entries of slack. Gives how many picks are done: all but fewer than eight. */
static size_t lanes_pick(const uint32_t *codes, const struct picks *picks, uint32_t *out) {
    size_t count = picks->count / 8 * 8;
    for (size_t i = 0; i < count; i += 8) {
        const uint16_t *rows = picks->rows + i;
        __m256i places =
            _mm256_sub_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)rows)),
                             _mm256_set1_epi32(rows[0]));
        if (UNLIKELY(!_mm256_testz_si256(places, _mm256_set1_epi32(~15)))) {
            for (size_t j = 0; j < 8; j++) out[i + j] = codes[rows[j]];
            continue;
        }
        const float *from = (const float *)(codes + rows[0]);
        __m256 near = _mm256_permutevar8x32_ps(_mm256_loadu_ps(from), places);
        __m256 far = _mm256_permutevar8x32_ps(_mm256_loadu_ps(from + 8), places);
        __m256 is_far = _mm256_castsi256_ps(_mm256_slli_epi32(places, 28));
        _mm256_storeu_ps((float *)(out + i), _mm256_blendv_ps(near, far, is_far));
    }
    return count;
}

/* A byte for each of 32 lanes, whose numbers must fit one. */
static inline __m256i narrow_to_bytes(const __m256i lanes[4]) {
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(lanes[0], lanes[1]),
                                       _mm256_packs_epi32(lanes[2], lanes[3]));
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

/* Gives how many codes are done: all but fewer than 32. */
static size_t lanes_look_up(const uint32_t *codes, size_t count, const uint8_t table[16],
                            uint8_t *out) {
    __m256i entries = load_halves(table, table);
    size_t done = 0;
    for (; done + 32 <= count; done += 32) {
        __m256i lanes[4];
        for (size_t i = 0; i < 4; i++)
            lanes[i] = _mm256_loadu_si256((const __m256i *)(codes + done + 8 * i));
        _mm256_storeu_si256((__m256i *)(out + done),
                            _mm256_shuffle_epi8(entries, narrow_to_bytes(lanes)));
    }
    return done;
}

/* Four rows at a time are a permutation of the four values from the first one's on. */
static void lanes_repeat(uint64_t starts, const int64_t *values, int64_t *out) {
    static const _Alignas(32) uint32_t halves_by_starts[8][8] = {
        {0, 1, 0, 1, 0, 1, 0, 1}, {0, 1, 2, 3, 2, 3, 2, 3}, {0, 1, 0, 1, 2, 3, 2, 3},
        {0, 1, 2, 3, 4, 5, 4, 5}, {0, 1, 0, 1, 0, 1, 2, 3}, {0, 1, 2, 3, 2, 3, 4, 5},
        {0, 1, 0, 1, 2, 3, 4, 5}, {0, 1, 2, 3, 4, 5, 6, 7}};
    for (size_t i = 0; i < 64; i += 4) {
        size_t first = (size_t)__builtin_popcountll(starts << (63 - i));
        __m256i near = _mm256_loadu_si256((const __m256i *)(values + first));
        __m256i halves =
            _mm256_load_si256((const __m256i *)halves_by_starts[(starts >> (i + 1)) % 8]);
        _mm256_storeu_si256((__m256i *)(out + i), _mm256_permutevar8x32_epi32(near, halves));
    }
}

/* Filters. A code at the top of its lane compares as the lane does, stray bits and all. One
 * addition moves the wanted codes to the lowest signed numbers, so one comparison tests both ends.
 * The width is not 0. */

struct window {
    uint32_t shift, last;
};

static inline struct window window_for(unsigned width, uint32_t low, uint32_t high) {
    uint32_t lowest = (uint32_t)1 << 31;
    return (struct window){lowest - (low << (32 - width)),
                           lowest + ((high - low + 1) << (32 - width)) - 1};
}

static inline void remove_32_rows(struct selection *selection, size_t first, __m256i flags) {
    uint8_t *bits = (uint8_t *)selection->words + first / 8;
    store_u32(bits, load_u32(bits) & ~(uint32_t)_mm256_movemask_epi8(flags));
}

static void lanes_between(struct packed packed, size_t count, struct window window,
                          struct selection *selection) {
    struct lanes lanes = lanes_for(packed.width, 0);
    __m256i shift = _mm256_set1_epi32((int)window.shift);
    __m256i last = _mm256_set1_epi32((int)window.last);
    for (size_t row = 0; row < count; row += 32) {
        __m256i outside[4];
        for (size_t i = 0; i < 4; i++, packed.codes += packed.width) {
            if (i % 2 == 0) prefetch_ahead(packed.codes);
            __m256i raised = lanes_raised(&lanes, packed.codes);
            outside[i] = _mm256_cmpgt_epi32(_mm256_add_epi32(raised, shift), last);
        }
        remove_32_rows(selection, row, narrow_to_bytes(outside));
    }
}

/* Sixteen lanes of 16 bits, a group in each half. They have no shift by lane, but can multiply. */

static inline bool fits_short_lanes(unsigned width) {
    return width <= 10 || width == 12 || width == 16;
}

static void short_lanes_between(struct packed packed, size_t count, struct window window,
                                struct selection *selection) {
    size_t width = packed.width;
    __m256i bit =
        _mm256_mullo_epi16(_mm256_broadcastsi128_si256(_mm_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7)),
                           _mm256_set1_epi16((short)width));
    __m256i shuffle =
        _mm256_add_epi16(_mm256_mullo_epi16(_mm256_srli_epi16(bit, 3), _mm256_set1_epi16(0x0101)),
                         _mm256_set1_epi16(0x0100));
    /* 2 to the power of 16 - width - bit % 8. An index with its top bit set gives a zero. */
    __m256i index = _mm256_or_si256(_mm256_slli_epi16(bit, 8), _mm256_set1_epi16(0x80));
    __m256i powers = _mm256_shuffle_epi8(_mm256_set1_epi64x(0x0102040810204080), index);
    __m256i raise = _mm256_srl_epi16(powers, _mm_cvtsi32_si128((int)width - 1));

    __m256i shift = _mm256_set1_epi16((short)(window.shift >> 16));
    __m256i last = _mm256_set1_epi16((short)(window.last >> 16));
    for (size_t row = 0; row < count; row += 32, packed.codes += 4 * width) {
        __m256i outside[2];
        prefetch_ahead(packed.codes);
        for (size_t i = 0; i < 2; i++) { /* Paired so that packing leaves them in order. */
            __m256i bytes = load_halves(packed.codes + i * width, packed.codes + (i + 2) * width);
            __m256i raised = _mm256_mullo_epi16(_mm256_shuffle_epi8(bytes, shuffle), raise);
            outside[i] = _mm256_cmpgt_epi16(_mm256_add_epi16(raised, shift), last);
        }
        remove_32_rows(selection, row, _mm256_packs_epi16(outside[0], outside[1]));
    }
}
