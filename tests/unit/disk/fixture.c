#include "tests/unit/disk/fixture.h"

#include "base/files.h"
#include "base/uv/env_uv.h"

int fixture_start(void **state) {
    const char *temporary = getenv("TMPDIR");
    struct fixture *fixture = *state = xcalloc(1, sizeof *fixture);
    fixture->folder = xformat("%s/puku-disk-XXXXXX", temporary ? temporary : "/tmp");
    assert_non_null(mkdtemp(fixture->folder));
    fixture->path = xformat("%s/rows", fixture->folder);
    assert_ok(
        env_uv_start(&(struct env_uv_options){.loops = 1, .skip_fsync = true}, &fixture->env));
    return 0;
}

int fixture_stop(void **state) {
    struct fixture *fixture = *state;
    assert_ok(files_remove_dir(fixture->env, fixture->folder));
    env_uv_stop(fixture->env);
    free(fixture->folder);
    free(fixture->path);
    free(fixture);
    return 0;
}

struct vector *table_add(struct table *table, enum physical physical, bool nullable) {
    size_t i = table->column_count++;
    uint32_t id = i % 2 ? UINT32_MAX - (uint32_t)i : (uint32_t)(i / 2 * 3); /* In no order. */
    table->columns[i] = (struct disk_column){id, physical, .nullable = nullable};
    vector_init(&table->vectors[i], physical, nullable);
    return &table->vectors[i];
}

void table_add_even_keys(struct table *table, size_t rows) {
    struct vector *keys = table_add(table, PHYS_I64, false);
    for (uint64_t key = 0; key < 2 * rows; key += 2)
        vector_append(keys, cell_of(slice_of(&key, sizeof key)));
    table->key_count = 1;
}

void table_add_sample(struct table *table, struct random *random, enum physical physical,
                      bool nullable) {
    struct vector *column = table_add(table, physical, nullable);
    for (size_t rows = table->vectors[0].count; column->count < rows;) {
        size_t count = 1 + random_below(random, 4000);
        sample_column(random, random_below(random, SHAPE_COUNT), MIN(count, rows - column->count),
                      column);
    }
}

struct error *table_append(struct table *table, size_t key_count, struct disk_writer *writer) {
    TRY(disk_writer_add_keys(writer, table->vectors));
    for (size_t i = key_count; i < table->column_count; i++)
        TRY(disk_writer_add_column(writer, &table->vectors[i]));
    return NULL;
}

void table_write(const struct table *table, struct env *env, const char *path) {
    struct random random = {table->vectors[0].count};
    struct disk_writer *writer;
    assert_ok(disk_writer_open(env, path, table->columns, table->column_count, table->key_count,
                               &writer));
    for (size_t first = 0, rows = table->vectors[0].count; first < rows;) {
        size_t end = first + random_below(&random, random_one_in(&random, 2) ? 9 : 3000);
        end = MIN(end, rows);
        struct table batch CLEANUP(table_release) = {0};
        for (const struct vector *from = table->vectors; batch.column_count < table->column_count;
             from++) {
            struct vector *to = table_add(&batch, from->physical, from->nullable);
            for (size_t row = first; row < end; row++) vector_append(to, vector_cell(from, row));
        }
        assert_ok(table_append(&batch, table->key_count, writer));
        first = end;
    }
    uint64_t size_so_far = disk_writer_size(writer);
    assert_ok(disk_writer_finish(writer));
    assert_in_range(size_so_far, 1, disk_writer_size(writer));
    disk_writer_close(writer);
}

void table_release(struct table *table) {
    for (size_t i = 0; i < table->column_count; i++) vector_release(&table->vectors[i]);
}

struct opened table_open(const struct table *table, const struct fixture *fixture,
                         size_t cache_bytes) {
    struct disk_cache_options options = {.capacity_bytes = cache_bytes, .max_open_files = 1};
    struct opened opened = {.cache = disk_cache_new(fixture->env, &options)};
    table_write(table, fixture->env, fixture->path);
    assert_ok(disk_rowset_open(opened.cache, fixture->path, &opened.rowset));
    return opened;
}

void opened_close(struct opened *opened) {
    disk_rowset_close(opened->rowset);
    disk_cache_free(opened->cache);
}

struct error *read_and_compare(struct disk_rowset *rowset, const struct table *table,
                               size_t column) {
    const struct vector *wanted = &table->vectors[column];
    struct disk_cursor cursor CLEANUP(disk_cursor_close);
    struct vector got CLEANUP(vector_release);
    vector_init(&got, wanted->physical, wanted->nullable);
    assert_true(disk_cursor_open(&cursor, rowset, table->columns[column].id));
    TRY(read_row_range(&cursor, 0, disk_rowset_rows(rowset), &got));
    assert_vectors_equal(&got, wanted);
    return NULL;
}

struct error *read_row_range(struct disk_cursor *cursor, uint32_t first, uint32_t count,
                             struct vector *out) {
    struct picks picks;
    for (size_t row = first, end = row + count; row < end; row += picks.count) {
        size_t begin = row % BLOCK_ROWS;
        picks_set_range(&picks, begin, MIN(begin + (end - row), BLOCK_ROWS));
        TRY(disk_cursor_read(cursor, (uint32_t)(row / BLOCK_ROWS), &picks, out));
    }
    return NULL;
}
