/* clock.h: a server's hybrid clock. It follows the wall clock, but never goes back, and passes
 * every timestamp that it is shown. Wall clocks give timestamps their meaning, never their safety:
 * one that is far from those of its peers is ignored. A wary clock does not wait to be outvoted:
 * until it has heard another server, it runs on from where it stopped.
 *
 * Across restarts, the clock stays above every timestamp that this server vouched for: those of
 * the entries that it stored and of the reads that it confirmed.
 *
 * Owner: the host. Threads: any. */
#pragma once

#include "base/error.h"
#include "base/id.h"
#include "base/timestamp.h"

struct hybrid_clock;

/* Above every timestamp that this clock has given or seen. */
uint64_t hybrid_clock_now(struct hybrid_clock *clock);
/* The highest timestamp given or seen. Unlike hybrid_clock_now, it consults no wall clock. */
uint64_t hybrid_clock_latest(struct hybrid_clock *clock);
/* The time of day: this server's wall clock, or its peers' if the two are far apart. It may go
 * back, but unlike the timestamps it does not stay ahead once a wrong clock has been set right. */
uint64_t hybrid_clock_wall_us(struct hybrid_clock *clock);
/* The same, but where the clocks leave doubt, the later time rather than the earlier. Deadlines are
 * set by this one and met by the other, so that no wrong clock brings one forward. */
uint64_t hybrid_clock_late_wall_us(struct hybrid_clock *clock);
/* Another server has just told its time of day. */
void hybrid_clock_witness(struct hybrid_clock *clock, struct id server, uint64_t wall_us);
/* Moves the clock past a timestamp that is trusted, unless no clock could have given it. */
void hybrid_clock_pass(struct hybrid_clock *clock, uint64_t timestamp);
/* Moves the clock past a client's timestamp. One that lies more than ten seconds in the future is
 * ERR_INVALID, and moves nothing. */
MUST_USE struct error *hybrid_clock_propagate(struct hybrid_clock *clock, uint64_t timestamp);
