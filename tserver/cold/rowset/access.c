#include "tserver/cold/rowset/access.h"

#include "base/list.h"
#include "lake/parquet/writer.h"
#include "lake/store/objects.h"

enum {
    MAX_READ_BYTES = 8 << 20,
    /* What has been fetched waits on probation, which is an eighth of a full cache. */
    READING_SHARE = 8,
    READS_IN_SHARE = 4,
    MAX_WAITING = 256, /* Each holds a thread. */
    MAX_IDLE_HANDLES = 32,
    MAX_IDLE_TOOLS = 8,
};

/* To open one anew would read the store's settings and credentials again. */
struct handle {
    struct link link;
    char *location;
    struct objects *objects;
};

struct lake_access *lake_access_new(struct env *env, const struct lake_access_options *options) {
    size_t share = options->cache_bytes / READING_SHARE;
    struct lake_access *access =
        NEW(struct lake_access, env, .reading = {options->memory, share},
            .read_bytes = MIN(share / READS_IN_SHARE, (size_t)MAX_READ_BYTES));
    access->opener = (struct cold_opener){lake_rowset_open, access};
    access->crew =
        (struct cold_crew){crew_run_errands, PARQUET_GROUP_ROWS, .cached_bytes = share / 2};
    return access;
}

static void handle_free(struct handle *handle) {
    if (!handle) return;
    objects_close(handle->objects);
    free(handle->location);
    free(handle);
}

void lake_access_free(struct lake_access *access) {
    LIST_EACH (handle, &access->idle_handles, struct handle, link) handle_free(handle);
    VEC_EACH (tools, &access->idle_tools) page_tools_release(tools);
    VEC_RELEASE(&access->idle_tools);
    free(access);
}

const struct cold_opener *lake_access_opener(const struct lake_access *access) {
    return &access->opener;
}

void lake_access_use_cache(struct lake_access *access, struct disk_cache *cache) {
    access->cache = cache;
}

const struct lake_counts *lake_access_counts(const struct lake_access *access) {
    return &access->counts;
}

/* Reads */

static struct handle *take_idle_handle(struct lake_access *access, const char *location) {
    LOCK_SCOPE(&access->lock);
    LIST_EACH (handle, &access->idle_handles, struct handle, link) {
        if (strcmp(handle->location, location) != 0) continue;
        list_remove(&access->idle_handles, &handle->link);
        return handle;
    }
    return NULL;
}

static struct error *take_handle(struct lake_access *access, const char *location,
                                 struct handle **out) {
    *out = take_idle_handle(access, location);
    if (*out) return NULL;
    struct objects *objects;
    TRY(objects_open(access->env, location, NULL, &objects));
    objects_limit_patience(objects, LAKE_PATIENCE_S);
    *out = NEW(struct handle, .location = xstrdup(location), .objects = objects);
    return NULL;
}

static void return_handle(struct lake_access *access, struct handle *handle) {
    LOCK_SCOPE(&access->lock);
    list_push(&access->idle_handles, &handle->link);
    if (access->idle_handles.count > MAX_IDLE_HANDLES)
        handle_free(LIST_POP(&access->idle_handles, struct handle, link));
}

struct read {
    struct lake_access *access;
    struct lake_place place;
    uint64_t offset;
    void *out;
    size_t size;
};

static struct error *read_aside(void *arg) {
    struct read *read = arg;
    struct handle *handle;
    TRY(take_handle(read->access, read->place.location, &handle));
    struct error *err =
        objects_read(handle->objects, read->place.path, read->offset, read->out, read->size);
    return_handle(read->access, handle);
    return err;
}

struct error *lake_access_read(struct lake_access *access, struct lake_place place, uint64_t offset,
                               void *out, size_t size) {
    struct lake_counts *counts = &access->counts;
    budget_charge(&access->reading, size);
    struct error *err =
        counts->waiting++ < MAX_WAITING
            ? env_work_aside(access->env, read_aside,
                             &(struct read){access, place, offset, out, size})
            : error_new(ERR_BUSY, "could not read %s/%s: %d other reads are waiting for the lake",
                        place.location, place.path, MAX_WAITING);
    counts->waiting--;
    budget_refund(&access->reading, size);
    counts->reads++;
    if (!err) counts->bytes_read += size;
    return err;
}

size_t lake_access_room(const struct lake_access *access) {
    size_t limit = access->reading.limit;
    return MIN(access->read_bytes, limit - MIN(budget_used(&access->reading), limit));
}

/* Tools */

struct page_tools lake_access_borrow_tools(struct lake_access *access) {
    LOCK_SCOPE(&access->lock);
    if (access->idle_tools.count == 0) return (struct page_tools){0};
    return access->idle_tools.items[--access->idle_tools.count];
}

void lake_access_return_tools(struct lake_access *access, struct page_tools tools) {
    LOCK_SCOPE(&access->lock);
    if (access->idle_tools.count < MAX_IDLE_TOOLS)
        VEC_PUSH(&access->idle_tools, tools);
    else
        page_tools_release(&tools);
}
