/* process.h: what the files of the real environment share. */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>
#include <uv.h>

#include "base/list.h"
#include "base/mutex.h"
#include "base/timer_heap.h"

struct task {
    task_fn *run;
    void *arg;
};

typedef VEC(struct task) task_queue;

struct loop {
    struct env env;
    struct process *process;
    pthread_t thread;
    uv_loop_t uv;
    uv_prepare_t before_poll; /* Runs the tasks. */
    uv_poll_t doorbell;       /* Ends a poll, for a task from another thread. */
    int doorbell_fd;
    uv_idle_t restless; /* Keeps a poll from waiting while tasks may be left. */
    uv_timer_t alarm;   /* Set for the first of timers. */
    struct timer_heap timers;
    struct list streams, listeners;
    bool stopping;

    struct mutex lock; /* Guards the next two. */
    task_queue inbox;
    bool is_asleep; /* It may wait in its poll without another look at the inbox. */
    task_queue running;
};

struct pool {
    sem_t loans;       /* Other lanes' jobs may have half of its workers. */
    struct mutex lock; /* Guards all below. */
    pthread_cond_t wake, wake_overseer;
    struct list jobs, workers;
    size_t thread_limit;                         /* While none is stuck or stands aside. */
    size_t busy_count, stuck_count, aside_count; /* The first includes the others. */
    struct timespec spares_due;                  /* Until then, threads that are not needed stay. */
    uint64_t rounds;                             /* Of the overseer. */
    pthread_t overseer, ended;
    int niceness;
    bool has_overseer, has_ended, overseer_sleeps, stopping;
};

struct process {
    struct env **loops;
    size_t loop_count;
    struct pool pools[LANE_COUNT];
    bool skip_fsync;
    http_fn *http;
    atomic_size_t unfinished; /* Tasks, jobs and streams: what a stop waits for. */

    struct mutex lock; /* Guards held_dirs. */
    VEC(int) held_dirs;
};

static inline struct loop *loop_of(struct env *env) {
    return CONTAINER_OF(env, struct loop, env);
}

/* pool.c */
pthread_t thread_start(void *(*run)(void *arg), void *arg);
void pool_init(struct pool *pool, size_t thread_limit, int niceness);
/* First in a function that may wait for a disk, and that calls no other such function. */
#define FILE_CALL_SCOPE                                                                            \
    const bool in_file_call CLEANUP(pool_cross_file_call) = true;                                  \
    pool_cross_file_call(&in_file_call)
void pool_cross_file_call(const bool *scope);
void pool_stop(struct pool *pool);
void pool_work(struct env *env, enum lane lane, job_fn *job, done_fn *done, void *arg);
MUST_USE struct error *pool_work_within(struct env *env, enum lane lane, job_fn *job, void *arg);
MUST_USE struct error *pool_work_aside(struct env *env, job_fn *job, void *arg);

/* tcp.c */
struct stream *tcp_connect(struct env *env, const struct address *address);
struct stream *tcp_adopt(struct loop *loop, int socket);
void tcp_close_all(struct loop *loop);

/* listener.c */
struct error *listener_open(struct env *env, struct address *address, accept_fn *accept, void *arg);
void listener_close_all(struct loop *loop);
/* The first IPv4 result, if there is one: "localhost" should mean the same on both ends. */
const struct addrinfo *preferred_address(const struct addrinfo *results);

/* disk.c */
extern const struct disk_ops posix_disk;
