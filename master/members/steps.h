/* steps.h: ordering a tablet's leader to take one step with its members.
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

/* The index of its leader, if that can take a step: the catalog has caught up with it, and it with
 * the catalog. Otherwise -1. */
int step_taker(const struct master *master, const struct tablet_record *tablet);
/* False if no leader can take it. May be called in every round: see orders.h. absentee may be NULL:
 * see struct step. */
bool step_order(struct master *master, const struct tablet_record *tablet, enum step_kind kind,
                struct id server, const struct id *absentee);
