/* How the catalog follows the members that a tablet's leader reports. */
#include "raft/types.h"
#include "tests/unit/master/cluster.h"

static const struct raft_member stranger = {{{7}}, {"elsewhere", 7050}, .joined = 12};

/* The tablet's servers, its leader first. */
static struct raft_members founders_of(const struct cluster *cluster) {
    struct raft_members members = {.count = 1};
    for (const struct fake_tserver *each = cluster->tservers; each < cluster->tservers + TSERVERS;
         each++)
        if (each->replicas.count > 0)
            members.items[each->replicas.items[0].leads ? 0 : members.count++] =
                (struct raft_member){each->id, each->address, .voter = true};
    return members;
}

static struct fake_tserver *tserver_of(struct cluster *cluster, struct id id) {
    struct fake_tserver *tserver = cluster->tservers;
    while (!id_equal(tserver->id, id)) tserver++;
    return tserver;
}

/* In the name of the first member, and less the last bytes that are cut. */
static struct error *report(struct cluster *cluster, const struct raft_members *members,
                            size_t cut) {
    const struct fake_tserver *leader = tserver_of(cluster, members->items[0].server);
    struct buffer stored CLEANUP(buffer_release) = {0};
    raft_members_encode(members, &stored);
    stored.size -= cut;
    Puku__ReplicaReport replica = PUKU__REPLICA_REPORT__INIT, *replicas = &replica;
    replica.tablet_id = pb_id(&leader->replicas.items[0].tablet);
    replica.state = PUKU__REPLICA_REPORT__STATE__RUNNING;
    PB_SET(&replica, leads, true);
    PB_SET(&replica, members, pb_bytes(buffer_slice(&stored)));
    struct address_text address = address_format(&leader->address);
    Puku__HeartbeatRequest request = PUKU__HEARTBEAT_REQUEST__INIT;
    request.server_id = pb_id(&leader->id);
    PB_SET(&request, cluster_id, pb_id(&leader->cluster_id));
    request.address = address.text;
    request.levels = &present_levels;
    request.n_replicas = 1;
    request.replicas = &replicas;
    TRY(cluster_call(cluster, &RPC_HEARTBEAT, &request, NULL));
    sim_run_for(cluster->sim, 2000);
    return NULL;
}

/* A letter for each replica: leader, follower, or n for a non-voter. */
static void assert_roles(struct cluster *cluster, bool voters_only, const char *expected) {
    Kudu__GetTableLocationsRequest request = KUDU__GET_TABLE_LOCATIONS_REQUEST__INIT;
    request.table = table_ref(cluster, "t");
    if (!voters_only) PB_SET(&request, voters_only, false);
    Kudu__GetTableLocationsReply *reply;
    assert_ok(cluster_call(cluster, &RPC_GET_TABLE_LOCATIONS, &request, &reply));
    const Kudu__TabletLocation *tablet = reply->tablets[0];
    char roles[RAFT_MAX_MEMBERS + 1] = "";
    for (size_t i = 0; i < tablet->n_inline_replicas; i++) {
        const Kudu__TabletLocation__InlineReplica *replica = tablet->inline_replicas[i];
        roles[i] = "fln"[replica->role];
        if (replica->role == KUDU__ROLE__LEARNER)
            assert_string_equal(replica->server->addresses[0]->host, stranger.address.host);
    }
    assert_string_equal(roles, expected);
}

static void test_the_catalog_follows_a_tablet(void **state UNUSED) {
    struct cluster *cluster = cluster_new(1);
    cluster_boot_all(cluster);
    Kudu__CreateTableRequest *create = table_request(cluster, "t", 2);
    create->partitioning = NULL;
    sim_run_for(cluster->sim, 5000);
    assert_ok(cluster_call(cluster, &RPC_CREATE_TABLE, create, NULL));
    sim_run_for(cluster->sim, 2000);
    assert_roles(cluster, true, "lff");

    struct raft_members founders = founders_of(cluster), members = founders;
    members.index = stranger.joined;
    members.items[1] = stranger;
    assert_fails(report(cluster, &members, 1), ERR_INVALID, "malformed");
    assert_ok(report(cluster, &members, 0));
    assert_roles(cluster, true, "lf");
    assert_roles(cluster, false, "lnf");
    assert_int_equal(tserver_of(cluster, founders.items[1].server)->replicas.count, 0);
    assert_int_equal(cluster_replicas(cluster), 2);

    founders.index = members.index - 1; /* From a leader that has been deposed. */
    assert_ok(report(cluster, &founders, 0));
    for (int i = 0; i < 4; i++) /* Until there is a checkpoint. */
        cluster_create(cluster, arena_format(&cluster->arena, "u%d", i), 2);
    for (size_t i = 0; i < MASTERS; i++) sim_crash(cluster->machines[i], SIM_KILL);
    cluster_boot_all(cluster);
    sim_run_for(cluster->sim, 5000);
    assert_roles(cluster, false, "lnf");
    cluster_free(cluster);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_the_catalog_follows_a_tablet)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
