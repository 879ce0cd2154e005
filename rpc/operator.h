/* operator.h: the calls that Kudu's operator tools make, beside the client protocol. Replication is
 * Puku's own, so of Kudu's consensus service there is only what looks at it or moves a leader. */
#pragma once

#include "rpc/method.h"
#include "rpc/proto/operator.pb-c.h"

#define KUDU_GENERIC_SERVICE "kudu.server.GenericService"
#define KUDU_CONSENSUS_SERVICE "kudu.consensus.ConsensusService"
#define KUDU_ADMIN_SERVICE "kudu.tserver.TabletServerAdminService"

extern const struct rpc_method RPC_GET_STATUS, RPC_GET_FLAGS, RPC_SERVER_CLOCK;
extern const struct rpc_method RPC_GET_CONSENSUS_STATE, RPC_LEADER_STEP_DOWN;
extern const struct rpc_method RPC_QUIESCE, RPC_LIST_TABLETS;
