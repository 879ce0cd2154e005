/* shard.h: a tablet server from the inside. Its replicas and scans are divided among its loops by
 * id, and a shard is one loop's part. Nothing in a shard is touched from another loop: a call goes
 * to the shard that it concerns, so the request paths take no locks. */
#pragma once

#include "model/batch.h"
#include "storage/store.h"
#include "tserver/ranking.h"
#include "tserver/scan/quota.h"
#include "tserver/scan/turns.h"
#include "tserver/transactions/party.h"
#include "tserver/tserver.h"

struct shard {
    struct tserver *tserver;
    struct env *env;
    struct map replicas; /* Tablet id -> struct replica. */
    struct map scans;    /* Scanner id -> struct scan. */
    struct map replays;  /* Scanner id -> its last reply. */
    size_t replay_bytes;
    struct turns turns;
    VEC(struct vector) spare_vectors; /* scan/point.c */
    uint64_t fence; /* admin.c: the latest entry of the catalog by which a replica was evicted. */

    struct shard_meters *meters;
    struct list running_scans, slow_scans; /* scan_records.c */
    bool has_been_ready;                   /* metrics.c */

    struct list stalled_applies; /* apply.c */
    struct parties parties;      /* transactions/ */

    struct list read_backs; /* cold/move.c */

    /* changes/ */
    struct list cursors;
    size_t cursor_bytes, waiting_bytes;

    /* upkeep.c */
    struct replica *flushing, *compacting, *warming;
    struct ranking flushes, compactions,
        warmings;             /* The replicas for which one is due, by urgency. */
    struct ranking unflushed; /* Those that could be flushed, by the bytes it frees. */
};

struct tserver {
    struct server *server;
    size_t flush_bytes; /* These three are the options, with their defaults. */
    uint64_t flush_age_ms, scanner_idle_ms;
    struct budget memory;         /* Unflushed rows, scanners and maintenance. */
    atomic_size_t withheld_bytes; /* Charged to it by tserver_withhold. */
    size_t max_write_bytes;       /* The most of it that one request's rows may take. */
    struct scanner_quota scanners;
    struct lake_access *lake_access;
    struct store *store;
    struct heartbeats *heartbeats;
    struct scrub *scrub;
    struct lake_queue *lake;
    struct shard *shards;
    atomic_size_t *replica_counts; /* By data folder. */

    uint64_t started_ms;
    struct periods *periods;
    struct tserver_counts counts;
};

static inline struct shard *shard_of(struct tserver *tserver, struct id id) {
    return &tserver->shards[server_loop(tserver->server, id)->loop_index];
}
