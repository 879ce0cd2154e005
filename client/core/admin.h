/* admin.h: what an operator asks of a table or a cluster. Threads: the client's loop. */
#pragma once

#include "client/core/locations.h"
#include "client/core/table.h"

/* Fresh from the master, in arena. */
void client_table_locations(struct client_table *table, struct arena *arena, struct locations *out,
                            done_fn *done, void *arg);

/* Each is -1 if the master does not know it. */
struct client_statistics {
    int64_t rows, bytes;
};

void client_table_statistics(struct client_table *table, struct client_statistics *out,
                             done_fn *done, void *arg);

/* The table's version as its master counts it, or -1 while an alter is under way. */
void client_table_version(struct client_table *table, int64_t *out, done_fn *done, void *arg);

/* These end once every replica has done it, however long that takes. Kudu has no such calls, which
 * is ERR_UNSUPPORTED. */
void client_table_flush(struct client_table *table, done_fn *done, void *arg);
void client_table_compact(struct client_table *table, done_fn *done, void *arg);

struct client_server {
    const char *id, *address;
    bool is_master, live;
    size_t replicas, leaders;
};

struct client_servers {
    struct client_server *items;
    size_t count;
};

/* The masters, then the tablet servers, each by address; in arena. */
void client_list_servers(struct client *client, struct arena *arena, struct client_servers *out,
                         done_fn *done, void *arg);
