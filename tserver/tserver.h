/* tserver.h: a tablet server. It holds replicas, takes writes and scans for those that it leads,
 * flushes and compacts them, and tells the masters what it has. It runs until its process ends. */
#pragma once

#include "server/server.h"

/* A zero field takes its default. */
struct tserver_options {
    struct server_options server;
    const char *rack;
    uint64_t scrub_interval_ms; /* A week. */
    size_t max_scanners;        /* 20,000. */

    /* The simulator shrinks these, to make rare events common. */
    size_t flush_bytes;       /* 64 MiB: a tablet with this much in memory is flushed. */
    uint64_t flush_age_ms;    /* 120,000: and so is one that has held rows there for this long. */
    size_t rowset_bytes;      /* See struct store_options. */
    size_t scrub_rate;        /* 128 MiB a second: the most that the scrub reads. */
    uint64_t scanner_idle_ms; /* 60,000: a scanner that is left alone for this long expires. */
};

struct tserver;

/* Blocks, on any thread, until the port is served; replicas go on opening after that. Copies
 * options. After a failure the process should exit. */
MUST_USE struct error *tserver_start(struct env *env, const struct tserver_options *options,
                                     struct tserver **out);

/* Makes it ready to exit, as server/stop.h describes. */
void tserver_stop(struct tserver *tserver, task_fn *done, void *arg);

/* Makes up for memory that the process holds beyond its budgets: the block cache shrinks first, and
 * then the room for unflushed rows. Each call replaces the last, and gives how much was spared. */
size_t tserver_withhold(struct tserver *tserver, size_t bytes);

/* How often things have happened since the start. */
struct tserver_counts {
    atomic_size_t flushes, compactions, upkeep_failures, copies, busy_refusals;
    atomic_size_t assessments;            /* Of what upkeep a replica needs. */
    atomic_size_t scrubs, scrubbed_bytes; /* The former counts whole passes. */
};

const struct tserver_counts *tserver_counts(const struct tserver *tserver);
const struct server *tserver_server(const struct tserver *tserver); /* For its id and address. */
