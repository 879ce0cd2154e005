/* reconciler.h: on the leading master, moves the tablet servers towards the catalog.
 *
 * Each round compares the catalog with the roster afresh, so it needs no memory of what an earlier
 * leader began, or of what a server missed while it was down.
 *
 * 1. A replica is created only if it has never been reported. An empty replica that took the place
 *    of a lost one could vote twice in a term, or elect a leader that lacks acknowledged writes.
 * 2. A replica is deleted only if the catalog knows its tablet as dropped, or knows that the tablet
 *    has evicted it. One that is merely unknown may be the last copy of something.
 * 3. A tablet whose leader reports an old version is sent the whole of its table's definition.
 * 4. A table is recorded as settled once every leader has reported the current version, and the
 *    tablets of its dropped ranges can no longer take writes. Clients learn of a new schema, and
 *    that an alter is done, from that record alone, so no later master can take either back.
 * 5. Only the leader says that a soft-deleted table's time is up, and the log tells the rest. It
 *    goes by the other masters' clocks if its own is far from theirs.
 * 6. A tablet's own log says who its members are. The catalog records what the leader reports as
 *    committed, and only then is a replica made for a new member, or deleted for a former one.
 *
 * Threads: the master's loop. */
#pragma once

#include "base/env.h"
#include "base/id.h"

struct master;

/* What a round can find that the catalog should record. */
enum finding {
    FOUND_SERVERS,
    FOUND_REPLICAS,
    FOUND_MEMBERS,
    FOUND_SETTLED,
    FOUND_EXPIRED,
    FINDING_COUNT
};

/* Zero is ready for use. */
struct reconciler {
    struct timer timer;
    bool recording[FINDING_COUNT]; /* A command of that kind is on its way through the log. */
};

/* Has a round run soon. Further rounds follow by themselves while this master leads. */
void reconciler_wake(struct master *master);
void reconciler_watch(struct master *master, struct id tablet); /* And has it look at this one. */
