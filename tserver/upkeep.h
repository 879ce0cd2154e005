/* upkeep.h: decides when a shard's tablets are flushed and compacted, and runs those tasks in steps
 * on background workers. A shard has one flush and one compaction at a time, so a long compaction
 * never holds up another tablet's flush; a task on a disk that hangs does not count. One timer
 * serves all of a shard's tablets. Threads: the shard's loop. */
#pragma once

#include "storage/maintenance.h"
#include "tserver/replica.h"

void upkeep_start(struct shard *shard); /* Starts the timer, if it is not running. */
/* The replica has changed, so a task may be due. Cheap when none is. */
void upkeep_consider(struct replica *replica);
/* An operator's request: runs a task that covers the log as it is now, then answers call. */
void upkeep_demand(struct replica *replica, enum maintenance_kind kind, struct rpc_call *call);
void upkeep_heed_disks(struct shard *shard);         /* The state of one has changed. */
void upkeep_cancel_demands(struct replica *replica); /* Those that no task has taken up. */
