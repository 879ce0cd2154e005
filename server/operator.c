#include "server/operator.h"

#include "rpc/convert.h"

Kudu__Instance *instance_to_pb(struct id server, uint64_t boot_id, struct arena *arena) {
    Kudu__Instance *pb = pb_new(arena, &kudu__instance__descriptor);
    pb->id = pb_hex_id(server, arena);
    pb->boot = (int64_t)(boot_id & INT64_MAX);
    return pb;
}

static void get_status(void *arg, struct rpc_call *call) {
    const struct server *server = arg;
    Kudu__Address *address = address_to_pb(&server->address, &call->arena);
    Kudu__GetStatusReply__Build build = KUDU__GET_STATUS_REPLY__BUILD__INIT;
    build.version = SERVER_VERSION;
    Kudu__GetStatusReply__Server status = KUDU__GET_STATUS_REPLY__SERVER__INIT;
    status.instance = instance_to_pb(server->id, server->started_wall_us, &call->arena);
    status.n_addresses = 1;
    status.addresses = &address;
    status.build = &build;
    Kudu__GetStatusReply reply = KUDU__GET_STATUS_REPLY__INIT;
    reply.server = &status;
    rpc_call_reply(call, &reply);
}

/* Puku has none of Kudu's flags, so the list is empty whichever are asked for. */
static void get_flags(void *arg UNUSED, struct rpc_call *call) {
    rpc_call_reply(call, NULL);
}

static void get_clock(void *arg, struct rpc_call *call) {
    const struct server *server = arg;
    Kudu__ServerClockReply reply = KUDU__SERVER_CLOCK_REPLY__INIT;
    PB_SET(&reply, timestamp, hybrid_clock_now(server->clock));
    rpc_call_reply(call, &reply);
}

void operator_add_generic_service(struct server *server) {
    static const struct rpc_handler handlers[] = {
        {&RPC_GET_STATUS, get_status},
        {&RPC_GET_FLAGS, get_flags},
        {&RPC_SERVER_CLOCK, get_clock},
    };
    rpc_server_add(server->rpc, handlers, COUNT_OF(handlers), 0, server);
}

static bool names(ProtobufCBinaryData text, struct id id) {
    struct id named;
    return id_parse(pb_slice(text), &named) && id_equal(named, id);
}

struct error *operator_check_addressee(const struct server *server, ProtobufCBinaryData addressee) {
    if (addressee.len == 0 || names(addressee, server->id)) return NULL;
    return error_new(ERR_INVALID, "the call is for another server than %s",
                     id_format(server->id).text);
}

bool operator_asks_for(const Kudu__GetConsensusStateRequest *request, struct id group) {
    for (size_t i = 0; i < request->n_tablet_ids; i++)
        if (names(request->tablet_ids[i], group)) return true;
    return request->n_tablet_ids == 0;
}

static Kudu__GroupState__Members *
list_members(const struct server *server, const struct raft_members *members, struct arena *arena) {
    Kudu__GroupState__Members *pb = pb_new(arena, &kudu__group_state__members__descriptor);
    if (members->index) PB_SET(pb, index, (int64_t)members->index);
    pb->n_members = members->count;
    pb->members = pb_new_list(arena, &kudu__group_state__member__descriptor, members->count);
    for (size_t i = 0; i < members->count; i++) {
        const struct raft_member *member = &members->items[i];
        PB_SET(pb->members[i], id, pb_hex_id(member->server, arena));
        PB_SET(pb->members[i], voter, member->voter);
        struct address address = id_equal(member->server, server->id)
                                     ? server->address
                                     : raft_host_locate(server->raft, member);
        pb->members[i]->address = address_to_pb(&address, arena);
    }
    return pb;
}

Kudu__GroupState *group_state_to_pb(const struct server *server, struct id id,
                                    const struct raft_group *group, struct arena *arena) {
    struct raft_status status = raft_group_status(group);
    Kudu__GroupState__Consensus *consensus =
        pb_new(arena, &kudu__group_state__consensus__descriptor);
    consensus->term = (int64_t)status.term;
    if (!id_is_zero(status.leader)) PB_SET(consensus, leader_id, pb_hex_id(status.leader, arena));
    consensus->committed = list_members(server, status.committed, arena);
    if (status.members != status.committed)
        consensus->pending = list_members(server, status.members, arena);
    Kudu__GroupState *pb = pb_new(arena, &kudu__group_state__descriptor);
    pb->tablet_id = pb_hex_id(id, arena);
    pb->consensus = consensus;
    return pb;
}
