/* lake_rowset.h: a cold rowset (storage/rowset/cold_rowset.h) over a base file of a lake, in either
 * format. The file is in key order, and its place is as lake/place.h has it. rowset/README.md says
 * what is read and what is kept.
 *
 * A read that fails names the file. One from a remote store gives up after LAKE_PATIENCE_S without
 * progress, and a job that waits for one holds no worker of its lane. Threads: any. */
#pragma once

#include "storage/disk/cache.h"
#include "storage/rowset/cold_rowset.h"

enum { LAKE_PATIENCE_S = 10 };

/* What such rowsets of one server share. */
struct lake_access;

struct lake_access_options {
    struct budget *memory; /* Borrowed. Reads charge it while they are under way. */
    size_t cache_bytes;    /* Of the block cache, by which they are sized. */
};

/* Borrows env. */
struct lake_access *lake_access_new(struct env *env, const struct lake_access_options *options);
void lake_access_free(struct lake_access *access); /* After its last rowset. */
const struct cold_opener *lake_access_opener(const struct lake_access *access); /* For a store. */
/* Borrows cache. It comes before the first rowset is opened. */
void lake_access_use_cache(struct lake_access *access, struct disk_cache *cache);

struct lake_counts {
    atomic_size_t reads, bytes_read, failures;
    atomic_size_t waiting;      /* The reads under way. */
    atomic_size_t hits, misses; /* Of column chunks in the cache. */
    atomic_size_t pages_decoded;
};

const struct lake_counts *lake_access_counts(const struct lake_access *access);
