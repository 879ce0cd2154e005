/* timestamp.h: hybrid time as Kudu's clients know it: microseconds since 1970, shifted left over a
 * 12-bit counter. A snapshot at T holds the writes with timestamps strictly below T. */
#pragma once

#include "base/macros.h"

#define TIMESTAMP_NEVER UINT64_MAX

static inline uint64_t timestamp_from_us(uint64_t wall_us) {
    return wall_us << 12;
}

static inline uint64_t timestamp_to_us(uint64_t timestamp) {
    return timestamp >> 12;
}

struct timestamp_text {
    char text[40];
};

/* For messages: "2026-01-31T13:05:09.250000Z". The counter is left out. */
struct timestamp_text timestamp_format(uint64_t timestamp);
