/* braid.h: interleaves a few ascending lists of keys. Where the lists take turns at random, a heap
 * makes the CPU guess wrong once or twice for each key. Here lists are merged two at a time, by
 * eight bytes of each key, and without a branch unless those are equal. Threads: any. */
#pragma once

#include "base/slice.h"

enum { BRAID_MAX_LISTS = 32, BRAID_MAX_KEYS = 4096 };

struct braid_list {
    const struct slice *keys;
    size_t count; /* At least 1. */
};

struct braid_entry {
    uint64_t head;
    uint32_t list, rank; /* It stands for lists[list].keys[rank]. */
};

/* Fills out with an entry for each key, in order. Gives how many there are. */
size_t braid(const struct braid_list *lists, size_t list_count,
             struct braid_entry out[BRAID_MAX_KEYS]);
