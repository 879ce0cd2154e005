/* rig.h: a log on a simulated machine. */
#pragma once

#include "base/sim/sim.h"
#include "raft/log/wal.h"

#define RIG_DIR "/data/log"

struct rig {
    struct sim *sim;
    struct sim_machine *machine;
    struct env *env;
    struct wal *wal;
    struct wal_options options;
    struct arena arena;
};

/* For rig_done. */
struct outcome {
    bool done;
    struct error *err;
};

void rig_start(struct rig *rig, uint64_t seed, struct wal_options options);
void rig_stop(struct rig *rig);
MUST_USE struct error *rig_boot(struct rig *rig);
void rig_restart(struct rig *rig, enum sim_crash how);

void rig_done(void *outcome, struct error *err);
MUST_USE struct error *rig_await(struct rig *rig, struct outcome *outcome); /* Leaves it unused. */

MUST_USE struct error *rig_read(struct rig *rig, const struct wal_range *range,
                                struct wal_entries *out);

/* Paths, oldest first. */
struct names rig_segments(struct rig *rig);
uint64_t rig_file_size(struct rig *rig, const char *path);
struct wal_replica replica_of(int number);
struct slice noise(struct arena *arena, uint64_t seed, size_t size);
