/* The loops: tasks, timers and clocks, and the start and end of the whole environment. */
#include "base/uv/env_uv.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "base/uv/process.h"

enum {
    BACKGROUND_NICENESS = 5,
    LAKE_NICENESS = 12,       /* Beside a thread that never rests, that leaves it a fifteenth. */
    GENERATIONS_PER_POLL = 6, /* Of tasks that post tasks, lest they starve the network. */
};

static _Thread_local struct loop *current_loop;

static uint64_t read_clock_us(clockid_t clock) {
    struct timespec now;
    CHECK(clock_gettime(clock, &now) == 0);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static uint64_t now_us(struct env *env UNUSED) {
    return read_clock_us(CLOCK_MONOTONIC);
}

static uint64_t wall_us(struct env *env UNUSED) {
    return read_clock_us(CLOCK_REALTIME);
}

static uint64_t next_random(struct env *env UNUSED) {
    uint64_t value;
    CHECK(getentropy(&value, sizeof value) == 0);
    return value;
}

static struct error *sleep_ms(struct env *env UNUSED, uint64_t ms) {
    struct timespec left = {(time_t)(ms / 1000), (long)(ms % 1000) * 1000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) continue;
    return NULL;
}

static const char *read_variable(struct env *env UNUSED, const char *name) {
    return getenv(name);
}

static struct error *request_http(struct env *env, const struct http_request *request,
                                  struct http_response *response) {
    http_fn *http = loop_of(env)->process->http;
    return http ? http(env, request, response)
                : error_new(ERR_UNSUPPORTED, "this program makes no HTTP requests");
}

/* False if there were none, and the loop then counts as asleep. */
static bool run_tasks(struct loop *loop) {
    mutex_lock(&loop->lock);
    task_queue batch = loop->inbox;
    loop->inbox = loop->running;
    loop->is_asleep = batch.count == 0;
    mutex_unlock(&loop->lock);

    size_t count = batch.count;
    VEC_EACH (task, &batch) task->run(task->arg);
    if (count) atomic_fetch_sub(&loop->process->unfinished, count);
    batch.count = 0;
    loop->running = batch;
    return count > 0;
}

static void stay_awake(uv_idle_t *handle UNUSED) {
}

/* A request leads through a few tasks to a write, and here they follow without a system call. */
static void before_poll(uv_prepare_t *handle) {
    struct loop *loop = handle->loop->data;
    size_t generations = 0;
    while (generations < GENERATIONS_PER_POLL && run_tasks(loop)) generations++;
    if (generations == GENERATIONS_PER_POLL)
        uv_idle_start(&loop->restless, stay_awake);
    else
        uv_idle_stop(&loop->restless);
}

static void post(struct env *env, task_fn *task, void *arg) {
    struct loop *loop = loop_of(env);
    atomic_fetch_add(&loop->process->unfinished, 1);
    mutex_lock(&loop->lock);
    VEC_PUSH(&loop->inbox, (struct task){task, arg});
    bool must_wake = loop->is_asleep && loop != current_loop;
    loop->is_asleep = false;
    mutex_unlock(&loop->lock);
    if (must_wake) CHECK(eventfd_write(loop->doorbell_fd, 1) == 0);
}

/* Not a uv_async_t, whose loop spins for as long as a sender that it preempted is still sending. */
static void on_doorbell(uv_poll_t *handle, int status UNUSED, int events UNUSED) {
    struct loop *loop = handle->loop->data;
    eventfd_read(loop->doorbell_fd, &(eventfd_t){0});
}

static void on_alarm(uv_timer_t *handle);

static void set_alarm(struct loop *loop) {
    const struct timer *first = timer_heap_first(&loop->timers);
    if (!first || loop->stopping) return;
    uv_update_time(&loop->uv);
    uint64_t now_ms = env_now_ms(&loop->env);
    /* Never 0: libuv would run a timer that restarts itself for ever, without polling. */
    uv_timer_start(&loop->alarm, on_alarm, first->due_ms > now_ms ? first->due_ms - now_ms : 1, 0);
}

static void on_alarm(uv_timer_t *handle) {
    struct loop *loop = handle->loop->data;
    uint64_t now_ms = env_now_ms(&loop->env), started_before = loop->timers.started;
    for (struct timer *timer; (timer = timer_heap_first(&loop->timers));) {
        if (timer->due_ms > now_ms || timer->sequence >= started_before) break;
        timer_heap_remove(&loop->timers, timer);
        timer->fire(timer->arg);
    }
    set_alarm(loop);
}

static void timer_start(struct env *env, struct timer *timer) {
    struct loop *loop = loop_of(env);
    CHECK(loop == current_loop);
    timer_heap_add(&loop->timers, timer);
    if (timer_heap_first(&loop->timers) == timer) set_alarm(loop);
}

static void timer_stop(struct env *env, struct timer *timer) {
    CHECK(loop_of(env) == current_loop);
    timer_heap_remove(&loop_of(env)->timers, timer);
}

static const struct env_ops ops = {
    .now_us = now_us,
    .wall_us = wall_us,
    .random = next_random,
    .post = post,
    .timer_start = timer_start,
    .timer_stop = timer_stop,
    .work = pool_work,
    .work_within = pool_work_within,
    .work_aside = pool_work_aside,
    .sleep = sleep_ms,
    .variable = read_variable,
    .http = request_http,
    .listen = listener_open,
    .connect = tcp_connect,
    .disk = &posix_disk,
};

static void *run_loop(void *arg) {
    current_loop = arg;
    uv_run(&current_loop->uv, UV_RUN_DEFAULT);
    return NULL;
}

static struct error *add_loop(struct process *process, size_t loop_count) {
    struct loop *loop = NEW(struct loop, .process = process,
                            .env = {&ops, process->loops, loop_count, process->loop_count, NULL});
    loop->doorbell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int status = loop->doorbell_fd < 0 ? -errno : uv_loop_init(&loop->uv);
    if (status) {
        if (loop->doorbell_fd >= 0) close(loop->doorbell_fd);
        free(loop);
        return error_from_errno(-status, "could not start an event loop");
    }
    loop->uv.data = loop;
    CHECK(uv_poll_init(&loop->uv, &loop->doorbell, loop->doorbell_fd) == 0);
    CHECK(uv_poll_start(&loop->doorbell, UV_READABLE, on_doorbell) == 0);
    CHECK(uv_prepare_init(&loop->uv, &loop->before_poll) == 0);
    CHECK(uv_prepare_start(&loop->before_poll, before_poll) == 0);
    CHECK(uv_idle_init(&loop->uv, &loop->restless) == 0);
    CHECK(uv_timer_init(&loop->uv, &loop->alarm) == 0);
    process->loops[process->loop_count++] = &loop->env;
    loop->thread = thread_start(run_loop, loop);
    return NULL;
}

static void begin_stop(void *arg) {
    struct loop *loop = arg;
    loop->stopping = true;
    uv_timer_stop(&loop->alarm);
    listener_close_all(loop);
    tcp_close_all(loop);
}

static void leave_loop(void *arg) {
    uv_stop(&((struct loop *)arg)->uv);
}

/* Handles are closed here, after the join, so that no doorbell is closed while it is being rung. */
static void free_loop(struct loop *loop) {
    uv_close((uv_handle_t *)&loop->doorbell, NULL);
    uv_close((uv_handle_t *)&loop->before_poll, NULL);
    uv_close((uv_handle_t *)&loop->restless, NULL);
    uv_close((uv_handle_t *)&loop->alarm, NULL);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    CHECK(uv_loop_close(&loop->uv) == 0);
    close(loop->doorbell_fd);
    timer_heap_release(&loop->timers);
    VEC_RELEASE(&loop->inbox);
    VEC_RELEASE(&loop->running);
    free(loop);
}

static void stop_process(struct process *process) {
    struct env **loops = process->loops;
    for (size_t i = 0; i < process->loop_count; i++) post(loops[i], begin_stop, loop_of(loops[i]));
    while (atomic_load(&process->unfinished) > 0) usleep(200);
    for (size_t lane = 0; lane < LANE_COUNT; lane++) pool_stop(&process->pools[lane]);
    for (size_t i = 0; i < process->loop_count; i++) {
        post(loops[i], leave_loop, loop_of(loops[i]));
        CHECK(pthread_join(loop_of(loops[i])->thread, NULL) == 0);
    }
    for (size_t i = 0; i < process->loop_count; i++) free_loop(loop_of(loops[i]));
    VEC_EACH (dir, &process->held_dirs) close(*dir);
    VEC_RELEASE(&process->held_dirs);
    free(loops);
    free(process);
}

/* Workers do the heavy part. A loop too many costs each small call a hop between loops, and splits
 * what would have shared a packet. */
static size_t usual_loop_count(size_t cores) {
#ifdef __SANITIZE_THREAD__
    cores = MAX(cores, 4); /* It is there to find races between them. */
#endif
    return DIV_CEIL(cores, 2);
}

enum { LAKE_THREADS = 32 }; /* They mostly wait, and a tablet server limits its tasks itself. */

struct error *env_uv_start(const struct env_uv_options *options, struct env **out) {
    size_t cores = uv_available_parallelism();
    size_t loop_count = options->loops ?: usual_loop_count(cores);
    struct process *process =
        NEW(struct process, .skip_fsync = options->skip_fsync, .http = options->http,
            .loops = xcalloc(loop_count, sizeof(struct env *)));
    pool_init(&process->pools[LANE_LOG], 1, 0);
    pool_init(&process->pools[LANE_FOREGROUND], MAX(cores, 2), 0);
    pool_init(&process->pools[LANE_BACKGROUND], MAX(cores / 2, 2), BACKGROUND_NICENESS);
    pool_init(&process->pools[LANE_LAKE], MAX(cores, LAKE_THREADS), LAKE_NICENESS);
    pool_init(&process->pools[LANE_KEYS], 2, 0); /* A silent provider leaves one for files. */
    while (process->loop_count < loop_count) {
        struct error *err = add_loop(process, loop_count);
        if (err) {
            stop_process(process);
            return err;
        }
    }
    *out = process->loops[0];
    return NULL;
}

void env_uv_stop(struct env *env) {
    stop_process(loop_of(env)->process);
}
