/* lookup.h: the call that reads rows of a tablet by key. */
#pragma once

#include "rpc/method.h"
#include "rpc/proto/lookup.pb-c.h"

enum { LOOKUP_MAX_KEYS = 1024 }; /* In one call. */

extern const struct rpc_method RPC_LOOKUP;
