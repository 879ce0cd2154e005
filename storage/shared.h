/* shared.h: the inside of a store. */
#pragma once

#include "storage/disk/cache.h"
#include "storage/schemas.h"
#include "storage/store.h"

/* A round of compaction reads as many rows as this many full files have. */
#define ROUND_FULL_ROWS 5

/* At either, a flush or compaction starts a new file. */
struct file_limits {
    size_t bytes, rows;
};

struct store {
    struct schemas schemas;
    struct schema *tombstone_schema;
    struct env *env;
    struct budget *memory;
    struct disk_cache *cache;
    const struct cold_opener *cold; /* May be NULL. */
    struct file_limits full;
    size_t run_bytes; /* Half of the most that a flush or compaction gathers at once. */
};
