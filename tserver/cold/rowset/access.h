/* access.h: reading bytes from lakes, and what is costly to set up for that. Threads: any. */
#pragma once

#include "base/mutex.h"
#include "lake/parquet/page.h"
#include "lake/place.h"
#include "tserver/cold/lake_rowset.h"

struct lake_access {
    struct env *env;
    struct cold_opener opener;
    struct cold_crew crew;
    struct disk_cache *cache;
    struct budget reading; /* The buffers of reads under way. */
    size_t read_bytes;     /* The most that is worth fetching at once. */
    struct lake_counts counts;
    atomic_size_t helpers; /* crew.c */

    struct mutex lock;
    struct list idle_handles; /* Least recently used first. */
    VEC(struct page_tools) idle_tools;
};

/* rowset.c: the opener's call. */
MUST_USE struct error *lake_rowset_open(void *access, const struct cold_file *file,
                                        struct schema *schema, struct budget *budget,
                                        struct cold_rowset **out);

/* crew.c: the crew's. */
MUST_USE struct error *crew_run_errands(struct cold_crew *crew, struct cold_errands *errands);

/* Blocks. As objects_read. */
MUST_USE struct error *lake_access_read(struct lake_access *access, struct lake_place place,
                                        uint64_t offset, void *out, size_t size);
/* How much a read may fetch just now, if it has the choice. */
size_t lake_access_room(const struct lake_access *access);

struct page_tools lake_access_borrow_tools(struct lake_access *access);
void lake_access_return_tools(struct lake_access *access, struct page_tools tools);
