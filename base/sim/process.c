/* process.c: a simulated process's clocks, loops and timers. */
#include "base/sim/world.h"

#define WALL_START_US UINT64_C(1767225600000000) /* 2026-01-01 */

struct post {
    struct event event;
    task_fn *task;
    void *arg;
};

static uint64_t now_us(struct env *env) {
    const struct process *process = loop_of(env)->process;
    return process->clock_start_us + process->sim->now_us;
}

static uint64_t wall_us(struct env *env) {
    const struct process *process = loop_of(env)->process;
    return WALL_START_US + process->sim->now_us + (uint64_t)process->machine->clock_offset_us;
}

static uint64_t draw(struct env *env) {
    return random_next(&loop_of(env)->process->sim->random);
}

static const char *read_variable(struct env *env, const char *name) {
    return map_get(&loop_of(env)->process->sim->variables, slice_of_text(name));
}

static void run_post(void *arg) {
    struct post post = *(struct post *)arg;
    free(arg);
    post.task(post.arg);
}

static void post_task(struct env *env, task_fn *task, void *arg) {
    struct loop *loop = loop_of(env);
    struct sim *sim = loop->process->sim;
    uint64_t due_us = sim->now_us + sim_draw_delay(sim, sim->delays.task_us);
    loop->last_post_us = MAX(loop->last_post_us, due_us);
    struct post *post = NEW(struct post, .task = task, .arg = arg);
    sim_schedule(sim, &post->event, loop->process, loop->last_post_us, run_post, post);
}

/* Timers */

static void ring(void *arg);

static void set_alarm(struct loop *loop) {
    struct process *process = loop->process;
    struct sim *sim = process->sim;
    const struct timer *first = timer_heap_first(&loop->timers);
    if (!first) {
        sim_cancel(sim, &loop->alarm);
        return;
    }
    uint64_t now = now_us(&loop->env), due = MAX(first->due_ms * 1000, now);
    uint64_t wait_us = due - now + sim_draw_delay(sim, sim->delays.task_us);
    sim_schedule(sim, &loop->alarm, process, sim->now_us + wait_us, ring, loop);
}

static void ring(void *arg) {
    struct loop *loop = arg;
    struct timer *timer = timer_heap_first(&loop->timers);
    timer_heap_remove(&loop->timers, timer);
    set_alarm(loop);
    timer->fire(timer->arg);
}

static void start_timer(struct env *env, struct timer *timer) {
    struct loop *loop = loop_of(env);
    bool was_first = timer_heap_first(&loop->timers) == timer;
    timer_heap_add(&loop->timers, timer);
    if (was_first || timer_heap_first(&loop->timers) == timer) set_alarm(loop);
}

static void stop_timer(struct env *env, struct timer *timer) {
    struct loop *loop = loop_of(env);
    bool was_first = timer_heap_first(&loop->timers) == timer;
    timer_heap_remove(&loop->timers, timer);
    if (was_first) set_alarm(loop);
}

/* No job has priority over another here, so the caller's fiber will do. */
static struct error *work_within(struct env *env UNUSED, enum lane lane UNUSED, job_fn *job,
                                 void *arg) {
    return job(arg);
}

static const struct env_ops ops = {
    .now_us = now_us,
    .wall_us = wall_us,
    .random = draw,
    .post = post_task,
    .timer_start = start_timer,
    .timer_stop = stop_timer,
    .work = sim_add_job,
    .work_within = work_within,
    .work_aside = sim_work_aside,
    .sleep = sim_sleep,
    .variable = read_variable,
    .http = sim_http,
    .listen = sim_listen,
    .connect = sim_connect,
    .disk = &sim_disk_ops,
};

struct process *sim_process_new(struct sim_machine *machine) {
    size_t count = machine->loop_count;
    struct process *process = NEW(struct process, .sim = machine->sim, .machine = machine,
                                  .loops = xcalloc(count, sizeof(struct loop)));
    /* Monotonic clocks mean nothing across processes, and code that thinks so should fail. */
    process->clock_start_us = random_below(&machine->sim->random, UINT64_C(1) << 40);
    struct env **siblings = xcalloc(count, sizeof(struct env *));
    for (size_t i = 0; i < count; i++) {
        process->loops[i] =
            (struct loop){.env = {&ops, siblings, count, i, NULL}, .process = process};
        siblings[i] = &process->loops[i].env;
    }
    sim_init_pools(process);
    return process;
}
