/* health.h: what the leading master makes of a server or a replica, given the catalog, the roster
 * and the time. A master that has only just begun to listen takes silence for nothing.
 * Threads: the master's loop. */
#pragma once

#include "master/master.h"
#include "master/members/plan.h"
#include "master/roster.h"

struct health {
    uint64_t grace_ms, patience_ms, pin_ms; /* The options, with their defaults. */
    uint64_t listening_ms; /* Since when this master has led, run and heard a server, unbroken. */
    uint64_t reviewed_ms;
};

struct health health_with(const struct master_options *options);
void health_review(struct master *master, uint64_t now_ms); /* At the start of each round. */

/* It is not live, and this master would have heard it if it were. */
bool server_is_silent(const struct master *master, struct id server, uint64_t now_ms);
/* It is silent, and a new, empty server has come up at its address: it was wiped. One that brings
 * replicas there proves nothing, since servers may swap addresses. */
bool server_is_replaced(const struct master *master, struct id server, uint64_t now_ms);
/* It is replaced, or has been silent for the grace period and is not in maintenance. */
bool server_is_lost(const struct master *master, struct id server, uint64_t now_ms);
/* It may be given a replica: it is live, in service, and has room. */
bool server_is_open(const struct master *master, struct id server, uint64_t now_ms);
/* It is decommissioned, not live and a member of no tablet, so no list shows it. Any master may
 * ask. It reads the whole catalog if the first two hold. */
bool server_is_retired(const struct master *master, struct id server, uint64_t now_ms);

enum replica_health replica_health(const struct master *master, const struct tablet_record *tablet,
                                   size_t index, uint64_t now_ms);
