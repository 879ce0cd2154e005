/* mover.h: the part of the reconciler's round that moves tablets' members. It shows each tablet to
 * the planner (plan.h), and sends the step that comes back to the tablet's leader.
 *
 * A step names the members that it was planned from, and the leader refuses it if it has others by
 * then. So an order that was held up, or came from a deposed master, can at worst take one step
 * that was safe to take from those very members.
 *
 * Threads: the master's loop. */
#pragma once

#include "master/members/plan.h"
#include "master/table.h"

struct master;

/* Lasts for one round. Set master and now_ms; the rest starts at zero. */
struct mover {
    struct master *master;
    uint64_t now_ms;

    struct site *sites; /* Surveyed when the first tablet needs to move. */
    size_t site_count;
    struct map by_server;
};

/* Takes a step with each of the table's tablets that does not have as many voters as it should. */
void mover_review(struct mover *mover, const struct table *table);
void mover_release(struct mover *mover);
