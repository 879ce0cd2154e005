/* bitmap.h: bit i is bit i % 8 of byte i / 8, as in Kudu's protocol and in Arrow. */
#pragma once

#include "base/macros.h"

static inline size_t bitmap_size(size_t bits) {
    return (bits + 7) / 8;
}

static inline bool bitmap_get(const uint8_t *bitmap, size_t i) {
    return (bitmap[i / 8] >> (i % 8)) & 1;
}

static inline void bitmap_set(uint8_t *bitmap, size_t i) {
    bitmap[i / 8] |= (uint8_t)(1U << (i % 8));
}

static inline void bitmap_clear(uint8_t *bitmap, size_t i) {
    bitmap[i / 8] &= (uint8_t) ~(1U << (i % 8));
}
