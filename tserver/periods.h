/* periods.h: a server's work in each two seconds of the last five minutes, so that a chart is full
 * when it is opened, and nobody has to poll while nobody looks. Threads: the first loop. */
#pragma once

#include "rpc/activity.h"
#include "tserver/shard.h"

struct periods *periods_start(struct tserver *tserver); /* Any thread. */
/* Sets out's periods to those that ended after that time of the wall clock. */
void periods_list(const struct periods *periods, uint64_t after_ms, struct arena *arena,
                  Puku__ActivityReply *out);
