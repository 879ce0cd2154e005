/* checksum.h: XXH3, for stored bytes and for hash tables. Its values are part of the disk formats.
 * Threads: any. */
#pragma once

#include "base/slice.h"

uint64_t checksum(struct slice bytes);
/* A seed ties a checksum to a place, or chains it to the checksum of earlier bytes. */
uint64_t checksum_seeded(struct slice bytes, uint64_t seed);
