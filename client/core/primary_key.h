/* primary_key.h: bounds on a table's primary key. Servers decode a bound, so it must be a whole
 * key, where any bytes would do for comparing. Threads: any. */
#pragma once

#include "model/key.h"

/* The cells of an encoded key, one for each key column. A bad key is ERR_INVALID. */
MUST_USE struct error *primary_key_decode(const struct schema *schema, struct slice key,
                                          struct arena *arena, struct cell **out);
/* The lowest key that starts with count cells. */
struct slice primary_key_first(const struct schema *schema, const struct cell *prefix, size_t count,
                               struct arena *arena);
/* The lowest key above all that start with them. False if there is none. */
MUST_USE bool primary_key_beyond(const struct schema *schema, const struct cell *prefix,
                                 size_t count, struct arena *arena, struct slice *out);
/* Narrows range to what follows an encoded key. */
MUST_USE struct error *key_range_resume(const struct schema *schema, struct slice last,
                                        struct arena *arena, struct key_range *range);

/* A range that holds no key. Its bounds are not keys, and must not be sent. */
static inline struct key_range key_range_none(void) {
    return (struct key_range){slice_of("", 1), slice_of("", 1)};
}
