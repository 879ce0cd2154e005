/* planner.h: the fewest moves that balance a board's replicas, or its leaders. A pure function,
 * which can be run in steps. README.md argues it.
 *
 * 1. Every tablet that is not fixed ends within the rack rule, with as many replicas as it wants or
 *    as there are servers; or with a leader, if any of its replicas can lead.
 * 2. Each server ends with its quota of each range, of each table and of the cluster. Replicas
 *    always do, unless tablets are fixed, and then ranges go first. Where leaders cannot, tables go
 *    first and ranges last.
 * 3. No plan that does as well has fewer moves.
 * 4. The moves can be made in any order, and none takes a tablet out of the rack rule. After any of
 *    them, a new plan has as many moves as were left.
 *
 * Threads: one at a time. */
#pragma once

#include "base/arena.h"
#include "master/balance/board.h"

struct board_moves {
    struct board_move *items; /* In order of tablet. */
    size_t count;
};

struct planner;

/* It and its moves live in arena. It borrows board, and must be stepped to its end. */
struct planner *planner_new(const struct board *board, enum subject subject, struct arena *arena);
/* Takes time in proportion to tablets times servers at most. True once it has set *moves. */
bool planner_step(struct planner *planner, struct board_moves *moves);

/* Takes all the steps, and applies the moves. */
struct board_moves board_balance(struct board *board, enum subject subject, struct arena *arena);
/* Whether the rack rule leaves all servers the same share of a table with this many replicas. */
bool board_allows_even(const struct board *board, uint32_t replication);
