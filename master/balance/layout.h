/* layout.h: where replicas and leaders are, in the plain numbers that the planner works with.
 * A layout borrows all that it points to. Threads: any. */
#pragma once

#include "raft/types.h"

#define NOWHERE UINT32_MAX /* In place of a server's index. */

struct layout_server {
    const char *rack; /* Servers with none, "", count as one rack. */
    bool leads_nothing;
};

struct layout_replica {
    uint32_t server;
    bool cannot_lead;
};

struct layout_tablet {
    uint32_t table, range; /* Any numbers that tell them apart. */
    uint32_t replication;  /* The same throughout a table. */
    uint32_t leader;       /* The server of one of its replicas, or NOWHERE. */
    bool fixed;            /* It counts, but stays as it is. */
    uint32_t replica_count;
    struct layout_replica replicas[RAFT_MAX_MEMBERS];
};

struct layout {
    const struct layout_server *servers;
    size_t server_count;
    struct layout_tablet *tablets; /* A table's are adjacent, and so are a range's. */
    size_t tablet_count;
};

enum subject { SUBJECT_REPLICAS, SUBJECT_LEADERS };

/* Of a replica, or of leadership. One that the tablet lacks comes from NOWHERE, and one that it has
 * too many goes there. */
struct layout_move {
    uint32_t tablet, from, to;
};

/* A leader whose replica moves is a leader no more. */
void layout_apply(struct layout *layout, enum subject subject, struct layout_move move);
/* Adds the replicas or leaders of the tablets from first up to end to each server's count. */
void layout_count(const struct layout *layout, enum subject subject, size_t first, size_t end,
                  uint32_t *counts);

/* The index after the last tablet of the table, or of the range, that a tablet is in. */
size_t layout_table_end(const struct layout *layout, size_t tablet);
size_t layout_range_end(const struct layout *layout, size_t tablet);
