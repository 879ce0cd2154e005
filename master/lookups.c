#include "master/lookups.h"

enum {
    AFFORDABLE_PER_MS = 2,
    LONGEST_TTL_MS = 5 * 60 * 1000, /* No doubling goes past this, which is Kudu's. */
};

static uint32_t ttl_ms(const struct lookups *lookups) {
    return lookups->least_ttl_ms << lookups->doublings;
}

uint32_t lookups_count(struct lookups *lookups, uint64_t now_ms) {
    uint64_t period_ms = ttl_ms(lookups), affordable = period_ms * AFFORDABLE_PER_MS;
    bool too_many = ++lookups->count > affordable;
    if (!too_many && now_ms - lookups->since_ms < period_ms) return ttl_ms(lookups);
    if (too_many && 2 * period_ms <= LONGEST_TTL_MS) lookups->doublings++;
    if (lookups->count < affordable / 4 && lookups->doublings > 0) lookups->doublings--;
    lookups->since_ms = now_ms;
    lookups->count = 0;
    return ttl_ms(lookups);
}
