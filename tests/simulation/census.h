/* census.h: the true state of the cluster, read out of its processes. Each check says what is amiss
 * for now, in an error that the caller owns. */
#pragma once

#include "tests/simulation/run.h"

struct node *census_draw_leader(struct run *run); /* Of any group; NULL if there is none. */

/* Every tablet and the catalog have a leader, and all their voters, which run and follow it. */
MUST_USE struct error *census_check_whole(struct run *run);
/* And each has applied all there is, and no server holds anything else. */
MUST_USE struct error *census_check_settled(struct run *run);
/* Changes with every election and every entry, in any group. */
uint64_t census_activity(struct run *run);
