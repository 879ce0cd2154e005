/* founding.h: how masters with empty folders become a cluster, in any order of starting.
 *
 * Such a master asks all of its list, again and again, for their ids and their founding.
 *
 * 1. If one has a founding that names this master, this master adopts it.
 * 2. If one has a founding that does not, this master stays out. A folder that is wiped gets a new
 *    id, so a master that has forgotten its votes never votes again.
 * 3. If all answer and none has a founding, the one with the lowest address makes it. While any
 *    master that holds the catalog is merely down, there can be no second cluster.
 *
 * Threads: the master's loop. */
#pragma once

#include "raft/types.h"

struct master;

struct founding {
    struct id cluster_id;
    struct raft_members members; /* The catalog group's first. */
};

void founding_encode(const struct founding *founding, struct buffer *out);
MUST_USE struct error *founding_decode(struct reader *in, struct founding *out);

/* Ends by forming the master's catalog group, or by saying in the log why it never will. */
void founding_start(struct master *master);
