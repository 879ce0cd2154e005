/* upkeep.h: decides when a shard's tablets are flushed and compacted, and runs those tasks in steps
 * on background workers. A shard has one flush, one compaction and one warming at a time, so a
 * long one never holds up another tablet's flush; a task on a disk that hangs does not count.
 *
 * A replica is assessed when something happens to it, and ranked by what it needs. It has a timer
 * only while time can change that. So neither a choice nor a second costs more for the idle
 * replicas beside it. Threads: the shard's loop. */
#pragma once

#include "storage/maintenance.h"
#include "tserver/replica.h"

/* The replica has begun to run, or to lead. It is assessed within a second. */
void upkeep_start(struct replica *replica);
/* It runs no more. Cancels the demands that no task has taken up. */
void upkeep_stop(struct replica *replica);
/* The replica has changed, so a task may be due. Cheap when none is. */
void upkeep_consider(struct replica *replica);
/* An operator's request: runs a task that covers the log as it is now, then answers call. */
void upkeep_demand(struct replica *replica, enum maintenance_kind kind, struct rpc_call *call);
void upkeep_heed_disks(struct shard *shard); /* The state of one has changed. */
