/* patience.h: how long a server's connection may hold memory for a slow peer, or stay idle.
 *
 * A frame that has begun to arrive, and the replies that are unsent at some moment, each get 30 s,
 * and 10 s more for every 5 MiB, up to two minutes. So a peer that sends or takes a byte now and
 * then gains nothing by it. Time is counted in ticks, so a pause of the server condemns no peer.
 * Threads: one at a time. */
#pragma once

#include "base/error.h"

enum { PATIENCE_TICK_MS = 10000 };

/* Zero is a new connection. */
struct patience {
    unsigned idle_ticks, arriving_ticks, sending_ticks_left;
    size_t awaited_bytes; /* Of the replies that are being timed, those not yet sent. */
};

/* A connection at a tick. */
struct holdings {
    bool is_arriving; /* A frame is unfinished, and the server is ready for more of it. */
    size_t arrived_bytes, unsent_bytes;
    bool may_idle;
};

static inline void patience_frame_arrived(struct patience *patience) {
    patience->idle_ticks = patience->arriving_ticks = 0;
}

static inline void patience_sent(struct patience *patience, size_t size) {
    patience->idle_ticks = 0;
    patience->awaited_bytes -= MIN(size, patience->awaited_bytes);
}

/* Why the connection should be closed, if it should: ERR_TIMEOUT, or ERR_EXPIRED if it is idle. */
MUST_USE struct error *patience_tick(struct patience *patience, struct holdings holdings);
