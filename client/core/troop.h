/* troop.h: what the sessions of one transaction have in common. They keep it up to date, and the
 * transaction's handle, which owns it, reads it before a commit. Threads: the client's loop. */
#pragma once

#include "client/core/session.h"

struct troop {
    int64_t transaction;
    VEC(struct session *) sessions;
    struct error *refusal; /* Once set, batches fail with it, unsent. */

    uint64_t failed_rows;
    struct error *last_failure; /* Of those. */
    struct error *lost_batch;   /* Of the first batch that failed as a whole. */
};

/* As session_open. Borrows troop until closed. */
struct session *session_open_in(struct troop *troop, struct client_table *table,
                                outcome_fn *on_outcome, void *arg);
