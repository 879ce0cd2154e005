/* nowait.h: lets a loop do a small job itself, if all that the job reads is in memory. Handing it
 * to a worker and back wakes two threads, which costs more than finding a row.
 * Threads: any. */
#pragma once

#include "base/env.h"

enum { NOWAIT_MAX_BYTES = 128 << 10 }; /* Some tens of microseconds of copying. */

/* Runs job(arg) here and now, with each of its file calls refused. If it made one, this gives false
 * and no error, and the job is for a worker: so it must be one that can be repeated after a failed
 * read. Otherwise *err is its result. */
bool nowait_run(job_fn *job, void *arg, struct error **err);

/* Comes before each file call, or before what leads to one. */
MUST_USE struct error *nowait_check(void);

/* Before a job reads rows that may take so many bytes. Too many count as a file call. */
static inline MUST_USE struct error *nowait_check_size(size_t bytes) {
    return bytes > NOWAIT_MAX_BYTES ? nowait_check() : NULL;
}
