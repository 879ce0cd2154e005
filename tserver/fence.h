/* fence.h: keeps an old order from making a replica again after it was evicted and deleted. The
 * empty one would pass for it, and could vote a second time in a term, or for a shorter log.
 *
 * Each order bears the index of the catalog that the master went by. Before a server deletes an
 * evicted replica, it durably raises its fence to that index, and it creates no replica by an order
 * from below the fence. No catalog at or above it lists the evicted member, so one number does the
 * work of a tombstone for every replica that the server ever held.
 *
 * Owner: it lasts as long as the process. Threads: any; the work is done on the first loop. */
#pragma once

#include "server/server.h"

struct fence;

MUST_USE struct error *fence_open(struct server *server, struct fence **out); /* Blocks. */
/* ERR_BUSY if the order is from below the fence. */
MUST_USE struct error *fence_check(const struct fence *fence, uint64_t catalog_index);
/* Runs then(arg, call) once the fence is durably at or above the index, or else fails the call. */
void fence_raise(struct fence *fence, uint64_t catalog_index, struct rpc_call *call,
                 rpc_handler_fn *then, void *arg);
