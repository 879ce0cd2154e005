/* run.h: one seed's cluster, clients and faults. README.md tells the story of a run. */
#pragma once

#include "base/sim/sim.h"
#include "base/vec.h"
#include "client/core/client.h"
#include "tests/simulation/coverage.h"
#include "tserver/tserver.h"

enum { MAX_MASTERS = 3, MAX_TSERVERS = 5, MAX_CLIENTS = 4 };
enum { MAX_NODES = MAX_MASTERS + MAX_TSERVERS + MAX_CLIENTS };

enum node_role { NODE_MASTER, NODE_TSERVER, NODE_CLIENT };

struct node {
    struct run *run;
    enum node_role role;
    struct address address;
    struct sim_machine *machine;
    struct env *env;
    struct wal *wal; /* A server's, while it is up. */
    struct tserver *tserver;
    struct client *client;                         /* A client's. */
    uint64_t boot_at_ms, thaw_at_ms, repair_at_ms; /* 0 if none is planned. */
};

struct run {
    uint64_t seed;
    struct sim *sim;
    struct random *random;
    struct coverage *coverage;

    struct node nodes[MAX_NODES]; /* The masters, the tablet servers, then the clients. */
    size_t master_count, server_count, node_count;
    struct address masters[MAX_MASTERS];
    struct tserver_options options; /* What the servers share. */
    struct node *booting;

    bool calm; /* The faults have stopped. */
    bool clocks_jumped, disks_failed;
    bool blackout_on_next_ack; /* The worst moment for one. */
};

/* Gives the trace hash. A failure ends the process. */
uint64_t run_seed(uint64_t seed, struct coverage *coverage);
NORETURN PRINTF(2, 3) void run_fail(const struct run *run, const char *format, ...);

static inline uint64_t run_now_ms(const struct run *run) {
    return sim_now_us(run->sim) / 1000;
}

/* From low to high, with each doubling about as likely as the next. */
uint64_t run_draw_scale(struct run *run, uint64_t low, uint64_t high);

/* cluster.c */

void cluster_start(struct run *run); /* Draws its shape, too. */
void cluster_boot(struct run *run, struct node *node);
void cluster_crash(struct run *run, struct node *node, enum sim_crash how);
void cluster_black_out(struct run *run); /* Cuts the power of every server. */

static inline size_t cluster_tservers(const struct run *run) {
    return run->server_count - run->master_count;
}

/* probes.c */

void probes_attach(struct run *run);
void probes_detach(void);
