/* jobs.c: a simulated process's lanes. A job waits for one of its lane's few workers, and holds it
 * until it returns. It runs on a fiber, so that it can wait inside a file call. */
#include "base/sim/world.h"

struct job {
    struct event event;
    struct link link; /* In its pool, queued or working. */
    struct loop *loop;
    struct pool *pool;
    job_fn *run;
    done_fn *done;
    void *arg;
    struct fiber *fiber;
    bool waiting, hung, is_aside, ended;
};

static void start_job(void *arg);

/* As in base/uv, a worker that hangs or stands aside is made up for, unless it is the log's. */
static size_t worker_limit(const struct process *process, const struct pool *pool) {
    size_t limit = pool->workers;
    if (pool == &process->pools[LANE_LOG]) return limit;
    LIST_EACH (job, &pool->working, struct job, link) limit += job->hung || job->is_aside;
    return limit;
}

static void fill_workers(struct process *process, struct pool *pool) {
    struct sim *sim = process->sim;
    while (pool->queued.count && pool->working.count < worker_limit(process, pool)) {
        struct job *job = LIST_POP(&pool->queued, struct job, link);
        list_push(&pool->working, &job->link);
        uint64_t delay_us = sim_draw_delay(sim, sim->delays.job_us * pool->slowness);
        sim_schedule(sim, &job->event, process, sim->now_us + delay_us, start_job, job);
    }
}

static void run_job(void *arg) {
    struct job *job = arg;
    struct error *err = job->run(job->arg);
    env_post_done(&job->loop->env, job->done, job->arg, err);
    job->ended = true;
}

/* Runs a job up to its next wait, or its end. */
static void continue_job(void *arg) {
    struct job *job = arg;
    struct process *process = job->loop->process;
    struct sim *sim = process->sim;
    struct job *outer_job = sim->job;
    struct process *outer_process = sim->current;
    sim->job = job;
    sim->current = process;
    if (job->waiting)
        fiber_resume(job->fiber);
    else
        fiber_start(job->fiber, run_job, job);
    sim->job = outer_job;
    sim->current = outer_process;
    if (!job->ended) return;

    VEC_PUSH(&sim->idle_fibers, job->fiber);
    list_remove(&job->pool->working, &job->link);
    fill_workers(process, job->pool);
    free(job);
}

static void start_job(void *arg) {
    struct job *job = arg;
    struct sim *sim = job->loop->process->sim;
    sim->counts.jobs++;
    job->fiber =
        sim->idle_fibers.count ? sim->idle_fibers.items[--sim->idle_fibers.count] : fiber_new();
    continue_job(job);
}

void sim_add_job(struct env *env, enum lane lane, job_fn *run, done_fn *done, void *arg) {
    struct loop *loop = loop_of(env);
    struct pool *pool = &loop->process->pools[lane];
    struct job *job =
        NEW(struct job, .loop = loop, .pool = pool, .run = run, .done = done, .arg = arg);
    list_push(&pool->queued, &job->link);
    fill_workers(loop->process, pool);
}

/* As many workers as base/uv gives a machine with a core for each loop. */
void sim_init_pools(struct process *process) {
    size_t cores = process->machine->loop_count;
    process->pools[LANE_LOG] = (struct pool){.workers = 1, .slowness = 1};
    process->pools[LANE_FOREGROUND] = (struct pool){.workers = MAX(cores, 2), .slowness = 1};
    process->pools[LANE_BACKGROUND] = (struct pool){.workers = MAX(cores / 2, 2), .slowness = 10};
    process->pools[LANE_LAKE] = process->pools[LANE_BACKGROUND];
    process->pools[LANE_KEYS] = (struct pool){.workers = 2, .slowness = 1};
}

/* Waiting */

static void suspend(struct job *job) {
    job->waiting = true;
    fiber_suspend(job->fiber);
    job->waiting = job->hung = false;
}

static void resume_after(struct job *job, uint64_t typical_us) {
    struct process *process = job->loop->process;
    uint64_t due_us = process->sim->now_us + sim_draw_delay(process->sim, typical_us);
    sim_schedule(process->sim, &job->event, process, due_us, continue_job, job);
}

static bool can_wait(const struct sim *sim) {
    return sim->job && !sim->job->loop->process->dead;
}

void sim_yield(struct sim *sim, uint64_t typical_us) {
    if (!can_wait(sim)) return;
    sim->counts.preemptions++;
    resume_after(sim->job, typical_us);
    suspend(sim->job);
}

void sim_stall(struct sim *sim, uint64_t ms) {
    if (!can_wait(sim)) return;
    struct job *job = sim->job;
    sim_schedule(sim, &job->event, job->loop->process, sim->now_us + ms * 1000, continue_job, job);
    suspend(job);
}

struct error *sim_sleep(struct env *env, uint64_t ms) {
    struct process *process = loop_of(env)->process;
    sim_stall(process->sim, ms);
    return process->dead ? error_new(ERR_CANCELLED, "the process has crashed") : NULL;
}

bool sim_hang(struct sim *sim) {
    if (!can_wait(sim)) return false;
    sim->counts.hung_calls++;
    sim->job->hung = true;
    fill_workers(sim->job->loop->process, sim->job->pool);
    suspend(sim->job);
    return true;
}

struct error *sim_work_aside(struct env *env, job_fn *run, void *arg) {
    struct sim *sim = loop_of(env)->process->sim;
    if (!can_wait(sim)) return run(arg);
    struct job *job = sim->job;
    job->is_aside = true;
    fill_workers(job->loop->process, job->pool);
    struct error *err = run(arg);
    job->is_aside = false;
    return err;
}

void sim_wake_hung_jobs(struct process *process) {
    for (size_t i = 0; i < COUNT_OF(process->pools); i++)
        LIST_EACH (job, &process->pools[i].working, struct job, link)
            if (job->hung) resume_after(job, process->sim->delays.job_us);
}

void sim_unwind_jobs(struct process *process) {
    for (size_t i = 0; i < COUNT_OF(process->pools); i++) {
        LIST_EACH (job, &process->pools[i].working, struct job, link) {
            if (!job->waiting) continue;
            sim_cancel(process->sim, &job->event);
            continue_job(job);
        }
    }
}
