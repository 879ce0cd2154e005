/* fixture.h: a temporary folder, and tables to write into it. */
#pragma once

#include "storage/disk/cursor.h"
#include "storage/disk/writer.h"
#include "tests/unit/codec/samples.h"

struct fixture {
    struct env *env;
    char *folder, *path;
};

int fixture_start(void **state);
int fixture_stop(void **state);

enum { TABLE_MAX_COLUMNS = 24 };

/* Zero is empty. */
struct table {
    size_t key_count, column_count;
    struct disk_column columns[TABLE_MAX_COLUMNS];
    struct vector vectors[TABLE_MAX_COLUMNS];
};

struct vector *table_add(struct table *table, enum physical physical, bool nullable);
/* Makes the key one I64 column of 0, 2, 4 and so on. */
void table_add_even_keys(struct table *table, size_t rows);
/* Adds a column whose shape changes now and then. */
void table_add_sample(struct table *table, struct random *random, enum physical physical,
                      bool nullable);
/* Hands the writer all rows as one run. */
MUST_USE struct error *table_append(struct table *table, size_t key_count,
                                    struct disk_writer *writer);
/* Hands the writer batches of all sizes. */
void table_write(const struct table *table, struct env *env, const char *path);
void table_release(struct table *table);

/* A file with a cache of its own. */
struct opened {
    struct disk_cache *cache;
    struct disk_rowset *rowset;
};

struct opened table_open(const struct table *table, const struct fixture *fixture,
                         size_t cache_bytes);
void opened_close(struct opened *opened);

/* Reads a whole column, and unless that fails, asserts that it is the table's. */
MUST_USE struct error *read_and_compare(struct disk_rowset *rowset, const struct table *table,
                                        size_t column);

/* Appends count rows from first on. */
MUST_USE struct error *read_row_range(struct disk_cursor *cursor, uint32_t first, uint32_t count,
                                      struct vector *out);
