/* replicas.h: what a replica does differently while it has cold files, and what it tells the
 * masters of them. Threads: its loop. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct replica;

/* A part of the replica. Zero at first. */
struct cold_affairs {
    struct error *stall;   /* Its next entry needs a lake file that it cannot read. */
    struct error *setback; /* Why it was last kept from warming... */
    uint64_t warm_from_ms; /* ...and when it may try again. */
    uint64_t reported;     /* A checksum of what the masters should hear of at once. */
};

/* An entry may never be refused, so one that cannot read the lake waits, with all that follow it.
 * Tell it how each attempt to apply went. It takes the error over if it gives true: try later. */
bool cold_stalls_apply(struct replica *replica, struct error *err);
/* For a call that would only wait behind such an entry. It is ERR_BUSY, since no other replica
 * would do better, and clients then keep the reason. */
MUST_USE struct error *cold_check_stall(const struct replica *replica);
/* For Raft. A late write that was replayed would wait for ever for files that have been let go. */
bool cold_forbids_replay(void *replica);

/* Whether its disk has room for all its cold rows. */
MUST_USE struct error *cold_check_space(const struct replica *replica);
bool cold_may_warm(struct replica *replica); /* A replica that is warming. */
void cold_note_warming(struct replica *replica, const struct error *err); /* How a round went. */
/* How long work that has moved so many bytes in that time must rest. A rate of 0 is the default. */
uint64_t cold_pause_ms(uint64_t bytes, uint64_t bytes_per_second, uint64_t elapsed_ms);

/* Appends a running replica's ColdReport, if it has one. Says whether that is news. */
bool cold_report(struct replica *replica, struct buffer *out);
/* Before it lets go of its tablet, whose scans may go on reading cold files. */
void cold_let_go(struct replica *replica);
