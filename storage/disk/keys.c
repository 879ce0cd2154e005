/* keys.c: searching a file's keys, and rebuilding them from the key columns. The key index names
 * the block, and a binary search there compares single values of the key columns with the matching
 * parts of the encoded key. Most probes are decided by the first column, as two integers. */
#include "base/checksum.h"
#include "storage/codec/fill.h"
#include "storage/disk/bloom.h"
#include "storage/disk/format.h"

struct search {
    struct disk_rowset *rowset;
    struct page *index_page, *bloom_page;
    const struct key_index *index;
    uint32_t bloom_number;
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
    page_unpin(&search->bloom_page);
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
        if (slice_compare(keys[middle], key) < (int)side)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The same in the entered block, from row low on. The first probe is at guess, if there is such a
 * row. Also tells if a row equal to key was met. */
static size_t search_rows(struct search *search, size_t low, size_t guess, struct slice key,
                          enum side side, bool *met_equal) {
    size_t high = search->blocks[0]->count;
    *met_equal = false;
    for (size_t probe = guess < high ? guess : (low + high) / 2; low < high;
         probe = (low + high) / 2) {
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

static struct error *ask_bloom(struct search *search, uint32_t block, struct slice key,
                               bool *may_hold) {
    if (!search->bloom_page || search->bloom_number != block / BLOOM_BLOCKS) {
        page_unpin(&search->bloom_page);
        search->bloom_number = block / BLOOM_BLOCKS;
        TRY(page_pin(search->rowset->file, &search->index->blooms[search->bloom_number], ROLE_BLOOM,
                     parse_bloom, NULL, &search->bloom_page));
    }
    *may_hold = bloom_may_hold(page_bytes(search->bloom_page), checksum(key));
    return NULL;
}

/* The last block that starts at or below key. It is block or a later one, most likely a near one.
 */
static uint32_t advance_block(const struct search *search, uint32_t block, struct slice key) {
    const struct slice *first_keys = search->index->first_keys;
    size_t low = block + 1, count = search->rowset->block_count, step = 1;
    for (; low + step <= count && slice_compare(first_keys[low + step - 1], key) <= 0; step *= 2)
        low += step;
    return (uint32_t)search_keys(first_keys, low, MIN(low + step - 1, count), key, AFTER_EQUAL) - 1;
}

struct error *disk_rowset_find(struct disk_rowset *rowset, const struct slice *keys, size_t count,
                               uint32_t *rows) {
    for (size_t i = 0; i < count; i++) rows[i] = DISK_NO_ROW;
    size_t begin = search_keys(keys, 0, count, rowset->first_key, BEFORE_EQUAL);
    size_t end = search_keys(keys, begin, count, rowset->last_key, AFTER_EQUAL);
    if (begin == end) return NULL;

    struct search search CLEANUP(search_release) = {0};
    TRY(search_start(&search, rowset));
    uint32_t block = 0;
    size_t low = 0; /* No later key is in an earlier row of this block. */
    size_t gap =
        BLOCK_ROWS; /* Between the last two keys' rows. A batch is about as dense throughout. */
    for (size_t i = begin; i < end; i++) {
        uint32_t next = advance_block(&search, block, keys[i]);
        if (next != block) low = 0;
        block = next;
        bool found;
        TRY(ask_bloom(&search, block, keys[i], &found));
        if (!found) continue;
        TRY(enter_block(&search, block));
        size_t after = search_rows(&search, low, low + 2 * gap, keys[i], AFTER_EQUAL, &found);
        gap = MAX(after - found - low, 1);
        low = after - found;
        if (found) rows[i] = block * BLOCK_ROWS + (uint32_t)low;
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
    *row = (uint32_t)(block * BLOCK_ROWS +
                      search_rows(&search, 0, BLOCK_ROWS, key, BEFORE_EQUAL, &unused));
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
        value = __builtin_bswap64(value << (64 - 8 * width)) ^ 0x80;
        memcpy(to, &value, width);
    }
}

static void encode_integer_keys(const struct vector *columns, size_t key_count, size_t key_size,
                                uint32_t *ends, struct buffer *bytes) {
    size_t rows = columns[0].count;
    for (size_t row = 0; row < rows; row++)
        ends[row] = (uint32_t)(bytes->size + (row + 1) * key_size);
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
        err = disk_cursor_read(&cursor, block, picks, &columns[i]);
        disk_cursor_close(&cursor);
    }
    if (!err) keys_encode(columns, rowset->key_count, out);
    for (size_t i = 0; i < rowset->key_count; i++) vector_release(&columns[i]);
    return err;
}
