/* map.h: a hash map from bytes to pointers. Zero is an empty map. It copies its keys and does not
 * own its values. Iteration is in order of insertion, so that a simulation replays.
 * Threads: one at a time. */
#pragma once

#include "base/list.h"
#include "base/slice.h"

struct map_entry {
    struct link order;
    struct map_entry *chain;
    uint64_t hash;
    struct slice key;
    void *value;
};

struct map {
    struct map_entry **buckets;
    size_t bucket_count;
    struct list entries;
};

void *map_get(const struct map *map, struct slice key);        /* NULL if absent. */
void *map_put(struct map *map, struct slice key, void *value); /* Returns the value replaced. */
void *map_remove(struct map *map, struct slice key);           /* Returns the value removed. */
void map_release(struct map *map);

static inline size_t map_count(const struct map *map) {
    return map->entries.count;
}

/* entry is a struct map_entry *. The body may remove that entry, but no other. */
#define MAP_EACH(entry, map) LIST_EACH (entry, &(map)->entries, struct map_entry, order)
