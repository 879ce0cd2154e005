#include "rpc/admin.h"

#define METHOD(constant, name, request, reply, right)                                              \
    const struct rpc_method constant = {PUKU_ADMIN_SERVICE,   name,  &request##__descriptor,       \
                                        &reply##__descriptor, false, right}

METHOD(RPC_SET_SERVER_MODE, "SetServerMode", puku__set_server_mode_request, kudu__empty,
       RIGHT_ADMIN_ALL);
METHOD(RPC_MOVE_REPLICA, "MoveReplica", puku__move_replica_request, kudu__empty, RIGHT_ADMIN_ALL);
METHOD(RPC_MOVE_LEADER, "MoveLeader", puku__move_leader_request, kudu__empty, RIGHT_ADMIN_ALL);
METHOD(RPC_REBALANCE, "Rebalance", puku__rebalance_request, puku__rebalance_reply, RIGHT_ADMIN_ALL);
METHOD(RPC_ADD_MASTER, "AddMaster", puku__master_request, puku__master_reply, RIGHT_ADMIN_ALL);
METHOD(RPC_REMOVE_MASTER, "RemoveMaster", puku__master_request, puku__master_reply,
       RIGHT_ADMIN_ALL);
