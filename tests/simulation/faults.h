/* faults.h: what goes wrong in a run. Each seed enables only some kinds of fault, because a bug
 * that needs many of one kind hides when every kind strikes all the time. */
#pragma once

#include "tests/simulation/run.h"

struct faults {
    struct run *run;
    uint64_t kinds, wounds; /* A bit for each that is enabled. */
    uint64_t interval_ms, next_ms, heal_at_ms, speed_up_at_ms;
    uint64_t hold_until_ms; /* The storm should last until then. */
    bool awaits_founding;
    struct sim_delays usual_delays;
};

void faults_start(struct faults *faults, struct run *run);
/* Strikes when it is time, mends what has lasted long enough, and boots servers that are down. */
void faults_tick(struct faults *faults);
void faults_stop(struct faults *faults);     /* From now on, a tick mends everything at once. */
void faults_restart_client(struct run *run); /* The one that is not steady, once it has crashed. */
uint64_t faults_draw_end(struct run *run);   /* For a fault that begins now. */
