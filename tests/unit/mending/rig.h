/* rig.h: a real master, tablet servers and client in the simulator, with a table of one tablet. A
 * row's value does not compress, and follows from its key and a version. */
#pragma once

#include "base/sim/sim.h"
#include "client/core/session.h"
#include "tests/unit/test.h"
#include "tserver/tserver.h"

enum { MAX_NODES = 5, MAX_KEYS = 1 << 16, VALUE_BYTES = 200 };

struct node {
    struct sim_machine *machine;
    struct tserver *tserver;
    struct tserver_options options; /* For its next start. */
};

struct rig {
    struct sim *sim;
    struct node nodes[MAX_NODES];
    size_t node_count;
    struct sim_machine *master;
    uint64_t grace_ms, master_scrub_ms;
    struct env *env; /* The client's. */
    struct client *client;
    struct rpc_pool pool;
    struct client_table *table;
    struct session *session;
    struct id tablet;
    struct arena arena;

    uint8_t versions[MAX_KEYS]; /* Of the acknowledged rows; 0 if there is none. */
    uint64_t timestamp;         /* Of the last acknowledged write. */
    bool scans_in_order;        /* And in small batches. */
    bool done;
    struct error *err, *write_err;
};

/* The servers start with those options. One that dies is replaced only after grace_ms. */
struct rig *rig_new(uint64_t seed, size_t nodes, int replicas, struct tserver_options options,
                    uint64_t grace_ms);
void rig_free(struct rig *rig);
void rig_boot(struct node *node);
void rig_restart(struct node *node, enum sim_crash how);
void rig_restart_master(struct rig *rig);

/* Runs until the condition holds, and fails if it does not within limit_ms. */
#define RUN_UNTIL(rig, limit_ms, condition)                                                        \
    for (uint64_t end_us_ = sim_now_us((rig)->sim) + (uint64_t)(limit_ms)*1000; !(condition);      \
         sim_run_for((rig)->sim, 20))                                                              \
        if (sim_now_us((rig)->sim) > end_us_) FAIL("never came true: %s", #condition)

/* reply may be NULL. A NULL node is the master. */
MUST_USE struct error *rig_call(struct rig *rig, const struct node *node,
                                const struct rpc_method *method, const void *request, void *reply);
/* Gives these keys their next version. */
MUST_USE struct error *rig_write(struct rig *rig, size_t first, size_t count);
/* Fills found, by key, with the version of each row. */
MUST_USE struct error *rig_read(struct rig *rig, size_t first, size_t count, uint8_t *found);
void rig_assert_rows(struct rig *rig); /* A scan gives exactly what was acknowledged. */
void rig_maintain(struct rig *rig, const struct node *node, const struct rpc_method *method);
void rig_flush(struct rig *rig); /* Every replica that runs. */

/* NULL unless the node is up and has a replica. */
const struct replica *rig_replica(const struct rig *rig, const struct node *node);
struct node *rig_leader(struct rig *rig);               /* Waits for one. */
struct node *rig_follower(struct rig *rig, size_t nth); /* Of the others that have a replica. */
/* That many sound voters are all of the leader's members, hold all it has, and are all there is. */
bool rig_is_whole(struct rig *rig, size_t replicas);

/* The node's files whose paths hold the text, sorted. They last as long as the rig. */
size_t rig_files(struct rig *rig, const struct node *node, const char *text, struct sim_file **out);
/* Flips a bit, that far into the first such file. */
void rig_damage(struct rig *rig, const struct node *node, const char *text, unsigned percent);
