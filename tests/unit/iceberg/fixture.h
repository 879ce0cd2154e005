/* fixture.h: an Iceberg table (k INT64, v INT64) in a simulated folder, with a tablet for each
 * range of KEYS_PER_TABLET keys. A row is known by its key, and a v of 0 means that there is none.
 */
#pragma once

#include <jansson.h>

#include "base/sim/sim.h"
#include "lake/ledger.h"

#define LOCATION "/lake/t"

enum { TABLETS = 3, KEYS_PER_TABLET = 4000, KEYS = TABLETS * KEYS_PER_TABLET };

struct fixture {
    struct sim *sim;
    struct env *env;
    struct ledger ledger;
    struct lake_policy policy;
    struct schema *schema;
    uint64_t memory_bytes, wall_ms;
    int64_t values[KEYS];
    bool changed[KEYS];
};

int fixture_set_up(void **state);
int fixture_tear_down(void **state);

#define TABLE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

void fixture_set(struct fixture *fixture, size_t key, int64_t value);
MUST_USE struct error *fixture_export(struct fixture *fixture, bool afresh);
void fixture_run_plans(struct fixture *fixture, enum effort effort);

/* What follows goes by the files alone, as an outside reader would. */

json_t *fixture_metadata(struct fixture *fixture); /* That which the hint names. */

struct sighting {
    int64_t values[KEYS];
    size_t manifests, data_files, delete_files;
    struct map paths; /* Of every file that was needed. */
};

/* Replaces all but out's paths, which it adds to. Checks the snapshot's summary. */
void fixture_read(struct fixture *fixture, json_t *snapshot, struct sighting *out);
