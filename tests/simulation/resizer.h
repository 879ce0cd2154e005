/* resizer.h: an operator who cannot decide how many replicas the tables should have, and a network
 * that delivers the masters' orders again, long after they were obeyed. */
#pragma once

#include "tests/simulation/trial.h"

/* Set run; the rest starts at zero. */
struct resizer {
    struct run *run;
    bool drawn, enabled;
    uint64_t next_ms, interval_ms;
    struct rpc_pool pool;
    size_t calls; /* Unanswered. */

    /* The calm */
    bool told;           /* The masters have agreed to three replicas. */
    bool level;          /* In the latest answer, every tablet had just those. */
    size_t level_checks; /* How many answers in a row were so. */
};

/* During the storm. */
void resizer_tick(struct resizer *resizer, const struct trial *lasting,
                  const struct trial *passing);
/* During the calm, again and again until it says that the table is back at three replicas for each
 * tablet, and that no server holds another. It has then released all that it held. */
bool resizer_restore(struct resizer *resizer, const struct trial *lasting);
