#include "master/ops/request.h"

#include "rpc/operator.h"

enum { READ_TIMEOUT_MS = 3000 };

struct operation {
    const struct rpc_method *method;
    operation_fn *run; /* NULL: an empty reply. */
    /* It runs only on the leader, once a quorum has confirmed that the catalog there holds every
     * change acknowledged before the call came. */
    bool reads_catalog;
};

static const struct operation operations[] = {
    {&RPC_MASTER_PING, NULL, false},
    {&RPC_CONNECT_TO_MASTER, op_connect, false},
    {&RPC_GET_MASTER_REGISTRATION, op_get_registration, false},
    {&RPC_LIST_MASTERS, op_list_masters, false},
    {&RPC_LIST_TABLET_SERVERS, op_list_tservers, false},
    {&RPC_CLUSTER_STATUS, op_cluster_status, false},
    {&RPC_GET_CONSENSUS_STATE, op_get_consensus_state, false},
    {&RPC_HEARTBEAT, op_heartbeat, false},
    {&RPC_GET_FOUNDING, op_get_founding, false},
    {&RPC_CREATE_TABLE, op_create_table, true},
    {&RPC_IS_CREATE_TABLE_DONE, op_is_create_table_done, true},
    {&RPC_DELETE_TABLE, op_delete_table, true},
    {&RPC_LIST_TABLES, op_list_tables, true},
    {&RPC_GET_TABLE_SCHEMA, op_get_schema, true},
    {&RPC_GET_TABLE_STATISTICS, op_get_statistics, true},
    {&RPC_GET_TABLE_LOCATIONS, op_get_table_locations, true},
    {&RPC_GET_TABLET_LOCATIONS, op_get_tablet_locations, true},
};

/* Kudu's replies have a field for a failure; Puku's own use the RPC layer. */
static void fail(struct request *request, struct error *err) {
    const ProtobufCMessageDescriptor *type = request->call->method->reply;
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(type, "error");
    if (!field || err->code == ERR_BUSY) {
        rpc_call_fail(request->call, err);
        return;
    }
    uint8_t *reply = pb_new(request->arena, type);
    *(Kudu__MasterError **)(reply + field->offset) =
        master_error_to_pb(request->code, err, request->arena);
    error_free(err);
    rpc_call_reply(request->call, reply);
}

struct request *request_hold(struct request *request) {
    request->holds++;
    return request;
}

void request_release(void *arg, struct error *err) {
    struct request *request = arg;
    if (request->err)
        error_free(err);
    else
        request->err = err;
    if (--request->holds) return;
    if (request->err)
        fail(request, request->err);
    else
        rpc_call_reply(request->call, request->out);
}

struct error *request_commit(struct request *request, struct slice command) {
    TRY(catalog_group_propose(&request->master->group, command, request_release, request));
    request_hold(request);
    return NULL;
}

struct error *request_find_table(const struct request *request, const Kudu__TableRef *ref,
                                 const struct table **table) {
    const struct catalog *catalog = &request->master->group.catalog;
    if (!ref->has_id && !ref->has_name) return error_new(ERR_INVALID, "no table is named");
    struct slice given = pb_slice(ref->has_id ? ref->id : ref->name);
    struct id id;
    if (!ref->has_id)
        *table = map_get(&catalog->tables_by_name, given);
    else
        *table = id_parse(given, &id) ? map_get(&catalog->tables, id_slice(&id)) : NULL;
    if (*table) return NULL;
    given.size = MIN(given.size, SCHEMA_MAX_NAME);
    return error_new(ERR_NOT_FOUND, "table %s\"%.*s\" does not exist",
                     ref->has_id ? "with id " : "", SLICE_ARGS(given));
}

static void run(void *arg, struct error *err) {
    struct request *request = arg;
    if (!err && request->operation->run) err = request->operation->run(request);
    /* A leader that cannot reach a quorum has most likely been replaced. */
    if (error_is(err, ERR_TIMEOUT)) err->code = ERR_NOT_LEADER;
    request_release(request, err);
}

static void begin(void *arg) {
    struct request *request = arg;
    struct master *master = request->master;
    if (!request->operation->reads_catalog) {
        run(request, NULL);
        return;
    }
    uint64_t deadline_ms =
        MIN(request->call->deadline_ms, env_now_ms(master->env) + READ_TIMEOUT_MS);
    catalog_group_read(&master->group, &request->read_timestamp, deadline_ms, run, request);
}

static void on_call(void *arg, struct rpc_call *call) {
    struct master *master = arg;
    const struct operation *operation = operations;
    while (operation->method != call->method) operation++;
    struct request *request = ARENA_NEW(&call->arena, struct request, 1);
    *request = (struct request){
        .master = master,
        .call = call,
        .arena = &call->arena,
        .in = call->request,
        .out = pb_new(&call->arena, call->method->reply),
        .code = KUDU__MASTER_ERROR__CODE__UNKNOWN,
        .operation = operation,
        .read_timestamp = RAFT_READ_NOW,
        .holds = 1,
    };
    env_post(master->env, begin, request);
}

void operations_add(struct master *master, struct rpc_server *rpc) {
    const uint64_t features = MASTER_FEATURE_RANGE_BOUNDS | MASTER_FEATURE_CONNECT |
                              MASTER_FEATURE_IGNORE_OPS | MASTER_FEATURE_UPSERT_IGNORE;
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        rpc_server_add(rpc, &(struct rpc_handler){operations[i].method, on_call}, 1, features,
                       master);
}
