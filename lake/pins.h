/* pins.h: which of a lake table's tablets are bound for the cold, and the files kept for them.
 *
 *     live --a round drops it--> garbage --its commits expire--> doomed
 *       \                           ^                              ^
 *        \--while pinned--> held ---+---its last pin goes----------+
 *
 * A pin covers the base files that its tablet had when it was made. Those never become garbage,
 * and nothing else of a committed round is ever removed, so no remover needs to know of pins.
 * Pure. Threads: as for the state. */
#pragma once

#include "lake/state.h"

/* BERTH_NONE if it has none. */
struct berth berth_of(const struct lake_state *state, struct id tablet);

static inline bool berth_is_cold(struct berth berth) {
    return berth.kind == BERTH_AGED || berth.kind == BERTH_COLD;
}

const struct pin *pins_of(const struct lake_state *state, struct id tablet,
                          size_t *count); /* Oldest first. */
/* The tablet's newest pin, if that covers all of its files and no others; or NULL. */
const struct pin *pins_current(const struct lake_state *state, struct id tablet);
/* Whether its files are all sorted by key, and nothing amends them. */
bool pins_may_cover(const struct lake_state *state, struct id tablet);

/* For a base file that after's last round drops. Says whether it is held, or else is not pinned. */
bool pins_hold(struct lake_state *after, const struct file_group *group);

/* What one round does. Zero is nothing. */
struct tier_change {
    VEC(struct berth) berths;         /* Each replaces its tablet's. */
    VEC(struct id) ripe;              /* Tablets whose files are to be made fit for a pin. */
    VEC(struct pin) pinned, unpinned; /* Their rounds need not be set. */
};

bool tier_change_is_empty(const struct tier_change *change);
void tier_change_release(struct tier_change *change);
/* All but the plans. A pin is passed over unless it may cover its tablet's files, and has a higher
 * generation than that tablet's others. */
void tier_change_apply(const struct tier_change *change, struct lake_state *after);
