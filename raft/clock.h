/* clock.h: a server's hybrid clock. It follows the wall clock, but never goes back, and passes
 * every timestamp that it is shown. Wall clocks give timestamps their meaning, never their safety:
 * one that is far from those of its peers is ignored.
 *
 * Across restarts, the clock stays above every timestamp that this server vouched for: those of
 * the entries that it stored and of the reads that it confirmed.
 *
 * Owner: the host. Threads: any. */
#pragma once

#include "base/error.h"
#include "base/timestamp.h"

struct hybrid_clock;

/* Above every timestamp that this clock has given or seen. */
uint64_t hybrid_clock_now(struct hybrid_clock *clock);
/* The time of day: this server's wall clock, or its peers' if the two are far apart. It may go
 * back, but unlike the timestamps it does not stay ahead once a wrong clock has been set right. */
uint64_t hybrid_clock_wall_us(struct hybrid_clock *clock);
/* Moves the clock past a client's timestamp. One that lies more than ten seconds in the future is
 * ERR_INVALID, and moves nothing. */
MUST_USE struct error *hybrid_clock_propagate(struct hybrid_clock *clock, uint64_t timestamp);
