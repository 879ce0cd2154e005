/* infer.h: a new table for a file. Each column gets the narrowest of BOOLEAN, BIGINT, DOUBLE,
 * DECIMAL, DATE, TIMESTAMP and STRING that loses nothing of any value seen. */
#pragma once

#include "tools/load/input.h"
#include "tools/sql/ddl.h"

/* Reads all of a file, or a pipe's sample, and fills the table's schema and partitioning. A column
 * whose values have two readings is an error, as are text that is not UTF-8, a rounded key, and a
 * bad line unless those are skipped. Appends a line to notes for each column that may surprise. */
MUST_USE struct error *infer_table(struct input *input, const char *const *keys, size_t key_count,
                                   bool skip_bad_lines, struct table_def *table,
                                   struct buffer *notes);
