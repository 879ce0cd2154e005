/* fixture.h: a Hudi table (k BINARY, v INT64, and any nullable columns) in a simulated folder. A
 * row is known by its number, and a v of 0 means that there is none. Row 0 has the empty key. */
#pragma once

#include "base/sim/sim.h"
#include "lake/ledger.h"

enum { TABLETS = 2, KEYS_PER_TABLET = 200, KEYS = TABLETS * KEYS_PER_TABLET };

struct rows {
    int64_t values[KEYS];
    uint64_t commit_ms[KEYS]; /* Of the export that last wrote each. */
};

struct fixture {
    struct sim *sim;
    struct sim_machine *machine;
    struct env *env;
    struct ledger ledger;
    struct lake_policy policy;
    struct schema *schema;
    uint64_t memory_bytes, wall_ms;
    size_t key_bytes;
    int64_t values[KEYS];
    bool changed[KEYS];
    /* What the lake surely has, and what it has if the last export that was tried is committed. */
    struct rows exported, attempted;
};

int fixture_set_up(void **state);
int fixture_tear_down(void **state);
void fixture_reboot(struct fixture *fixture); /* Does not recover. */

void fixture_set(struct fixture *fixture, size_t first, size_t count, int64_t value);
/* Begins an export and runs its tasks. afresh has a bit for each tablet. */
MUST_USE struct error *fixture_write(struct fixture *fixture, unsigned afresh,
                                     struct task_outcome *outcome);
MUST_USE struct error *fixture_export(struct fixture *fixture, unsigned afresh);
void fixture_settle(struct fixture *fixture); /* Notes that the last export was committed. */
MUST_USE struct error *fixture_run_plans(struct fixture *fixture, enum effort effort);

/* Reads the newest commit by Hudi's rules, from listings and with none of lake/hudi. */
void fixture_read(struct fixture *fixture, struct rows *out);
void fixture_check(struct fixture *fixture);
size_t fixture_count_files(struct fixture *fixture, const char *folder, const char *part_of_name);
