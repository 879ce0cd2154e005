/* scratch.h: a folder that is removed however this process ends, SIGKILL included.
 *
 * A helper process waits at a pipe whose other end this process and all of its later children
 * hold. When the last of them has gone, nobody can write to the folder any more, and the helper
 * removes it. Threads: the main one, while there is no other. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct scratch {
    char *path;
    pid_t helper;
    int lifeline;
};

/* Makes a new folder inside parent, which is created if missing. In the end parent is removed too,
 * unless it holds something else. */
MUST_USE struct error *scratch_open(struct scratch *scratch, const char *parent);
/* Returns once the folder is gone. Every child must have ended. */
void scratch_close(struct scratch *scratch);
