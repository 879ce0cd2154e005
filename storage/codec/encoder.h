/* encoder.h: turns one column's vectors into pages of blocks, laid out as block.h says. The same
 * input always gives the same bytes. Threads: one at a time. */
#pragma once

#include "storage/codec/block.h"

enum { BOUND_MAX_SIZE = 32 }; /* Strings are cut to about this for a block's bounds. */

/* Zero is a new encoder. */
struct encoder {
    struct buffer blocks; /* Of the page in the making. */
    size_t block_count;
    struct buffer min, max;

    struct compressor *compressor; /* NULL until text asks for one. */
    bool page_uses_symbols;
    bool is_stale;         /* The text has drifted from what the compressor learned. */
    size_t trained_ratio;  /* Compressed bytes per 256, on the block that it learned from. */
    size_t blocks_to_skip; /* Before trying again, after text that would not compress. */
};

/* Adds a block of 1 to BLOCK_ROWS rows to the page. It may move the vector's bytes, to pad them.
 * The bounds last until the next call. */
struct bounds encoder_add(struct encoder *encoder, struct vector *vector);
bool encoder_page_is_full(const struct encoder *encoder);
/* Appends the page to out, and starts another. */
void encoder_take_page(struct encoder *encoder, struct buffer *out);
void encoder_release(struct encoder *encoder);
