#include "tests/unit/tserver/rig.h"

#include "base/log.h"
#include "rpc/convert.h"
#include "rpc/status.h"
#include "server/members.h"
#include "tserver/heartbeat.h"

const struct id tablet = {{1, 2, 3}};

static void on_reply(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct rig *rig = arg;
    rig->answered = true;
    rig->err = err;
    if (err) return;
    struct buffer bytes CLEANUP(buffer_release) = {0};
    pb_encode(reply->message, &bytes);
    assert_ok(pb_decode(((const ProtobufCMessage *)reply->message)->descriptor,
                        arena_copy(&rig->arena, buffer_slice(&bytes)), &rig->arena, &rig->reply));
}

struct error *call(struct rig *rig, const struct rpc_method *method, const void *request,
                   const struct rpc_request_id *id) {
    rig->answered = false;
    rpc_channel_call(rig->channel, method, request, (struct rpc_options){.id = id}, on_reply, rig);
    assert_true(sim_run_until(rig->sim, &rig->answered, 20000));
    return rig->err;
}

void boot(struct rig *rig) {
    struct env *env = sim_boot(rig->machine);
    struct tserver_options options = {.server = {.dirs = (const char *[]){"/data"},
                                                 .dir_count = 1,
                                                 .memory_bytes = rig->memory_bytes,
                                                 .listen = {"server", 7050},
                                                 .http = {"server", 8050}}};
    assert_ok(tserver_start(env, &options, &rig->tserver));
    sim_keep(env, rig->tserver);
    rig->boot_id = heartbeats_boot_id(rig->tserver->heartbeats);
    sim_run_for(rig->sim, 1000);
}

struct error *create_replica(struct rig *rig, struct id addressee) {
    const struct server *server = tserver_server(rig->tserver);
    struct raft_members members = {1, .items = {{server->id, server->address, .voter = true}}};
    struct buffer schema CLEANUP(buffer_release) = {0};
    schema_encode(rig->schema, &schema);
    Puku__CreateReplicaRequest request = PUKU__CREATE_REPLICA_REQUEST__INIT;
    request.server_id = pb_id(&addressee);
    request.tablet_id = request.table_id = pb_id(&rig->target);
    request.table_name = "t";
    request.schema = pb_bytes(buffer_slice(&schema));
    request.partitioning = pb_bytes(slice_of("\0\0", 2)); /* No hash dimensions, and no range. */
    request.partition = pb_bytes(slice_of("\0\0\0", 3));
    request.history_ms = HISTORY_MS;
    PB_SET(&request, joined, rig->joined);
    PB_SET(&request, catalog_index, rig->catalog_index);
    PB_SET(&request, boot_id, rig->boot_id);
    request.n_members = rig->joined ? 0 : 1;
    request.members = members_to_pb(&members, &rig->arena);
    PB_SET(&request, campaign, true);
    return call(rig, &RPC_CREATE_REPLICA, &request, NULL);
}

struct error *alter(struct rig *rig, uint32_t version, size_t columns, size_t key_count) {
    struct schema *schema CLEANUP(schema_unref_indirect) = NULL;
    struct buffer stored CLEANUP(buffer_release) = {0};
    assert_ok(schema_new(rig->schema->columns, columns, key_count, &schema));
    schema_encode(schema, &stored);
    Puku__AlterTabletRequest request = PUKU__ALTER_TABLET_REQUEST__INIT;
    request.tablet_id = pb_id(&rig->target);
    request.version = version;
    request.table_name = "t";
    request.schema = pb_bytes(buffer_slice(&stored));
    request.history_ms = HISTORY_MS;
    return call(rig, &RPC_ALTER_TABLET, &request, NULL);
}

int set_up_undefined(void **state) {
    struct rig *rig = *state = NEW(struct rig, .sim = sim_new(1), .target = tablet, .rows = ROWS,
                                   .memory_bytes = 64 * MIB);
    struct column columns[] = {{.id = 0, .name = "k", .type = TYPE_INT64},
                               {.id = 1, .name = "v", .type = TYPE_INT64}};
    log_set_level(LOG_NONE);
    assert_ok(schema_new(columns, 2, 1, &rig->schema));
    rig->machine = sim_add_machine(rig->sim, "server", 2);
    boot(rig);
    struct env *client = sim_boot(sim_add_machine(rig->sim, "client", 1));
    rig->channel = rpc_channel_new(client, &tserver_server(rig->tserver)->address, "user");
    sim_keep(client, rig->channel);
    assert_ok(create_replica(rig, tserver_server(rig->tserver)->id));
    sim_run_for(rig->sim, 1000);
    return 0;
}

int set_up(void **state) {
    set_up_undefined(state);
    assert_ok(alter(*state, 1, 2, 1));
    return 0;
}

int tear_down(void **state) {
    struct rig *rig = *state;
    sim_free(rig->sim);
    schema_unref(rig->schema);
    arena_release(&rig->arena);
    free(rig);
    return 0;
}

struct error *write_rows(struct rig *rig, enum op_type type, uint64_t seed,
                         const struct rpc_request_id *id) {
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    struct random random = {seed};
    for (int64_t key = 0; key < rig->rows; key++) {
        uint64_t value = random_next(&random);
        row_writer_add(&writer, rig->schema, type,
                       (struct cell[]){cell_of(slice_of(&key, 8)), cell_of(slice_of(&value, 8))});
    }
    struct buffer schema CLEANUP(buffer_release) = {0};
    schema_to_wire(rig->schema, &schema);
    Kudu__WriteRequest request = KUDU__WRITE_REQUEST__INIT;
    request.tablet_id = pb_hex_id(rig->target, &rig->arena);
    PB_SET(&request, schema, pb_bytes(buffer_slice(&schema)));
    request.ops = row_ops_to_pb(row_writer_ops(&writer), &rig->arena);
    TRY(call(rig, &RPC_WRITE, &request, id));
    return tablet_error_from_pb(((Kudu__WriteReply *)rig->reply)->error);
}

void write_damaged_file(struct rig *rig) {
    Puku__TabletRequest flush = PUKU__TABLET_REQUEST__INIT;
    flush.tablet_id = pb_id(&tablet);
    assert_ok(write_rows(rig, OP_INSERT, 1, NULL));
    assert_ok(call(rig, &RPC_FLUSH, &flush, NULL));
    const char *path =
        arena_format(&rig->arena, "/data/tablets/%s.0/000000.rows", id_format(tablet).text);
    assert_true(sim_flip_bit(rig->machine, path, (uint64_t)ROWS * 64 * 3 / 4));
}
