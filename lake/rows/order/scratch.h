/* scratch.h: temporary files of rows, which are written once and read once. They are in the lake,
 * since that is the one place which every runner of a task has. Threads: one at a time. */
#pragma once

#include "lake/rows/input.h"

/* Set the first three, and leave the rest zero. */
struct scratch_space {
    struct workshop *workshop;
    const char *prefix;
    size_t block_bytes; /* The size of the batches that are read back. */
    size_t file_count;
    struct buffer plain, packed;
};

void scratch_space_release(struct scratch_space *space);

/* Blocks. Drains source, whose batches are like model, into a file. The input gives the same rows,
 * and removes the file when it ends. The caller frees it. */
MUST_USE struct error *scratch_spill(struct scratch_space *space, struct row_source *source,
                                     const struct batch *model, struct row_input **out);
