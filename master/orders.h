/* orders.h: the calls by which the leading master tells a tablet server what to do with a replica.
 *
 * The reconciler asks for the same order in every round until its effect is reported. This keeps
 * that cheap: one order at a time for each replica, a pause before one is repeated, and a bounded
 * number in flight to each server. An answer wakes the reconciler, and the tablet is watched
 * whenever an order that had to wait may be given.
 *
 * Threads: the master's loop. */
#pragma once

#include "master/roster.h"

struct master;
struct order;

/* Zero is ready for use. */
struct orders {
    struct map recent; /* Those in flight or too recent to repeat, by server and tablet. */
    struct map queues; /* struct order_queue, by server. */
    struct list succeeded, failed; /* Of the recent ones. The first is in order of expiry. */
};

/* NULL if the order must wait; otherwise it must be sent. An order repeats the last one if it has
 * the same method and the same number, which may stand for whatever sets two of them apart. */
struct order *order_new(struct master *master, const struct rpc_method *method, uint64_t number,
                        const struct tserver_entry *server, struct id tablet);
void order_send(struct order *order, const void *request);

/* Whether such an order is in flight, or its effect may yet be reported. */
bool order_is_recent(const struct orders *orders, const struct rpc_method *method, struct id server,
                     struct id tablet);

void orders_expire(struct master *master, uint64_t now_ms); /* At the start of each round. */
/* When the next of those that failed may be repeated; UINT64_MAX if there is none. */
uint64_t orders_next_retry_ms(const struct orders *orders);

static inline bool can_take_orders(const struct tserver_entry *server, uint64_t now_ms) {
    return tserver_is_live(server, now_ms) && server->complete && !server->lags_level;
}
