/* table.h: an open table: what the master said it was then, and a locator for what it is now.
 * Threads: the client's loop, but definition and id never change, and any thread may read them. */
#pragma once

#include "client/core/client.h"
#include "client/core/description.h"

struct client_table {
    struct client *client;
    const char *id;
    struct client_table_definition definition;

    struct description *opened; /* Holds those two. */
    struct locator *locator;
};

/* A table that does not exist is ERR_NOT_FOUND. */
void client_table_open(struct client *client, const char *name, struct client_table **out,
                       done_fn *done, void *arg);
void client_table_open_id(struct client *client, const char *id, struct client_table **out,
                          done_fn *done, void *arg);
/* Its sessions and scans must be closed, and its operations have ended. */
void client_table_close(struct client_table *table);

/* Any thread. ERR_NOT_FOUND with that text, and with the settings that would give a row a range. */
MUST_USE struct error *client_table_lacks_range(const struct client_table *table, const char *text);

/* Gives the caller a reference to the table's description as the master has it now. */
void client_table_describe(struct client_table *table, struct description **out, done_fn *done,
                           void *arg);
