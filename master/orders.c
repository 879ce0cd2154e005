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

struct order_queue {
    size_t in_flight;
    struct map waiting; /* A set of the tablets that have found it full. */
};

struct order {
    struct link link; /* Once it is answered. */
    struct master *master;
    const struct tserver_entry *server;
    struct id tablet;
    const struct rpc_method *method;
    uint64_t number;
    struct order_queue *in_flight; /* Its server's; NULL once answered. */
    uint64_t pause_ms;  /* After its last failure, or that of the order which it repeats. */
    uint64_t repeat_ms; /* When it may be given again. */
    bool pausing;
};

static struct list *list_of(const struct order *order) {
    return order->pause_ms ? &order->master->orders.failed : &order->master->orders.succeeded;
}

static void forget(struct order *order) {
    struct order_key key = {order->server->id, order->tablet};
    list_remove(list_of(order), &order->link);
    free(map_remove(&order->master->orders.recent, slice_of(&key, sizeof key)));
}

/* Those that waited may need no order any more, so the last answer calls all of them. */
static void leave_queue(struct order *order) {
    struct order_queue *queue = order->in_flight;
    order->in_flight = NULL;
    queue->in_flight--;
    MAP_EACH (entry, &queue->waiting) {
        reconciler_watch(order->master, read_id(&(struct reader){.rest = entry->key}));
        map_remove(&queue->waiting, entry->key);
        if (queue->in_flight) break;
    }
}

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
    list_push(list_of(order), &order->link);
    leave_queue(order);
    reconciler_watch(order->master, order->tablet);
    reconciler_wake(order->master);
}

struct order *order_new(struct master *master, const struct rpc_method *method, uint64_t number,
                        const struct tserver_entry *server, struct id tablet) {
    struct orders *orders = &master->orders;
    struct order_key key = {server->id, tablet};
    struct order *last = map_get(&orders->recent, slice_of(&key, sizeof key));
    bool repeats = last && last->method == method && last->number == number;
    if ((last && last->in_flight) || (repeats && (last->pausing || !last->pause_ms))) return NULL;
    struct order_queue *queue = map_get(&orders->queues, id_slice(&server->id));
    if (!queue) {
        queue = xcalloc(1, sizeof *queue);
        map_put(&orders->queues, id_slice(&server->id), queue);
    }
    if (queue->in_flight == MAX_IN_FLIGHT) {
        map_put(&queue->waiting, id_slice(&tablet), queue);
        return NULL;
    }
    queue->in_flight++;
    map_remove(&queue->waiting, id_slice(&tablet));
    struct order *order = NEW(struct order, .master = master, server, tablet, method, number, queue,
                              .pause_ms = repeats ? last->pause_ms : 0);
    if (last) forget(last);
    map_put(&orders->recent, slice_of(&key, sizeof key), order);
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
    LIST_EACH (order, &master->orders.succeeded, struct order, link) {
        if (order->repeat_ms > now_ms) break;
        forget(order);
    }
    LIST_EACH (order, &master->orders.failed, struct order, link) {
        if (order->repeat_ms > now_ms) continue;
        reconciler_watch(master, order->tablet);
        if (order->pausing)
            order->pausing = false;
        else
            forget(order);
    }
}

uint64_t orders_next_retry_ms(const struct orders *orders) {
    uint64_t first_ms = UINT64_MAX;
    LIST_EACH (order, &orders->failed, struct order, link)
        if (order->pausing) first_ms = MIN(first_ms, order->repeat_ms);
    return first_ms;
}
