/* A call confirms that this replica leads, and then looks again and again at where things stand,
 * until it has an answer or has waited long enough. It keeps nothing across those waits, so it does
 * not matter what becomes of the replica meanwhile.
 *
 * A read-back outlasts the call that began it, and belongs to the shard. Its result is good for any
 * replica and in any term, since the entry checks that nothing has changed. */
#include "tserver/cold/move.h"

#include "base/log.h"
#include "rpc/cold.h"
#include "server/level.h"
#include "storage/cold.h"
#include "storage/rowset/cold_rowset.h"
#include "tserver/alter.h"
#include "tserver/cold/replicas.h"
#include "tserver/damage.h"
#include "tserver/pressure.h"

enum {
    LOOK_MS = 20,
    PATIENCE_MS = 2000, /* Of a call. */
    FORGET_MS = 15000,  /* A read-back that nobody has asked about for this long is given up. */
    MAX_READING = 2,    /* In a shard. */
    LONGEST_PAUSE_MS = 1000,
};

struct read_back {
    struct link link;
    struct shard *shard;
    struct id id;
    const struct tablet *tablet; /* The proof holds it. */
    uint64_t generation, bytes_per_second, began_ms, asked_ms;
    struct timer timer;

    struct cold_proof *proof; /* While it runs. Then it has one of the two after. */
    bool is_proven;
    struct blob *entry;
    struct error *failure;
    uint64_t proposed_term;
};

/* Lives in the call's arena. */
struct move {
    struct rpc_call *call;
    const Puku__MoveTabletRequest *request;
    struct shard *shard;
    struct id id;
    uint64_t give_up_ms, proposed_term, settled;
    struct timer timer;
};

static struct blob *entry_of(struct slice order) {
    return entry_pack(&(struct entry){.kind = ENTRY_MOVE, .order = order});
}

/* Reading back */

static void forget(void *arg) {
    struct read_back *self = arg;
    env_timer_stop(self->shard->env, &self->timer);
    list_remove(&self->shard->read_backs, &self->link);
    cold_proof_free(self->proof);
    if (self->entry) blob_unref(self->entry);
    error_free(self->failure);
    free(self);
}

static struct error *read_some(void *arg) {
    struct read_back *self = arg;
    return cold_proof_step(self->proof, &self->is_proven);
}

static void on_read(void *arg, struct error *err);

static void read_on(void *arg) {
    struct read_back *self = arg;
    struct env *env = self->shard->env;
    uint64_t now_ms = env_now_ms(env);
    uint64_t pause_ms = cold_pause_ms(cold_proof_bytes(self->proof), self->bytes_per_second,
                                      now_ms - self->began_ms);
    if (now_ms > self->asked_ms + FORGET_MS)
        forget(self);
    else if (pause_ms)
        env_timer_start(env, &self->timer, MIN(pause_ms, LONGEST_PAUSE_MS), read_on, self);
    else
        env_work(env, LANE_BACKGROUND, read_some, on_read, self);
}

static void on_read(void *arg, struct error *err) {
    struct read_back *self = arg;
    if (!err && !self->is_proven) {
        read_on(self);
        return;
    }
    if (err) damage_in_rows(replica_holding(self->shard, self->id, self->tablet), err);
    if (error_is(err, ERR_MISMATCH))
        log_failure(LOG_WARN, error_copy(err), "tablet %s cannot go cold",
                    id_format(self->id).text);
    self->failure = err;
    if (!err) self->entry = entry_of(cold_proof_order(self->proof));
    cold_proof_free(self->proof);
    self->proof = NULL;
    env_timer_start(self->shard->env, &self->timer, FORGET_MS, forget, self);
}

static struct error *begin_proof(struct move *move, struct replica *replica,
                                 struct cold_proof **out) {
    const Puku__MoveTabletRequest *request = move->request;
    struct tablet_definition definition CLEANUP(tablet_definition_release) =
        tablet_definition(replica->tablet);
    uint64_t last_change = tablet_cold_status(replica->tablet).last_change;
    if (request->has_timestamp && last_change >= request->timestamp)
        return error_new(ERR_EXPIRED, "it was written to at %s",
                         timestamp_format(last_change).text);
    TRY(pressure_admit_scan(move->shard->tserver));

    struct cold_file *files AUTO_FREE = xcalloc(request->n_files, sizeof *files);
    for (size_t i = 0; i < request->n_files; i++) {
        const Puku__ColdFile *file = request->files[i];
        files[i] =
            (struct cold_file){pb_slice(file->place), file->rows, file->bytes,
                               pb_slice(file->first_key), .last_key = pb_slice(file->last_key)};
    }
    uint64_t now_us = timestamp_to_us(hybrid_clock_now(move->shard->tserver->server->clock));
    uint64_t history_us = request->has_history_ms
                              ? MIN(request->history_ms, UINT64_MAX / 1000) * 1000
                              : definition.history_us;
    struct cold_offer offer = {request->generation, files, request->n_files,
                               timestamp_from_us(now_us - MIN(now_us, history_us))};
    return cold_proof_begin(replica->tablet, &offer, out);
}

/* Leaves *out NULL while the shard has no room for another. */
static struct error *find_or_begin(struct move *move, struct replica *replica,
                                   struct read_back **out) {
    struct shard *shard = move->shard;
    uint64_t now_ms = env_now_ms(shard->env), generation = move->request->generation;
    size_t reading = 0;
    LIST_EACH (each, &shard->read_backs, struct read_back, link) {
        reading += each->proof != NULL;
        if (id_equal(each->id, move->id) && each->generation == generation) *out = each;
    }
    if (*out) (*out)->asked_ms = now_ms;
    if (*out || reading >= MAX_READING) return NULL;
    struct cold_proof *proof;
    TRY(begin_proof(move, replica, &proof));
    *out = NEW(struct read_back, .shard = shard, .id = move->id, .tablet = replica->tablet,
               .generation = generation, .bytes_per_second = move->request->bytes_per_second,
               .began_ms = now_ms, .asked_ms = now_ms, .proof = proof);
    list_push(&shard->read_backs, &(*out)->link);
    read_on(*out);
    return NULL;
}

/* The call */

static struct error *propose_once(struct replica *replica, struct blob *entry, uint64_t *in_term) {
    uint64_t term = raft_group_status(replica->group).term;
    if (*in_term == term) return NULL;
    TRY(raft_group_propose(replica->group, blob_whole(entry), NULL));
    *in_term = term;
    return NULL;
}

static struct error *cool(struct move *move, struct replica *replica) {
    struct read_back *read_back = NULL;
    TRY(find_or_begin(move, replica, &read_back));
    if (!read_back || read_back->proof) return NULL;
    if (read_back->entry) return propose_once(replica, read_back->entry, &read_back->proposed_term);
    struct error *failure = error_copy(read_back->failure);
    forget(read_back);
    return failure;
}

static struct error *warm_or_fence(struct move *move, struct replica *replica) {
    bool warms = move->request->move == PUKU__MOVE_TABLET_REQUEST__MOVE__WARM;
    if (warms && !move->proposed_term) TRY(cold_check_space(replica));
    struct buffer order CLEANUP(buffer_release) = {0};
    cold_order_encode(warms ? MOVE_WARM : MOVE_FENCE, move->request->generation,
                      move->request->bytes_per_second, &order);
    struct blob *entry = entry_of(buffer_slice(&order));
    struct error *err = propose_once(replica, entry, &move->proposed_term);
    blob_unref(entry);
    return err;
}

/* Of a tablet that has seen the request's generation. */
static bool is_as_asked(const Puku__MoveTabletRequest *request, struct cold_status status) {
    enum temperature now = status.temperature;
    switch (request->move) {
    case PUKU__MOVE_TABLET_REQUEST__MOVE__COOL:
        return status.in_use == request->generation && now != TABLET_WARMING;
    case PUKU__MOVE_TABLET_REQUEST__MOVE__WARM: return now == TABLET_HOT || now == TABLET_WARMING;
    default: return true;
    }
}

/* An error is the reason why it was not done. */
static struct error *advance(struct move *move, struct replica *replica, bool *is_done) {
    TRY(level_require(move->shard->tserver->server, LEVEL_COLD_RANGES, "cold ranges"));
    TRY(alter_check_defined(replica));
    struct cold_status status = tablet_cold_status(replica->tablet);
    move->settled = status.settled;
    if (status.generation >= move->request->generation) {
        *is_done = is_as_asked(move->request, status);
        return *is_done ? NULL : error_new(ERR_EXPIRED, "it changed before it could be moved");
    }
    return move->request->move == PUKU__MOVE_TABLET_REQUEST__MOVE__COOL
               ? cool(move, replica)
               : warm_or_fence(move, replica);
}

static void answer(struct move *move, bool is_done, struct error *reason) {
    Puku__MoveTabletReply reply = PUKU__MOVE_TABLET_REPLY__INIT;
    reply.outcome = is_done                        ? PUKU__MOVE_TABLET_REPLY__OUTCOME__DONE
                    : !reason                      ? PUKU__MOVE_TABLET_REPLY__OUTCOME__WORKING
                    : reason->code == ERR_EXPIRED  ? PUKU__MOVE_TABLET_REPLY__OUTCOME__CHANGED
                    : reason->code == ERR_MISMATCH ? PUKU__MOVE_TABLET_REPLY__OUTCOME__DIFFERENT
                                                   : PUKU__MOVE_TABLET_REPLY__OUTCOME__NOT_YET;
    if (reason) reply.reason = reason->text;
    if (reply.outcome == PUKU__MOVE_TABLET_REPLY__OUTCOME__NOT_YET)
        PB_SET(&reply, settled, move->settled);
    rpc_call_reply(move->call, &reply);
    error_free(reason);
}

static struct error *find_leader(struct move *move, struct replica **out) {
    return replica_find_even_sealed(move->shard, move->id, true, out);
}

static void look(void *arg) {
    struct move *move = arg;
    struct replica *replica;
    struct error *err = find_leader(move, &replica);
    if (err) {
        rpc_call_fail(move->call, err);
        return;
    }
    bool is_done = false;
    err = cold_check_stall(replica) ?: advance(move, replica, &is_done);
    if (err || is_done || env_now_ms(move->shard->env) >= move->give_up_ms)
        answer(move, is_done, err);
    else
        env_timer_start(move->shard->env, &move->timer, LOOK_MS, look, move);
}

/* A leader that was deposed, or is still catching up, would take good files for wrong ones. */
static void on_confirmed(void *arg, struct error *err) {
    struct move *move = arg;
    if (err)
        rpc_call_fail(move->call, err);
    else
        look(move);
}

static void confirm(void *arg, struct rpc_call *call) {
    struct move *move = arg;
    struct replica *replica;
    struct error *err = find_leader(move, &replica);
    move->give_up_ms = env_now_ms(move->shard->env) + PATIENCE_MS;
    if (err)
        rpc_call_fail(call, err);
    else if ((err = cold_check_stall(replica)))
        answer(move, false, err);
    else
        raft_group_read(replica->group, NULL, move->give_up_ms, on_confirmed, move);
}

static void handle(void *arg, struct rpc_call *call) {
    struct tserver *tserver = arg;
    struct move *move = ARENA_NEW(&call->arena, struct move, 1);
    *move = (struct move){.call = call, .request = call->request};
    struct error *err = id_from_pb(move->request->tablet_id, &move->id);
    if (err) {
        rpc_call_fail(call, err);
        return;
    }
    move->shard = shard_of(tserver, move->id);
    server_dispatch(tserver->server, move->id, call, confirm, move);
}

void move_add_service(struct tserver *tserver) {
    rpc_server_add(tserver->server->rpc, &(struct rpc_handler){&RPC_MOVE_TABLET, handle}, 1, 0,
                   tserver);
}
