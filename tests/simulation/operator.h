/* operator.h: a restless operator, who asks one thing at a time of the masters. It moves replicas
 * and leaders, takes servers out of service, and adds and removes them.
 *
 * Once the faults stop it does only what a cluster cannot do for itself: it ends maintenance, finds
 * enough machines for the replicas, finishes adding and removing masters, and rebalances if the
 * masters were told not to. */
#pragma once

#include "client/core/question.h"
#include "tests/simulation/run.h"

struct admin {
    struct run *run;
    uint64_t enabled; /* A bit for each kind of act. */
    uint64_t interval_ms, next_ms;

    bool asking;
    struct question question;
    struct node *subject; /* Of an errand. */
    uint64_t *successes;  /* In the coverage. */
    struct arena arena;
};

void operator_start(struct admin *self, struct run *run);
void operator_tick(struct admin *self);
/* Once the faults have stopped: whether it has nothing left to do. */
bool operator_is_done(struct admin *self);
