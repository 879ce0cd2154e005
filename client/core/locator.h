/* locator.h: what a client remembers of one table's tablets, for its sessions and scans to share.
 * It asks the master again when told to, and when a call finds no leader or is kept waiting.
 * Threads: the client's loop. */
#pragma once

#include "client/core/call.h"
#include "client/core/locations.h"

/* Whichever tablet holds one partition: if the range is dropped and added again, id changes. It
 * lasts as long as its locator, and any thread may read serial, partition and start. */
struct remote_tablet {
    size_t serial; /* Counts from 0 in order of discovery. */
    struct partition partition;
    struct slice start; /* Its lowest partition key. */
    struct id_text id;
    struct route route;
    struct address reported_leader;
};

struct locator {
    VEC(struct remote_tablet *) tablets; /* Those that exist, in order of partition key. */
    uint64_t fetched_ms;                 /* When the master was last asked, with or without luck. */

    struct client *client;
    size_t hash_count;
    struct map by_span; /* Every tablet ever seen. */
    struct arena arena;
    Kudu__GetTableLocationsRequest *request;
    struct call call;
    struct list served, waiting; /* Waiters for the fetch that is under way, and for the next. */
    bool fetching, closed;
};

/* It starts with no tablets. */
struct locator *locator_new(struct client *client, const char *table_id, size_t hash_count);
/* Ends once tablets holds an answer that the master gave after this call. A table that was dropped
 * is ERR_NOT_FOUND. */
void locator_refresh(struct locator *locator, done_fn *done, void *arg);
/* Whether the known ranges leave no gap, where another client might have added one, in range. */
bool locator_covers(const struct locator *locator, struct key_range range);
/* No locator_refresh may be pending. */
void locator_close(struct locator *locator);
