#include "tools/control_shell/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/command.h"

enum { OPEN_FOLDERS = 16 };

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
                        struct FTW *place UNUSED) {
    if (remove(path) != 0) print_note("could not remove %s: %m", path);
    return 0;
}

static void remove_folders(const char *path, const char *parent) {
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    rmdir(parent);
}

/* It keeps standard error open, for whose end the harness waits. */
static NORETURN void become_helper(const int pipe_ends[2], const char *path, const char *parent) {
    setsid(); /* Out of reach of what is sent to the whole process group. */
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    close(pipe_ends[1]);
    char byte;
    while (read(pipe_ends[0], &byte, 1) < 0 && errno == EINTR) {
    }
    remove_folders(path, parent);
    _exit(EXIT_SUCCESS);
}

static struct error *start_helper(struct scratch *scratch, const char *parent) {
    int ends[2];
    if (pipe(ends) != 0) return error_from_errno(errno, "could not make a pipe");
    scratch->helper = fork();
    if (scratch->helper == 0) become_helper(ends, scratch->path, parent);
    struct error *err =
        scratch->helper < 0 ? error_from_errno(errno, "could not start a process") : NULL;
    close(ends[0]);
    if (err) close(ends[1]);
    scratch->lifeline = ends[1];
    return err;
}

static struct error *make_folder(struct scratch *scratch, const char *parent) {
    if ((mkdir(parent, 0777) != 0 && errno != EEXIST) || !mkdtemp(scratch->path))
        return error_from_errno(errno, "could not make a folder in %s", parent);
    struct error *err = start_helper(scratch, parent);
    if (err) remove_folders(scratch->path, parent);
    return err;
}

struct error *scratch_open(struct scratch *scratch, const char *parent) {
    *scratch = (struct scratch){.path = xformat("%s/puku-XXXXXX", parent)};
    /* No signal comes between the folder and its helper, which keeps them blocked for good. */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    struct error *err = make_folder(scratch, parent);
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (err) free(scratch->path);
    return err;
}

void scratch_close(struct scratch *scratch) {
    close(scratch->lifeline);
    while (waitpid(scratch->helper, NULL, 0) < 0 && errno == EINTR) {
    }
    free(scratch->path);
}
