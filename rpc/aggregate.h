/* aggregate.h: the call that pushes an aggregation down to a tablet. Threads: any. */
#pragma once

#include "model/aggregate/aggregation.h"
#include "rpc/method.h"
#include "rpc/proto/aggregate.pb-c.h"

#define PUKU_AGGREGATE_SERVICE "puku.AggregateService"

extern const struct rpc_method RPC_AGGREGATE;

/* The request borrows scan, whose projection is to be the aggregation's inputs. */
Puku__AggregateRequest *aggregation_to_pb(const struct aggregation *aggregation,
                                          Kudu__NewScan *scan, struct arena *arena);
/* Fills in an aggregation that has its inputs, from arena, and checks it (ERR_INVALID). */
MUST_USE struct error *aggregation_from_pb(const Puku__AggregateRequest *pb, struct arena *arena,
                                           struct aggregation *aggregation);
