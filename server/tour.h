/* tour.h: looks at what belongs to each of a server's loops without a lock, by going there. */
#pragma once

#include "base/env.h"

typedef void visit_fn(void *arg, struct env *loop);

/* Call it on home. Runs visit on each loop, one after the other, and then done on home. So arg is
 * only ever in one thread's hands. */
void tour_loops(struct env *home, visit_fn *visit, task_fn *done, void *arg);
