/* slice.h: a view of bytes. It owns nothing and has no final NUL. */
#pragma once

#include <string.h>

#include "base/macros.h"

struct slice {
    const uint8_t *data; /* May be NULL when size is 0. */
    size_t size;
};

/* printf("%.*s", SLICE_ARGS(name)) */
#define SLICE_ARGS(s) (int)(s).size, (s).size ? (const char *)(s).data : ""

static inline struct slice slice_of(const void *data, size_t size) {
    return (struct slice){data, size};
}

static inline struct slice slice_of_text(const char *text) {
    return slice_of(text, strlen(text));
}

static inline bool slice_equal(struct slice a, struct slice b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Orders by unsigned bytes, a prefix first. */
static inline int slice_compare(struct slice a, struct slice b) {
    size_t common = MIN(a.size, b.size);
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : COMPARE(a.size, b.size);
}

/* memcpy that accepts NULL with a size of 0. */
static inline void copy_bytes(void *to, const void *from, size_t size) {
    if (size) memcpy(to, from, size);
}

/* Unaligned little-endian access: load_u32(at), store_u32(at, value) and so on. */
#define DEFINE_ACCESS(bits)                                                                        \
    static inline uint##bits##_t load_u##bits(const void *at) {                                    \
        uint##bits##_t value;                                                                      \
        memcpy(&value, at, sizeof value);                                                          \
        return value;                                                                              \
    }                                                                                              \
    static inline void store_u##bits(void *at, uint##bits##_t value) {                             \
        memcpy(at, &value, sizeof value);                                                          \
    }
DEFINE_ACCESS(16)
DEFINE_ACCESS(32)
DEFINE_ACCESS(64)
#undef DEFINE_ACCESS
