/* shared.h: the inside of a store. */
#pragma once

#include "storage/disk/cache.h"
#include "storage/store.h"

struct store {
    struct env *env;
    struct budget *memory;
    struct disk_cache *cache;
    size_t rowset_bytes;
};
