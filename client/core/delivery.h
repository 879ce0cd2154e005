/* delivery.h: takes batches of rows to one tablet, one at a time, and tells each row's outcome.
 *
 * 1. A batch keeps its request id through every retry, so the tablet applies it once.
 * 2. Each delivery is a client of its own to the servers, and each request declares all earlier
 *    ones complete. So a batch that we gave up on, but that is still somewhere in the network, is
 *    refused once a later one has been applied, instead of overwriting it.
 * 3. Rows go under the latest description known. A tablet that knows a later one refuses them all,
 *    and they are sent again under that.
 *
 * Threads: the client's loop. */
#pragma once

#include "client/core/locator.h"
#include "client/core/troop.h"
#include "client/core/write_batch.h"

/* Assign the first part, which leaves the rest zero. */
struct delivery {
    struct client_table *table;
    struct remote_tablet *tablet;
    const struct troop *troop; /* NULL outside a transaction. */
    outcome_fn *on_outcome;
    done_fn *done;
    void *arg;

    struct id_text client_id;
    struct rpc_request_id id;
    struct write_batch *batch;
    uint64_t deadline_ms;
    struct description *description;
    struct row_writer recast;
    Kudu__WriteRequest request, probe;
    Kudu__RowOps ops;
    struct call call;
};

/* Borrows batch until done. With an error, the rows that are left in it have no outcome yet. */
void delivery_start(struct delivery *delivery, struct write_batch *batch, uint64_t deadline_ms);

/* Reports the rows and empties the list. */
void refusals_report(struct refusals *refusals, outcome_fn *on_outcome, void *arg);
