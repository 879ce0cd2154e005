/* records.h: makes a task's rows into Hudi's records, by putting the meta columns before them.
 * Only the record key costs anything for each row of an export: the others are constants.
 * Threads: one at a time. */
#pragma once

#include "lake/hudi/columns.h"
#include "lake/rows/layout.h"
#include "lake/task.h"

struct hudi_records {
    const struct lake_task *task;
    struct hudi_columns columns;
    struct parquet_options options;
    /* In a service, rows bring the meta columns that tell of their export, since incremental
     * queries go by those. */
    struct row_layout layout;

    struct vector meta[HUDI_META_COUNT], keys;
    struct batch dressed;
    struct arena arena;
};

void hudi_records_init(struct hudi_records *records, const struct lake_task *task);
void hudi_records_release(struct hudi_records *records);

/* The rows have the layout. The result has the columns, borrows from rows, and is good until the
 * next call. */
const struct batch *hudi_records_dress(struct hudi_records *records, const struct batch *rows,
                                       const char *file_name);

/* A record key is the encoded key in hex. Both append; the second is false for other text. */
void hudi_record_key_encode(struct slice key, struct buffer *out);
MUST_USE bool hudi_record_key_decode(struct slice text, struct buffer *out);
