/* vitals.h: the two routes for a supervisor such as Kubernetes. Each answers 200 or 503.
 *
 *     /healthz   every loop turns, and nothing has happened that only a restart can end
 *     /readyz    that, and the server has opened what it holds, and is not stopping
 *
 * Neither depends on another server. Masters found a cluster, and elect a leader, only together: a
 * supervisor that waits for one to be ready before it starts the next would wait for ever. And one
 * that restarts the unhealthy would answer a lost majority by killing the rest.
 *
 * Anybody may ask, so an answer names no table, folder or address. */
#pragma once

#include "server/server.h"

/* What one kind of server adds. Each runs on every loop in turn, and gives what is amiss there, or
 * NULL. Either may be NULL. */
struct vitals {
    const char *(*ailment)(void *arg, struct env *loop);
    const char *(*unreadiness)(void *arg, struct env *loop);
    void *arg;
};

void vitals_add(struct server *server, struct vitals vitals);
