/* What the masters do by themselves when servers die and replicas are lost. */
#include "base/files.h"
#include "tests/unit/heal/rig.h"

static const struct tablet_record *create_with_rows(struct rig *rig, const char *racks) {
    rig_add_nodes(rig, racks);
    rig_create(rig, "t", 1, 3);
    const struct tablet_record *tablet = rig_tablet(rig, "t");
    assert_ok(rig_write(rig, rig_leader(rig, tablet), tablet->id));
    return tablet;
}

static void restart_without(struct rig *rig, struct node *node, struct id tablet) {
    sim_crash(node->machine, SIM_KILL);
    node->to_lose = tablet;
    rig_boot(rig, node);
    sim_run_for(rig->sim, 100);
}

static void test_a_dead_server_is_waited_for_and_then_replaced(void **state) {
    struct rig *rig = *state;
    const struct tablet_record *tablet = create_with_rows(rig, "aaaa");
    struct node *dead = rig_leader(rig, tablet);
    sim_crash(dead->machine, SIM_POWER_CUT);
    sim_run_for(rig->sim, GRACE_MS - 1500);
    assert_int_equal(tablet->members_index, 0);
    WAIT_UNTIL(rig, 4000, tablet->replica_count == 4);
    assert_int_equal(tablet_voters(tablet), 3);
    assert_rests_within(rig, 2000);
    assert_rows_on_all(rig, tablet);

    assert_int_equal(rig_folders_on(rig, dead), 1);
    rig_boot(rig, dead);
    WAIT_UNTIL(rig, 3000, rig_folders_on(rig, dead) == 0);
}

static void test_a_new_master_counts_the_grace_afresh(void **state) {
    struct rig *rig = *state;
    sim_crash(rig_follower(rig, create_with_rows(rig, "aaaa"))->machine, SIM_KILL);
    sim_run_for(rig->sim, GRACE_MS - 5000);
    rig_restart_masters(rig);
    sim_run_for(rig->sim, GRACE_MS - 5000);
    assert_int_equal(rig_tablet(rig, "t")->members_index, 0);
    assert_rests_within(rig, 4000);
}

static void test_masters_that_were_cut_off_accuse_nobody(void **state) {
    struct rig *rig = *state;
    create_with_rows(rig, "aaaa");
    for (size_t i = 0; i < rig->node_count; i++)
        for (size_t j = 0; j < MASTERS; j++)
            sim_cut_link(rig->nodes[i].machine, rig->cluster->machines[j]);
    sim_run_for(rig->sim, 2 * GRACE_MS);
    struct node *late = rig_follower(rig, rig_tablet(rig, "t"));
    sim_heal(rig->sim);
    for (size_t j = 0; j < MASTERS; j++) sim_cut_link(late->machine, rig->cluster->machines[j]);
    sim_run_for(rig->sim, 3000);
    sim_heal(rig->sim);
    assert_rests_within(rig, 5000);
    assert_int_equal(rig_tablet(rig, "t")->members_index, 0);
}

static void test_a_wiped_server_is_not_waited_for(void **state) {
    struct rig *rig = *state;
    const struct tablet_record *tablet = create_with_rows(rig, "aaa");
    struct node *node = rig_follower(rig, tablet);
    sim_crash(node->machine, SIM_KILL);
    sim_wipe_disk(sim_disk_at(node->machine, "/"));
    rig_boot(rig, node);
    WAIT_UNTIL(rig, GRACE_MS / 2, rig_members_on(rig, node) == 1);
    assert_rests_within(rig, 2000);
    assert_rows_on_all(rig, tablet);
}

static void test_a_successor_that_dies_as_it_is_promoted_costs_no_majority(void **state) {
    struct rig *rig = *state;
    const struct tablet_record *tablet = create_with_rows(rig, "aaaa");
    struct node *dead = rig_follower(rig, tablet), *successor = rig_outsider(rig, tablet);
    sim_crash(dead->machine, SIM_KILL);
    WAIT_UNTIL(rig, 2 * GRACE_MS, tablet->replica_count == 4);
    WAIT_UNTIL(rig, GRACE_MS, !tablet->replicas[tablet_index_of(tablet, successor->id)].learner);
    sim_crash(successor->machine, SIM_KILL);
    assert_int_equal(tablet_voters(tablet), 3);
    assert_ok(rig_write(rig, rig_leader(rig, tablet), tablet->id));
}

static void test_a_failed_disk_is_not_waited_for_and_a_hung_one_is(void **state) {
    struct rig *rig = *state;
    const struct tablet_record *tablet = create_with_rows(rig, "aaaaa");
    struct node *failed = rig_follower(rig, tablet);
    sim_set_disk_state(sim_disk_at(failed->machine, "/"), SIM_DISK_FAILED);
    assert_ok(rig_write(rig, rig_leader(rig, tablet), tablet->id));
    WAIT_UNTIL(rig, 3000, rig_members_on(rig, failed) == 0 && tablet_voters(tablet) == 3);

    struct node *hung = rig_follower(rig, tablet);
    uint64_t members_index = tablet->members_index;
    sim_set_disk_state(sim_disk_at(hung->machine, "/"), SIM_DISK_HUNG);
    assert_ok(rig_write(rig, rig_leader(rig, tablet), tablet->id));
    sim_run_for(rig->sim, GRACE_MS);
    assert_int_equal(tablet->members_index, members_index);
    WAIT_UNTIL(rig, GRACE_MS, rig_members_on(rig, hung) == 0);
    assert_rows_on_all(rig, tablet);
}

static void test_a_replica_that_hangs_while_it_opens_is_replaced(void **state) {
    struct rig *rig = *state;
    const struct tablet_record *tablet = create_with_rows(rig, "aaaa");
    struct node *hung = rig_follower(rig, tablet);
    sim_crash(hung->machine, SIM_KILL);
    sim_set_disk_state(sim_disk_at(hung->machine, "/"), SIM_DISK_HUNG);
    rig_boot(rig, hung);
    sim_run_for(rig->sim, GRACE_MS);
    assert_int_equal(roster_report(&rig_master(rig)->roster, hung->id, tablet->id)->state,
                     PUKU__REPLICA_REPORT__STATE__STARTING);
    assert_int_equal(tablet->members_index, 0);
    WAIT_UNTIL(rig, GRACE_MS, rig_members_on(rig, hung) == 0);
    assert_rows_on_all(rig, tablet);
}

static void test_with_no_spare_a_replica_is_rebuilt_where_it_was(void **state) {
    struct rig *rig = *state;
    const struct tablet_record *tablet = create_with_rows(rig, "aaa");
    struct node *node = rig_follower(rig, tablet);
    restart_without(rig, node, tablet->id);
    assert_rests_within(rig, 4000);
    assert_true(tablet->replicas[tablet_index_of(tablet, node->id)].joined > 0);
    assert_rows_on_all(rig, tablet);

    uint64_t members_index = tablet->members_index;
    sim_crash(node->machine, SIM_KILL);
    sim_run_for(rig->sim, 2 * GRACE_MS);
    assert_int_equal(tablet->members_index, members_index);
    assert_int_equal(rig_master(rig)->reconciler.mover.healing, 0);
}

static void test_a_tablet_without_a_majority_keeps_its_files(void **state) {
    struct rig *rig = *state;
    const struct tablet_record *tablet = create_with_rows(rig, "aaaaa");
    struct node *members[3];
    for (size_t i = 0; i < 3; i++) members[i] = rig_node(rig, tablet->replicas[i].server);
    sim_crash(members[0]->machine, SIM_KILL);
    restart_without(rig, members[1], tablet->id);
    sim_run_for(rig->sim, 2 * GRACE_MS);
    assert_int_equal(tablet->members_index, 0);
    assert_int_equal(rig_folders_on(rig, members[1]), 0);
    assert_int_equal(rig_folders_on(rig, members[2]), 1);
    rig_boot(rig, members[0]);
    assert_rests_within(rig, 8000);
    assert_rows_on_all(rig, tablet);
}

/* The masters hear it, but it cannot hear the tablet. */
static void deafen(struct rig *rig, const struct node *node) {
    for (size_t i = 0; i < rig->node_count; i++)
        if (&rig->nodes[i] != node) sim_cut_link(rig->nodes[i].machine, node->machine);
}

static void test_a_learner_that_makes_no_progress_is_tried_elsewhere(void **state) {
    struct rig *rig = *state;
    const struct tablet_record *tablet = create_with_rows(rig, "abc");
    struct node *dead = rig_follower(rig, tablet);
    rig_add_nodes(rig, dead->rack);
    rig_add_nodes(rig, rig_leader(rig, tablet)->rack);
    deafen(rig, &rig->nodes[3]);
    sim_crash(dead->machine, SIM_KILL);
    WAIT_UNTIL(rig, 2 * GRACE_MS, tablet->replica_count == 4);
    assert_int_equal(rig_members_on(rig, &rig->nodes[3]), 1); /* For its rack. */
    assert_int_equal(rig_master(rig)->reconciler.mover.healing, 1);
    assert_rests_within(rig, 2 * PATIENCE_MS);
    assert_int_equal(rig_members_on(rig, &rig->nodes[4]), 1);
}

static void test_a_server_that_returns_in_time_keeps_its_replica(void **state) {
    struct rig *rig = *state;
    const struct tablet_record *tablet = create_with_rows(rig, "aaaa");
    struct node *away = rig_follower(rig, tablet), *spare = rig_outsider(rig, tablet);
    deafen(rig, spare);
    sim_crash(away->machine, SIM_KILL);
    WAIT_UNTIL(rig, 2 * GRACE_MS, rig_folders_on(rig, spare) == 1);
    rig_boot(rig, away);
    assert_rests_within(rig, PATIENCE_MS / 2);
    assert_non_null(tablet_find_replica(tablet, away->id, 0));
    assert_int_equal(rig_folders_on(rig, spare), 0);
}

/* It votes, and no master knows that it ever ran. Its server is left down. */
static const struct tablet_record *found_unheard(struct rig *rig, struct node *node) {
    create_with_rows(rig, "aaa");
    for (size_t i = 0; i < MASTERS; i++) sim_cut_link(node->machine, rig->cluster->machines[i]);
    assert_ok(rig_begin_table(rig, "u", 1, 3));
    WAIT_UNTIL(rig, 1000, rig_folders_on(rig, node) == 2);
    sim_run_for(rig->sim, 1000);
    const struct tablet_record *tablet = rig_tablet(rig, "u");
    assert_false(tablet_find_replica(tablet, node->id, 0)->existed);
    sim_crash(node->machine, SIM_POWER_CUT);
    sim_reset_streams(node->machine);
    return tablet;
}

static void test_a_replica_that_is_lost_unrecorded_is_not_made_again(void **state) {
    struct rig *rig = *state;
    struct node *node = &rig->nodes[2];
    const struct tablet_record *tablet = found_unheard(rig, node);
    sim_heal(rig->sim);
    restart_without(rig, node, tablet->id);
    assert_rests_within(rig, 8000);
    assert_null(tablet_find_replica(tablet, node->id, 0));
}

/* The masters hear only a later process, whose log shows no sign of the loss. */
static void test_nor_is_one_that_its_log_has_forgotten(void **state) {
    struct rig *rig = *state;
    struct node *node = &rig->nodes[2];
    const struct tablet_record *tablet = found_unheard(rig, node);
    struct env *env = sim_boot(node->machine);
    assert_ok(files_remove_dir(env, "/data/log/segments"));
    restart_without(rig, node, tablet->id);
    sim_crash(node->machine, SIM_KILL);
    sim_heal(rig->sim);
    rig_boot(rig, node);
    sim_run_for(rig->sim, 100);
    assert_rests_within(rig, 8000);
    assert_null(tablet_find_replica(tablet, node->id, 0));
}

static void test_founders_that_die_stall_no_creation(void **state) {
    struct rig *rig = *state;
    rig_add_nodes(rig, "aaaaa");
    sim_crash(rig->nodes[0].machine, SIM_KILL);
    sim_crash(rig->nodes[1].machine, SIM_KILL);
    assert_ok(rig_begin_table(rig, "one", 5, 1));
    assert_ok(rig_begin_table(rig, "three", 10, 3));
    WAIT_UNTIL(rig, GRACE_MS / 2,
               table_is_settled(rig_table(rig, "one")) &&
                   table_is_settled(rig_table(rig, "three")));
    assert_true(map_count(&rig_master(rig)->group.catalog.dropped) > 2);
    assert_rests_within(rig, 2 * GRACE_MS);
    rig_restart_masters(rig);
    assert_rests_within(rig, 1000);
}

/* The last node's licence goes to the process that has just died. */
static void found_on_a_dead_process(struct rig *rig) {
    rig_add_nodes(rig, "aaa");
    sim_run_for(rig->sim, ROSTER_SILENCE_MS); /* A new master only listens at first. */
    sim_crash(rig->nodes[2].machine, SIM_KILL);
    assert_ok(rig_begin_table(rig, "t", 1, 3));
    sim_run_for(rig->sim, 100);
    assert_true(tablet_find_replica(rig_tablet(rig, "t"), rig->nodes[2].id, 0)->licensed);
}

static void await_creation(struct rig *rig) {
    Kudu__TableRequest request = KUDU__TABLE_REQUEST__INIT;
    request.table = table_ref(rig->cluster, "t");
    assert_ok(cluster_call(rig->cluster, &RPC_IS_CREATE_TABLE_DONE, &request, NULL));
    assert_int_equal(tablet_voters(rig_tablet(rig, "t")), 3);
}

static void test_a_creation_waits_for_a_founder_that_restarts(void **state) {
    struct rig *rig = *state;
    found_on_a_dead_process(rig);
    rig_boot(rig, &rig->nodes[2]);
    await_creation(rig);
    assert_true(tablet_find_replica(rig_tablet(rig, "t"), rig->nodes[2].id, 0)->existed);
}

static void test_and_for_the_successor_of_one_whose_log_is_gone(void **state) {
    struct rig *rig = *state;
    found_on_a_dead_process(rig);
    assert_ok(files_remove_dir(sim_boot(rig->nodes[2].machine), "/data/log/segments"));
    sim_crash(rig->nodes[2].machine, SIM_KILL);
    rig_boot(rig, &rig->nodes[2]);
    await_creation(rig);
    assert_null(tablet_find_replica(rig_tablet(rig, "t"), rig->nodes[2].id, 0));
}

static void test_a_founder_that_restarts_makes_up_for_one_that_is_lost(void **state) {
    struct rig *rig = *state;
    found_on_a_dead_process(rig);
    const struct tablet_record *tablet = rig_tablet(rig, "t");
    WAIT_UNTIL(rig, 5000, table_is_settled(rig_table(rig, "t")));
    struct node *lost = rig_leader(rig, tablet);
    assert_ok(rig_write(rig, lost, tablet->id));
    sim_crash(lost->machine, SIM_POWER_CUT);
    rig_restart_masters(rig);
    rig_boot(rig, &rig->nodes[2]);
    rig_add_nodes(rig, "a");
    assert_rests_within(rig, 2 * GRACE_MS);
    tablet = rig_tablet(rig, "t");
    assert_non_null(tablet_find_replica(tablet, rig->nodes[2].id, 0));
    assert_int_equal(rig_members_on(rig, lost), 0);
    assert_rows_on_all(rig, tablet);
}

static void drop_the_range(struct rig *rig, const char *table) {
    static const uint8_t no_bounds[] = {OP_LOWER_BOUND, 0, OP_UPPER_BOUND, 0};
    struct arena *arena = &rig->cluster->arena;
    Kudu__AlterTableRequest alter = KUDU__ALTER_TABLE_REQUEST__INIT;
    alter.table = table_ref(rig->cluster, table);
    alter.layout = table_request(rig->cluster, table, 2)->schema;
    alter.steps = pb_new_list(arena, &kudu__alter_step__descriptor, ++alter.n_steps);
    PB_SET(alter.steps[0], kind, KUDU__ALTER_STEP__KIND__DROP_RANGE);
    alter.steps[0]->drop_range = pb_new(arena, &kudu__alter_step__range__descriptor);
    alter.steps[0]->drop_range->bounds =
        row_ops_to_pb((struct row_ops){.rows = slice_of(no_bounds, sizeof no_bounds)}, arena);
    assert_ok(cluster_call(rig->cluster, &RPC_ALTER_TABLE, &alter, NULL));
}

static void test_a_drop_is_not_done_while_unheard_servers_take_writes(void **state) {
    struct rig *rig = *state;
    const struct tablet_record *tablet = create_with_rows(rig, "aaaa");
    struct id id = tablet->id;
    struct node *unheard[] = {rig_leader(rig, tablet), rig_follower(rig, tablet)};
    for (size_t i = 0; i < 2; i++)
        for (size_t j = 0; j < MASTERS; j++) {
            sim_cut_link(unheard[i]->machine, rig->cluster->machines[j]);
            sim_cut_link(rig->cluster->machines[j], unheard[i]->machine);
        }
    drop_the_range(rig, "t");
    rig_restart_masters(rig);
    sim_run_for(rig->sim, 2 * GRACE_MS);
    assert_ok(rig_write(rig, unheard[0], id));
    assert_false(table_is_settled(rig_table(rig, "t")));

    sim_crash(unheard[1]->machine, SIM_KILL);
    assert_ok(rig_set_mode(rig, unheard[1]->name, MODE_DECOMMISSIONED));
    WAIT_UNTIL(rig, 2000, table_is_settled(rig_table(rig, "t")));
}

/* Many tablets */

struct tally {
    size_t learners, untouched;
};

static struct tally tally_of(const struct table *table, const struct node *dead) {
    struct tally tally = {0};
    VEC_EACH (tablet, &table->tablets) {
        tally.learners += (*tablet)->replica_count - tablet_voters(*tablet);
        tally.untouched += !(*tablet)->members_index && tablet_index_of(*tablet, dead->id) >= 0;
    }
    return tally;
}

static void test_the_least_replicated_go_first_and_few_at_a_time(void **state) {
    enum { TABLETS = 40 };
    struct rig *rig = *state;
    rig_add_nodes(rig, "aaaaa");
    rig_create(rig, "five", TABLETS, 5);
    rig_create(rig, "three", TABLETS, 3);
    for (size_t i = 1; i < 5; i++)
        assert_ok(rig_set_mode(rig, rig->nodes[i].name, MODE_MAINTENANCE));
    sim_crash(rig->nodes[0].machine, SIM_KILL);
    rig_add_nodes(rig, "a"); /* The only one that is open. */
    sim_run_for(rig->sim, GRACE_MS - 2000);

    size_t most = 0;
    for (size_t ms = 0; rig_members_on(rig, &rig->nodes[0]) > 0; ms++) {
        assert_true(ms < 30000);
        sim_run_for(rig->sim, 1);
        struct tally three = tally_of(rig_table(rig, "three"), &rig->nodes[0]);
        struct tally five = tally_of(rig_table(rig, "five"), &rig->nodes[0]);
        most = MAX(most, three.learners + five.learners);
        /* Those that were let in together may be recorded in any order. */
        if (five.untouched < TABLETS) assert_true(three.untouched < MOVER_MAX_COPIES);
    }
    assert_int_equal(most, MOVER_MAX_COPIES);
}

/* Gives how often a tablet was looked at, but for the sweep of each second. */
static uint64_t heal_many(uint32_t tablets) {
    void *state;
    rig_set_up(&state);
    struct rig *rig = state;
    rig_add_nodes(rig, "aaa");
    rig_create(rig, "t", tablets, 3);
    rig_add_nodes(rig, "aaa");
    sim_crash(rig->nodes[0].machine, SIM_KILL);
    sim_run_for(rig->sim, GRACE_MS - 1000);
    uint64_t before = rig_master(rig)->reconciler.reviews, start_us = sim_now_us(rig->sim);
    assert_rests_within(rig, 120000);
    uint64_t sweeps = (sim_now_us(rig->sim) - start_us) / 1000000;
    uint64_t reviews = rig_master(rig)->reconciler.reviews - before - sweeps * tablets;
    for (size_t i = 3; i < 6; i++)
        assert_in_range(rig_members_on(rig, &rig->nodes[i]), tablets / 3 - 1, tablets / 3 + 2);
    rig_tear_down(&state);
    return reviews;
}

static void test_many_tablets_heal_evenly_and_in_linear_work(void **state UNUSED) {
    uint64_t few = heal_many(45);
    assert_in_range(heal_many(4 * 45), few, 5 * few);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_RIG(test_a_dead_server_is_waited_for_and_then_replaced),
        WITH_RIG(test_a_new_master_counts_the_grace_afresh),
        WITH_RIG(test_masters_that_were_cut_off_accuse_nobody),
        WITH_RIG(test_a_wiped_server_is_not_waited_for),
        WITH_RIG(test_a_successor_that_dies_as_it_is_promoted_costs_no_majority),
        WITH_RIG(test_a_failed_disk_is_not_waited_for_and_a_hung_one_is),
        WITH_RIG(test_a_replica_that_hangs_while_it_opens_is_replaced),
        WITH_RIG(test_with_no_spare_a_replica_is_rebuilt_where_it_was),
        WITH_RIG(test_a_tablet_without_a_majority_keeps_its_files),
        WITH_RIG(test_a_learner_that_makes_no_progress_is_tried_elsewhere),
        WITH_RIG(test_a_server_that_returns_in_time_keeps_its_replica),
        WITH_RIG(test_a_replica_that_is_lost_unrecorded_is_not_made_again),
        WITH_RIG(test_nor_is_one_that_its_log_has_forgotten),
        WITH_RIG(test_founders_that_die_stall_no_creation),
        WITH_RIG(test_a_creation_waits_for_a_founder_that_restarts),
        WITH_RIG(test_and_for_the_successor_of_one_whose_log_is_gone),
        WITH_RIG(test_a_founder_that_restarts_makes_up_for_one_that_is_lost),
        WITH_RIG(test_a_drop_is_not_done_while_unheard_servers_take_writes),
        WITH_RIG(test_the_least_replicated_go_first_and_few_at_a_time),
        cmocka_unit_test(test_many_tablets_heal_evenly_and_in_linear_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
