/* cluster.h: real masters in the simulator, with scripted tablet servers that only keep a list of
 * the replicas that they were told to hold. */
#pragma once

#include "base/sim/sim.h"
#include "base/vec.h"
#include "master/master.h"
#include "rpc/convert.h"
#include "tests/unit/test.h"

enum { MASTERS = 3, TSERVERS = 4 };

extern Puku__Levels present_levels; /* What a new server of this release reports. */

struct held_replica {
    struct id tablet;
    bool leads, sealed;
    uint32_t version;
    uint64_t term;
};

struct fake_tserver {
    struct cluster *cluster;
    struct sim_machine *machine;
    struct env *env;
    struct id id, cluster_id;
    struct address address;
    struct rpc_server *rpc;
    struct rpc_pool pool;
    struct timer timer;
    VEC(struct held_replica) replicas;
    size_t creates, alters, refusals;
    uint64_t rows;               /* In each replica. */
    uint64_t clock;              /* Only probes move it. */
    bool stalled, keeps_dropped; /* It refuses to alter its replicas, or to seal and delete them. */
};

struct cluster {
    struct sim *sim;
    struct budget budget;
    struct address addresses[MASTERS];
    struct sim_machine *machines[MASTERS];
    struct master *masters[MASTERS];
    struct fake_tserver tservers[TSERVERS];
    /* Gets the tablet servers' calls about transactions, with the fake_tserver as its arg. */
    rpc_handler_fn *on_transaction;
    struct rpc_pool client;
    struct arena arena; /* Holds the replies. */
};

/* The tablet servers run, and the masters are down. */
struct cluster *cluster_new(uint64_t seed);
void cluster_free(struct cluster *cluster);
void cluster_boot(struct cluster *cluster, size_t master, const char *dir);
void cluster_boot_all(struct cluster *cluster);
size_t cluster_leader(struct cluster *cluster); /* Waits until one master says that it leads. */
size_t cluster_replicas(const struct cluster *cluster); /* On all tablet servers. */

/* A test whose state is a cluster in which all servers run. */
#define WITH_CLUSTER(test) cmocka_unit_test_setup_teardown(test, cluster_set_up, cluster_tear_down)
int cluster_set_up(void **state);
int cluster_tear_down(void **state);

/* These give the error of the RPC layer or of the reply's error field. reply may be NULL. */
MUST_USE struct error *cluster_ask(struct cluster *cluster, size_t master,
                                   const struct rpc_method *method, const void *request,
                                   void *reply);
/* Asks the leader, and again if it has changed. */
MUST_USE struct error *cluster_call(struct cluster *cluster, const struct rpc_method *method,
                                    const void *request, void *reply);

/* A table with the key k INT32, hashed into buckets. */
Kudu__CreateTableRequest *table_request(struct cluster *cluster, const char *name,
                                        uint32_t buckets);
Kudu__TableRef *table_ref(struct cluster *cluster, const char *name);
void cluster_create(struct cluster *cluster, const char *name, uint32_t buckets); /* And waits. */
MUST_USE struct error *cluster_drop(struct cluster *cluster, const char *name);
