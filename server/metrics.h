/* metrics.h: what /metrics has on both kinds of server. docs/monitoring.md lists all metrics.
 * Threads: the first loop. */
#pragma once

#include "base/metrics.h"
#include "server/server.h"

/* One share of --memory. */
struct memory_use {
    const char *name;
    size_t used, limit;
};

enum { SERVER_MEMORY_USES = 2 };

/* Sets the first SERVER_MEMORY_USES. */
void server_memory_uses(const struct server *server, struct memory_use *out);
void metrics_put_memory(struct metrics *out, const struct memory_use *uses, size_t count);

/* Adds the rest of what both have, answers call, and releases out. */
void metrics_reply(struct metrics *out, const struct server *server, struct http_call *call);
