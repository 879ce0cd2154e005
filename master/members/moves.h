/* moves.h: moving a replica or a leader on purpose, for an operator or the balancer.
 *
 * A replica's move is recorded in its tablet, so any master carries it on; see mover.h. It ends
 * when from is no member any more, or when it is given up: its target dies, fails or makes no
 * progress, or the tablet needs healing. tablet_is_moving tells whether it has ended, and the
 * tablet's members how. A leader's move is one order, of which nothing is kept.
 *
 * A refusal is ERR_INVALID, and names its cause. Threads: the master's loop. */
#pragma once

#include "base/error.h"
#include "master/table.h"

struct master;

/* Unless this fails, done runs once the move is in the catalog, or cannot be put there. One that is
 * made by hand pins the tablet. */
MUST_USE struct error *move_replica(struct master *master, const struct tablet_record *tablet,
                                    struct move move, bool by_hand, done_fn *done, void *arg);
/* Orders the tablet's leader to hand over, unless that server leads or the order was just given.
 * The roster shows whether it worked. ERR_UNAVAILABLE while there is no leader to order. */
MUST_USE struct error *move_leader(struct master *master, const struct tablet_record *tablet,
                                   struct id to);

/* An operator has lately moved one of its replicas or its leader. */
bool tablet_is_pinned(const struct master *master, const struct tablet_record *tablet);
uint64_t pin_end_wall_us(const struct master *master); /* Of a pin that is made now. */
