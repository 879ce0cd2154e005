/* One ReadChanges call. Each step ends in `resume`, which chooses the next:
 *
 *     open  -> a feed from the call's position. If it can have no event, it is done at once
 *     read  -> on workers, until the feed is done or the reply is full
 *           then, with anything to tell: answer. With nothing, move the position, and
 *     wait  -> for an apply, or until the time is up; and open again
 *     confirm  the present time, open once more, and answer
 */
#include "rpc/status.h"
#include "tserver/alter.h"
#include "tserver/changes.h"
#include "tserver/changes/internal.h"
#include "tserver/damage.h"
#include "tserver/scan/internal.h"
#include "tserver/transactions.h"

enum {
    MAX_REPLY_BYTES = 8 << 20,
    FIRST_STEP_BYTES = 32 << 10, /* Most replies to a reader that keeps up are small. */
    MAX_READ_MS = 500,           /* A call answers by then, if it has any event. */
    CALL_BYTES = 2 << 10,        /* About what one holds beside its frame. */
    WAITING_SHARE = 4,           /* Of the memory for calls, for those of all shards that wait. */
};

/* Lives in the call's arena. */
struct inquiry {
    struct rpc_call *call;
    const Puku__ReadChangesRequest *request;
    struct shard *shard;
    struct id id;
    struct feed_spec spec; /* Its position moves over stretches that have no event. */
    size_t target_bytes;
    uint64_t wait_until_ms;
    /* It searches for a first event until then. A feed that is kept may be closed for memory, so a
     * shorter search could be repeated for ever. */
    uint64_t give_up_ms;
    uint32_t first_version; /* Of the definition when it first looked. */
    bool is_last_look;

    struct replica *awaited; /* With these two, while it waits. */
    struct link in_waiting;
    struct timer timer;

    struct tablet *tablet; /* A reference, with the feed. */
    struct feed *feed;
    struct feed_batch batch;
    bool is_resumed; /* The feed is from an earlier call, so it may end long before the present. */
    size_t reserved;
    uint64_t reply_by_ms;
};

static void resume(void *arg, struct error *err);

static struct server *server_of(const struct inquiry *self) {
    return self->shard->tserver->server;
}

static void close_feed(struct inquiry *self) {
    budget_refund(&server_of(self)->calls, self->reserved);
    self->reserved = 0;
    feed_batch_release(&self->batch);
    feed_close(self->feed);
    tablet_unref(self->tablet);
    self->batch = (struct feed_batch){0};
    self->feed = NULL;
    self->tablet = NULL;
}

/* Ending */

/* Consumes err. */
static void refuse(struct inquiry *self, struct error *err) {
    struct rpc_call *call = self->call;
    Puku__ReadChangesReply reply = PUKU__READ_CHANGES_REPLY__INIT;
    Kudu__TabletError__Code code = scan_blame(err, KUDU__TABLET_ERROR__CODE__INVALID_SCAN_SPEC);
    if (self->tablet && err->code == ERR_EXPIRED) {
        code = KUDU__TABLET_ERROR__CODE__INVALID_SNAPSHOT;
        PB_SET(&reply, oldest, feed_oldest(self->tablet));
    } else if (self->tablet && error_is_damage(err)) {
        struct replica *replica = replica_holding(self->shard, self->id, self->tablet);
        damage_in_rows(replica, err);
        if (damage_can_be_passed_by(replica)) code = KUDU__TABLET_ERROR__CODE__TABLET_NOT_FOUND;
    }
    if (self->shard) close_feed(self);
    if (err->code == ERR_BUSY) {
        rpc_call_fail(call, err);
        return;
    }
    reply.error = tablet_error_to_pb(code, err, &call->arena);
    error_free(err);
    rpc_call_reply(call, &reply);
}

static bool has_ended(const struct inquiry *self) {
    struct feed_position next = feed_position(self->feed);
    uint64_t sealed = tablet_sealed(self->tablet);
    return sealed && next.timestamp > sealed && !next.in_snapshot;
}

static void answer(struct inquiry *self) {
    struct inquiry last = *self; /* The answer frees self. */
    bool is_done = feed_done(last.feed), ended = has_ended(self);
    bool more = !is_done || last.is_resumed || feed_outline(last.feed)->is_cut_short;
    Puku__ReadChangesReply reply = PUKU__READ_CHANGES_REPLY__INIT;
    PB_SET(&reply, ended, ended);
    PB_SET(&reply, more, more && !ended);
    PB_SET(&reply, oldest, feed_oldest(last.tablet));
    PB_SET(&reply, clock, hybrid_clock_now(server_of(self)->clock));
    const struct feed *feed = last.feed;
    struct replica *replica = replica_holding(last.shard, last.id, last.tablet);
    if (!is_done && last.target_bytes && replica && replica->leads) {
        cursors_keep(last.shard, last.feed, &last.spec, last.call->user);
        last.feed = NULL;
    }
    changes_reply(last.call, feed, &last.batch, &reply);
    close_feed(&last);
}

/* Waiting */

static size_t waiting_bytes(const struct inquiry *self) {
    return CALL_BYTES + self->call->frame->size;
}

static void stop_waiting(struct inquiry *self) {
    list_remove(&self->awaited->waiting_reads, &self->in_waiting);
    env_timer_stop(self->shard->env, &self->timer);
    self->shard->waiting_bytes -= waiting_bytes(self);
    budget_refund(&server_of(self)->calls, CALL_BYTES);
    self->awaited = NULL;
}

static void on_time_up(void *arg) {
    stop_waiting(arg);
    resume(arg, NULL);
}

static struct error *wait_for_apply(struct inquiry *self, struct replica *replica,
                                    uint64_t wait_ms) {
    struct shard *shard = self->shard;
    size_t most = server_of(self)->calls.limit / WAITING_SHARE / shard->env->loop_count;
    if (shard->waiting_bytes + waiting_bytes(self) > most)
        return error_new(ERR_BUSY, "too busy: too many calls are waiting for changes");
    TRY(scan_reserve(shard, CALL_BYTES));
    shard->waiting_bytes += waiting_bytes(self);
    self->awaited = replica;
    list_push(&replica->waiting_reads, &self->in_waiting);
    env_timer_start(shard->env, &self->timer, wait_ms, on_time_up, self);
    return NULL;
}

void changes_wake(struct replica *replica) {
    LIST_EACH (inquiry, &replica->waiting_reads, struct inquiry, in_waiting) {
        stop_waiting(inquiry);
        env_post_done(replica->shard->env, resume, inquiry, NULL);
    }
}

void changes_let_go(struct replica *replica) {
    changes_wake(replica);
    cursors_drop(replica->shard, replica->tablet);
}

static void wake_shard(void *arg) {
    struct shard *shard = arg;
    MAP_EACH (entry, &shard->replicas) changes_wake(entry->value);
}

void changes_stop(struct tserver *tserver) {
    for (size_t i = 0; i < tserver->server->env->loop_count; i++)
        env_post(tserver->shards[i].env, wake_shard, &tserver->shards[i]);
}

/* It waits no longer than its clock needs to reach `until`. */
static uint64_t time_to_wait_ms(const struct inquiry *self) {
    uint64_t now_ms = env_now_ms(self->shard->env), now = hybrid_clock_now(server_of(self)->clock);
    if (now_ms >= self->wait_until_ms || now >= self->spec.until) return 0;
    return MIN(self->wait_until_ms - now_ms, timestamp_to_us(self->spec.until - now) / 1000 + 1);
}

/* Reading */

static void confirm(struct inquiry *self, struct replica *replica, uint64_t timestamp) {
    self->is_last_look = true;
    self->spec.confirmed = timestamp;
    raft_group_read(replica->group, &self->spec.confirmed,
                    scan_confirm_deadline_ms(self->shard, self->call), resume, self);
}

/* A call without a position asks for the present time, and one for a snapshot needs that to hold
 * still. */
static bool confirms_first(struct inquiry *self, struct replica *replica) {
    const struct feed_position *from = &self->spec.from;
    bool is_open = from->in_snapshot &&
                   (from->timestamp > tablet_stats(replica->tablet).applied.timestamp + 1 ||
                    from->timestamp > transactions_safe_time(replica));
    if (self->is_last_look || (self->request->from && !is_open)) return false;
    confirm(self, replica, is_open ? from->timestamp : RAFT_READ_NOW);
    return true;
}

static struct error *open_feed(struct inquiry *self, struct replica *replica) {
    if (!tablet_sealed(replica->tablet)) TRY(alter_check_defined(replica));
    if (!self->request->from) self->spec.from.timestamp = self->spec.until = self->spec.confirmed;
    self->tablet = tablet_ref(replica->tablet);
    self->feed = self->target_bytes
                     ? cursors_take(self->shard, self->tablet, &self->spec, self->call->user)
                     : NULL;
    self->is_resumed = self->feed;
    if (!self->feed) TRY(feed_open(self->tablet, &self->spec, &self->feed));
    if (!self->first_version) self->first_version = feed_outline(self->feed)->passed_version;
    self->reply_by_ms = env_now_ms(self->shard->env) + MAX_READ_MS;
    return NULL;
}

static struct error *read_step(void *arg) {
    struct inquiry *self = arg;
    return feed_next(self->feed, &self->batch, self->reserved);
}

/* The reply is charged as it grows, and until it is sent. It ends early if memory is short. */
static struct error *read_more(struct inquiry *self, bool *is_reading) {
    size_t size = feed_batch_size(&self->batch);
    if (feed_done(self->feed) || size >= self->target_bytes - self->target_bytes / 8 ||
        env_now_ms(self->shard->env) >= (size ? self->reply_by_ms : self->give_up_ms))
        return NULL;
    size_t wanted = MIN(MAX(4 * size, (size_t)FIRST_STEP_BYTES), self->target_bytes);
    struct error *err =
        wanted > self->reserved ? scan_reserve(self->shard, wanted - self->reserved) : NULL;
    if (err && size == 0) return err;
    error_free(err);
    if (err) return NULL;
    self->reserved = MAX(self->reserved, wanted);
    if (!self->batch.events.columns) feed_batch_init(self->feed, &self->batch);
    *is_reading = true;
    env_work(self->shard->env, LANE_FOREGROUND, read_step, resume, self);
    return NULL;
}

static bool has_news(const struct inquiry *self) {
    const struct feed_outline *outline = feed_outline(self->feed);
    return !feed_done(self->feed) || self->batch.events.row_count || outline->altered.schema ||
           outline->passed_version != self->first_version || self->spec.from.in_snapshot ||
           feed_position(self->feed).timestamp >= self->spec.until || has_ended(self);
}

static void pass_empty_stretch(struct inquiry *self) {
    uint64_t reached = feed_position(self->feed).timestamp;
    if (reached > self->spec.from.timestamp)
        self->spec.from = (struct feed_position){.timestamp = reached};
    self->spec.confirmed = 0; /* The next look may find the replica opened anew. */
    self->is_last_look = false;
    close_feed(self);
}

/* Goes on until a step is under way or the call is answered, unless it fails. */
static struct error *advance(struct inquiry *self) {
    for (;;) {
        struct replica *replica = NULL;
        if (!self->feed) {
            TRY(replica_find_even_sealed(self->shard, self->id, true, &replica));
            TRY(replica_vet(replica, self->call)); /* Again after each wait. */
            server_heed_client_clock(server_of(self), self->request->propagated_timestamp);
            TRY(scan_admit(self->shard));
            if (confirms_first(self, replica)) return NULL;
            TRY(open_feed(self, replica));
        }
        bool is_reading = false;
        TRY(read_more(self, &is_reading));
        if (is_reading) return NULL;
        bool is_cut_short = feed_outline(self->feed)->is_cut_short || self->is_resumed;
        if (has_news(self) || !self->target_bytes || (self->is_last_look && !is_cut_short)) {
            answer(self);
            return NULL;
        }
        bool was_away = !replica; /* On a worker, so it has not seen what was applied meanwhile. */
        pass_empty_stretch(self);
        uint64_t wait_ms = time_to_wait_ms(self);
        if (is_cut_short || (was_away && wait_ms)) continue;
        TRY(replica_find_even_sealed(self->shard, self->id, true, &replica));
        if (wait_ms) return wait_for_apply(self, replica, wait_ms);
        confirm(self, replica, RAFT_READ_NOW);
        return NULL;
    }
}

static void resume(void *arg, struct error *err) {
    if (!err) err = advance(arg);
    if (err) refuse(arg, err);
}

static void begin_on_shard(void *arg, struct rpc_call *call) {
    struct inquiry *self = arg;
    const Puku__ReadChangesRequest *request = self->request;
    struct server *server = server_of(self);
    uint64_t now_ms = env_now_ms(self->shard->env);
    uint64_t patience_ms = (MAX(call->deadline_ms, now_ms) - now_ms) / 2;
    self->give_up_ms = now_ms + MIN(patience_ms, (uint64_t)CHANGES_MAX_WAIT_MS);
    self->wait_until_ms = MIN(now_ms + request->wait_ms, self->give_up_ms);
    size_t most_bytes = MIN(server->calls.limit / 8, (size_t)MAX_REPLY_BYTES);
    self->target_bytes = request->from ? MIN(request->max_bytes, most_bytes) : 0;
    resume(self, NULL);
}

static void handle(void *arg, struct rpc_call *call) {
    struct tserver *tserver = arg;
    struct inquiry *self = ARENA_NEW(&call->arena, struct inquiry, 1);
    *self = (struct inquiry){.call = call, .request = call->request};
    struct error *err = id_parse(pb_slice(self->request->tablet_id), &self->id)
                            ? changes_request_read(self->request, &self->spec)
                            : error_new(ERR_NOT_FOUND, "a tablet's id is 32 hex digits");
    if (err) {
        refuse(self, err);
        return;
    }
    self->shard = shard_of(tserver, self->id);
    server_dispatch(tserver->server, self->id, call, begin_on_shard, self);
}

void changes_add_service(struct tserver *tserver) {
    static const struct rpc_handler handlers[] = {{&RPC_READ_CHANGES, handle}};
    rpc_server_add(tserver->server->rpc, handlers, COUNT_OF(handlers), 0, tserver);
}
