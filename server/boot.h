/* boot.h: the number that names one process of a tablet server, and shows what it remembers.
 *
 *     its log's lineage (32 bits) | random (32 bits)
 *
 * If two boot ids have the same first half, the later process's log holds every group that the
 * earlier one entered and did not remove: see wal_lineage. Threads: any. */
#pragma once

#include "base/macros.h"

#define BOOT_RANDOM_BITS UINT32_MAX

/* A log without a lineage vouches for no other process. */
static inline uint64_t boot_id_from(uint64_t lineage, uint64_t random) {
    return ((lineage ?: random) & ~(uint64_t)BOOT_RANDOM_BITS) | (random & BOOT_RANDOM_BITS);
}

static inline bool boot_ids_share_log(uint64_t a, uint64_t b) {
    return (a ^ b) <= BOOT_RANDOM_BITS;
}
