/* cache.c: pages in shards, each under its own lock, and files under one more that only misses
 * take. No two locks are ever held at once, and none across a file call.
 *
 * Replacement follows S3-FIFO (Yang and others, 2023). A new page is on probation, and is kept past
 * the end of that queue only if it was used again meanwhile. Probation is evicted first, down to an
 * eighth of the cache, so a big scan displaces little but itself. A hit moves nothing: it only
 * counts. A page that only a rewrite has wanted goes as soon as that is past it, so the next is
 * read into the same memory, which is still in the CPU's cache and takes no page faults.
 *
 * A page evicted from probation leaves a ghost, and may skip probation if it is soon read again:
 * that is how a new working set gets in. As in LIRS (Jiang and Zhang, 2002), it displaces only a
 * page that has been idle since before the ghost's last use. Otherwise each page of a repeated scan
 * that is a little too large would push out the one that is needed next, and none would hit.
 *
 * 1. A page's pins rise only under its shard's lock, so one seen unpinned there may be freed.
 * 2. A page is in its shard's table, in one of its queues and in its file's list, or in none.
 * 3. A file is on the idle list exactly when it is open and has no users.
 * 4. A bookmark holds a page's address and shard, and lets go of it under that shard's lock. */
#include "storage/disk/page.h"

#include "base/checksum.h"
#include "base/list.h"
#include "base/mutex.h"
#include "base/nowait.h"
#include "storage/codec/packed.h"
#include "storage/codec/prefetch.h"

enum {
    SHARD_BITS = 4,
    SHARDS = 1 << SHARD_BITS,
    USES_TO_STAY = 2, /* One more use is often the same reader, back for the rest of the page. */
    MAX_USES = 3,
    PROBATION_SHARE = 8,
    IDLE_SEARCH = 4, /* How many proven pages a ghost may look at for one that is idle. */
    BYTES_PER_GHOST = 16 * 1024, /* Of capacity: so about twice as many ghosts as pages. */
};

struct page_key {
    uint64_t file_id, offset, role;
};

struct page {
    atomic_size_t pins;
    unsigned uses;
    uint32_t used_at; /* By the cache's clock. */
    bool on_probation;
    bool is_wanted; /* It has been pinned other than in passing. */
    struct parsed parsed;
    struct page_key key;
    struct page *chain;
    struct bookmark *mark; /* The one that may hold it, or NULL. */
    struct cached_file *file;
    struct link in_queue, in_file;
    size_t size;
    uint8_t bytes[];
};

struct ghost {
    uint32_t hash, used_at;
};

struct shard {
    struct mutex lock;
    /* Chained through the pages. A scattered read waits for memory at each hop of a lookup, and a
     * struct map has twice as many. */
    struct page **buckets;
    size_t bucket_count; /* A power of two. */
    struct list probation, proven;
    struct ghost *ghosts; /* Each lasts until another takes its slot. */
    size_t ghost_count;
    uint64_t hits, misses, evictions, bytes_read;
};

struct cached_file {
    struct disk_cache *cache;
    char *path;
    uint64_t id;
    struct list pages[SHARDS]; /* Each under its shard's lock. */

    struct file *handle; /* These three are under files_lock. */
    size_t users;
    struct link in_idle;
    bool is_kept; /* It counts as a user until it is freed. */
};

struct disk_cache {
    struct env *env;
    struct budget budget;
    const struct budget *lender;
    atomic_uint_least64_t next_file_id;
    atomic_size_t next_to_evict, probation_bytes, withheld;
    _Atomic uint32_t clock; /* Counts misses, and wraps. */
    struct shard shards[SHARDS];

    struct mutex files_lock;
    struct list idle_files; /* Least recently used first. */
    size_t open_files, max_open_files;
    atomic_size_t kept_files;
};

/* It falls faster than the lender's use rises, since an allocator is slow to put the memory of
 * pages to other uses. */
static size_t loan_at(const struct budget *lender, size_t used) {
    size_t half = lender->limit / 2;
    return (half - MIN(used, half)) / 2 * 3;
}

struct disk_cache *disk_cache_new(struct env *env, const struct disk_cache_options *options) {
    struct disk_cache *cache = xcalloc(1, sizeof *cache);
    cache->env = env;
    cache->budget.parent = options->budget;
    cache->budget.limit = options->capacity_bytes;
    cache->lender = options->lender;
    cache->max_open_files = options->max_open_files;
    size_t most_bytes = options->capacity_bytes + (cache->lender ? loan_at(cache->lender, 0) : 0);
    for (struct shard *shard = cache->shards; shard < cache->shards + SHARDS; shard++) {
        shard->bucket_count = 1;
        shard->buckets = xcalloc(1, sizeof(struct page *));
        shard->ghost_count = 1 + most_bytes / SHARDS / BYTES_PER_GHOST;
        shard->ghosts = xcalloc(shard->ghost_count, sizeof *shard->ghosts);
    }
    return cache;
}

void disk_cache_free(struct disk_cache *cache) {
    CHECK(budget_used(&cache->budget) == 0 && cache->open_files == 0);
    for (size_t i = 0; i < SHARDS; i++) {
        free(cache->shards[i].buckets);
        free(cache->shards[i].ghosts);
    }
    free(cache);
}

struct disk_cache_stats disk_cache_stats(struct disk_cache *cache) {
    struct disk_cache_stats stats = {.bytes_held = budget_used(&cache->budget)};
    for (struct shard *shard = cache->shards; shard < cache->shards + SHARDS; shard++) {
        LOCK_SCOPE(&shard->lock);
        stats.hits += shard->hits;
        stats.misses += shard->misses;
        stats.evictions += shard->evictions;
        stats.bytes_read += shard->bytes_read;
    }
    LOCK_SCOPE(&cache->files_lock);
    stats.open_files = cache->open_files;
    return stats;
}

/* Open files */

/* Becomes a user of the file if it is open, or if the caller has opened it. Returns its handle. */
static struct file *join_users(struct cached_file *file, struct file *opened) {
    struct disk_cache *cache = file->cache;
    LOCK_SCOPE(&cache->files_lock);
    if (!file->handle) {
        if (!opened) return NULL;
        file->handle = opened;
        cache->open_files++;
    } else if (file->users == 0) {
        list_remove(&cache->idle_files, &file->in_idle);
    }
    file->users++;
    return file->handle;
}

static struct error *acquire_handle(struct cached_file *file, struct file **out) {
    TRY(nowait_check()); /* Already here, since to release a handle may close another. */
    *out = join_users(file, NULL);
    if (*out) return NULL;
    struct file *opened;
    TRY(env_open(file->cache->env, file->path, FILE_READ, &opened));
    *out = join_users(file, opened);
    if (*out != opened) file_close(opened); /* Another thread was first. */
    return NULL;
}

/* Takes an idle file's handle, to be closed once files_lock is let go. */
static struct file *take_handle(struct cached_file *file) {
    struct file *handle = file->handle;
    if (!handle) return NULL;
    list_remove(&file->cache->idle_files, &file->in_idle);
    file->cache->open_files--;
    file->handle = NULL;
    return handle;
}

static void release_handle(struct cached_file *file) {
    struct disk_cache *cache = file->cache;
    mutex_lock(&cache->files_lock);
    if (--file->users == 0) list_push(&cache->idle_files, &file->in_idle);
    struct cached_file *oldest = LIST_PEEK(&cache->idle_files, struct cached_file, in_idle);
    struct file *surplus =
        oldest && cache->open_files > cache->max_open_files ? take_handle(oldest) : NULL;
    mutex_unlock(&cache->files_lock);
    file_close(surplus);
}

struct error *cached_file_keep_open(struct cached_file *file) {
    struct disk_cache *cache = file->cache;
    struct file *handle;
    if (file->is_kept) return NULL;
    struct error *err =
        atomic_fetch_add(&cache->kept_files, 1) < cache->max_open_files
            ? acquire_handle(file, &handle)
            : error_new(ERR_BUSY, "%zu deleted files are kept open already", cache->max_open_files);
    if (err) cache->kept_files--;
    file->is_kept = !err;
    return err;
}

struct error *cached_file_size(struct cached_file *file, uint64_t *size) {
    struct file *handle;
    TRY(acquire_handle(file, &handle));
    struct error *err = file_size(handle, size);
    release_handle(file);
    return err;
}

struct error *cached_file_read(struct cached_file *file, uint64_t offset, void *out, size_t size) {
    struct file *handle;
    TRY(acquire_handle(file, &handle));
    struct error *err = file_read(handle, offset, out, size);
    release_handle(file);
    return err;
}

/* Pages */

static uint32_t hash_of(struct page_key key) {
    return (uint32_t)((key.offset * 0x9e3779b97f4a7c15 + key.file_id * 0xbf58476d1ce4e5b9) >> 32);
}

static size_t shard_of(struct page_key key) {
    return hash_of(key) >> (32 - SHARD_BITS);
}

static struct ghost *ghost_slot(struct shard *shard, struct page_key key) {
    return &shard->ghosts[hash_of(key) % shard->ghost_count];
}

static struct page **bucket_of(struct shard *shard, struct page_key key) {
    return &shard->buckets[hash_of(key) & (shard->bucket_count - 1)];
}

/* Where the chain points to the page with that key, or else its end. */
static struct page **find(struct shard *shard, struct page_key key) {
    struct page **at = bucket_of(shard, key);
    while (*at && memcmp(&(*at)->key, &key, sizeof key) != 0) at = &(*at)->chain;
    return at;
}

static void rechain(struct shard *shard, struct list *queue) {
    LIST_EACH (page, queue, struct page, in_queue) {
        page->chain = NULL;
        *find(shard, page->key) = page;
    }
}

static void grow_if_crowded(struct shard *shard) {
    if (2 * (shard->probation.count + shard->proven.count) <= shard->bucket_count) return;
    free(shard->buckets);
    shard->bucket_count *= 2;
    shard->buckets = xcalloc(shard->bucket_count, sizeof(struct page *));
    rechain(shard, &shard->probation);
    rechain(shard, &shard->proven);
}

static size_t footprint(const struct page *page) {
    return sizeof *page + page->size + CODEC_PADDING + page->parsed.size;
}

static void page_free(struct page *page) {
    if (page->parsed.release) page->parsed.release(page->parsed.data);
    free(page->parsed.data);
    free(page);
}

static void enqueue(struct shard *shard, struct page *page) {
    list_push(page->on_probation ? &shard->probation : &shard->proven, &page->in_queue);
    if (page->on_probation) atomic_fetch_add(&page->file->cache->probation_bytes, footprint(page));
}

static void dequeue(struct shard *shard, struct page *page) {
    list_remove(page->on_probation ? &shard->probation : &shard->proven, &page->in_queue);
    if (page->on_probation) atomic_fetch_sub(&page->file->cache->probation_bytes, footprint(page));
}

static bool is_pinned(struct page *page) {
    return atomic_load_explicit(&page->pins, memory_order_acquire) > 0;
}

_Static_assert(_Alignof(max_align_t) >= SHARDS, "a shard fits the low bits of a page's address");

static uintptr_t place_of(const struct page *page) {
    return (uintptr_t)page | shard_of(page->key);
}

static void discard(struct shard *shard, struct page *page) {
    if (page->mark)
        atomic_compare_exchange_strong(&page->mark->place, &(uintptr_t){place_of(page)}, 0);
    *find(shard, page->key) = page->chain;
    dequeue(shard, page);
    list_remove(&page->file->pages[shard_of(page->key)], &page->in_file);
    budget_refund(&page->file->cache->budget, footprint(page));
    page_free(page);
}

enum { LOOP_VISITS = 512 }; /* The most pages that a loop looks at; later calls evict the rest. */

/* Evicts from one queue, passing over pinned pages and those that have earned another round. */
static bool evict_from(struct shard *shard, struct list *queue, size_t *visits) {
    for (size_t tries = queue->count * (MAX_USES + 1); tries && queue->count && *visits; tries--) {
        --*visits;
        struct page *page = LIST_PEEK(queue, struct page, in_queue);
        bool has_earned = page->uses >= (page->on_probation ? USES_TO_STAY : 1);
        if (!has_earned && !is_pinned(page)) {
            if (page->on_probation)
                *ghost_slot(shard, page->key) = (struct ghost){hash_of(page->key), page->used_at};
            discard(shard, page);
            shard->evictions++;
            return true;
        }
        dequeue(shard, page);
        if (has_earned) {
            page->uses--;
            page->on_probation = false;
        }
        enqueue(shard, page);
    }
    return false;
}

/* What it may hold beyond the eighth of its own capacity that is never withheld. */
static size_t yieldable(const struct disk_cache *cache) {
    size_t loan = cache->lender ? loan_at(cache->lender, budget_used(cache->lender)) : 0;
    return cache->budget.limit - cache->budget.limit / 8 + loan;
}

static size_t capacity_of(const struct disk_cache *cache) {
    size_t most = yieldable(cache), withheld = cache->withheld;
    return cache->budget.limit / 8 + most - MIN(withheld, most);
}

static struct shard *next_shard(struct disk_cache *cache) {
    return &cache->shards[atomic_fetch_add(&cache->next_to_evict, 1) % SHARDS];
}

/* Shards give up a page in turn. The queue is chosen for the whole cache, since shards fill
 * unevenly; if a whole round finds nothing there, the other queue is tried. */
static void make_room(struct disk_cache *cache) {
    size_t fruitless = 0, capacity = capacity_of(cache);
    size_t visits = nowait_is_running() ? LOOP_VISITS : SIZE_MAX;
    bool from_probation = false;
    while (budget_used(&cache->budget) > capacity && fruitless / SHARDS < 2 && visits) {
        if (fruitless == 0) from_probation = cache->probation_bytes > capacity / PROBATION_SHARE;
        if (fruitless == SHARDS) from_probation = !from_probation;
        struct shard *shard = next_shard(cache);
        LOCK_SCOPE(&shard->lock);
        bool evicted =
            evict_from(shard, from_probation ? &shard->probation : &shard->proven, &visits);
        fruitless = evicted ? 0 : fruitless + 1;
    }
}

/* Evicts the shard's next proven page if its last use was before that time. */
static bool evict_if_idle(struct shard *shard, uint32_t since) {
    LOCK_SCOPE(&shard->lock);
    struct page *page = LIST_PEEK(&shard->proven, struct page, in_queue);
    if (!page) return false;
    if ((int32_t)(page->used_at - since) < 0 && !is_pinned(page)) {
        discard(shard, page);
        shard->evictions++;
        return true;
    }
    dequeue(shard, page);
    enqueue(shard, page);
    return false;
}

static struct ghost ghost_at(struct disk_cache *cache, struct page_key key) {
    struct shard *shard = &cache->shards[shard_of(key)];
    LOCK_SCOPE(&shard->lock);
    return *ghost_slot(shard, key);
}

/* For a page that is about to enter. It may evict one in its favour. */
static bool skips_probation(struct disk_cache *cache, const struct page *page) {
    struct ghost ghost = ghost_at(cache, page->key);
    if (ghost.hash != hash_of(page->key)) return false;
    size_t capacity = capacity_of(cache);
    if (budget_used(&cache->budget) + footprint(page) + capacity / PROBATION_SHARE <=
        capacity + cache->probation_bytes)
        return true;
    for (size_t i = 0; i < IDLE_SEARCH; i++)
        if (evict_if_idle(next_shard(cache), ghost.used_at)) return true;
    return false;
}

size_t disk_cache_withhold(struct disk_cache *cache, size_t bytes) {
    size_t most = yieldable(cache);
    bytes = MIN(bytes, most);
    cache->withheld = bytes;
    make_room(cache);
    return bytes;
}

void disk_cache_repay(struct disk_cache *cache) {
    if (cache->lender) make_room(cache);
}

static struct error *load(struct cached_file *file, const struct extent *extent, parse_fn *parse,
                          const void *arg, struct page *page) {
    TRY(cached_file_read(file, extent->offset, page->bytes, page->size));
    memset(page->bytes + page->size, 0, CODEC_PADDING);
    if (checksum(page_bytes(page)) != extent->checksum)
        return error_new(ERR_CORRUPT, "its checksum does not match");
    return parse(arg, page_bytes(page), &page->parsed);
}

static struct page *add_pin(struct page *page) {
    page->used_at = atomic_load_explicit(&page->file->cache->clock, memory_order_relaxed);
    atomic_fetch_add_explicit(&page->pins, 1, memory_order_relaxed);
    return page;
}

/* Pins the page under key. If there is none, loaded becomes it, unless that is NULL too. */
static struct page *pin_or_enter(struct cached_file *file, struct page_key key, bool in_passing,
                                 struct page *loaded) {
    size_t number = shard_of(key);
    struct shard *shard = &file->cache->shards[number];
    LOCK_SCOPE(&shard->lock);
    struct page **at = find(shard, key), *page = *at;
    if (page) {
        page->uses += page->uses < MAX_USES && !in_passing;
        shard->hits++;
    } else if (loaded) {
        page = *at = loaded;
        atomic_fetch_add_explicit(&file->cache->clock, 1, memory_order_relaxed);
        enqueue(shard, page);
        list_push(&file->pages[number], &page->in_file);
        grow_if_crowded(shard);
        budget_charge(&file->cache->budget, footprint(page));
        shard->misses++;
        shard->bytes_read += page->size;
    }
    if (!page) return NULL;
    page->is_wanted |= !in_passing;
    return add_pin(page);
}

/* Takes over a page that has just been loaded, and pins it or one that came first. */
static struct page *enter(struct page *page, bool in_passing) {
    struct cached_file *file = page->file;
    page->on_probation = in_passing || !skips_probation(file->cache, page);
    struct page *pinned = pin_or_enter(file, page->key, in_passing, page);
    if (pinned != page) page_free(page);
    make_room(file->cache);
    return pinned;
}

static struct error *pin(struct cached_file *file, const struct extent *extent, uint64_t role,
                         bool in_passing, parse_fn *parse, const void *arg, struct page **out) {
    struct page_key key = {file->id, extent->offset, role};
    *out = pin_or_enter(file, key, in_passing, NULL);
    if (*out) return NULL;

    struct page *page = xmalloc(sizeof *page + extent->size + CODEC_PADDING);
    *page = (struct page){.key = key, .file = file, .size = extent->size};
    struct error *err = load(file, extent, parse, arg, page);
    if (err)
        page_free(page);
    else
        *out = enter(page, in_passing);
    return error_wrap(err, "could not read the page at byte %llu of %s",
                      (unsigned long long)extent->offset, file->path);
}

struct error *page_pin(struct cached_file *file, const struct extent *extent, uint64_t role,
                       parse_fn *parse, const void *arg, struct page **out) {
    return pin(file, extent, role, false, parse, arg, out);
}

struct error *page_pin_in_passing(struct cached_file *file, const struct extent *extent,
                                  uint64_t role, parse_fn *parse, const void *arg,
                                  struct page **out) {
    return pin(file, extent, role, true, parse, arg, out);
}

struct page *page_find(struct cached_file *file, uint64_t offset, uint64_t role, bool in_passing) {
    return pin_or_enter(file, (struct page_key){file->id, offset, role}, in_passing, NULL);
}

struct page *page_enter(struct cached_file *file, uint64_t offset, uint64_t role, bool in_passing,
                        struct parsed parsed) {
    return enter(NEW(struct page, .parsed = parsed, .key = {file->id, offset, role}, .file = file),
                 in_passing);
}

bool page_is_cached(struct cached_file *file, uint64_t offset, uint64_t role) {
    struct page_key key = {file->id, offset, role};
    struct shard *shard = &file->cache->shards[shard_of(key)];
    LOCK_SCOPE(&shard->lock);
    return *find(shard, key) != NULL;
}

void page_approach(struct cached_file *file, const struct extent *extent, uint64_t role,
                   enum hop hop) {
    struct page_key key = {file->id, extent->offset, role};
    struct shard *shard = &file->cache->shards[shard_of(key)];
    LOCK_SCOPE(&shard->lock);
    struct page **bucket = bucket_of(shard, key);
    if (hop == HOP_BUCKET)
        __builtin_prefetch(bucket);
    else
        prefetch_lines((uintptr_t)*bucket, offsetof(struct page, in_queue));
}

void page_leave_behind(struct page **pinned) {
    struct page *page = *pinned;
    if (!page) return;
    struct shard *shard = &page->file->cache->shards[shard_of(page->key)];
    LOCK_SCOPE(&shard->lock);
    page_unpin(pinned);
    if (!page->is_wanted && !is_pinned(page)) discard(shard, page);
}

void page_unpin(struct page **page) {
    if (*page) atomic_fetch_sub_explicit(&(*page)->pins, 1, memory_order_release);
    *page = NULL;
}

const void *page_parsed(const struct page *page) {
    return page->parsed.data;
}

struct slice page_bytes(const struct page *page) {
    return slice_of(page->bytes, page->size);
}

size_t page_items(const struct page *page) {
    return page->parsed.items;
}

uint64_t page_role(const struct page *page) {
    return page->key.role;
}

/* Bookmarks */

void bookmark_set(struct bookmark *mark, struct page *pinned) {
    LOCK_SCOPE(&pinned->file->cache->shards[shard_of(pinned->key)].lock);
    pinned->mark = mark;
    mark->place = place_of(pinned);
}

void bookmark_prefetch(const struct bookmark *mark) {
    prefetch_lines(mark->place, sizeof(struct page));
}

struct page *bookmark_pin(struct bookmark *mark, struct cached_file *file) {
    uintptr_t place = mark->place;
    if (!place) return NULL;
    struct shard *shard = &file->cache->shards[place % SHARDS];
    LOCK_SCOPE(&shard->lock);
    if (mark->place != place) return NULL;
    shard->hits++;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): see invariant 4. */
    return add_pin((struct page *)(place - place % SHARDS));
}

/* Files */

struct cached_file *cached_file_new(struct disk_cache *cache, const char *path) {
    return NEW(struct cached_file, .cache = cache, .path = xstrdup(path),
               .id = atomic_fetch_add(&cache->next_file_id, 1));
}

void cached_file_free(struct cached_file *file) {
    if (file->is_kept) {
        release_handle(file);
        file->cache->kept_files--;
    }
    struct disk_cache *cache = file->cache;
    for (size_t i = 0; i < SHARDS; i++) {
        LOCK_SCOPE(&cache->shards[i].lock);
        LIST_EACH (page, &file->pages[i], struct page, in_file) {
            CHECK(!is_pinned(page));
            discard(&cache->shards[i], page);
        }
    }
    mutex_lock(&cache->files_lock);
    struct file *handle = take_handle(file);
    mutex_unlock(&cache->files_lock);
    file_close(handle);
    free(file->path);
    free(file);
}
