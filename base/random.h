/* random.h: a small seeded generator (SplitMix64). Not for secrets. */
#pragma once

#include "base/macros.h"

struct random {
    uint64_t state; /* Any value is a good seed. */
};

static inline uint64_t random_next(struct random *random) {
    uint64_t z = random->state += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

/* Uniform in [0, bound). */
static inline uint64_t random_below(struct random *random, uint64_t bound) {
    return (uint64_t)(((unsigned __int128)random_next(random) * bound) >> 64);
}

static inline bool random_one_in(struct random *random, uint64_t n) {
    return random_below(random, n) == 0;
}
