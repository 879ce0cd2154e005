/* move.h: the MoveTablet call, by which the leading master has a tablet go cold or come back.
 * Threads: the tablet's loop. */
#pragma once

#include "tserver/shard.h"

void move_add_service(struct tserver *tserver);
