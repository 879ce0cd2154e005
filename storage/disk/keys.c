/* keys.c: searching a file's keys, and rebuilding them from the key columns. The key index names
 * the block, and a binary search there compares single values of the key columns with the matching
 * parts of the encoded key. Most probes are decided by the first column, as two integers.
 *
 * Scattered keys cost mostly waits for memory. So they go in groups, first all through the Bloom
 * filter and then all to their blocks, and what later ones need is loaded meanwhile. */
#include "base/checksum.h"
#include "storage/codec/fill.h"
#include "storage/disk/bloom.h"
#include "storage/disk/format.h"
#include "storage/key_order.h"

enum { GROUP_KEYS = 256, GUESS_ROWS = 32 };

struct search {
    struct disk_rowset *rowset;
    struct page *index_page;
    const struct key_index *index;
    uint32_t block;              /* That of the last key sifted. */
    struct disk_cursor *cursors; /* One per key column, as are blocks. */
    const struct block **blocks;
    struct buffer part;
};

static struct error *search_start(struct search *search, struct disk_rowset *rowset) {
    search->rowset = rowset;
    TRY(page_pin(rowset->file, &rowset->key_index, ROLE_KEY_INDEX, key_index_parse, rowset,
                 &search->index_page));
    search->index = page_parsed(search->index_page);
    search->blocks = xcalloc(rowset->key_count, sizeof(const struct block *));
    search->cursors = xcalloc(rowset->key_count, sizeof *search->cursors);
    for (size_t i = 0; i < rowset->key_count; i++)
        search->cursors[i] = (struct disk_cursor){.rowset = rowset, .column = &rowset->columns[i]};
    return NULL;
}

static void search_release(struct search *search) {
    for (size_t i = 0; search->cursors && i < search->rowset->key_count; i++)
        disk_cursor_close(&search->cursors[i]);
    page_unpin(&search->index_page);
    buffer_release(&search->part);
    free(search->cursors);
    free(search->blocks);
}

static struct error *enter_block(struct search *search, uint32_t block) {
    for (size_t i = 0; i < search->rowset->key_count; i++)
        TRY(cursor_block(&search->cursors[i], block, &search->blocks[i]));
    return NULL;
}

/* The inverse of key_append, for integers of up to 8 bytes. */
static inline int64_t key_integer(const uint8_t *bytes, size_t width) {
    switch (width) {
    case 1: return (int64_t)bytes[0] - 0x80;
    case 2: return (int16_t)(__builtin_bswap16(load_u16(bytes)) ^ 0x8000);
    case 4: return (int32_t)(__builtin_bswap32(load_u32(bytes)) ^ 0x80000000);
    default: return (int64_t)(__builtin_bswap64(load_u64(bytes)) ^ 0x8000000000000000);
    }
}

/* Orders the key of a row of the entered block against any bytes, as slice_compare would. */
static inline int compare_row(struct search *search, size_t row, struct slice key) {
    size_t key_count = search->rowset->key_count;
    for (size_t i = 0; i < key_count; i++) {
        const struct block *block = search->blocks[i];
        size_t size = physical_width(block->physical);
        int order;
        if (block->physical <= PHYS_I64 && key.size >= size) {
            int64_t stored = integers_get(&block->first, row), wanted = key_integer(key.data, size);
            order = COMPARE(stored, wanted);
        } else {
            struct cell cell = block_cell(block, row, &search->cursors[i].scratch);
            search->part.size = 0;
            key_append(&search->part, block->physical, cell_value(cell), i + 1 == key_count);
            size = search->part.size;
            order =
                slice_compare(buffer_slice(&search->part), slice_of(key.data, MIN(size, key.size)));
        }
        if (order) return order;
        if (size) key = slice_of(key.data + size, key.size - size);
    }
    return key.size ? -1 : 0;
}

/* Where a search ends among equal keys. The values are what a comparison must stay below. */
enum side { BEFORE_EQUAL = 0, AFTER_EQUAL = 1 };

static size_t search_keys(const struct slice *keys, size_t low, size_t high, struct slice key,
                          enum side side) {
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (key_order(keys[middle], key) < (int)side)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Two rows between which a key is expected. They may lie outside the block, or be wrong. */
struct guess {
    size_t above, below;
};

/* The same in the entered block, from row low on. Also tells if a row equal to key was met. */
static size_t search_rows(struct search *search, size_t low, struct guess guess, struct slice key,
                          enum side side, bool *met_equal) {
    size_t high = search->blocks[0]->count;
    *met_equal = false;
    while (low < high) {
        size_t probe = guess.above >= low && guess.above < high ? guess.above : (low + high) / 2;
        guess = (struct guess){guess.below, SIZE_MAX};
        int order = compare_row(search, probe, key);
        *met_equal |= order == 0;
        if (order < (int)side)
            low = probe + 1;
        else
            high = probe;
    }
    return low;
}

static struct error *parse_bloom(const void *arg UNUSED, struct slice page,
                                 struct parsed *out UNUSED) {
    if (page.size > 0 && page.size % BLOOM_BUCKET_SIZE == 0) return NULL;
    return error_new(ERR_CORRUPT, "a Bloom filter is malformed");
}

/* The last block that starts at or below key. It is block or a later one, most likely a near one.
 */
static uint32_t advance_block(const struct search *search, uint32_t block, struct slice key) {
    const struct slice *first_keys = search->index->first_keys;
    size_t low = block + 1, count = search->rowset->block_count, step = 1;
    for (; low + step <= count && key_order(first_keys[low + step - 1], key) <= 0; step *= 2)
        low += step;
    return (uint32_t)search_keys(first_keys, low, MIN(low + step - 1, count), key, AFTER_EQUAL) - 1;
}

/* A key that the file may hold. */
struct candidate {
    uint32_t index, block;
    uint64_t hash;
    size_t row; /* Where it would be in its block if the keys there were evenly spread. */
};

struct candidates {
    struct candidate items[GROUP_KEYS];
    size_t count;
};

/* Takes keys from *next on that one page of the filter answers for, and adds those that pass. */
static struct error *sift(struct search *search, const struct slice *keys, size_t *next, size_t end,
                          struct candidates *out) {
    search->block = advance_block(search, search->block, keys[*next]);
    uint32_t number = search->block / BLOOM_BLOCKS;
    struct page *page CLEANUP(page_unpin) = NULL;
    TRY(page_pin(search->rowset->file, &search->index->blooms[number], ROLE_BLOOM, parse_bloom,
                 NULL, &page));
    struct slice filter = page_bytes(page);
    size_t asked = out->count;
    do {
        uint64_t hash = checksum(keys[*next]);
        __builtin_prefetch(filter.data + bloom_bucket(filter.size, hash));
        out->items[asked++] = (struct candidate){(uint32_t)*next, search->block, hash, 0};
        if (++*next == end) break;
        search->block = advance_block(search, search->block, keys[*next]);
    } while (asked < GROUP_KEYS && search->block / BLOOM_BLOCKS == number);
    for (size_t i = out->count; i < asked; i++) {
        out->items[out->count] = out->items[i];
        out->count += bloom_may_hold(filter, out->items[i].hash);
    }
    return NULL;
}

static size_t interpolate(const struct search *search, uint32_t block, struct slice key) {
    if (block + 1 == search->rowset->block_count) return 0;
    uint64_t first = key_head(search->index->first_keys[block]);
    double width = (double)(key_head(search->index->first_keys[block + 1]) - first) + 1;
    return (size_t)MIN((double)(key_head(key) - first) / width * BLOCK_ROWS, BLOCK_ROWS - 1.0);
}

/* Starts loading the heads of its blocks, or else what those lead to, if their pages are at hand.
 */
static inline void prefetch(const struct search *search, const struct candidate *candidate,
                            bool heads) {
    for (size_t i = 0; i < search->rowset->key_count; i++) {
        const struct disk_cursor *cursor = &search->cursors[i];
        if (candidate->block - cursor->first_block >= cursor->block_count) continue;
        const struct block *block = &cursor->blocks[candidate->block - cursor->first_block];
        if (heads) {
            __builtin_prefetch(block);
            __builtin_prefetch(&block->second);
        } else {
            integers_prefetch(&block->first, MIN(candidate->row, block->count - 1U));
        }
    }
}

static struct error *look_up(struct search *search, const struct slice *keys,
                             struct candidates *candidates, uint32_t *rows) {
    struct candidate *end = candidates->items + candidates->count;
    for (struct candidate *at = candidates->items; at < end; at++)
        at->row = interpolate(search, at->block, keys[at->index]);
    uint32_t block = UINT32_MAX;
    size_t low = 0; /* No later key is in an earlier row of this block. */
    /* Between the last two keys' rows. A batch is about as dense throughout. */
    size_t gap = BLOCK_ROWS;
    for (struct candidate *at = candidates->items; at < end; at++) {
        if (at->block != block) {
            low = 0;
            TRY(enter_block(search, block = at->block));
        }
        if (end - at > 2 && at[2].block != at[1].block) prefetch(search, at + 2, true);
        if (end - at > 1 && gap > GUESS_ROWS) prefetch(search, at + 1, false);
        struct guess guess = {at->row + GUESS_ROWS, at->row - GUESS_ROWS};
        if (gap <= GUESS_ROWS) guess = (struct guess){low + 2 * gap, SIZE_MAX};
        bool found;
        size_t after = search_rows(search, low, guess, keys[at->index], AFTER_EQUAL, &found);
        gap = MAX(after - found - low, 1);
        low = after - found;
        if (found) rows[at->index] = block * BLOCK_ROWS + (uint32_t)low;
    }
    return NULL;
}

struct error *disk_rowset_find(struct disk_rowset *rowset, const struct slice *keys, size_t count,
                               uint32_t *rows) {
    for (size_t i = 0; i < count; i++) rows[i] = DISK_NO_ROW;
    size_t next = search_keys(keys, 0, count, rowset->first_key, BEFORE_EQUAL);
    size_t end = search_keys(keys, next, count, rowset->last_key, AFTER_EQUAL);
    if (next == end) return NULL;

    struct search search CLEANUP(search_release) = {0};
    TRY(search_start(&search, rowset));
    while (next < end) {
        struct candidates candidates;
        candidates.count = 0;
        while (next < end && candidates.count < GROUP_KEYS / 2)
            TRY(sift(&search, keys, &next, end, &candidates));
        TRY(look_up(&search, keys, &candidates, rows));
    }
    return NULL;
}

struct error *disk_rowset_lower_bound(struct disk_rowset *rowset, struct slice key, uint32_t *row) {
    *row = slice_compare(key, rowset->last_key) > 0 ? rowset->rows : 0;
    if (*row || slice_compare(key, rowset->first_key) <= 0) return NULL;

    struct search search CLEANUP(search_release) = {0};
    TRY(search_start(&search, rowset));
    size_t block =
        search_keys(search.index->first_keys, 1, rowset->block_count, key, BEFORE_EQUAL) - 1;
    TRY(enter_block(&search, (uint32_t)block));
    bool unused;
    *row =
        (uint32_t)(block * BLOCK_ROWS + search_rows(&search, 0, (struct guess){SIZE_MAX, SIZE_MAX},
                                                    key, BEFORE_EQUAL, &unused));
    return NULL;
}

/* Rebuilding */

/* key_append for a whole column of integers, into keys that are stride bytes apart. */
static inline void spread_integers(const struct vector *column, size_t width, uint8_t *to,
                                   size_t stride) {
    const uint8_t *from = column->values.data;
    for (size_t row = column->count; row; row--, from += width, to += stride) {
        uint64_t value = 0;
        memcpy(&value, from, width);
        key_store_integer(to, value, width);
    }
}

static void encode_integer_keys(const struct vector *columns, size_t key_count, size_t key_size,
                                uint32_t *ends, struct buffer *bytes) {
    size_t rows = columns[0].count;
    set_even_ends(ends, rows, bytes->size, key_size);
    uint8_t *to = buffer_extend(bytes, rows * key_size);
    for (const struct vector *column = columns; column < columns + key_count; column++) {
        size_t width = physical_width(column->physical);
        switch (width) { /* So that each copy of the loop has a constant width. */
        case 1: spread_integers(column, 1, to, key_size); break;
        case 2: spread_integers(column, 2, to, key_size); break;
        case 4: spread_integers(column, 4, to, key_size); break;
        default: spread_integers(column, 8, to, key_size); break;
        }
        to += width;
    }
}

void keys_encode(const struct vector *columns, size_t key_count, struct vector *out) {
    size_t rows = columns[0].count, key_size = 0;
    bool all_integers = true;
    for (size_t i = 0; i < key_count; i++) {
        all_integers &= columns[i].physical <= PHYS_I64;
        key_size += physical_width(columns[i].physical);
    }
    uint32_t *ends = vector_extend(out, rows);
    if (all_integers) encode_integer_keys(columns, key_count, key_size, ends, &out->bytes);
    for (size_t row = 0; !all_integers && row < rows; row++) {
        for (size_t i = 0; i < key_count; i++)
            key_append(&out->bytes, columns[i].physical, cell_value(vector_cell(&columns[i], row)),
                       i + 1 == key_count);
        ends[row] = (uint32_t)out->bytes.size;
    }
    CHECK(out->bytes.size <= UINT32_MAX);
}

struct error *disk_rowset_read_keys(struct disk_rowset *rowset, uint32_t block,
                                    const struct picks *picks, struct vector *out) {
    if (picks->count == 0) return NULL;
    struct vector *columns AUTO_FREE = xcalloc(rowset->key_count, sizeof *columns);
    struct error *err = NULL;
    for (size_t i = 0; i < rowset->key_count && !err; i++) {
        struct disk_cursor cursor = {.rowset = rowset, .column = &rowset->columns[i]};
        vector_init(&columns[i], cursor.column->column.physical, false);
        cursor_resume(&cursor);
        err = disk_cursor_read(&cursor, block, picks, &columns[i]);
        disk_cursor_close(&cursor);
    }
    if (!err) keys_encode(columns, rowset->key_count, out);
    for (size_t i = 0; i < rowset->key_count; i++) vector_release(&columns[i]);
    return err;
}
