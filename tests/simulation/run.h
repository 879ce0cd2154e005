/* run.h: one seed's cluster, clients and faults. README.md tells the story of a run. */
#pragma once

#include "base/map.h"
#include "base/sim/sim.h"
#include "base/vec.h"
#include "client/core/client.h"
#include "master/master.h"
#include "tests/simulation/coverage.h"
#include "tserver/tserver.h"

enum { MAX_NODES = 32, MAX_DATA_DISKS = 3, STEADY_CLIENTS = 2 };

/* Bits, so that several can be asked for. */
enum role { MASTER = 1, TSERVER = 2, CLIENT = 4, SERVERS = MASTER | TSERVER, ANYONE = 7 };

/* What the operator has yet to get done for a master. */
enum errand { ERRAND_NONE, ERRAND_ADD, ERRAND_REMOVE };

struct node {
    struct run *run;
    enum role role;
    char name[16]; /* Also its first host name. */
    struct address address;
    struct sim_machine *machine;
    size_t rack, data_disks;
    bool has_log_disk;
    bool gone; /* For good. */
    enum errand errand;
    int64_t clock_error_us; /* How far its wall clock is ahead of the time of day. */

    /* wounds.c */
    bool in_doubt, has_moved;
    uint64_t doubt_until_ms;     /* At least. */
    unsigned failed_disks;       /* A bit for each. */
    bool hopeless;               /* It cannot start, and nothing can be done about it. */
    bool had_flips, had_errors;  /* Ever: what may explain the failure of a replica. */
    struct map failed_creations; /* By tablet. Its files may have outlasted its log. */
    size_t wipes;
    bool formatted;           /* It has started since the last. */
    bool is_between_catalogs; /* An admission may have removed its old one, and not made the new. */

    /* Its latest process, which may be dead. */
    struct env *env;
    size_t life; /* No two processes of a run have the same. */
    struct wal *wal;
    struct master *master;
    struct tserver *tserver;
    struct client *client;
    struct map groups; /* Each struct raft_group whose core runs, by id. */
    uint64_t stop_began_ms;

    /* When to end a fault; 0 if there is none. */
    uint64_t boot_at_ms, thaw_at_ms, restart_at_ms, disks_sound_at_ms, new_disk_at_ms;
};

struct run {
    uint64_t seed;
    struct sim *sim;
    struct random *random;
    struct coverage *coverage;

    struct node nodes[MAX_NODES]; /* The clients come first, and of those the steady ones. */
    size_t node_count, lives;
    struct tserver_options tserver_options;
    struct master_options master_options;
    uint64_t silence_ms; /* How long a dead server goes unnoticed: the scale of all other times. */
    size_t racks;        /* 0 if servers name none. */
    int32_t replicas;    /* Of a new table. */
    int64_t skipped_us;  /* How far the time of day has leapt, on all wall clocks at once. */
    VEC(struct trial *) trials;
    struct warehouse *warehouse; /* NULL unless there is a lake. */
    struct bank *bank;           /* NULL in most seeds. */

    bool calm;      /* The faults have stopped. */
    bool is_fair;   /* No new ones strike just now: tiers.c lets tablets go cold. */
    bool was_whole; /* The masters have founded the cluster. */
    bool wounding, reckless, overdrawn; /* See wounds.h. */
    bool clocks_jumped, disks_failed, disks_filled, bits_flipped;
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

/* The nodes of those roles that are not gone. */
#define NODE_EACH(each, run, roles)                                                                \
    for (struct node *each = cluster_next(run, NULL, roles); each;                                 \
         each = cluster_next(run, each, roles))

struct node *cluster_next(struct run *run, struct node *after, enum role roles);
size_t cluster_count(struct run *run, enum role roles);
struct node *cluster_draw(struct run *run, enum role roles);
size_t cluster_list_masters(struct run *run, struct address out[MAX_NODES]);
struct node *cluster_node_of(struct run *run, const struct env *env); /* NULL for an old process. */
/* Disks from 0 are for data. The one after them is the log's, if it has its own. */
struct sim_disk *cluster_disk(const struct node *node, size_t index);
size_t cluster_disk_of(const struct node *node, const char *path);

static inline size_t cluster_disks(const struct node *node) {
    return node->data_disks + node->has_log_disk;
}

static inline size_t cluster_log_disk(const struct node *node) {
    return node->has_log_disk ? node->data_disks : 0;
}

/* With room to spare for the servers that the operator may have to add. */
static inline bool cluster_can_grow(const struct run *run) {
    return run->node_count < MAX_NODES / 2 + 4;
}

void cluster_start(struct run *run); /* Draws its shape, and starts the clients. */
void cluster_release(struct run *run);
struct node *cluster_add(struct run *run, enum role role); /* It is down. */
void cluster_set_clock(struct node *node, int64_t error_us);
void cluster_boot(struct node *node);
void cluster_switch_off(struct node *node); /* For good. */
void cluster_black_out(struct run *run);    /* Cuts the power of every server. */
