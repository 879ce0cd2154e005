/* child.h: a server that runs as a child of this process. The kernel kills it when the thread that
 * started it ends, however that ends. Threads: the main one. */
#pragma once

#include <sys/types.h>

#include "tools/command.h"

/* Assign the first part, which is borrowed. A child may be started again once it has ended. */
struct child {
    const char *program; /* The `puku` command. */
    const char *role;    /* "master" or "tserver" */
    const char *dir, *address, *masters;
    VEC(const char *) flags; /* Its other flags. The child's owner releases this. */

    pid_t pid;  /* 0 unless it runs. */
    int status; /* From waitpid, once it has ended. */
};

/* The child writes to copies of these two descriptors, and reads nothing. */
MUST_USE struct error *child_start(struct child *child, int output, int errors);
void child_signal(const struct child *child, int number); /* Does nothing unless it runs. */
/* Whether it has ended since the last call. */
bool child_reap(struct child *child);
void child_kill(struct child *child); /* With SIGKILL, and waits. */

struct child_end {
    char text[48];
};

/* "was killed by signal 9", "exited with status 1" */
struct child_end child_end(const struct child *child);

/* The file of the running program. The caller frees *out. */
MUST_USE struct error *own_program(char **out);
/* How many masters and tablet servers the leading master takes for live; 0 if none leads soon.
 * The two files are NULL unless the cluster is secure. */
size_t count_live_servers(const char *masters, const char *ca, const char *token_file);
