/* rig.h: real masters and real tablet servers in the simulator, seen through the leading master. */
#pragma once

#include "master/state.h"
#include "rpc/admin.h"
#include "tests/unit/master/cluster.h"
#include "tserver/tserver.h"

enum { MAX_NODES = 7, GRACE_MS = 20000, PATIENCE_MS = 6000, ROWS = 100 };

struct node {
    struct sim_machine *machine;
    struct address address;
    const char *name; /* Its address as text. */
    const char *rack;
    struct id id;
    struct id to_lose; /* A tablet whose folder is gone at the next start. */
};

struct rig {
    struct cluster *cluster; /* Its scripted tablet servers are down. */
    struct sim *sim;
    struct node nodes[MAX_NODES];
    size_t node_count;
};

/* A test whose state is a rig with masters, and no tablet server yet. */
#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)
int rig_set_up(void **state);
int rig_tear_down(void **state);

/* One for each letter, which names its rack. Waits until they have been heard. */
void rig_add_nodes(struct rig *rig, const char *racks);
void rig_boot(struct rig *rig, struct node *node);
void rig_restart_masters(struct rig *rig);
struct node *rig_node(struct rig *rig, struct id server);
struct master *rig_master(struct rig *rig);

MUST_USE struct error *rig_begin_table(struct rig *rig, const char *name, uint32_t tablets,
                                       int32_t replicas);
void rig_create(struct rig *rig, const char *name, uint32_t tablets, int32_t replicas); /* Waits. */
/* These are good until the masters restart. */
const struct table *rig_table(struct rig *rig, const char *name);
const struct tablet_record *rig_tablet(struct rig *rig, const char *table); /* Its first. */
struct node *rig_leader(struct rig *rig, const struct tablet_record *tablet);
struct node *rig_follower(struct rig *rig, const struct tablet_record *tablet);
struct node *rig_outsider(struct rig *rig, const struct tablet_record *tablet);
size_t rig_members_on(struct rig *rig, const struct node *node); /* By the catalog. */
size_t rig_folders_on(struct rig *rig, const struct node *node); /* With a manifest, on its disk. */

/* Upserts ROWS rows into a table of one tablet, through that server. */
MUST_USE struct error *rig_write(struct rig *rig, const struct node *node, struct id tablet);
MUST_USE struct error *rig_set_mode(struct rig *rig, const char *server, enum server_mode mode);

/* Every tablet is at rest, and no live server holds anything else. */
bool rig_is_at_rest(struct rig *rig);
void assert_rests_within(struct rig *rig, uint64_t limit_ms);
void assert_rows_on_all(struct rig *rig, const struct tablet_record *tablet);

#define WAIT_UNTIL(rig, limit_ms, condition)                                                       \
    for (uint64_t waited_ = 0; !(condition); waited_++, sim_run_for((rig)->sim, 1))                \
        if (waited_ == (limit_ms)) FAIL("waited in vain until %s", #condition)
