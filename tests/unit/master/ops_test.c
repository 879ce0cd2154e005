/* What a healthy cluster answers. */
#include "tests/unit/master/cluster.h"

static void test_create_describe_and_drop(void **state) {
    struct cluster *cluster = *state;
    uint64_t started_us = sim_now_us(cluster->sim);
    cluster_create(cluster, "orders", 8);
    assert_in_range(sim_now_us(cluster->sim) - started_us, 0, 200000); /* No timer is waited for. */
    for (size_t i = 0; i < TSERVERS; i++) assert_int_equal(cluster->tservers[i].replicas.count, 6);

    Kudu__TableRequest request = KUDU__TABLE_REQUEST__INIT;
    request.table = table_ref(cluster, "orders");
    Kudu__GetTableSchemaReply *schema;
    assert_ok(cluster_call(cluster, &RPC_GET_TABLE_SCHEMA, &request, &schema));
    assert_true(schema->replicas == 3 && schema->schema->columns[0]->has_id);
    assert_slice_equal(pb_slice(schema->owner), slice_of_text("ada"));
    assert_fails(cluster_ask(cluster, (cluster_leader(cluster) + 1) % MASTERS,
                             &RPC_GET_TABLE_SCHEMA, &request, NULL),
                 ERR_NOT_LEADER, "");

    PB_SET(request.table, id, schema->table_id);
    Kudu__GetTableStatisticsReply *statistics;
    assert_ok(cluster_call(cluster, &RPC_GET_TABLE_STATISTICS, &request, &statistics));
    assert_int_equal(statistics->rows, 80);

    Puku__ClusterStatusReply *status;
    assert_ok(cluster_call(cluster, &RPC_CLUSTER_STATUS, NULL, &status));
    assert_int_equal(status->n_servers, MASTERS + TSERVERS);
    for (size_t i = MASTERS; i < status->n_servers; i++)
        assert_true(status->servers[i]->replicas == 6 && status->servers[i]->leaders == 2);

    assert_ok(cluster_drop(cluster, "orders"));
    assert_fails(cluster_drop(cluster, "orders"), ERR_NOT_FOUND, "\"orders\" does not exist");
    sim_run_for(cluster->sim, 100);
    assert_int_equal(cluster_replicas(cluster), 0);
}

static void test_locations_page_from_a_key(void **state) {
    struct cluster *cluster = *state;
    cluster_create(cluster, "t", 5);
    Kudu__GetTableLocationsRequest request = KUDU__GET_TABLE_LOCATIONS_REQUEST__INIT;
    request.table = table_ref(cluster, "t");
    PB_SET(&request, start, pb_bytes(slice_of("\0\0\0\2\x80", 5)));
    PB_SET(&request, limit, 2);
    PB_SET(&request, shared_servers, true);
    Kudu__GetTableLocationsReply *reply;
    assert_ok(cluster_call(cluster, &RPC_GET_TABLE_LOCATIONS, &request, &reply));
    assert_int_equal(reply->n_tablets, 2);
    for (size_t i = 0; i < 2; i++) {
        const Kudu__TabletLocation *tablet = reply->tablets[i];
        assert_int_equal(tablet->partition->buckets[0], 2 + i);
        assert_int_equal(tablet->n_replicas, 3);
        assert_int_equal(tablet->replicas[0]->role, KUDU__ROLE__LEADER);
        assert_in_range(tablet->replicas[2]->server, 0, reply->n_servers - 1);
    }

    Kudu__GetTabletLocationsRequest by_id = KUDU__GET_TABLET_LOCATIONS_REQUEST__INIT;
    by_id.n_tablet_ids = 2;
    by_id.tablet_ids = (ProtobufCBinaryData[]){pb_text("nope"), reply->tablets[1]->tablet_id};
    Kudu__GetTabletLocationsReply *found;
    assert_ok(cluster_call(cluster, &RPC_GET_TABLET_LOCATIONS, &by_id, &found));
    assert_true(found->n_failures == 1 && found->tablets[0]->n_inline_replicas == 3);
}

static void test_bad_tables_are_refused(void **state) {
    static const struct {
        const char *name;
        uint32_t buckets;
        int32_t replicas;
        const char *history;
        enum error_code code;
        const char *phrase;
    } cases[] = {
        {"taken", 2, 3, "1m", ERR_EXISTS, "already exists"},
        {"", 2, 3, "1m", ERR_INVALID, "table name"},
        {"t", 1, 3, "1m", ERR_INVALID, "bucket"},
        {"t", 2000000000, 3, "1m", ERR_INVALID, "tablets"},
        {"t", 2, 2, "1m", ERR_INVALID, "must be odd"},
        {"t", 2, -1, "1m", ERR_INVALID, "1 to 7"},
        {"t", 2, 5, "1m", ERR_INVALID, "5 replicas requested, 4 tablet servers are live"},
        {"t", 2, 3, "soon", ERR_INVALID, "setting history is \"soon\""},
    };
    struct cluster *cluster = *state;
    cluster_create(cluster, "taken", 2);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Kudu__CreateTableRequest *request = table_request(cluster, cases[i].name, cases[i].buckets);
        PB_SET(request, replicas, cases[i].replicas);
        request->n_settings = 1;
        request->settings = pb_new_list(&cluster->arena, &kudu__setting__descriptor, 1);
        PB_SET(request->settings[0], key, pb_text("history"));
        PB_SET(request->settings[0], value, pb_text(cases[i].history));
        assert_fails(cluster_call(cluster, &RPC_CREATE_TABLE, request, NULL), cases[i].code,
                     cases[i].phrase);
    }
    assert_int_equal(cluster_replicas(cluster), 6);
}

static void test_a_table_may_start_without_ranges(void **state) {
    struct cluster *cluster = *state;
    Kudu__CreateTableRequest *create = table_request(cluster, "t", 2);
    PB_SET(create, allow_no_ranges, true);
    assert_ok(cluster_call(cluster, &RPC_CREATE_TABLE, create, NULL));
    Kudu__GetTableLocationsRequest request = KUDU__GET_TABLE_LOCATIONS_REQUEST__INIT;
    request.table = table_ref(cluster, "t");
    PB_SET(&request, end, pb_text("\x80"));
    Kudu__GetTableLocationsReply *reply;
    assert_ok(cluster_call(cluster, &RPC_GET_TABLE_LOCATIONS, &request, &reply));
    assert_int_equal(reply->n_tablets, 0);
}

static void test_locations_omit_no_tablet(void **state) {
    struct cluster *cluster = *state;
    Kudu__CreateTableRequest *create = table_request(cluster, "t", 4);
    PB_SET(create, replicas, 1);
    PB_SET(create, label, pb_text("cold"));
    sim_isolate(cluster->tservers[3].machine);
    assert_ok(cluster_call(cluster, &RPC_CREATE_TABLE, create, NULL));
    sim_run_for(cluster->sim, 1000);
    assert_int_equal(cluster_replicas(cluster), 3);
    Kudu__GetTableLocationsRequest request = KUDU__GET_TABLE_LOCATIONS_REQUEST__INIT;
    request.table = table_ref(cluster, "t");
    Kudu__GetTableLocationsReply *reply;
    assert_fails(cluster_call(cluster, &RPC_GET_TABLE_LOCATIONS, &request, &reply), ERR_UNAVAILABLE,
                 "still being created");

    sim_heal(cluster->sim);
    sim_run_for(cluster->sim, 10000);
    assert_ok(cluster_call(cluster, &RPC_GET_TABLE_LOCATIONS, &request, &reply));
    assert_int_equal(reply->n_tablets, 4);
    assert_slice_equal(pb_slice(reply->tablets[3]->inline_replicas[0]->label),
                       slice_of_text("cold"));
}

static void test_server_of_another_cluster_is_refused(void **state) {
    struct cluster *cluster = *state;
    cluster->tservers[0].cluster_id = (struct id){{1}};
    sim_run_for(cluster->sim, 6000);
    assert_true(cluster->tservers[0].refusals > 0);
    cluster_create(cluster, "t", 4);
    assert_int_equal(cluster->tservers[0].creates, 0);
}

static void on_created(void *count, const struct rpc_reply *reply, struct error *err) {
    assert_ok(err);
    assert_null(((const Kudu__CreateTableReply *)reply->message)->error);
    ++*(size_t *)count;
}

static void test_tables_that_are_created_together_are_spread(void **state) {
    struct cluster *cluster = *state;
    struct rpc_channel *leader =
        rpc_pool_get(&cluster->client, &cluster->addresses[cluster_leader(cluster)]);
    size_t created = 0;
    for (char name[] = "a"; name[0] < 'a' + 2 * TSERVERS; name[0]++) {
        Kudu__CreateTableRequest *request = table_request(cluster, name, 2);
        PB_SET(request, replicas, 1);
        rpc_channel_call(leader, &RPC_CREATE_TABLE, request, (struct rpc_options){0}, on_created,
                         &created);
    }
    sim_run_for(cluster->sim, 1000);
    assert_int_equal(created, 2 * TSERVERS);
    for (size_t i = 0; i < TSERVERS; i++) assert_int_equal(cluster->tservers[i].replicas.count, 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_CLUSTER(test_create_describe_and_drop),
        WITH_CLUSTER(test_tables_that_are_created_together_are_spread),
        WITH_CLUSTER(test_locations_page_from_a_key),
        WITH_CLUSTER(test_bad_tables_are_refused),
        WITH_CLUSTER(test_a_table_may_start_without_ranges),
        WITH_CLUSTER(test_locations_omit_no_tablet),
        WITH_CLUSTER(test_server_of_another_cluster_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
