/* alter.h: the AlterTablet call, by which a master gives a tablet its table's definition. The
 * definition goes through the log like a write, and apply.c answers the call.
 * Threads: the replica's loop, but for the handler. */
#pragma once

#include "tserver/replica.h"

/* The handler; arg is the struct tserver. */
void alter_handle(void *arg, struct rpc_call *call);
/* ERR_UNAVAILABLE until the replica has applied a definition. Serve no client before: the schema
 * that it was created with need not be the one that its peers were. */
MUST_USE struct error *alter_check_defined(const struct replica *replica);
