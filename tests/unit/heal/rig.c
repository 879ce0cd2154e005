#include "tests/unit/heal/rig.h"

#include "base/files.h"
#include "rpc/status.h"

static void boot_masters(struct rig *rig) {
    struct cluster *cluster = rig->cluster;
    for (size_t i = 0; i < MASTERS; i++) {
        struct master_options options = {.server = {.dirs = (const char *[]){"/data"},
                                                    .dir_count = 1,
                                                    .listen = cluster->addresses[i],
                                                    .masters = cluster->addresses,
                                                    .master_count = MASTERS},
                                         .grace_ms = GRACE_MS,
                                         .patience_ms = PATIENCE_MS,
                                         .balance = BALANCE_OFF,
                                         .checkpoint_entries = 16};
        struct env *env = sim_boot(cluster->machines[i]);
        assert_ok(master_start(env, &options, &cluster->masters[i]));
        sim_keep(env, cluster->masters[i]);
    }
    sim_run_for(rig->sim, 4000);
}

void rig_restart_masters(struct rig *rig) {
    for (size_t i = 0; i < MASTERS; i++) sim_crash(rig->cluster->machines[i], SIM_KILL);
    boot_masters(rig);
}

int rig_set_up(void **state) {
    struct rig *rig = *state = NEW(struct rig, .cluster = cluster_new(1));
    rig->sim = rig->cluster->sim;
    for (size_t i = 0; i < TSERVERS; i++) sim_crash(rig->cluster->tservers[i].machine, SIM_KILL);
    boot_masters(rig);
    return 0;
}

int rig_tear_down(void **state) {
    struct rig *rig AUTO_FREE = *state;
    cluster_free(rig->cluster);
    return 0;
}

/* Servers */

static void lose_folder(struct rig *rig, struct node *node, struct env *env) {
    struct sim_file *files;
    size_t count = sim_list_files(node->machine, &rig->cluster->arena, &files);
    for (size_t i = 0; i < count; i++) {
        const char *path = files[i].path;
        if (!strstr(path, id_format(node->to_lose).text)) continue;
        assert_ok(files_remove_dir(
            env, arena_text(&rig->cluster->arena, slice_of(path, strrchr(path, '/') - path))));
    }
    node->to_lose = (struct id){0};
}

void rig_boot(struct rig *rig, struct node *node) {
    struct tserver_options options = {.server = {.dirs = (const char *[]){"/data"},
                                                 .dir_count = 1,
                                                 .listen = node->address,
                                                 .masters = rig->cluster->addresses,
                                                 .master_count = MASTERS},
                                      .rack = node->rack};
    struct env *env = sim_boot(node->machine);
    if (!id_is_zero(node->to_lose)) lose_folder(rig, node, env);
    struct tserver *tserver;
    assert_ok(tserver_start(env, &options, &tserver));
    sim_keep(env, tserver);
    node->id = tserver_server(tserver)->id;
}

void rig_add_nodes(struct rig *rig, const char *racks) {
    struct arena *arena = &rig->cluster->arena;
    for (; *racks; racks++) {
        struct node *node = &rig->nodes[rig->node_count];
        node->address = (struct address){{'n', (char)('0' + rig->node_count++)}, 7050};
        node->name = arena_format(arena, "%s", address_format(&node->address).text);
        node->rack = arena_format(arena, "%c", *racks);
        node->machine = sim_add_machine(rig->sim, node->address.host, 1);
        rig_boot(rig, node);
    }
    sim_run_for(rig->sim, 200);
}

struct node *rig_node(struct rig *rig, struct id server) {
    for (size_t i = 0; i < rig->node_count; i++)
        if (id_equal(rig->nodes[i].id, server)) return &rig->nodes[i];
    FAIL("server %s is unknown", id_format(server).text);
}

struct master *rig_master(struct rig *rig) {
    for (size_t i = 0; i < MASTERS; i++)
        if (catalog_group_leads(&rig->cluster->masters[i]->group)) return rig->cluster->masters[i];
    return rig->cluster->masters[cluster_leader(rig->cluster)];
}

struct error *rig_set_mode(struct rig *rig, const char *server, enum server_mode mode) {
    Puku__SetServerModeRequest request = PUKU__SET_SERVER_MODE_REQUEST__INIT;
    request.server = (char *)server;
    request.mode = (Puku__ServerMode)mode;
    return cluster_call(rig->cluster, &RPC_SET_SERVER_MODE, &request, NULL);
}

size_t rig_members_on(struct rig *rig, const struct node *node) {
    size_t count = 0;
    MAP_EACH (entry, &rig_master(rig)->group.catalog.tablets)
        count += tablet_index_of(entry->value, node->id) >= 0;
    return count;
}

size_t rig_folders_on(struct rig *rig, const struct node *node) {
    struct sim_file *files;
    size_t count = sim_list_files(node->machine, &rig->cluster->arena, &files), folders = 0;
    for (size_t i = 0; i < count; i++)
        folders += strcmp(strrchr(files[i].path, '/'), "/manifest") == 0;
    return folders;
}

/* Tables */

struct error *rig_begin_table(struct rig *rig, const char *name, uint32_t tablets,
                              int32_t replicas) {
    Kudu__CreateTableRequest *request = table_request(rig->cluster, name, tablets);
    if (tablets == 1) request->partitioning = NULL;
    PB_SET(request, replicas, replicas);
    return cluster_call(rig->cluster, &RPC_CREATE_TABLE, request, NULL);
}

void rig_create(struct rig *rig, const char *name, uint32_t tablets, int32_t replicas) {
    assert_ok(rig_begin_table(rig, name, tablets, replicas));
    WAIT_UNTIL(rig, 60000, table_is_settled(rig_table(rig, name)));
    assert_rests_within(rig, 5000);
}

const struct table *rig_table(struct rig *rig, const char *name) {
    const struct table *table =
        map_get(&rig_master(rig)->group.catalog.tables_by_name, slice_of_text(name));
    if (!table) FAIL("table %s is unknown", name);
    return table;
}

const struct tablet_record *rig_tablet(struct rig *rig, const char *table) {
    return rig_table(rig, table)->tablets.items[0];
}

struct node *rig_leader(struct rig *rig, const struct tablet_record *tablet) {
    int leader = roster_leader(&rig_master(rig)->roster, tablet);
    if (leader < 0) FAIL("the tablet has no leader");
    return rig_node(rig, tablet->replicas[leader].server);
}

struct node *rig_follower(struct rig *rig, const struct tablet_record *tablet) {
    return rig_node(rig,
                    tablet->replicas[roster_leader(&rig_master(rig)->roster, tablet) == 0].server);
}

struct node *rig_outsider(struct rig *rig, const struct tablet_record *tablet) {
    for (size_t i = 0; i < rig->node_count; i++)
        if (tablet_index_of(tablet, rig->nodes[i].id) < 0) return &rig->nodes[i];
    FAIL("every server is a member");
}

struct answer {
    bool done;
    struct error *err;
};

static void on_written(void *arg, const struct rpc_reply *reply, struct error *err) {
    *(struct answer *)arg = (struct answer){
        true, err ?: tablet_error_from_pb(((const Kudu__WriteReply *)reply->message)->error)};
}

struct error *rig_write(struct rig *rig, const struct node *node, struct id tablet) {
    struct arena *arena = &rig->cluster->arena;
    struct schema *schema CLEANUP(schema_unref_indirect) = NULL;
    assert_ok(schema_from_pb(table_request(rig->cluster, "", 2)->schema, &schema));
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    for (int32_t key = 0; key < ROWS; key++)
        row_writer_add(&writer, schema, OP_UPSERT, (struct cell[]){cell_of(slice_of(&key, 4))});
    struct buffer layout CLEANUP(buffer_release) = {0};
    schema_to_wire(schema, &layout);
    Kudu__WriteRequest request = KUDU__WRITE_REQUEST__INIT;
    request.tablet_id = pb_hex_id(tablet, arena);
    PB_SET(&request, schema, pb_bytes(buffer_slice(&layout)));
    request.ops = row_ops_to_pb(row_writer_ops(&writer), arena);
    struct answer answer = {0};
    rpc_channel_call(rpc_pool_get(&rig->cluster->client, &node->address), &RPC_WRITE, &request,
                     (struct rpc_options){.timeout_ms = 4000}, on_written, &answer);
    assert_true(sim_run_until(rig->sim, &answer.done, 5000));
    return answer.err;
}

/* Outcomes */

static bool tablet_is_at_rest(const struct master *master, const struct tablet_record *tablet,
                              uint64_t now_ms) {
    if (tablet_is_moving(tablet) || tablet->replica_count != tablet->table->traits.replication)
        return false;
    for (size_t i = 0; i < tablet->replica_count; i++)
        if (tablet->replicas[i].learner ||
            replica_health(master, tablet, i, now_ms) != REPLICA_RUNNING ||
            catalog_mode(&master->group.catalog, tablet->replicas[i].server) == MODE_DECOMMISSIONED)
            return false;
    return roster_leader(&master->roster, tablet) >= 0;
}

bool rig_is_at_rest(struct rig *rig) {
    const struct master *master = rig_master(rig);
    uint64_t now_ms = env_now_ms(master->env);
    size_t members = 0, reports = 0;
    MAP_EACH (entry, &master->group.catalog.tablets) {
        const struct tablet_record *tablet = entry->value;
        if (!tablet_is_at_rest(master, tablet, now_ms)) return false;
        members += tablet->replica_count;
    }
    for (const struct node *node = rig->nodes; node < rig->nodes + rig->node_count; node++) {
        const struct tserver_entry *server = roster_find(&master->roster, node->id);
        if (server && sim_is_up(node->machine)) reports += map_count(&server->reports);
    }
    return reports == members;
}

void assert_rests_within(struct rig *rig, uint64_t limit_ms) {
    for (uint64_t waited_ms = 0; !rig_is_at_rest(rig); waited_ms += 50) {
        if (waited_ms > limit_ms) FAIL("the cluster is not at rest after %lu ms", limit_ms);
        sim_run_for(rig->sim, 50);
    }
}

void assert_rows_on_all(struct rig *rig, const struct tablet_record *tablet) {
    sim_run_for(rig->sim, 3000);
    for (size_t i = 0; i < tablet->replica_count; i++)
        assert_int_equal(roster_replica(&rig_master(rig)->roster, tablet, i)->rows, ROWS);
}
