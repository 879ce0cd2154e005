/* standings.h: whether each tablet server is fit to lead, and whether it has been so for long.
 *
 * A server whose fitness has changed within the calm period is in doubt. Plans keep its share for
 * it, and it is given nothing. So one that restarts or flaps sets nothing in motion, neither
 * towards it nor among the others.
 *
 * Threads: the master's loop. */
#pragma once

#include "base/id.h"

struct master;

struct standing {
    const char *unfit; /* Why, to follow "server S "; NULL if it is fit. */
    bool in_doubt;
};

/* Says whether any standing has changed. */
bool standings_review(struct master *master, uint64_t now_ms);
struct standing standing_of(const struct master *master, struct id server); /* As last reviewed. */
void standings_forget(struct master *master);
