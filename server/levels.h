/* levels.h: how a cluster comes to a new level (level.h), so that no server ever meets a form that
 * it cannot read. It takes two steps, which master/levelling.h leads:
 *
 *     all servers can read level N  ->  each pledges itself to N  ->  the catalog records N
 *
 * 1. A pledge is durable before it is reported, and a release that cannot read that level refuses
 *    the folder untouched (identity.h). So what a server has reported stays true while it is dead.
 * 2. Until it has pledged itself, a server can go back to its earlier release. A new one is pledged
 *    to its newest level from the start, so a new cluster has no step to wait for.
 * 3. The cluster's level never falls, so a server that cannot read it is refused for good. One that
 *    is too new for it is turned away and tries again.
 *
 * Owner: the server. Threads: any, unless said. */
#pragma once

#include "server/server.h"

/* What a server says of itself. */
struct claim {
    struct level_range range;
    uint32_t pledged;
};

struct claim claim_of(const struct server *server);
struct claim claim_from_pb(const Puku__Levels *pb); /* NULL is a server from before levels. */
/* Whether a server can be part of a cluster at that level: ERR_UNSUPPORTED if it is too old, and
 * ERR_INVALID if it is too new. who names it in the message. */
MUST_USE struct error *level_range_check(struct level_range range, uint32_t level, const char *who);

/* This server's claim, and the cluster's level. aim is what the receiver is to pledge itself to. */
Puku__Levels *levels_to_pb(const struct server *server, uint32_t aim, struct arena *arena);

/* Call these two on a loop. They refuse this server, and give false, if it is too old. */

bool levels_prepare(struct server *server, uint32_t level); /* To join a cluster at that level. */
/* Takes the word of a master of its own cluster. 0 is no word. */
bool levels_heed(struct server *server, uint32_t level, uint32_t aim);
