/* scan.h: Kudu's calls that read: Scan, ScannerKeepAlive, Checksum and SplitKeyRange; and Puku's
 * Lookup, and Aggregate, which opens a scan too.
 *
 * Only a leader opens a scan, and only after Raft has confirmed its snapshot; any replica opens a
 * checksum, once its leader has confirmed that. From then on the scan needs nothing of the replica,
 * so it outlives a change of leader. It belongs to a user, not to a connection.
 * Threads: the loop of its shard. */
#pragma once

#include "tserver/shard.h"

void scan_add_service(struct tserver *tserver);
/* Whether a client has called on a scan that is still open within the last within_ms. */
bool scan_is_being_read(const struct shard *shard, uint64_t within_ms);
/* Whether an evicted replica should stay for a scan. From the first time that this is asked, each
 * gets ten times as long as it may be idle. */
bool scans_delay_deletion(struct shard *shard, struct id tablet);
