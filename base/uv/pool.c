/* A lane's worker threads. libuv's own pool is one queue for the whole process, in which a long
 * compaction would stand before an fsync.
 *
 * A job is meant to take milliseconds. While jobs wait, an overseer makes rounds, and one that runs
 * through two of them counts as stuck: another thread may work in its place, and one more, since
 * the jobs that wait may be about to get stuck too. */
#include <signal.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/uv/process.h"

enum { ROUND_NS = 250 * 1000 * 1000, MAX_EXTRA_THREADS = 512 };

struct job {
    struct link link;
    struct env *env;
    job_fn *run;
    done_fn *done;
    void *arg;
    struct error *result;
};

/* Signals are for the program's own threads, and a blocked SIGPIPE is just a failed write. Faults
 * stay open, so that a crash handler or a sanitizer can report them. */
pthread_t thread_start(void *(*run)(void *arg), void *arg) {
    static const int faults[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++) sigdelset(&blocked, faults[i]);
    pthread_t thread;
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    CHECK(pthread_create(&thread, NULL, run, arg) == 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return thread;
}

static void finish_job(void *arg) {
    struct job job = *(struct job *)arg;
    free(arg);
    atomic_fetch_sub(&loop_of(job.env)->process->unfinished, 1);
    job.done(job.arg, job.result);
}

/* Under the lock: how many of the waiting jobs may start now. */
static size_t startable(const struct pool *pool) {
    size_t working = pool->running[JOB_FRESH] + pool->running[JOB_SLOW];
    size_t limit = pool->thread_limit + pool->running[JOB_STUCK];
    return MIN(pool->jobs.count, limit - MIN(working, limit));
}

/* *round is when the thread's last job began, or 0 before its first. */
static struct job *await_job(struct pool *pool, uint64_t *round) {
    LOCK_SCOPE(&pool->lock);
    if (*round) {
        pool->running[MIN(pool->rounds - *round, (uint64_t)JOB_STUCK)]--;
        pool->idle_count++;
    }
    while (!startable(pool) && !pool->stopping) pthread_cond_wait(&pool->wake, &pool->lock.inner);
    if (!startable(pool)) return NULL;
    pool->idle_count--;
    pool->running[JOB_FRESH]++;
    *round = pool->rounds;
    return LIST_POP(&pool->jobs, struct job, link);
}

static void *run_worker(void *arg) {
    struct pool *pool = arg;
    if (pool->niceness) {
        id_t self = (id_t)gettid();
        setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + pool->niceness);
    }
    uint64_t round = 0;
    for (struct job *job; (job = await_job(pool, &round));) {
        job->result = job->run(job->arg);
        env_post(job->env, finish_job, job);
    }
    return NULL;
}

/* Under the lock. */
static void add_threads(struct pool *pool) {
    for (; startable(pool) > pool->idle_count; pool->idle_count++) {
        if (pool->threads.count == pool->thread_limit + MAX_EXTRA_THREADS) return;
        VEC_PUSH(&pool->threads, thread_start(run_worker, pool));
    }
}

static void make_round(struct pool *pool) {
    struct timespec due;
    CHECK(clock_gettime(CLOCK_MONOTONIC, &due) == 0);
    due.tv_sec += (due.tv_nsec + ROUND_NS) / 1000000000;
    due.tv_nsec = (due.tv_nsec + ROUND_NS) % 1000000000;
    if (pthread_cond_timedwait(&pool->wake_overseer, &pool->lock.inner, &due) == 0) return;
    if (pool->stopping) return;
    pool->rounds++;
    pool->running[JOB_STUCK] += pool->running[JOB_SLOW];
    pool->running[JOB_SLOW] = pool->running[JOB_FRESH];
    pool->running[JOB_FRESH] = 0;
    add_threads(pool);
    if (startable(pool)) pthread_cond_broadcast(&pool->wake);
}

static void *oversee(void *arg) {
    struct pool *pool = arg;
    LOCK_SCOPE(&pool->lock);
    while (!pool->stopping) {
        pool->overseer_sleeps = pool->jobs.count == 0;
        if (pool->overseer_sleeps)
            pthread_cond_wait(&pool->wake_overseer, &pool->lock.inner);
        else
            make_round(pool);
    }
    return NULL;
}

/* Under the lock. */
static void call_overseer(struct pool *pool) {
    if (!pool->has_overseer) pool->overseer = thread_start(oversee, pool);
    if (pool->overseer_sleeps) pthread_cond_signal(&pool->wake_overseer);
    pool->has_overseer = true;
    pool->overseer_sleeps = false;
}

void pool_work(struct env *env, enum lane lane, job_fn *job, done_fn *done, void *arg) {
    struct process *process = loop_of(env)->process;
    struct pool *pool = &process->pools[lane];
    struct job *queued = NEW(struct job, .env = env, .run = job, .done = done, .arg = arg);
    atomic_fetch_add(&process->unfinished, 1);
    mutex_lock(&pool->lock);
    list_push(&pool->jobs, &queued->link);
    add_threads(pool);
    if (lane != LANE_LOG && startable(pool) < pool->jobs.count) call_overseer(pool);
    mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->wake);
}

void pool_init(struct pool *pool, size_t thread_limit, int niceness) {
    *pool = (struct pool){.thread_limit = thread_limit, .rounds = 1, .niceness = niceness};
    pthread_condattr_t monotonic;
    CHECK(pthread_condattr_init(&monotonic) == 0);
    CHECK(pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC) == 0);
    CHECK(pthread_cond_init(&pool->wake, NULL) == 0);
    CHECK(pthread_cond_init(&pool->wake_overseer, &monotonic) == 0);
    pthread_condattr_destroy(&monotonic);
}

void pool_stop(struct pool *pool) {
    mutex_lock(&pool->lock);
    pool->stopping = true;
    mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    pthread_cond_signal(&pool->wake_overseer);
    if (pool->has_overseer) CHECK(pthread_join(pool->overseer, NULL) == 0);
    VEC_EACH (thread, &pool->threads) CHECK(pthread_join(*thread, NULL) == 0);
    VEC_RELEASE(&pool->threads);
    pthread_cond_destroy(&pool->wake);
    pthread_cond_destroy(&pool->wake_overseer);
}
