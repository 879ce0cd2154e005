/* rowset.h: a DiskRowSet, one immutable file of rows in key order. Rows are numbered from 0, and
 * block b is the rows from b * BLOCK_ROWS on, in every column. A key may occur several times.
 *
 * Whatever is read has passed a checksum: damage is ERR_CORRUPT, never a wrong answer. cursor.h
 * reads columns, writer.h makes files, and format.h has the layout.
 *
 * Threads: any number at once, from jobs, since calls that can fail may block on the disk. */
#pragma once

#include "model/batch.h"
#include "storage/codec/selection.h"
#include "storage/disk/cache.h"

#define DISK_NO_ROW UINT32_MAX

struct disk_column {
    uint32_t id; /* Any number, distinct within the file. */
    enum physical physical;
    bool nullable;
    uint32_t longest; /* Of its strings, in bytes. A writer works it out. */
};

struct disk_rowset;

/* Reads the footer, which is all that an open rowset holds. Copies path; the file must stay there
 * until the close. A newer format is ERR_UNSUPPORTED. */
MUST_USE struct error *disk_rowset_open(struct disk_cache *cache, const char *path,
                                        struct disk_rowset **out);
/* Makes it readable until the close, even once its file is removed. One thread at a time. When as
 * many files are kept as the cache may have open, this is ERR_BUSY. */
MUST_USE struct error *disk_rowset_keep_open(struct disk_rowset *rowset);
/* It then takes one more close to end it. */
struct disk_rowset *disk_rowset_share(struct disk_rowset *rowset);
/* Drops its pages and its open file from the cache. Close cursors first. Lets NULL through. */
void disk_rowset_close(struct disk_rowset *rowset);

/* Pointers in these results last until the close. */
uint32_t disk_rowset_rows(const struct disk_rowset *rowset); /* At least 1. */
uint64_t disk_rowset_size(const struct disk_rowset *rowset); /* Of the file, in bytes. */
/* Of its cells before encoding: each string's length, and each other cell's width, NULL or not. It
 * is 0 for a file from before this was recorded. */
uint64_t disk_rowset_raw_size(const struct disk_rowset *rowset);
struct slice disk_rowset_first_key(const struct disk_rowset *rowset);
struct slice disk_rowset_last_key(const struct disk_rowset *rowset);
/* NULL if the file has no such column. */
const struct disk_column *disk_rowset_column(const struct disk_rowset *rowset, uint32_t id);
/* The columns in the order written; NULL past the last. */
const struct disk_column *disk_rowset_column_at(const struct disk_rowset *rowset, size_t index);
/* The bytes of a column's values; 0 if the file has no such column. */
MUST_USE struct error *disk_rowset_column_size(struct disk_rowset *rowset, uint32_t id,
                                               uint64_t *bytes);

/* Sets rows[i] to the last row that has keys[i], or to DISK_NO_ROW. The keys are encoded, and
 * ascend; they may repeat. Those outside the file's range cost next to nothing. */
MUST_USE struct error *disk_rowset_find(struct disk_rowset *rowset, const struct slice *keys,
                                        size_t count, uint32_t *rows);
/* The first row whose key is not below key, which may be any bytes; the row count if none is. */
MUST_USE struct error *disk_rowset_lower_bound(struct disk_rowset *rowset, struct slice key,
                                               uint32_t *row);
/* Appends the encoded keys of some rows of a block to out: PHYS_BYTES, not nullable. */
MUST_USE struct error *disk_rowset_read_keys(struct disk_rowset *rowset, uint32_t block,
                                             const struct picks *picks, struct vector *out);
/* The same for each row of the key columns. */
void keys_encode(const struct vector *columns, size_t key_count, struct vector *out);
