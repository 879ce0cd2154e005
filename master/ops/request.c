#include "master/ops/request.h"

#include "rpc/admin.h"
#include "rpc/consumers.h"
#include "rpc/inspect.h"
#include "rpc/lake.h"
#include "rpc/operator.h"
#include "rpc/recovery.h"
#include "rpc/transactions.h"

enum { READ_TIMEOUT_MS = 3000 };

enum manner {
    ANY_MASTER,
    /* It runs only on the leader, once a quorum has confirmed that the catalog there holds every
     * change acknowledged before the call came. */
    READS_CATALOG,
    /* As above, and one at a time, so that each plans against the outcome of the last. Should a
     * change of leaders defeat that, the catalog refuses the command and the client tries again. */
    CHANGES_TABLE,
};

struct operation {
    const struct rpc_method *method;
    operation_fn *run; /* NULL: an empty reply. */
    enum manner manner;
};

static const struct operation operations[] = {
    {&RPC_MASTER_PING, NULL, ANY_MASTER},
    {&RPC_CONNECT_TO_MASTER, op_connect, ANY_MASTER},
    {&RPC_GET_MASTER_REGISTRATION, op_get_registration, ANY_MASTER},
    {&RPC_LIST_MASTERS, op_list_masters, ANY_MASTER},
    {&RPC_LIST_TABLET_SERVERS, op_list_tservers, ANY_MASTER},
    {&RPC_CLUSTER_STATUS, op_cluster_status, ANY_MASTER},
    {&RPC_INSPECT_LOCALLY, op_inspect, ANY_MASTER},
    {&RPC_GET_CONSENSUS_STATE, op_get_consensus_state, ANY_MASTER},
    {&RPC_HEARTBEAT, op_heartbeat, ANY_MASTER},
    {&RPC_GREET, op_greet, ANY_MASTER},
    {&RPC_ADMIT_MASTER, op_admit_master, ANY_MASTER},
    {&RPC_ADD_MASTER, op_add_master, READS_CATALOG},
    {&RPC_REMOVE_MASTER, op_remove_master, READS_CATALOG},
    {&RPC_CREATE_TABLE, op_create_table, CHANGES_TABLE},
    {&RPC_IS_CREATE_TABLE_DONE, op_is_table_done, READS_CATALOG},
    {&RPC_ALTER_TABLE, op_alter_table, CHANGES_TABLE},
    {&RPC_EXTENDED_ALTER, op_alter_table, CHANGES_TABLE},
    {&RPC_IS_ALTER_TABLE_DONE, op_is_table_done, READS_CATALOG},
    {&RPC_DELETE_TABLE, op_delete_table, CHANGES_TABLE},
    {&RPC_RECALL_TABLE, op_recall_table, CHANGES_TABLE},
    {&RPC_SET_SERVER_MODE, op_set_server_mode, CHANGES_TABLE},
    {&RPC_MOVE_REPLICA, op_move_replica, READS_CATALOG},
    {&RPC_REBALANCE, op_rebalance, READS_CATALOG},
    {&RPC_MOVE_LEADER, op_move_leader, READS_CATALOG},
    {&RPC_RECOVER_TABLET, op_recover_tablet, CHANGES_TABLE},
    {&RPC_LAKE, op_lake, READS_CATALOG},
    {&RPC_VOLUNTEER, op_volunteer, READS_CATALOG},
    {&RPC_LIST_FEED_TABLETS, op_list_feed_tablets, READS_CATALOG},
    {&RPC_COMMIT_CONSUMER, op_commit_consumer, READS_CATALOG},
    {&RPC_GET_CONSUMER, op_get_consumer, READS_CATALOG},
    {&RPC_DROP_CONSUMER, op_drop_consumer, READS_CATALOG},
    {&RPC_LIST_CONSUMERS, op_list_consumers, READS_CATALOG},
    {&RPC_KUDU_BEGIN_TXN, op_txn_manager, ANY_MASTER},
    {&RPC_KUDU_KEEP_TXN_ALIVE, op_txn_manager, ANY_MASTER},
    {&RPC_KUDU_GET_TXN_STATE, op_txn_manager, ANY_MASTER},
    {&RPC_KUDU_COMMIT_TXN, op_txn_manager, ANY_MASTER},
    {&RPC_KUDU_ABORT_TXN, op_txn_manager, ANY_MASTER},
    {&RPC_BEGIN_TRANSACTION, op_begin_transaction, READS_CATALOG},
    {&RPC_OVERWRITE_TABLE, op_overwrite_table, READS_CATALOG},
    {&RPC_KEEP_TRANSACTION_ALIVE, op_transaction, READS_CATALOG},
    {&RPC_GET_TRANSACTION, op_transaction, READS_CATALOG},
    {&RPC_COMMIT_TRANSACTION, op_transaction, READS_CATALOG},
    {&RPC_ABORT_TRANSACTION, op_transaction, READS_CATALOG},
    {&RPC_LIST_TRANSACTIONS, op_list_transactions, READS_CATALOG},
    {&RPC_ENLIST, op_enlist, READS_CATALOG},
    {&RPC_INQUIRE_TRANSACTIONS, op_inquire_transactions, READS_CATALOG},
    {&RPC_RELAY_TRANSACTION_CALL, op_relayed_transaction_call, READS_CATALOG},
    {&RPC_SET_GRANT, op_set_grant, READS_CATALOG},
    {&RPC_LIST_GRANTS, op_list_grants, READS_CATALOG},
    {&RPC_INSPECT, op_inspect, READS_CATALOG},
    {&RPC_LIST_TABLES, op_list_tables, READS_CATALOG},
    {&RPC_GET_TABLE_SCHEMA, op_get_schema, READS_CATALOG},
    {&RPC_GET_TABLE_STATISTICS, op_get_statistics, READS_CATALOG},
    {&RPC_GET_TABLE_LOCATIONS, op_get_table_locations, READS_CATALOG},
    {&RPC_GET_TABLET_LOCATIONS, op_get_tablet_locations, READS_CATALOG},
};

/* Kudu's replies have a field for a failure; Puku's own use the RPC layer. */
static void fail(struct request *request, struct error *err) {
    const ProtobufCMessageDescriptor *type = request->call->method->reply;
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(type, "error");
    if (!field || field->descriptor != &kudu__master_error__descriptor || err->code == ERR_BUSY ||
        err->code == ERR_DENIED) {
        rpc_call_fail(request->call, err);
        return;
    }
    rpc_call_count_refusal(request->call, err);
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

static void take_turn(void *arg);

static void pass_turn(struct request *request) {
    struct master *master = request->master;
    list_remove(&master->changes, &request->turn);
    struct request *next = LIST_PEEK(&master->changes, struct request, turn);
    if (next) env_post(master->env, take_turn, next);
}

void request_release(void *arg, struct error *err) {
    struct request *request = arg;
    if (request->err)
        error_free(err);
    else
        request->err = err;
    if (--request->holds) return;
    if (request->queued) pass_turn(request);
    if (!request->call)
        request->done(request->arg, request->err);
    else if (request->err)
        fail(request, request->err);
    else
        rpc_call_reply(request->call, request->out);
}

struct error *request_commit(struct request *request, struct slice command) {
    TRY(catalog_group_propose(&request->master->group, command, request_release, request));
    request_hold(request);
    return NULL;
}

struct error *request_vet(const struct request *request, enum right level, struct slice name) {
    name.size = MIN(name.size, SCHEMA_MAX_NAME);
    TRY(access_check(request->master->server->access, request->call->caller, level,
                     arena_text(request->arena, name)));
    request->call->is_vetted = true;
    return NULL;
}

bool request_may(const struct request *request, enum right level, const char *name) {
    return access_allows(request->master->server->access, request->call->caller, level, name);
}

/* A call that needs no level of its own still names only tables that its caller may see. */
static enum right level_of(const struct request *request) {
    enum right right = request->call->method->right;
    return right_is_level(right) ? right : RIGHT_MONITOR;
}

struct error *request_vet_table(const struct request *request, const struct table *table) {
    TRY(access_check_by_id(request->master->server->access, request->master->env,
                           request->call->caller, level_of(request), table->id));
    request->call->is_vetted = true;
    return NULL;
}

struct error *request_find_table(const struct request *request, const Kudu__TableRef *ref,
                                 const struct table **table) {
    const struct catalog *catalog = &request->master->group.catalog;
    if (!ref->has_id && !ref->has_name) return error_new(ERR_INVALID, "no table is named");
    struct slice given = pb_slice(ref->has_id ? ref->id : ref->name);
    struct id id;
    if (!ref->has_id) {
        TRY(request_vet(request, level_of(request), given));
        *table = map_get(&catalog->tables_by_name, given);
    } else {
        *table = id_parse(given, &id) ? map_get(&catalog->tables, id_slice(&id)) : NULL;
    }
    if (*table) return ref->has_id ? request_vet_table(request, *table) : NULL;
    given.size = MIN(given.size, SCHEMA_MAX_NAME);
    return error_new(ERR_NOT_FOUND, "table %s\"%.*s\" does not exist",
                     ref->has_id ? "with id " : "", SLICE_ARGS(given));
}

static void run(void *arg, struct error *err) {
    struct request *request = arg;
    warden_review(request->master);
    if (!err && request->operation->run) err = request->operation->run(request);
    /* A leader that cannot reach a quorum has most likely been replaced. */
    if (error_is(err, ERR_TIMEOUT)) err->code = ERR_NOT_LEADER;
    request_release(request, err);
}

static void take_turn(void *arg) {
    struct request *request = arg;
    bool late = request->call && env_now_ms(request->master->env) >= request->call->deadline_ms;
    run(request, late ? error_new(ERR_BUSY, "other changes to tables took all the time") : NULL);
}

static void on_confirmed(void *arg, struct error *err) {
    struct request *request = arg;
    struct list *changes = &request->master->changes;
    request->queued = !err && request->operation->manner == CHANGES_TABLE;
    if (request->queued) list_push(changes, &request->turn);
    if (!request->queued || changes->count == 1) run(request, err);
}

static void begin(void *arg) {
    struct request *request = arg;
    struct master *master = request->master;
    if (request->operation->manner == ANY_MASTER) {
        run(request, NULL);
        return;
    }
    /* Not the caller's deadline: its impatience is no reason to deny leading, after which a client
     * forgets this master for all of its calls. */
    uint64_t deadline_ms = env_now_ms(master->env) + READ_TIMEOUT_MS;
    catalog_group_read(&master->group, &request->read_timestamp, deadline_ms, on_confirmed,
                       request);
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

void request_change_unasked(struct master *master, struct arena *arena, operation_fn *change,
                            done_fn *done, void *arg) {
    struct operation *operation = ARENA_NEW(arena, struct operation, 1);
    *operation = (struct operation){.run = change, .manner = CHANGES_TABLE};
    struct request *request = ARENA_NEW(arena, struct request, 1);
    *request = (struct request){
        .master = master,
        .arena = arena,
        .done = done,
        .arg = arg,
        .operation = operation,
        .read_timestamp = RAFT_READ_NOW,
        .holds = 1,
    };
    env_post(master->env, begin, request);
}

void operations_add(struct master *master, struct rpc_server *rpc, uint64_t withheld_features) {
    const uint64_t features = MASTER_FEATURE_RANGE_BOUNDS | MASTER_FEATURE_CONNECT |
                              MASTER_FEATURE_IGNORE_OPS | MASTER_FEATURE_UPSERT_IGNORE |
                              MASTER_FEATURE_ALTER_RANGES | MASTER_FEATURE_CUSTOM_RANGES |
                              MASTER_FEATURE_IMMUTABLE | MASTER_FEATURE_AUTO_INCREMENTING;
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        rpc_server_add(rpc, &(struct rpc_handler){operations[i].method, on_call}, 1,
                       features & ~withheld_features, master);
}
