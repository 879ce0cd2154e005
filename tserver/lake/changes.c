/* The ProbeChanges call. It reads no row, since every export begins with one for each tablet. */
#include "storage/news.h"
#include "tserver/alter.h"
#include "tserver/lake/internal.h"

enum { CONFIRM_MS = 3000 };

/* Lives in the call's arena. */
struct inquiry {
    struct rpc_call *call;
    struct shard *shard;
    struct id tablet;
    uint64_t timestamp;
};

static struct error *answer(const struct inquiry *self) {
    const Puku__ProbeChangesRequest *request = self->call->request;
    struct replica *replica;
    TRY(replica_find(self->shard, self->tablet, false, &replica));
    TRY(alter_check_defined(replica));
    Puku__ProbeChangesReply reply = PUKU__PROBE_CHANGES_REPLY__INIT;
    reply.timestamp = self->timestamp;
    /* The rows that it had at the timestamp may have died since. */
    reply.changed = (!request->since && tablet_stats(replica->tablet).live_rows) ||
                    tablet_has_news(replica->tablet, request->since ?: self->timestamp);
    PB_SET(&reply, last_change, tablet_last_change(replica->tablet));
    rpc_call_reply(self->call, &reply);
    return NULL;
}

static void on_confirmed(void *arg, struct error *err) {
    const struct inquiry *self = arg;
    if (!err) err = answer(self);
    if (err) rpc_call_fail(self->call, err);
}

static void confirm(void *arg, struct rpc_call *call) {
    struct inquiry *self = arg;
    struct replica *leader;
    uint64_t give_up_ms = env_now_ms(self->shard->env) + CONFIRM_MS;
    struct error *err = replica_find(self->shard, self->tablet, true, &leader);
    if (err)
        rpc_call_fail(call, err);
    else
        raft_group_read(leader->group, &self->timestamp, MIN(call->deadline_ms, give_up_ms),
                        on_confirmed, self);
}

void changes_handle(void *arg, struct rpc_call *call) {
    struct tserver *tserver = arg;
    const Puku__ProbeChangesRequest *request = call->request;
    struct inquiry *self = ARENA_NEW(&call->arena, struct inquiry, 1);
    *self = (struct inquiry){call, .timestamp = RAFT_READ_NOW};
    struct error *err = id_from_pb(request->tablet_id, &self->tablet);
    if (err) {
        rpc_call_fail(call, err);
        return;
    }
    self->shard = shard_of(tserver, self->tablet);
    server_dispatch(tserver->server, self->tablet, call, confirm, self);
}
