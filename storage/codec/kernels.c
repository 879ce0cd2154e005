/* kernels.c: built once per instruction set, with KERNELS naming the table. The loops are plain C
 * for the compiler to vectorize. What it cannot find is spelled out for AVX2, mostly in lanes.h. */
#include "storage/codec/kernels.h"

#include "storage/codec/decimal.h"
#include "storage/codec/prefetch.h"

#ifdef __AVX2__
#include "storage/codec/lanes.h"
#endif

enum {
    FEW_VALUES = 16, /* Up to here, comparing with a whole list beats searching it. */
    FETCH_COST = 3,  /* The codes that can be unpacked for the price of fetching one. */
};

static size_t count_selected(const struct selection *selection) {
    size_t count = 0;
    for (size_t i = 0; i < SELECTION_WORDS; i++)
        count += (size_t)__builtin_popcountll(selection->words[i]);
    return count;
}

/* A loop over the set bits would end at a point that the CPU cannot guess. So rows are written four
 * at a time, whether or not there are so many. */
static void list_selected(const struct selection *selection, struct picks *out) {
    static const uint16_t bits_of[16][4] = {
        {0}, {0},    {1},    {0, 1},    {2},    {0, 2},    {1, 2},    {0, 1, 2},
        {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
    uint16_t *next = out->rows;
    for (size_t first = 0; first < BLOCK_ROWS; first += 64) {
        uint64_t word = selection->words[first / 64];
        int count = __builtin_popcountll(word);
        if (count <= 4) {
            for (size_t i = 0; i < 4; i++, word &= word - 1)
                next[i] = (uint16_t)(first + __builtin_ctzll(word | (uint64_t)1 << 63));
        } else if (count == 64) {
            for (uint16_t i = 0; i < 64; i++) next[i] = (uint16_t)(first + i);
        } else {
            uint16_t *at = next;
            for (size_t row = first; row < first + 64; row += 4, word >>= 4) {
                store_u64(at, load_u64(bits_of[word % 16]) + row * 0x0001000100010001);
                at += __builtin_popcountll(word % 16);
            }
        }
        next += count;
    }
    out->count = (size_t)(next - out->rows);
}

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

static void unpack_codes(struct packed packed, size_t count, uint32_t *restrict out) {
#ifdef __AVX2__
    if (packed.width <= LANE_MAX_WIDTH) {
        lanes_unpack_codes(packed, count, out);
        return;
    }
#endif
    for (size_t i = 0; i < count; i++) out[i] = (uint32_t)packed_code(&packed, i);
}

#ifdef __AVX2__
static bool has_few_gaps(const struct picks *picks) {
    size_t count = picks->count;
    return count >= 16 && (size_t)(picks->rows[count - 1] - picks->rows[0]) * 31 < count * 32;
}
#endif

static void pick_codes(const struct packed *packed, size_t count, const struct picks *picks,
                       uint32_t *restrict out) {
    struct packed local = *packed;
    size_t picked = picks->count, done = 0;
    if (picked * FETCH_COST < count) {
        for (size_t i = 0; i < picked; i++) out[i] = (uint32_t)packed_code(&local, picks->rows[i]);
        return;
    }
    if (picks_are_all(picks, count)) {
        unpack_codes(local, count, out);
        return;
    }
    _Alignas(32) uint32_t all[BLOCK_ROWS + 16];
    unpack_codes(local, count, all);
#ifdef __AVX2__
    if (picked * 3 > count * 2) done = lanes_pick(all, picks, out);
#endif
    for (size_t i = done; i < picked; i++) out[i] = all[picks->rows[i]];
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

static void unpack(const struct packed *packed, size_t count, int64_t *restrict out) {
#ifdef __AVX2__
    if (packed->width <= LANE_MAX_WIDTH && packed->step <= UINT32_MAX) {
        lanes_unpack(*packed, count, out);
        return;
    }
#endif
    struct packed local = *packed;
    for (size_t i = 0; i < count; i++) out[i] = packed_get(&local, i);
}

static void look_up_bytes(const uint32_t *codes, size_t count, const uint8_t *table,
                          size_t table_size UNUSED, uint8_t *restrict out) {
    size_t done = 0;
#ifdef __AVX2__
    if (table_size <= 16) done = lanes_look_up(codes, count, table, out);
#endif
    for (size_t i = done; i < count; i++) out[i] = table[codes[i]];
}

/* memcpy would move 16 bytes at a time, whatever the instruction set. */
typedef uint8_t chunk __attribute__((vector_size(32), aligned(1), may_alias));

static inline void copy_chunks(uint8_t *to, const uint8_t *from, size_t size) {
    size_t at = 0;
    for (; at + sizeof(chunk) <= size; at += sizeof(chunk))
        *(chunk *)(to + at) = *(const chunk *)(from + at);
    memcpy(to + at, from + at, size - at);
}

/* Each string is copied as if it had copy_size bytes. */
static inline __attribute__((always_inline)) void look_up_as(size_t copy_size,
                                                             const uint32_t *numbers, size_t count,
                                                             struct short_strings table,
                                                             uint32_t *ends, struct buffer *out) {
    buffer_reserve(out, count * table.longest + copy_size);
    uint8_t *to = out->data;
    size_t end = out->size;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        const uint32_t *entry = &table.offsets[numbers[i]];
        size_t start = entry[0], size = entry[1] - start;
        prefetch_ahead(to + end);
        copy_chunks(to + end, table.bytes + start, copy_size);
        end += size;
        ends[i] = (uint32_t)end;
    }
    out->size = end;
}

static void look_up_strings(const uint32_t *numbers, size_t count,
                            const struct short_strings *table, uint32_t *ends, struct buffer *out) {
    if (table->longest <= 8)
        look_up_as(8, numbers, count, *table, ends, out);
    else if (table->longest <= 32)
        look_up_as(32, numbers, count, *table, ends, out);
    else if (table->longest <= 48)
        look_up_as(48, numbers, count, *table, ends, out);
    else
        look_up_as(SHORT_STRING_SIZE, numbers, count, *table, ends, out);
}

static uint32_t longest_string(const uint32_t *offsets, size_t count) {
    uint32_t longest = 0;
    for (size_t i = 0; i < count; i++) longest = MAX(longest, offsets[i + 1] - offsets[i]);
    return longest;
}

static void repeat(uint64_t starts, const int64_t *values, int64_t *restrict out) {
#ifdef __AVX2__
    lanes_repeat(starts, values, out);
#else
    for (size_t i = 0; i < 64; i++, starts >>= 1) out[i] = *(values += starts & 1);
#endif
}

static void codes_between(const struct packed *packed, size_t count, uint64_t low, uint64_t high,
                          struct selection *selection) {
#ifdef __AVX2__
    if (packed->width <= LANE_MAX_WIDTH) {
        struct window window = window_for(packed->width, (uint32_t)low, (uint32_t)high);
        if (fits_short_lanes(packed->width))
            short_lanes_between(*packed, count, window, selection);
        else
            lanes_between(*packed, count, window, selection);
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

extern const struct encoding_kernels ENCODING;

const struct kernels KERNELS = {
    .name = KERNELS_NAME,
    .encoding = &ENCODING,
    .filter = {NARROW_TYPES(filter), filter_int128, filter_float, filter_double},
    .pick = {NARROW_TYPES(pick), pick_int128, pick_int32_t, pick_int64_t},
    .widen = {NARROW_TYPES(widen), NULL, widen_int32_t, widen_int64_t},
    .narrow = {NARROW_TYPES(narrow), NULL, narrow_int32_t, narrow_int64_t},
    .pick_packed = {NARROW_TYPES(pick_packed), NULL, pick_packed_int32_t, pick_packed_int64_t},
    .look_up = {NARROW_TYPES(look_up), NULL, look_up_int32_t, look_up_int64_t},
    .look_up_bytes = look_up_bytes,
    .look_up_strings = look_up_strings,
    .longest_string = longest_string,
    .repeat = repeat,
    .keep_flagged = keep_flagged,
    .count = count_selected,
    .list = list_selected,
    .unpack = unpack,
    .pick_codes = pick_codes,
    .codes_between = codes_between,
    .add_decimals = add_decimals,
};
