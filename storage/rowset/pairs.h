/* pairs.h: compares versions that have the same key, a column at a time. Threads: any. */
#pragma once

#include "storage/rowset/rowset.h"

struct row_pair {
    struct rowset *rowsets[2];
    uint32_t rows[2];
    uint32_t label; /* The caller's. */
};

/* Blocks. Takes up to BLOCK_ROWS pairs in key order, and leaves those in the list that agree in all
 * columns of the schema. */
MUST_USE struct error *pairs_keep_equal(struct row_pair *pairs, size_t *count,
                                        const struct schema *schema);
