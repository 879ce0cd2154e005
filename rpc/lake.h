/* lake.h: the calls that export tables to the lake and look after them there. */
#pragma once

#include "rpc/method.h"
#include "rpc/proto/lake.pb-c.h"

extern const struct rpc_method RPC_PROBE_CHANGES, RPC_RUN_LAKE_TASK, RPC_LAKE, RPC_VOLUNTEER;
