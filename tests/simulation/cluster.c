/* cluster.c: the machines of a run, and the shipped servers and clients on them. */
#include <stdio.h>

#include "base/log.h"
#include "raft/log/wal.h"
#include "tests/simulation/bank.h"
#include "tests/simulation/wounds.h"
#include "tserver/shard.h"

enum { PORT = 7050 };

static const char *const data_mounts[MAX_DATA_DISKS] = {"/disk1", "/disk2", "/disk3"};
static const char *const data_dirs[MAX_DATA_DISKS] = {"/disk1/puku", "/disk2/puku", "/disk3/puku"};
static const char *const racks[] = {"/a", "/b", "/c", "/d"};

struct node *cluster_next(struct run *run, struct node *after, enum role roles) {
    struct node *node = after ? after + 1 : run->nodes;
    for (; node < run->nodes + run->node_count; node++)
        if ((node->role & roles) && !node->gone) return node;
    return NULL;
}

size_t cluster_count(struct run *run, enum role roles) {
    size_t count = 0;
    NODE_EACH (node, run, roles) count++;
    return count;
}

struct node *cluster_draw(struct run *run, enum role roles) {
    struct node *node = cluster_next(run, NULL, roles);
    for (size_t skip = random_below(run->random, cluster_count(run, roles)); skip; skip--)
        node = cluster_next(run, node, roles);
    return node;
}

struct node *cluster_node_of(struct run *run, const struct env *env) {
    NODE_EACH (node, run, ANYONE)
        if (node->env && node->env->loops == env->loops) return node;
    return NULL;
}

static const char *mount_of(const struct node *node, size_t index) {
    CHECK(node->data_disks <= MAX_DATA_DISKS);
    return index < node->data_disks ? data_mounts[index] : "/fast";
}

struct sim_disk *cluster_disk(const struct node *node, size_t index) {
    return sim_disk_at(node->machine, mount_of(node, index));
}

size_t cluster_disk_of(const struct node *node, const char *path) {
    size_t index = 0;
    while (cluster_disk(node, index) != sim_disk_at(node->machine, path)) index++;
    return index;
}

struct node *cluster_add(struct run *run, enum role role) {
    CHECK(run->node_count < MAX_NODES);
    size_t number = 1;
    for (size_t i = 0; i < run->node_count; i++) number += run->nodes[i].role == role;
    struct node *node = &run->nodes[run->node_count++];
    *node = (struct node){.run = run, .role = role, .address.port = PORT};
    const char *kind = role == MASTER ? "master" : role == TSERVER ? "tserver" : "client";
    snprintf(node->name, sizeof node->name, "%s%zu", kind, number);
    memcpy(node->address.host, node->name, sizeof node->name);
    size_t loops = role == CLIENT ? 1 : run_draw_scale(run, 1, 3);
    node->machine = sim_add_machine(run->sim, node->name, loops);
    cluster_set_clock(node, 0);
    if (role == CLIENT) return node;
    node->data_disks = role == MASTER ? 1 : run_draw_scale(run, 1, MAX_DATA_DISKS);
    node->rack = run->racks ? random_below(run->random, run->racks) : 0;
    node->has_log_disk = random_one_in(run->random, 3);
    for (size_t i = 0; i < cluster_disks(node); i++) sim_add_disk(node->machine, mount_of(node, i));
    return node;
}

void cluster_set_clock(struct node *node, int64_t error_us) {
    node->clock_error_us = error_us;
    sim_set_clock_offset(node->machine, node->run->skipped_us + error_us);
}

/* The shape */

/* Most seeds run on short timeouts, so that a few virtual seconds hold many elections. */
static struct raft_timing draw_timing(struct run *run) {
    struct raft_timing timing = {.copy_hold_ms = (uint32_t)run_draw_scale(run, 200, 20000)};
    run->silence_ms = 2000;
    if (random_one_in(run->random, 8)) return timing;
    run->silence_ms = timing.silence_ms = 600;
    timing.heartbeat_ms = 150;
    timing.election_ms = 50;
    timing.stall_ms = (uint32_t)run_draw_scale(run, 500, 2000);
    return timing;
}

/* Sizes are tiny, so that a few thousand rows meet all that a few billion would. */
static void draw_options(struct run *run) {
    struct server_options server = {
        .memory_bytes = SERVER_MIN_MEMORY,
        .timing = draw_timing(run),
    };
    server.segment_bytes = run_draw_scale(run, 4 * KIB, 32 * KIB);
    server.log_bytes = run_draw_scale(run, 8 * KIB, 255 * KIB);
    server.reserve_bytes = run_draw_scale(run, 16 * KIB, 128 * KIB);
    server.probe_ms = run->silence_ms / 2;
    server.hang_ms = run_draw_scale(run, run->silence_ms, 4 * run->silence_ms);
    server.copy_rate = run_draw_scale(run, 64 * KIB, 4 * MIB);
    server.copies_at_once = run_draw_scale(run, 1, 8);
    server.stop_ms = 4 * run->silence_ms;

    struct tserver_options *tserver = &run->tserver_options;
    tserver->server = server;
    tserver->flush_bytes = run_draw_scale(run, 4 * KIB, MIB);
    tserver->flush_age_ms = run_draw_scale(run, 300, 30000);
    tserver->rowset_bytes = run_draw_scale(run, 2 * KIB, 256 * KIB);
    tserver->scrub_interval_ms = run_draw_scale(run, 2000, 8000);
    tserver->scanner_idle_ms = run_draw_scale(run, 1000, 60000);

    struct master_options *master = &run->master_options;
    master->server = server;
    master->grace_ms = run_draw_scale(run, run->silence_ms, 10 * run->silence_ms);
    master->patience_ms = run_draw_scale(run, 2 * run->silence_ms, 10 * run->silence_ms);
    master->pin_ms = run_draw_scale(run, 100, 4000);
    master->calm_ms = run_draw_scale(run, 300, 2000);
    if (random_one_in(run->random, 4))
        master->balance = random_one_in(run->random, 2) ? BALANCE_LEADERS : BALANCE_OFF;
    master->scrub_interval_ms = run_draw_scale(run, 1000, 8000);
    master->checkpoint_entries = run_draw_scale(run, 1, 32);

    struct sim_delays *delays = sim_delays(run->sim);
    delays->task_us = run_draw_scale(run, 2, 200);
    delays->job_us = run_draw_scale(run, 20, 2000);
    delays->sync_us = run_draw_scale(run, 100, 10000);
    delays->network_us = run_draw_scale(run, 50, 5000);
}

void cluster_start(struct run *run) {
    static const size_t tserver_counts[] = {1, 3, 3, 3, 3, 3, 4, 4, 4, 5};
    if (random_one_in(run->random, 6)) run->racks = 2 + random_below(run->random, 3);
    for (size_t i = STEADY_CLIENTS + (random_below(run->random, 2) || seed_has_bank(run->seed));
         i > 0; i--)
        cluster_add(run, CLIENT);
    size_t masters = random_one_in(run->random, 2) ? 1 : 3;
    for (size_t i = 0; i < masters; i++) cluster_add(run, MASTER);
    size_t tservers = tserver_counts[random_below(run->random, COUNT_OF(tserver_counts))];
    for (size_t i = 0; i < tservers; i++) cluster_add(run, TSERVER);
    run->replicas = tservers < 3 ? 1 : 3;
    draw_options(run);
    NODE_EACH (node, run, CLIENT) cluster_boot(node);
}

/* Processes */

static void count_work(const struct node *node, struct coverage *coverage) {
    if (node->wal) coverage->segments_trimmed += wal_status(node->wal).segments_trimmed;
    if (!node->tserver) return;
    const struct tserver_counts *counts = tserver_counts(node->tserver);
    coverage->flushes += counts->flushes;
    coverage->compactions += counts->compactions;
    coverage->replicas_copied += counts->copies;
    coverage->scrub_passes += counts->scrubs;
    coverage->refusals_for_memory += counts->busy_refusals;
    for (size_t i = 0; i < node->env->loop_count; i++)
        coverage->calls_parked_for_commits += node->tserver->shards[i].parties.parkings;
}

static void forget_process(struct node *node) {
    count_work(node, node->run->coverage);
    map_release(&node->groups);
    node->groups = (struct map){0};
    node->wal = NULL;
    node->master = NULL;
    node->tserver = NULL;
    node->boot_at_ms = node->thaw_at_ms = node->restart_at_ms = node->stop_began_ms = 0;
}

/* Whoever starts a process knows the present masters. */
size_t cluster_list_masters(struct run *run, struct address out[MAX_NODES]) {
    size_t count = 0;
    NODE_EACH (node, run, MASTER)
        if (node->errand != ERRAND_ADD) out[count++] = node->address;
    return count;
}

static void on_refused(void *arg, struct error *err) {
    const struct node *node = arg;
    run_fail(node->run, "%s takes its cluster for another: %s", node->name, err->text);
}

static void place(struct node *node, struct address masters[MAX_NODES],
                  struct server_options *options) {
    options->masters = masters;
    options->master_count = cluster_list_masters(node->run, masters);
    options->refused = on_refused;
    options->refused_arg = node;
    options->listen = node->address;
    options->dirs = data_dirs;
    options->dir_count = node->data_disks;
    options->log_dir = node->has_log_disk ? "/fast/puku" : NULL;
}

static struct error *start_server(struct node *node) {
    struct address masters[MAX_NODES];
    if (node->role == MASTER) {
        struct master_options options = node->run->master_options;
        place(node, masters, &options.server);
        TRY(master_start(node->env, &options, &node->master));
        sim_keep(node->env, node->master);
    } else {
        struct tserver_options options = node->run->tserver_options;
        place(node, masters, &options.server);
        if (node->run->racks) options.rack = racks[node->rack];
        TRY(tserver_start(node->env, &options, &node->tserver));
        sim_keep(node->env, node->tserver);
    }
    return NULL;
}

static void start_client(struct node *node) {
    struct run *run = node->run;
    struct address masters[MAX_NODES];
    node->client = client_new(node->env, masters, cluster_list_masters(run, masters),
                              run_draw_scale(run, run->silence_ms, 12 * run->silence_ms));
    sim_keep(node->env, node->client);
}

void cluster_boot(struct node *node) {
    struct run *run = node->run;
    forget_process(node);
    sim_set_disk_faults(node->machine, NULL, NULL);
    node->env = sim_boot(node->machine);
    node->life = run->lives++;
    log_info("boots");
    if (node->role == CLIENT) {
        start_client(node);
        return;
    }
    if (!run->calm && random_one_in(run->random, 12))
        sim_crash_at_file_call(node->machine, SIM_POWER_CUT, run_draw_scale(run, 1, 50));
    struct error *err = start_server(node);
    node->formatted |= !err;
    run->coverage->crashes_in_start_up += !sim_is_up(node->machine);
    if (err && sim_is_up(node->machine)) wounds_handle_refusal(node, err);
    if (!err) wounds_handle_start(node);
    error_free(err);
}

void cluster_switch_off(struct node *node) {
    log_info("%s is switched off for good", node->name);
    sim_crash(node->machine, SIM_POWER_CUT);
    node->gone = true;
}

void cluster_black_out(struct run *run) {
    log_info("every server loses power");
    run->coverage->blackouts += !run->calm;
    run->blackout_on_next_ack = false;
    NODE_EACH (node, run, SERVERS) sim_crash(node->machine, SIM_POWER_CUT);
}

void cluster_release(struct run *run) {
    for (struct node *node = run->nodes; node < run->nodes + run->node_count; node++) {
        sim_crash(node->machine, SIM_KILL);
        forget_process(node);
        map_release(&node->failed_creations);
    }
}
