#include "rpc/patience.h"

enum {
    LEAST_TICKS = 3,
    MOST_TICKS = 12,
    BYTES_PER_TICK = 5 * MIB,
    IDLE_TICKS = 9, /* Kudu's C++ client closes first, after 65 s. */
};

static unsigned ticks_for(size_t bytes) {
    return (unsigned)MIN(LEAST_TICKS + bytes / BYTES_PER_TICK, MOST_TICKS);
}

struct error *patience_tick(struct patience *patience, struct holdings holdings) {
    if (holdings.is_arriving && patience->arriving_ticks++ >= ticks_for(holdings.arrived_bytes))
        return error_new(ERR_TIMEOUT, "it is too slow in sending a request");
    if (patience->awaited_bytes == 0) {
        patience->awaited_bytes = holdings.unsent_bytes;
        patience->sending_ticks_left = ticks_for(holdings.unsent_bytes);
    } else if (--patience->sending_ticks_left == 0) {
        return error_new(ERR_TIMEOUT, "it is too slow in reading its replies");
    }
    if (holdings.may_idle || holdings.is_arriving || holdings.unsent_bytes)
        patience->idle_ticks = 0;
    return patience->idle_ticks++ < IDLE_TICKS ? NULL : error_new(ERR_EXPIRED, "it is idle");
}
