/* store.h: what the tablets of one server share: the environment, the caches and the memory budget.
 * Threads: any. */
#pragma once

#include "base/budget.h"
#include "base/env.h"
#include "storage/disk/cache.h"

struct cold_opener;

struct store_options {
    /* Borrowed. Unflushed rows, deaths, retry records, scanners and maintenance tasks charge it,
     * and never wait for it. The block cache is bounded by its own size instead. */
    struct budget *memory;
    size_t block_cache_bytes;
    bool lends_memory;   /* The block cache also takes what memory leaves idle: see disk/cache.h. */
    size_t open_files;   /* How many may stay open between uses. 0: 256. */
    size_t rowset_bytes; /* The size at which a flush or compaction starts a new file. 0: 64 MiB. */
    size_t task_bytes;   /* About what one flush or compaction may hold. 0: as much as helps it. */
    const struct cold_opener *cold; /* Borrowed. Without it, no tablet can be cold. */
};

struct store;

/* Borrows env, of which it uses only the file calls. */
struct store *store_new(struct env *env, const struct store_options *options);
/* As disk_cache_withhold, for the block cache. */
size_t store_withhold_cache(struct store *store, size_t bytes);
struct disk_cache *store_cache(struct store *store); /* For cold rowsets to share. */
struct disk_cache_stats store_cache_stats(struct store *store);
void store_free(struct store *store); /* After its last tablet, scanner and task. */
