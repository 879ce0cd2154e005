/* life.h: the scripted life of one lake table, with the ledger and the tasks that the servers use.
 * An outsider holds what the store shows to the table's snapshots. */
#pragma once

#include "lake/ledger.h"
#include "tests/outsider/outsider.h"

enum { TABLETS = 2, KEYS_PER_TABLET = 16, KEYS = TABLETS * KEYS_PER_TABLET, MAX_SNAPSHOTS = 16 };

/* Of a table (k INT64, v INT64), where a v of 0 means that there is no such row. */
struct snapshot {
    int64_t values[KEYS];
    struct id tablets[TABLETS];
};

/* A master, and the tablet server that runs its tasks. */
struct reign {
    struct sim_machine *master, *tserver;
    struct env *tserver_env;
    struct ledger ledger;
};

struct life {
    const char *name; /* For failures. */
    struct sim *sim;
    struct sim_s3 *s3;
    struct schema *schema;
    struct parquet_field fields[2];
    struct outsider outsider;
    struct lake_policy policy;
    uint64_t wall_ms;

    struct snapshot snapshots[MAX_SNAPSHOTS]; /* By their timestamps' microseconds, from 1. */
    size_t snapshot_count;
    size_t step, prepared_steps;
    size_t attempts; /* Of steps, so far. A fault that lasts ends with its attempt. */
    /* Up to then, the outsider looks after every change, and not only after commits. */
    size_t watchful_until_step;
    unsigned kinds_run;  /* A bit for each kind of round whose tasks have run. */
    struct reign *reign; /* The latest. */
    bool has_pins;       /* Set it to have the files of the early steps pinned until the last. */
    VEC(const char *) pinned; /* Their keys, for as long as they must stay. */
    struct arena arena;
};

void life_begin(struct life *life, enum lake_format_kind format, const char *name);
void life_advance(struct life *life, size_t steps); /* But not into its retirement. */
void life_end(struct life *life); /* Takes the steps that are left, and releases it. */
/* From within a call to the store: another master recovers, and takes up to that many steps. */
void life_succeed(struct life *life, size_t steps);
