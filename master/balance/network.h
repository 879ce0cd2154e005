/* network.h: the flow of least cost through two trees. Each unit of flow is a seat: a replica, or a
 * leadership.
 *
 *     tablet
 *       |    as many as the rack rule allows
 *     (tablet, rack)
 *       |    0 or 1, which costs 1 if it is a new seat
 *     (range, server)
 *       |    the server's quota of the range, which it can miss at a rising cost
 *     (table, server)
 *       |    that of the table
 *     (cluster, server)
 *       |    that of the cluster
 *     sink
 *
 * The arcs from racks to ranges are as many as tablets times servers, so no arc is stored: they are
 * worked out from the nodes. Threads: one at a time. */
#pragma once

#include "master/balance/shares.h"

/* Tablets that are to be spread evenly: the cluster's, a table's or a range's. The first scope is
 * the cluster, and each is followed by those within it. */
struct scope {
    uint32_t parent, end; /* end follows the last scope within it. */
    uint32_t first_item, end_item;
    int64_t weight; /* The first seat by which a quota is missed costs this, the next twice. */
};

/* A tablet whose seats are to be found. */
struct item {
    uint32_t scope; /* The innermost. */
    uint32_t seats;
    struct bounds per_rack;
    const uint32_t *choices; /* The servers that it may sit on, or NULL for all. Needs one rack. */
    uint32_t choice_count;
    uint32_t turn; /* Of 2^32: where it starts to try servers, lest tablets all pair up. */
};

/* A problem. The network borrows what it points to. Cells are indexed by scope, then by server. */
struct seating {
    struct racks racks;
    const struct scope *scopes;
    const struct item *items;
    uint32_t scope_count, item_count;
    const struct bounds *quotas; /* For each cell. */
};

struct network;

/* It lives in arena. Once begun, it must be stepped to its end. */
struct network *network_new(const struct seating *seating, struct arena *arena);
/* Before the first step: an item has this seat today, or something that cannot move has one. */
void network_hold(struct network *network, uint32_t item, uint32_t server);
void network_fix(struct network *network, uint32_t scope, uint32_t server);

/* Passes over the network at most twice. Returns true once the flow is complete. */
bool network_step(struct network *network);
bool network_has_seat(const struct network *network, uint32_t item, uint32_t server);
