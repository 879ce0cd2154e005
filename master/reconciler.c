#include "master/reconciler.h"

#include "base/log.h"
#include "master/members/replicas.h"
#include "master/ops/request.h"
#include "raft/forced.h"

enum {
    SWEEP_MS = 1000,
    MAX_COMMAND_BYTES = MIB,
    TABLETS_PER_MS = 500, /* A round that will look at more waits for more news. */
};

/* Findings */

struct buffer *reconciler_room_for(struct master *master, enum discovery kind) {
    struct buffer *command = &master->reconciler.findings[kind];
    return !master->reconciler.recording[kind] && command->size < MAX_COMMAND_BYTES ? command
                                                                                    : NULL;
}

static void on_recorded(void *recording, struct error *err) {
    *(bool *)recording = false;
    log_failure(LOG_DEBUG, err, "could not update the catalog");
}

static void record(struct master *master, enum discovery kind) {
    struct buffer *command = &master->reconciler.findings[kind];
    if (!command->size) return;
    bool *recording = &master->reconciler.recording[kind];
    *recording = true;
    struct error *err =
        catalog_group_propose(&master->group, buffer_slice(command), on_recorded, recording);
    if (err) on_recorded(recording, err);
    buffer_release(command);
}

/* Tablets */

struct slice reconciler_schema_bytes(struct master *master, const struct schema *schema) {
    struct reconciler *reconciler = &master->reconciler;
    if (reconciler->encoded != schema) {
        reconciler->schema_bytes.size = 0;
        schema_encode(schema, &reconciler->schema_bytes);
        reconciler->encoded = schema;
    }
    return buffer_slice(&reconciler->schema_bytes);
}

static void send_definition(struct master *master, const struct tablet_record *tablet,
                            uint64_t now_ms) {
    const struct traits *traits = &tablet->table->traits;
    int leader = roster_leader(&master->roster, tablet);
    if (leader < 0 || !tablet_is_founded(tablet) || sealing_delays(tablet->table, tablet->range))
        return;
    const struct tserver_entry *server =
        roster_find(&master->roster, tablet->replicas[leader].server);
    if (!can_take_orders(server, now_ms)) return;
    struct order *order = order_new(master, &RPC_ALTER_TABLET, traits->version, server, tablet->id);
    if (!order) return;
    Puku__AlterTabletRequest request = PUKU__ALTER_TABLET_REQUEST__INIT;
    request.tablet_id = pb_id(&tablet->id);
    request.version = traits->version;
    request.table_name = (char *)traits->name;
    request.schema = pb_bytes(reconciler_schema_bytes(master, traits->schema));
    request.history_ms = catalog_history_ms(&master->group.catalog, tablet->table);
    PB_SET(&request, truncation, tablet->table->truncation);
    PB_SET(&request, held_from, tablet->table->holds.from);
    PB_SET(&request, timestamp, hybrid_clock_latest(master->server->clock));
    struct ordering ordering = settings_ordering(traits->settings, traits->schema);
    PB_SET(&request, order_column, ordering.column);
    PB_SET(&request, delete_flag, ordering.delete_flag);
    PB_SET(&request, tombstones_us, ordering.tombstones_us);
    order_send(order, &request);
}

/* One that was recovered may have lost a definition that it once had. */
static bool lacks_definition(const struct master *master, const struct tablet_record *tablet) {
    uint32_t version = tablet->table->traits.version;
    return (tablet->range->settled_version != version || raft_is_forced(tablet->members_index)) &&
           roster_version(&master->roster, tablet) < version;
}

static void review_tablet(struct master *master, const struct tablet_record *tablet,
                          uint64_t now_ms) {
    master->reconciler.reviews++;
    replicas_review(master, tablet, now_ms);
    mover_review(master, tablet, now_ms);
    if (tablet->range->is_dropped) {
        sealing_review_tablet(master, tablet, now_ms);
        return;
    }
    struct map *lagging = map_get(&master->reconciler.unsettled, id_slice(&tablet->table->id));
    if (lacks_definition(master, tablet)) {
        send_definition(master, tablet, now_ms);
        if (lagging) map_put(lagging, id_slice(&tablet->id), master);
    } else if (lagging) {
        map_remove(lagging, id_slice(&tablet->id));
    }
}

/* Tables and servers */

static void settle(struct master *master, const struct table *table, uint64_t now_ms) {
    if (table_is_settled(table) || table_is_sealing(table)) return;
    VEC_EACH (tablet, &table->leaving)
        if (replicas_may_take_writes(master, tablet, now_ms)) return;
    struct buffer *command = reconciler_room_for(master, FOUND_SETTLED);
    if (command) command_settle_table(table, command);
}

static void forget_unsettled(struct reconciler *reconciler) {
    MAP_EACH (entry, &reconciler->unsettled) {
        map_release(entry->value);
        free(entry->value);
    }
    map_release(&reconciler->unsettled);
}

/* At first the only other clock heard may be that of a tablet server on the same machine. */
static bool has_expired(const struct master *master, const struct table *table) {
    uint64_t purge_wall_us = table->traits.purge_wall_us;
    return purge_wall_us && !master_is_settling(master) &&
           purge_wall_us <= hybrid_clock_wall_us(master->server->clock);
}

static void review_hold(struct master *master, const struct table *table) {
    if (map_count(&table->holds.consumers) == 0) return;
    uint64_t now = hybrid_clock_now(master->server->clock);
    struct buffer *command = reconciler_room_for(master, FOUND_STALE_HOLDS);
    uint64_t max_hold_ms = catalog_max_hold_ms(&master->group.catalog, table);
    if (command && holds_are_stale(&table->holds, table->traits.settings, max_hold_ms, now))
        command_move_hold(table->id, command);
}

static void review_table(struct master *master, const struct table *table, uint64_t now_ms) {
    if (!table_is_settled(table))
        map_put(&master->reconciler.unsettled, id_slice(&table->id),
                xcalloc(1, sizeof(struct map)));
    VEC_EACH (tablet, &table->tablets) review_tablet(master, *tablet, now_ms);
    VEC_EACH (range, &table->dropped)
        for (size_t i = 0; i < (*range)->tablet_count; i++)
            review_tablet(master, &(*range)->tablets[i], now_ms);
    sealing_review_table(master, table, now_ms);
    review_hold(master, table);
    struct buffer *command = reconciler_room_for(master, FOUND_EXPIRED);
    if (command && has_expired(master, table)) command_purge_table(table, command);
}

static void review_server(struct master *master, const struct tserver_entry *server) {
    const struct server_record *record =
        map_get(&master->group.catalog.servers, id_slice(&server->id));
    struct buffer *notes = reconciler_room_for(master, FOUND_SERVERS);
    if (notes && !(record && address_equal(&record->address, &server->address)))
        command_note_server(&(struct server_record){server->id, server->address}, notes);
    MAP_EACH (entry, &server->reports) replicas_review_report(master, server, entry->value);
}

/* Rounds */

static bool has_upheaval(const struct master *master) {
    return master->roster.upheaval ||
           master->reconciler.upheavals != master->group.catalog.upheavals;
}

static void sweep(struct master *master, uint64_t now_ms) {
    struct reconciler *reconciler = &master->reconciler;
    reconciler->sweep_ms = now_ms + SWEEP_MS;
    reconciler->upheavals = master->group.catalog.upheavals;
    forget_unsettled(reconciler);
    mover_sweep(master);
    sealing_begin_sweep(&reconciler->sealing);
    MAP_EACH (entry, &master->roster.servers)
        if (can_take_orders(entry->value, now_ms)) review_server(master, entry->value);
    MAP_EACH (entry, &master->group.catalog.tables) review_table(master, entry->value, now_ms);
}

static void review_news_of(struct master *master, struct slice id, uint64_t now_ms) {
    MAP_EACH (entry, &master->roster.servers) {
        const struct tserver_entry *server = entry->value;
        const struct report *report = map_get(&server->reports, id);
        if (report && can_take_orders(server, now_ms))
            replicas_review_report(master, server, report);
    }
    const struct tablet_record *tablet = map_get(&master->group.catalog.tablets, id);
    if (tablet) review_tablet(master, tablet, now_ms);
}

static void lead_round(struct master *master, struct map *due, uint64_t now_ms) {
    struct reconciler *reconciler = &master->reconciler;
    if (has_upheaval(master) || now_ms >= reconciler->sweep_ms) {
        sweep(master, now_ms);
    } else {
        MAP_EACH (entry, &master->roster.news) map_put(due, entry->key, master);
        MAP_EACH (entry, due) review_news_of(master, entry->key, now_ms);
    }
    mover_act(master, now_ms);
    MAP_EACH (entry, &reconciler->unsettled) {
        const struct table *table = map_get(&master->group.catalog.tables, entry->key);
        sealing_note_ends(master, table);
        if (map_count(entry->value) == 0) settle(master, table, now_ms);
    }
    for (enum discovery kind = 0; kind < DISCOVERY_COUNT; kind++) record(master, kind);
    buffer_release(&reconciler->schema_bytes);
    reconciler->encoded = NULL;
}

static void run_round(void *arg);

static void plan_round(struct master *master, uint64_t delay_ms) {
    size_t tablets = has_upheaval(master) ? map_count(&master->group.catalog.tablets)
                                          : map_count(&master->reconciler.watched);
    delay_ms = MAX(delay_ms, tablets / TABLETS_PER_MS);
    struct timer *timer = &master->reconciler.timer;
    if (!timer_pending(timer) || timer->due_ms > env_now_ms(master->env) + delay_ms)
        env_timer_start(master->env, timer, delay_ms, run_round, master);
}

static void run_round(void *arg) {
    struct master *master = arg;
    struct reconciler *reconciler = &master->reconciler;
    uint64_t now_ms = env_now_ms(master->env);
    orders_expire(master, now_ms);
    waiters_review(master);
    health_review(master, now_ms);

    struct map due CLEANUP(map_release) = reconciler->watched;
    reconciler->watched = (struct map){0};
    bool leads = catalog_group_leads(&master->group);
    if (leads) lead_round(master, &due, now_ms);
    ranger_review(master);
    map_release(&master->roster.news);
    master->roster.upheaval = false;
    if (leads) {
        plan_round(master,
                   MIN(orders_next_retry_ms(&master->orders), reconciler->sweep_ms) - now_ms);
    } else {
        mover_release(&reconciler->mover);
        sealing_release(&reconciler->sealing);
        reconciler->sweep_ms = 0;
        reconciler->upheavals = master->group.catalog.upheavals;
    }
}

void reconciler_wake(struct master *master) {
    plan_round(master, 0);
}

void reconciler_watch(struct master *master, struct id tablet) {
    map_put(&master->reconciler.watched, id_slice(&tablet), master);
}
