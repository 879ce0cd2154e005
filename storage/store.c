#include "storage/shared.h"

enum { DEFAULT_OPEN_FILES = 256, DEFAULT_ROWSET_BYTES = 64 * MIB };

struct store *store_new(struct env *env, const struct store_options *options) {
    struct disk_cache_options cache = {
        .capacity_bytes = options->block_cache_bytes,
        .max_open_files = options->open_files ? options->open_files : DEFAULT_OPEN_FILES,
    };
    return NEW(
        struct store, .env = env, .memory = options->memory, .cache = disk_cache_new(env, &cache),
        .rowset_bytes = options->rowset_bytes ? options->rowset_bytes : DEFAULT_ROWSET_BYTES);
}

void store_free(struct store *store) {
    disk_cache_free(store->cache);
    free(store);
}
