/* Modes and moves, as an operator asks for them. */
#include "master/members/moves.h"
#include "tests/unit/heal/rig.h"

static struct error *move(struct rig *rig, struct id tablet, const char *from, const char *to) {
    Puku__MoveReplicaRequest request = PUKU__MOVE_REPLICA_REQUEST__INIT;
    request.tablet_id = pb_id(&tablet);
    request.from = (char *)from;
    request.to = (char *)to;
    return cluster_call(rig->cluster, &RPC_MOVE_REPLICA, &request, NULL);
}

static struct error *crown(struct rig *rig, struct id tablet, const char *to) {
    Puku__MoveLeaderRequest request = PUKU__MOVE_LEADER_REQUEST__INIT;
    request.tablet_id = pb_id(&tablet);
    request.to = (char *)to;
    return cluster_call(rig->cluster, &RPC_MOVE_LEADER, &request, NULL);
}

static size_t count_listed(struct rig *rig) {
    Kudu__ListTabletServersReply *kudu;
    Puku__ClusterStatusReply *own;
    assert_ok(cluster_call(rig->cluster, &RPC_LIST_TABLET_SERVERS, NULL, &kudu));
    assert_ok(cluster_call(rig->cluster, &RPC_CLUSTER_STATUS, NULL, &own));
    assert_int_equal(kudu->n_servers + MASTERS, own->n_servers);
    return kudu->n_servers;
}

static size_t count_led(struct rig *rig, const struct node *node) {
    size_t count = 0;
    MAP_EACH (entry, &roster_find(&rig_master(rig)->roster, node->id)->reports)
        count += ((const struct report *)entry->value)->leads;
    return count;
}

static void test_a_server_in_maintenance_leads_nothing_and_is_waited_for(void **state) {
    struct rig *rig = *state;
    rig_add_nodes(rig, "aaaa");
    rig_create(rig, "t", 8, 3);
    struct node *node = &rig->nodes[0];
    assert_int_equal(count_led(rig, node), 2);
    assert_ok(rig_set_mode(rig, node->name, MODE_MAINTENANCE));
    WAIT_UNTIL(rig, 1000, count_led(rig, node) == 0);
    sim_crash(node->machine, SIM_KILL);
    rig_restart_masters(rig);
    sim_run_for(rig->sim, 2 * GRACE_MS);
    assert_int_equal(rig_members_on(rig, node), 6);
    assert_ok(rig_set_mode(rig, id_format(node->id).text, MODE_IN_SERVICE));
    assert_rests_within(rig, 3000);
    assert_int_equal(rig_members_on(rig, node), 0);
}

static void test_a_decommissioned_server_empties_and_disappears(void **state) {
    struct rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    rig_create(rig, "three", 12, 3);
    rig_create(rig, "one", 3, 1);
    struct node *node = &rig->nodes[0];
    assert_fails(rig_set_mode(rig, node->name, MODE_DECOMMISSIONED), ERR_INVALID,
                 "\"three\" needs 3 tablet servers, and 2 would be left");
    rig_add_nodes(rig, "a");
    assert_ok(rig_set_mode(rig, node->name, MODE_DECOMMISSIONED));
    assert_fails(rig_set_mode(rig, rig->nodes[1].name, MODE_DECOMMISSIONED), ERR_INVALID,
                 "2 would be left");
    rig_restart_masters(rig);
    assert_rests_within(rig, 5000);
    assert_int_equal(rig_folders_on(rig, node), 0);
    assert_int_equal(count_listed(rig), 4);
    sim_crash(node->machine, SIM_KILL);
    sim_run_for(rig->sim, ROSTER_SILENCE_MS);
    assert_int_equal(count_listed(rig), 3);
}

static void test_a_decommissioning_is_called_off(void **state) {
    struct rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    rig_create(rig, "t", 4, 3);
    rig_add_nodes(rig, "a");
    for (size_t i = 0; i < 3; i++) sim_cut_link(rig->nodes[i].machine, rig->nodes[3].machine);
    assert_ok(rig_set_mode(rig, rig->nodes[0].name, MODE_DECOMMISSIONED));
    WAIT_UNTIL(rig, 2000, rig_folders_on(rig, &rig->nodes[3]) == 4);
    assert_ok(rig_set_mode(rig, rig->nodes[0].name, MODE_IN_SERVICE));
    assert_rests_within(rig, 2000);
    assert_int_equal(rig_members_on(rig, &rig->nodes[0]), 4);
}

static void test_a_dead_server_is_decommissioned_by_its_id(void **state) {
    struct rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    rig_create(rig, "t", 3, 1);
    struct node *node = &rig->nodes[0];
    struct id old = node->id;
    sim_crash(node->machine, SIM_KILL);
    sim_wipe_disk(sim_disk_at(node->machine, "/"));
    rig_boot(rig, node);
    sim_run_for(rig->sim, 1000);
    assert_fails(rig_set_mode(rig, node->name, MODE_DECOMMISSIONED), ERR_INVALID, "by its id");
    assert_ok(rig_set_mode(rig, id_format(old).text, MODE_DECOMMISSIONED));
    assert_ok(cluster_drop(rig->cluster, "t"));
    assert_int_equal(count_listed(rig), 3);
    assert_ok(rig_set_mode(rig, node->name, MODE_MAINTENANCE));
    assert_int_equal(catalog_mode(&rig_master(rig)->group.catalog, node->id), MODE_MAINTENANCE);
}

static void test_a_move_outlives_the_masters(void **state) {
    struct rig *rig = *state;
    rig_add_nodes(rig, "aaaa");
    rig_create(rig, "t", 1, 3);
    const struct tablet_record *tablet = rig_tablet(rig, "t");
    struct node *from = rig_leader(rig, tablet), *to = rig_outsider(rig, tablet);
    assert_ok(rig_write(rig, from, tablet->id));
    sim_cut_link(from->machine, to->machine);
    assert_false(tablet_is_pinned(rig_master(rig), tablet));
    assert_ok(move(rig, tablet->id, from->name, to->name));
    assert_ok(move(rig, tablet->id, from->name, to->name));
    for (char name[] = "a"; name[0] < 'i'; name[0]++) /* Until there is a checkpoint. */
        assert_ok(rig_begin_table(rig, name, 1, 1));
    sim_run_for(rig->sim, 500);
    assert_fails(crown(rig, tablet->id, to->name), ERR_INVALID, "has only a learner");
    rig_restart_masters(rig);
    sim_heal(rig->sim);
    assert_rests_within(rig, 5000);
    tablet = rig_tablet(rig, "t");
    assert_true(tablet_index_of(tablet, from->id) < 0 && tablet_is_pinned(rig_master(rig), tablet));
    assert_rows_on_all(rig, tablet);
}

static void test_a_move_is_given_up(void **state) {
    struct rig *rig = *state;
    rig_add_nodes(rig, "aaaaa");
    rig_create(rig, "t", 1, 3);
    const struct tablet_record *tablet = rig_tablet(rig, "t");
    struct node *from = rig_follower(rig, tablet), *to = rig_outsider(rig, tablet);
    sim_cut_link(rig_leader(rig, tablet)->machine, to->machine);
    for (int dies = 0; dies < 2; dies++) {
        assert_ok(move(rig, tablet->id, from->name, to->name));
        WAIT_UNTIL(rig, 1000, rig_folders_on(rig, to) == 1);
        if (dies) sim_crash(to->machine, SIM_KILL);
        assert_rests_within(rig, 2 * PATIENCE_MS);
        assert_non_null(tablet_find_replica(tablet, from->id, 0));
    }
    assert_fails(move(rig, tablet->id, from->name, to->name), ERR_INVALID, "is not live");
}

/* `puku cluster move-replica` must not take that for a move that was given up. */
static void test_a_move_from_a_dead_server_ends_before_its_promotion(void **state) {
    struct rig *rig = *state;
    rig_add_nodes(rig, "aaaa");
    rig_create(rig, "t", 1, 3);
    const struct tablet_record *tablet = rig_tablet(rig, "t");
    struct node *from = rig_follower(rig, tablet), *to = rig_outsider(rig, tablet);
    sim_crash(from->machine, SIM_KILL);
    sim_run_for(rig->sim, ROSTER_SILENCE_MS + 1000);
    assert_ok(move(rig, tablet->id, from->name, to->name));
    WAIT_UNTIL(rig, 2000, !tablet_is_moving(tablet));
    assert_int_equal(rig_members_on(rig, from), 0);
    assert_true(tablet->replicas[tablet_index_of(tablet, to->id)].learner);
    assert_rests_within(rig, 2000);
    assert_int_equal(rig_members_on(rig, to), 1);
}

static void test_a_leader_moves_to_and_fro(void **state) {
    struct rig *rig = *state;
    rig_add_nodes(rig, "aaa");
    rig_create(rig, "t", 1, 3);
    const struct tablet_record *tablet = rig_tablet(rig, "t");
    for (size_t turn = 0; turn < 6; turn++) {
        struct node *heir = &rig->nodes[turn / 2 % 2];
        assert_ok(crown(rig, tablet->id, heir->name));
        assert_ptr_equal(rig_leader(rig, tablet), heir);
    }
    assert_true(tablet_is_pinned(rig_master(rig), tablet));
}

static void test_refusals(void **state) {
    struct rig *rig = *state;
    rig_add_nodes(rig, "aaaa");
    rig_create(rig, "t", 1, 3);
    const struct tablet_record *tablet = rig_tablet(rig, "t");
    struct id id = tablet->id;
    const char *leader = rig_leader(rig, tablet)->name, *follower = rig_follower(rig, tablet)->name;
    struct node *spare = rig_outsider(rig, tablet);
    assert_fails(move(rig, (struct id){{1}}, leader, spare->name), ERR_NOT_FOUND, "does not exist");
    assert_fails(move(rig, id, "n9:7050", spare->name), ERR_NOT_FOUND, "no tablet server has");
    assert_fails(move(rig, id, leader, ""), ERR_INVALID, "");
    assert_fails(move(rig, id, spare->name, leader), ERR_INVALID, "has no replica of it");
    assert_fails(move(rig, id, leader, follower), ERR_INVALID, "has a replica of it already");
    assert_fails(crown(rig, id, spare->name), ERR_INVALID, "has no replica of it");
    assert_fails(rig_set_mode(rig, leader, 3), ERR_INVALID, "mode 3 is not known");
    assert_ok(rig_set_mode(rig, follower, MODE_MAINTENANCE));
    assert_fails(crown(rig, id, follower), ERR_INVALID, "is in maintenance");
    assert_ok(rig_set_mode(rig, spare->name, MODE_DECOMMISSIONED));
    assert_fails(move(rig, id, leader, spare->name), ERR_INVALID, "is decommissioned");
    assert_ok(rig_set_mode(rig, spare->name, MODE_IN_SERVICE));
    assert_false(tablet_is_pinned(rig_master(rig), tablet));

    sim_pause(spare->machine, true);
    assert_ok(move(rig, id, leader, spare->name));
    assert_fails(move(rig, id, follower, spare->name), ERR_INVALID, "is moving its replica away");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_RIG(test_a_server_in_maintenance_leads_nothing_and_is_waited_for),
        WITH_RIG(test_a_decommissioned_server_empties_and_disappears),
        WITH_RIG(test_a_decommissioning_is_called_off),
        WITH_RIG(test_a_dead_server_is_decommissioned_by_its_id),
        WITH_RIG(test_a_move_outlives_the_masters),
        WITH_RIG(test_a_move_is_given_up),
        WITH_RIG(test_a_move_from_a_dead_server_ends_before_its_promotion),
        WITH_RIG(test_a_leader_moves_to_and_fro),
        WITH_RIG(test_refusals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
