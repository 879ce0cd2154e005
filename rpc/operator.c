#include "rpc/operator.h"

/* Kudu's tools do not retry, and a server that is merely busy should not look dead to them. */
#define METHOD(constant, service, name, request, reply, right)                                     \
    const struct rpc_method constant = {                                                           \
        service, name, &kudu__##request##__descriptor, &kudu__##reply##__descriptor, true, right}

METHOD(RPC_GET_STATUS, KUDU_GENERIC_SERVICE, "GetStatus", empty, get_status_reply, RIGHT_USER);
METHOD(RPC_GET_FLAGS, KUDU_GENERIC_SERVICE, "GetFlags", get_flags_request, get_flags_reply,
       RIGHT_USER);
METHOD(RPC_SERVER_CLOCK, KUDU_GENERIC_SERVICE, "ServerClock", empty, server_clock_reply,
       RIGHT_USER);
METHOD(RPC_GET_CONSENSUS_STATE, KUDU_CONSENSUS_SERVICE, "GetConsensusState",
       get_consensus_state_request, get_consensus_state_reply, RIGHT_MONITOR_ALL);
METHOD(RPC_LEADER_STEP_DOWN, KUDU_CONSENSUS_SERVICE, "LeaderStepDown", leader_step_down_request,
       leader_step_down_reply, RIGHT_ADMIN_ALL);
METHOD(RPC_QUIESCE, KUDU_ADMIN_SERVICE, "Quiesce", quiesce_request, quiesce_reply, RIGHT_ADMIN_ALL);
METHOD(RPC_LIST_TABLETS, KUDU_TSERVER_SERVICE, "ListTablets", list_tablets_request,
       list_tablets_reply, RIGHT_MONITOR_ALL);
