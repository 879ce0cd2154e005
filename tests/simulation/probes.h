/* probes.h: a reach inside the servers, which the linker's --wrap gives without a hook in their
 * code. A wrapper has no argument of its own, so one run at a time is attached. */
#pragma once

#include "storage/tablet.h"
#include "tests/simulation/run.h"

/* CMakeLists.txt finds the names by this word. */
#define WRAP(function) __typeof__(function) __real_##function, __wrap_##function

/* probes.c: memory limits, and whether replicas agree. */
void probes_attach(struct run *run);
void probes_detach(void);
struct run *probes_run(void);
/* After an entry: every replica must come to the same digest. True for the first that does. */
bool probes_compare(struct tablet *tablet, struct position position, uint64_t digest,
                    bool compares_rows);

/* invariants.c: Raft's. */
void invariants_attach(struct run *run);
void invariants_detach(void);
