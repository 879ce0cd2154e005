/* members.h: a group's members in Puku's messages. Threads: any. */
#pragma once

#include "raft/types.h"
#include "rpc/method.h"

/* An array of members->count, wholly from arena. */
Puku__Member **members_to_pb(const struct raft_members *members, struct arena *arena);
/* The result has passed raft_members_check. */
MUST_USE struct error *members_from_pb(Puku__Member *const *pb, size_t count,
                                       struct raft_members *out);
