/* locator.h: what a client last heard of one table, its tablets and its description, for its
 * sessions and scans to share. It asks the master again when told to, and when a call finds no
 * leader or is kept waiting. Threads: the client's loop. */
#pragma once

#include "client/core/call.h"
#include "client/core/description.h"
#include "client/core/locations.h"

/* It lasts as long as its locator, even once it is gone, and any thread may read all but the last
 * two members. */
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
    struct description *description;     /* No older than any of them. */
    bool dropped;                        /* The table was. */

    struct client *client;
    struct link in_client;
    struct map by_id; /* Every tablet ever seen. */
    struct arena arena;
    Kudu__GetTableLocationsRequest *request;
    Kudu__TableRequest *by_table_id;
    uint64_t fetched_ms; /* When the master was last asked, with or without luck. */
    uint64_t alters, alters_fetched;
    struct locator_fetch *fetch; /* Under way, or NULL. */
    struct list waiting;         /* For the next one. */
    bool wants_description, closed;
};

/* It starts with no tablets. */
struct locator *locator_new(struct client *client, struct description *description);
/* Ends once tablets holds an answer that the master gave after this call. A table that was dropped
 * is ERR_NOT_FOUND. */
void locator_refresh(struct locator *locator, done_fn *done, void *arg);
/* The same, and it also waits out an alter that is under way, and renews description. */
void locator_redescribe(struct locator *locator, done_fn *done, void *arg);
/* No refresh may be pending. */
void locator_close(struct locator *locator);

/* A dropped tablet may go on answering for a moment. So that a client never uses one that it has
 * dropped itself, each of its alters leaves the table's locators stale until their next refresh. */
void locators_expire(struct client *client, const char *table_id);
bool locator_is_stale(const struct locator *locator);

/* Whether the known ranges leave no gap, where another client might have added one, in range. */
bool locator_covers(const struct locator *locator, struct key_range range);
/* The tablet of that id, if it is known to exist. */
struct remote_tablet *locator_find(const struct locator *locator, struct id id);
/* The known tablet that holds a partition key, or NULL. */
struct remote_tablet *locator_route(const struct locator *locator, struct slice partition_key);
