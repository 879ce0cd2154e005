/* scrub.h: reads the log and every file of every replica against their checksums, so that damage is
 * found while sound copies are left, and before a scan meets it.
 *
 * A pass begins once in each interval, and goes by tablet id and file number. It is paced to take
 * half the interval, within limits. Its place is saved now and then, so restarts do not keep it
 * from the end. It passes over a disk that hangs. Between passes it is one timer.
 *
 * Owner: it lasts as long as the process. Threads: one at a time, on each tablet's loop in turn. */
#pragma once

#include "tserver/shard.h"

/* Call it once the shards have their replicas. */
struct scrub *scrub_start(struct tserver *tserver, const struct tserver_options *options);
