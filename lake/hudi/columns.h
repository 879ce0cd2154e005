/* columns.h: a table's columns as Hudi's files have them.
 *
 *     | Hudi's five | _puku_commit_ms | the table's, under names that Avro allows |
 *
 * Threads: any. */
#pragma once

#include "lake/parquet/writer.h"

/* Hudi wants a column of the table to order a key's versions by, and so gets the last of these. */
enum hudi_meta {
    HUDI_COMMIT_TIME,
    HUDI_COMMIT_SEQNO,
    HUDI_RECORD_KEY,
    HUDI_PARTITION_PATH,
    HUDI_FILE_NAME,
    HUDI_COMMIT_MS,
    HUDI_META_COUNT
};

struct parquet_field hudi_meta_field(enum hudi_meta meta);

/* A legal Avro name. A character other than an ASCII letter, a digit or "_" becomes "_x" and its
 * code point in hex. A name that then starts with a digit, "_hoodie_" or "_puku_" gets a "_" before
 * it. */
const char *hudi_mend_name(const char *name, struct arena *arena);
/* The mended name of each column. One that an earlier column has, in any case, gets the first of
 * "_2", "_3" and so on that none has. */
const char **hudi_column_names(const struct schema *schema, struct arena *arena);
/* What readers that ignore case take a mended name for. */
struct slice hudi_fold_name(const char *name, struct arena *arena);

struct hudi_columns {
    const struct parquet_field *fields;
    size_t count;
    const char *file_schema;  /* In Avro's JSON. */
    const char *table_schema; /* The same without Hudi's five, as commits give it. */
};

struct hudi_columns hudi_columns_of(const struct schema *schema, struct arena *arena);
/* For base files and log blocks alike. */
struct parquet_options hudi_parquet_options(const struct hudi_columns *columns,
                                            struct arena *arena);
