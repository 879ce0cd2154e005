#include "storage/shared.h"
#include "storage/write/tombstones.h"

enum {
    DEFAULT_OPEN_FILES = 256,
    DEFAULT_ROWSET_BYTES = 64 * MIB,
    LEAST_TASK_BYTES = 2 * MIB,
    MAX_FILE_ROWS = 4 << 20, /* Bounds the work on one file's deaths, however well it packs. */
    PLACE_BYTES = 8,         /* What a rewrite holds for each row that it reads. */
    MAX_RUN_BYTES = 4 * MIB,
    RUNS_PER_TASK = 16, /* It has several copies of a run, in buffers that grow by doubling. */
};

struct store *store_new(struct env *env, const struct store_options *options) {
    struct disk_cache_options cache = {
        .capacity_bytes = options->block_cache_bytes,
        .max_open_files = options->open_files ? options->open_files : DEFAULT_OPEN_FILES,
        .lender = options->lends_memory ? options->memory : NULL,
    };
    size_t task_bytes = MAX(options->task_bytes ?: SIZE_MAX, (size_t)LEAST_TASK_BYTES);
    struct file_limits full = {
        .bytes = options->rowset_bytes ?: DEFAULT_ROWSET_BYTES,
        .rows = MIN(task_bytes / PLACE_BYTES / ROUND_FULL_ROWS, (size_t)MAX_FILE_ROWS),
    };
    return NEW(struct store, .env = env, .memory = options->memory,
               .cache = disk_cache_new(env, &cache), .cold = options->cold, .full = full,
               .tombstone_schema = tombstone_schema_new(),
               .run_bytes = MIN(task_bytes / RUNS_PER_TASK, (size_t)MAX_RUN_BYTES));
}

size_t store_withhold_cache(struct store *store, size_t bytes) {
    return disk_cache_withhold(store->cache, bytes);
}

struct disk_cache *store_cache(struct store *store) {
    return store->cache;
}

struct disk_cache_stats store_cache_stats(struct store *store) {
    return disk_cache_stats(store->cache);
}

void store_free(struct store *store) {
    disk_cache_free(store->cache);
    schemas_release(&store->schemas);
    schema_unref(store->tombstone_schema);
    free(store);
}
