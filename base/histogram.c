#include "base/histogram.h"

const uint64_t HISTOGRAM_BOUNDS_US[HISTOGRAM_BUCKETS] = {
    50,    100,    250,    500,    1000,    2500,    5000,    10000,    25000,
    50000, 100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000, UINT64_MAX,
};

void histogram_add(struct histogram *histogram, uint64_t us) {
    size_t bucket = 0;
    while (us > HISTOGRAM_BOUNDS_US[bucket]) bucket++;
    counter_add(&histogram->counts[bucket], 1);
    counter_add(&histogram->sum_us, us);
}

void histogram_read(const struct histogram *histogram, struct latencies *sum) {
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        sum->counts[i] += counter_read(&histogram->counts[i]);
    sum->sum_us += counter_read(&histogram->sum_us);
}

uint64_t latencies_count(const struct latencies *latencies) {
    uint64_t count = 0;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) count += latencies->counts[i];
    return count;
}

double latencies_quantile_us(const struct latencies *latencies, double share) {
    double left = share * (double)latencies_count(latencies), low = 0;
    if (left <= 0) return 0;
    for (size_t i = 0; i + 1 < HISTOGRAM_BUCKETS; i++) {
        double count = (double)latencies->counts[i], high = (double)HISTOGRAM_BOUNDS_US[i];
        if (left <= count) return low + (high - low) * left / count;
        left -= count;
        low = high;
    }
    return low;
}
