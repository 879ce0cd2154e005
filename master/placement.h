/* placement.h: which servers get the replicas of new tablets. Pure functions.
 *
 * A tablet's replicas go to different servers, and to as many racks as there are. Within that,
 * they are spread evenly over each range, since a stream usually writes to one range at a time;
 * then over the table; then over the cluster. The balancer's own planner does it. Threads: any. */
#pragma once

#include "master/balance/board.h"

/* Gives each tablet that is not fixed its replicas. The first of them is to lead. */
void placement_choose(struct board *board);
