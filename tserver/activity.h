/* activity.h: what this server is doing, as rpc/proto/activity.proto describes it. Each loop is
 * visited in turn, and tells of its own replicas, clients and scans. */
#pragma once

#include "rpc/activity.h"
#include "server/metrics.h"
#include "tserver/shard.h"

void activity_add_service(struct tserver *tserver);

/* Call it on loop, where done runs too. Fills out, a new message, from arena. All three are
 * borrowed until then, and other loops use the arena meanwhile. It takes time for each replica. */
void activity_gather(struct tserver *tserver, struct env *loop,
                     const Puku__ActivityRequest *request, struct arena *arena,
                     Puku__ActivityReply *out, task_fn *done, void *arg);

enum { TSERVER_MEMORY_USES = 2 + SERVER_MEMORY_USES };

void activity_memory_uses(const struct tserver *tserver, struct memory_use *out); /* Any thread. */
