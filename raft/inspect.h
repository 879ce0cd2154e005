/* inspect.h: looking into a host and its log from outside its groups. Threads: any. */
#pragma once

#include "base/histogram.h"
#include "raft/host.h"

struct raft_stats {
    uint64_t elections, elections_won; /* A pre-vote is none. */
    uint64_t log_bytes, log_waiting_ms;
    struct latencies syncs;
};

struct raft_stats raft_stats(struct raft_host *host);

struct raft_log_end {
    uint64_t index, term;
    uint64_t timestamp; /* 0 if the entry has been trimmed. */
};

/* A group's last entry, whether the group is open or not. A log that is missing or damaged is
 * ERR_CORRUPT. Borrows out until done. Call it on the group's loop. */
void raft_read_log_end(struct raft_host *host, struct env *loop, struct id group,
                       struct raft_log_end *out, done_fn *done, void *arg);

/* Blocks. Reads about max_bytes of the log from *place on against their checksums, and gives how
 * many it read. *place is 0 to begin with, and again at the end. A segment that has rotted is then
 * given up as soon as checkpoints allow, so that no restart meets it. */
size_t raft_check_log(struct raft_host *host, uint64_t *place, size_t max_bytes);
