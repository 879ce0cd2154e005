#include "tests/simulation/faults.h"

#include <inttypes.h>

#include "base/log.h"

enum { LONGEST_FAULT_MS = 8000 };

static struct node *any_of(struct run *run, size_t count) {
    return &run->nodes[random_below(run->random, count)];
}

static uint64_t some_time_from_now(struct run *run) {
    return run_now_ms(run) + run_draw_scale(run, 50, LONGEST_FAULT_MS);
}

static enum sim_crash any_crash(struct run *run) {
    return random_one_in(run->random, 3) ? SIM_KILL : SIM_POWER_CUT;
}

static void crash(struct faults *faults) {
    struct node *node = any_of(faults->run, faults->run->server_count);
    enum sim_crash how = any_crash(faults->run);
    log_info("%s %s", node->address.host, how == SIM_KILL ? "is killed" : "loses power");
    cluster_crash(faults->run, node, how);
}

static void crash_in_file_call(struct faults *faults) {
    struct run *run = faults->run;
    sim_crash_at_file_call(any_of(run, run->server_count)->machine, any_crash(run),
                           run_draw_scale(run, 1, 100));
}

static struct error *watch_for_data_file(void *arg, enum sim_file_call call, const char *path) {
    struct node *node = arg;
    if (call == SIM_READ || strstr(path, "/log")) return NULL;
    sim_set_disk_faults(node->machine, NULL, NULL);
    if (!node->run->calm)
        sim_crash_at_file_call(node->machine, any_crash(node->run),
                               run_draw_scale(node->run, 1, 20));
    return NULL;
}

/* Most file calls are the log's. This aims at creations, flushes, compactions and copies. */
static void crash_near_data_file(struct faults *faults) {
    struct node *node = any_of(faults->run, faults->run->server_count);
    sim_set_disk_faults(node->machine, watch_for_data_file, node);
}

static void black_out(struct faults *faults) {
    if (random_one_in(faults->run->random, 2))
        faults->run->blackout_on_next_ack = true;
    else if (random_one_in(faults->run->random, 2))
        cluster_black_out(faults->run);
}

static struct error *fail_now_and_then(void *arg, enum sim_file_call call, const char *path) {
    struct run *run = arg;
    if (!random_one_in(run->random, call == SIM_READ ? 100 : 20)) return NULL;
    run->coverage->disk_errors++;
    return error_new(ERR_IO, "%s is on a failing disk", path);
}

/* Until the operator restarts the server, which is what a failed log or replica waits for. */
static void fail_disk(struct faults *faults) {
    struct run *run = faults->run;
    struct node *node = any_of(run, run->server_count);
    log_info("the disk of %s begins to fail", node->address.host);
    run->disks_failed = true;
    sim_set_disk_faults(node->machine, fail_now_and_then, run);
    node->repair_at_ms = some_time_from_now(run);
}

static void begin_partition(struct faults *faults) {
    faults->run->coverage->partitions++;
    if (!faults->heal_at_ms) faults->heal_at_ms = some_time_from_now(faults->run);
}

static void cut(const struct node *from, const struct node *to) {
    log_info("%s cannot reach %s", from->address.host, to->address.host);
    sim_cut_link(from->machine, to->machine);
}

/* Clients may still reach it, and would believe a leader that does not know that it is deposed. */
static void isolate_from_servers(struct faults *faults) {
    struct run *run = faults->run;
    const struct node *node = any_of(run, run->server_count);
    uint64_t directions = 1 + random_below(run->random, 5);
    for (const struct node *other = run->nodes; other < run->nodes + run->server_count; other++) {
        if (other != node && directions != 1) cut(node, other);
        if (other != node && directions != 2) cut(other, node);
    }
    begin_partition(faults);
}

static void split(struct faults *faults) {
    struct run *run = faults->run;
    uint64_t sides = random_next(run->random);
    for (size_t i = 0; i < run->node_count; i++)
        for (size_t j = 0; j < run->node_count; j++)
            if ((sides >> i ^ sides >> j) & 1) cut(&run->nodes[i], &run->nodes[j]);
    begin_partition(faults);
}

static void cut_some_links(struct faults *faults) {
    struct run *run = faults->run;
    for (size_t i = 0; i < run->node_count; i++) {
        const struct node *to = any_of(run, run->node_count);
        if (to != &run->nodes[i]) cut(&run->nodes[i], to);
    }
    begin_partition(faults);
}

static void reset_streams(struct faults *faults) {
    const struct node *node = any_of(faults->run, faults->run->node_count);
    log_info("%s has its streams reset", node->address.host);
    sim_reset_streams(node->machine);
}

static void pause_process(struct faults *faults) {
    struct node *node = any_of(faults->run, faults->run->node_count);
    log_info("%s is paused", node->address.host);
    faults->run->coverage->pauses++;
    sim_pause(node->machine, true);
    node->thaw_at_ms = some_time_from_now(faults->run);
}

static void jump_clock(struct faults *faults) {
    struct run *run = faults->run;
    const struct node *node = any_of(run, run->node_count);
    int64_t offset_ms = (int64_t)run_draw_scale(run, 1, 24 * 3600 * 1000);
    if (random_one_in(run->random, 2)) offset_ms = -offset_ms;
    log_info("the clock of %s is off by %" PRId64 " ms", node->address.host, offset_ms);
    run->coverage->clock_jumps++;
    run->clocks_jumped = true;
    sim_set_clock_offset(node->machine, offset_ms * 1000);
}

static void slow_down(struct faults *faults) {
    struct run *run = faults->run;
    struct sim_delays *delays = sim_delays(run->sim);
    uint64_t *const choices[] = {&delays->job_us, &delays->sync_us, &delays->network_us};
    log_info("things slow down");
    *choices[random_below(run->random, COUNT_OF(choices))] = run_draw_scale(run, 5000, 100000);
    faults->speed_up_at_ms = some_time_from_now(run);
}

static void (*const kinds[])(struct faults *) = {
    crash,      crash_in_file_call, black_out,     isolate_from_servers,
    split,      cut_some_links,     reset_streams, pause_process,
    jump_clock, slow_down,          fail_disk,     crash_near_data_file,
};

void faults_start(struct faults *faults, struct run *run) {
    *faults = (struct faults){.run = run, .usual_delays = *sim_delays(run->sim)};
    faults->enabled = random_next(run->random);
    faults->interval_ms = run_draw_scale(run, 300, 2000);
}

static bool is_due(const struct run *run, uint64_t *at_ms) {
    if (!*at_ms || (*at_ms > run_now_ms(run) && !run->calm)) return false;
    *at_ms = 0;
    return true;
}

static void mend(struct faults *faults) {
    struct run *run = faults->run;
    if (is_due(run, &faults->speed_up_at_ms)) *sim_delays(run->sim) = faults->usual_delays;
    if (is_due(run, &faults->heal_at_ms)) {
        log_info("the network heals");
        sim_heal(run->sim);
    }
    for (struct node *node = run->nodes; node < run->nodes + run->node_count; node++) {
        if (is_due(run, &node->thaw_at_ms)) {
            log_info("%s goes on", node->address.host);
            sim_pause(node->machine, false);
        }
        if (is_due(run, &node->repair_at_ms)) cluster_crash(run, node, SIM_KILL);
        if (!sim_is_up(node->machine) && !node->boot_at_ms)
            node->boot_at_ms = node->env ? some_time_from_now(run) : run_draw_scale(run, 1, 1000);
        if (is_due(run, &node->boot_at_ms)) cluster_boot(run, node);
    }
}

void faults_tick(struct faults *faults) {
    struct run *run = faults->run;
    mend(faults);
    if (run_now_ms(run) < faults->next_ms) return;
    faults->next_ms = run_now_ms(run) + random_below(run->random, faults->interval_ms);
    size_t kind = random_below(run->random, COUNT_OF(kinds));
    if (faults->enabled >> kind & 1) kinds[kind](faults);
}

void faults_stop(struct faults *faults) {
    struct run *run = faults->run;
    log_info("the faults stop");
    run->calm = true;
    run->blackout_on_next_ack = false;
    for (size_t i = 0; i < run->node_count; i++) {
        sim_crash_at_file_call(run->nodes[i].machine, SIM_KILL, 0);
        sim_set_clock_offset(run->nodes[i].machine, 0);
    }
    mend(faults);
}
