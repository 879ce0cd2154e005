/* shard.h: a tablet server from the inside. Its replicas and scans are divided among its loops by
 * id, and a shard is one loop's part. Nothing in a shard is touched from another loop: a call goes
 * to the shard that it concerns, so the request paths take no locks. */
#pragma once

#include "storage/store.h"
#include "tserver/tserver.h"

struct shard {
    struct tserver *tserver;
    struct env *env;
    struct map replicas; /* Tablet id -> struct replica. */
    struct map scans;    /* Scanner id -> struct scan. */

    /* upkeep.c */
    struct timer tick;
    bool flushing, compacting;
};

struct tserver {
    struct server *server;
    size_t flush_bytes; /* These three are the options, with their defaults. */
    uint64_t flush_age_ms, scanner_idle_ms;
    struct budget memory; /* Unflushed rows, scanners and maintenance. */
    struct store *store;
    struct heartbeats *heartbeats;
    struct shard *shards;

    atomic_size_t unopened;     /* Replicas found at start-up whose opening has not been tried. */
    atomic_bool opening_failed; /* For one of those. */
    struct tserver_counts counts;
};

static inline struct shard *shard_of(struct tserver *tserver, struct id id) {
    return &tserver->shards[server_loop(tserver->server, id)->loop_index];
}

static inline bool memory_is_full(const struct tserver *tserver) {
    return budget_used(&tserver->memory) > tserver->memory.limit;
}

/* ERR_BUSY while the memory is full: the back-pressure on new writes and scans. */
MUST_USE struct error *tserver_admit(struct tserver *tserver);
/* One of the replicas found at start-up has opened, or failed to. */
void tserver_count_opened(struct tserver *tserver, bool ok);
