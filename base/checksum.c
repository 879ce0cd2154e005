#include "base/checksum.h"

#include <xxhash.h>
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h> /* Redirects the calls below to the widest kernel that the CPU has. */
#endif

uint64_t checksum(struct slice bytes) {
    return XXH3_64bits(bytes.data, bytes.size);
}

uint64_t checksum_seeded(struct slice bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}
