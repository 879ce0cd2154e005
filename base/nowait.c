#include "base/nowait.h"

/* The simulator switches between jobs only inside file calls, so its one thread can share these. */
static _Thread_local enum { MAY_WAIT, MUST_NOT_WAIT, WOULD_HAVE_WAITED } state;
static _Thread_local uint64_t spent_bytes;

bool nowait_run(job_fn *job, void *arg, struct error **err) {
    CHECK(state == MAY_WAIT);
    state = MUST_NOT_WAIT;
    spent_bytes = 0;
    *err = job(arg);
    bool ran = state == MUST_NOT_WAIT;
    state = MAY_WAIT;
    if (ran) return true;
    error_free(*err);
    *err = NULL;
    return false;
}

struct error *nowait_check(void) {
    if (LIKELY(state == MAY_WAIT)) return NULL;
    state = WOULD_HAVE_WAITED;
    return error_new(ERR_BUSY, "a loop cannot wait for this");
}

bool nowait_is_running(void) {
    return state != MAY_WAIT;
}

struct error *nowait_spend(uint64_t bytes) {
    spent_bytes += bytes;
    return spent_bytes <= NOWAIT_MAX_BYTES ? NULL : nowait_check();
}
