/* cache.h: what a server keeps of its DiskRowSets: recently used pages, and a few open files. A
 * rowset that nobody reads ends up with neither. Threads: any. */
#pragma once

#include "base/budget.h"
#include "base/env.h"

struct disk_cache;

struct disk_cache_options {
    struct budget *budget; /* Charged for every page held. May be NULL. */
    /* Only pages and files that are being read can take the cache past these. */
    size_t capacity_bytes, max_open_files;
    /* May be NULL. What this budget leaves idle is added to the capacity, without a charge: three
     * quarters of its limit while it is empty, falling to nothing when it is half used. */
    const struct budget *lender;
};

struct disk_cache_stats {
    uint64_t hits, misses, evictions, bytes_read;
    size_t bytes_held, open_files;
};

/* Borrows env and the budgets. */
struct disk_cache *disk_cache_new(struct env *env, const struct disk_cache_options *options);
void disk_cache_free(struct disk_cache *cache); /* After its rowsets are closed. */
/* Keeps that much of the loan and the capacity unused from now on, as far as an eighth of the
 * latter remains, and evicts to make it so. Gives how much that is. */
size_t disk_cache_withhold(struct disk_cache *cache, size_t bytes);
/* Evicts what the lender no longer has to spare. For whoever has charged it, with no lock held. */
void disk_cache_repay(struct disk_cache *cache);
struct disk_cache_stats disk_cache_stats(struct disk_cache *cache);
