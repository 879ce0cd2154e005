/* encoder.h: turns one column's vectors into pages of blocks, laid out as codec/block.h says. The
 * same input always gives the same bytes. Threads: one at a time. */
#pragma once

#include "storage/encode/strings.h"

enum { BOUND_MAX_SIZE = 32 }; /* Strings are cut to about this for a block's bounds. */

/* Zero is a new encoder. */
struct encoder {
    struct buffer blocks; /* Of the page in the making. */
    size_t block_count;
    struct buffer min, max;
    struct string_encoder strings;
};

/* Adds a block to the page: BLOCK_ROWS rows from first on, or as many as there are. It may move the
 * vector's bytes, to pad them. The bounds last until the next call.
 */
struct bounds encoder_add(struct encoder *encoder, struct vector *vector, size_t first);
bool encoder_page_is_full(const struct encoder *encoder);
/* Appends the page to out, and starts another. */
void encoder_take_page(struct encoder *encoder, struct buffer *out);
void encoder_release(struct encoder *encoder);
