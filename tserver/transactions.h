/* transactions.h: a tablet server's part in transactions. transactions/README.md argues it.
 * Threads: the replica's loop, unless said. */
#pragma once

#include "base/metrics.h"
#include "tserver/replica.h"

void transactions_add_service(struct tserver *tserver);
void transactions_put_metrics(struct metrics *out, const struct tserver *tserver); /* Any thread. */

/* Its role or term may have changed, its group is about to close, or it has applied entries of
 * transactions. Whatever waits for that goes on, or fails. */
void transactions_review(struct replica *replica);
/* The machine's safe_time callback; arg is the replica. */
uint64_t transactions_safe_time(void *arg);

/* For the applier, on any thread. A large commit is repeated until *done. */
MUST_USE struct error *transactions_apply(struct tablet *tablet, const struct entry *entry,
                                          struct position position, bool *done);

/* What a call does once it has waited. It is run from the start again, or with ERR_BUSY or
 * ERR_DENIED not at all. The bytes are what it holds beside its frame. */
struct waiter {
    struct rpc_call *call;
    size_t bytes;
    done_fn *resume;
    void *arg;
};

/* Whether an entry that changes the rows or the definition would be refused, were it proposed. */
static inline bool transactions_hold(const struct replica *replica) {
    return replica->party.preparing || tablet_prepared(replica->tablet);
}

/* Has a call wait until that has ended, for a second at most. ERR_BUSY if too many wait. */
MUST_USE struct error *transactions_park(struct replica *replica, struct waiter waiter);

/* Whether the caller may write in that transaction here, and its stage is known to exist. */
bool transactions_admit(struct replica *replica, uint64_t transaction, const struct rpc_call *call);
/* If not: asks the master, opens the stage, and has the write wait for that likewise. If the
 * transaction is not open, the write is resumed with ERR_CANCELLED. */
MUST_USE struct error *transactions_enlist(struct replica *replica, uint64_t transaction,
                                           struct waiter waiter);
