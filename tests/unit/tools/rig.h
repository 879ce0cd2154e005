/* rig.h: what the tests of the text side share. */
#pragma once

#include "base/random.h"
#include "tests/unit/test.h"
#include "tools/sql/ddl.h"
#include "tools/text/output.h"

/* A script is cases, each ended by a line of "====":
 *
 *     # Comments, then one line of command,
 *     then any lines of input
 *     ----
 *     and the expected output
 *
 * With PUKU_REWRITE=1 in the environment, the outputs are written back instead of compared. */
typedef void script_fn(const char *command, const char *input, struct buffer *output);

void script_run(const char *path, script_fn *run);
void put_error(struct buffer *out, struct error *err); /* Consumes err; lets NULL through. */

/* A file in memory that holds bytes, and what such a file holds now. */
int memory_file(struct slice bytes);
void memory_file_read(int fd, struct buffer *out);

/* Reads path as `puku load` does with those flags, and prints the rows and the bad lines. A table
 * with no schema is inferred with --key, and printed first. */
void load_and_print(const char *path, const char *flags, struct table_def *table,
                    enum output_format format, struct buffer *out);

/* Text full of quotes, delimiters, control characters and words for NULL. */
const char *random_text(struct random *random, struct arena *arena);
struct column random_column(struct random *random, bool key);
struct cell random_value(struct random *random, const struct column *column, struct arena *arena);
