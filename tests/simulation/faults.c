#include "tests/simulation/faults.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "master/roster.h"
#include "tests/simulation/audit.h"
#include "tests/simulation/bank.h"
#include "tests/simulation/trial.h"
#include "tests/simulation/wounds.h"

enum { STOP_SLACK_MS = 1000 };

uint64_t faults_draw_end(struct run *run) {
    return run_now_ms(run) + run_draw_scale(run, 20, 5 * run->silence_ms);
}

/* A leader's fault is felt most. */
static struct node *draw_victim(struct run *run) {
    struct node *leader = random_one_in(run->random, 2) ? audit_draw_leader(run) : NULL;
    return leader ?: cluster_draw(run, SERVERS);
}

/* Crashes */

static enum sim_crash any_crash(struct run *run) {
    return random_one_in(run->random, 3) ? SIM_KILL : SIM_POWER_CUT;
}

static void crash(struct faults *faults) {
    struct node *node = draw_victim(faults->run);
    enum sim_crash how = any_crash(faults->run);
    log_info("%s %s", node->name, how == SIM_KILL ? "is killed" : "loses power");
    sim_crash(node->machine, how);
}

static void crash_in_file_call(struct faults *faults) {
    struct run *run = faults->run;
    struct node *node = cluster_draw(run, SERVERS);
    enum sim_crash how = any_crash(run);
    sim_crash_at_file_call(node->machine, how, run_draw_scale(run, 1, 50));
}

static struct error *watch_for_data_file(void *arg, enum sim_file_call call, const char *path) {
    struct node *node = arg;
    if (call == SIM_READ || strstr(path, "/log")) return NULL;
    sim_set_disk_faults(node->machine, NULL, NULL);
    enum sim_crash how = any_crash(node->run);
    if (!node->run->calm)
        sim_crash_at_file_call(node->machine, how, run_draw_scale(node->run, 1, 20));
    return NULL;
}

/* Most file calls are the log's. This aims at creations, flushes, compactions and copies. */
static void crash_near_data_file(struct faults *faults) {
    struct node *node = cluster_draw(faults->run, SERVERS);
    sim_set_disk_faults(node->machine, watch_for_data_file, node);
}

static void crash_next_founders(struct faults *faults) {
    faults->awaits_founding = true;
}

static const struct tablet_record *find_unfounded(struct run *run) {
    const struct catalog *catalog = audit_catalog(run);
    if (!catalog) return NULL;
    MAP_EACH (entry, &catalog->tablets)
        if (!tablet_is_founded(entry->value)) return entry->value;
    return NULL;
}

/* If other servers could take the tablet, a seed's first victims stay down until they are missed.
 */
static void crash_most_founders(struct faults *faults) {
    struct run *run = faults->run;
    const struct tablet_record *tablet = find_unfounded(run);
    if (!tablet) return;
    faults->awaits_founding = false;
    bool lasts = !faults->hold_until_ms && cluster_count(run, TSERVER) > tablet->replica_count;
    if (lasts) faults->hold_until_ms = run_now_ms(run) + ROSTER_SILENCE_MS + 2000;
    size_t first = random_below(run->random, tablet->replica_count);
    for (size_t i = 0; i <= tablet->replica_count / 2; i++) {
        struct node *node =
            audit_find(run, tablet->replicas[(first + i) % tablet->replica_count].server);
        if (!node) continue;
        log_info("%s crashes as a founder of %s", node->name, id_format(tablet->id).text);
        sim_crash(node->machine, any_crash(run));
        if (lasts) node->boot_at_ms = faults->hold_until_ms;
    }
}

static void black_out(struct faults *faults) {
    if (random_one_in(faults->run->random, 2))
        faults->run->blackout_on_next_ack = true;
    else if (random_one_in(faults->run->random, 2))
        cluster_black_out(faults->run);
}

static void on_stopped(void *arg) {
    struct node *node = arg;
    node->run->coverage->orderly_stops++;
    node->restart_at_ms = run_now_ms(node->run);
    node->stop_began_ms = 0;
}

static void terminate(struct faults *faults) {
    struct node *node = draw_victim(faults->run);
    if (!sim_is_up(node->machine) || node->stop_began_ms || node->restart_at_ms) return;
    log_info("%s is told to stop", node->name);
    node->stop_began_ms = run_now_ms(faults->run);
    if (node->role == MASTER)
        master_stop(node->master, on_stopped, node);
    else
        tserver_stop(node->tserver, on_stopped, node);
}

void faults_restart_client(struct run *run) {
    struct node *node = &run->nodes[STEADY_CLIENTS];
    cluster_boot(node);
    VEC_EACH (trial, &run->trials) trial_replace_worker(*trial, node);
}

static void crash_client(struct faults *faults) {
    struct run *run = faults->run;
    struct node *node = &run->nodes[STEADY_CLIENTS];
    if (node->role != CLIENT) return;
    log_info("%s crashes", node->name);
    run->coverage->client_crashes++;
    sim_crash(node->machine, any_crash(run));
    faults_restart_client(run);
}

/* Disks */

static struct error *fail_now_and_then(void *arg, enum sim_file_call call, const char *path) {
    struct run *run = ((struct node *)arg)->run;
    /* A read has two tries, so about one in 50 fails. */
    if (!random_one_in(run->random, call == SIM_READ ? 7 : 10)) return NULL;
    run->coverage->disk_errors++;
    return error_new(ERR_IO, "%s is on a failing disk", path);
}

/* The next one succeeds, without the bytes that this one lost. A power cut shows that only until
 * they are trimmed, so the restart comes soon. */
static struct error *fail_one_sync(void *arg, enum sim_file_call call, const char *path) {
    struct node *node = arg;
    if (call != SIM_SYNC || !random_one_in(node->run->random, 3)) return NULL;
    sim_set_disk_faults(node->machine, NULL, NULL);
    node->run->coverage->lone_syncs_failed++;
    node->restart_at_ms = run_now_ms(node->run) + run_draw_scale(node->run, 10, 300);
    return error_new(ERR_IO, "%s is on a failing disk", path);
}

/* Until the operator restarts the server, which is what a failed log waits for. */
static void inject(struct faults *faults, sim_fault_fn *fault) {
    struct run *run = faults->run;
    struct node *node = cluster_draw(run, SERVERS);
    if (run->wounding && !wounds_claim(node)) return;
    log_info("the disks of %s begin to fail", node->name);
    run->disks_failed = node->had_errors = true;
    sim_set_disk_faults(node->machine, fault, node);
    node->restart_at_ms = faults_draw_end(run);
}

static void fail_calls(struct faults *faults) {
    inject(faults, fail_now_and_then);
}

static void fail_sync(struct faults *faults) {
    inject(faults, fail_one_sync);
}

static void hang_disk(struct faults *faults) {
    struct run *run = faults->run;
    struct node *node = draw_victim(run);
    size_t index = random_below(run->random, cluster_disks(node));
    if (node->failed_disks >> index & 1) return;
    log_info("disk %zu of %s hangs", index + 1, node->name);
    sim_set_disk_state(cluster_disk(node, index),
                       random_one_in(run->random, 2) ? SIM_DISK_HUNG : SIM_DISK_SYNCS_HANG);
    node->disks_sound_at_ms = faults_draw_end(run);
}

static void fill_disk(struct faults *faults) {
    struct run *run = faults->run;
    struct node *node = draw_victim(run);
    size_t index = random_below(run->random, cluster_disks(node));
    struct sim_disk *disk = cluster_disk(node, index);
    log_info("disk %zu of %s fills up", index + 1, node->name);
    run->coverage->disks_filled++;
    run->disks_filled = true;
    sim_resize_disk(disk, sim_disk_used(disk) + run_draw_scale(run, 1, 256 * KIB) - 1);
    node->disks_sound_at_ms = faults_draw_end(run);
}

static void mend_disks(struct node *node) {
    log_info("the disks of %s have room, and do not hang", node->name);
    for (size_t i = 0; i < cluster_disks(node); i++) {
        sim_resize_disk(cluster_disk(node, i), 1024 * GIB);
        if (!(node->failed_disks >> i & 1))
            sim_set_disk_state(cluster_disk(node, i), SIM_DISK_SOUND);
    }
}

/* The network */

static void begin_partition(struct faults *faults) {
    faults->run->coverage->partitions++;
    if (!faults->heal_at_ms) faults->heal_at_ms = faults_draw_end(faults->run);
}

static void cut(const struct node *from, const struct node *to) {
    log_info("%s cannot reach %s", from->name, to->name);
    sim_cut_link(from->machine, to->machine);
}

/* Clients may still reach it, and would believe a leader that does not know that it is deposed. */
static void isolate_from_servers(struct faults *faults) {
    struct run *run = faults->run;
    const struct node *node = draw_victim(run);
    uint64_t directions = 1 + random_below(run->random, 5);
    NODE_EACH (other, run, SERVERS) {
        if (other != node && directions != 1) cut(node, other);
        if (other != node && directions != 2) cut(other, node);
    }
    begin_partition(faults);
}

static void split(struct faults *faults) {
    struct run *run = faults->run;
    uint64_t sides = random_next(run->random);
    NODE_EACH (from, run, ANYONE)
        NODE_EACH (to, run, ANYONE)
            if ((sides >> (from - run->nodes) ^ sides >> (to - run->nodes)) & 1) cut(from, to);
    begin_partition(faults);
}

static void cut_some_links(struct faults *faults) {
    NODE_EACH (from, faults->run, ANYONE) {
        const struct node *to = cluster_draw(faults->run, ANYONE);
        if (to != from) cut(from, to);
    }
    begin_partition(faults);
}

static void reset_streams(struct faults *faults) {
    const struct node *node = cluster_draw(faults->run, ANYONE);
    log_info("%s has its streams reset", node->name);
    sim_reset_streams(node->machine);
}

/* Masters move one at a time, so that whoever knew them all still knows one. */
static void change_address(struct faults *faults) {
    struct run *run = faults->run;
    struct node *node = cluster_draw(run, SERVERS);
    if (node->role == MASTER && !wounds_claim_move(node)) return;
    sim_crash(node->machine, any_crash(run));
    snprintf(node->address.host, sizeof node->address.host, "host%zu", run->lives++);
    log_info("%s moves to %s", node->name, node->address.host);
    run->coverage->new_addresses++;
    sim_set_host(node->machine, node->address.host);
}

/* Time */

static void pause_process(struct faults *faults) {
    struct run *run = faults->run;
    struct node *node =
        random_one_in(run->random, 4) ? cluster_draw(run, CLIENT) : draw_victim(run);
    if (node->stop_began_ms) return; /* Its deadline could not be held against it. */
    log_info("%s is paused", node->name);
    run->coverage->pauses++;
    sim_pause(node->machine, true);
    node->thaw_at_ms = faults_draw_end(run);
}

static void jump_clock(struct faults *faults) {
    struct run *run = faults->run;
    struct node *node = cluster_draw(run, ANYONE);
    int64_t offset_ms = (int64_t)run_draw_scale(run, 1, 24 * 3600 * 1000);
    if (random_one_in(run->random, 2)) offset_ms = -offset_ms;
    log_info("the clock of %s is off by %" PRId64 " ms", node->name, offset_ms);
    run->coverage->clock_jumps++;
    run->clocks_jumped = true;
    cluster_set_clock(node, offset_ms * 1000);
}

static void slow_down(struct faults *faults) {
    struct run *run = faults->run;
    struct sim_delays *delays = sim_delays(run->sim);
    uint64_t *const choices[] = {&delays->job_us, &delays->sync_us, &delays->network_us};
    uint64_t *choice = choices[random_below(run->random, COUNT_OF(choices))];
    log_info("things slow down");
    *choice = run_draw_scale(run, 5000, 100000);
    faults->speed_up_at_ms = faults_draw_end(run);
}

/* The schedule */

static void (*const kinds[])(struct faults *) = {
    crash,
    crash_in_file_call,
    crash_near_data_file,
    black_out,
    terminate,
    crash_client,
    fail_calls,
    hang_disk,
    split,
    cut_some_links,
    isolate_from_servers,
    reset_streams,
    pause_process,
    jump_clock,
    slow_down,
    change_address,
    fill_disk,
    fail_sync,
    crash_next_founders,
};

static void (*const wounds[])(struct run *) = {
    wound_rot_rowsets, wound_flip_bits,   wound_flip_bits,
    wound_fail_disk,   wound_wipe_server, wound_lose_server,
};

/* At least one of count bits. */
static uint64_t draw_subset(struct run *run, size_t count) {
    uint64_t bits = random_next(run->random);
    if (random_one_in(run->random, 2)) bits &= random_next(run->random);
    return bits | UINT64_C(1) << random_below(run->random, count);
}

static size_t draw_from_subset(struct run *run, uint64_t bits, size_t count) {
    for (;;) {
        size_t index = random_below(run->random, count);
        if (bits >> index & 1) return index;
    }
}

void faults_start(struct faults *faults, struct run *run) {
    *faults = (struct faults){.run = run, .usual_delays = *sim_delays(run->sim)};
    faults->kinds = draw_subset(run, COUNT_OF(kinds));
    faults->wounds = draw_subset(run, COUNT_OF(wounds));
    run->wounding = random_one_in(run->random, 2);
    run->reckless = run->wounding && random_one_in(run->random, 6);
    faults->interval_ms = run_draw_scale(run, run->silence_ms / 3, 4 * run->silence_ms);
    if (seed_has_bank(run->seed) && random_one_in(run->random, 2))
        faults->interval_ms *= 4; /* For its snipers. */
    /* Most runs get as far as their first writes before anything goes wrong. */
    faults->next_ms = random_one_in(run->random, 4) ? 0 : 500;
}

static bool is_due(const struct run *run, uint64_t *at_ms) {
    if (!*at_ms || (*at_ms > run_now_ms(run) && !run->calm)) return false;
    *at_ms = 0;
    return true;
}

static void check_stop(struct node *node) {
    struct run *run = node->run;
    if (node->thaw_at_ms) node->stop_began_ms = run_now_ms(run);
    if (run_now_ms(run) - node->stop_began_ms > run->tserver_options.server.stop_ms + STOP_SLACK_MS)
        run_fail(run, "%s is late in stopping", node->name);
}

static void mend_node(struct node *node) {
    struct run *run = node->run;
    if (node->stop_began_ms && sim_is_up(node->machine)) check_stop(node);
    if (is_due(run, &node->thaw_at_ms)) {
        log_info("%s goes on", node->name);
        sim_pause(node->machine, false);
    }
    if (is_due(run, &node->disks_sound_at_ms)) mend_disks(node);
    if (is_due(run, &node->new_disk_at_ms)) wounds_replace_disks(node);
    if (is_due(run, &node->restart_at_ms)) {
        log_info("%s is ended, to be started again", node->name);
        sim_crash(node->machine, random_one_in(run->random, 2) ? SIM_KILL : SIM_POWER_CUT);
    }
    if (!sim_is_up(node->machine) && !node->boot_at_ms && !node->hopeless)
        node->boot_at_ms =
            node->env ? faults_draw_end(run) : run_now_ms(run) + run_draw_scale(run, 1, 200);
    if (is_due(run, &node->boot_at_ms)) cluster_boot(node);
}

void faults_tick(struct faults *faults) {
    struct run *run = faults->run;
    if (is_due(run, &faults->speed_up_at_ms)) *sim_delays(run->sim) = faults->usual_delays;
    if (is_due(run, &faults->heal_at_ms)) {
        log_info("the network heals");
        sim_heal(run->sim);
    }
    NODE_EACH (node, run, ANYONE) mend_node(node);
    if (!run->calm && faults->awaits_founding) crash_most_founders(faults);
    if (run->calm || run->is_fair || run_now_ms(run) < faults->next_ms) return;
    faults->next_ms = run_now_ms(run) + random_below(run->random, faults->interval_ms);
    wounds_review(run);
    if (run->wounding && random_one_in(run->random, 3))
        wounds[draw_from_subset(run, faults->wounds, COUNT_OF(wounds))](run);
    else
        kinds[draw_from_subset(run, faults->kinds, COUNT_OF(kinds))](faults);
}

void faults_stop(struct faults *faults) {
    struct run *run = faults->run;
    log_info("the faults stop");
    run->calm = true;
    run->blackout_on_next_ack = false;
    NODE_EACH (node, run, ANYONE) {
        sim_crash_at_file_call(node->machine, SIM_KILL, 0);
        cluster_set_clock(node, 0);
    }
    faults_tick(faults);
}
