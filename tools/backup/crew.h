/* crew.h: a few threads that work through a list of jobs, which may block. */
#pragma once

#include "base/env.h"

struct crew {
    size_t threads;
    atomic_bool *stopping; /* Set by the first error, or from outside. Jobs should heed it. */
    task_fn *tick;         /* If set, runs each second on the thread that waits. */
    void *tick_arg;
};

typedef struct error *crew_job_fn(void *arg, size_t index);

/* Runs job for each index below count, and gives the first error once none is under way. To be
 * stopped from outside is ERR_CANCELLED. */
MUST_USE struct error *crew_run(const struct crew *crew, size_t count, crew_job_fn *job, void *arg);
