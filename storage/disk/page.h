/* page.h: the cache as the kinds of rowset see it. Threads: any. */
#pragma once

#include "storage/disk/cache.h"

/* Where a page is, and what it must add up to. */
struct extent {
    uint64_t offset, size, checksum;
};

struct cached_file;
struct page;

struct cached_file *cached_file_new(struct disk_cache *cache,
                                    const char *path); /* Opens nothing. */
void cached_file_free(struct cached_file *file); /* With its pages, none of which may be pinned. */
MUST_USE struct error *cached_file_keep_open(struct cached_file *file); /* See rowset.h. */
/* These two go around the pages. */
MUST_USE struct error *cached_file_size(struct cached_file *file, uint64_t *size);
MUST_USE struct error *cached_file_read(struct cached_file *file, uint64_t offset, void *out,
                                        size_t size);

/* What a page's bytes mean, worked out once and cached with them. */
struct parsed {
    void *data; /* From malloc. The cache frees it, also if parsing fails. */
    size_t size;
    size_t items;                /* For the parser's own use. */
    void (*release)(void *data); /* If not NULL, frees what data points to, just before. */
};

/* The bytes have passed their checksum, are followed by CODEC_PADDING zeros, and outlive out. */
typedef struct error *parse_fn(const void *arg, struct slice page, struct parsed *out);

/* Gives the page, which stays until it is unpinned. A miss reads it and calls parse. Pages are
 * cached by offset and role, so a file that names one page for two ends never gets it parsed for
 * the other. */
MUST_USE struct error *page_pin(struct cached_file *file, const struct extent *extent,
                                uint64_t role, parse_fn *parse, const void *arg, struct page **out);
void page_unpin(struct page **page); /* Sets it to NULL, and lets NULL through. */
/* For a reader that goes through a file once. Its pins earn a page nothing, and a page that it
 * leaves behind, which is an unpin, is freed unless someone else has wanted it. */
MUST_USE struct error *page_pin_in_passing(struct cached_file *file, const struct extent *extent,
                                           uint64_t role, parse_fn *parse, const void *arg,
                                           struct page **out);
void page_leave_behind(struct page **pinned);
/* For a file that its owner reads itself, whose pages have no bytes but what is parsed. The first
 * pins one, or gives NULL. The second takes parsed over and pins it, or one that came first. */
struct page *page_find(struct cached_file *file, uint64_t offset, uint64_t role, bool in_passing);
struct page *page_enter(struct cached_file *file, uint64_t offset, uint64_t role, bool in_passing,
                        struct parsed parsed);
bool page_is_cached(struct cached_file *file, uint64_t offset, uint64_t role); /* Counts no use. */
const void *page_parsed(const struct page *page);
struct slice page_bytes(const struct page *page);
/* Starts loading what a pin will read at that hop of its way, without waiting for it. Take each hop
 * for several pages before the next, and they wait for memory together. */
enum hop { HOP_BUCKET, HOP_PAGE, HOP_COUNT };
void page_approach(struct cached_file *file, const struct extent *extent, uint64_t role,
                   enum hop hop);
size_t page_items(const struct page *page);
uint64_t page_role(const struct page *page);

/* Leads straight to a page for as long as that is cached, and does not keep it there. It must
 * outlive the file's pages, and each of those is only ever put in one. Zero is empty. */
struct bookmark {
    atomic_uintptr_t place;
};

void bookmark_set(struct bookmark *mark, struct page *pinned);
/* Pins its page in passing, or gives NULL. */
struct page *bookmark_pin(struct bookmark *mark, struct cached_file *file);
void bookmark_prefetch(const struct bookmark *mark); /* Starts loading what that will need. */
