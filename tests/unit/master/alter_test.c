/* Alters and soft deletes on real masters, also while those fail and while tablets do not answer.
 */
#include "master/state.h"
#include "rpc/status.h"
#include "tests/unit/master/cluster.h"

static Kudu__AlterTableRequest *new_alter(struct cluster *cluster, const char *table) {
    Kudu__AlterTableRequest *alter =
        pb_new(&cluster->arena, &kudu__alter_table_request__descriptor);
    alter->table = table_ref(cluster, table);
    alter->layout = table_request(cluster, table, 2)->schema;
    alter->steps = pb_new_list(&cluster->arena, &kudu__alter_step__descriptor, 4);
    return alter;
}

static Kudu__AlterTableRequest *add_column(struct cluster *cluster, Kudu__AlterTableRequest *alter,
                                           const char *name) {
    Kudu__AlterStep *step = alter->steps[alter->n_steps++];
    PB_SET(step, kind, KUDU__ALTER_STEP__KIND__ADD_COLUMN);
    step->add_column = pb_new(&cluster->arena, &kudu__alter_step__add_column__descriptor);
    step->add_column->column = column_to_pb(
        &(struct column){.name = name, .type = TYPE_INT8, .nullable = true, .comment = ""},
        &cluster->arena);
    return alter;
}

/* Drops the table's one unbounded range, and adds it again. Gives the step that adds it. */
static Kudu__AlterStep__Range *truncate_table(struct cluster *cluster,
                                              Kudu__AlterTableRequest *alter) {
    static const uint8_t no_bounds[] = {OP_LOWER_BOUND, 0, OP_UPPER_BOUND, 0};
    Kudu__AlterStep__Range **ranges =
        pb_new_list(&cluster->arena, &kudu__alter_step__range__descriptor, 2);
    ranges[0]->bounds = ranges[1]->bounds = row_ops_to_pb(
        (struct row_ops){.rows = slice_of(no_bounds, sizeof no_bounds)}, &cluster->arena);
    Kudu__AlterStep *drop = alter->steps[alter->n_steps++], *add = alter->steps[alter->n_steps++];
    PB_SET(drop, kind, KUDU__ALTER_STEP__KIND__DROP_RANGE);
    PB_SET(add, kind, KUDU__ALTER_STEP__KIND__ADD_RANGE);
    drop->drop_range = ranges[0];
    return add->add_range = ranges[1];
}

static void *ask(struct cluster *cluster, const struct rpc_method *method, const char *table) {
    Kudu__TableRequest request = KUDU__TABLE_REQUEST__INIT;
    request.table = table_ref(cluster, table);
    void *reply;
    assert_ok(cluster_call(cluster, method, &request, &reply));
    return reply;
}

static bool is_done(struct cluster *cluster, const char *table) {
    return ((Kudu__IsAlterTableDoneReply *)ask(cluster, &RPC_IS_ALTER_TABLE_DONE, table))->done;
}

static const Kudu__GetTableSchemaReply *open_table(struct cluster *cluster, const char *table) {
    return ask(cluster, &RPC_GET_TABLE_SCHEMA, table);
}

static size_t column_count(struct cluster *cluster, const char *table) {
    return open_table(cluster, table)->schema->n_columns;
}

static uint32_t lowest_version(const struct cluster *cluster) {
    uint32_t lowest = UINT32_MAX;
    for (size_t i = 0; i < TSERVERS; i++)
        VEC_EACH (replica, &cluster->tservers[i].replicas)
            if (replica->leads) lowest = MIN(lowest, replica->version);
    return lowest;
}

static size_t definitions_sent(const struct cluster *cluster) {
    size_t count = 0;
    for (size_t i = 0; i < TSERVERS; i++) count += cluster->tservers[i].alters;
    return count;
}

static void restart_masters(struct cluster *cluster) {
    for (size_t i = 0; i < MASTERS; i++) sim_crash(cluster->machines[i], SIM_POWER_CUT);
    cluster_boot_all(cluster);
}

static void test_an_alter_reaches_the_tablets_at_once(void **state) {
    struct cluster *cluster = *state;
    cluster_create(cluster, "t", 8);
    uint64_t started_us = sim_now_us(cluster->sim);
    Kudu__AlterTableRequest *alter = add_column(cluster, new_alter(cluster, "t"), "v");
    PB_SET(alter, new_name, pb_text("u"));
    Kudu__AlterTableReply *reply;
    assert_ok(cluster_call(cluster, &RPC_ALTER_TABLE, alter, &reply));
    assert_true(is_done(cluster, "u"));
    assert_in_range(sim_now_us(cluster->sim) - started_us, 0, 100000); /* No timer is waited for. */
    assert_true(lowest_version(cluster) == 2 && definitions_sent(cluster) == 16);
    assert_slice_equal(pb_slice(reply->table_id), pb_slice(open_table(cluster, "u")->table_id));
    assert_int_equal(column_count(cluster, "u"), 2);

    /* Tablets need not hear of these. */
    alter = new_alter(cluster, "u");
    PB_SET(alter, owner, pb_text("grace"));
    PB_SET(alter, replicas, 3);
    assert_ok(cluster_call(cluster, &RPC_ALTER_TABLE, alter, NULL));
    assert_true(is_done(cluster, "u") && definitions_sent(cluster) == 16);
    assert_slice_equal(pb_slice(open_table(cluster, "u")->owner), slice_of_text("grace"));
}

static void test_a_refused_alter_leaves_no_trace(void **state) {
    struct cluster *cluster = *state;
    cluster_create(cluster, "t", 2);
    cluster_create(cluster, "taken", 2);
    Kudu__AlterTableRequest *alters[6];
    for (size_t i = 0; i < COUNT_OF(alters); i++)
        alters[i] = add_column(cluster, new_alter(cluster, "t"), "v");
    PB_SET(alters[0], new_name, pb_text("taken"));
    assert_fails(cluster_call(cluster, &RPC_ALTER_TABLE, alters[0], NULL), ERR_EXISTS, "\"taken\"");
    PB_SET(alters[1], replicas, 5);
    assert_fails(cluster_call(cluster, &RPC_ALTER_TABLE, alters[1], NULL), ERR_INVALID, "are live");
    PB_SET(alters[2], max_rows, 10);
    assert_fails(cluster_call(cluster, &RPC_ALTER_TABLE, alters[2], NULL), ERR_UNSUPPORTED,
                 "limits");
    alters[3]->n_steps++;
    assert_fails(cluster_call(cluster, &RPC_ALTER_TABLE, alters[3], NULL), ERR_INVALID, "kind 0");
    truncate_table(cluster, alters[4])->custom =
        pb_new(&cluster->arena, &kudu__alter_step__hashes__descriptor);
    assert_fails(cluster_call(cluster, &RPC_ALTER_TABLE, alters[4], NULL), ERR_UNSUPPORTED,
                 "varying number of hash dimensions");
    truncate_table(cluster, alters[5]);
    alters[5]->layout = NULL;
    assert_fails(cluster_call(cluster, &RPC_ALTER_TABLE, alters[5], NULL), ERR_INVALID, "missing");
    assert_true(is_done(cluster, "t") && column_count(cluster, "t") == 1);
}

static void test_a_stuck_alter_keeps_the_old_schema(void **state) {
    struct cluster *cluster = *state;
    cluster_create(cluster, "t", 4);
    assert_ok(cluster_call(cluster, &RPC_ALTER_TABLE,
                           add_column(cluster, new_alter(cluster, "t"), "a"), NULL));
    assert_true(is_done(cluster, "t"));
    cluster->tservers[0].stalled = true;
    for (size_t i = 0; i < 2; i++) {
        assert_ok(cluster_call(cluster, &RPC_ALTER_TABLE,
                               add_column(cluster, new_alter(cluster, "t"), i ? "b" : "c"), NULL));
        assert_true(!is_done(cluster, "t") && column_count(cluster, "t") == 2);
        restart_masters(cluster);
        assert_true(column_count(cluster, "t") == 2 && !is_done(cluster, "t"));
    }
    cluster->tservers[0].stalled = false;
    assert_true(is_done(cluster, "t") && column_count(cluster, "t") == 4);
    assert_int_equal(cluster->tservers[0].alters, 3); /* It skipped a version. */

    /* That it is done stays known, though no tablet server says so. */
    for (size_t i = 0; i < TSERVERS; i++) sim_isolate(cluster->tservers[i].machine);
    restart_masters(cluster);
    assert_true(is_done(cluster, "t") && column_count(cluster, "t") == 4);
}

static void assert_is_ordered_by(struct cluster *cluster, const char *column) {
    const Kudu__GetTableSchemaReply *table = open_table(cluster, "t");
    assert_slice_equal(pb_slice(table->schema->columns[1]->name), slice_of_text(column));
    assert_slice_equal(pb_slice(table->settings[0]->value), slice_of_text(column));
}

static void test_the_order_column_is_named_as_the_schema_that_clients_get(void **state) {
    struct cluster *cluster = *state;
    cluster_create(cluster, "t", 4);
    Kudu__AlterTableRequest *alter = add_column(cluster, new_alter(cluster, "t"), "old");
    alter->settings = pb_new_list(&cluster->arena, &kudu__setting__descriptor, ++alter->n_settings);
    PB_SET(alter->settings[0], key, pb_text(SETTING_ORDER_BY));
    PB_SET(alter->settings[0], value, pb_text("old"));
    assert_ok(cluster_call(cluster, &RPC_ALTER_TABLE, alter, NULL));
    assert_true(is_done(cluster, "t"));

    cluster->tservers[0].stalled = true;
    alter = new_alter(cluster, "t");
    Kudu__AlterStep *step = alter->steps[alter->n_steps++];
    PB_SET(step, kind, KUDU__ALTER_STEP__KIND__RENAME_COLUMN);
    step->rename_column = pb_new(&cluster->arena, &kudu__alter_step__rename_column__descriptor);
    step->rename_column->name = pb_text("old");
    step->rename_column->new_name = pb_text("new");
    assert_ok(cluster_call(cluster, &RPC_ALTER_TABLE, alter, NULL));
    assert_is_ordered_by(cluster, "old");
    cluster->tservers[0].stalled = false;
    assert_true(is_done(cluster, "t"));
    assert_is_ordered_by(cluster, "new");
}

static struct error *alter_with(struct cluster *cluster, Kudu__AlterTableRequest *alter,
                                const char *key, const char *value) {
    alter->settings = pb_new_list(&cluster->arena, &kudu__setting__descriptor, ++alter->n_settings);
    PB_SET(alter->settings[0], key, pb_text(key));
    PB_SET(alter->settings[0], value, pb_text(value));
    return cluster_call(cluster, &RPC_ALTER_TABLE, alter, NULL);
}

static void create_ordered(struct cluster *cluster) {
    cluster_create(cluster, "t", 4);
    assert_ok(alter_with(cluster, add_column(cluster, new_alter(cluster, "t"), "ts"),
                         SETTING_ORDER_BY, "ts"));
    assert_true(is_done(cluster, "t"));
}

static void test_the_order_column_is_not_replaced_by_a_namesake(void **state) {
    struct cluster *cluster = *state;
    create_ordered(cluster);
    Kudu__AlterTableRequest *alter = new_alter(cluster, "t");
    Kudu__AlterStep *step = alter->steps[alter->n_steps++];
    PB_SET(step, kind, KUDU__ALTER_STEP__KIND__DROP_COLUMN);
    step->drop_column = pb_new(&cluster->arena, &kudu__alter_step__drop_column__descriptor);
    step->drop_column->name = pb_text("ts");
    add_column(cluster, alter, "ts");
    assert_fails(cluster_call(cluster, &RPC_ALTER_TABLE, alter, NULL), ERR_INVALID,
                 "merge.order-by names column \"ts\", which would be dropped");
    assert_ok(alter_with(cluster, alter, SETTING_ORDER_BY, "ts"));
}

static void test_no_tablet_can_miss_the_end_of_its_tombstones(void **state) {
    static const struct {
        const char *key, *ending, *undoing;
    } cases[] = {{SETTING_ORDER_BY, "", "ts"}, {"merge.tombstones", "1s", "1d"}};
    struct cluster *cluster = *state;
    create_ordered(cluster);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cluster->tservers[0].stalled = true;
        assert_ok(alter_with(cluster, new_alter(cluster, "t"), cases[i].key, cases[i].ending));
        assert_fails(alter_with(cluster, new_alter(cluster, "t"), cases[i].key, cases[i].undoing),
                     ERR_BUSY, "has yet to reach every tablet");
        cluster->tservers[0].stalled = false;
        assert_true(is_done(cluster, "t"));
        assert_ok(alter_with(cluster, new_alter(cluster, "t"), cases[i].key, cases[i].undoing));
        assert_true(is_done(cluster, "t"));
    }
}

static void test_a_truncate_is_done_once_the_old_tablets_are_gone(void **state) {
    struct cluster *cluster = *state;
    cluster_create(cluster, "t", 4);
    Kudu__AlterTableRequest *alter = new_alter(cluster, "t");
    Kudu__AlterStep__Range *range = truncate_table(cluster, alter);
    PB_SET(range, label, pb_text("hot"));
    range->custom = pb_new(&cluster->arena, &kudu__alter_step__hashes__descriptor);
    range->custom->n_hashes = 1;
    range->custom->hashes = table_request(cluster, "t", 3)->partitioning->hashes;
    for (size_t i = 0; i < TSERVERS; i++) cluster->tservers[i].keeps_dropped = true;
    assert_ok(cluster_call(cluster, &RPC_ALTER_TABLE, alter, NULL));
    assert_false(is_done(cluster, "t"));
    assert_int_equal(cluster_replicas(cluster), 12 + 9);
    assert_int_equal(lowest_version(cluster), 0); /* The new range waits for the old one's end. */
    assert_int_equal(
        ((Kudu__GetTableStatisticsReply *)ask(cluster, &RPC_GET_TABLE_STATISTICS, "t"))->rows, 30);

    /* A minority of a tablet's replicas can acknowledge nothing. */
    for (size_t i = 1; i < TSERVERS; i++) cluster->tservers[i].keeps_dropped = false;
    assert_false(is_done(cluster, "t"));
    sim_run_for(cluster->sim, 15000); /* The tablet that the first server leads is given up. */
    assert_true(is_done(cluster, "t"));
    assert_int_equal(open_table(cluster, "t")->partitioning->n_customs, 1);

    Kudu__GetTableLocationsRequest request = KUDU__GET_TABLE_LOCATIONS_REQUEST__INIT;
    request.table = alter->table;
    Kudu__GetTableLocationsRequest__Key key = KUDU__GET_TABLE_LOCATIONS_REQUEST__KEY__INIT;
    PB_SET(&key, buckets, pb_bytes(slice_of("\0\0\0\1", 4)));
    PB_SET(&key, range, pb_text("\x80"));
    request.start_parts = request.end_parts = &key;
    Kudu__GetTableLocationsReply *found;
    assert_ok(cluster_call(cluster, &RPC_GET_TABLE_LOCATIONS, &request, &found));
    assert_true(found->n_tablets == 1 && found->tablets[0]->partition->buckets[0] == 1);
    assert_slice_equal(pb_slice(found->tablets[0]->inline_replicas[2]->label),
                       slice_of_text("hot"));
}

static void test_a_new_master_does_not_take_unheard_tablets_for_gone(void **state) {
    struct cluster *cluster = *state;
    cluster_create(cluster, "t", 4);
    Kudu__AlterTableRequest *alter = new_alter(cluster, "t");
    truncate_table(cluster, alter);
    alter->n_steps--; /* Only the drop, so that there is nothing else to wait for. */
    for (size_t i = 0; i < TSERVERS; i++) cluster->tservers[i].keeps_dropped = true;
    assert_ok(cluster_call(cluster, &RPC_ALTER_TABLE, alter, NULL));
    for (size_t restart = 0; restart < 5; restart++) { /* At several points between heartbeats. */
        restart_masters(cluster);
        assert_false(is_done(cluster, "t"));
        sim_run_for(cluster->sim, 200);
    }
    for (size_t i = 0; i < TSERVERS; i++) cluster->tservers[i].keeps_dropped = false;
    assert_true(is_done(cluster, "t"));
}

static void test_a_voter_with_a_stray_term_hides_no_leader(void **state) {
    struct cluster *cluster = *state;
    cluster_create(cluster, "t", 4);
    /* It stood for election, and no other voter ever heard of that. */
    VEC_EACH (replica, &cluster->tservers[0].replicas) replica->term = !replica->leads;
    sim_run_for(cluster->sim, 2000);
    assert_ok(cluster_call(cluster, &RPC_ALTER_TABLE,
                           add_column(cluster, new_alter(cluster, "t"), "v"), NULL));
    assert_true(is_done(cluster, "t"));
}

static void test_statistics_pass_over_a_dead_leader(void **state) {
    struct cluster *cluster = *state;
    cluster_create(cluster, "t", 4);
    sim_isolate(cluster->tservers[0].machine);
    for (size_t i = 1; i < TSERVERS; i++) cluster->tservers[i].rows = 25;
    sim_run_for(cluster->sim, ROSTER_SILENCE_MS + 100);
    const Kudu__GetTableStatisticsReply *reply = ask(cluster, &RPC_GET_TABLE_STATISTICS, "t");
    assert_int_equal(reply->rows, 100);
}

/* Adds a column as a client does: it tries the masters in turn until one gives an outcome. */
struct adder {
    struct cluster *cluster;
    const Kudu__AlterTableRequest *request;
    struct timer timer;
    size_t master, attempts;
    bool done;
};

static void adder_send(void *arg);

static void on_added(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct adder *adder = arg;
    if (!err) err = master_error_from_pb(((const Kudu__AlterTableReply *)reply->message)->error);
    /* An attempt whose answer was lost may have succeeded. */
    adder->done = !err || (err->code == ERR_EXISTS && adder->attempts > 1);
    error_free(err);
    if (adder->done) return;
    adder->master = (adder->master + 1) % MASTERS;
    env_timer_start(adder->cluster->client.env, &adder->timer, 50, adder_send, adder);
}

static void adder_send(void *arg) {
    struct adder *adder = arg;
    struct cluster *cluster = adder->cluster;
    adder->attempts++;
    rpc_channel_call(rpc_pool_get(&cluster->client, &cluster->addresses[adder->master]),
                     &RPC_ALTER_TABLE, adder->request, (struct rpc_options){.timeout_ms = 4000},
                     on_added, adder);
}

enum { ADDERS = 12 };

static void start_adders(struct cluster *cluster, struct adder *adders) {
    size_t leader = cluster_leader(cluster);
    for (size_t i = 0; i < ADDERS; i++) {
        const char *name = arena_format(&cluster->arena, "c%zu", i);
        adders[i] = (struct adder){cluster, add_column(cluster, new_alter(cluster, "t"), name),
                                   .master = leader};
        adder_send(&adders[i]);
    }
}

static void assert_all_were_added(struct cluster *cluster, struct adder *adders) {
    for (size_t i = 0; i < ADDERS; i++)
        assert_true(sim_run_until(cluster->sim, &adders[i].done, 60000));
    for (size_t polls = 0; !is_done(cluster, "t"); polls++) assert_true(polls < 10);
    const Kudu__Schema *schema = open_table(cluster, "t")->schema;
    assert_int_equal(schema->n_columns, 1 + ADDERS);
    for (size_t i = 0; i <= ADDERS; i++) assert_int_equal(schema->columns[i]->id, i);
    assert_int_equal(lowest_version(cluster), 1 + ADDERS);
}

static void test_concurrent_alters_all_succeed_at_first_try(void **state) {
    struct cluster *cluster = *state;
    cluster_create(cluster, "t", 4);
    struct adder adders[ADDERS];
    start_adders(cluster, adders);
    assert_all_were_added(cluster, adders);
    for (size_t i = 0; i < ADDERS; i++) assert_int_equal(adders[i].attempts, 1);
}

/* With one column for each version, the schema that a master would give tells which it is. */
static void assert_no_master_is_ahead(const struct cluster *cluster) {
    for (size_t i = 0; i < MASTERS; i++) {
        if (!sim_is_up(cluster->machines[i])) continue;
        const struct table *table =
            map_get(&cluster->masters[i]->group.catalog.tables_by_name, slice_of_text("t"));
        if (table) assert_true(table->settled_schema->column_count <= lowest_version(cluster));
    }
}

static void test_failovers_lose_no_alter(void **state UNUSED) {
    size_t interrupted = 0;
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct cluster *cluster = cluster_new(seed);
        struct random *random = sim_random(cluster->sim);
        cluster_boot_all(cluster);
        cluster_create(cluster, "t", 4);
        struct adder adders[ADDERS];
        start_adders(cluster, adders);
        for (size_t failover = 0; failover < 2; failover++) {
            size_t leader = cluster_leader(cluster);
            for (size_t ms = random_below(random, 60); ms > 0; ms--) {
                sim_run_for(cluster->sim, 1);
                assert_no_master_is_ahead(cluster);
            }
            sim_crash(cluster->machines[leader], seed % 2 ? SIM_KILL : SIM_POWER_CUT);
            sim_run_for(cluster->sim, random_below(random, 500));
            cluster_boot(cluster, leader, "/data");
        }
        assert_all_were_added(cluster, adders);
        interrupted += adders[ADDERS - 1].attempts > 1;
        cluster_free(cluster);
    }
    assert_true(interrupted >= 5);
}

static void on_turned_away(void *done, const struct rpc_reply *reply UNUSED, struct error *err) {
    assert_fails(err, ERR_BUSY, "another change to the table came first");
    *(bool *)done = true;
}

static void on_dropped(void *arg UNUSED, struct error *err) {
    assert_ok(err);
}

static void test_a_table_may_go_while_its_new_range_is_placed(void **state) {
    struct cluster *cluster = *state;
    cluster_create(cluster, "t", 4);
    sim_run_for(cluster->sim, 1000);
    /* A read may raise the clock's ceiling. That must not fall to the alter, in a slow log. */
    assert_true(is_done(cluster, "t"));
    sim_run_for(cluster->sim, 50);
    size_t leader = cluster_leader(cluster);
    struct catalog_group *group = &cluster->masters[leader]->group;
    Kudu__AlterTableRequest *alter = new_alter(cluster, "t");
    truncate_table(cluster, alter);
    struct sim_delays *delays = sim_delays(cluster->sim), usual = *delays;
    delays->job_us = 1000000;
    bool done = false;
    rpc_channel_call(rpc_pool_get(&cluster->client, &cluster->addresses[leader]), &RPC_ALTER_TABLE,
                     alter, (struct rpc_options){0}, on_turned_away, &done);
    sim_run_for(cluster->sim, 20);
    *delays = usual;

    const struct table *table = map_get(&group->catalog.tables_by_name, slice_of_text("t"));
    struct buffer drop CLEANUP(buffer_release) = {0};
    command_drop_table(table->id, &drop);
    assert_ok(catalog_group_propose(group, buffer_slice(&drop), on_dropped, NULL));
    assert_true(sim_run_until(cluster->sim, &done, 60000));
}

static struct error *soft_delete(struct cluster *cluster, const char *table, uint32_t keep_s) {
    Kudu__DeleteTableRequest request = KUDU__DELETE_TABLE_REQUEST__INIT;
    request.table = table_ref(cluster, table);
    PB_SET(&request, keep_s, keep_s);
    return cluster_call(cluster, &RPC_DELETE_TABLE, &request, NULL);
}

static struct error *recall(struct cluster *cluster, const char *table, const char *new_name) {
    Kudu__RecallTableRequest request = KUDU__RECALL_TABLE_REQUEST__INIT;
    request.table = table_ref(cluster, table);
    if (new_name) PB_SET(&request, new_name, pb_text(new_name));
    return cluster_call(cluster, &RPC_RECALL_TABLE, &request, NULL);
}

/* The names are single letters. */
static void assert_listed(struct cluster *cluster, bool soft_deleted, const char *names) {
    Kudu__ListTablesRequest request = KUDU__LIST_TABLES_REQUEST__INIT;
    PB_SET(&request, soft_deleted, soft_deleted);
    Kudu__ListTablesReply *reply;
    assert_ok(cluster_call(cluster, &RPC_LIST_TABLES, &request, &reply));
    assert_int_equal(reply->n_tables, strlen(names));
    for (size_t i = 0; i < reply->n_tables; i++)
        assert_slice_equal(pb_slice(reply->tables[i]->name), slice_of(names + i, 1));
}

static void test_soft_delete_recall_and_expiry(void **state) {
    struct cluster *cluster = *state;
    cluster_create(cluster, "a", 2);
    cluster_create(cluster, "b", 2);
    assert_fails(recall(cluster, "a", NULL), ERR_NOT_FOUND, "is not soft-deleted");
    assert_ok(soft_delete(cluster, "a", 20));
    assert_ok(soft_delete(cluster, "b", 20));
    assert_listed(cluster, false, "");
    assert_listed(cluster, true, "ab");
    assert_int_equal(column_count(cluster, "a"), 1);
    assert_fails(soft_delete(cluster, "a", 1), ERR_INVALID, "is soft-deleted");
    assert_fails(cluster_call(cluster, &RPC_ALTER_TABLE, new_alter(cluster, "a"), NULL),
                 ERR_INVALID, "is soft-deleted");
    assert_fails(cluster_call(cluster, &RPC_CREATE_TABLE, table_request(cluster, "a", 2), NULL),
                 ERR_EXISTS, "already exists, soft-deleted");
    assert_fails(recall(cluster, "a", "b"), ERR_EXISTS, "\"b\" already exists");
    assert_ok(recall(cluster, "a", "c"));

    restart_masters(cluster);
    sim_run_for(cluster->sim, 10000);
    assert_listed(cluster, true, "b");
    sim_run_for(cluster->sim, 8000);
    assert_listed(cluster, true, "");
    assert_listed(cluster, false, "c");
    assert_int_equal(cluster_replicas(cluster), 6);

    assert_ok(soft_delete(cluster, "c", UINT32_MAX));
    assert_ok(soft_delete(cluster, "c", 0));
    assert_fails(recall(cluster, "c", NULL), ERR_NOT_FOUND, "does not exist");
}

static void test_one_wrong_clock_expires_no_table(void **state) {
    struct cluster *cluster = *state;
    const int64_t day_us = 86400LL * 1000000;
    cluster_create(cluster, "t", 2);
    struct sim_machine *leader = cluster->machines[cluster_leader(cluster)];
    sim_set_clock_offset(leader, -day_us);
    assert_ok(soft_delete(cluster, "t", 20));
    sim_set_clock_offset(leader, day_us);
    sim_run_for(cluster->sim, 15000);
    assert_listed(cluster, true, "t");
    sim_run_for(cluster->sim, 7000);
    assert_listed(cluster, true, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_CLUSTER(test_an_alter_reaches_the_tablets_at_once),
        WITH_CLUSTER(test_a_refused_alter_leaves_no_trace),
        WITH_CLUSTER(test_a_stuck_alter_keeps_the_old_schema),
        WITH_CLUSTER(test_the_order_column_is_named_as_the_schema_that_clients_get),
        WITH_CLUSTER(test_the_order_column_is_not_replaced_by_a_namesake),
        WITH_CLUSTER(test_no_tablet_can_miss_the_end_of_its_tombstones),
        WITH_CLUSTER(test_a_truncate_is_done_once_the_old_tablets_are_gone),
        WITH_CLUSTER(test_a_new_master_does_not_take_unheard_tablets_for_gone),
        WITH_CLUSTER(test_a_voter_with_a_stray_term_hides_no_leader),
        WITH_CLUSTER(test_statistics_pass_over_a_dead_leader),
        WITH_CLUSTER(test_concurrent_alters_all_succeed_at_first_try),
        cmocka_unit_test(test_failovers_lose_no_alter),
        WITH_CLUSTER(test_a_table_may_go_while_its_new_range_is_placed),
        WITH_CLUSTER(test_soft_delete_recall_and_expiry),
        WITH_CLUSTER(test_one_wrong_clock_expires_no_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
