/* admin.h: the calls by which an operator looks after a cluster. The leading master serves them. */
#pragma once

#include "rpc/method.h"
#include "rpc/proto/admin.pb-c.h"

#define PUKU_ADMIN_SERVICE "puku.AdminService"

extern const struct rpc_method RPC_SET_SERVER_MODE;
extern const struct rpc_method RPC_MOVE_REPLICA;
extern const struct rpc_method RPC_MOVE_LEADER;
extern const struct rpc_method RPC_REBALANCE;
extern const struct rpc_method RPC_ADD_MASTER, RPC_REMOVE_MASTER;
