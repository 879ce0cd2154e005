/* route.h: the replicas of one group, the masters or a tablet's, and which of them to try next.
 *
 * Kudu's protocol has no hint of who leads, and a master hears of an election only after the fact,
 * so the quickest way to a new leader is to ask each replica in turn. Threads: the client's loop.
 */
#pragma once

#include "base/env.h"
#include "base/vec.h"

struct route_replica {
    struct address address;
    uint64_t avoid_until_ms;
};

/* Zero is an empty route. */
struct route {
    VEC(struct route_replica) replicas;
    size_t guess;
    bool gone;      /* The tablet was dropped. */
    task_fn *doubt; /* If set, told when no replica leads, or the leader is silent. */
    void *doubt_arg;
};

/* Replaces the replicas. What is known of those that stay is kept. */
void route_set(struct route *route, const struct address *addresses, size_t count);
void route_add(struct route *route, const struct address *address); /* Unless it is there. */
void route_prefer(struct route *route, const struct address *address);
/* False if there is no replica worth trying now. */
MUST_USE bool route_pick(struct route *route, uint64_t now_ms, struct address *out);
/* Moves the guess past a replica that did not serve a call, and keeps away from it until then. */
void route_miss(struct route *route, const struct address *address, uint64_t avoid_until_ms);
void route_release(struct route *route);
