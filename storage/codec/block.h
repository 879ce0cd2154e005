/* block.h: up to BLOCK_ROWS values of one column, encoded. A page is a column's consecutive blocks,
 * which share a symbol table: learning one takes as long as compressing many blocks.
 *
 *     page    has symbols (u8) | symbol table, if so | blocks
 *     block   form (u8) | flags (u8) | if HAS_NULLS: a bit per row, set where not NULL | by form:
 *
 *     NULLS        nothing
 *     INTEGERS     the values: integers, an I128 that fits 64 bits, or the bits of a float
 *     HALVES       the low and the high 64 bits of each I128
 *     DECIMALS     exponent (u8) | digits | corrections                         (see decimal.h)
 *     STRINGS      bytes size (u32) | bytes | where each string ends
 *     DICTIONARY   each row's entry | entry count (u16) | the entries, as STRINGS
 *
 * Each plural but bytes is a sequence of integers (see integers.h). With IS_COMPRESSED, the bytes
 * are codes of the symbol table. A NULL's place holds a neighbour's value, which widens no frame
 * and breaks no run; under STRINGS it is empty. Row counts are stored by whoever stores the page.
 *
 * blocks_parse checks every index and offset, once. So nothing else here can fail, or reach outside
 * the page, whatever its bytes were. encode/ writes pages. Threads: any. */
#pragma once

#include "model/batch.h"
#include "storage/codec/integers.h"
#include "storage/codec/symbols.h"

enum block_form {
    BLOCK_NULLS,
    BLOCK_INTEGERS,
    BLOCK_HALVES,
    BLOCK_DECIMALS,
    BLOCK_STRINGS,
    BLOCK_DICTIONARY,
};

enum { BLOCK_HAS_NULLS = 1, BLOCK_IS_COMPRESSED = 2 };

/* A view of a page's bytes. What reading one number needs comes first. */
struct block {
    uint16_t count;
    uint8_t form, physical, exponent;
    const uint8_t *valid;   /* NULL if every row is. */
    struct integers first;  /* Values, low halves, digits or entry numbers. */
    struct integers second; /* High halves, corrections or string ends. */
    const uint8_t *bytes;
    const struct symbols *symbols; /* NULL unless compressed. */
};

/* Parses a page of that many rows, which is borrowed and must be followed by CODEC_PADDING readable
 * bytes. Release *out, which takes *footprint bytes, with free(). A fault is ERR_CORRUPT. */
MUST_USE struct error *blocks_parse(struct slice page, enum physical physical, bool nullable,
                                    size_t rows, struct block **out, size_t *footprint);

/* Removes from selection the rows that do not match. */
void block_filter(const struct block *block, const struct filter *filter,
                  struct selection *selection);
/* Appends the picked rows to out. */
void block_read(const struct block *block, const struct picks *picks, struct vector *out);
/* Appends 1 to BLOCK_ROWS rows of consecutive blocks, whose first row is numbered base. */
void blocks_gather(const struct block *blocks, uint32_t base, const uint32_t *rows, size_t count,
                   struct vector *out);
/* The cell points into the page or into scratch, whose contents it replaces. */
struct cell block_cell(const struct block *block, size_t row, struct buffer *scratch);
/* For one row of many columns, whose waits for memory can then overlap: these start to load what
 * reading it needs. Call the first for all columns, and then the second. */
void block_prefetch_numbers(const struct block *block, size_t row);
void block_prefetch_string(const struct block *block, size_t row);
