/* placement.h: which servers get the replicas of new tablets. A pure function.
 *
 * A tablet's replicas go to different servers, and to as many racks as there are. Within that,
 * replicas and first leaders are spread evenly over each range, since a stream usually writes to
 * one range at a time; then over the table; then over the cluster. Threads: any. */
#pragma once

#include "base/macros.h"

struct placement_server {
    const char *rack;                 /* Servers with none, "", count as one rack. */
    size_t replicas, leaders;         /* Those that it has, of any table. */
    size_t own_replicas, own_leaders; /* Of them, this table's. */
};

struct placement_request {
    const struct placement_server *servers;
    size_t server_count;
    const size_t *range_sizes; /* How many tablets each range has. */
    size_t range_count;
    size_t replication; /* From 1 to server_count. */
};

/* Reasons to pass a server over, the weightiest first. */
struct placement_cost {
    size_t terms[6];
};

bool placement_is_cheaper(struct placement_cost a, struct placement_cost b);

/* Fills chosen, range by range and tablet by tablet, with replication indexes into servers for each
 * tablet. The first of them is to lead. */
void placement_choose(const struct placement_request *request, size_t *chosen);
