/* operator.h: what Kudu's operator tools ask of a tablet server: its replicas and their groups, to
 * give up leading one tablet, and to quiesce. Threads: a call visits each loop that it concerns. */
#pragma once

#include "tserver/shard.h"

void operator_add_services(struct tserver *tserver); /* Part of start-up. */
