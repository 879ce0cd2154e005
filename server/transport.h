/* transport.h: Raft's messages as one-way calls. Each loop has a connection of its own to each
 * peer, apart from those for ordinary calls, so that a copy never stands before a heartbeat.
 * A message for another cluster or server ends its connection. The sender then looks the name up
 * again, which may have led here only because its record was out of date. */
#pragma once

#include "server/server.h"

/* Also adds the receiving side to server->rpc. server->raft must be set before the first message.
 */
struct raft_transport transport_new(struct server *server);
