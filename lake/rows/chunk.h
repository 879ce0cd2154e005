/* chunk.h: an export's changes, as many at a time as memory allows.
 *
 *     struct chunk chunk CLEANUP(chunk_release);
 *     chunk_init(&chunk, task, rows);
 *     while (chunk.has_next) {
 *         TRY(chunk_next(&chunk));
 *         ...
 *
 * Threads: one at a time. */
#pragma once

#include "lake/rows/layout.h"
#include "lake/task.h"

struct chunk {
    struct batch rows;  /* The table's columns; and unless the task's `since` is 0, deleted. */
    struct vector keys; /* Theirs, encoded. They ascend, also from one chunk to the next. */
    bool has_next;

    const struct lake_task *task;
    struct row_source *source;
};

/* Borrows both. A chunk holds about a quarter of the task's memory. */
void chunk_init(struct chunk *chunk, const struct lake_task *task, struct row_source *source);
/* Blocks. Replaces the rows. Only the last chunk may have none. */
MUST_USE struct error *chunk_next(struct chunk *chunk);
void chunk_release(struct chunk *chunk);
