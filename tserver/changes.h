/* changes.h: the ReadChanges call, which rpc/proto/changes.proto describes.
 *
 * What a replica has applied is committed, and no later entry has a lower timestamp. So events are
 * given with no quorum round. Only a position beyond the last entry needs one, and a call that
 * finds nothing asks for that when it has waited. A prepared transaction may still commit below the
 * last entry, so events stop at the safe time, and a round waits for it. Threads: the loop of its
 * shard. */
#pragma once

#include "tserver/replica.h"

void changes_add_service(struct tserver *tserver);
/* The replica has applied entries: the calls that wait for it look again. */
void changes_wake(struct replica *replica);
/* It no longer leads, or is about to close: they do so too, and its open feeds are closed. */
void changes_let_go(struct replica *replica);
/* Any thread. For a server that has begun to quiesce: its waiting calls are sent elsewhere. */
void changes_stop(struct tserver *tserver);
