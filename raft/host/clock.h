/* clock.h: the host's side of the hybrid clock: what peers tell it, and its ceiling.
 *
 * The ceiling is a timestamp in the log that the clock restarts above. It is raised only when the
 * server is about to vouch for a timestamp near it, so an idle server writes nothing.
 * Threads: any. */
#pragma once

#include "base/env.h"
#include "base/id.h"
#include "raft/clock.h"
#include "raft/log/wal.h"

/* Leaves the counter room that it cannot use up. */
#define TIMESTAMP_LATEST (UINT64_MAX - ((uint64_t)1 << 56))

/* Lasts as long as the process. raised(arg) runs, on any loop, after the ceiling has risen. */
struct hybrid_clock *hybrid_clock_new(struct env *env, struct wal *wal, bool wary, task_fn *raised,
                                      void *arg);
/* The first of count timestamps in a row. */
uint64_t hybrid_clock_take(struct hybrid_clock *clock, size_t count);
/* A peer's clocks, as a message carried them. Safety rests on latest, so it is always believed. */
void hybrid_clock_hear(struct hybrid_clock *clock, struct id peer, uint64_t latest,
                       uint64_t wall_us);

/* Starts to raise the ceiling above timestamp, unless that has been started. A write to the log
 * that starts after this call is durable only once the ceiling is. */
void hybrid_clock_vouch(struct hybrid_clock *clock, struct env *loop, uint64_t timestamp);
uint64_t hybrid_clock_ceiling(struct hybrid_clock *clock); /* The durable one. */
