/* attempts.h: the moves and hand-overs that the balancer has begun, and how they ended.
 *
 * After a hand-over a tablet rests for the calm period, in case its leadership does not stay put.
 * After a failure of either kind it rests for longer. Threads: the master's loop. */
#pragma once

#include "master/balance/board.h"

struct master;

struct attempt {
    struct id tablet, from, to;
    enum subject subject;
    bool asked, ended;
    uint64_t until_ms; /* The end of the wait for it, and then of the tablet's rest. */
};

void attempt_begin(struct master *master, struct attempt attempt);
const struct attempt *attempt_on(const struct master *master, struct id tablet); /* Or NULL. */

/* Repeats the orders to hand over, and says whether an attempt or a rest has ended. No move may be
 * on its way into the catalog. */
bool attempts_review(struct master *master, uint64_t now_ms);
void attempts_forget(struct master *master);
