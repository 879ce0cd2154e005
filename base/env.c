#include "base/env.h"

#include "base/nowait.h"
#include "base/watch.h"

uint64_t env_now_ms(struct env *env) {
    return env_now_us(env) / 1000;
}

struct env *env_loop(struct env *env, size_t index) {
    return env->loops[index % env->loop_count];
}

struct outcome {
    done_fn *done;
    void *arg;
    struct error *err;
};

static void deliver(void *arg) {
    struct outcome outcome = *(struct outcome *)arg;
    free(arg);
    outcome.done(outcome.arg, outcome.err);
}

void env_post_done(struct env *env, done_fn *done, void *arg, struct error *err) {
    env_post(env, deliver, NEW(struct outcome, done, arg, err));
}

bool timer_pending(const struct timer *timer) {
    return timer->slot != 0;
}

void env_timer_start(struct env *env, struct timer *timer, uint64_t delay_ms, task_fn *fire,
                     void *arg) {
    env_timer_stop(env, timer);
    *timer = (struct timer){.fire = fire, .arg = arg, .due_ms = env_now_ms(env) + delay_ms};
    env->ops->timer_start(env, timer);
}

void env_timer_stop(struct env *env, struct timer *timer) {
    if (timer_pending(timer)) env->ops->timer_stop(env, timer);
}

struct error *check_not_cancelled(const atomic_bool *cancelled) {
    return cancelled && atomic_load(cancelled) ? error_new(ERR_CANCELLED, "it was cancelled")
                                               : NULL;
}

struct error *env_work_within(struct env *env, enum lane lane, job_fn *job, void *arg) {
    TRY(nowait_check());
    return env->ops->work_within(env, lane, job, arg);
}

struct error *env_work_aside(struct env *env, job_fn *job, void *arg) {
    TRY(nowait_check());
    return env->ops->work_aside(env, job, arg);
}

struct error *env_sleep_ms(struct env *env, uint64_t ms, const atomic_bool *cancelled) {
    enum { NAP_MS = 100 };
    TRY(nowait_check());
    for (uint64_t nap_ms; ms; ms -= nap_ms) {
        TRY(check_not_cancelled(cancelled));
        nap_ms = cancelled ? MIN(ms, (uint64_t)NAP_MS) : ms;
        TRY(env->ops->sleep(env, nap_ms));
    }
    return check_not_cancelled(cancelled);
}

const char *env_variable(struct env *env, const char *name) {
    const char *value = env->ops->variable(env, name);
    return value && *value ? value : NULL;
}

void file_close(struct file *file) {
    if (file) file->ops->close(file);
}

/* The rest only pass the call on. */

uint64_t env_now_us(struct env *env) {
    return env->ops->now_us(env);
}

uint64_t env_wall_us(struct env *env) {
    return env->ops->wall_us(env);
}

uint64_t env_random(struct env *env) {
    return env->ops->random(env);
}

void env_post(struct env *env, task_fn *task, void *arg) {
    env->ops->post(env, task, arg);
}

void env_work(struct env *env, enum lane lane, job_fn *job, done_fn *done, void *arg) {
    env->ops->work(env, lane, job, done, arg);
}

struct error *env_listen(struct env *env, struct address *address, accept_fn *accept, void *arg) {
    return env->ops->listen(env, address, accept, arg);
}

struct stream *env_connect(struct env *env, const struct address *address) {
    return env->ops->connect(env, address);
}

void stream_start(struct stream *stream, const struct stream_handler *handler, void *arg) {
    stream->ops->start(stream, handler, arg);
}

void stream_pause(struct stream *stream, bool paused) {
    stream->ops->pause(stream, paused);
}

void stream_write(struct stream *stream, const struct slice *parts, size_t count, done_fn *done,
                  void *arg) {
    stream->ops->write(stream, parts, count, done, arg);
}

void stream_close(struct stream *stream) {
    stream->ops->close(stream);
}

/* The outcome of a file call, which is made unless the watch bars it or the caller cannot wait. */
#define WATCHED(by, call)                                                                          \
    __extension__({                                                                                \
        struct watched_call watched = {.watch = (by)};                                             \
        nowait_check() ?: watch_begin(&watched) ?: watch_end(&watched, (call));                    \
    })

/* For a call that changes nothing. An I/O error counts as damage, so it has to come twice. */
#define WATCHED_READ(by, call)                                                                     \
    __extension__({                                                                                \
        struct error *outcome = WATCHED(by, call);                                                 \
        if (error_is(outcome, ERR_IO)) {                                                           \
            error_free(outcome);                                                                   \
            outcome = WATCHED(by, call);                                                           \
        }                                                                                          \
        outcome;                                                                                   \
    })

struct error *env_open(struct env *env, const char *path, enum file_mode mode, struct file **out) {
    struct watch *watch = watch_find(env, path);
    TRY(mode == FILE_READ ? WATCHED_READ(watch, env->ops->disk->open(env, path, mode, out))
                          : WATCHED(watch, env->ops->disk->open(env, path, mode, out)));
    (*out)->watch = watch;
    return NULL;
}

struct error *file_read(struct file *file, uint64_t offset, void *out, size_t size) {
    return WATCHED_READ(file->watch, file->ops->read(file, offset, out, size));
}

struct error *file_write(struct file *file, uint64_t offset, struct slice bytes) {
    return WATCHED(file->watch, file->ops->write(file, offset, bytes));
}

struct error *file_sync(struct file *file) {
    return WATCHED(file->watch, file->ops->sync(file));
}

struct error *file_size(struct file *file, uint64_t *size) {
    return WATCHED_READ(file->watch, file->ops->size(file, size));
}

struct error *file_truncate(struct file *file, uint64_t size) {
    return WATCHED(file->watch, file->ops->truncate(file, size));
}

struct error *file_reserve(struct file *file, uint64_t size) {
    struct watched_call call = {.watch = file->watch, .only_asks = true};
    TRY(nowait_check());
    TRY(watch_begin(&call));
    return watch_end(&call, file->ops->reserve(file, size));
}

struct error *env_rename(struct env *env, const char *from, const char *to) {
    return WATCHED(watch_find(env, to), env->ops->disk->rename(env, from, to));
}

struct error *env_link(struct env *env, const char *from, const char *to) {
    return WATCHED(watch_find(env, to), env->ops->disk->link(env, from, to));
}

struct error *env_remove(struct env *env, const char *path) {
    return WATCHED(watch_find(env, path), env->ops->disk->remove(env, path));
}

struct error *env_make_dir(struct env *env, const char *path) {
    return WATCHED(watch_find(env, path), env->ops->disk->make_dir(env, path, false));
}

struct error *env_make_shared_dir(struct env *env, const char *path) {
    return WATCHED(watch_find(env, path), env->ops->disk->make_dir(env, path, true));
}

struct error *env_sync_dir(struct env *env, const char *path) {
    return WATCHED(watch_find(env, path), env->ops->disk->sync_dir(env, path));
}

struct error *env_list_dir(struct env *env, const char *path, struct arena *arena,
                           struct names *out) {
    return WATCHED(watch_find(env, path), env->ops->disk->list_dir(env, path, arena, out));
}

struct error *env_is_dir(struct env *env, const char *path, bool *out) {
    return WATCHED(watch_find(env, path), env->ops->disk->is_dir(env, path, out));
}

struct error *env_lock_dir(struct env *env, const char *path) {
    return env->ops->disk->lock_dir(env, path);
}

struct error *env_disk_size(struct env *env, const char *path, uint64_t *bytes) {
    uint64_t unused = 0;
    return WATCHED(watch_find(env, path), env->ops->disk->measure(env, path, bytes, &unused));
}

struct error *env_free_space(struct env *env, const char *path, uint64_t *bytes) {
    uint64_t size = 0;
    return WATCHED(watch_find(env, path), env->ops->disk->measure(env, path, &size, bytes));
}
