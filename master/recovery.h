/* recovery.h: the reconciler's part in the last resort (raft/forced.h). The operator's decision is
 * one entry in the catalog, which gives the tablet a single member of a new era. All else follows
 * from that entry, whichever master leads. Threads: the master's loop. */
#pragma once

#include "master/roster.h"
#include "raft/forced.h"

struct master;

/* Whether a member is to be made of an old one's replica, and must never be created empty. */
static inline bool recovery_needs_survivor(uint64_t joined) {
    return raft_is_forced(joined) && raft_era_origin(joined) != RAFT_FROM_NOTHING;
}

/* Orders such a member's server to make it. */
void recovery_order(struct master *master, const struct tserver_entry *server,
                    const struct tablet_record *tablet, uint64_t joined);
/* Whether former members are to stay for now. Unless a sound replica leads, one of them may be the
 * survivor, or the best that is left. */
bool recovery_spares_replicas(const struct master *master, const struct tablet_record *tablet);
/* Whether a former member may hold rows that the tablet gave up, so that its files are to stay. */
bool recovery_keeps_files(const struct tablet_record *tablet, const struct report *report);
