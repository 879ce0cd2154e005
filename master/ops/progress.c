/* IsCreateTableDone and IsAlterTableDone. Each waits a little for the answer to become yes, which
 * spares a client its polling delays. */
#include "master/ops/request.h"

enum { WAIT_MS = 1000 };

struct waiter {
    struct link link;
    struct request *request;
    struct timer timer;
    size_t laggard; /* Where is_created goes on. */
};

/* Every tablet has had a definition, and so serves clients. This is asked at each heartbeat, so it
 * starts at the one that held it up last time. */
static bool is_created(const struct master *master, const struct table *table, size_t *laggard) {
    for (size_t i = 0; i < table->tablets.count; i++, ++*laggard) {
        const struct tablet_record *tablet = table->tablets.items[*laggard % table->tablets.count];
        if (!tablet->range->settled_version && !roster_version(&master->roster, tablet))
            return false;
    }
    return true;
}

/* The catalog has recorded every replica that is on a live server, and no new tablet is in the
 * middle of replacing a founder that was lost before it was recorded. */
static bool is_complete(const struct master *master, const struct table *table) {
    uint64_t now_ms = env_now_ms(master->env);
    VEC_EACH (tablet, &table->tablets) {
        if (table->revision == 0 && tablet_voters(*tablet) < table->traits.replication)
            return false;
        for (size_t i = 0; i < (*tablet)->replica_count; i++) {
            const struct replica_record *replica = &(*tablet)->replicas[i];
            if (!replica->existed && !replica->learner &&
                tserver_is_live(roster_find(&master->roster, replica->server), now_ms))
                return false;
        }
    }
    return true;
}

/* Fills in the reply, and says whether it is "done". */
static bool assess(struct waiter *waiter, const struct table *table) {
    struct request *request = waiter->request;
    if (request->call->method == &RPC_IS_CREATE_TABLE_DONE) {
        Kudu__IsCreateTableDoneReply *out = request->out;
        PB_SET(out, done, is_created(request->master, table, &waiter->laggard));
        return out->done;
    }
    Kudu__IsAlterTableDoneReply *out = request->out;
    PB_SET(out, version, table->traits.version);
    PB_SET(out, done, table_is_settled(table));
    return out->done;
}

static void review(struct waiter *waiter, bool out_of_time) {
    struct request *request = waiter->request;
    struct master *master = request->master;
    const struct table *table;
    struct error *err =
        request_find_table(request, ((const Kudu__TableRequest *)request->in)->table, &table);
    bool final = err || (assess(waiter, table) && is_complete(master, table));
    if (!final && !out_of_time && catalog_group_leads(&master->group)) return;
    list_remove(&master->waiters, &waiter->link);
    env_timer_stop(master->env, &waiter->timer);
    request_release(request, err);
}

static void on_wait_ended(void *arg) {
    review(arg, true);
}

void waiters_review(struct master *master) {
    LIST_EACH (waiter, &master->waiters, struct waiter, link) review(waiter, false);
}

struct error *op_is_table_done(struct request *request) {
    struct master *master = request->master;
    uint64_t now_ms = env_now_ms(master->env), deadline_ms = request->call->deadline_ms;
    uint64_t wait_ms = MIN(WAIT_MS, (MAX(deadline_ms, now_ms) - now_ms) / 2);
    struct waiter *waiter = ARENA_NEW(request->arena, struct waiter, 1);
    waiter->request = request_hold(request);
    list_push(&master->waiters, &waiter->link);
    env_timer_start(master->env, &waiter->timer, wait_ms, on_wait_ended, waiter);
    review(waiter, false);
    return NULL;
}
