/* prefetch.h: for loops that go through memory which the CPU's cache has lost, as a scan's pages
 * and replies are. The CPU's own guesses stop at each 4 KiB, and start anew at each column. */
#pragma once

#include "base/macros.h"

enum { CACHE_LINE = 64, PREFETCH_BYTES = 2048 };

static inline void prefetch_ahead(const void *at) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the end. */
    __builtin_prefetch((const void *)((uintptr_t)at + PREFETCH_BYTES), 0, 2);
}

/* The address need not be valid. */
static inline void prefetch_lines(uintptr_t address, size_t size) {
    for (size_t at = 0; address && at < size; at += CACHE_LINE)
        __builtin_prefetch((const void *)(address + at)); /* NOLINT(performance-no-int-to-ptr) */
}
