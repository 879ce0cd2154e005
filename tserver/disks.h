/* disks.h: what becomes of replicas when a disk is in trouble, or a data folder is gone.
 *
 *     full    they hand over, take no writes, serve reads, and are flushed if that can be done
 *     hung    they step down, and apply nothing; their flush or compaction makes way for others
 *     failed  they fail, so that the masters rebuild them elsewhere
 *
 * The log's disk is every replica's. Threads: a replica's loop, but for start-up. */
#pragma once

#include "server/disks.h"
#include "tserver/replica.h"

/* For start-up. Adds a replica for each folder, and a failed one for each group that has taken part
 * and whose folder is not to be found: its log is kept, in case the folder comes back. */
void disks_add_replicas(struct tserver *tserver, const folder_list *folders);
void disks_changed(void *tserver);        /* For disks_observe. */
void disks_heed(struct replica *replica); /* Also when its group has just opened. */

static inline struct disk *replica_disk(const struct replica *replica) {
    return disks_data(replica->shard->tserver->server->disks, replica->folder.dir);
}

/* The worse state of its own disk and the log's. */
enum disk_state replica_disk_state(const struct replica *replica);
