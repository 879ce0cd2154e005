/* key_order.h: quick ways to compare encoded keys. */
#pragma once

#include "base/slice.h"

/* A key's first eight bytes, padded with zeros. Keys with different heads order as those do. */
static inline uint64_t key_head(struct slice key) {
    if (LIKELY(key.size >= 8)) return __builtin_bswap64(load_u64(key.data));
    uint64_t head = 0;
    for (size_t i = 0; i < key.size; i++) head |= (uint64_t)key.data[i] << (56 - 8 * i);
    return head;
}

/* slice_compare, with no call for keys of 8 to 16 bytes. */
static inline int key_order(struct slice a, struct slice b) {
    size_t common = MIN(a.size, b.size);
    if (common < 8 || common > 16) return slice_compare(a, b);
    size_t at = load_u64(a.data) == load_u64(b.data) ? common - 8 : 0;
    uint64_t left = __builtin_bswap64(load_u64(a.data + at));
    uint64_t right = __builtin_bswap64(load_u64(b.data + at));
    return left != right ? COMPARE(left, right) : COMPARE(a.size, b.size);
}
