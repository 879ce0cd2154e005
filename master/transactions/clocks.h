/* clocks.h: ties a start to the tablet servers' clocks, for a client that is not told it and so
 * cannot. README.md says why. Threads: the master's loop. */
#pragma once

#include "master/state.h"

/* Moves every live tablet server's clock past the docket's, and this master's past theirs. One that
 * is slow to answer is left out. done runs once, never inside this call. */
void clocks_exchange(struct master *master, task_fn *done, void *arg);
