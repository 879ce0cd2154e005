/* write.h: Kudu's Write call, from the request to a log entry, and from its result to the reply.
 * A proposal's tag is the struct rpc_call that waits for it. */
#pragma once

#include "tserver/replica.h"

/* The handler; arg is the struct tserver. */
void write_handle(void *arg, struct rpc_call *call);
/* Any thread. The table is needed only for row errors. */
void write_answer(struct rpc_call *call, const struct schema *table,
                  const struct write_result *result);
/* The machine's abandoned callback. */
void write_abandon(void *arg, void *tag);
