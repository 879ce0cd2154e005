/* The Probe call: whether this server can serve tablets now, whatever the masters last heard. It
 * confirms a read of each, which takes one round for each pair of servers, and appends nothing. */
#include "rpc/inspect.h"
#include "tserver/scan/internal.h"

enum { CONFIRM_MS = 1500, MAX_TROUBLE = 160 };

/* These live in the call's arena. While the checks are out, each loop touches only its own. */

struct probe {
    struct rpc_call *call;
    struct tserver *tserver;
    struct check *checks;
    size_t count;
    atomic_size_t left;
};

struct check {
    struct probe *probe;
    struct id tablet;
    uint64_t timestamp;
    char trouble[MAX_TROUBLE];
    struct id lagging[RAFT_MAX_MEMBERS];
    size_t lagging_count;
};

static void answer(struct probe *probe) {
    struct arena *arena = &probe->call->arena;
    const struct server *server = probe->tserver->server;
    Puku__ProbeReply reply = PUKU__PROBE_REPLY__INIT;
    reply.server_id = pb_id(&server->id);
    reply.wall_us = env_wall_us(server->env);
    PB_SET(&reply, timestamp, hybrid_clock_latest(server->clock));
    reply.n_results = probe->count;
    reply.results = pb_new_list(arena, &puku__probe_reply__result__descriptor, probe->count);
    for (size_t i = 0; i < probe->count; i++) {
        struct check *check = &probe->checks[i];
        Puku__ProbeReply__Result *pb = reply.results[i];
        if (check->trouble[0]) pb->trouble = check->trouble;
        pb->lagging = ARENA_NEW(arena, ProtobufCBinaryData, check->lagging_count);
        for (; pb->n_lagging < check->lagging_count; pb->n_lagging++)
            pb->lagging[pb->n_lagging] = pb_id(&check->lagging[pb->n_lagging]);
    }
    rpc_call_reply(probe->call, &reply);
}

static void release(struct probe *probe) {
    if (atomic_fetch_sub(&probe->left, 1) == 1) answer(probe);
}

static struct error *find_leader(const struct check *check, struct replica **out) {
    return replica_find_even_sealed(shard_of(check->probe->tserver, check->tablet), check->tablet,
                                    true, out);
}

static void list_lagging(struct check *check, const struct replica *leader) {
    struct raft_status status = raft_group_status(leader->group);
    for (size_t i = 0; i < status.members->count; i++)
        if (status.members->items[i].voter && !status.in_step[i])
            check->lagging[check->lagging_count++] = status.members->items[i].server;
}

static void on_read(void *arg, struct error *err) {
    struct check *check = arg;
    struct replica *leader = NULL;
    if (!err) err = find_leader(check, &leader);
    if (err)
        copy_bytes(check->trouble, err->text, strnlen(err->text, MAX_TROUBLE - 1));
    else
        list_lagging(check, leader);
    error_free(err);
    release(check->probe);
}

static void read_on_shard(void *arg) {
    struct check *check = arg;
    struct replica *leader;
    struct error *err = find_leader(check, &leader);
    if (err)
        on_read(check, err);
    else
        raft_group_read(leader->group, &check->timestamp,
                        env_now_ms(leader->shard->env) + CONFIRM_MS, on_read, check);
}

static struct error *read_request(struct probe *probe) {
    const Puku__ProbeRequest *request = probe->call->request;
    if (request->n_tablet_ids > PROBE_MAX_TABLETS)
        return error_new(ERR_INVALID, "probe at most %d tablets at once", PROBE_MAX_TABLETS);
    server_heed_client_clock(probe->tserver->server, request->timestamp);
    probe->count = request->n_tablet_ids;
    probe->checks = ARENA_NEW(&probe->call->arena, struct check, probe->count);
    for (size_t i = 0; i < probe->count; i++) {
        probe->checks[i] = (struct check){probe, .timestamp = RAFT_READ_NOW};
        TRY(id_from_pb(request->tablet_ids[i], &probe->checks[i].tablet));
    }
    return NULL;
}

void probe_handle(void *arg, struct rpc_call *call) {
    struct probe *probe = ARENA_NEW(&call->arena, struct probe, 1);
    *probe = (struct probe){.call = call, .tserver = arg};
    struct error *err = read_request(probe);
    if (err) {
        rpc_call_fail(call, err);
        return;
    }
    atomic_store(&probe->left, probe->count + 1);
    for (struct check *check = probe->checks; check < probe->checks + probe->count; check++)
        env_post(shard_of(probe->tserver, check->tablet)->env, read_on_shard, check);
    release(probe);
}
