/* key.h: keys encoded so that memcmp orders them, as Kudu's clients encode them.
 *
 * Integers are big-endian with the top bit inverted. A string is raw if it comes last; otherwise
 * each 00 becomes 00 01, and 00 00 ends it. */
#pragma once

#include "model/schema.h"

/* Lower is inclusive and upper exclusive. An empty bound is no bound. */
struct key_range {
    struct slice lower, upper;
};

/* Some of a table's key columns, by index. Key columns never move, so the indexes last. */
struct key_columns {
    const uint32_t *indexes;
    size_t count;
};

void key_indexes_sort(uint32_t *indexes, size_t count);

/* These append to out. The cells that they use must be values. */
void key_append(struct buffer *out, enum physical physical, struct slice value, bool last);
void key_encode(const struct schema *schema, const struct cell *row, struct buffer *out);
void key_encode_columns(const struct schema *schema, struct key_columns columns,
                        const struct cell *row, struct buffer *out);

/* The encoding of an integer of up to 8 bytes, for loops in which the width is a constant. */
static inline void key_store_integer(uint8_t *to, uint64_t value, size_t width) {
    uint64_t encoded = __builtin_bswap64(value << (64 - 8 * width)) ^ 0x80;
    memcpy(to, &encoded, width);
}

/* The reverse of key_encode_columns: fills those cells of row, with bytes from arena. A bad key
 * is ERR_INVALID. */
MUST_USE struct error *key_decode_columns(const struct schema *schema, struct key_columns columns,
                                          struct slice key, struct arena *arena, struct cell *row);

bool key_range_contains(struct key_range range, struct slice key);
bool key_range_is_empty(struct key_range range);
struct key_range key_range_intersect(struct key_range a, struct key_range b);
