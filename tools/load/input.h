/* input.h: a CSV or JSON Lines file as a stream of records under named columns.
 *
 * A load reads the sample first, to learn how the file spells its numbers and dates, and then goes
 * back and reads everything. infer.h and mapping.h make those first passes. */
#pragma once

#include "base/map.h"
#include "model/text/spelling.h"
#include "tools/load/csv.h"
#include "tools/load/source.h"

enum input_format { INPUT_DETECT, INPUT_CSV, INPUT_JSONL };

/* Zero asks for the defaults. */
struct input_options {
    enum input_format format;
    const char *encoding;
    uint8_t delimiter;
    uint64_t header_line;
    const char *const *names; /* The columns of a CSV file that has no header. */
    size_t name_count;
    const char *const *nulls; /* In place of the usual words for NULL. */
    size_t null_count;
    struct spelling spelling;
    bool skip_unknown; /* Leave out the columns that the table lacks. */
};

struct input_column {
    const char *name; /* May be empty. */
    uint32_t index;
    struct spelling spelling;
};

struct input {
    struct input_options options;
    struct source source;
    enum input_format format;
    struct csv_layout layout;
    VEC(struct input_column *) columns; /* JSON Lines adds to them as new keys appear. */
    struct record record;
    uint64_t line; /* Where the record starts. */
    uint64_t repeated_headers;

    uint64_t next_line;
    struct slice header; /* Its text, without the line ending. */
    size_t header_size, header_lines, named_count;
    bool quotes_all; /* The header has quotes that it does not need. */
    struct jsonl *jsonl;
    struct map by_key;
    struct arena arena;
};

/* Opens path, or standard input for "-", and stands at the start of the sample. The keys, at least
 * one, tell a header from a title. Borrows the options' arrays. Close the input either way. */
MUST_USE struct error *input_open(struct input *input, const char *path,
                                  const struct input_options *options, const char *const *keys,
                                  size_t key_count);
void input_close(struct input *input);

/* Fills input->record, passing over blank lines. A malformed record has a fault and is no error. */
MUST_USE struct error *input_next(struct input *input, bool *found);
/* Goes back to the first record. A pipe can do so only while nothing but its sample was read. */
MUST_USE struct error *input_rewind(struct input *input, bool sampling);

/* Where the format favors a point and no column has shown a decimal comma, lets 1.234 be a
 * fraction. One column's values can so raise a doubt about another's, but never settle one. */
void input_assume_point(struct input *input);
/* Whether the format itself says that a point starts a fraction. */
bool input_favors_point(const struct input *input);

/* Whether a field spells NULL. Text has fewer ways to, since any field could be the text itself. */
bool input_is_null(const struct input *input, const struct field *field, bool as_text);

/* These put a place before the cause: "orders.csv:12: " and "column 3 (\"price\"): ". */
MUST_USE struct error *input_at_line(const struct input *input, uint64_t line, struct error *cause);
MUST_USE struct error *input_at_column(const struct input *input, uint32_t column,
                                       struct error *cause);
