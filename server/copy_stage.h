/* copy_stage.h: the folder that a copy arrives in, which is all that a copy remembers.
 *
 *     .source        sealed: the address that the files came from
 *     .<name>.<tag>  part of a file; the tag stands for its size, checksum and size of pieces
 *     <name>         a whole file
 *
 * Each piece is synced before the next is written, and a file before it gets its name. So a crash
 * or a failed sync puts only a part's last piece in doubt, and that one is written again.
 *
 * Threads: one at a time. All of these block. */
#pragma once

#include "base/env.h"
#include "base/vec.h"

struct staged_file {
    const char *name;
    uint64_t size, checksum;
    uint64_t present; /* How much of it need not be fetched. */
};

struct stage {
    struct env *env;
    const char *folder;
    uint64_t spare_bytes; /* Of its disk, which the files must leave free. */
    struct address source;
    size_t piece_bytes;
    struct staged_file *files;
    size_t file_count;
};

/* The checksum that a file ends in, if it has that size. */
MUST_USE bool copy_file_checksum(struct env *env, const char *path, uint64_t size, uint64_t *out);

/* How many bytes an earlier copy left. If any, this also sets the source. */
uint64_t stage_recall(struct stage *stage);
/* Makes the folder, clears it of all that is not part of the files, and sets what is present.
 * ERR_NO_SPACE if the rest would not fit. */
MUST_USE struct error *stage_make_ready(struct stage *stage);
/* Adds a file's next piece. */
MUST_USE struct error *stage_append(const struct stage *stage, struct staged_file *file,
                                    struct slice piece);
