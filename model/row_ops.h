/* row_ops.h: row operations in the form that Kudu's clients send and that the log keeps.
 *
 *     record:  type (u8) | set bitmap | null bitmap, if any column is nullable | cells
 *
 * Only cells that are set and not null are present. A string's cell is a u64 offset and a u64 size
 * into the indirect bytes. The records are laid out by the schema that travels with them. In
 * memory, a row is an array with one struct cell for each column. */
#pragma once

#include "model/schema.h"

enum op_type {
    OP_INSERT = 1,
    OP_UPDATE = 2,
    OP_DELETE = 3,
    OP_SPLIT_ROW = 4,
    OP_UPSERT = 5,
    OP_LOWER_BOUND = 6,
    OP_UPPER_BOUND = 7,
    OP_EXCLUSIVE_LOWER_BOUND = 8,
    OP_INCLUSIVE_UPPER_BOUND = 9,
    OP_INSERT_IGNORE = 10,
    OP_UPDATE_IGNORE = 11,
    OP_DELETE_IGNORE = 12,
    OP_UPSERT_IGNORE = 13,
    OP_TYPE_LIMIT,
};

/* The operation without its IGNORE. */
enum op_type op_plain(enum op_type type);
bool op_is_write(enum op_type type);

enum { ROW_OPS_MAX_ROWS = 1000000 }; /* Each may have an error, which the reply must hold. */

struct row_ops {
    struct slice rows, indirect;
};

/* Writing. Zero is an empty writer. */

struct row_writer {
    struct buffer rows, indirect;
};

void row_writer_add(struct row_writer *writer, const struct schema *schema, enum op_type type,
                    const struct cell *row);
struct row_ops row_writer_ops(const struct row_writer *writer);
void row_writer_release(struct row_writer *writer);

/* Reading. A cursor takes records laid out by one schema and gives rows of another, the table's. */

struct row_cursor {
    struct reader in;
    struct slice indirect;
    const struct schema *layout, *table;
    struct row_field *fields;
    size_t index; /* How many rows have been read. */
};

/* Borrows all three. Matches columns as schema_match does. One that does not match, or a missing
 * column that needs a value is ERR_MISMATCH. Release the cursor either way. */
MUST_USE struct error *row_cursor_open(struct row_cursor *cursor, const struct schema *layout,
                                       const struct schema *table, struct row_ops ops);
/* Fills row, one cell for each of the table's columns. A BOOL comes out as 0 or 1. A truncated
 * record, unknown type or bad offset is ERR_INVALID, and ends the cursor's use. */
MUST_USE struct error *row_cursor_next(struct row_cursor *cursor, enum op_type *type,
                                       struct cell *row);
/* Cells keep the layout's width, also where the table's column has been widened from it. */
bool row_cursor_gives_narrow_cells(const struct row_cursor *cursor);
void row_cursor_release(struct row_cursor *cursor);

static inline bool row_cursor_done(const struct row_cursor *cursor) {
    return cursor->in.rest.size == 0;
}

/* The memory that rows take once stored is at most about count * row_weight + string_bytes. Their
 * own size does not tell: they may share their strings, and unset columns take room too. */
struct row_tally {
    uint64_t count, string_bytes;
};

/* Fails as a cursor does, and for too many rows. */
MUST_USE struct error *row_ops_tally(const struct schema *layout, struct row_ops ops,
                                     struct row_tally *out);
uint64_t row_weight(const struct schema *table);

/* Why one row of a write failed. The numbers are stored in retry records. */
enum row_fault {
    ROW_OK = 0,
    ROW_DUPLICATE = 1,
    ROW_NOT_FOUND = 2,
    ROW_WRONG_PARTITION = 3,
    ROW_MISSING_VALUE = 4, /* A key column, or a column that an insert needs, is unset. */
    ROW_NULL_VALUE = 5,
    ROW_CELL_TOO_BIG = 6,
    ROW_KEY_TOO_BIG = 7,
    ROW_NOTHING_TO_UPDATE = 8,
    ROW_DELETE_SETS_VALUE = 9,
    ROW_IMMUTABLE = 10, /* Only a tablet says so, since an alter may have lifted the ban. */
    ROW_NOT_BLIND = 11, /* In a blind transaction, its outcome would depend on the row. */
    ROW_FAULT_LIMIT,
};

enum { ROW_COLUMN_GONE = UINT16_MAX }; /* In place of the index of a column that was dropped. */

struct row_error {
    uint32_t row;    /* Its index in the request. */
    uint16_t fault;  /* An enum row_fault. */
    uint16_t column; /* The index of the column at fault, where the fault has one. */
};

/* Checks what a write's row can get wrong by itself, the size of its key last. The result's row
 * is 0. */
struct row_error row_check(const struct schema *table, enum op_type type, const struct cell *row);
/* ERR_EXISTS, ERR_NOT_FOUND, ERR_IMMUTABLE or ERR_INVALID, with words that name the column. */
MUST_USE struct error *row_error_explain(const struct schema *table, struct row_error error);
