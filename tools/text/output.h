/* output.h: records written as they come, in bounded memory.
 *
 *     table   aligned for people. Text is shown with its control characters escaped
 *     csv     RFC 4180 with LF. NULL is an empty field; text that could pass for NULL is quoted
 *     jsonl   one object a line. Decimals, times, BINARY, NaN and the infinities are strings */
#pragma once

#include "model/schema.h"

enum output_format { OUTPUT_TABLE, OUTPUT_CSV, OUTPUT_JSONL };

struct output_options {
    enum output_format format;
    bool escape_formulas; /* In csv, put ' before text that a spreadsheet would run. */
};

struct output;

/* Borrows columns, of which it uses the names, types and scales. */
struct output *output_open(int fd, struct output_options options, const struct column *columns,
                           size_t column_count);
/* An unset cell is written as NULL. After an error, only output_close may follow. */
MUST_USE struct error *output_row(struct output *output, const struct cell *row);
/* Writes what is pending, unless a write has failed, and frees output. Gives back cause, the
 * caller's own error, if there is one. */
MUST_USE struct error *output_close(struct output *output, struct error *cause);

bool csv_needs_quotes(struct slice text); /* To be read back as the same text. */

/* Writes all of bytes. Here and above, a reader that has gone away is ERR_CANCELLED. */
MUST_USE struct error *output_write(int fd, struct slice bytes);
