/* meters.h: counts what clients have a tablet server do, once for each call and never for a row.
 * Each shard has its own counters, so loops share no cache line, and readers add them up. */
#pragma once

#include "tserver/replica.h"

/* What Puku__Work carries, and the rows that failed. */
struct work {
    struct traffic {
        uint64_t rows, bytes;
        struct latencies latencies; /* Of its calls, which that counts too. */
    } of[DEED_KINDS];
    uint64_t row_errors, busy_refusals;
    struct latencies syncs;
};

struct shard_meters {
    struct {
        _Atomic uint64_t rows, bytes;
        struct histogram latencies;
    } of[DEED_KINDS];
    _Atomic uint64_t row_errors;
    struct hot_clients clients; /* Only this belongs to the loop. */
};

/* A write warms its tablet and client when it is proposed, on the loop, and is counted when it has
 * been applied, on any thread. Call each before the call is answered. */
void meters_propose_write(struct replica *replica, const struct rpc_call *call, uint64_t rows);
void meters_end_write(struct shard *shard, const struct rpc_call *call,
                      const struct write_result *result);
/* On the loop, for each batch of a scan and each lookup. */
void meters_end_scan(struct shard *shard, struct id tablet, const struct rpc_call *call,
                     uint64_t rows, uint64_t bytes, uint64_t now_us);

struct work meters_read(const struct tserver *tserver); /* Since the start. Any thread. */
Puku__Work *work_to_pb(const struct work *work, struct arena *arena);
