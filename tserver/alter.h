/* alter.h: the AlterTablet call, by which a master gives a tablet its table's definition. The
 * definition goes through the log like a write, and apply.c answers the call.
 * Threads: the replica's loop, but for the handler. */
#pragma once

#include "tserver/replica.h"

/* The handler; arg is the struct tserver. */
void alter_handle(void *arg, struct rpc_call *call);
