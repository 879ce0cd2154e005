/* window.h: a stretch of a file that is held in memory. Zero is empty. */
#pragma once

#include "lake/parquet/io.h"

struct window {
    uint64_t offset;
    struct buffer bytes;
};

static inline bool window_has(const struct window *window, uint64_t offset, size_t size) {
    return offset >= window->offset && offset + size <= window->offset + window->bytes.size;
}

static inline struct slice window_slice(const struct window *window, uint64_t offset, size_t size) {
    return slice_of(window->bytes.data + (offset - window->offset), size);
}

/* Makes it that stretch. What it has of the start is not read again. */
MUST_USE struct error *window_move(struct window *window, const struct parquet_source *source,
                                   uint64_t offset, size_t size);
void window_drop_before(struct window *window, uint64_t offset); /* Frees the memory too. */
