/* activity.h: the call that asks a tablet server what it is doing, and how the answers of several
 * become the cluster's. Threads: any. */
#pragma once

#include "base/histogram.h"
#include "rpc/method.h"
#include "rpc/proto/activity.pb-c.h"

enum {
    ACTIVITY_PERIOD_MS = 2000,
    ACTIVITY_PERIODS = 150,
    ACTIVITY_MAX_LISTED = 1000, /* The most that a request may give as `hottest` or `scans`. */
};

extern const struct rpc_method RPC_ACTIVITY;

/* Fills out, a new message, as one server would that had done all the work of these. It lists them
 * all, adds up periods, tables and clients, and orders and cuts each list as the request says. It
 * borrows from the replies, changes none, and takes the rest from arena. A client that was not
 * among a server's hottest lacks that server's part. */
void activity_merge(const Puku__ActivityRequest *request, const Puku__ActivityReply *const *replies,
                    size_t count, struct arena *arena, Puku__ActivityReply *out);

void rates_add(Puku__Rates *sum, const Puku__Rates *more);

struct latencies latencies_from_pb(const Puku__Latencies *pb); /* NULL is none. */
void latencies_add_pb(struct latencies *sum, const Puku__Latencies *pb);
Puku__Latencies *latencies_to_pb(const struct latencies *latencies, struct arena *arena);
