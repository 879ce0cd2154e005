/* The master's Prepare, Release and Finish. Each becomes one entry, however often it is repeated
 * while that is on its way, and is answered from the state that the entry has left. */
#include <inttypes.h>

#include "tserver/alter.h"
#include "tserver/apply.h"
#include "tserver/cold/replicas.h"
#include "tserver/transactions/internal.h"

#define VERDICT(name) PUKU__PREPARE_REPLY__VERDICT__##name

enum { PENDING_MS = 500, MAX_ORDERS = 4 * MAX_STAGES };

struct order {
    struct link link;
    struct replica *replica;
    struct entry entry;
    uint64_t index;
    bool had_stage;
    call_list calls;
    struct timer timer; /* Of a prepare, while calls wait. */
};

/* Votes */

static int64_t find_occupant(struct tablet *tablet) {
    struct stage_status *stages AUTO_FREE = NULL;
    for (size_t i = stage_list(tablet, &stages); i-- > 0;)
        if (stages[i].state == STAGE_PREPARED) return (int64_t)stages[i].terms.transaction;
    return 0;
}

/* Later entries may be applied meanwhile. None of them ends this attempt, or P with it, unless the
 * master has ceased to count on the answer. */
static Puku__PrepareReply read_vote(const struct replica *replica, const struct entry *entry,
                                    struct arena *arena) {
    Puku__PrepareReply reply = PUKU__PREPARE_REPLY__INIT;
    struct stage_status stage;
    bool has_stage = stage_find(replica->tablet, entry->terms.transaction, &stage);
    uint64_t prepared = tablet_prepared(replica->tablet);
    reply.verdict = VERDICT(STALE);
    if (replica_is_sealed(replica)) {
        reply.verdict = VERDICT(REFUSED);
        reply.why = arena_format(arena, "the range of tablet %s has been dropped",
                                 id_format(replica->id).text);
    } else if (has_stage && stage.state == STAGE_CONFLICTED) {
        struct tablet_definition table CLEANUP(tablet_definition_release) =
            tablet_definition(replica->tablet);
        reply.verdict = VERDICT(CONFLICT);
        reply.why =
            arena_format(arena, "rows that it %s table \"%s\" have changed since its start",
                         stage.terms.overwrites ? "overwrites in" : "wrote to", table.table_name);
    } else if (has_stage && stage.state == STAGE_PREPARED) {
        if (stage.attempt != entry->attempt || !prepared) return reply;
        reply.verdict = VERDICT(PREPARED);
        PB_SET(&reply, timestamp, prepared);
    } else if (prepared) {
        PB_SET(&reply, occupant, find_occupant(replica->tablet));
        if (reply.occupant) reply.verdict = VERDICT(OCCUPIED);
    }
    return reply;
}

/* What has been applied is committed, so even a deposed leader may repeat it. */
static bool answer_if_voted(const struct replica *replica, const struct entry *entry,
                            struct rpc_call *call) {
    Puku__PrepareReply reply = read_vote(replica, entry, &call->arena);
    if (reply.verdict == VERDICT(STALE) || reply.verdict == VERDICT(OCCUPIED)) return false;
    rpc_call_reply(call, &reply);
    return true;
}

/* While the master hears "pending", it keeps the other tablets prepared. */
static struct error *check_progress(const struct order *order) {
    const struct replica *replica = order->replica;
    TRY(cold_check_stall(replica));
    if (!party_is_current(replica) || raft_group_status(replica->group).commit_index < order->index)
        return error_new(ERR_UNAVAILABLE, "its log is slow to reach a majority");
    if (!apply_is_stalled(replica)) return NULL;
    return error_new(ERR_UNAVAILABLE, "its leader is waiting for memory or a disk");
}

static void answer_pending(void *arg) {
    struct order *order = arg;
    struct error *err = check_progress(order);
    Puku__PrepareReply reply = PUKU__PREPARE_REPLY__INIT;
    reply.verdict = VERDICT(PENDING);
    VEC_EACH (call, &order->calls) {
        if (err)
            rpc_call_fail(*call, error_copy(err));
        else
            rpc_call_reply(*call, &reply);
    }
    order->calls.count = 0;
    error_free(err);
}

/* Orders */

static struct order *find_order(const struct replica *replica, const struct entry *entry) {
    LIST_EACH (order, &replica->party.orders, struct order, link) {
        const struct entry *given = &order->entry;
        if (given->kind == entry->kind && given->terms.transaction == entry->terms.transaction &&
            given->attempt == entry->attempt && given->commit == entry->commit)
            return order;
    }
    return NULL;
}

bool orders_concern(const struct replica *replica, uint64_t transaction) {
    LIST_EACH (order, &replica->party.orders, struct order, link)
        if (order->entry.terms.transaction == transaction) return true;
    return false;
}

static struct error *add_order(struct replica *replica, const struct entry *entry,
                               struct order **out) {
    struct party *party = &replica->party;
    uint64_t index = 0, transaction = entry->terms.transaction;
    if (party->orders.count >= MAX_ORDERS)
        return error_new(ERR_BUSY, "too busy: tablet %s is far behind its transactions",
                         id_format(replica->id).text);
    if (entry->kind == ENTRY_PREPARE) TRY(raft_group_check_room(replica->group));
    bool had_stage = stage_find(replica->tablet, transaction, &(struct stage_status){0});
    TRY(party_propose(replica, entry, &index));
    *out = NEW(struct order, .replica = replica, .entry = *entry, .index = index,
               .had_stage = had_stage);
    list_push(&party->orders, &(*out)->link);
    party->preparing += entry->kind == ENTRY_PREPARE;
    struct error *closed =
        error_new(ERR_CANCELLED, "transaction %" PRIu64 " takes no more writes", transaction);
    guests_dismiss(replica, transaction, closed);
    error_free(closed);
    return NULL;
}

struct error *orders_give(struct replica *replica, const struct entry *entry,
                          struct rpc_call *call) {
    struct order *order = find_order(replica, entry);
    if (!order) TRY(add_order(replica, entry, &order));
    if (call) VEC_PUSH(&order->calls, call);
    if (entry->kind == ENTRY_PREPARE && !timer_pending(&order->timer))
        env_timer_start(replica->shard->env, &order->timer, PENDING_MS, answer_pending, order);
    return NULL;
}

static void order_free(struct order *order) {
    struct replica *replica = order->replica;
    list_remove(&replica->party.orders, &order->link);
    replica->party.preparing -= order->entry.kind == ENTRY_PREPARE;
    env_timer_stop(replica->shard->env, &order->timer);
    VEC_RELEASE(&order->calls);
    free(order);
}

static void answer(const struct order *order) {
    struct parties *parties = &order->replica->shard->parties;
    parties->commits += order->entry.commit && order->had_stage;
    if (order->entry.kind != ENTRY_PREPARE) {
        VEC_EACH (call, &order->calls) rpc_call_reply(*call, NULL);
        return;
    }
    struct arena arena CLEANUP(arena_release) = {0};
    Puku__PrepareReply reply = read_vote(order->replica, &order->entry, &arena);
    parties->conflicts += reply.verdict == VERDICT(CONFLICT);
    VEC_EACH (call, &order->calls) rpc_call_reply(*call, &reply);
}

void orders_review(struct replica *replica, uint64_t applied_index) {
    LIST_EACH (order, &replica->party.orders, struct order, link) {
        if (order->index > applied_index) break;
        answer(order);
        order_free(order);
    }
}

void orders_abandon(struct replica *replica, const struct error *err) {
    LIST_EACH (order, &replica->party.orders, struct order, link) {
        VEC_EACH (call, &order->calls) rpc_call_fail(*call, error_copy(err));
        order_free(order);
    }
}

/* Calls */

/* Lives in the call's arena. */
struct arrival {
    struct tserver *tserver;
    struct id tablet;
    struct entry entry;
    uint64_t clock;
};

static struct error *obey(const struct arrival *arrival, struct rpc_call *call) {
    struct replica *replica;
    TRY(replica_find_even_sealed(shard_of(arrival->tserver, arrival->tablet), arrival->tablet, true,
                                 &replica));
    if (!party_is_current(replica)) transactions_review(replica);
    hybrid_clock_pass(server_of(replica)->clock, arrival->clock);
    if (arrival->entry.kind != ENTRY_PREPARE) return orders_give(replica, &arrival->entry, call);
    if (answer_if_voted(replica, &arrival->entry, call)) return NULL;
    TRY(alter_check_defined(replica));
    TRY(cold_check_stall(replica));
    return orders_give(replica, &arrival->entry, call);
}

static void obey_on_shard(void *arg, struct rpc_call *call) {
    struct error *err = obey(arg, call);
    if (err) rpc_call_fail(call, err);
}

/* err is what the handler has found wrong with the rest of the request. */
static void route(struct arrival parsed, ProtobufCBinaryData tablet, int64_t transaction,
                  struct rpc_call *call, struct error *err) {
    struct arrival *arrival = ARENA_NEW(&call->arena, struct arrival, 1);
    *arrival = parsed;
    arrival->entry.terms.transaction = (uint64_t)transaction;
    if (!err && transaction <= 0) err = error_new(ERR_INVALID, "transactions count from 1");
    if (!err) err = id_from_pb(tablet, &arrival->tablet);
    if (err)
        rpc_call_fail(call, err);
    else
        server_dispatch(parsed.tserver->server, arrival->tablet, call, obey_on_shard, arrival);
}

static void handle_prepare(void *arg, struct rpc_call *call) {
    const Puku__PrepareRequest *request = call->request;
    struct arrival arrival = {arg, .entry = {.kind = ENTRY_PREPARE, .attempt = request->attempt},
                              .clock = request->timestamp};
    struct error *err = request->attempt
                            ? terms_from_pb(request->id, request->terms, &arrival.entry.terms)
                            : error_new(ERR_INVALID, "attempts count from 1");
    route(arrival, request->tablet_id, request->id, call, err);
}

static void handle_release(void *arg, struct rpc_call *call) {
    const Puku__ReleaseRequest *request = call->request;
    struct arrival arrival = {arg, .entry = {.kind = ENTRY_RELEASE, .attempt = request->attempt}};
    route(arrival, request->tablet_id, request->id, call, NULL);
}

static void handle_finish(void *arg, struct rpc_call *call) {
    const Puku__FinishRequest *request = call->request;
    struct arrival arrival = {
        arg,
        .entry = {.kind = ENTRY_FINISH, .attempt = request->attempt, .commit = request->commit}};
    bool is_at_zero = request->has_commit && request->commit == 0;
    route(arrival, request->tablet_id, request->id, call,
          is_at_zero ? error_new(ERR_INVALID, "no commit has the timestamp 0") : NULL);
}

void transactions_add_service(struct tserver *tserver) {
    static const struct rpc_handler handlers[] = {
        {&RPC_PREPARE_TRANSACTION, handle_prepare},
        {&RPC_RELEASE_TRANSACTION, handle_release},
        {&RPC_FINISH_TRANSACTION, handle_finish},
    };
    rpc_server_add(tserver->server->rpc, handlers, COUNT_OF(handlers), 0, tserver);
}
