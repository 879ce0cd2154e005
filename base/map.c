#include "base/map.h"

#include "base/alloc.h"
#include "base/checksum.h"

/* The link that points at key's entry, or the null link at the end of its chain. */
static struct map_entry **find(const struct map *map, struct slice key, uint64_t hash) {
    struct map_entry **at = &map->buckets[hash & (map->bucket_count - 1)];
    while (*at && ((*at)->hash != hash || !slice_equal((*at)->key, key))) at = &(*at)->chain;
    return at;
}

static void grow(struct map *map) {
    free(map->buckets);
    map->bucket_count = MAX(map->bucket_count * 2, 8);
    map->buckets = xcalloc(map->bucket_count, sizeof(struct map_entry *));
    MAP_EACH (entry, map) {
        struct map_entry **bucket = &map->buckets[entry->hash & (map->bucket_count - 1)];
        entry->chain = *bucket;
        *bucket = entry;
    }
}

void *map_get(const struct map *map, struct slice key) {
    if (map_count(map) == 0) return NULL;
    struct map_entry *entry = *find(map, key, checksum(key));
    return entry ? entry->value : NULL;
}

void *map_put(struct map *map, struct slice key, void *value) {
    if (map_count(map) >= map->bucket_count) grow(map);
    uint64_t hash = checksum(key);
    struct map_entry **at = find(map, key, hash);
    if (!*at) {
        struct map_entry *entry = xmalloc(sizeof *entry + key.size);
        copy_bytes(entry + 1, key.data, key.size);
        *entry = (struct map_entry){.hash = hash, .key = slice_of(entry + 1, key.size)};
        list_push(&map->entries, &entry->order);
        *at = entry;
    }
    void *replaced = (*at)->value;
    (*at)->value = value;
    return replaced;
}

void *map_remove(struct map *map, struct slice key) {
    if (map_count(map) == 0) return NULL;
    struct map_entry **at = find(map, key, checksum(key)), *entry = *at;
    if (!entry) return NULL;
    void *value = entry->value;
    *at = entry->chain;
    list_remove(&map->entries, &entry->order);
    free(entry);
    return value;
}

void map_release(struct map *map) {
    MAP_EACH (entry, map) free(entry);
    free(map->buckets);
    *map = (struct map){0};
}
