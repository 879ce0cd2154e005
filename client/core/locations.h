/* locations.h: the master's word on where a table's tablets are. Threads: any. */
#pragma once

#include "model/partition.h"
#include "rpc/method.h"

struct tablet_location {
    struct id id;
    struct partition partition;
    struct address *replicas;
    size_t replica_count;
    const struct address *leader; /* One of replicas, or NULL. */
};

/* In order of partition key. */
struct locations {
    struct tablet_location *tablets;
    size_t count;
};

/* Asks for all tablets at once, so that the answer is of one instant. */
Kudu__GetTableLocationsRequest *locations_request(const char *table_id, struct arena *arena);
/* Copies into arena. */
MUST_USE struct error *locations_read(const Kudu__GetTableLocationsReply *reply,
                                      struct arena *arena, struct locations *out);
