/* filing.h: what one round of a flush or compaction does for a tablet's stages. A flush writes the
 * records that each has in memory, and a compaction merges some files of one. Nobody reads a
 * stage's past, so neither keeps a dead record.
 *
 * Threads: those of the tablet's maintenance task. */
#pragma once

#include "storage/state.h"

struct filing;

/* Both borrow next, which has all but its lists of files. The first needs apply_lock, gives next
 * its section on stages, and freezes their rowsets in memory. */
struct filing *filing_for_flush(struct tablet *tablet, struct manifest *next);
struct filing *filing_for_compaction(struct tablet *tablet, const struct manifest *next,
                                     bool may_merge);
bool filing_has_work(const struct filing *self);
/* Blocks. When done, the new files are synced, though not their folder. */
MUST_USE struct error *filing_step(struct filing *self, bool *done);
/* The files of records that the next manifest has, once it is done. */
const struct view *filing_files(const struct filing *self);
/* Puts the new files in the place of the inputs, discards those that the last manifest alone had,
 * and frees it. Needs apply_lock, and that next has become the tablet's. */
void filing_install(struct filing *self);
/* Frees it, and adds its new files to the tablet's leftovers. */
void filing_discard(struct filing *self, enum claim claim);

/* How much the files of some stage want merging, as in struct maintenance_needs. */
double filing_score(const struct tablet *tablet, const struct view *filed);
