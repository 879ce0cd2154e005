/* recovery.h: the calls by which a tablet that has lost its majority is brought back. */
#pragma once

#include "rpc/method.h"
#include "rpc/proto/recovery.pb-c.h"

extern const struct rpc_method RPC_RECOVER_TABLET; /* An operator's, to the leading master. */
extern const struct rpc_method RPC_SURVEY_REPLICA, RPC_RECOVER_REPLICA; /* The master's. */
