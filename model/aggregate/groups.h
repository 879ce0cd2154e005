/* groups.h: numbers the distinct values of some columns, from 0 in order of appearance. As in SQL,
 * all NULLs are one value, as are all NaNs, and -0 is 0. Without columns, all rows are one group.
 * Threads: one at a time. */
#pragma once

#include "model/aggregate/chunk.h"

struct groups;

/* Borrows columns. The seed changes only where groups lie in its hash tables. */
struct groups *groups_new(const struct column *columns, size_t count, uint64_t seed);
void groups_free(struct groups *groups);

/* Finds the groups of a chunk's rows, and adds those that are new. vectors are of those columns.
 * The runs are good until the next call. */
const struct runs *groups_find_runs(struct groups *groups, const struct vector *vectors,
                                    struct chunk chunk, union chunk_room *room);
size_t groups_count(const struct groups *groups);
/* Its memory, but for a fixed part, and no less than groups_append_values would append. */
size_t groups_size(const struct groups *groups);
size_t groups_fixed_size(const struct groups *groups);
/* For tests: the slots that finding each group once would pass over. */
size_t groups_collisions(const struct groups *groups);
/* Appends a row to the vectors for each of the given groups. */
void groups_append_values(const struct groups *groups, const uint32_t *numbers, size_t count,
                          struct vector *vectors);
/* Orders by the first column in which they differ, with NULL last. */
int groups_compare(const struct groups *groups, uint32_t a, uint32_t b);
