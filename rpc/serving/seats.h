/* seats.h: counts the connections of clients. No user gets more than half, so that none can keep
 * the others out. Threads: any. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/mutex.h"
#include "rpc/caller.h"

/* Assign the limit, which leaves the rest zero. */
struct seats {
    size_t limit, taken;
    struct mutex lock;
    struct map by_user; /* To a size_t above 0. */
};

MUST_USE struct error *seats_take(struct seats *seats, const struct caller *caller); /* ERR_BUSY */
void seats_leave(struct seats *seats, const struct caller *caller);
void seats_release(struct seats *seats);
