/* apply.h: takes committed entries to the tablet, and answers the writes that wait for them. Small
 * ones that need no file are applied on the loop, and the rest on workers. It never refuses an
 * entry, but it may stall for memory (pressure.h).
 * Threads: the replica's loop. */
#pragma once

#include "tserver/replica.h"

/* The machine's apply callback; arg is the replica. */
void apply_entries(void *arg, const struct raft_entry *entries, size_t count);
bool apply_is_stalled(const struct replica *replica);
/* These let stalled applies look again. */
void apply_wake(struct replica *replica);
void apply_wake_all(struct shard *shard);
