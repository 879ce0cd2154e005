/* lake.h: a tablet server's part in keeping tables in the lake. It tells the master whether a
 * tablet has changed, and runs the tasks (lake/task.h) that the master sends. Threads: any. */
#pragma once

#include "tserver/shard.h"

void lake_add_service(struct tserver *tserver);
void lake_cancel_exports(struct tserver *tserver, struct id tablet);
void lake_stop(struct tserver *tserver); /* Cancels every task, and refuses new ones. */
