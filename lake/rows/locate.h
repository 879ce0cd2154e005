/* locate.h: finds changed keys in a task's base files, whether or not an amendment has deleted them
 * there. It reads only key columns, and only the row groups whose statistics allow a key. A file
 * that is in key order is read about once, however many chunks there are.
 * Threads: one at a time. */
#pragma once

#include "lake/rows/chunk.h"

struct match {
    uint32_t row;      /* In the chunk. */
    uint64_t position; /* In the base file, from 0. */
};

typedef VEC(struct match) match_list;

struct finder;

/* Borrows workshop. It holds about a quarter of the task's memory. */
struct finder *finder_new(struct workshop *workshop);
/* Blocks. Replaces out with the chunk's matches in the task's group of that index, by ascending
 * row. For each group, give it the chunks in order. */
MUST_USE struct error *finder_find(struct finder *finder, const struct chunk *chunk, size_t group,
                                   match_list *out);
void finder_free(struct finder *finder); /* Lets NULL through. */
