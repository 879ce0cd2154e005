/* What a master tells clients so that they soon leave a leader that is gone. */
#include "master/lookups.h"
#include "tests/unit/master/cluster.h"

static uint32_t ttl_after(struct lookups *lookups, uint64_t *now_ms, unsigned per_s,
                          unsigned seconds) {
    uint32_t ttl_ms = 0;
    for (uint64_t i = 0; i < (uint64_t)per_s * seconds; i++)
        ttl_ms = lookups_count(lookups, *now_ms + i * 1000 / per_s);
    *now_ms += seconds * 1000ULL;
    return ttl_ms;
}

static void test_the_time_to_live_follows_the_load(void **state UNUSED) {
    struct lookups lookups = {.least_ttl_ms = 2000};
    uint64_t now_ms = 1;
    assert_int_equal(ttl_after(&lookups, &now_ms, 1500, 20), 2000);
    assert_int_equal(ttl_after(&lookups, &now_ms, 3000, 2), 4000);
    assert_int_equal(ttl_after(&lookups, &now_ms, 1000, 60), 4000);
    assert_int_equal(ttl_after(&lookups, &now_ms, 10000, 300), 256000);
    assert_int_equal(ttl_after(&lookups, &now_ms, 10, 900), 2000);
}

/* As Kudu's clients ask before a write. */
static struct error *list_tablets(struct cluster *cluster, uint32_t limit,
                                  Kudu__GetTableLocationsReply **reply) {
    Kudu__GetTableLocationsRequest request = KUDU__GET_TABLE_LOCATIONS_REQUEST__INIT;
    request.table = table_ref(cluster, "t");
    PB_SET(&request, start, pb_bytes(slice_of("\0\0\0\0\x80", 5)));
    PB_SET(&request, limit, limit);
    return cluster_call(cluster, &RPC_GET_TABLE_LOCATIONS, &request, reply);
}

static struct error *look_up(struct cluster *cluster, Kudu__GetTableLocationsReply **reply) {
    return list_tablets(cluster, 1, reply);
}

static bool names_leader(const Kudu__GetTableLocationsReply *reply,
                         const struct fake_tserver *tserver) {
    const Kudu__TabletLocation *tablet = reply->tablets[0];
    for (size_t i = 0; i < tablet->n_inline_replicas; i++) {
        struct id id;
        assert_true(id_parse(pb_slice(tablet->inline_replicas[i]->server->id), &id));
        if (tablet->inline_replicas[i]->role == KUDU__ROLE__LEADER)
            return id_equal(id, tserver->id);
    }
    return false;
}

struct holder {
    struct fake_tserver *tserver;
    struct held_replica *replica;
};

/* One that leads the first tablet, or one that does not. */
static struct holder find_holder(struct cluster *cluster, bool leads) {
    Kudu__GetTableLocationsReply *reply;
    struct id tablet;
    assert_ok(look_up(cluster, &reply));
    assert_true(id_parse(pb_slice(reply->tablets[0]->tablet_id), &tablet));
    for (size_t i = 0; i < TSERVERS; i++)
        VEC_EACH (replica, &cluster->tservers[i].replicas)
            if (id_equal(replica->tablet, tablet) && replica->leads == leads)
                return (struct holder){&cluster->tservers[i], replica};
    FAIL("no such replica");
}

static void test_no_answer_outlasts_a_frozen_leader(void **state) {
    struct cluster *cluster = *state;
    cluster_create(cluster, "t", 2);
    struct holder old = find_holder(cluster, true), heir = find_holder(cluster, false);
    struct env *env = cluster->client.env;
    sim_isolate(old.tserver->machine);
    uint64_t frozen_ms = env_now_ms(env);
    Kudu__GetTableLocationsReply *reply;
    for (; env_now_ms(env) < frozen_ms + 1300; sim_run_for(cluster->sim, 100)) {
        uint64_t asked_ms = env_now_ms(env);
        assert_ok(look_up(cluster, &reply));
        assert_true(names_leader(reply, old.tserver));
        assert_true(asked_ms + reply->ttl_ms <= frozen_ms + 2050);
    }

    /* The heir's next report comes within a second, and the answer waits for it. */
    sim_run_for(cluster->sim, 400);
    *heir.replica = (struct held_replica){heir.replica->tablet, true,
                                          .version = heir.replica->version, .term = 9};
    assert_ok(look_up(cluster, &reply));
    assert_true(names_leader(reply, heir.tserver));
}

/* Gives the replica that led the first tablet, of which no master knows any more. */
static struct holder forget_leader(struct cluster *cluster) {
    cluster_create(cluster, "t", 2);
    struct holder leader = find_holder(cluster, true);
    leader.replica->leads = false;
    for (size_t i = 0; i < MASTERS; i++) sim_crash(cluster->machines[i], SIM_KILL);
    cluster_boot_all(cluster);
    sim_run_for(cluster->sim, 3000);
    return leader;
}

static void test_a_listing_waits_a_little_for_a_first_leader(void **state) {
    struct cluster *cluster = *state;
    struct holder leader = forget_leader(cluster);
    Kudu__GetTableLocationsReply *reply;
    assert_ok(list_tablets(cluster, 1000, &reply));
    assert_false(names_leader(reply, leader.tserver));
    leader.replica->leads = true;
    assert_ok(list_tablets(cluster, 1000, &reply));
    assert_true(names_leader(reply, leader.tserver));
}

static void test_a_tablet_without_a_leader_is_unavailable(void **state) {
    struct cluster *cluster = *state;
    struct holder leader = forget_leader(cluster);
    Kudu__GetTableLocationsReply *reply;
    assert_fails(look_up(cluster, &reply), ERR_UNAVAILABLE, "has no leader");
    leader.replica->leads = true;
    assert_ok(look_up(cluster, &reply));
    assert_true(names_leader(reply, leader.tserver));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_time_to_live_follows_the_load),
        WITH_CLUSTER(test_no_answer_outlasts_a_frozen_leader),
        WITH_CLUSTER(test_a_listing_waits_a_little_for_a_first_leader),
        WITH_CLUSTER(test_a_tablet_without_a_leader_is_unavailable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
