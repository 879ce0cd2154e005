/* merge.h: the versions of several rowsets, in key order. Versions of one key come in no particular
 * order. It borrows the rowsets, whose rows must not grow meanwhile. Threads: one at a time. */
#pragma once

#include "storage/rowset/rowset.h"

struct merge;

struct merged {
    struct rowset *rowset; /* NULL if there is no version to give. */
    size_t input;          /* Its index among the rowsets. */
    uint32_t row;
    bool died; /* Within the period. */
};

/* Leaves out the versions that died before the period. */
struct merge *merge_new(struct rowset *const *rowsets, size_t count, struct schema *schema,
                        struct period period);
/* Blocks, for at most one span of one rowset: so it may give no version and yet not be done. */
MUST_USE struct error *merge_next(struct merge *merge, struct merged *out);
bool merge_done(const struct merge *merge);
void merge_free(struct merge *merge); /* Lets NULL through. */
