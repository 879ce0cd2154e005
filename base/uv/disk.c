/* Files and folders, by plain blocking system calls. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/uv/process.h"

struct posix_file {
    struct file file;
    int fd;
    bool skip_fsync;
    char *path;
};

static struct posix_file *posix_of(struct file *file) {
    return CONTAINER_OF(file, struct posix_file, file);
}

/* Turns a system call's result into an error, if it is one. */
static struct error *outcome(ssize_t result, const char *verb, const char *path) {
    return result < 0 ? error_from_errno(errno, "could not %s %s", verb, path) : NULL;
}

static struct error *read_at(struct file *file, uint64_t offset, void *out, size_t size) {
    FILE_CALL_SCOPE;
    struct posix_file *self = posix_of(file);
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(self->fd, (char *)out + done, size - done, (off_t)(offset + done));
        if (got < 0 && errno == EINTR) continue;
        TRY(outcome(got, "read", self->path));
        if (got == 0)
            return error_new(ERR_CORRUPT, "%s ends before byte %zu", self->path, offset + size);
        done += (size_t)got;
    }
    return NULL;
}

static struct error *write_at(struct file *file, uint64_t offset, struct slice bytes) {
    FILE_CALL_SCOPE;
    struct posix_file *self = posix_of(file);
    for (size_t done = 0; done < bytes.size;) {
        ssize_t put =
            pwrite(self->fd, bytes.data + done, bytes.size - done, (off_t)(offset + done));
        if (put < 0 && errno == EINTR) continue;
        TRY(outcome(put, "write", self->path));
        done += (size_t)put;
    }
    return NULL;
}

static struct error *sync_file(struct file *file) {
    FILE_CALL_SCOPE;
    struct posix_file *self = posix_of(file);
    return self->skip_fsync ? NULL : outcome(fdatasync(self->fd), "sync", self->path);
}

static struct error *size_of(struct file *file, uint64_t *size) {
    FILE_CALL_SCOPE;
    struct stat status;
    TRY(outcome(fstat(posix_of(file)->fd, &status), "examine", posix_of(file)->path));
    *size = (uint64_t)status.st_size;
    return NULL;
}

static struct error *truncate_file(struct file *file, uint64_t size) {
    FILE_CALL_SCOPE;
    return outcome(ftruncate(posix_of(file)->fd, (off_t)size), "resize", posix_of(file)->path);
}

/* A fallocate that cannot be met may keep all that it could get, so the space is looked at first.
 * That look is all that a file system without fallocate gets. */
static struct error *reserve_file(struct file *file, uint64_t size) {
    FILE_CALL_SCOPE;
    struct posix_file *self = posix_of(file);
    struct stat status;
    struct statvfs disk;
    TRY(outcome(fstat(self->fd, &status), "examine", self->path));
    uint64_t held = (uint64_t)status.st_blocks * S_BLKSIZE;
    if (held >= size) return NULL;
    TRY(outcome(fstatvfs(self->fd, &disk), "examine", self->path));
    if (size - held > (uint64_t)disk.f_bavail * disk.f_frsize)
        return error_from_errno(ENOSPC, "could not reserve space for %s", self->path);
    while (fallocate(self->fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size) != 0 && errno != EOPNOTSUPP)
        if (errno != EINTR) return outcome(-1, "reserve space for", self->path);
    return NULL;
}

static void close_file(struct file *file) {
    FILE_CALL_SCOPE;
    struct posix_file *self = posix_of(file);
    close(self->fd);
    free(self->path);
    free(self);
}

static struct error *open_file(struct env *env, const char *path, enum file_mode mode,
                               struct file **out) {
    FILE_CALL_SCOPE;
    static const struct file_ops ops = {read_at,       write_at,     sync_file, size_of,
                                        truncate_file, reserve_file, close_file};
    static const int flags[] = {
        [FILE_READ] = O_RDONLY,
        [FILE_WRITE] = O_RDWR,
        [FILE_CREATE] = O_RDWR | O_CREAT | O_TRUNC,
        [FILE_SHARE] = O_RDWR | O_CREAT | O_TRUNC,
        [FILE_SECRET] = O_RDWR | O_CREAT | O_TRUNC,
    };
    mode_t rights = mode == FILE_SHARE ? 0666 : mode == FILE_SECRET ? 0600 : 0640;
    int fd = open(path, flags[mode] | O_CLOEXEC, rights);
    TRY(outcome(fd, flags[mode] & O_CREAT ? "create" : "open", path));
    bool skip_fsync = loop_of(env)->process->skip_fsync;
    *out = &NEW(struct posix_file, {.ops = &ops}, fd, skip_fsync, xstrdup(path))->file;
    return NULL;
}

static struct error *rename_path(struct env *env UNUSED, const char *from, const char *to) {
    FILE_CALL_SCOPE;
    return outcome(rename(from, to), "rename", from);
}

static struct error *link_path(struct env *env UNUSED, const char *from, const char *to) {
    FILE_CALL_SCOPE;
    return outcome(link(from, to), "make the hard link", to);
}

static struct error *remove_path(struct env *env UNUSED, const char *path) {
    FILE_CALL_SCOPE;
    return outcome(remove(path), "remove", path);
}

static struct error *make_dir(struct env *env UNUSED, const char *path, bool shared) {
    FILE_CALL_SCOPE;
    return outcome(mkdir(path, shared ? 0777 : 0750), "create the folder", path);
}

static struct error *open_dir(const char *path, int *fd) {
    *fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return outcome(*fd, "open the folder", path);
}

/* A descriptor on the same file system as path, which lasts as long as the process; or -1. */
static int held_beside(struct process *process, const char *path) {
    struct stat wanted, held;
    if (stat(path, &wanted) != 0) return -1;
    for (size_t i = 0;; i++) {
        mutex_lock(&process->lock);
        int fd = i < process->held_dirs.count ? process->held_dirs.items[i] : -1;
        mutex_unlock(&process->lock);
        if (fd < 0 || (fstat(fd, &held) == 0 && held.st_dev == wanted.st_dev)) return fd;
    }
}

/* A rename cannot be taken back, so its sync must not fail for want of a descriptor. The whole
 * file system is then synced, through a folder that is locked. */
static struct error *sync_dir(struct env *env, const char *path) {
    FILE_CALL_SCOPE;
    int fd;
    struct process *process = loop_of(env)->process;
    struct error *err = open_dir(path, &fd);
    int held = error_is(err, ERR_BUSY) ? held_beside(process, path) : -1;
    if (held >= 0) {
        error_free(err);
        return process->skip_fsync ? NULL : outcome(syncfs(held), "sync", path);
    }
    TRY(err);
    err = process->skip_fsync ? NULL : outcome(fsync(fd), "sync", path);
    close(fd);
    return err;
}

static int is_real_name(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int by_bytes(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static struct error *list_dir(struct env *env UNUSED, const char *path, struct arena *arena,
                              struct names *out) {
    FILE_CALL_SCOPE;
    struct dirent **entries;
    int count = scandir(path, &entries, is_real_name, by_bytes);
    TRY(outcome(count, "list", path));
    *out = (struct names){ARENA_NEW(arena, const char *, (size_t)count), (size_t)count};
    for (size_t i = 0; i < out->count; i++) {
        out->items[i] = arena_text(arena, slice_of_text(entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return NULL;
}

static struct error *is_dir(struct env *env UNUSED, const char *path, bool *out) {
    FILE_CALL_SCOPE;
    struct stat status;
    TRY(outcome(lstat(path, &status), "examine", path));
    *out = S_ISDIR(status.st_mode);
    return NULL;
}

static struct error *check_not_held(struct process *process, int fd, const char *path) {
    struct stat wanted, held;
    TRY(outcome(fstat(fd, &wanted), "examine", path));
    LOCK_SCOPE(&process->lock);
    VEC_EACH (dir, &process->held_dirs)
        if (fstat(*dir, &held) == 0 && held.st_dev == wanted.st_dev && held.st_ino == wanted.st_ino)
            return error_new(ERR_BUSY, "%s is in use: it was given twice, or by two names", path);
    return NULL;
}

/* A process that was just killed holds its locks until the kernel has freed its memory. */
static struct error *await_lock(int fd, const char *path) {
    enum { PATIENCE_MS = 2000, RETRY_MS = 10 };
    for (unsigned waited_ms = 0; flock(fd, LOCK_EX | LOCK_NB) != 0; waited_ms += RETRY_MS) {
        if (errno != EWOULDBLOCK) return outcome(-1, "lock", path);
        if (waited_ms >= PATIENCE_MS)
            return error_new(ERR_BUSY, "%s is in use by another server", path);
        usleep(RETRY_MS * 1000);
    }
    return NULL;
}

static struct error *lock_dir(struct env *env, const char *path) {
    FILE_CALL_SCOPE;
    struct process *process = loop_of(env)->process;
    int fd;
    TRY(open_dir(path, &fd));
    struct error *err = check_not_held(process, fd, path) ?: await_lock(fd, path);
    if (err) {
        close(fd);
        return err;
    }
    LOCK_SCOPE(&process->lock);
    VEC_PUSH(&process->held_dirs, fd);
    return NULL;
}

static struct error *measure(struct env *env UNUSED, const char *path, uint64_t *size,
                             uint64_t *unused) {
    FILE_CALL_SCOPE;
    struct statvfs status;
    TRY(outcome(statvfs(path, &status), "examine", path));
    *size = (uint64_t)status.f_blocks * status.f_frsize;
    *unused = (uint64_t)status.f_bavail * status.f_frsize;
    return NULL;
}

const struct disk_ops posix_disk = {
    .open = open_file,
    .rename = rename_path,
    .link = link_path,
    .remove = remove_path,
    .make_dir = make_dir,
    .sync_dir = sync_dir,
    .list_dir = list_dir,
    .is_dir = is_dir,
    .lock_dir = lock_dir,
    .measure = measure,
};
