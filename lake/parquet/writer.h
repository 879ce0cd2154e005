/* writer.h: writes batches as one Parquet file. The same calls give the same bytes.
 * Threads: one at a time. Calls that return errors block if the sink does. */
#pragma once

#include "lake/parquet/field.h"
#include "lake/parquet/io.h"
#include "model/batch.h"

struct parquet_property {
    const char *key;
    struct slice value;
};

/* Zero is a good default for each. */
enum { PARQUET_GROUP_ROWS = 128 * 1024 };

struct parquet_options {
    /* About the most that the writer holds, besides 3 MiB, a few rows, and a footer of 50 to 200
     * bytes for each field of each row group. A row group is ended early to keep within it. 0: 32
     * MiB. */
    size_t memory_bytes;
    size_t group_rows;   /* The most in a row group. 0: PARQUET_GROUP_ROWS. */
    bool fixed_decimals; /* All as fixed arrays, as Hudi has them, and not only those over 18
                            digits. */
    /* Allows the delta encodings, which make sorted keys far cheaper. Hudi's readers all take them,
     * but Iceberg's vectorized one does not. */
    bool delta_encodings;
    const struct parquet_property *properties; /* For the footer. */
    size_t property_count;
};

struct parquet_summary {
    uint64_t rows, bytes;
    const struct parquet_statistics *fields; /* In the writer's order. */
    const uint64_t *group_offsets;           /* Where each row group starts. */
    size_t group_count;
};

struct parquet_writer;

/* Copies fields, of which there is at least one, and options, which may be NULL. */
struct parquet_writer *parquet_writer_new(const struct parquet_field *fields, size_t field_count,
                                          const struct parquet_options *options,
                                          struct parquet_sink sink);
void parquet_writer_free(struct parquet_writer *writer); /* At any time. Lets NULL through. */

/* Appends count rows of batch, from first on. It has a vector for each field, and any further ones
 * are ignored. A vector may be nullable only if its field is. One that holds a single cell stands
 * for that cell in every row, at next to no cost. Text must be UTF-8, and no cell may pass
 * 1 MiB. A decimal with more digits than its field can store is ERR_INVALID, here or in a later
 * call. After an error, the writer can only be freed. */
MUST_USE struct error *parquet_write(struct parquet_writer *writer, const struct batch *batch,
                                     size_t first, size_t count);
uint64_t parquet_writer_rows(const struct parquet_writer *writer);
/* About the size that the file would have if it were finished now. */
uint64_t parquet_writer_bytes(const struct parquet_writer *writer);
/* Writes what is left, and the footer. The summary is good until the writer is freed. */
MUST_USE struct error *parquet_finish(struct parquet_writer *writer, struct parquet_summary *out);
