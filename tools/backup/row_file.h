/* row_file.h: the Parquet files that hold a backup's rows. Each is made and checked whole in
 * memory, so no byte of one is parsed before its checksum is known to be right.
 *
 * Every value must come back as it was, also one that its type frowns on. So text is stored as
 * bytes, and a decimal with the most digits that its width has. Threads: one at a time. */
#pragma once

#include "lake/parquet/reader.h"
#include "lake/parquet/writer.h"
#include "tools/backup/archive.h"

enum { ROW_FILE_BYTES = 16 * MIB };

/* Names the files of one backup. Threads: any. */
struct file_namer {
    uint64_t backup;
    _Atomic uint64_t issued; /* Serials count from 1. */
};

/* Set the first part, which is borrowed; the rest starts at zero. */
struct row_file_writer {
    const struct archive *archive;
    struct file_namer *namer;
    const struct schema *schema;
    enum file_kind kind;
    size_t file_bytes;           /* A file is ended once it has about so many. */
    struct tablet_image *tablet; /* Gets each file once that is durable. */

    struct parquet_writer *parquet;
    struct buffer bytes;
};

/* The batch starts with the schema's columns. Of deletes, only the key is kept. */
MUST_USE struct error *row_file_write(struct row_file_writer *writer, const struct batch *batch,
                                      size_t first, size_t count);
/* Stores the rows that are left, if there are any. */
MUST_USE struct error *row_file_flush(struct row_file_writer *writer);
void row_file_writer_release(struct row_file_writer *writer);

/* row has a cell for each column, all unset but the key's if it is a delete. It may be changed. */
typedef struct error *stored_row_fn(void *arg, enum file_kind kind, struct cell *row);

/* Gives a file's rows as schema has them, which may be a later one of their table. visit may be
 * NULL. A file that is missing or damaged is ERR_CORRUPT, and is named. */
MUST_USE struct error *row_file_read(const struct archive *archive, const struct stored_file *file,
                                     const struct schema *schema, stored_row_fn *visit, void *arg);
