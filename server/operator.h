/* operator.h: what masters and tablet servers both tell Kudu's operator tools.
 * Results come wholly from arena. Threads: any, but a group's own loop where one is given. */
#pragma once

#include "rpc/operator.h"
#include "server/server.h"

/* Adds the calls that ask a server who it is and what time it has. Part of start-up. */
void operator_add_generic_service(struct server *server);

/* Another server may have had this address before. A call that names none is for this one. */
MUST_USE struct error *operator_check_addressee(const struct server *server,
                                                ProtobufCBinaryData addressee);
bool operator_asks_for(const Kudu__GetConsensusStateRequest *request, struct id group);

Kudu__Instance *instance_to_pb(struct id server, uint64_t boot_id, struct arena *arena);
/* Gives each member the address that it has now. */
Kudu__GroupState *group_state_to_pb(const struct server *server, struct id id,
                                    const struct raft_group *group, struct arena *arena);
