/* rest.h: runs a job only as fast as the machine has time for it.
 *
 * A low priority is not enough. Linux still gives each thread its share and lets it finish its
 * turn, so a write waits behind such turns at each of its many hops. SCHED_IDLE would go too far: a
 * thread could starve, even while it holds the allocator's lock or the file system's journal.
 *
 * So the job itself sleeps, at its calls of courtesy_pause, in proportion to how long it has had to
 * wait for a CPU. With a core to spare it never does, and with none it still makes progress.
 * Threads: any. */
#pragma once

#include "base/env.h"

MUST_USE struct error *rest_run(job_fn *job, void *arg);

/* How long to sleep after a stretch of work. */
uint64_t rest_earned_ns(uint64_t ran_ns, uint64_t waited_ns);
