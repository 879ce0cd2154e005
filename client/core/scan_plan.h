/* scan_plan.h: which tablets a scan must read, and at what time. Threads: the client's loop. */
#pragma once

#include "client/core/locator.h"
#include "client/core/scan_spec.h"
#include "client/core/table.h"

/* Assign the first part, which leaves the rest zero. It borrows both. */
struct scan_plan {
    struct client_table *table;
    struct table_scan_spec *spec; /* For TABLE_SCAN_SNAPSHOT_NOW, planning sets its snapshot. */
    bool afresh;                  /* Asks the master, whatever is known already. */

    VEC(struct remote_tablet *) tablets; /* In order of partition key, until it is extended. */

    enum { PLAN_LOCATE, PLAN_READ_CLOCKS, PLAN_LOCATE_AGAIN, PLAN_FINISH } next;
    unsigned attempts;
    size_t serials_seen;
    const struct predicate *hints; /* The predicates, and what the key range implies. */
    size_t hint_count;
    struct arena arena;
    done_fn *done;
    void *arg;
};

/* Misses no range: the master is asked whenever the scan reaches into a gap between known ones. */
void scan_plan_make(struct scan_plan *plan, done_fn *done, void *arg);
/* Appends the tablets that may match among those that the locator has learnt of since. */
void scan_plan_extend(struct scan_plan *plan);
void scan_plan_release(struct scan_plan *plan);

/* A time above every write to the table that was acknowledged before the call. */
void client_table_now(struct client_table *table, uint64_t *out, done_fn *done, void *arg);
