#include "master/reconciler.h"

#include "base/log.h"
#include "master/ops/request.h"
#include "server/members.h"

enum {
    ROUND_MS = 1000,
    ORDER_TIMEOUT_MS = 30000,
    RETRY_MS = 500,
    REPORT_DUE_MS = 3000, /* After an order has succeeded. */
    MAX_IN_FLIGHT = 64,   /* To one server. */
    MAX_NOTES_BYTES = MIB,
};

struct order_key {
    struct id server, tablet;
};

/* A call that creates or deletes one replica. */
struct order {
    struct master *master;
    struct order_key key;
    const struct rpc_method *method;
    size_t *in_flight;  /* Its server's count; NULL once answered. */
    uint64_t repeat_ms; /* When it may be given again. */
};

static void on_order_answered(void *arg, const struct rpc_reply *reply UNUSED, struct error *err) {
    struct order *order = arg;
    order->repeat_ms = env_now_ms(order->master->env) + (err ? RETRY_MS : REPORT_DUE_MS);
    log_failure(error_is(err, ERR_NETWORK) ? LOG_DEBUG : LOG_WARN, err,
                "will retry %s of tablet %s on server %s", order->method->name,
                id_format(order->key.tablet).text, id_format(order->key.server).text);
    if ((*order->in_flight)-- == MAX_IN_FLIGHT) reconciler_wake(order->master);
    order->in_flight = NULL;
}

/* NULL if the order must wait. */
static struct order *order_new(struct master *master, const struct rpc_method *method,
                               struct id server, struct id tablet) {
    struct reconciler *reconciler = &master->reconciler;
    struct order_key key = {server, tablet};
    const struct order *last = map_get(&reconciler->orders, slice_of(&key, sizeof key));
    if (last && (last->in_flight || last->method == method)) return NULL;
    size_t *in_flight = map_get(&reconciler->queues, id_slice(&server));
    if (!in_flight) {
        in_flight = xcalloc(1, sizeof *in_flight);
        map_put(&reconciler->queues, id_slice(&server), in_flight);
    }
    if (*in_flight == MAX_IN_FLIGHT) return NULL;
    ++*in_flight;
    struct order *order =
        NEW(struct order, .master = master, .key = key, .method = method, .in_flight = in_flight);
    free(map_put(&reconciler->orders, slice_of(&key, sizeof key), order));
    return order;
}

static void order_send(struct order *order, const struct tserver_entry *server,
                       const void *request) {
    rpc_channel_call(master_channel(order->master, &server->address), order->method, request,
                     (struct rpc_options){.timeout_ms = ORDER_TIMEOUT_MS}, on_order_answered,
                     order);
}

static void forget_old_orders(struct reconciler *reconciler, uint64_t now_ms) {
    MAP_EACH (entry, &reconciler->orders) {
        const struct order *order = entry->value;
        if (!order->in_flight && order->repeat_ms <= now_ms)
            free(map_remove(&reconciler->orders, entry->key));
    }
}

static Puku__Member **first_members(const struct master *master, const struct tablet_record *tablet,
                                    struct arena *arena) {
    struct raft_members members = {.count = tablet->replica_count};
    for (size_t i = 0; i < members.count; i++) {
        struct id id = tablet->replicas[i].server;
        members.items[i] = (struct raft_member){id, *master_address_of(master, id), true};
    }
    return members_to_pb(&members, arena);
}

static void create_replica(struct master *master, const struct tserver_entry *server,
                           const struct tablet_record *tablet) {
    struct order *order = order_new(master, &RPC_CREATE_REPLICA, server->id, tablet->id);
    if (!order) return;
    const struct table *table = tablet->table;
    struct arena arena CLEANUP(arena_release) = {0};
    struct buffer schema CLEANUP(buffer_release) = {0}, partitioning CLEANUP(buffer_release) = {0};
    struct buffer partition CLEANUP(buffer_release) = {0};
    schema_encode(table->schema, &schema);
    partitioning_encode(&table->partitioning, &partitioning);
    partition_encode(&tablet->partition, &partition);

    Puku__CreateReplicaRequest request = PUKU__CREATE_REPLICA_REQUEST__INIT;
    request.server_id = pb_id(&server->id);
    request.tablet_id = pb_id(&tablet->id);
    request.table_id = pb_id(&table->id);
    request.table_name = (char *)table->name;
    request.schema = pb_bytes(buffer_slice(&schema));
    request.partitioning = pb_bytes(buffer_slice(&partitioning));
    request.partition = pb_bytes(buffer_slice(&partition));
    request.history_ms = table->history_ms;
    request.n_members = tablet->replica_count;
    request.members = first_members(master, tablet, &arena);
    PB_SET(&request, campaign, id_equal(server->id, tablet->replicas[0].server));
    order_send(order, server, &request);
}

static bool can_take_orders(const struct tserver_entry *server, uint64_t now_ms) {
    return tserver_is_live(server, now_ms) && server->complete;
}

/* Orders the replicas that are missing, and adds those that have appeared to notes. */
static void review_tablet(struct master *master, const struct tablet_record *tablet,
                          uint64_t now_ms, struct buffer *notes) {
    for (size_t i = 0; i < tablet->replica_count; i++) {
        const struct replica_record *replica = &tablet->replicas[i];
        if (replica->existed) continue;
        const struct tserver_entry *server = roster_find(&master->roster, replica->server);
        const struct report *report = roster_report(&master->roster, replica->server, tablet->id);
        /* One that is only starting may not have reached the disk, and has not voted. */
        if (report && report->state != PUKU__REPLICA_REPORT__STATE__STARTING &&
            notes->size < MAX_NOTES_BYTES)
            command_note_replica(tablet->id, replica->server, notes);
        if (!report && can_take_orders(server, now_ms)) create_replica(master, server, tablet);
    }
}

static void delete_dropped(struct master *master, const struct tserver_entry *server) {
    MAP_EACH (entry, &server->reports) {
        const struct report *report = entry->value;
        if (!catalog_is_dropped(&master->group.catalog, report->tablet)) continue;
        struct order *order = order_new(master, &RPC_DELETE_REPLICA, server->id, report->tablet);
        if (!order) continue;
        Puku__DeleteReplicaRequest request = PUKU__DELETE_REPLICA_REQUEST__INIT;
        request.server_id = pb_id(&server->id);
        request.tablet_id = pb_id(&report->tablet);
        order_send(order, server, &request);
    }
}

static void on_noted(void *arg, struct error *err) {
    struct master *master = arg;
    master->reconciler.noting = false;
    log_failure(LOG_DEBUG, err, "could not record new replicas");
}

static void note_replicas(struct master *master, struct slice notes) {
    if (!notes.size || master->reconciler.noting) return;
    master->reconciler.noting = true;
    struct error *err = catalog_group_propose(&master->group, notes, on_noted, master);
    if (err) on_noted(master, err);
}

static void run_round(void *arg) {
    struct master *master = arg;
    uint64_t now_ms = env_now_ms(master->env);
    forget_old_orders(&master->reconciler, now_ms);
    creations_review(master);
    if (!catalog_group_leads(&master->group)) return;

    struct buffer notes CLEANUP(buffer_release) = {0};
    MAP_EACH (entry, &master->group.catalog.tablets)
        review_tablet(master, entry->value, now_ms, &notes);
    note_replicas(master, buffer_slice(&notes));
    MAP_EACH (entry, &master->roster.servers)
        if (can_take_orders(entry->value, now_ms)) delete_dropped(master, entry->value);
    env_timer_start(master->env, &master->reconciler.timer, ROUND_MS, run_round, master);
}

void reconciler_wake(struct master *master) {
    /* A round reads the whole catalog, so a large one gathers more news for each. */
    uint64_t delay_ms = map_count(&master->group.catalog.tablets) / 500;
    struct timer *timer = &master->reconciler.timer;
    if (!timer_pending(timer) || timer->due_ms > env_now_ms(master->env) + delay_ms)
        env_timer_start(master->env, timer, delay_ms, run_round, master);
}
