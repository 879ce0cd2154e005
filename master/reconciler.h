/* reconciler.h: on the leading master, moves the tablet servers towards the catalog.
 *
 * A round compares the catalog with the roster afresh, so it needs no memory of what an earlier
 * leader began, or of what a server missed while it was down. Each second, and after an upheaval in
 * either of the two, the round is a sweep of all tablets. The rounds in between look only at those
 * that there is news of, or that are watched because something is under way.
 *
 * members/replicas.h says when replicas are made and deleted, members/mover.h when tablets get
 * other members, sealing.h what becomes of dropped ranges, holds.h when a hold moves and
 * calendar/ranger.h when ranges come and go by the clock. The rest is done here:
 *
 * 1. A founded tablet whose leader reports an old version is sent its table's whole definition.
 * 2. A table is recorded as settled once every leader has reported the current version, and the
 *    tablets of its dropped ranges can no longer take writes. Clients learn of a new schema, and
 *    that an alter is done, from that record alone, so no later master can take either back.
 * 3. Only the leader says that a soft-deleted table's time is up, and the log tells the rest. It
 *    goes by the other masters' clocks if its own is far from theirs.
 *
 * Threads: the master's loop. */
#pragma once

#include "base/env.h"
#include "master/members/mover.h"
#include "master/sealing.h"

struct master;

/* What a round can find that the catalog should record. */
enum discovery {
    FOUND_SERVERS,
    FOUND_MAKERS,
    FOUND_REPLICAS,
    FOUND_MEMBERS,
    FOUND_FAILED_MOVES,
    FOUND_STILLBORN,
    FOUND_ENDED,
    FOUND_BYGONE,
    FOUND_STALE_HOLDS,
    FOUND_SETTLED,
    FOUND_EXPIRED,
    DISCOVERY_COUNT
};

/* Zero is ready for use. */
struct reconciler {
    struct timer timer;
    bool recording[DISCOVERY_COUNT]; /* A command of that kind is on its way through the log. */
    struct mover mover;
    struct sealing sealing;

    uint64_t sweep_ms;    /* When the next is due; 0 for at once. */
    uint64_t upheavals;   /* The catalog's count at the last. */
    struct map unsettled; /* For each such table, its tablets that lack the definition. */
    struct map watched;   /* A set of tablet ids. */
    uint64_t reviews;     /* Of tablets, in all rounds so far. */

    /* These last for one round. */
    struct buffer findings[DISCOVERY_COUNT]; /* Each is a command, or empty. */
    const struct schema *encoded;            /* The schema that schema_bytes holds. */
    struct buffer schema_bytes;
};

/* Has a round run soon. Further rounds follow by themselves while this master leads. */
void reconciler_wake(struct master *master);
/* Has the next round look at the tablet, which need not be in the catalog. */
void reconciler_watch(struct master *master, struct id tablet);

/* For the parts of a round. */

/* The command to add a finding to, or NULL if it must wait for a later round. */
struct buffer *reconciler_room_for(struct master *master, enum discovery kind);
struct slice reconciler_schema_bytes(struct master *master,
                                     const struct schema *schema); /* Until the next call. */
