/* format.h: the layout of a DiskRowSet's file, and what an open one holds. Private to this folder.
 *
 *     file          header | pages, in the order that they filled | footer | trailer
 *     header        "PUKUROWS" | format version (u32)
 *     trailer       footer size (u32) | checksum of the footer, seeded by the header's (u64)
 *     footer        rows | first key | last key | key index* | key column count
 *                   | column count | columns | extra count | extras
 *     column        id | physical type (u8) | nullable (u8) | longest string | column index*
 *     extra         kind | page*
 *
 *     column index  page count | per page: block count, data page*
 *                   | per block: flags (u8), min, max
 *     data page     see storage/codec/block.h
 *     key index     per block: its first key | per BLOOM_BLOCKS blocks: Bloom page*
 *     Bloom page    see bloom.h
 *
 * An extra is an aid that readers can do without, so they skip the kinds that they do not know, and
 * a new kind needs no new version. Kind 1 is a page of one u64: the bytes of all cells, before they
 * were encoded.
 *
 * Numbers are varints unless marked, and keys and bounds have their size before them. A star is an
 * extent: offset, size, checksum (u64). Header and trailer keep their form in every version.
 *
 * 1. Every byte is under a checksum, and a page's checksum is kept by what points to it. So a page
 *    that is intact but stale, or in the wrong place, is caught too.
 * 2. The footer's size does not grow with the rows. All that does is a page, which the cache may
 *    drop, so idle data costs next to no memory.
 * 3. Encoded keys are not stored, but for one per block. They would repeat the key columns, whose
 *    encodings give any one value at once, so a search compares with those directly (keys.c).
 * 4. Each Bloom filter covers a range of keys. So the writer needs no row count in advance and does
 *    not keep every hash, and writes to recent keys keep only those keys' filters in memory. */
#pragma once

#include "base/vec.h"
#include "storage/codec/block.h"
#include "storage/disk/cursor.h"
#include "storage/disk/page.h"

#define FORMAT_MAGIC "PUKUROWS"

enum {
    FORMAT_VERSION = 1,
    HEADER_SIZE = 12,
    TRAILER_SIZE = 12,
    /* Far above any real one; a damaged size allocates no more. */
    FOOTER_MAX_SIZE = 4 * 1024 * 1024,
    BLOOM_BLOCKS = 16,
    EXTRA_RAW_SIZE = 1,
};

struct stored_column {
    struct disk_column column;
    struct extent index;
    /* The page in which a reader of ranges last stopped, and the block. The latter may be long
     * gone, and is only for prefetching. */
    struct bookmark mark;
    _Atomic(const struct block *) marked_block;
};

struct disk_rowset {
    atomic_size_t sharers; /* Besides the one that opened it. */
    struct cached_file *file;
    uint64_t size;
    uint32_t rows, block_count;
    struct slice first_key, last_key; /* In keys. */
    uint8_t *keys;
    struct extent key_index;
    struct extent header, end; /* The latter is the footer and the trailer. */
    VEC(struct extent) extras;
    struct extent raw_size_page; /* One of those, or zero. */
    uint64_t raw_size;
    size_t key_count, column_count;
    struct stored_column *columns;
    uint16_t *by_id; /* Indexes into columns, in order of id. */
};

struct data_page {
    struct extent extent;
    uint32_t first_block, block_count;
};

/* The parsed indexes. Each is one allocation, and points into its page. */
struct column_index {
    struct data_page *pages;
    uint32_t *page_of; /* By block. */
    struct bounds bounds[];
};

struct key_index {
    struct extent *blooms;
    struct slice first_keys[];
};

/* What a page is read as; see page_pin. A column's data page goes by its first block. */
enum { ROLE_KEY_INDEX, ROLE_BLOOM };
#define COLUMN_INDEX UINT32_MAX

static inline uint64_t role_in_column(const struct disk_cursor *cursor, uint32_t first_block) {
    return (uint64_t)(cursor->column - cursor->rowset->columns + 1) << 32 | first_block;
}

void put_extent(struct buffer *out, struct extent extent);
void put_bounds(struct buffer *out, const struct bounds *bounds);

/* Fills a rowset that has only its file and size. */
MUST_USE struct error *footer_parse(struct slice footer, struct disk_rowset *rowset);
/* These are parse_fns. The first takes the rowset, the second a cursor. */
MUST_USE struct error *key_index_parse(const void *arg, struct slice page, struct parsed *out);
MUST_USE struct error *column_index_parse(const void *arg, struct slice page, struct parsed *out);

const struct stored_column *rowset_find_column(const struct disk_rowset *rowset, uint32_t id);
/* For a new cursor that goes on where an earlier one stopped: it starts in the column's marked
 * page. That spares the way through the index, at each step of which a scan's next batch would wait
 * for memory. */
void cursor_resume(struct disk_cursor *cursor);
MUST_USE struct error *cursor_move(struct disk_cursor *cursor, uint32_t block);

/* The block lasts until the cursor moves to another page. */
static inline struct error *cursor_block(struct disk_cursor *cursor, uint32_t block,
                                         const struct block **out) {
    if (block - cursor->first_block >= cursor->block_count) TRY(cursor_move(cursor, block));
    *out = &cursor->blocks[block - cursor->first_block];
    return NULL;
}
