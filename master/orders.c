#include "master/orders.h"

#include "base/log.h"
#include "master/state.h"

enum {
    TIMEOUT_MS = 30000,
    RETRY_MS = 500,
    QUICK_RETRY_MS = 50,  /* For a replica that is between leaders, or not ready yet. */
    FIRST_RETRY_MS = 10,  /* Of an order that came too soon. It doubles up to one of the above. */
    REPORT_DUE_MS = 3000, /* After an order has succeeded. */
    MAX_IN_FLIGHT = 64,   /* To one server. */
};

struct order_key {
    struct id server, tablet;
};

struct order {
    struct master *master;
    const struct tserver_entry *server;
    struct id tablet;
    const struct rpc_method *method;
    uint64_t number;
    size_t *in_flight;  /* Its server's count; NULL once answered. */
    uint64_t pause_ms;  /* After its last failure, or that of the order which it repeats. */
    uint64_t repeat_ms; /* When it may be given again. */
    bool pausing;
};

static void on_answer(void *arg, const struct rpc_reply *reply UNUSED, struct error *err) {
    struct order *order = arg;
    bool early = error_is(err, ERR_NOT_LEADER) || error_is(err, ERR_UNAVAILABLE);
    uint64_t least_ms = early || error_is(err, ERR_BUSY) ? FIRST_RETRY_MS : RETRY_MS;
    order->pause_ms =
        err ? MIN(MAX(2 * order->pause_ms, least_ms), early ? QUICK_RETRY_MS : RETRY_MS) : 0;
    order->pausing = err != NULL;
    order->repeat_ms = env_now_ms(order->master->env) + (order->pause_ms ?: REPORT_DUE_MS);
    bool routine = early || error_is(err, ERR_NETWORK) || error_is(err, ERR_BUSY);
    log_failure(routine ? LOG_DEBUG : LOG_WARN, err, "will retry %s of tablet %s on server %s",
                order->method->name, id_format(order->tablet).text,
                id_format(order->server->id).text);
    --*order->in_flight;
    order->in_flight = NULL;
    reconciler_watch(order->master, order->tablet);
    reconciler_wake(order->master);
}

struct order *order_new(struct master *master, const struct rpc_method *method, uint64_t number,
                        const struct tserver_entry *server, struct id tablet) {
    struct orders *orders = &master->orders;
    struct order_key key = {server->id, tablet};
    const struct order *last = map_get(&orders->recent, slice_of(&key, sizeof key));
    bool repeats = last && last->method == method && last->number == number;
    if ((last && last->in_flight) || (repeats && (last->pausing || !last->pause_ms))) return NULL;
    size_t *in_flight = map_get(&orders->queues, id_slice(&server->id));
    if (!in_flight) {
        in_flight = xcalloc(1, sizeof *in_flight);
        map_put(&orders->queues, id_slice(&server->id), in_flight);
    }
    if (*in_flight == MAX_IN_FLIGHT) {
        reconciler_watch(master, tablet);
        return NULL;
    }
    ++*in_flight;
    struct order *order = NEW(struct order, master, server, tablet, method, number,
                              .in_flight = in_flight, .pause_ms = repeats ? last->pause_ms : 0);
    free(map_put(&orders->recent, slice_of(&key, sizeof key), order));
    return order;
}

void order_send(struct order *order, const void *request) {
    rpc_channel_call(master_channel(order->master, &order->server->address), order->method, request,
                     (struct rpc_options){.timeout_ms = TIMEOUT_MS}, on_answer, order);
}

bool order_is_recent(const struct orders *orders, const struct rpc_method *method, struct id server,
                     struct id tablet) {
    struct order_key key = {server, tablet};
    const struct order *last = map_get(&orders->recent, slice_of(&key, sizeof key));
    return last && last->method == method;
}

/* One that failed is kept for a round after its pause, so that its repeat pauses for longer. */
void orders_expire(struct master *master, uint64_t now_ms) {
    MAP_EACH (entry, &master->orders.recent) {
        struct order *order = entry->value;
        if (order->in_flight || order->repeat_ms > now_ms) continue;
        if (order->pausing) {
            order->pausing = false;
            reconciler_watch(master, order->tablet);
        } else {
            free(map_remove(&master->orders.recent, entry->key));
        }
    }
}

uint64_t orders_next_retry_ms(const struct orders *orders) {
    uint64_t first_ms = UINT64_MAX;
    MAP_EACH (entry, &orders->recent) {
        const struct order *order = entry->value;
        if (order->pausing) first_ms = MIN(first_ms, order->repeat_ms);
    }
    return first_ms;
}
