/* A lane's worker threads. libuv's own pool is one queue for the whole process, in which a long
 * compaction would stand before an fsync.
 *
 * While jobs wait, an overseer makes rounds, and a worker that it finds in the same file call twice
 * counts as stuck: another thread may work in its place, and one more, since the jobs that wait may
 * be about to get stuck too. A job that is only long earns none, as more threads would bring it no
 * CPU. Threads end once they are not needed for that any more.
 *
 * A worker that stands aside is made up for at once. It is likely to do so again, and a thread has
 * its own connections, so spare threads then stay for a while. */
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/uv/process.h"
#include "base/uv/rest.h"

enum { ROUND_NS = 250 * 1000 * 1000, MAX_EXTRA_THREADS = 512, SPARE_S = 10 };
enum { MAX_NICENESS = 19, LONG_TURN_NICENESS = 10 };
enum { LONG_TURN_NS = 3100 * 1000 }; /* Linux's own are at most 3 ms. */

struct job {
    struct link link;
    struct env *env;
    enum lane lane;
    job_fn *run;
    done_fn *done;
    void *arg;
    struct error *result;
    sem_t *ended; /* In the place of done. */
};

struct worker {
    struct link link;
    struct pool *pool;
    atomic_uint_fast64_t crossings; /* Into and out of file calls, so it is odd within one. */
    uint64_t seen_crossings;        /* At the last round. */
    bool is_stuck;
};

static _Thread_local struct worker *this_worker;

void pool_cross_file_call(const bool *scope UNUSED) {
    if (this_worker) atomic_fetch_add_explicit(&this_worker->crossings, 1, memory_order_relaxed);
}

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

/* Under the lock: how many jobs may run at once, the stuck ones included. */
static size_t allowance(const struct pool *pool) {
    size_t extra = 2 * pool->stuck_count + pool->aside_count;
    return pool->thread_limit + MIN(extra, (size_t)MAX_EXTRA_THREADS);
}

/* Under the lock: how many of the waiting jobs may start now. */
static size_t startable(const struct pool *pool) {
    size_t limit = allowance(pool);
    return MIN(pool->jobs.count, limit - MIN(pool->busy_count, limit));
}

/* Under the lock. */
static void set_stuck(struct worker *worker, bool is_stuck) {
    if (worker->is_stuck == is_stuck) return;
    worker->is_stuck = is_stuck;
    if (is_stuck)
        worker->pool->stuck_count++;
    else
        worker->pool->stuck_count--;
    pthread_cond_broadcast(&worker->pool->wake);
}

/* Under the lock, which that thread has no more use for. */
static void join_ended(struct pool *pool) {
    if (pool->has_ended) CHECK(pthread_join(pool->ended, NULL) == 0);
}

/* Under the lock. Each thread that ends is joined by the next, and the last by pool_stop. */
static void retire(struct worker *worker) {
    struct pool *pool = worker->pool;
    list_remove(&pool->workers, &worker->link);
    join_ended(pool);
    pool->ended = pthread_self();
    pool->has_ended = true;
    pthread_cond_broadcast(&pool->wake);
}

static struct timespec monotonic_now(void) {
    struct timespec now;
    CHECK(clock_gettime(CLOCK_MONOTONIC, &now) == 0);
    return now;
}

/* NULL once the worker has retired. */
static struct job *await_job(struct worker *worker, bool was_busy) {
    struct pool *pool = worker->pool;
    LOCK_SCOPE(&pool->lock);
    pool->busy_count -= was_busy;
    set_stuck(worker, false);
    while (!startable(pool)) {
        bool is_spare = pool->workers.count > allowance(pool);
        struct timespec due = pool->spares_due;
        if (pool->stopping || (is_spare && monotonic_now().tv_sec >= due.tv_sec)) {
            retire(worker);
            return NULL;
        }
        if (is_spare)
            pthread_cond_timedwait(&pool->wake, &pool->lock.inner, &due);
        else
            pthread_cond_wait(&pool->wake, &pool->lock.inner);
    }
    pool->busy_count++;
    return LIST_POP(&pool->jobs, struct job, link);
}

/* Niceness only makes a thread's turns rarer: one that wakes still waits for such a turn to end.
 * Since Linux 6.12 it need not, if its own turns are the shorter. Older kernels ignore the length.
 */
static void give_way(int niceness) {
    id_t self = (id_t)gettid();
    bool takes_long_turns = niceness >= LONG_TURN_NICENESS;
    niceness = MIN(getpriority(PRIO_PROCESS, self) + niceness, MAX_NICENESS);
    setpriority(PRIO_PROCESS, self, niceness);
    struct { /* The kernel's struct sched_attr, which glibc does not declare. */
        uint32_t size, policy;
        uint64_t flags;
        int32_t niceness;
        uint32_t priority;
        uint64_t turn_ns, deadline_ns, period_ns;
    } wish = {sizeof wish, SCHED_BATCH, .niceness = niceness, .turn_ns = LONG_TURN_NS};
    if (takes_long_turns) syscall(SYS_sched_setattr, 0, &wish, 0);
}

static void *run_worker(void *arg) {
    struct worker *worker = arg;
    if (worker->pool->niceness) give_way(worker->pool->niceness);
    this_worker = worker;
    for (struct job *job = await_job(worker, false); job; job = await_job(worker, true)) {
        job->result = worker->pool->niceness ? rest_run(job->run, job->arg) : job->run(job->arg);
        if (job->ended)
            CHECK(sem_post(job->ended) == 0);
        else
            env_post(job->env, finish_job, job);
    }
    free(worker);
    return NULL;
}

/* Under the lock. */
static void add_threads(struct pool *pool) {
    while (pool->workers.count < pool->busy_count + startable(pool)) {
        struct worker *worker = NEW(struct worker, .pool = pool);
        list_push(&pool->workers, &worker->link);
        thread_start(run_worker, worker);
    }
}

static void make_round(struct pool *pool) {
    struct timespec due = monotonic_now();
    due.tv_sec += (due.tv_nsec + ROUND_NS) / 1000000000;
    due.tv_nsec = (due.tv_nsec + ROUND_NS) % 1000000000;
    do add_threads(pool); /* For the workers that have stood aside. */
    while (pthread_cond_timedwait(&pool->wake_overseer, &pool->lock.inner, &due) == 0 &&
           !pool->stopping);
    if (pool->stopping) return;
    pool->rounds++;
    LIST_EACH (worker, &pool->workers, struct worker, link) {
        uint64_t crossings = atomic_load_explicit(&worker->crossings, memory_order_relaxed);
        set_stuck(worker, crossings % 2 && crossings == worker->seen_crossings);
        worker->seen_crossings = crossings;
    }
    add_threads(pool);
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

/* Never on a worker: a thread that it started would inherit its low priority, for good. */
static void enqueue(void *arg) {
    struct job *job = arg;
    enum lane lane = job->lane;
    struct pool *pool = &loop_of(job->env)->process->pools[lane];
    mutex_lock(&pool->lock);
    list_push(&pool->jobs, &job->link);
    add_threads(pool);
    if (lane != LANE_LOG && startable(pool) < pool->jobs.count) call_overseer(pool);
    mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->wake);
}

void pool_work(struct env *env, enum lane lane, job_fn *job, done_fn *done, void *arg) {
    atomic_fetch_add(&loop_of(env)->process->unfinished, 1);
    enqueue(NEW(struct job, .env = env, .lane = lane, .run = job, .done = done, .arg = arg));
}

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) continue;
}

struct error *pool_work_within(struct env *env, enum lane lane, job_fn *job, void *arg) {
    FILE_CALL_SCOPE; /* The other job may be stuck in one. */
    sem_t *loans = &loop_of(env)->process->pools[lane].loans, ended;
    await(loans);
    CHECK(sem_init(&ended, 0, 0) == 0);
    struct job queued = {.env = env, .lane = lane, .run = job, .arg = arg, .ended = &ended};
    env_post(env, enqueue, &queued);
    await(&ended);
    CHECK(sem_post(loans) == 0);
    sem_destroy(&ended);
    return queued.result;
}

/* A job that cannot start has called the overseer, who may start a thread as a worker may not. */
static void stand_aside(struct pool *pool) {
    LOCK_SCOPE(&pool->lock);
    pool->aside_count++;
    if (!startable(pool)) return;
    bool has_spare = pool->workers.count >= pool->busy_count + startable(pool);
    pthread_cond_signal(has_spare ? &pool->wake : &pool->wake_overseer);
}

static void come_back(struct pool *pool) {
    LOCK_SCOPE(&pool->lock);
    pool->aside_count--;
    pool->spares_due.tv_sec = monotonic_now().tv_sec + SPARE_S;
}

struct error *pool_work_aside(struct env *env UNUSED, job_fn *job, void *arg) {
    if (!this_worker) return job(arg);
    stand_aside(this_worker->pool);
    struct error *err = job(arg);
    come_back(this_worker->pool);
    return err;
}

void pool_init(struct pool *pool, size_t thread_limit, int niceness) {
    *pool = (struct pool){.thread_limit = thread_limit, .niceness = niceness};
    CHECK(sem_init(&pool->loans, 0, (unsigned)(thread_limit + 1) / 2) == 0);
    pthread_condattr_t monotonic;
    CHECK(pthread_condattr_init(&monotonic) == 0);
    CHECK(pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC) == 0);
    CHECK(pthread_cond_init(&pool->wake, &monotonic) == 0);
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
    mutex_lock(&pool->lock);
    while (pool->workers.count) pthread_cond_wait(&pool->wake, &pool->lock.inner);
    join_ended(pool);
    mutex_unlock(&pool->lock);
    sem_destroy(&pool->loans);
    pthread_cond_destroy(&pool->wake);
    pthread_cond_destroy(&pool->wake_overseer);
}
