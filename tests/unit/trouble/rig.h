/* rig.h: the shipped servers and client in the simulator, on machines with several disks. Tables
 * have the columns k and v, and the rig knows which rows were acknowledged. PUKU_ROUND=7 gives
 * every test other seeds, and PUKU_VERBOSE=1 shows the servers' logs. */
#pragma once

#include "base/sim/sim.h"
#include "client/core/session.h"
#include "master/master.h"
#include "server/disks.h"
#include "tests/unit/test.h"
#include "tserver/replica.h"

#define RIG_RESERVE (256 * KIB)

enum { MAX_MASTERS = 3, MAX_TSERVERS = 4, TABLETS = 4 };
enum mount { DATA0, DATA1, LOG, MOUNT_COUNT };

/* Runs the rig until ok holds, which must be within a virtual minute. */
#define AWAIT(rig, ok)                                                                             \
    for (int waited_ms = 0; !(ok); waited_ms += 50) {                                              \
        if (waited_ms > 60000) FAIL("seed %d: still not so: %s", (rig)->options.seed, #ok);        \
        sim_run_for((rig)->sim, 50);                                                               \
    }

struct rig_options {
    int seed;
    size_t masters, tservers;
    bool one_disk; /* All of a server's folders are on the same. */
};

struct host {
    struct rig *rig;
    struct sim_machine *machine;
    struct address address;
    struct sim_disk *disks[MOUNT_COUNT];
    size_t dir_count; /* How many data folders its next start is given. */
    struct master *master;
    struct tserver *tserver;
    const struct server *server;
};

struct rig {
    struct rig_options options;
    struct sim *sim;
    struct host masters[MAX_MASTERS], tservers[MAX_TSERVERS];
    struct address addresses[MAX_MASTERS];
    struct client *client;
    struct schema *schema;
    VEC(struct rig_table *) tables;
    bool done;
    struct error *err;
};

struct rig_table {
    struct rig *rig;
    struct client_table *handle;
    struct session *session;
    VEC(bool) acknowledged; /* By key. */
    struct error *refusal;  /* The first since the last table_flush. */
};

struct rig *rig_new(struct rig_options options); /* With every server started. */
void rig_free(struct rig *rig);

void host_restart(struct host *host, enum sim_crash how); /* Or starts it. */
void host_fill(struct host *host, enum mount mount);      /* To the last byte. */
void host_fill_all(struct host *host);
void host_free_all(struct host *host);
enum disk_state host_disk_state(const struct host *host, enum mount mount);
/* The same, as the first master has heard it. */
enum disk_state host_reported_state(const struct host *host, enum mount mount);

/* Of a tablet server's replicas on a data disk, or with LOG of all. */
struct head_count {
    size_t all, running, leading, failed;
    uint64_t rows, unflushed_bytes;
};

struct head_count host_count(const struct host *host, enum mount mount);
struct host *rig_busiest(struct rig *rig);        /* It leads the most tablets. */
struct host *rig_leading_master(struct rig *rig); /* Or NULL. */

MUST_USE struct error *rig_create(struct rig *rig, const char *name, int replicas);
MUST_USE struct error *rig_drop(struct rig *rig, const char *name);
struct rig_table *rig_new_table(struct rig *rig, const char *name,
                                int replicas); /* On every disk. */

void table_add(struct rig_table *table, size_t rows); /* With new keys; they are sent meanwhile. */
MUST_USE struct error *table_flush(struct rig_table *table);
MUST_USE struct error *table_write(struct rig_table *table, size_t rows);
void table_check(struct rig_table *table); /* A scan gives every acknowledged row, once. */
