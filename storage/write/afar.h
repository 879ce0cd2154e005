/* afar.h: what a write reads of cold rowsets. Each read waits for a store that may be far away, and
 * a key may be in any of a tablet's files, so several files are read at once.
 * Threads: the one that applies. */
#pragma once

#include "storage/write/changes.h"

/* The changes whose old versions are in one rowset. */
struct group {
    struct rowset *rowset;
    uint32_t *members;
    size_t count;
};

typedef VEC(struct group) group_vec;

/* Finds the live versions of the keys that have none yet, in the view's cold rowsets. The members
 * of the groups that it adds are in the changes' arena. */
MUST_USE struct error *afar_locate(struct changes *changes, const struct view *view,
                                   group_vec *groups);
/* A head start for comparing and detaching. Of some groups in cold rowsets, it has the old rows of
 * the first few cached, and says how many those are. Of rows that are replaced whole, it takes only
 * the column that is likely to differ. */
MUST_USE struct error *afar_fetch(const struct changes *changes, const struct group *groups,
                                  size_t count, size_t likely_column, size_t *fetched);
