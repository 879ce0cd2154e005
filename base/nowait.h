/* nowait.h: lets a loop do a small job itself, if all that the job reads is in memory. Handing it
 * to a worker and back wakes two threads, which costs more than finding a row.
 * Threads: any. */
#pragma once

#include "base/env.h"

enum { NOWAIT_MAX_BYTES = 128 << 10 }; /* Some tens of microseconds of copying. */

/* Runs job(arg) here and now, with each of its file calls refused. If it made one, or would spend
 * too much, this gives false and no error, and the job is for a worker: so it must be one that can
 * be repeated after a failed read. Otherwise *err is its result. */
bool nowait_run(job_fn *job, void *arg, struct error **err);

/* Comes before each file call, or before what leads to one. */
MUST_USE struct error *nowait_check(void);

/* Whether this thread is inside nowait_run. If so, it may announce that it is about to go through
 * so many bytes, which is refused as a file call is once they pass NOWAIT_MAX_BYTES. */
bool nowait_is_running(void);
MUST_USE struct error *nowait_spend(uint64_t bytes);
