/* stop.h: makes a server ready to exit without its clients noticing more than a change of leader.
 * No data depends on this: the exit that follows is a crash like any other.
 *
 *  1. It hands over the groups that it leads, as far as another voter will take them, and waits for
 *     the scans that are being read. It opens no more scans, and serves everything else.
 *  2. It turns new calls away, and waits until those under way have been answered.
 *
 * Both together take stop_ms at most. Threads: any. */
#pragma once

#include "server/server.h"

/* Runs on loop: whether a client there would lose work if the process ended now. */
typedef bool server_busy_fn(void *arg, struct env *loop);

/* Call it once. is_busy may be NULL. When done runs, on some loop, the process should exit. */
void server_stop(struct server *server, server_busy_fn *is_busy, void *busy_arg, task_fn *done,
                 void *arg);
