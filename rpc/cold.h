/* cold.h: the call that moves a tablet to the lake and back. */
#pragma once

#include "rpc/method.h"
#include "rpc/proto/cold.pb-c.h"

extern const struct rpc_method RPC_MOVE_TABLET;
