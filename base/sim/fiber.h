/* fiber.h: a function on a stack of its own, which can stop halfway and be resumed. Only one runs
 * at a time, so fibers give the interleavings of threads in an order that a seed decides. */
#pragma once

#include "base/env.h"

struct fiber;

struct fiber *fiber_new(void);
void fiber_free(struct fiber *fiber); /* It must not be suspended. */

/* Each runs the fiber until its task suspends it or returns. A fiber may run another. */
void fiber_start(struct fiber *fiber, task_fn *task, void *arg);
void fiber_resume(struct fiber *fiber);
void fiber_suspend(struct fiber *fiber); /* From its own task. */
