/* levelling.h: the leading master raises the cluster's level, as server/levels.h describes.
 *
 * 1. It goes by every master, every tablet server that is a member of a tablet, and every other
 *    that it has heard and that is neither replaced nor retired. One that it has not heard since it
 *    started holds the level where it is.
 * 2. A server may come while a raise is in the log. So a tablet server takes no orders, and gets no
 *    replica, until it is pledged to the catalog's level; and a master is not added unless it is
 *    pledged to the level that was last proposed.
 *
 * Threads: the master's loop. */
#pragma once

#include "server/levels.h"

struct master;
struct tserver_entry;

/* Zero is ready for use. */
struct levelling {
    uint32_t aim;      /* What all could read at the last review, if this master led. */
    uint32_t proposed; /* On its way through the log, or 0. */
    uint32_t followed; /* The catalog's level, as last seen. */
};

void levelling_review(struct master *master); /* After each round of the census. */
void levelling_follow(struct master *master); /* After the catalog has changed. */
/* After each of its heartbeats. Says whether that changed its fitness for orders. */
bool levelling_judge(const struct master *master, struct tserver_entry *server);
/* ERR_BUSY while the master that made the claim has yet to pledge itself. */
MUST_USE struct error *levelling_check_newcomer(const struct master *master, struct claim claim,
                                                const struct address *address);
Puku__Levels *levelling_to_pb(const struct master *master, struct arena *arena);
