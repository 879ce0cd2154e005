#include "tests/unit/master/cluster.h"

#include "base/log.h"
#include "rpc/consumers.h"
#include "rpc/inspect.h"
#include "rpc/status.h"
#include "rpc/transactions.h"

static void on_heartbeat_reply(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct fake_tserver *tserver = arg;
    error_free(err);
    if (!reply) return;
    struct id cluster;
    assert_ok(id_from_pb(((const Puku__HeartbeatReply *)reply->message)->cluster_id, &cluster));
    if (id_is_zero(tserver->cluster_id)) tserver->cluster_id = cluster;
    tserver->refusals += !id_equal(tserver->cluster_id, cluster);
}

Puku__Levels present_levels = {PROTOBUF_C_MESSAGE_INIT(&puku__levels__descriptor),
                               .oldest = LEVEL_OLDEST, .newest = LEVEL_NEWEST,
                               .pledged = LEVEL_NEWEST};

static void heartbeat(void *arg) {
    struct fake_tserver *tserver = arg;
    struct arena arena CLEANUP(arena_release) = {0};
    struct address_text address = address_format(&tserver->address);
    Puku__HeartbeatRequest request = PUKU__HEARTBEAT_REQUEST__INIT;
    request.server_id = pb_id(&tserver->id);
    if (!id_is_zero(tserver->cluster_id)) PB_SET(&request, cluster_id, pb_id(&tserver->cluster_id));
    request.address = address.text;
    request.full = true;
    request.levels = &present_levels;
    PB_SET(&request, wall_us, env_wall_us(tserver->env));
    request.n_replicas = tserver->replicas.count;
    request.replicas = pb_new_list(&arena, &puku__replica_report__descriptor, request.n_replicas);
    for (size_t i = 0; i < request.n_replicas; i++) {
        request.replicas[i]->tablet_id = pb_id(&tserver->replicas.items[i].tablet);
        request.replicas[i]->state = PUKU__REPLICA_REPORT__STATE__RUNNING;
        PB_SET(request.replicas[i], leads, tserver->replicas.items[i].leads);
        PB_SET(request.replicas[i], version, tserver->replicas.items[i].version);
        PB_SET(request.replicas[i], term, tserver->replicas.items[i].term);
        PB_SET(request.replicas[i], sealed, tserver->replicas.items[i].sealed);
        PB_SET(request.replicas[i], rows, tserver->rows);
    }
    for (size_t i = 0; i < MASTERS; i++)
        rpc_channel_call(rpc_pool_get(&tserver->pool, &tserver->cluster->addresses[i]),
                         &RPC_HEARTBEAT, &request, (struct rpc_options){0}, on_heartbeat_reply,
                         tserver);
    env_timer_start(tserver->env, &tserver->timer, 1000, heartbeat, tserver);
}

static size_t find_replica(const struct fake_tserver *tserver, ProtobufCBinaryData tablet) {
    size_t i = 0;
    while (i < tserver->replicas.count &&
           !slice_equal(id_slice(&tserver->replicas.items[i].tablet), pb_slice(tablet)))
        i++;
    return i;
}

static void on_create(void *arg, struct rpc_call *call) {
    struct fake_tserver *tserver = arg;
    const Puku__CreateReplicaRequest *request = call->request;
    assert_slice_equal(pb_slice(request->server_id), id_slice(&tserver->id));
    struct held_replica replica = {.leads = request->campaign};
    assert_ok(id_from_pb(request->tablet_id, &replica.tablet));
    if (find_replica(tserver, request->tablet_id) == tserver->replicas.count) {
        VEC_PUSH(&tserver->replicas, replica);
        tserver->creates++;
    }
    env_timer_start(tserver->env, &tserver->timer, 1, heartbeat, tserver);
    rpc_call_reply(call, NULL);
}

/* The replica that an order is for, or NULL if the call has been answered. */
static struct held_replica *accept_order(struct fake_tserver *tserver, struct rpc_call *call,
                                         ProtobufCBinaryData tablet, bool refuse) {
    size_t i = find_replica(tserver, tablet);
    if (refuse || i == tserver->replicas.count) {
        rpc_call_fail(call, error_new(ERR_UNAVAILABLE, "not now"));
        return NULL;
    }
    env_timer_start(tserver->env, &tserver->timer, 1, heartbeat, tserver);
    return &tserver->replicas.items[i];
}

static void on_alter(void *arg, struct rpc_call *call) {
    struct fake_tserver *tserver = arg;
    const Puku__AlterTabletRequest *request = call->request;
    struct held_replica *replica =
        accept_order(tserver, call, request->tablet_id, tserver->stalled);
    if (!replica) return;
    assert_true(replica->leads);
    replica->version = MAX(replica->version, request->version);
    tserver->alters++;
    rpc_call_reply(call, NULL);
}

static void on_seal(void *arg, struct rpc_call *call) {
    struct fake_tserver *tserver = arg;
    const Puku__TabletRequest *request = call->request;
    struct held_replica *replica =
        accept_order(tserver, call, request->tablet_id, tserver->keeps_dropped);
    if (!replica) return;
    replica->sealed = true;
    rpc_call_reply(call, NULL);
}

static void on_delete(void *arg, struct rpc_call *call) {
    struct fake_tserver *tserver = arg;
    const Puku__DeleteReplicaRequest *request = call->request;
    struct held_replica *replica =
        accept_order(tserver, call, request->tablet_id, tserver->keeps_dropped);
    if (!replica) return;
    VEC_ERASE(&tserver->replicas, (size_t)(replica - tserver->replicas.items), 1);
    rpc_call_reply(call, NULL);
}

static void on_transaction(void *arg, struct rpc_call *call) {
    ((struct fake_tserver *)arg)->cluster->on_transaction(arg, call);
}

static void on_probe(void *arg, struct rpc_call *call) {
    struct fake_tserver *tserver = arg;
    const Puku__ProbeRequest *request = call->request;
    Puku__ProbeReply reply = PUKU__PROBE_REPLY__INIT;
    reply.server_id = pb_id(&tserver->id);
    reply.wall_us = env_wall_us(tserver->env);
    tserver->clock = MAX(tserver->clock, request->timestamp);
    PB_SET(&reply, timestamp, tserver->clock);
    rpc_call_reply(call, &reply);
}

static void start_tserver(struct cluster *cluster, size_t index) {
    static const struct rpc_handler handlers[] = {{&RPC_CREATE_REPLICA, on_create},
                                                  {&RPC_ALTER_TABLET, on_alter},
                                                  {&RPC_SEAL_TABLET, on_seal},
                                                  {&RPC_DELETE_REPLICA, on_delete},
                                                  {&RPC_PROBE, on_probe},
                                                  {&RPC_PREPARE_TRANSACTION, on_transaction},
                                                  {&RPC_RELEASE_TRANSACTION, on_transaction},
                                                  {&RPC_FINISH_TRANSACTION, on_transaction}};
    struct fake_tserver *tserver = &cluster->tservers[index];
    *tserver = (struct fake_tserver){
        .cluster = cluster, .address = {{'t', (char)('0' + index)}, 7050}, .rows = 10};
    tserver->machine = sim_add_machine(cluster->sim, tserver->address.host, 1);
    tserver->env = sim_boot(tserver->machine);
    tserver->id = id_random(tserver->env);
    tserver->pool = (struct rpc_pool){.env = tserver->env, .user = "fake"};
    tserver->rpc = rpc_server_new(tserver->env, &cluster->budget);
    rpc_server_add(tserver->rpc, handlers, COUNT_OF(handlers), 0, tserver);
    assert_ok(rpc_server_listen(tserver->rpc, &tserver->address));
    rpc_server_serve(tserver->rpc);
    heartbeat(tserver);
}

struct cluster *cluster_new(uint64_t seed) {
    struct cluster *cluster = NEW(struct cluster, .sim = sim_new(seed), .budget = {.limit = GIB});
    log_set_level(LOG_NONE);
    for (size_t i = 0; i < MASTERS; i++) {
        cluster->addresses[i] = (struct address){{'m', (char)('0' + i)}, 7051};
        cluster->machines[i] = sim_add_machine(cluster->sim, cluster->addresses[i].host, 2);
    }
    for (size_t i = 0; i < TSERVERS; i++) start_tserver(cluster, i);
    cluster->client = (struct rpc_pool){.env = sim_boot(sim_add_machine(cluster->sim, "client", 1)),
                                        .user = "ada"};
    sim_keep(cluster->client.env, cluster);
    return cluster;
}

void cluster_free(struct cluster *cluster) {
    arena_release(&cluster->arena);
    sim_free(cluster->sim);
}

void cluster_boot(struct cluster *cluster, size_t master, const char *dir) {
    struct master_options options = {
        .server = {.dirs = &dir,
                   .dir_count = 1,
                   .listen = cluster->addresses[master],
                   .masters = cluster->addresses,
                   .master_count = MASTERS,
                   .timing.copy_hold_ms = 1000,
                   .segment_bytes = 4 * KIB,
                   .log_bytes = 16 * KIB},
        .checkpoint_entries = 8,
    };
    struct env *env = sim_boot(cluster->machines[master]);
    assert_ok(master_start(env, &options, &cluster->masters[master]));
    sim_keep(env, cluster->masters[master]);
}

void cluster_boot_all(struct cluster *cluster) {
    for (size_t i = 0; i < MASTERS; i++) cluster_boot(cluster, i, "/data");
    sim_run_for(cluster->sim, 4000);
}

int cluster_set_up(void **state) {
    *state = cluster_new(1);
    cluster_boot_all(*state);
    return 0;
}

int cluster_tear_down(void **state) {
    cluster_free(*state);
    return 0;
}

size_t cluster_leader(struct cluster *cluster) {
    for (size_t attempt = 0; attempt < 600; attempt++) {
        Kudu__ConnectToMasterReply *reply;
        struct error *err =
            cluster_ask(cluster, attempt % MASTERS, &RPC_CONNECT_TO_MASTER, NULL, &reply);
        if (!err && reply->role == KUDU__ROLE__LEADER) return attempt % MASTERS;
        error_free(err);
        if (attempt % MASTERS == MASTERS - 1) sim_run_for(cluster->sim, 50);
    }
    FAIL("no master leads");
}

size_t cluster_replicas(const struct cluster *cluster) {
    size_t count = 0;
    for (size_t i = 0; i < TSERVERS; i++) count += cluster->tservers[i].replicas.count;
    return count;
}

struct answer {
    struct arena *arena;
    const struct rpc_method *method;
    bool done;
    uint8_t *message;
    struct error *err;
};

static void on_answer(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct answer *answer = arg;
    answer->done = true;
    answer->err = err;
    if (err) return;
    assert_ok(pb_decode(answer->method->reply,
                        arena_copy(answer->arena, blob_whole(reply->frame).bytes), answer->arena,
                        (void **)&answer->message));
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(answer->method->reply, "error");
    if (field && field->descriptor == &kudu__master_error__descriptor)
        answer->err =
            master_error_from_pb(*(Kudu__MasterError **)(answer->message + field->offset));
}

struct error *cluster_ask(struct cluster *cluster, size_t master, const struct rpc_method *method,
                          const void *request, void *reply) {
    struct answer answer = {.arena = &cluster->arena, .method = method};
    rpc_channel_call(rpc_pool_get(&cluster->client, &cluster->addresses[master]), method, request,
                     (struct rpc_options){.timeout_ms = 4000}, on_answer, &answer);
    assert_true(sim_run_until(cluster->sim, &answer.done, 5000));
    if (reply) *(void **)reply = answer.message;
    return answer.err;
}

struct error *cluster_call(struct cluster *cluster, const struct rpc_method *method,
                           const void *request, void *reply) {
    for (size_t attempt = 0;; attempt++) {
        struct error *err = cluster_ask(cluster, cluster_leader(cluster), method, request, reply);
        if (attempt == 5 || !error_is(err, ERR_NOT_LEADER)) return err;
        error_free(err);
    }
}

Kudu__CreateTableRequest *table_request(struct cluster *cluster, const char *name,
                                        uint32_t buckets) {
    struct arena *arena = &cluster->arena;
    Kudu__CreateTableRequest *request = pb_new(arena, &kudu__create_table_request__descriptor);
    request->name = pb_bytes(arena_copy(arena, slice_of_text(name)));
    request->schema = pb_new(arena, &kudu__schema__descriptor);
    request->schema->n_columns = 1;
    request->schema->columns = pb_new_list(arena, &kudu__column__descriptor, 1);
    Kudu__Column *key = request->schema->columns[0];
    key->name = pb_text("k");
    key->type = TYPE_INT32;
    PB_SET(key, is_key, true);

    struct schema *schema CLEANUP(schema_unref_indirect) = NULL;
    assert_ok(schema_from_pb(request->schema, &schema));
    struct key_columns columns = {(uint32_t[]){0}, 1};
    struct partitioning partitioning = {&(struct hash_dimension){columns, buckets, 0}, 1,
                                        .range = columns};
    request->partitioning = partitioning_to_pb(&partitioning, schema, true, arena);
    return request;
}

Kudu__TableRef *table_ref(struct cluster *cluster, const char *name) {
    Kudu__TableRef *ref = pb_new(&cluster->arena, &kudu__table_ref__descriptor);
    PB_SET(ref, name, pb_text(name));
    return ref;
}

void cluster_create(struct cluster *cluster, const char *name, uint32_t buckets) {
    assert_ok(
        cluster_call(cluster, &RPC_CREATE_TABLE, table_request(cluster, name, buckets), NULL));
    Kudu__TableRequest request = KUDU__TABLE_REQUEST__INIT;
    request.table = table_ref(cluster, name);
    Kudu__IsCreateTableDoneReply *reply;
    assert_ok(cluster_call(cluster, &RPC_IS_CREATE_TABLE_DONE, &request, &reply));
    assert_true(reply->done);
}

struct error *cluster_drop(struct cluster *cluster, const char *name) {
    Kudu__DeleteTableRequest request = KUDU__DELETE_TABLE_REQUEST__INIT;
    request.table = table_ref(cluster, name);
    return cluster_call(cluster, &RPC_DELETE_TABLE, &request, NULL);
}
