/* inspect.h: the calls by which the operator's commands look at a cluster. They change nothing. */
#pragma once

#include "rpc/admin.h"
#include "rpc/proto/inspect.pb-c.h"

enum { INSPECT_MAX_TABLETS = 4096, PROBE_MAX_TABLETS = 1024 }; /* In one call. */

extern const struct rpc_method RPC_INSPECT;         /* The leading master answers it... */
extern const struct rpc_method RPC_INSPECT_LOCALLY; /* ...and any master this, as best it knows. */
extern const struct rpc_method RPC_PROBE;           /* To a tablet server. */
