/* own.h: what a Hudi table keeps as its state's `own`.
 *
 *     version (u8) | count of retired names | (name, round)... | count of steps | steps...
 *     a step:   kind (u8) | path | bytes
 *
 * Counts and rounds are varints, and the rest have their sizes before them. Threads: any. */
#pragma once

#include "lake/state.h"

/* The folded name of a dropped column, which files older than that round may still have. */
struct hudi_retired_name {
    struct slice name;
    uint64_t round;
};

enum hudi_step_kind {
    HUDI_CREATE = 1,
    HUDI_PUT = 2,
    HUDI_REMOVE = 3
}; /* The numbers are stored. */

/* Publishing replays the steps that were prepared, so it is the same each time. */
struct hudi_step {
    enum hudi_step_kind kind;
    const char *path;
    struct slice bytes;
};

/* Zero is empty. */
struct hudi_own {
    VEC(struct hudi_retired_name) retired;
    VEC(struct hudi_step) steps;
    struct arena arena;
};

/* The result borrows from the state. Release it either way. */
MUST_USE struct error *hudi_own_decode(const struct lake_state *state, struct hudi_own *out);
void hudi_own_store(const struct hudi_own *own, struct lake_state *state);
void hudi_own_release(struct hudi_own *own);
