#include "tserver/admin.h"

#include <inttypes.h>

#include "rpc/consumers.h"
#include "rpc/recovery.h"
#include "server/members.h"
#include "tserver/alter.h"
#include "tserver/heartbeat.h"
#include "tserver/members.h"
#include "tserver/recovery.h"
#include "tserver/scan.h"
#include "tserver/upkeep.h"

/* Runs on the tablet's shard, and answers call unless it fails. */
typedef struct error *action_fn(struct shard *shard, struct id tablet, struct rpc_call *call);

/* Lives in the call's arena. */
struct routed {
    struct shard *shard;
    struct id tablet;
    action_fn *action;
    struct rpc_call *call;
};

static void act(void *arg) {
    struct routed routed = *(struct routed *)arg;
    struct error *err = routed.action(routed.shard, routed.tablet, routed.call);
    if (err) rpc_call_fail(routed.call, err);
}

static void route(struct tserver *tserver, struct rpc_call *call, ProtobufCBinaryData tablet,
                  action_fn *action) {
    struct routed *routed = ARENA_NEW(&call->arena, struct routed, 1);
    struct error *err = id_from_pb(tablet, &routed->tablet);
    if (err) {
        rpc_call_fail(call, err);
        return;
    }
    routed->shard = shard_of(tserver, routed->tablet);
    routed->action = action;
    routed->call = call;
    env_post(routed->shard->env, act, routed);
}

/* Another server may have had this address before. */
static struct error *check_addressee(const struct tserver *tserver, ProtobufCBinaryData addressee) {
    const struct id *own = &tserver->server->id;
    if (slice_equal(pb_slice(addressee), id_slice(own))) return NULL;
    return error_new(ERR_INVALID, "the call is for another server than %s", id_format(*own).text);
}

static struct error *read_seed(const Puku__CreateReplicaRequest *request,
                               struct replica_seed *seed) {
    struct tablet_spec *spec = &seed->spec;
    TRY(id_from_pb(request->table_id, &spec->table_id));
    TRY(tablet_definition_init(&seed->definition, slice_of_text(request->table_name),
                               pb_slice(request->schema),
                               MIN(request->history_ms, UINT64_MAX / 1000) * 1000));

    struct reader partitioning = {.rest = pb_slice(request->partitioning)};
    struct reader partition = {.rest = pb_slice(request->partition)};
    spec->partitioning = partitioning_decode(&partitioning, &seed->arena);
    spec->partition = partition_decode(&partition, &seed->arena);
    if (partitioning.overrun || partition.overrun ||
        spec->partition.bucket_count != spec->partitioning.hash_count)
        return error_new(ERR_INVALID, "the tablet's partition is malformed");
    TRY(partitioning_check(&spec->partitioning, seed->definition.schema));
    seed->joined = request->joined;
    seed->campaign = request->campaign;
    return members_from_pb(request->members, request->n_members, &seed->members);
}

/* An old order must not make a replica again that was lost or deleted. The empty one would pass for
 * it, and could vote a second time in a term, or for a shorter log. No catalog at or above the
 * fence lists an evicted member or a dropped tablet, so one number does the work of a tombstone for
 * each. */
static struct error *check_order(const struct shard *shard,
                                 const Puku__CreateReplicaRequest *request) {
    if (request->has_boot_id && request->boot_id != heartbeats_boot_id(shard->tserver->heartbeats))
        return error_new(ERR_BUSY, "the order is for another process of this server");
    if (request->catalog_index >= shard->fence) return NULL;
    return error_new(ERR_BUSY,
                     "the order goes by entry %" PRIu64 " of the catalog, and this server has "
                     "obeyed entry %" PRIu64,
                     request->catalog_index, shard->fence);
}

static struct error *create_replica(struct shard *shard, struct id tablet, struct rpc_call *call) {
    const Puku__CreateReplicaRequest *request = call->request;
    TRY(check_addressee(shard->tserver, request->server_id));
    struct replica *replica = map_get(&shard->replicas, id_slice(&tablet));
    if (replica && replica->folder.joined != request->joined)
        return error_new(ERR_BUSY, "this server holds tablet %s as another member",
                         id_format(tablet).text);
    if (!replica) {
        TRY(check_order(shard, request));
        struct replica_seed *seed = xcalloc(1, sizeof *seed);
        struct error *err = read_seed(request, seed);
        if (err) {
            replica_seed_free(seed);
            return error_wrap(err, "could not create tablet %s", id_format(tablet).text);
        }
        replica = replica_add_new(shard, tablet, seed);
    }
    replica_await_running(replica, call);
    return NULL;
}

static struct error *delete_replica(struct shard *shard, struct id tablet, struct rpc_call *call) {
    const Puku__DeleteReplicaRequest *request = call->request;
    TRY(check_addressee(shard->tserver, request->server_id));
    uint64_t index = request->eviction ? request->eviction->catalog_index : request->catalog_index;
    shard->fence = MAX(shard->fence, index);
    struct replica *replica = map_get(&shard->replicas, id_slice(&tablet));
    if (!replica || (request->eviction && request->eviction->joined != replica->folder.joined)) {
        rpc_call_reply(call, NULL);
        return NULL;
    }
    if (request->eviction && !replica->failure && scans_delay_deletion(shard, tablet))
        return error_new(ERR_BUSY, "scans of tablet %s are still open", id_format(tablet).text);
    if (replica->goal != GOAL_DELETE)
        replica->keeps_files = request->eviction && request->eviction->keeps_files;
    replica_delete(replica, call);
    return NULL;
}

static struct error *move_member(struct shard *shard, struct id tablet, struct rpc_call *call) {
    struct replica *replica;
    TRY(replica_find_even_sealed(shard, tablet, true, &replica));
    TRY(members_move(replica, call->request));
    rpc_call_reply(call, NULL);
    return NULL;
}

static struct error *maintain_replica(struct shard *shard, struct id tablet,
                                      struct rpc_call *call) {
    struct replica *replica;
    struct error *err = replica_find(shard, tablet, false, &replica);
    /* No other replica can do it for this one, so the caller should wait for it. */
    if (error_is(err, ERR_NOT_LEADER)) err->code = ERR_UNAVAILABLE;
    TRY(err);
    TRY(replica_vet(replica, call));
    upkeep_demand(replica, call->method == &RPC_FLUSH ? MAINTENANCE_FLUSH : MAINTENANCE_COMPACT_ALL,
                  call);
    return NULL;
}

static void handle_create(void *arg, struct rpc_call *call) {
    route(arg, call, ((const Puku__CreateReplicaRequest *)call->request)->tablet_id,
          create_replica);
}

static void handle_delete(void *arg, struct rpc_call *call) {
    route(arg, call, ((const Puku__DeleteReplicaRequest *)call->request)->tablet_id,
          delete_replica);
}

static void handle_alter(void *arg, struct rpc_call *call) {
    route(arg, call, ((const Puku__AlterTabletRequest *)call->request)->tablet_id, alter_propose);
}

static void handle_seal(void *arg, struct rpc_call *call) {
    route(arg, call, ((const Puku__TabletRequest *)call->request)->tablet_id, alter_seal);
}

static void handle_move(void *arg, struct rpc_call *call) {
    route(arg, call, ((const Puku__MoveMemberRequest *)call->request)->tablet_id, move_member);
}

static void handle_maintain(void *arg, struct rpc_call *call) {
    route(arg, call, ((const Puku__TabletRequest *)call->request)->tablet_id, maintain_replica);
}

static void handle_survey(void *arg, struct rpc_call *call) {
    route(arg, call, ((const Puku__TabletRequest *)call->request)->tablet_id, recovery_survey);
}

static void handle_recover(void *arg, struct rpc_call *call) {
    const Puku__RecoverReplicaRequest *request = call->request;
    struct error *err = check_addressee(arg, request->server_id);
    if (err)
        rpc_call_fail(call, err);
    else
        route(arg, call, request->tablet_id, recovery_begin);
}

void admin_add_service(struct tserver *tserver) {
    static const struct rpc_handler handlers[] = {
        {&RPC_CREATE_REPLICA, handle_create}, {&RPC_DELETE_REPLICA, handle_delete},
        {&RPC_ALTER_TABLET, handle_alter},    {&RPC_MOVE_MEMBER, handle_move},
        {&RPC_FLUSH, handle_maintain},        {&RPC_COMPACT, handle_maintain},
        {&RPC_SURVEY_REPLICA, handle_survey}, {&RPC_RECOVER_REPLICA, handle_recover},
        {&RPC_SEAL_TABLET, handle_seal},
    };
    rpc_server_add(tserver->server->rpc, handlers, COUNT_OF(handlers), 0, tserver);
}
