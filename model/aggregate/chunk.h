/* chunk.h: the rows that are aggregated at once, and their values in the few forms that the loops
 * take. Threads: any. */
#pragma once

#include "model/batch.h"

enum { CHUNK_ROWS = 1024 };

/* Rows of a batch. The first is a multiple of CHUNK_ROWS, and rows below count from it. */
struct chunk {
    size_t first, count;
};

/* A chunk's rows, in runs that are each of one group. So each aggregate is a plain loop that keeps
 * its state in registers. No run is empty, and a group may have several.
 *
 *     groups   7      2         run i is of groups[i],
 *     starts   0      3     5   and has rows[starts[i]] up to rows[starts[i + 1]]
 *     rows     0 2 3  1 4 */
struct runs {
    size_t count;
    uint32_t groups[CHUNK_ROWS];
    uint16_t starts[CHUNK_ROWS + 1];
    uint16_t rows[CHUNK_ROWS];
};

bool chunk_has_nulls(struct chunk chunk, const struct vector *vector);
/* Leaves out the rows in which vector is NULL. out may be runs. */
void runs_drop_nulls(const struct runs *runs, struct chunk chunk, const struct vector *vector,
                     struct runs *out);

union chunk_room {
    int64_t narrow[CHUNK_ROWS];
    __int128 wide[CHUNK_ROWS];
    double real[CHUNK_ROWS];
};

/* These give values where they are if they have that form, and otherwise in room. */

/* Of any fixed type but PHYS_I128. A float becomes an integer that sorts as it does, with -0 below
 * 0, and every NaN the same and above all else. */
const int64_t *chunk_narrow(struct chunk chunk, const struct vector *vector,
                            union chunk_room *room);
const __int128 *chunk_wide(struct chunk chunk, const struct vector *vector, union chunk_room *room);
/* Of any number. An integer is divided by ten to the power of scale. */
const double *chunk_real(struct chunk chunk, const struct vector *vector, int scale,
                         union chunk_room *room);

#define NARROW_MINUS_ZERO INT64_C(-1) /* What chunk_narrow makes of -0. */

/* Appends a value that is in the narrow or the wide form. */
void vector_append_number(struct vector *vector, __int128 number);
