/* A lane's worker threads. libuv's own pool is one queue for the whole process, in which a long
 * compaction would stand before an fsync. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/uv/process.h"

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

static struct job *await_job(struct pool *pool) {
    LOCK_SCOPE(&pool->lock);
    pool->idle_count++;
    while (!pool->jobs.first && !pool->stopping) pthread_cond_wait(&pool->wake, &pool->lock.inner);
    pool->idle_count--;
    return LIST_POP(&pool->jobs, struct job, link);
}

static void *run_worker(void *arg) {
    struct pool *pool = arg;
    if (pool->niceness) {
        id_t self = (id_t)gettid();
        setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + pool->niceness);
    }
    for (struct job *job; (job = await_job(pool));) {
        job->result = job->run(job->arg);
        env_post(job->env, finish_job, job);
    }
    return NULL;
}

void pool_work(struct env *env, enum lane lane, job_fn *job, done_fn *done, void *arg) {
    struct process *process = loop_of(env)->process;
    struct pool *pool = &process->pools[lane];
    struct job *queued = NEW(struct job, .env = env, .run = job, .done = done, .arg = arg);
    atomic_fetch_add(&process->unfinished, 1);
    mutex_lock(&pool->lock);
    list_push(&pool->jobs, &queued->link);
    if (pool->jobs.count > pool->idle_count && pool->threads.count < pool->thread_limit)
        VEC_PUSH(&pool->threads, thread_start(run_worker, pool));
    mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->wake);
}

void pool_init(struct pool *pool, size_t thread_limit, int niceness) {
    *pool = (struct pool){.thread_limit = thread_limit, .niceness = niceness};
    CHECK(pthread_cond_init(&pool->wake, NULL) == 0);
}

void pool_stop(struct pool *pool) {
    mutex_lock(&pool->lock);
    pool->stopping = true;
    mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->wake);
    VEC_EACH (thread, &pool->threads) CHECK(pthread_join(*thread, NULL) == 0);
    VEC_RELEASE(&pool->threads);
    pthread_cond_destroy(&pool->wake);
}
