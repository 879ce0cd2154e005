/* follower.h: replays a table's change feed into a mirror, on the client that owns a trial. Now and
 * then it goes on with a new reader from its position, goes back to an earlier timestamp, or starts
 * again from a snapshot. */
#pragma once

#include "client/core/changes/reader.h"
#include "tests/simulation/mirror.h"
#include "tests/simulation/trial.h"

/* Assign the first part, which leaves the rest zero, and call follower_start. */
struct follower {
    struct trial *trial;
    struct client_table *table; /* Borrowed. Its history is the trial's. */
    /* After each event or error. It returns true once it has had enough, and then done runs. */
    bool (*observe)(void *arg);
    task_fn *done;
    void *arg;

    struct mirror mirror;
    /* The mirror has the snapshots at both and between, unless the watermark is 0. */
    uint64_t base, watermark;

    struct changes_spec spec;
    char *position;
    uint64_t needed_us; /* About the earliest time that its reader may ask for. */
    uint64_t pause_ms;
    struct change_reader *reader;
    struct change_event event;
    struct timer timer;
    bool has_had_enough;
};

void follower_start(struct follower *follower);
/* Beside one of its changes, or its watermark; the mirror has that snapshot. */
uint64_t follower_draw_snapshot(const struct follower *follower);
