/* A snapshot on a follower. The leader confirms the timestamp as for a scan of its own, and tells
 * how far it has then applied. Every entry below the timestamp is at or before that index, so the
 * follower holds the snapshot once it has applied as far. Nothing is appended. */
#include "tserver/scan/internal.h"

enum { RETRY_MS = 20, ASK_MS = 3000 };

/* Asking */

struct confirmation {
    struct shard *shard;
    struct id tablet;
    uint64_t *timestamp;
    uint64_t deadline_ms;
    uint64_t index; /* 0 until a leader has told it. */
    struct timer timer;
    done_fn *done;
    void *arg;
};

static void advance(void *arg);

static void finish(struct confirmation *self, struct error *err) {
    done_fn *done = self->done;
    void *arg = self->arg;
    free(self);
    done(arg, err);
}

/* Only a timestamp that is refused would be refused again. */
static void retry(struct confirmation *self, struct error *err) {
    if (err->code == ERR_INVALID) {
        finish(self, err);
    } else if (env_now_ms(self->shard->env) + RETRY_MS >= self->deadline_ms) {
        err->code = ERR_TIMEOUT;
        finish(self, error_wrap(err, "could not confirm the snapshot"));
    } else {
        error_free(err);
        env_timer_start(self->shard->env, &self->timer, RETRY_MS, advance, self);
    }
}

static void on_read(void *arg, struct error *err) {
    if (err)
        retry(arg, err);
    else
        finish(arg, NULL);
}

static void on_answer(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct confirmation *self = arg;
    if (err) {
        retry(self, err);
        return;
    }
    const Puku__ConfirmReadReply *answer = reply->message;
    *self->timestamp = answer->timestamp;
    self->index = answer->index;
    advance(self);
}

static void ask(struct confirmation *self, const struct raft_member *leader) {
    Puku__ConfirmReadRequest request = PUKU__CONFIRM_READ_REQUEST__INIT;
    request.tablet_id = pb_id(&self->tablet);
    if (*self->timestamp != RAFT_READ_NOW) PB_SET(&request, timestamp, *self->timestamp);
    struct server *server = self->shard->tserver->server;
    struct address address = raft_host_locate(server->raft, leader);
    struct rpc_channel *channel = server_channel(server, self->shard->env, &address);
    rpc_channel_call(channel, &RPC_CONFIRM_READ, &request,
                     (struct rpc_options){.timeout_ms = ASK_MS}, on_answer, self);
}

static void advance(void *arg) {
    struct confirmation *self = arg;
    struct replica *replica;
    struct error *err = replica_find(self->shard, self->tablet, false, &replica);
    if (err) {
        finish(self, err);
        return;
    }
    struct raft_status status = raft_group_status(replica->group);
    const struct raft_member *leader = raft_members_find(status.members, status.leader);
    if (self->index && status.applied_index >= self->index)
        finish(self, NULL);
    else if (self->index)
        retry(self, error_new(ERR_UNAVAILABLE, "this replica is %llu entries behind its leader",
                              (unsigned long long)(self->index - status.applied_index)));
    else if (status.role == RAFT_LEADER)
        raft_group_read(replica->group, self->timestamp, self->deadline_ms, on_read, self);
    else if (leader)
        ask(self, leader);
    else
        retry(self, error_new(ERR_UNAVAILABLE, "the tablet has no leader"));
}

void confirm_on_any_replica(struct shard *shard, struct id tablet, uint64_t *timestamp,
                            uint64_t deadline_ms, done_fn *done, void *arg) {
    env_post(
        shard->env, advance,
        NEW(struct confirmation, shard, tablet, timestamp, deadline_ms, .done = done, .arg = arg));
}

/* Answering */

/* Lives in the call's arena. */
struct question {
    struct rpc_call *call;
    struct shard *shard;
    struct id tablet;
    uint64_t timestamp;
};

static void answer(void *arg, struct error *err) {
    struct question *question = arg;
    struct replica *replica = NULL;
    if (!err) err = replica_find(question->shard, question->tablet, true, &replica);
    if (err) {
        rpc_call_fail(question->call, err);
        return;
    }
    Puku__ConfirmReadReply reply = PUKU__CONFIRM_READ_REPLY__INIT;
    reply.timestamp = question->timestamp;
    reply.index = tablet_stats(replica->tablet).applied.index; /* Raft hears of it later. */
    rpc_call_reply(question->call, &reply);
}

static void read_on_shard(void *arg, struct rpc_call *call UNUSED) {
    struct question *question = arg;
    struct replica *replica;
    struct error *err = replica_find(question->shard, question->tablet, true, &replica);
    if (err)
        answer(question, err);
    else
        raft_group_read(replica->group, &question->timestamp,
                        env_now_ms(question->shard->env) + ASK_MS, answer, question);
}

void confirm_handle(void *arg, struct rpc_call *call) {
    struct tserver *tserver = arg;
    const Puku__ConfirmReadRequest *request = call->request;
    struct question *question = ARENA_NEW(&call->arena, struct question, 1);
    *question = (struct question){call, .timestamp = request->timestamp};
    struct error *err = id_from_pb(request->tablet_id, &question->tablet);
    if (err) {
        rpc_call_fail(call, err);
        return;
    }
    question->shard = shard_of(tserver, question->tablet);
    server_dispatch(tserver->server, question->tablet, call, read_on_shard, question);
}
