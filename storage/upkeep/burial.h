/* burial.h: what one round of a flush or compaction does for a tablet's tombstones, which
 * write/tombstones.h describes. A flush writes those in memory or unlisted to a file, a compaction
 * merges some files, and both drop the files that have expired by the next manifest's position. A
 * later time would not do: the entries that are replayed from there must meet the tombstones that
 * they met.
 *
 * Threads: those of the tablet's maintenance task. */
#pragma once

#include "storage/state.h"

/* Adds what the manifest's tombstones ask for. */
void burial_foresee(const struct manifest *manifest, struct file_limits full,
                    struct outlook *outlook);

struct burial;

/* Borrows both, and gives NULL if the round has nothing to do. next has all but its lists of files.
 * A flush holds apply_lock, and has frozen the rowsets in memory. */
struct burial *burial_new(struct tablet *tablet, const struct manifest *next, bool flushing);
/* Blocks. When done, the new files are synced, though not their folder. */
MUST_USE struct error *burial_step(struct burial *self, bool *done);
/* Adds the files of tombstones that the tablet has after the round to next. self may be NULL. */
void burial_list_files(struct tablet *tablet, const struct burial *self, struct manifest *next);
/* Puts the new files in the place of the inputs, and frees it. Needs apply_lock. */
void burial_install(struct burial *self);
/* Frees it, and adds its files to the tablet's leftovers. */
void burial_discard(struct burial *self, enum claim claim);
