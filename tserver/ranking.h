/* ranking.h: things by score, the highest first and the earliest among equals. A change takes
 * logarithmic time. Zero is an empty ranking. Threads: one at a time. */
#pragma once

#include "base/vec.h"

/* Part of what is ranked. Zero is in no ranking. */
struct rank {
    double score;
    uint64_t arrival;
    size_t slot; /* Its index in the heap, plus one. */
};

struct ranking {
    VEC(struct rank *) heap;
    uint64_t arrivals;
};

/* Enters or moves it. A score of 0 takes it out, if it is in. */
void ranking_set(struct ranking *ranking, struct rank *rank, double score);

static inline struct rank *ranking_first(const struct ranking *ranking) {
    return ranking->heap.count ? ranking->heap.items[0] : NULL;
}
