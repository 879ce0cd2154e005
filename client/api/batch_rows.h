/* batch_rows.h: an Arrow record batch read as rows of a table, with every value as it is.
 * Threads: one at a time. */
#pragma once

#include "client/api/value.h"

struct batch_field {
    const struct ArrowArray *array;
    size_t offset; /* Of the batch's first row in it. */
    size_t stride; /* Of its values; 0 for bits and for strings. */
    const struct column *column;
};

struct batch_rows {
    const struct schema *table;
    size_t count;
    struct batch_field
        *fields; /* One for each of the table's columns; without an array if unset. */
    struct batch_field flag;
    struct cell *row;
};

/* Borrows all three. With flagged, the batch's last column is a boolean that is not the table's. A
 * column that the table lacks, or has with another type, is an error. Release rows either way. */
MUST_USE struct error *batch_rows_open(struct batch_rows *rows, const struct schema *table,
                                       const struct ArrowSchema *schema,
                                       const struct ArrowArray *batch, bool flagged);
/* Fills rows->row, which then borrows from the batch. */
void batch_rows_read(struct batch_rows *rows, size_t index);
bool batch_rows_flag(const struct batch_rows *rows, size_t index);
void batch_rows_release(struct batch_rows *rows);
