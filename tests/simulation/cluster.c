/* cluster.c: the machines of a run, and the shipped servers and clients on them. */
#include <stdio.h>

#include "base/log.h"
#include "master/master.h"
#include "raft/log/wal.h"
#include "tests/simulation/run.h"

enum { PORT = 7050 };

static void add_nodes(struct run *run, enum node_role role, const char *name, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct node *node = &run->nodes[run->node_count++];
        *node = (struct node){.run = run, .role = role, .address.port = PORT};
        snprintf(node->address.host, sizeof node->address.host, "%s%zu", name, i + 1);
        size_t loops = role == NODE_CLIENT ? 1 : 1 + random_below(run->random, 3);
        node->machine = sim_add_machine(run->sim, node->address.host, loops);
        if (role == NODE_MASTER) run->masters[i] = node->address;
    }
}

/* Sizes are tiny, so that a few thousand rows meet all that a few billion would. */
static void draw_options(struct run *run) {
    struct tserver_options *options = &run->options;
    options->server = (struct server_options){
        .masters = run->masters,
        .master_count = run->master_count,
        .memory_bytes = SERVER_MIN_MEMORY,
        .segment_bytes = run_draw_scale(run, 4 * KIB, 64 * KIB),
        .log_bytes = run_draw_scale(run, 16 * KIB, 512 * KIB),
        .timing.copy_hold_ms = (uint32_t)run_draw_scale(run, 500, 20000),
    };
    if (random_one_in(run->random, 2)) {
        options->server.timing.heartbeat_ms = 100;
        options->server.timing.silence_ms = 500;
        options->server.timing.election_ms = 50;
    }
    options->flush_bytes = run_draw_scale(run, 4 * KIB, MIB);
    options->flush_age_ms = run_draw_scale(run, 300, 30000);
    options->rowset_bytes = run_draw_scale(run, 2 * KIB, 256 * KIB);
    options->scanner_idle_ms = run_draw_scale(run, 1000, 60000);
    *sim_delays(run->sim) = (struct sim_delays){
        .task_us = run_draw_scale(run, 2, 200),
        .job_us = run_draw_scale(run, 20, 2000),
        .sync_us = run_draw_scale(run, 100, 10000),
        .network_us = run_draw_scale(run, 50, 5000),
    };
}

static struct error *start_server(struct run *run, struct node *node) {
    static const char *const dirs[] = {"/disk1/puku", "/disk2/puku"};
    struct tserver_options options = run->options;
    options.server.listen = node->address;
    options.server.dirs = dirs;
    options.server.dir_count = 1;
    if (node->role == NODE_MASTER) {
        struct master *master = NULL;
        struct master_options own = {options.server, .checkpoint_entries = 1 + run->seed % 8};
        TRY(master_start(node->env, &own, &master));
        sim_keep(node->env, master);
        return NULL;
    }
    options.server.dir_count += (size_t)(node - run->nodes) % 2;
    TRY(tserver_start(node->env, &options, &node->tserver));
    sim_keep(node->env, node->tserver);
    return NULL;
}

void cluster_boot(struct run *run, struct node *node) {
    node->boot_at_ms = node->thaw_at_ms = node->repair_at_ms = 0;
    sim_set_disk_faults(node->machine, NULL, NULL);
    node->env = sim_boot(node->machine);
    log_info("boots");
    if (!run->calm && random_one_in(run->random, 8))
        sim_crash_at_file_call(node->machine, SIM_POWER_CUT, run_draw_scale(run, 1, 50));
    run->booting = node;
    struct error *err = start_server(run, node);
    if (err && sim_is_up(node->machine))
        run_fail(run, "%s could not start: %s", node->address.host, err->text);
    run->coverage->crashes_in_start_up += err != NULL;
    error_free(err);
}

static void count_work(const struct node *node, struct coverage *coverage) {
    coverage->segments_trimmed += wal_status(node->wal).segments_trimmed;
    if (node->role != NODE_TSERVER) return;
    const struct tserver_counts *counts = tserver_counts(node->tserver);
    coverage->flushes += counts->flushes;
    coverage->compactions += counts->compactions;
    coverage->replicas_copied += counts->copies;
    coverage->refusals_for_memory += counts->busy_refusals;
}

void cluster_crash(struct run *run, struct node *node, enum sim_crash how) {
    if (sim_is_up(node->machine)) count_work(node, run->coverage);
    sim_crash(node->machine, how);
}

void cluster_black_out(struct run *run) {
    log_info("every server loses power");
    run->coverage->blackouts += !run->calm;
    run->blackout_on_next_ack = false;
    for (size_t i = 0; i < run->server_count; i++)
        cluster_crash(run, &run->nodes[i], SIM_POWER_CUT);
}

void cluster_start(struct run *run) {
    static const size_t tserver_counts[] = {1, 3, 3, 3, 3, 4, MAX_TSERVERS};
    add_nodes(run, NODE_MASTER, "master", random_one_in(run->random, 2) ? 1 : MAX_MASTERS);
    run->master_count = run->node_count;
    add_nodes(run, NODE_TSERVER, "tserver",
              tserver_counts[random_below(run->random, COUNT_OF(tserver_counts))]);
    run->server_count = run->node_count;
    add_nodes(run, NODE_CLIENT, "client", 2 + random_below(run->random, MAX_CLIENTS - 1));
    draw_options(run);

    for (size_t i = run->server_count; i < run->node_count; i++) {
        struct node *node = &run->nodes[i];
        node->env = sim_boot(node->machine);
        node->client = client_new(node->env, run->masters, run->master_count,
                                  run_draw_scale(run, 1000, 16000));
    }
}
