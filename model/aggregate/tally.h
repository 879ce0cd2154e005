/* tally.h: one aggregate's state for one group, and the loops that add runs of rows to it. Each
 * takes an array of tallies by group, and values by row. Threads: any. */
#pragma once

#include "model/aggregate/chunk.h"

/* Zero has seen no row. */
struct tally {
    union {
        __int128 integer; /* A count, the low bits of an exact sum, or an extreme number. */
        double real;
        struct {
            uint8_t *data; /* From malloc. */
            size_t size;
        } text;
    };
    int64_t wraps;  /* An exact sum is integer + wraps * 2^128. */
    bool has_value; /* Means nothing in a count. */
};

void tally_count(struct tally *tallies, const struct runs *runs);

void tally_add_narrow(struct tally *tallies, const struct runs *runs, const int64_t *values);
void tally_add_wide(struct tally *tallies, const struct runs *runs, const __int128 *values);
void tally_add_wraps(struct tally *tallies, const struct runs *runs, const int64_t *wraps);
void tally_add_narrow_products(struct tally *tallies, const struct runs *runs, const int64_t *a,
                               const int64_t *b);
/* Adds a, or its products with b unless that is NULL. */
void tally_add_reals(struct tally *tallies, const struct runs *runs, const double *a,
                     const double *b);

/* These keep the highest value, or else the lowest. The last keeps *bytes the size of all texts. */
void tally_keep_narrow(struct tally *tallies, const struct runs *runs, const int64_t *values,
                       bool highest);
void tally_keep_wide(struct tally *tallies, const struct runs *runs, const __int128 *values,
                     bool highest);
void tally_keep_text(struct tally *tallies, const struct runs *runs, struct chunk chunk,
                     const struct vector *vector, bool highest, size_t *bytes);
