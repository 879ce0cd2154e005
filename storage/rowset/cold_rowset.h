/* cold_rowset.h: a rowset whose cells are in a file elsewhere. Storage knows how many rows it has
 * and between which keys, and keeps its deaths. Whoever made the store implements the rest of
 * rowset.h, with these promises:
 *
 *   1. Rows are numbered in key order, and no key repeats. Spans are those of a file: ranges that
 *      start at a multiple of 64 and lie within one block of BLOCK_ROWS.
 *   2. Every row was born at 0, before all history. So a walk with `since` needs only the blocks
 *      that deaths_find_block names, and reads nothing if there are none.
 *   3. A read that fails, for whatever reason, is ERR_UNAVAILABLE. Other codes would be taken for
 *      damage to this server's disk. On a loop it turns back (base/nowait.h).
 *
 * Threads: as in rowset.h. */
#pragma once

#include "storage/rowset/rowset.h"

#define COLD_FILE_MAX_ROWS INT32_MAX

/* What the log and the manifest say of such a file. It borrows all that it points to. */
struct cold_file {
    struct slice place; /* Where and how to read it. Storage does not look inside. */
    uint64_t rows, bytes;
    struct slice first_key, last_key; /* Encoded. */
    struct slice longest;             /* Set by storage: (column id, longest string) as varints. */
};

/*     place (sized) | rows | bytes | first key (sized) | last key (sized) | longest (sized) */
void cold_file_encode(const struct cold_file *file, struct buffer *out);
/* Points into the reader's bytes. A file of no rows, or too many, is an overrun. */
struct cold_file cold_file_decode(struct reader *in);

/* Reads that may run at once, on any threads. It is the start of their owner's struct. */
struct cold_errands;
typedef struct error *cold_errand_fn(struct cold_errands *errands, size_t index);

struct cold_errands {
    atomic_size_t refs;
    size_t count;
    cold_errand_fn *run;
    void (*free)(struct cold_errands *errands);
};

/* What all the cold rowsets of a store share. */
struct cold_crew {
    /* As cold_errands_run. If it is NULL, they run in turn. */
    struct error *(*run)(struct cold_crew *crew, struct cold_errands *errands);
    uint64_t rows_per_read; /* To read one cell is to fetch those of about so many rows. */
    uint64_t cached_bytes;  /* So much of what has just been fetched is sure to stay. */
};

/* Blocks until each has run, or one has failed. After a failure others may still be running. */
MUST_USE struct error *cold_errands_run(struct cold_errands *errands, struct cold_crew *crew);
void cold_errands_unref(struct cold_errands *errands);

/* The start of an implementation's own struct. Its ops have the kind ROWSET_COLD. */
struct cold_rowset {
    struct rowset rowset;
    struct cold_file file; /* Points into stored. */
    struct buffer stored;
    struct cold_crew *crew;
    uint64_t generation;
    bool has_number; /* These two are the task's. */
    uint64_t number; /* Among the tablet's files. */
};

/* For implementations. The first starts a zeroed rowset with one reference, copies file and borrows
 * crew. The second belongs in the `free` operation, and the other two are operations as they stand.
 */
void cold_rowset_init(struct cold_rowset *self, const struct rowset_ops *ops,
                      const struct cold_file *file, struct cold_crew *crew, struct budget *budget);
void cold_rowset_release(struct cold_rowset *self);
struct error *cold_rowset_births(struct rowset *rowset, const uint32_t *rows, size_t count,
                                 uint64_t *out);
size_t cold_rowset_longest(struct rowset *rowset, const struct column *column);

struct cold_rowset *as_cold_rowset(struct rowset *rowset); /* NULL if it is of another kind. */

/* How a store gets them. */
struct cold_opener {
    /* Does no I/O, and fails only if it cannot make sense of the place. The schema is one that the
     * tablet has had, and tells its key; the rowset may take a reference to it. */
    struct error *(*open)(void *arg, const struct cold_file *file, struct schema *schema,
                          struct budget *budget, struct cold_rowset **out);
    void *arg;
};
