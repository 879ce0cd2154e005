/* party.h: what a tablet's leader keeps in memory as a party to transactions. None of it is
 * replicated, and all of it is dropped with the term: README.md says why that is safe.
 * Threads: the replica's loop. */
#pragma once

#include "base/env.h"
#include "base/list.h"

/* A replica's. Zero is one that does not lead. */
struct party {
    uint64_t term;

    struct list guests; /* enlist.c */
    struct list orders; /* orders.c: by rising index. */
    size_t preparing;   /* How many of those are prepares. */
    struct list parked; /* parking.c: the calls that wait for a prepared transaction. */

    /* vigil.c */
    bool is_watched;
    struct link in_watched;
    uint64_t seen_prepared; /* At the last look. */
};

/* A shard's. */
struct parties {
    size_t parked_bytes; /* parking.c */
    size_t master;       /* liaison.c: the one to ask first. */

    /* vigil.c */
    struct list watched;
    struct timer timer;
    uint64_t looks;
    bool is_inquiring;

    /* Of the tablets that it leads. Any thread may read them. The gauges are of the last look. */
    atomic_size_t stages, staged_bytes, prepared;
    atomic_size_t commits, conflicts, orphans, parkings;
};
