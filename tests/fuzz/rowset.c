/* rowset.c: a DiskRowSet's file. If it opens, its columns are read, gathered and filtered, and its
 * keys are read and searched for. */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/disk/fixture.h"

#define PATH "/rows"

enum { MAX_BLOCKS = 4, MAX_SEED_BYTES = 8 * 1024 };

void fuzz_seeds(seed_list *seeds) {
    struct sandbox sandbox CLEANUP(sandbox_free) = sandbox_new();
    struct random random = {1};
    for (size_t i = 0; i < (size_t)2 * PHYS_COUNT * SHAPE_COUNT; i++) {
        struct table table CLEANUP(table_release) = {0};
        size_t rows = i % 2 ? 40 : BLOCK_ROWS + 40;
        table_add_even_keys(&table, rows);
        bool in_key = random_one_in(&random, 4);
        enum physical physical = i / 2 % PHYS_COUNT;
        sample_column(&random, i / 2 / PHYS_COUNT, rows,
                      table_add(&table, physical, !in_key && random_one_in(&random, 2)));
        table.key_count += in_key && physical != PHYS_F32 && physical != PHYS_F64;
        if (vector_size(&table.vectors[1]) > 64 * KIB) continue;
        table_write(&table, sandbox.env, PATH);
        struct buffer seed = {0};
        sandbox_read(&sandbox, PATH, &seed);
        if (seed.size <= MAX_SEED_BYTES)
            VEC_PUSH(seeds, seed);
        else
            buffer_release(&seed);
    }
}

static size_t rows_in(const struct disk_rowset *rowset, uint32_t block) {
    return MIN(disk_rowset_rows(rowset) - (size_t)block * BLOCK_ROWS, (size_t)BLOCK_ROWS);
}

static uint32_t blocks_to_read(const struct disk_rowset *rowset) {
    return MIN((disk_rowset_rows(rowset) - 1) / BLOCK_ROWS + 1, (uint32_t)MAX_BLOCKS);
}

static struct error *read_block(struct disk_cursor *cursor, const struct disk_column *column,
                                uint32_t block) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct random random = {block};
    struct vector values CLEANUP(vector_release);
    vector_init(&values, column->physical, column->nullable);
    size_t rows = rows_in(cursor->rowset, block);
    struct picks picks;
    picks_set_range(&picks, 0, rows);
    TRY(disk_cursor_read(cursor, block, &picks, &values));
    uint32_t ends[] = {block * BLOCK_ROWS, block * BLOCK_ROWS + (uint32_t)rows - 1};
    TRY(disk_cursor_gather(cursor, ends, COUNT_OF(ends), &values));
    for (int i = 0; i < 3; i++) {
        struct predicate predicate = sample_predicate(&random, &values, &arena);
        struct filter filter;
        filter_init(&filter, &predicate, column->physical);
        struct selection selection;
        selection_set_range(&selection, 0, rows);
        TRY(disk_cursor_filter(cursor, block, &filter, &selection));
        selection_to_picks(&selection, &picks);
        TRY(disk_cursor_read(cursor, block, &picks, &values));
    }
    return NULL;
}

static struct error *search_block(struct disk_rowset *rowset, uint32_t block) {
    struct vector keys CLEANUP(vector_release);
    vector_init(&keys, PHYS_BYTES, false);
    struct picks picks;
    picks_set_range(&picks, 0, rows_in(rowset, block));
    TRY(disk_rowset_read_keys(rowset, block, &picks, &keys));
    for (size_t i = 0; i < keys.count; i += 1 + keys.count / 3) {
        struct slice key = cell_value(vector_cell(&keys, i));
        uint32_t row = 0;
        TRY(disk_rowset_find(rowset, &key, 1, &row));
        CHECK(row == DISK_NO_ROW || row < disk_rowset_rows(rowset));
        TRY(disk_rowset_lower_bound(rowset, key, &row));
        CHECK(row <= disk_rowset_rows(rowset));
    }
    return NULL;
}

static struct error *read_all(struct disk_rowset *rowset) {
    const struct disk_column *column;
    for (size_t i = 0; (column = disk_rowset_column_at(rowset, i)); i++) {
        struct disk_cursor cursor CLEANUP(disk_cursor_close);
        CHECK(disk_cursor_open(&cursor, rowset, column->id));
        for (uint32_t block = 0; block < blocks_to_read(rowset); block++)
            TRY(read_block(&cursor, column, block));
    }
    for (uint32_t block = 0; block < blocks_to_read(rowset); block++)
        TRY(search_block(rowset, block));
    return NULL;
}

bool fuzz_one(struct slice input) {
    struct sandbox sandbox CLEANUP(sandbox_free) = sandbox_new();
    sandbox_write(&sandbox, PATH, input);
    struct disk_cache *cache = disk_cache_new(
        sandbox.env, &(struct disk_cache_options){.capacity_bytes = MIB, .max_open_files = 1});
    struct disk_rowset *rowset = NULL;
    bool accepted = succeeds(disk_rowset_open(cache, PATH, &rowset)) && succeeds(read_all(rowset));
    disk_rowset_close(rowset);
    disk_cache_free(cache);
    return accepted;
}
