/* reconciler.h: on the leading master, moves the tablet servers towards the catalog.
 *
 * Each round compares the catalog with the roster afresh, so it needs no memory of what an earlier
 * leader began, or of what a server missed while it was down.
 *
 * 1. A replica is created only if it has never been reported. An empty replica that took the place
 *    of a lost one could vote twice in a term, or elect a leader that lacks acknowledged writes.
 * 2. A replica is deleted only if the catalog knows its tablet as dropped. One that is merely
 *    unknown may be the last copy of something.
 *
 * Threads: the master's loop. */
#pragma once

#include "base/env.h"
#include "base/map.h"

struct master;

/* Zero is ready for use. */
struct reconciler {
    struct timer timer;
    struct map orders; /* Those in flight or too recent to repeat, by server and tablet. */
    struct map queues; /* How many are in flight, by server. */
    bool noting;       /* A command that records replicas is on its way through the log. */
};

/* Has a round run soon. Further rounds follow by themselves while this master leads. */
void reconciler_wake(struct master *master);
