/* Masters that crash, lag or lose their folders, and tablet servers that go away. */
#include "master/state.h"
#include "tests/unit/master/cluster.h"

static void assert_catalogs_agree(struct cluster *cluster) {
    struct buffer first CLEANUP(buffer_release) = {0};
    catalog_encode(&cluster->masters[0]->group.catalog, &first);
    for (size_t i = 1; i < MASTERS; i++) {
        struct buffer other CLEANUP(buffer_release) = {0};
        catalog_encode(&cluster->masters[i]->group.catalog, &other);
        assert_slice_equal(buffer_slice(&first), buffer_slice(&other));
        assert_true(id_equal(cluster->masters[0]->group.founding.cluster_id,
                             cluster->masters[i]->group.founding.cluster_id));
    }
}

static void test_founding_survives_any_order_and_power_cuts(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct cluster *cluster = cluster_new(seed);
        struct random *random = sim_random(cluster->sim);
        for (size_t step = 0; step < 10; step++) {
            size_t i = random_below(random, MASTERS);
            if (sim_is_up(cluster->machines[i])) continue;
            cluster_boot(cluster, i, "/data");
            sim_crash_at_file_call(cluster->machines[i], SIM_POWER_CUT, random_below(random, 14));
            sim_run_for(cluster->sim, random_below(random, 200));
        }
        for (size_t i = 0; i < MASTERS; i++) {
            sim_crash_at_file_call(cluster->machines[i], SIM_POWER_CUT, 0);
            if (!sim_is_up(cluster->machines[i])) cluster_boot(cluster, i, "/data");
        }
        sim_run_for(cluster->sim, 10000);
        cluster_create(cluster, "t", 2);
        sim_run_for(cluster->sim, 1000);
        assert_catalogs_agree(cluster);
        cluster_free(cluster);
    }
}

static void test_wiped_masters_stay_out(void **state UNUSED) {
    struct cluster *cluster = cluster_new(2);
    cluster_boot_all(cluster);
    cluster_create(cluster, "t", 2);
    for (size_t i = 0; i < MASTERS; i++) sim_crash(cluster->machines[i], SIM_KILL);
    cluster_boot(cluster, 0, "/empty");
    cluster_boot(cluster, 1, "/empty");
    sim_run_for(cluster->sim, 5000);
    cluster_boot(cluster, 2, "/data");
    sim_run_for(cluster->sim, 10000);
    for (size_t i = 0; i < MASTERS; i++) {
        assert_false(catalog_group_leads(&cluster->masters[i]->group));
        assert_int_equal(catalog_group_is_formed(&cluster->masters[i]->group), i == 2);
    }

    sim_crash(cluster->machines[1], SIM_KILL);
    cluster_boot(cluster, 1, "/data");
    assert_ok(cluster_drop(cluster, "t"));
    cluster_free(cluster);
}

static void test_lagging_master_copies_the_catalog(void **state UNUSED) {
    struct cluster *cluster = cluster_new(3);
    cluster_boot_all(cluster);
    size_t lagger = (cluster_leader(cluster) + 1) % MASTERS;
    uint64_t known = raft_group_status(cluster->masters[lagger]->group.raft).last_index;
    sim_crash(cluster->machines[lagger], SIM_KILL);
    sim_run_for(cluster->sim, 5000);
    for (size_t i = 0; i < 100; i++)
        cluster_create(cluster, arena_format(&cluster->arena, "t%zu", i), 2);
    const struct catalog_group *leader = &cluster->masters[cluster_leader(cluster)]->group;
    assert_true(raft_group_status(leader->raft).first_index > known + 1);

    for (size_t boot = 0; boot < 2; boot++) {
        cluster_boot(cluster, lagger, "/data");
        sim_run_for(cluster->sim, 10000);
        assert_catalogs_agree(cluster);
        sim_crash(cluster->machines[lagger], SIM_POWER_CUT);
    }
    cluster_free(cluster);
}

static void test_deposed_leader_serves_nothing_stale(void **state UNUSED) {
    struct cluster *cluster = cluster_new(4);
    cluster_boot_all(cluster);
    size_t old = cluster_leader(cluster);
    sim_pause(cluster->machines[old], true);
    sim_run_for(cluster->sim, 5000);
    cluster_create(cluster, "t", 2);
    for (size_t i = 0; i < MASTERS; i++)
        if (i != old) sim_cut_link(cluster->machines[i], cluster->machines[old]);
    sim_pause(cluster->machines[old], false);
    assert_fails(cluster_ask(cluster, old, &RPC_LIST_TABLES, NULL, NULL), ERR_NOT_LEADER, "");
    cluster_free(cluster);
}

static void test_new_leader_catches_a_returning_server_up(void **state UNUSED) {
    struct cluster *cluster = cluster_new(5);
    cluster_boot_all(cluster);
    cluster_create(cluster, "old", 4);
    struct fake_tserver *away = &cluster->tservers[0];
    VEC_PUSH(&away->replicas, (struct held_replica){.tablet = {{0x55}}}); /* Of no known table. */
    sim_isolate(away->machine);
    assert_ok(cluster_drop(cluster, "old"));
    assert_ok(cluster_call(cluster, &RPC_CREATE_TABLE, table_request(cluster, "new", 8), NULL));
    sim_crash(cluster->machines[cluster_leader(cluster)], SIM_POWER_CUT);
    sim_run_for(cluster->sim, 10000);
    assert_int_equal(away->replicas.count, 3 + 1);

    sim_heal(cluster->sim);
    sim_run_for(cluster->sim, 10000);
    assert_int_equal(away->replicas.count, 6 + 1);
    assert_int_equal(cluster_replicas(cluster), 24 + 1);
    cluster_free(cluster);
}

static void test_lost_replica_is_not_created_again(void **state UNUSED) {
    struct cluster *cluster = cluster_new(6);
    cluster_boot_all(cluster);
    cluster_create(cluster, "t", 4);
    cluster->tservers[0].replicas.count = 0;
    for (size_t i = 0; i < MASTERS; i++) sim_crash(cluster->machines[i], SIM_POWER_CUT);
    cluster_boot_all(cluster);
    sim_run_for(cluster->sim, 20000);
    cluster_leader(cluster);
    assert_int_equal(cluster->tservers[0].creates, 3);
    cluster_free(cluster);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_founding_survives_any_order_and_power_cuts),
        cmocka_unit_test(test_wiped_masters_stay_out),
        cmocka_unit_test(test_lagging_master_copies_the_catalog),
        cmocka_unit_test(test_deposed_leader_serves_nothing_stale),
        cmocka_unit_test(test_new_leader_catches_a_returning_server_up),
        cmocka_unit_test(test_lost_replica_is_not_created_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
