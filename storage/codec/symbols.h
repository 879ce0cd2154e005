/* symbols.h: text compression with a static symbol table, after FSST (Boncz, Neumann and Leis,
 * 2020). Up to 255 symbols of 1 to 8 bytes each get a one-byte code, and code 255 says that the
 * next byte stands for itself. Every string is compressed alone, so any one can be read alone.
 *
 *     table:  symbol count (u8) | for each: size (u8), bytes
 *
 * Threads: any; a table does not change once made. */
#pragma once

#include "base/buffer.h"
#include "base/reader.h"

enum { SYMBOL_ESCAPE = 255, SYMBOL_MAX_SIZE = 8 };

/* By code. Unused codes have no bytes, so that any input expands safely. */
struct symbols {
    uint64_t words[256];
    uint8_t sizes[256];
};

void symbols_read(struct reader *in, struct symbols *out); /* Any fault sets overrun. */
/* Appends the string to out. The byte after codes must be readable. */
void symbols_expand(const struct symbols *symbols, struct slice codes, struct buffer *out);
/* The same for many, which need STRING_SLACK. Stores where each ends. */
void symbols_expand_all(const struct symbols *symbols, const struct slice *strings, size_t count,
                        uint32_t *ends, struct buffer *out);
/* The same for strings that lie end to end, from codes + offsets[0] to codes + offsets[count]. */
void symbols_expand_adjacent(const struct symbols *symbols, const uint8_t *codes,
                             const int64_t *offsets, size_t count, uint32_t *ends,
                             struct buffer *out);
