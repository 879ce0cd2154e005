/* forced.h: the last resort, for a group that has lost its majority. One replica becomes the only
 * member of a new era, whose indexes and terms start above any that the old members can reach.
 * README.md argues it.
 *
 * An era's first index is also its first term, and the `joined` of its first member. The number
 * says how the era begins. So whoever stores that member, as a catalog or a folder's name does,
 * has stored the whole decision, and can finish it after a crash. Threads: any. */
#pragma once

#include "base/macros.h"

#define RAFT_ERA ((uint64_t)1 << 40)

/* What the first member starts from. */
enum raft_origin {
    RAFT_FROM_FOUNDERS, /* Only the first era. */
    RAFT_FROM_SURVIVOR, /* An old member's state, with every entry in its log. */
    RAFT_FROM_REMAINS,  /* The same, less whatever turns out to be damaged. */
    RAFT_FROM_NOTHING,
    RAFT_ORIGIN_COUNT,
};

static inline bool raft_is_forced(uint64_t joined) {
    return joined > 0 && joined % RAFT_ERA == 0;
}

/* These two take any index. */

static inline uint64_t raft_era_start(uint64_t index) {
    return index - index % RAFT_ERA;
}

static inline enum raft_origin raft_era_origin(uint64_t index) {
    return (enum raft_origin)(index / RAFT_ERA % RAFT_ORIGIN_COUNT);
}

static inline uint64_t raft_next_era(uint64_t index, enum raft_origin origin) {
    return ((index / RAFT_ERA / RAFT_ORIGIN_COUNT + 1) * RAFT_ORIGIN_COUNT + origin) * RAFT_ERA;
}
