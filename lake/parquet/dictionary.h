/* dictionary.h: the distinct values of one column of a row group, numbered as they first came.
 * Values are told apart by their bytes, so -0 and each kind of NaN survive. */
#pragma once

#include "lake/parquet/cells.h"

struct dictionary {
    struct vector entries;
    size_t max_bytes;
    uint16_t *slots; /* Open addressing: an entry's number plus one, or zero. */
    size_t slot_count;
};

/* Its entries take at most max_bytes, or else it has just one, and its slots take as many. */
void dictionary_init(struct dictionary *dictionary, enum physical physical, size_t max_bytes);
void dictionary_release(struct dictionary *dictionary);
/* About how many entries it could hold, if they were like those that it has. */
size_t dictionary_capacity(const struct dictionary *dictionary);

/* Gives the number of each of a padded vector's values, adding those that are new. If this fails
 * for lack of room, the dictionary takes no more, and may have gained entries. */
MUST_USE bool dictionary_number(struct dictionary *dictionary, const struct vector *values,
                                uint16_t *indices);
