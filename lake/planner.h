/* planner.h: which services a lake table needs. It is pure.
 *
 *   compact   A group whose amendments have a set share of its rows, or are many.
 *   merge     Small groups of a tablet, once there are eight of which each is no bigger than the
 *             smaller ones together. So a row is rewritten a logarithmic number of times.
 *   cluster   The same in the table's order, if it has one; and any large group in another order.
 *
 * A tablet that is bound for the cold has no order but its key's, and is left alone for as long as
 * all of its files are pinned. Its groups that have a pinned file are merged only on the way to the
 * next pin, since their end holds up Hudi's archiving until then.
 *
 * No group is in two plans, and each plan leaves less to do, so a table comes to rest. */
#pragma once

#include "lake/pins.h"
#include "lake/task.h"

struct lake_policy {
    uint64_t file_bytes;
    uint64_t keep_ms;
    uint32_t compact_percent;
    struct clustering clustering;
    uint64_t bytes_per_second; /* Of each service's task. 0: no limit. */
};

enum effort {
    EFFORT_AS_DUE,
    EFFORT_COMPACT, /* Also every group with amendments, and any two that are small. */
    EFFORT_CLUSTER, /* Also every group that is not in the table's order. */
};

/* Drops the plans that no longer apply, and adds those that are due. Says whether it did either. */
bool plans_revise(struct lake_state *state, const struct lake_policy *policy, enum effort effort);
/* As due; but those tablets, which are bound for the cold, get all that a pin asks for. */
void plans_for_pins(struct lake_state *state, const struct lake_policy *policy,
                    const struct id *tablets, size_t count);
