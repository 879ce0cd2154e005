/* sim.c: virtual time, and the lives of machines. */
#include <inttypes.h>
#include <stdio.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "base/checksum.h"
#include "base/log.h"
#include "base/sim/inode.h"
#include "base/sim/world.h"

static void print_line(void *arg, enum log_level level, const char *line) {
    const struct sim *sim = arg;
    if (sim->current && sim->current->dead) return;
    fprintf(stderr, "%4" PRIu64 ".%06" PRIu64 " %-8s %c %s\n", sim->now_us / 1000000,
            sim->now_us % 1000000, sim->current ? sim->current->machine->host : "-", "DIWE"[level],
            line);
}

struct sim *sim_new(uint64_t seed) {
    struct random seeds = {seed};
    struct sim *sim = xcalloc(1, sizeof *sim);
    sim->random.state = random_next(&seeds);
    sim->test_random.state = random_next(&seeds);
    sim->delays = (struct sim_delays){20, 200, 1000, 200};
    log_set_sink(print_line, sim);
    return sim;
}

void sim_free(struct sim *sim) {
    VEC_EACH (each, &sim->machines) sim_crash(*each, SIM_KILL);
    CHECK(sim->connections.count == 0);
    VEC_EACH (each, &sim->machines) {
        struct sim_machine *machine = *each;
        sim_free_disks(machine);
        VEC_RELEASE(&machine->unreachable);
        free(machine->host);
        free(machine);
    }
    VEC_RELEASE(&sim->machines);
    VEC_EACH (fiber, &sim->idle_fibers) fiber_free(*fiber);
    VEC_RELEASE(&sim->idle_fibers);
    MAP_EACH (entry, &sim->variables) free(entry->value);
    map_release(&sim->variables);
    timer_heap_release(&sim->agenda);
    log_set_sink(NULL, NULL);
    free(sim);
}

uint64_t sim_now_us(const struct sim *sim) {
    return sim->now_us;
}

struct random *sim_random(struct sim *sim) {
    return &sim->test_random;
}

uint64_t sim_trace(const struct sim *sim) {
    return sim->trace;
}

struct sim_delays *sim_delays(struct sim *sim) {
    return &sim->delays;
}

const struct sim_counts *sim_counts(const struct sim *sim) {
    return &sim->counts;
}

void sim_set_variable(struct sim *sim, const char *name, const char *value) {
    free(map_put(&sim->variables, slice_of_text(name), xstrdup(value)));
}

void sim_record(struct sim *sim, struct slice bytes) {
    sim->trace = checksum_seeded(bytes, sim->trace);
}

/* Never 0, so that even a task that posts itself for ever lets time pass. */
uint64_t sim_draw_delay(struct sim *sim, uint64_t typical_us) {
    if (random_one_in(&sim->random, 50)) typical_us *= 20;
    return 1 + random_below(&sim->random, 2 * typical_us);
}

/* The agenda */

void sim_schedule(struct sim *sim, struct event *event, struct process *process, uint64_t due_us,
                  task_fn *fire, void *arg) {
    sim_cancel(sim, event);
    *event = (struct event){
        .slot = {.fire = fire, .arg = arg, .due_ms = due_us},
        .process = process,
        .scheduled = true,
    };
    if (process) list_push(&process->events, &event->link);
    if (!process || !(process->paused || process->dead)) timer_heap_add(&sim->agenda, &event->slot);
}

void sim_cancel(struct sim *sim, struct event *event) {
    if (!event->scheduled) return;
    event->scheduled = false;
    if (event->process) list_remove(&event->process->events, &event->link);
    timer_heap_remove(&sim->agenda, &event->slot);
}

/* Runs the next event. If none is due by the deadline, moves time there and returns false. */
static bool step(struct sim *sim, uint64_t deadline_us) {
    struct timer *slot = timer_heap_first(&sim->agenda);
    if (!slot || slot->due_ms > deadline_us) {
        sim->now_us = MAX(sim->now_us, deadline_us);
        return false;
    }
    struct event *event = CONTAINER_OF(slot, struct event, slot);
    sim_cancel(sim, event);
    sim->now_us = MAX(sim->now_us, slot->due_ms);
    sim->counts.events++;
    uint64_t stamp[] = {sim->now_us, event->process ? event->process->machine->index : SIZE_MAX};
    sim_record(sim, slice_of(stamp, sizeof stamp));

    sim->current = event->process;
    slot->fire(slot->arg);
    sim->current = NULL;
    return true;
}

bool sim_run_until(struct sim *sim, const bool *flag, uint64_t limit_ms) {
    uint64_t deadline_us = sim->now_us + limit_ms * 1000;
    sim->current = NULL;
    while (!*flag)
        if (!step(sim, deadline_us)) return false;
    return true;
}

void sim_run_for(struct sim *sim, uint64_t ms) {
    const bool never = false;
    CHECK(!sim_run_until(sim, &never, ms));
}

/* Machines */

struct sim_machine *sim_add_machine(struct sim *sim, const char *host, size_t loops) {
    CHECK(loops > 0);
    struct sim_machine *machine = NEW(struct sim_machine, .sim = sim, .host = xstrdup(host),
                                      .index = sim->machines.count, .loop_count = loops);
    sim_add_disk(machine, "/");
    VEC_PUSH(&sim->machines, machine);
    return machine;
}

struct env *sim_boot(struct sim_machine *machine) {
    CHECK(!machine->process);
    machine->unplugged = false;
    machine->process = sim_process_new(machine);
#ifdef __SANITIZE_ADDRESS__
    __lsan_ignore_object(machine->process); /* Which also makes it a root. */
#endif
    machine->sim->current = machine->process; /* For the log lines of its start-up. */
    return &machine->process->loops[0].env;
}

void sim_set_host(struct sim_machine *machine, const char *host) {
    sim_reset_streams(machine);
    char *old = machine->host;
    machine->host = xstrdup(host);
    free(old);
}

bool sim_is_up(const struct sim_machine *machine) {
    return machine->process != NULL;
}

void sim_keep(struct env *env, void *object) {
    VEC_PUSH(&loop_of(env)->process->kept, object);
}

static void freeze(struct process *process) {
    LIST_EACH (event, &process->events, struct event, link)
        timer_heap_remove(&process->sim->agenda, &event->slot);
}

void sim_pause(struct sim_machine *machine, bool paused) {
    struct process *process = machine->process;
    if (!process || process->paused == paused) return;
    process->paused = paused;
    if (paused) {
        freeze(process);
        return;
    }
    /* What is overdue runs in the order in which it was arranged, so posts keep theirs. */
    LIST_EACH (event, &process->events, struct event, link) {
        event->slot.due_ms = MAX(event->slot.due_ms, machine->sim->now_us);
        timer_heap_add(&machine->sim->agenda, &event->slot);
    }
}

void sim_crash(struct sim_machine *machine, enum sim_crash how) {
    struct process *process = machine->process;
    if (process) {
        machine->process = NULL;
        machine->sim->counts.kills += how == SIM_KILL;
        process->dead = true;
        freeze(process);
        sim_drop_streams(process, how);
        sim_drop_files(process);
        sim_unwind_jobs(process);
    }
    if (how == SIM_POWER_CUT) {
        machine->unplugged = true;
        machine->sim->counts.power_cuts++;
        VEC_EACH (disk, &machine->disks) inode_lose_power((*disk)->root);
    }
}

void sim_crash_at_file_call(struct sim_machine *machine, enum sim_crash how, uint64_t nth) {
    if (!machine->process) return;
    machine->process->planned_crash = how;
    machine->process->file_calls_left = nth;
}

void sim_set_clock_offset(struct sim_machine *machine, int64_t offset_us) {
    machine->clock_offset_us = offset_us;
}
