/* resizer.h: an operator who cannot decide how many replicas the tables should have, and a network
 * that delivers the masters' orders again, long after they were obeyed. */
#pragma once

#include "tests/simulation/trial.h"

/* Set run; the rest starts at zero. */
struct resizer {
    struct run *run;
    bool drawn, enabled, resizes;
    uint64_t next_ms, interval_ms;
    struct rpc_pool pool;
    size_t calls; /* Unanswered. */
};

/* During the storm. */
void resizer_tick(struct resizer *resizer, const struct trial *lasting,
                  const struct trial *passing);
/* During the calm, again and again until it says that it has released all that it held. */
MUST_USE bool resizer_stop(struct resizer *resizer);
void resizer_abandon(struct resizer *resizer); /* In place of that, once its client has crashed. */
