/* merge.h: the versions of several rowsets, in key order. Versions of one key come in no particular
 * order. A rowset is opened when the merge reaches its first key and closed after its last, and the
 * keys of one that overlaps no other are never read.
 *
 * A merge holds a reference to each rowset, so those that it names stay good until it next pauses.
 * Threads: one at a time. */
#pragma once

#include "storage/rowset/braid.h"
#include "storage/rowset/rowset.h"

struct merge;

/* Every version but those that died before the period. The rowsets must not grow meanwhile. */
struct merge *merge_new(struct rowset *const *rowsets, size_t count, struct schema *schema,
                        struct period period);
/* What the snapshot of an ordered spec sees and its filters pass. If the spec has `since`: all the
 * versions that were born or died from then until the snapshot. Borrows what spec points to. */
struct merge *merge_new_scan(struct rowset *const *rowsets, size_t count,
                             const struct walk_spec *spec);

struct merged {
    struct rowset *rowset; /* NULL if there is no version to give. */
    size_t input;          /* Its index among the rowsets. */
    uint32_t row;
    bool died; /* Within the period, or before the snapshot. */

    /* Only with `since`. The key is good until the next call. */
    bool matches; /* It passes the filters. */
    uint64_t birth;
    struct slice key;
};

/* Versions that follow each other in the merge, and lie in the current span of one walk. */
struct run {
    size_t count; /* 0 if there is none to give. */
    struct walk *walk;
    size_t input;
    const uint16_t *places;        /* In the span. Good until the next call. */
    const struct selection *alive; /* Likewise: the span's versions that outlived the period. */
};

/* These block, for at most one span of one rowset: so they may give nothing and yet not be done. */
MUST_USE struct error *merge_next(struct merge *merge, struct merged *out);
MUST_USE struct error *merge_next_run(struct merge *merge, size_t most, struct run *out);

/* Runs that are interleaved: entry i stands for runs[list].places[rank]. Some may be empty. */
struct braided {
    size_t run_count, count;
    struct run runs[BRAID_MAX_LISTS];
    struct braid_entry entries[BRAID_MAX_KEYS];
};

/* Where recent runs were short, gives the next versions in bulk. False if merge_next_run is due. */
MUST_USE bool merge_next_braid(struct merge *merge, size_t most, struct braided *out);

/* Blocks. The key at the end of the last run or braid, good until the next call. There must have
 * been one. */
MUST_USE struct error *merge_last_key(struct merge *merge, struct slice *out);
bool merge_done(const struct merge *merge);

/* Lets go of cached data and of the rowsets that have ended. Gives the memory that it still holds.
 */
size_t merge_pause(struct merge *merge);
void merge_free(struct merge *merge); /* Lets NULL through. */
