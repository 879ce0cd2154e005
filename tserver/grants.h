/* grants.h: how a tablet server learns the grants, and holds calls to them.
 *
 * Each heartbeat names the policy that the server has. The leading master's reply names the latest,
 * and holds it if that is another; either way it renews the lease of server/access.h. A policy has
 * the tables' names too, since a tablet's own may be older: a sealed one never hears of a rename.
 */
#pragma once

#include "rpc/server.h"
#include "tserver/shard.h"

/* Zero has heard nothing. Threads: the heartbeats' loop. */
struct heard_policy {
    struct policy *policy;
    uint64_t index; /* Of the catalog, when it was last said to be the latest. */
    uint64_t as_of_ms;
};

void heard_policy_report(const struct heard_policy *heard, Puku__HeartbeatRequest *request);
/* Takes in the reply to a heartbeat that left at sent_ms. *should_tell says that the master would
 * want another at once. */
MUST_USE struct error *heard_policy_update(struct heard_policy *heard, struct server *server,
                                           const Puku__HeartbeatReply *reply, uint64_t sent_ms,
                                           bool *should_tell);

/* Whether the caller has that level on the table. Every call about a tablet or a scanner must pass
 * this before it has an effect, or an answer. Threads: the shard's loop. */
MUST_USE struct error *shard_vet(struct shard *shard, struct rpc_call *call, enum right level,
                                 struct id table);
