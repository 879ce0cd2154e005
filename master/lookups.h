/* lookups.h: how long clients may cache where tablets are.
 *
 * A call to a frozen server only times out, and that makes neither of Kudu's clients forget the
 * server. They leave it when their cache expires, and no sooner. So the time is as short as the
 * master can afford: it doubles while lookups are too many, and halves again once they are few.
 *
 * Threads: one at a time. */
#pragma once

#include "base/list.h"

/* Set least_ttl_ms; the rest starts at zero. */
struct lookups {
    uint32_t least_ttl_ms;
    unsigned doublings;
    uint64_t since_ms, count; /* Of the present period, which is as long as the time to live. */
    struct list held;         /* ops/locations.c: those that wait for a tablet's next leader. */
};

/* Counts a lookup, and gives the time to live of its answer. */
uint32_t lookups_count(struct lookups *lookups, uint64_t now_ms);
