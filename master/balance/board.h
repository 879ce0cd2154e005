/* board.h: where replicas and leaders are, in the plain numbers that the planner works with.
 * A board borrows all that it points to. Threads: any. */
#pragma once

#include "raft/types.h"

#define NOWHERE UINT32_MAX /* In place of a server's index. */

struct board_server {
    const char *rack; /* Servers with none, "", count as one rack. */
    bool leads_nothing;
};

struct board_replica {
    uint32_t server;
    bool cannot_lead;
};

struct board_tablet {
    uint32_t table, range; /* Any numbers that tell them apart. */
    uint32_t replication;  /* The same throughout a table. */
    uint32_t leader;       /* The server of one of its replicas, or NOWHERE. */
    bool fixed;            /* It counts, but stays as it is. */
    uint32_t replica_count;
    struct board_replica replicas[RAFT_MAX_MEMBERS];
};

struct board {
    const struct board_server *servers;
    size_t server_count;
    struct board_tablet *tablets; /* A table's are adjacent, and so are a range's. */
    size_t tablet_count;
};

enum subject { SUBJECT_REPLICAS, SUBJECT_LEADERS };

/* Of a replica, or of leadership. One that the tablet lacks comes from NOWHERE, and one that it has
 * too many goes there. */
struct board_move {
    uint32_t tablet, from, to;
};

/* A leader whose replica moves is a leader no more. */
void board_apply(struct board *board, enum subject subject, struct board_move move);
/* Adds the replicas or leaders of the tablets from first up to end to each server's count. */
void board_count(const struct board *board, enum subject subject, size_t first, size_t end,
                 uint32_t *counts);

/* The index after the last tablet of the table, or of the range, that a tablet is in. */
size_t board_table_end(const struct board *board, size_t tablet);
size_t board_range_end(const struct board *board, size_t tablet);
