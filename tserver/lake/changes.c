/* The ProbeChanges call: a scan of no columns, for one row. */
#include "tserver/alter.h"
#include "tserver/damage.h"
#include "tserver/lake/internal.h"

enum { CONFIRM_MS = 3000 };

/* Lives in the call's arena. */
struct inquiry {
    struct rpc_call *call;
    struct shard *shard;
    struct id tablet;
    uint64_t timestamp;
    struct scanner *scanner;
    bool has_changed, has_more;
};

static struct error *look(void *arg) {
    struct inquiry *self = arg;
    struct batch batch CLEANUP(batch_release);
    scanner_init_batch(self->scanner, &batch);
    TRY(scanner_next(self->scanner, &batch, 1, &self->has_more));
    self->has_changed = batch.row_count > 0;
    return NULL;
}

static void resume(void *arg, struct error *err) {
    struct inquiry *self = arg;
    if (!err && self->has_more && !self->has_changed) {
        env_work(self->shard->env, LANE_FOREGROUND, look, resume, self);
        return;
    }
    if (self->scanner)
        damage_in_rows(replica_holding(self->shard, self->tablet, scanner_tablet(self->scanner)),
                       err);
    scanner_close(self->scanner);
    Puku__ProbeChangesReply reply = PUKU__PROBE_CHANGES_REPLY__INIT;
    reply.timestamp = self->timestamp;
    reply.changed = self->has_changed;
    if (err)
        rpc_call_fail(self->call, err);
    else
        rpc_call_reply(self->call, &reply);
}

/* A tablet that has applied nothing since needs no scanner. */
static struct error *open_scanner(struct inquiry *self) {
    const Puku__ProbeChangesRequest *request = self->call->request;
    struct replica *replica;
    TRY(replica_find(self->shard, self->tablet, false, &replica));
    TRY(alter_check_defined(replica));
    if (tablet_stats(replica->tablet).applied.timestamp < request->since) return NULL;
    struct scan_spec spec = {.kind = request->since ? SCAN_DIFF : SCAN_UNORDERED,
                             .snapshot = self->timestamp,
                             .since = MIN(request->since, self->timestamp),
                             .limit = 1};
    struct error *err = scanner_open(replica->tablet, &spec, &self->scanner);
    self->has_more = !err;
    if (!error_is(err, ERR_EXPIRED)) return err;
    error_free(err);
    self->has_changed = true;
    return NULL;
}

static void on_confirmed(void *arg, struct error *err) {
    resume(arg, err ?: open_scanner(arg));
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
