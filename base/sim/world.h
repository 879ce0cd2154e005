/* world.h: what the parts of the simulator share. sim.c keeps time and machines, process.c is a
 * process's loops, jobs.c its lanes, network.c its streams, http.c its requests, disk.c its file
 * calls, and inode.c decides what a power cut leaves of them. */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "base/sim/fiber.h"
#include "base/sim/sim.h"
#include "base/timer_heap.h"
#include "base/vec.h"

/* Something that will happen. Embedded in its owner; zero is not scheduled. An event of a process
 * is always in that process's list, but in the agenda only while the process runs. */
struct event {
    struct timer slot; /* In the agenda, where due_ms counts microseconds. */
    struct link link;
    struct process *process; /* NULL for the network's own. */
    bool scheduled;
};

struct sim {
    uint64_t now_us, trace;
    struct random random, test_random;
    struct timer_heap agenda;
    struct sim_delays delays;
    struct sim_counts counts;
    VEC(struct sim_machine *) machines;
    struct list connections;
    struct process *current; /* Whose code is running, if that is known. */
    struct job *job;         /* That code, if it is a job. */
    VEC(struct fiber *) idle_fibers;
    struct map variables;
    sim_http_fn *answer_http;
    void *answer_http_arg;
};

struct sim_machine {
    struct sim *sim;
    char *host;
    size_t index, loop_count;
    struct process *process; /* NULL while it is down. */
    bool unplugged;
    int64_t clock_offset_us;
    VEC(struct sim_machine *) unreachable;

    VEC(struct sim_disk *) disks; /* The first is mounted at "/". */
    sim_fault_fn *fault;
    void *fault_arg;
};

struct sim_disk {
    struct sim_machine *machine;
    char *mount; /* Without a final slash, so "" for the root. */
    struct inode *root;
    uint64_t size, used, wipes;
    enum sim_disk_state state;
};

struct pool {
    struct list queued, working;
    size_t workers;
    unsigned slowness; /* Multiplies the delay before a job starts. */
};

struct loop {
    struct env env;
    struct process *process;
    struct timer_heap timers;
    struct event alarm;    /* For the first timer. */
    uint64_t last_post_us; /* No later post runs before this. */
};

struct listener {
    uint16_t port;
    accept_fn *accept;
    void *arg;
};

struct process {
    struct sim *sim;
    struct sim_machine *machine;
    bool paused, dead;
    uint64_t clock_start_us;
    struct loop *loops;
    struct list events;
    struct pool pools[LANE_COUNT];
    VEC(void *) kept;

    VEC(struct listener) listeners;
    struct list streams;
    size_t accepted;

    struct list files;
    uint64_t file_calls_left; /* Until it crashes; 0 for never. */
    enum sim_crash planned_crash;
};

static inline struct loop *loop_of(struct env *env) {
    return CONTAINER_OF(env, struct loop, env);
}

/* sim.c */

uint64_t sim_draw_delay(struct sim *sim, uint64_t typical_us);
void sim_record(struct sim *sim, struct slice bytes); /* Adds them to the trace. */
/* Moves the event if it is scheduled already. */
void sim_schedule(struct sim *sim, struct event *event, struct process *process, uint64_t due_us,
                  task_fn *fire, void *arg);
void sim_cancel(struct sim *sim, struct event *event);

/* process.c */

struct process *sim_process_new(struct sim_machine *machine);

/* jobs.c */

void sim_init_pools(struct process *process);
void sim_add_job(struct env *env, enum lane lane, job_fn *run, done_fn *done, void *arg);
/* Lets the rest of the world run for a while, if the caller is a job of a live process. */
void sim_yield(struct sim *sim, uint64_t typical_us);
/* The same until sim_wake_hung_jobs or a crash. False if the caller cannot wait. */
bool sim_hang(struct sim *sim);
MUST_USE struct error *sim_work_aside(struct env *env, job_fn *run, void *arg);
struct error *sim_sleep(struct env *env, uint64_t ms);
void sim_wake_hung_jobs(struct process *process);
void sim_unwind_jobs(struct process *process); /* Runs a dead one's waiting jobs to their end. */

/* network.c */

struct error *sim_listen(struct env *env, struct address *address, accept_fn *accept, void *arg);
struct stream *sim_connect(struct env *env, const struct address *address);
void sim_drop_streams(struct process *process, enum sim_crash how);

/* http.c */

http_fn sim_http;

/* disk.c */

extern const struct disk_ops sim_disk_ops;
void sim_drop_files(struct process *process);
void sim_free_disks(struct sim_machine *machine);
