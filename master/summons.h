/* summons.h: the leading master tells the tablet servers that do not report who the masters are.
 * One that slept while they were all replaced, or ran on while they all moved, knows none of them.
 * Threads: the master's loop. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct master;

/* Zero is ready for use. */
struct summons {
    uint64_t sent_ms;
    size_t in_flight;
};

void summons_send(struct master *master); /* At most once a second, however often it is called. */
/* Has the live ones send their next heartbeats at once, if this master leads. */
void summons_ask_for_beats(struct master *master);
