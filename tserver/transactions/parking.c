/* Calls that wait on a leader, for a commit or for the master. Either takes milliseconds as a rule,
 * which is less than a client's pause after "too busy". So that is said only if the wait is long,
 * or the calls that wait would crowd out those for other tablets. */
#include "tserver/transactions/internal.h"

enum {
    PATIENCE_MS = 1000,
    MEMORY_SHARE = 4, /* Of the memory for calls, for those of all shards. */
};

/* Lives in the call's arena. */
struct parked {
    struct link link;
    struct shard *shard;
    struct list *queue;
    struct waiter waiter;
    struct timer timer;
};

static size_t weight_of(const struct waiter *waiter) {
    return waiter->bytes + waiter->call->frame->size + sizeof(struct parked);
}

static void leave(struct parked *parked, struct error *err) {
    struct shard *shard = parked->shard;
    list_remove(parked->queue, &parked->link);
    env_timer_stop(shard->env, &parked->timer);
    shard->parties.parked_bytes -= weight_of(&parked->waiter);
    budget_refund(&shard->tserver->server->calls, parked->waiter.bytes);
    parked->waiter.resume(parked->waiter.arg, err);
}

static void on_time_up(void *arg) {
    leave(arg, error_new(ERR_BUSY, "too busy: the tablet is waiting for a transaction's master"));
}

/* The first is let in whatever its size, or a large write might never get its turn. */
struct error *parking_join(struct shard *shard, struct list *queue, struct waiter waiter) {
    struct budget *calls = &shard->tserver->server->calls;
    size_t most = calls->limit / MEMORY_SHARE / shard->env->loop_count;
    if (shard->parties.parked_bytes && shard->parties.parked_bytes + weight_of(&waiter) > most)
        return error_new(ERR_BUSY, "too busy: too many calls are waiting for transactions");
    shard->parties.parked_bytes += weight_of(&waiter);
    budget_charge(calls, waiter.bytes);
    struct parked *parked = ARENA_NEW(&waiter.call->arena, struct parked, 1);
    *parked = (struct parked){.shard = shard, .queue = queue, .waiter = waiter};
    list_push(queue, &parked->link);
    uint64_t now_ms = env_now_ms(shard->env), deadline_ms = MAX(waiter.call->deadline_ms, now_ms);
    env_timer_start(shard->env, &parked->timer, MIN(deadline_ms - now_ms, (uint64_t)PATIENCE_MS),
                    on_time_up, parked);
    return NULL;
}

void parking_empty(struct list *queue, const struct error *err) {
    for (size_t left = queue->count; left > 0; left--)
        leave(LIST_PEEK(queue, struct parked, link), error_copy(err));
}

struct error *transactions_park(struct replica *replica, struct waiter waiter) {
    if (!party_is_current(replica))
        return error_new(ERR_BUSY, "too busy: the tablet is waiting for a transaction's master");
    TRY(parking_join(replica->shard, &replica->party.parked, waiter));
    replica->shard->parties.parkings++;
    return NULL;
}
