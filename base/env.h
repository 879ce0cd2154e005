/* env.h: the one door to clocks, randomness, threads, the network and the disk. base/uv implements
 * it on libuv, and base/sim in one thread from a seed, so the simulator runs the shipped code.
 *
 * A struct env is one event loop of a process; env_loop() reaches its siblings.
 *
 * Threads: clocks, randomness, env_loop and env_post may be used from any thread. Timers, jobs and
 * streams belong to a loop: use them only there, where their callbacks run too. No callback runs
 * inside the call that arranged it. File calls block, so they are for jobs and for start-up. */
#pragma once

#include <stdatomic.h>

#include "base/address.h"
#include "base/arena.h"
#include "base/error.h"
#include "base/ip.h"
#include "base/slice.h"

typedef void task_fn(void *arg);
typedef struct error *job_fn(void *arg);

/* Embedded in its owner, who must stop it before freeing it. Zero is a stopped timer. */
struct timer {
    task_fn *fire;
    void *arg;
    uint64_t due_ms, sequence;
    size_t slot; /* Its place in the loop's heap plus one; 0 when stopped. */
};

/* Each lane has threads of its own, so no lane can starve another. But for the log's, a lane gets
 * another thread for each that is stuck, so that a disk that hangs holds up only its own jobs. */
enum lane {
    LANE_LOG,        /* One thread: jobs run in the order given. */
    LANE_FOREGROUND, /* A client is waiting: applies and scans. */
    LANE_BACKGROUND, /* Flushes, compactions and copies. */
    LANE_LAKE,       /* At the lowest priority, jobs that are long and wait for a store. */
    LANE_KEYS,       /* Reading the keys that sign tokens, which may wait for a provider. */
    LANE_COUNT,
};

struct env {
    const struct env_ops *ops;
    struct env **loops;
    size_t loop_count, loop_index;
    struct watch *_Atomic watches; /* In the first loop; see watch.h. */
};

struct stream {
    const struct stream_ops *ops;
    struct env *env;
    struct ip peer; /* Of an accepted stream. The simulator leaves it unknown. */
};

struct stream_handler {
    /* Where the next bytes should go; *size must be above 0. Bytes need not follow. */
    uint8_t *(*space)(void *arg, size_t *size);
    void (*received)(void *arg, size_t size);
    /* The last call, after every write's done, whichever side closed. The stream is then freed. */
    done_fn *closed;
};

/* Runs on stream->env, which may be any loop, and must call stream_start. */
typedef void accept_fn(void *arg, struct stream *stream);

struct file {
    const struct file_ops *ops;
    struct watch *watch;
};

enum file_mode {
    FILE_READ,
    FILE_WRITE,  /* An existing file, to read and write. */
    FILE_CREATE, /* The same, but created or emptied first. */
    FILE_SHARE,  /* As FILE_CREATE, and open to other accounts as far as the umask allows. */
    FILE_SECRET, /* As FILE_CREATE, and if it is new, for this account alone. */
};

struct names {
    const char **items;
    size_t count;
};

/* See http.h. */
struct http_request;
struct http_response;
typedef struct error *http_fn(struct env *env, const struct http_request *request,
                              struct http_response *response);

/* The tables that an implementation fills. The functions below document them. */
struct env_ops {
    uint64_t (*now_us)(struct env *env);
    uint64_t (*wall_us)(struct env *env);
    uint64_t (*random)(struct env *env);
    void (*post)(struct env *env, task_fn *task, void *arg);
    void (*timer_start)(struct env *env, struct timer *timer);
    void (*timer_stop)(struct env *env, struct timer *timer);
    void (*work)(struct env *env, enum lane lane, job_fn *job, done_fn *done, void *arg);
    struct error *(*work_within)(struct env *env, enum lane lane, job_fn *job, void *arg);
    struct error *(*work_aside)(struct env *env, job_fn *job, void *arg);
    struct error *(*sleep)(struct env *env, uint64_t ms);
    const char *(*variable)(struct env *env, const char *name);
    http_fn *http;
    struct error *(*listen)(struct env *env, struct address *address, accept_fn *accept, void *arg);
    struct stream *(*connect)(struct env *env, const struct address *address);
    const struct disk_ops *disk;
};

struct disk_ops {
    struct error *(*open)(struct env *env, const char *path, enum file_mode mode,
                          struct file **out);
    struct error *(*rename)(struct env *env, const char *from, const char *to);
    struct error *(*link)(struct env *env, const char *from, const char *to);
    struct error *(*remove)(struct env *env, const char *path);
    struct error *(*make_dir)(struct env *env, const char *path, bool shared);
    struct error *(*sync_dir)(struct env *env, const char *path);
    struct error *(*list_dir)(struct env *env, const char *path, struct arena *arena,
                              struct names *out);
    struct error *(*is_dir)(struct env *env, const char *path, bool *out);
    struct error *(*lock_dir)(struct env *env, const char *path);
    struct error *(*measure)(struct env *env, const char *path, uint64_t *size, uint64_t *unused);
};

struct stream_ops {
    void (*start)(struct stream *stream, const struct stream_handler *handler, void *arg);
    void (*pause)(struct stream *stream, bool paused);
    void (*write)(struct stream *stream, const struct slice *parts, size_t count, done_fn *done,
                  void *arg);
    void (*close)(struct stream *stream);
};

struct file_ops {
    struct error *(*read)(struct file *file, uint64_t offset, void *out, size_t size);
    struct error *(*write)(struct file *file, uint64_t offset, struct slice bytes);
    struct error *(*sync)(struct file *file);
    struct error *(*size)(struct file *file, uint64_t *size);
    struct error *(*truncate)(struct file *file, uint64_t size);
    struct error *(*reserve)(struct file *file, uint64_t size);
    void (*close)(struct file *file);
};

/* Time, chance and the environment variables */

uint64_t env_now_us(struct env *env); /* Monotonic, from an arbitrary start. */
uint64_t env_now_ms(struct env *env);
uint64_t env_wall_us(struct env *env); /* Since 1970. May jump either way. */
uint64_t env_random(struct env *env);
const char *env_variable(struct env *env, const char *name); /* NULL if unset or empty. */

/* Loops, timers and jobs */

struct env *env_loop(struct env *env, size_t index); /* The index wraps around loop_count. */
/* Runs task on env's loop. A loop runs its tasks in the order in which they were posted. */
void env_post(struct env *env, task_fn *task, void *arg);
/* Posts done(arg, err): how an operation that already knows its outcome ends. */
void env_post_done(struct env *env, done_fn *done, void *arg, struct error *err);
/* Fires once. Starting a pending timer moves it; stopping a stopped one does nothing. */
void env_timer_start(struct env *env, struct timer *timer, uint64_t delay_ms, task_fn *fire,
                     void *arg);
void env_timer_stop(struct env *env, struct timer *timer);
bool timer_pending(const struct timer *timer);
/* Runs job(arg) on a worker, then done(arg, its result) on this loop. */
void env_work(struct env *env, enum lane lane, job_fn *job, done_fn *done, void *arg);
/* Blocks a job while a worker of another lane runs job(arg), at that lane's priority. */
MUST_USE struct error *env_work_within(struct env *env, enum lane lane, job_fn *job, void *arg);
/* Within a job: runs job(arg), which mostly waits for something far away, while another worker
 * serves the lane. That takes a thread, so the caller must bound how many do it at once. */
MUST_USE struct error *env_work_aside(struct env *env, job_fn *job, void *arg);
/* Blocks a job. Ends soon with ERR_CANCELLED once *cancelled is set, which may be NULL. */
MUST_USE struct error *env_sleep_ms(struct env *env, uint64_t ms, const atomic_bool *cancelled);
MUST_USE struct error *check_not_cancelled(const atomic_bool *cancelled);

/* Streams */

/* Listens until the process ends, and deals connections out over all loops. A port of 0 is
 * replaced by the one chosen. */
MUST_USE struct error *env_listen(struct env *env, struct address *address, accept_fn *accept,
                                  void *arg);
/* Call stream_start next. Writes wait for the connection; a failure arrives as closed. */
struct stream *env_connect(struct env *env, const struct address *address);
void stream_start(struct stream *stream, const struct stream_handler *handler, void *arg);
void stream_pause(struct stream *stream, bool paused); /* Stops or resumes receiving. */
/* Copies the array, and borrows the bytes until done. After a close, done gets an error. */
void stream_write(struct stream *stream, const struct slice *parts, size_t count, done_fn *done,
                  void *arg);
/* Abandons unsent bytes; only done and closed calls follow. May be repeated until closed runs. */
void stream_close(struct stream *stream);

/* Files. After a crash, only bytes that were synced are sure to be there, and only under names
 * whose folder was synced. A missing path is ERR_NOT_FOUND. Threads may share a file to read. */

MUST_USE struct error *env_open(struct env *env, const char *path, enum file_mode mode,
                                struct file **out);
/* Reads exactly size bytes; a file that ends early is ERR_CORRUPT. */
MUST_USE struct error *file_read(struct file *file, uint64_t offset, void *out, size_t size);
MUST_USE struct error *file_write(struct file *file, uint64_t offset, struct slice bytes);
MUST_USE struct error *file_sync(struct file *file);
MUST_USE struct error *file_size(struct file *file, uint64_t *size);
MUST_USE struct error *file_truncate(struct file *file, uint64_t size);
/* Takes disk space for the file's first size bytes, without making it longer, until it is truncated
 * or removed. Writes there then need no more, if the file system writes in place. Space that is
 * held already is never ERR_NO_SPACE. */
MUST_USE struct error *file_reserve(struct file *file, uint64_t size);
void file_close(struct file *file); /* Lets NULL through. */
/* Replaces a file at to, atomically. */
MUST_USE struct error *env_rename(struct env *env, const char *from, const char *to);
/* Gives a file a second name on its disk, or fails with ERR_EXISTS: one of any who race wins. */
MUST_USE struct error *env_link(struct env *env, const char *from, const char *to);
MUST_USE struct error *env_remove(struct env *env, const char *path); /* A file or empty folder. */
MUST_USE struct error *env_make_dir(struct env *env, const char *path);        /* Or ERR_EXISTS. */
MUST_USE struct error *env_make_shared_dir(struct env *env, const char *path); /* As FILE_SHARE. */
MUST_USE struct error *env_sync_dir(struct env *env, const char *path);
/* The names in a folder, sorted, without "." and "..". */
MUST_USE struct error *env_list_dir(struct env *env, const char *path, struct arena *arena,
                                    struct names *out);
/* A symbolic link is not one, wherever it leads. */
MUST_USE struct error *env_is_dir(struct env *env, const char *path, bool *out);
/* Holds a folder until the process ends; ERR_BUSY if it is held already. */
MUST_USE struct error *env_lock_dir(struct env *env, const char *path);
MUST_USE struct error *env_disk_size(struct env *env, const char *path, uint64_t *bytes);
MUST_USE struct error *env_free_space(struct env *env, const char *path, uint64_t *bytes);
