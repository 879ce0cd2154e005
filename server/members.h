/* members.h: a group's members in Puku's messages. Threads: any. */
#pragma once

#include "raft/types.h"
#include "rpc/method.h"

/* An array of members->count, wholly from arena. */
Puku__Member **members_to_pb(const struct raft_members *members, struct arena *arena);
/* The result has passed raft_members_check. */
MUST_USE struct error *members_from_pb(Puku__Member *const *pb, size_t count,
                                       struct raft_members *out);

Puku__Masters *masters_to_pb(const struct raft_members *masters, struct arena *arena);
MUST_USE struct error *masters_from_pb(const Puku__Masters *pb, struct raft_members *out);

/* The member that is listed at an address, or NULL. */
const struct raft_member *members_at(const struct raft_members *members,
                                     const struct address *address);
/* Their addresses: "a:1,b:1". */
ALLOCATES char *members_format(const struct raft_members *members);
