/* rig.h: a store with one tablet on a simulated disk. */
#pragma once

#include "base/sim/sim.h"
#include "storage/maintenance.h"
#include "storage/scanner.h"
#include "tests/unit/test.h"

#define RIG_FOLDER "/data/tablet"
#define SECOND ((uint64_t)1000000 << 12) /* As a difference of timestamps. */

struct rig {
    struct sim *sim;
    struct sim_machine *machine;
    struct env *env;
    struct budget memory;
    struct store_options options;
    struct store *store;
    struct tablet *tablet;
};

/* The options' budget is set to the rig's own. The tablet's note is "first". Without a spec it is
 * for all keys. */
void rig_start(struct rig *rig, uint64_t seed, struct store_options options,
               const struct tablet_spec *spec, const struct tablet_definition *definition);
/* Closes the tablet and opens it in a new process, after a power cut if it is asked for. */
void rig_restart(struct rig *rig, bool cut_power);
void rig_stop(struct rig *rig); /* Checks that all memory was given back. */

const struct schema *schema_of(struct tablet *tablet); /* Good until the next alter. */
/* Turns the request's rows into a sheet in that buffer, if they make one. */
bool make_sheet(struct write_request *request, struct buffer *sheet);
uint32_t rows_in_ream(const struct tablet *tablet); /* In the one that takes new rows. */
void flush(struct rig *rig);
MUST_USE struct error *run_task(struct tablet *tablet, enum maintenance_kind kind);
size_t settle(struct tablet *tablet); /* Compacts while that is asked for; gives the rounds. */
/* Copies an image into another folder, and opens that. */
struct tablet *rig_copy(struct rig *rig, const struct tablet_image *image, const char *folder);
