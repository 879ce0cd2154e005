/* rewrite.h: turns rowsets into new files, which is the bulk of both a flush and a compaction.
 *
 * It works as of a period. Versions that died before it are dropped. Those that died within it go
 * to files of their own, which current scans and writes never open. The rest are live as far as the
 * new files know, and the deaths that they meet later are carried over when the caller says.
 *
 * Threads: one at a time. */
#pragma once

#include "storage/state.h"

struct rewrite;

/* Borrows all three. The files get the schema's columns. The inputs take no new versions. */
struct rewrite *rewrite_new(struct tablet *tablet, struct schema *schema, const struct view *inputs,
                            struct period period);
/* Blocks. When done, the files are synced, though not their folder, and have the period's deaths.
 */
MUST_USE struct error *rewrite_step(struct rewrite *self, bool *done);
const struct view *rewrite_outputs(const struct rewrite *self);
uint64_t
rewrite_live_bytes(const struct rewrite *self); /* In the file that is being written too. */
/* Gives the outputs the deaths that followed the period. Needs apply_lock, and no more may reach
 * the inputs. truncated is when all of their rows last died at once, or 0. */
void rewrite_catch_up(struct rewrite *self, uint64_t truncated);
void rewrite_free(struct rewrite *self); /* The files stay. */
/* Frees it, and adds its files to the tablet's leftovers. */
void rewrite_discard(struct rewrite *self, enum claim claim);
