/* table.h: an open table: what the master said it is, and where its tablets were last seen.
 * Threads: the client's loop, but definition and id never change, and any thread may read them. */
#pragma once

#include "client/core/client.h"
#include "model/partition.h"

struct client_setting {
    const char *key, *value;
};

/* Borrows everything. */
struct client_table_definition {
    const char *name;
    const char *comment; /* May be NULL on the way in. */
    struct schema *schema;
    struct partitioning partitioning;
    int replicas; /* On the way in, 0 leaves it to the cluster. */
    const struct client_setting *settings;
    size_t setting_count;
};

struct client_table {
    struct client *client;
    const char *id;
    struct client_table_definition definition;

    struct locator *locator;
    struct arena arena;
};

/* A table that does not exist is ERR_NOT_FOUND. */
void client_table_open(struct client *client, const char *name, struct client_table **out,
                       done_fn *done, void *arg);
/* Its sessions and scans must be closed, and its operations have ended. */
void client_table_close(struct client_table *table);
