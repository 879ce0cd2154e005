/* recovery.h: a replica that becomes the first member of a new era (raft/forced.h).
 *
 *     rename   its folder takes the new `joined`, and from now on every start does the rest
 *     salvage  if it starts from remains: damaged rowsets are moved aside
 *     replay   its group opens as a stranger to the old members, and commits the whole log
 *     seal     one flush moves it to the era's first index and term, with itself as the members
 *
 * The group then opens from that checkpoint like any other, which resets the log. Until the seal it
 * is reported as starting. Threads: the replica's loop, but for the jobs. */
#pragma once

#include "tserver/replica.h"

/* These two answer call unless they fail. */
MUST_USE struct error *recovery_survey(struct shard *shard, struct id tablet,
                                       struct rpc_call *call);
MUST_USE struct error *recovery_begin(struct shard *shard, struct id tablet, struct rpc_call *call);

/* For the replica's steps */

bool recovery_is_unsealed(const struct replica *replica); /* It needs its tablet. */
bool recovery_may_salvage(const struct replica *replica);
struct error *recovery_salvage(void *arg); /* A job, repeated until replica->salvage is done. */
/* Once the group has opened. Has the replica pursue RENEW when the log has been applied. */
void recovery_replay(struct replica *replica);
struct error *recovery_rename(void *arg); /* A job, for a closed group. */
struct error *recovery_seal(void *arg);   /* The same. */
