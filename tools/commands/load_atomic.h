/* load_atomic.h: the transaction of `puku load --atomic` or --overwrite, and the guards that keep a
 * wrong file from emptying a table. */
#pragma once

#include "tools/commands/remote.h"

extern const struct flag all_or_none_flag, overwrite_flag, range_flag, allow_empty_flag;

#define ATOMIC_FLAGS &all_or_none_flag, &overwrite_flag, &range_flag, &allow_empty_flag

/* A --range. */
struct replaced_range {
    const char *text;
    struct table_range bounds;
    struct key_range keys;
    bool has_rows;
};

/* Zero is an ordinary load. */
struct atomic_load {
    bool is_wanted, overwrites, only_written_ranges, allows_empty;
    VEC(struct replaced_range) ranges;

    puku_transaction *transaction;
    const struct table_def *table;
    struct buffer key; /* The range key of the row that was checked last. */
    bool is_in_doubt;  /* The commit got no answer. */
};

MUST_USE struct error *atomic_load_read_flags(struct atomic_load *load, struct args *args,
                                              puku_op op);
/* Begins the transaction on the open table, which it borrows, and gives the session to write to. */
MUST_USE struct error *atomic_load_begin(struct atomic_load *load, struct args *args,
                                         struct remote *remote, puku_op op, puku_session **out);
/* A row that is outside every --range is ERR_INVALID. Once the session has taken it, count it. */
MUST_USE struct error *atomic_load_check_row(struct atomic_load *load, const struct cell *row);
void atomic_load_count_row(struct atomic_load *load);
/* Commits, unless an overwrite has too few rows to be believed. Waits for as long as a master says
 * that the commit is under way. */
MUST_USE struct error *atomic_load_commit(struct atomic_load *load, uint64_t rows,
                                          uint64_t bad_lines);
/* What a commit has replaced, as the end of a sentence about the rows written. */
const char *atomic_load_effect(const struct atomic_load *load);
void atomic_load_release(struct atomic_load *load); /* Aborts what was not committed. */
