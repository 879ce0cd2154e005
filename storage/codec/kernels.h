/* kernels.h: the innermost loops of scans. kernels.c is built once per instruction set,
 * and every build gives the same results. Callers outside the codec want array.h or a cursor.
 * Threads: any. */
#pragma once

#include "storage/codec/filter.h"
#include "storage/codec/packed.h"
#include "storage/codec/selection.h"

/* Strings up to this long are copied without a call or a branch. */
enum { SHORT_STRING_SIZE = 64 };

/* Strings that lie end to end, and are followed by SHORT_STRING_SIZE readable bytes. */
struct short_strings {
    const uint8_t *bytes;
    const uint32_t *offsets; /* Where each starts, then where the last ends. */
    size_t longest;          /* At most SHORT_STRING_SIZE. */
};

/* Counts are at most BLOCK_ROWS. A filtering kernel clears the bits of rows that fail. */
struct kernels {
    const char *name;
    const struct encoding_kernels *encoding; /* See encode/kernels.h. */

    /* On plain values, by physical type. PHYS_BYTES has none. */
    void (*filter[PHYS_COUNT])(const void *values, size_t count, const struct filter *filter,
                               struct selection *selection);
    void (*pick[PHYS_COUNT])(const void *values, const struct picks *picks, void *out);
    /* To and from the 64-bit integers that encodings work on: a float gives its bits. No PHYS_I128.
     */
    void (*widen[PHYS_COUNT])(const void *values, size_t count, int64_t *out);
    void (*narrow[PHYS_COUNT])(const int64_t *values, size_t count, void *out);
    /* These store values as narrow does. The first takes a step and codes of at most 32 bits, and
     * picks as pick_codes does. The second gives table[code]. */
    void (*pick_packed[PHYS_COUNT])(const struct packed *packed, size_t count,
                                    const struct picks *picks, void *out);
    void (*look_up[PHYS_COUNT])(const uint32_t *codes, size_t count, const int64_t *table,
                                void *out);
    /* The table needs CODEC_PADDING. */
    void (*look_up_bytes)(const uint32_t *codes, size_t count, const uint8_t *table,
                          size_t table_size, uint8_t *out);
    /* Appends the strings with these numbers to out, and stores where each ends. */
    void (*look_up_strings)(const uint32_t *numbers, size_t count,
                            const struct short_strings *table, uint32_t *ends, struct buffer *out);
    /* Of any count of strings, by their offsets. */
    uint32_t (*longest_string)(const uint32_t *offsets, size_t count);
    /* Fills 64 rows, of which those in starts each take the next value, and the others repeat the
     * last. It is values[0] at first. Three values past the last must be readable. */
    void (*repeat)(uint64_t starts, const int64_t *values, int64_t *out);

    /* A flag is a byte that is 0 or 1. Keeps the rows whose flag is wanted. */
    void (*keep_flagged)(const uint8_t *flags, size_t count, bool wanted,
                         struct selection *selection);
    size_t (*count)(const struct selection *selection);
    void (*list)(const struct selection *selection, struct picks *out);

    /* out needs room for count rounded up to a multiple of 8. */
    void (*unpack)(const struct packed *packed, size_t count, int64_t *out);
    /* Some of count codes of at most 32 bits, in any order. out has room for BLOCK_ROWS. */
    void (*pick_codes)(const struct packed *packed, size_t count, const struct picks *picks,
                       uint32_t *out);
    /* Compares the codes themselves: low <= code <= high, where high fits a width of 1 or more. */
    void (*codes_between)(const struct packed *packed, size_t count, uint64_t low, uint64_t high,
                          struct selection *selection);
    /* decimal_add on each of bits, in place. */
    void (*add_decimals)(enum physical physical, const int64_t *digits, size_t count, double scale,
                         int64_t *bits);
};

/* Chosen before main: the fastest that the CPU runs, or the one that PUKU_KERNELS names
 * ("portable", "avx2"). Only tests assign to it. */
extern const struct kernels *kernels;

/* The tables that this CPU runs, slowest first; NULL past the last. */
const struct kernels *kernels_available(size_t index);
