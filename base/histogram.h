/* histogram.h: how many things took how long. Zero is an empty one. To add is two atomic additions,
 * so give each busy thread its own, and sum them when they are read. Threads: any. */
#pragma once

#include <stdatomic.h>

#include "base/macros.h"

enum { HISTOGRAM_BUCKETS = 18 };

/* The most that each bucket holds: 50, 100, 250, 500 and so on to ten seconds, then UINT64_MAX.
 * Servers exchange counts by bucket, so these never change. */
extern const uint64_t HISTOGRAM_BOUNDS_US[HISTOGRAM_BUCKETS];

struct histogram {
    _Atomic uint64_t counts[HISTOGRAM_BUCKETS], sum_us;
};

/* A histogram as it was read, or the sum of several. */
struct latencies {
    uint64_t counts[HISTOGRAM_BUCKETS], sum_us;
};

void histogram_add(struct histogram *histogram, uint64_t us);
void histogram_read(const struct histogram *histogram, struct latencies *sum); /* Adds to sum. */

uint64_t latencies_count(const struct latencies *latencies);
/* The time within which that share of them ended, were each bucket evenly filled. It is 0 if there
 * are none, and ten seconds at most. */
double latencies_quantile_us(const struct latencies *latencies, double share);

/* For counters that are only ever summed: they order nothing. */

static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount) {
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

static inline uint64_t counter_read(const _Atomic uint64_t *counter) {
    return atomic_load_explicit(counter, memory_order_relaxed);
}
