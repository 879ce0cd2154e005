/* policy.h: which files to compact. It judges them as of a manifest's position, since that is what
 * a compaction rewrites, and goes by that manifest's horizon and definition, but not by its lists
 * of files, unless they are of tombstones. Threads: any. */
#pragma once

#include "storage/manifest.h"
#include "storage/shared.h"

struct outlook {
    double score; /* Of the best compaction that waits for no history to expire, or 0. */
    /* Another is due once the horizon is above this, which may be TIMESTAMP_NEVER. It may have no
     * files to rewrite, and is then for the sake of the horizon. */
    uint64_t ripe_death;
    /* A flush can drop a file of tombstones once this birth has expired. It too may be never. */
    uint64_t ripe_tombstone;
};

/* Tells it of the manifest's schema, at the start and whenever that changes. */
void policy_note_schema(const struct view *view, const struct manifest *manifest);
struct outlook policy_outlook(const struct view *view, const struct manifest *manifest,
                              struct file_limits full);

/* These add the files to rewrite to inputs, if there are any. */
void policy_choose(const struct view *view, const struct manifest *manifest,
                   struct file_limits full, struct view *inputs);
void policy_choose_cold(const struct view *view, struct view *inputs); /* To warm. */
/* A full compaction. Beginning marks the files that are due, adds only expired history, and gives
 * the weight of all that the sweep will write. Then each round adds some files, until none is left.
 * The caller marks their outputs SWEEP_WRITTEN. */
uint64_t policy_begin_sweep(const struct view *view, const struct manifest *manifest,
                            struct file_limits full, struct view *inputs);
void policy_continue_sweep(const struct view *view, const struct manifest *manifest,
                           struct file_limits full, struct view *inputs);

/* The weight of the files that replace what policy_choose picked. That of a flush's files is the
 * size of their live rows together. */
uint64_t policy_weight(const struct view *inputs, const struct manifest *manifest);
