/* The balancer in the simulator, with real masters and real tablet servers. */
#include <stdio.h>

#include "base/log.h"
#include "master/state.h"
#include "rpc/admin.h"
#include "rpc/operator.h"
#include "tests/unit/master/cluster.h"
#include "tserver/tserver.h"

enum { MAX_NODES = 6, CALM_MS = 10000, GRACE_MS = 120000, PIN_MS = 200000, GLANCE_MS = 20 };

struct node {
    struct sim_machine *machine;
    struct address address;
    const char *rack;
    struct id id;
};

struct scene {
    struct cluster *cluster; /* Its masters and its client. */
    enum balance_mode mode;
    struct node nodes[MAX_NODES];
    size_t node_count;
    size_t leader;      /* Of the masters. */
    size_t most_moving; /* At any glance. */
};

static void boot_master(struct scene *scene, size_t index) {
    struct cluster *cluster = scene->cluster;
    struct master_options options = {.server = {.dirs = (const char *[]){"/data"},
                                                .dir_count = 1,
                                                .listen = cluster->addresses[index],
                                                .masters = cluster->addresses,
                                                .master_count = MASTERS},
                                     .balance = scene->mode,
                                     .grace_ms = GRACE_MS,
                                     .pin_ms = PIN_MS};
    struct env *env = sim_boot(cluster->machines[index]);
    assert_ok(master_start(env, &options, &cluster->masters[index]));
    sim_keep(env, cluster->masters[index]);
}

static void boot(struct scene *scene, struct node *node) {
    struct tserver_options options = {.server = {.dirs = (const char *[]){"/data"},
                                                 .dir_count = 1,
                                                 .listen = node->address,
                                                 .masters = scene->cluster->addresses,
                                                 .master_count = MASTERS},
                                      .rack = node->rack};
    struct env *env = sim_boot(node->machine);
    struct tserver *tserver;
    assert_ok(tserver_start(env, &options, &tserver));
    sim_keep(env, tserver);
    node->id = tserver_server(tserver)->id;
}

static struct node *add_node(struct scene *scene, const char *rack) {
    struct node *node = &scene->nodes[scene->node_count];
    *node =
        (struct node){.address = {{'t', (char)('0' + scene->node_count++)}, 7050}, .rack = rack};
    node->machine = sim_add_machine(scene->cluster->sim, node->address.host, 1);
    boot(scene, node);
    return node;
}

static struct master *master_of(const struct scene *scene) {
    return scene->cluster->masters[scene->leader];
}

static void run_for(struct scene *scene, uint64_t duration_ms) {
    for (uint64_t ms = 0; ms < duration_ms; ms += GLANCE_MS) {
        sim_run_for(scene->cluster->sim, GLANCE_MS);
        size_t moving = 0;
        MAP_EACH (entry, &master_of(scene)->group.catalog.tablets)
            moving += tablet_is_moving(entry->value);
        scene->most_moving = MAX(scene->most_moving, moving);
    }
}

/* With the table "t" of 12 tablets. */
static struct scene scene_new(enum balance_mode mode, size_t nodes) {
    log_set_level(LOG_NONE);
    struct cluster *cluster = NEW(struct cluster, .sim = sim_new(1));
    struct scene scene = {cluster, mode, .node_count = 0};
    cluster->client = (struct rpc_pool){.env = sim_boot(sim_add_machine(cluster->sim, "client", 1)),
                                        .user = "ada"};
    sim_keep(cluster->client.env, cluster);
    for (size_t i = 0; i < MASTERS; i++) {
        cluster->addresses[i] = (struct address){{'m', (char)('0' + i)}, 7051};
        cluster->machines[i] = sim_add_machine(cluster->sim, cluster->addresses[i].host, 1);
    }
    for (size_t i = 0; i < MASTERS; i++) boot_master(&scene, i);
    for (size_t i = 0; i < nodes; i++) add_node(&scene, "");
    sim_run_for(cluster->sim, 5000);
    scene.leader = cluster_leader(cluster);
    cluster_create(cluster, "t", 12);
    run_for(&scene, CALM_MS);
    return scene;
}

static void scene_release(struct scene *scene) {
    cluster_free(scene->cluster);
}

/* What the leading master knows */

struct tally {
    char replicas[4 * MAX_NODES], leaders[4 * MAX_NODES]; /* Each server's count: "9 9 9 9". */
    size_t moved;   /* Replicas that are not where their tablet began. */
    uint64_t terms; /* Their sum, which each change of leader raises. */
    uint64_t members_indexes;
};

static struct tally tally_of(const struct scene *scene) {
    const struct master *master = master_of(scene);
    struct tally tally = {0};
    size_t replicas[MAX_NODES] = {0}, leaders[MAX_NODES] = {0};
    MAP_EACH (entry, &master->group.catalog.tablets) {
        const struct tablet_record *tablet = entry->value;
        int leader = roster_leader(&master->roster, tablet);
        if (leader >= 0) tally.terms += roster_replica(&master->roster, tablet, leader)->term;
        tally.members_indexes += tablet->members_index;
        for (size_t i = 0; i < scene->node_count; i++) {
            int index = tablet_index_of(tablet, scene->nodes[i].id);
            if (index < 0) continue;
            replicas[i]++;
            leaders[i] += index == leader;
            tally.moved += tablet->replicas[index].joined > 0;
        }
    }
    for (size_t i = 0; i < scene->node_count; i++) {
        snprintf(strchr(tally.replicas, 0), 4, i ? " %zu" : "%zu", replicas[i] % 100);
        snprintf(strchr(tally.leaders, 0), 4, i ? " %zu" : "%zu", leaders[i] % 100);
    }
    return tally;
}

#define assert_counts(scene, wanted_replicas, wanted_leaders)                                      \
    do {                                                                                           \
        struct tally tally_ = tally_of(scene);                                                     \
        assert_string_equal(tally_.replicas, wanted_replicas);                                     \
        assert_string_equal(tally_.leaders, wanted_leaders);                                       \
    } while (0)

static void assert_still_for(struct scene *scene, uint64_t duration_ms) {
    struct tally before = tally_of(scene);
    run_for(scene, duration_ms);
    assert_int_equal(tally_of(scene).terms, before.terms);
    assert_int_equal(tally_of(scene).members_indexes, before.members_indexes);
}

static const struct tablet_record *first_tablet(const struct scene *scene) {
    const struct table *table =
        map_get(&master_of(scene)->group.catalog.tables_by_name, slice_of_text("t"));
    return table->tablets.items[0];
}

static struct node *leader_of(struct scene *scene, const struct tablet_record *tablet) {
    int leader = roster_leader(&master_of(scene)->roster, tablet);
    assert_true(leader >= 0);
    struct node *node = scene->nodes;
    while (!id_equal(node->id, tablet->replicas[leader].server)) node++;
    return node;
}

/* What an operator does */

static void set_mode(struct scene *scene, const struct node *node, Puku__ServerMode mode) {
    struct id_text name = id_format(node->id);
    Puku__SetServerModeRequest request = PUKU__SET_SERVER_MODE_REQUEST__INIT;
    request.server = name.text;
    request.mode = mode;
    assert_ok(cluster_call(scene->cluster, &RPC_SET_SERVER_MODE, &request, NULL));
}

static void on_told(void *done, const struct rpc_reply *reply UNUSED, struct error *err) {
    assert_ok(err);
    *(bool *)done = true;
}

static void tell(struct scene *scene, const struct node *node, const struct rpc_method *method,
                 const void *request) {
    bool done = false;
    rpc_channel_call(rpc_pool_get(&scene->cluster->client, &node->address), method, request,
                     (struct rpc_options){0}, on_told, &done);
    assert_true(sim_run_until(scene->cluster->sim, &done, 5000));
}

static void set_quiescing(struct scene *scene, const struct node *node, bool quiescing) {
    Kudu__QuiesceRequest request = KUDU__QUIESCE_REQUEST__INIT;
    PB_SET(&request, quiesce, quiescing);
    tell(scene, node, &RPC_QUIESCE, &request);
}

static Puku__RebalanceReply *rebalance(struct scene *scene, uint32_t max_moves) {
    Puku__RebalanceRequest request = PUKU__REBALANCE_REQUEST__INIT;
    request.max_moves = max_moves;
    Puku__RebalanceReply *reply;
    assert_ok(cluster_call(scene->cluster, &RPC_REBALANCE, &request, &reply));
    return reply;
}

static void rebalance_to_the_end(struct scene *scene, uint32_t max_moves) {
    for (size_t calls = 0; calls < 600; calls++) {
        const Puku__RebalanceReply *reply = rebalance(scene, max_moves);
        if (reply->replica_moves + reply->hand_overs + reply->n_obstacles == 0) return;
        run_for(scene, 100);
    }
    FAIL("it does not end");
}

/* Scenarios */

#define SCENE(name, mode, nodes) struct scene name CLEANUP(scene_release) = scene_new(mode, nodes)

static void test_a_new_server_fills_gently_whichever_master_leads(void **state UNUSED) {
    SCENE(scene, BALANCE_ALL, 3);
    add_node(&scene, "");
    assert_still_for(&scene, CALM_MS - 1000);
    while (tally_of(&scene).moved < 3) run_for(&scene, GLANCE_MS);
    sim_crash(scene.cluster->machines[scene.leader], SIM_KILL);
    scene.leader = cluster_leader(scene.cluster);
    run_for(&scene, 5 * CALM_MS);
    assert_counts(&scene, "9 9 9 9", "3 3 3 3");
    assert_int_equal(tally_of(&scene).moved, 9);
    assert_int_equal(scene.most_moving, 2);
    assert_still_for(&scene, 2 * CALM_MS);
    assert_int_equal(master_of(&scene)->balancer.due_ms, UINT64_MAX);
}

static void test_fresh_tables_need_no_move(void **state UNUSED) {
    SCENE(scene, BALANCE_ALL, 5);
    for (uint32_t buckets = 2; buckets < 8; buckets++)
        cluster_create(scene.cluster, arena_format(&scene.cluster->arena, "u%u", buckets), buckets);
    run_for(&scene, 2 * CALM_MS);
    assert_int_equal(tally_of(&scene).members_indexes, 0);
    assert_int_equal(rebalance(&scene, 0)->replica_moves, 0);
}

static void test_a_server_that_flaps_sets_nothing_in_motion(void **state UNUSED) {
    SCENE(scene, BALANCE_ALL, 4);
    struct node *node = &scene.nodes[1];
    sim_crash(node->machine, SIM_KILL);
    run_for(&scene, 3000);
    for (uint64_t down_ms = 1000; down_ms <= 9000; down_ms += 4000) {
        boot(&scene, node);
        assert_still_for(&scene, CALM_MS - 7000);
        sim_crash(node->machine, SIM_KILL);
        assert_still_for(&scene, down_ms);
    }
    uint64_t terms = tally_of(&scene).terms;
    boot(&scene, node);
    run_for(&scene, 2 * CALM_MS);
    assert_counts(&scene, "9 9 9 9", "3 3 3 3");
    assert_in_range(tally_of(&scene).terms - terms, 3, 4);
}

static void test_a_silent_server_keeps_its_replicas_until_it_is_lost(void **state UNUSED) {
    SCENE(scene, BALANCE_ALL, 4);
    sim_crash(scene.nodes[0].machine, SIM_KILL);
    run_for(&scene, GRACE_MS / 2);
    assert_counts(&scene, "9 9 9 9", "0 4 4 4");
    const Puku__RebalanceReply *reply = rebalance(&scene, 4);
    assert_int_equal(reply->n_obstacles, 1);
    assert_string_equal(reply->obstacles[0], "server t0:7050 is down");
    add_node(&scene, "");
    run_for(&scene, GRACE_MS);
    assert_counts(&scene, "0 9 9 9 9", "0 3 3 3 3");
    assert_int_equal(rebalance(&scene, 4)->n_obstacles, 0);
}

static void test_servers_out_of_service_lead_nothing_and_get_nothing(void **state UNUSED) {
    SCENE(scene, BALANCE_ALL, 4);
    set_quiescing(&scene, &scene.nodes[0], true);
    run_for(&scene, 2 * CALM_MS);
    assert_counts(&scene, "9 9 9 9", "0 4 4 4");
    set_quiescing(&scene, &scene.nodes[0], false);
    set_mode(&scene, &scene.nodes[3], PUKU__SERVER_MODE__MAINTENANCE);
    cluster_create(scene.cluster, "u", 12);
    run_for(&scene, 3 * CALM_MS);
    assert_counts(&scene, "21 21 21 9", "8 8 8 0");
    assert_string_equal(rebalance(&scene, 4)->obstacles[0], "server t3:7050 is in maintenance");

    set_mode(&scene, &scene.nodes[2], PUKU__SERVER_MODE__MAINTENANCE);
    assert_fails(
        cluster_call(scene.cluster, &RPC_CREATE_TABLE, table_request(scene.cluster, "v", 2), NULL),
        ERR_INVALID, "4 tablet servers are live, but only 2 can take new replicas");
    set_mode(&scene, &scene.nodes[2], PUKU__SERVER_MODE__IN_SERVICE);
    set_mode(&scene, &scene.nodes[3], PUKU__SERVER_MODE__IN_SERVICE);
    run_for(&scene, 4 * CALM_MS);
    assert_counts(&scene, "18 18 18 18", "6 6 6 6");
}

static void test_what_an_operator_arranged_stays_for_a_while(void **state UNUSED) {
    for (int by_kudu = 0; by_kudu < 2; by_kudu++) {
        SCENE(scene, BALANCE_ALL, 3);
        const struct tablet_record *tablet = first_tablet(&scene);
        struct node *old = leader_of(&scene, tablet);
        struct node *heir = &scene.nodes[(size_t)(old - scene.nodes + 1) % scene.node_count];
        struct id_text tablet_name = id_format(tablet->id), heir_name = id_format(heir->id);
        Kudu__LeaderStepDownRequest step_down = KUDU__LEADER_STEP_DOWN_REQUEST__INIT;
        step_down.tablet_id = pb_text(tablet_name.text);
        PB_SET(&step_down, mode, KUDU__LEADER_STEP_DOWN_REQUEST__MODE__GRACEFUL);
        PB_SET(&step_down, heir_id, pb_text(heir_name.text));
        Puku__MoveLeaderRequest move = PUKU__MOVE_LEADER_REQUEST__INIT;
        move.tablet_id = pb_id(&tablet->id);
        move.to = heir_name.text;
        if (by_kudu)
            tell(&scene, old, &RPC_LEADER_STEP_DOWN, &step_down);
        else
            assert_ok(cluster_call(scene.cluster, &RPC_MOVE_LEADER, &move, NULL));
        run_for(&scene, 3 * CALM_MS);
        assert_ptr_equal(leader_of(&scene, tablet), heir);
        assert_counts(&scene, "12 12 12", "4 4 4");
    }
}

static void test_other_modes_wait_to_be_asked(void **state UNUSED) {
    for (enum balance_mode mode = BALANCE_LEADERS; mode <= BALANCE_OFF; mode++) {
        SCENE(scene, mode, 3);
        add_node(&scene, "");
        set_quiescing(&scene, &scene.nodes[0], true);
        run_for(&scene, 2000);
        set_quiescing(&scene, &scene.nodes[0], false);
        run_for(&scene, 2 * CALM_MS);
        assert_string_equal(tally_of(&scene).replicas, "12 12 12 0");
        assert_int_equal(tally_of(&scene).leaders[0], mode == BALANCE_OFF ? '0' : '4');

        assert_int_equal(rebalance(&scene, 0)->replica_moves, 9);
        assert_int_equal(rebalance(&scene, 3)->under_way, 3);
        run_for(&scene, CALM_MS);
        assert_int_equal(rebalance(&scene, 0)->replica_moves, 6);
        rebalance_to_the_end(&scene, 3);
        assert_counts(&scene, "9 9 9 9", "3 3 3 3");
        assert_int_equal(tally_of(&scene).moved, 9);
        assert_int_equal(scene.most_moving, 3);
    }
}

static void test_a_hand_over_that_fails_is_told_of_and_not_repeated_at_once(void **state UNUSED) {
    SCENE(scene, BALANCE_ALL, 3);
    struct node *cut_off = &scene.nodes[0]; /* From its peers, but not from the masters. */
    for (size_t i = 1; i < 3; i++) {
        sim_cut_link(cut_off->machine, scene.nodes[i].machine);
        sim_cut_link(scene.nodes[i].machine, cut_off->machine);
    }
    run_for(&scene, 2 * CALM_MS);
    assert_still_for(&scene, 3 * CALM_MS);
    const Puku__RebalanceReply *reply = rebalance(&scene, 0);
    assert_in_range(reply->failures, 4, 12);
    assert_non_null(strstr(reply->last_failure, "could not be handed over to server t0:7050"));
    sim_heal(scene.cluster->sim);
    run_for(&scene, 8 * CALM_MS);
    assert_counts(&scene, "12 12 12", "4 4 4");
}

static void test_a_full_server_gets_nothing_until_it_has_room(void **state UNUSED) {
    SCENE(scene, BALANCE_ALL, 3);
    struct sim_disk *disk = sim_disk_at(add_node(&scene, "")->machine, "/data");
    sim_resize_disk(disk, sim_disk_used(disk));
    run_for(&scene, 2 * CALM_MS);
    cluster_create(scene.cluster, "u", 12);
    assert_counts(&scene, "24 24 24 0", "8 8 8 0");
    sim_resize_disk(disk, 1024 * GIB);
    run_for(&scene, 5 * CALM_MS);
    assert_counts(&scene, "18 18 18 18", "6 6 6 6");
}

static void test_tablets_spread_over_a_new_rack(void **state UNUSED) {
    SCENE(scene, BALANCE_ALL, 3);
    add_node(&scene, "b");
    run_for(&scene, 4 * CALM_MS);
    assert_counts(&scene, "8 8 8 12", "3 3 3 3");
    const Puku__RebalanceReply *reply = rebalance(&scene, 0);
    assert_true(reply->replica_moves == 0 && reply->skews[0]->racks_uneven);
}

static void pause_all(struct scene *scene, bool paused) {
    for (size_t i = 0; i < MASTERS; i++) sim_pause(scene->cluster->machines[i], paused);
    for (size_t i = 0; i < scene->node_count; i++) sim_pause(scene->nodes[i].machine, paused);
}

static void test_a_pass_that_was_held_up_earns_no_long_rest(void **state UNUSED) {
    struct scene scene CLEANUP(scene_release) = scene_new(BALANCE_ALL, 3);
    struct master *master = master_of(&scene);
    for (size_t ms = 0; master->balancer.passes.count == 0; ms++) {
        assert_true(ms < CALM_MS);
        balancer_wake(master);
        sim_run_for(scene.cluster->sim, 1);
    }
    pause_all(&scene, true);
    sim_run_for(scene.cluster->sim, UINT64_C(100) * CALM_MS);
    pause_all(&scene, false);
    add_node(&scene, "");
    run_for(&scene, 10 * CALM_MS);
    assert_counts(&scene, "9 9 9 9", "3 3 3 3");
}

static void test_a_rack_that_is_not_known_is_named_as_an_obstacle(void **state UNUSED) {
    SCENE(scene, BALANCE_OFF, 4);
    set_mode(&scene, &scene.nodes[0], PUKU__SERVER_MODE__MAINTENANCE);
    sim_crash(scene.nodes[0].machine, SIM_KILL);
    for (size_t i = 0; i < MASTERS; i++) sim_crash(scene.cluster->machines[i], SIM_KILL);
    for (size_t i = 0; i < MASTERS; i++) boot_master(&scene, i);
    add_node(&scene, "");
    sim_run_for(scene.cluster->sim, CALM_MS);
    assert_string_equal(rebalance(&scene, 4)->obstacles[0],
                        "server t0:7050 has not been heard, so its rack is not known");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_new_server_fills_gently_whichever_master_leads),
        cmocka_unit_test(test_fresh_tables_need_no_move),
        cmocka_unit_test(test_a_server_that_flaps_sets_nothing_in_motion),
        cmocka_unit_test(test_a_silent_server_keeps_its_replicas_until_it_is_lost),
        cmocka_unit_test(test_servers_out_of_service_lead_nothing_and_get_nothing),
        cmocka_unit_test(test_what_an_operator_arranged_stays_for_a_while),
        cmocka_unit_test(test_other_modes_wait_to_be_asked),
        cmocka_unit_test(test_a_hand_over_that_fails_is_told_of_and_not_repeated_at_once),
        cmocka_unit_test(test_a_full_server_gets_nothing_until_it_has_room),
        cmocka_unit_test(test_tablets_spread_over_a_new_rack),
        cmocka_unit_test(test_a_pass_that_was_held_up_earns_no_long_rest),
        cmocka_unit_test(test_a_rack_that_is_not_known_is_named_as_an_obstacle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
