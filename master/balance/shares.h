/* shares.h: the rack rule, and how much each server should have under it. Threads: any. */
#pragma once

#include "base/arena.h"
#include "master/balance/board.h"

struct bounds {
    int32_t low, high; /* Both inclusive. */
};

static inline int32_t bounds_clamp(struct bounds bounds, int32_t value) {
    return MAX(bounds.low, MIN(value, bounds.high));
}

struct racks {
    uint32_t count, server_count;
    uint32_t *of_server;
    uint32_t *servers; /* Rack by rack. */
    uint32_t *starts;  /* Where each rack's begin, and then where the last rack's end. */
};

/* These need a server. Where every server is a rack of its own, racks rule nothing out, and all
 * count as one. */
struct racks racks_find(const struct board *board, struct arena *arena);
struct racks racks_ignore(const struct board *board, struct arena *arena);

/* How many of a tablet's replicas each rack may have: they lie in as many racks as they can, and no
 * rack has a majority, or else the smallest that the racks' sizes allow. There are no more replicas
 * than servers. */
struct bounds rack_rule(const struct racks *racks, uint32_t replicas);

/* If replicas could be divided, the most even spread that the rule allows would give each server of
 * a rack this much of every tablet. Returns whether that is the same in all racks. */
bool rack_shares(const struct racks *racks, uint32_t replicas, double *shares);

/* Gives each server its quota of a total: its share, rounded either way. On entry quotas holds what
 * each can have at least and at most. If that keeps some from their shares, the others make up for
 * it equally. */
void share_out(const double *shares, size_t server_count, int32_t total, struct bounds *quotas);
