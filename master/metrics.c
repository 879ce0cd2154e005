#include "master/metrics.h"

#include "master/lake/metrics.h"
#include "master/state.h"
#include "server/metrics.h"
#include "server/vitals.h"

/* As `puku table tablets` has them, but by heartbeats alone. */
enum tablet_state { TABLET_OK, TABLET_MOVING, TABLET_DEGRADED, TABLET_UNAVAILABLE, TABLET_STATES };

static bool is_working(const struct roster *roster, const struct tablet_record *tablet,
                       size_t index, uint64_t now_ms) {
    const struct replica_record *replica = &tablet->replicas[index];
    const struct report *report = roster_replica(roster, tablet, index);
    return report && report->state == PUKU__REPLICA_REPORT__STATE__RUNNING && !report->copy_bytes &&
           !replica->learner && tserver_is_live(roster_find(roster, replica->server), now_ms);
}

static enum tablet_state state_of(const struct roster *roster, const struct tablet_record *tablet,
                                  uint64_t now_ms) {
    size_t working = 0, wanted = tablet->table->traits.replication;
    for (size_t i = 0; i < tablet->replica_count; i++)
        working += is_working(roster, tablet, i, now_ms);
    int leader = roster_leader(roster, tablet);
    if (leader < 0 || !is_working(roster, tablet, (size_t)leader, now_ms) ||
        working <= tablet_voters(tablet) / 2)
        return TABLET_UNAVAILABLE;
    if (working < wanted) return TABLET_DEGRADED;
    return tablet_is_moving(tablet) || tablet->replica_count > wanted ? TABLET_MOVING : TABLET_OK;
}

static void put_tablets(struct metrics *out, const struct master *master) {
    static const char *const names[TABLET_STATES] = {"ok", "moving", "degraded", "unavailable"};
    size_t counts[TABLET_STATES] = {0};
    uint64_t now_ms = env_now_ms(master->env);
    MAP_EACH (entry, &master->group.catalog.tablets) {
        const struct tablet_record *tablet = entry->value;
        if (!tablet->range->is_dropped) counts[state_of(&master->roster, tablet, now_ms)]++;
    }
    metrics_gauge(out, "puku_tables", "Tables, with those that are soft-deleted.",
                  (double)map_count(&master->group.catalog.tables));
    metrics_begin_gauge(out, "puku_tablets", "Tablets, by what heartbeats say of them.");
    for (size_t i = 0; i < TABLET_STATES; i++)
        metrics_sample(out, LABELS("state", names[i]), (double)counts[i]);
}

enum server_state { SERVER_LIVE, SERVER_DOWN, SERVER_AWAY, SERVER_STATES };

static void count_server(const struct master *master, struct id id, size_t *counts) {
    const struct tserver_entry *heard = roster_find(&master->roster, id);
    if (tserver_is_live(heard, env_now_ms(master->env))) {
        counts[SERVER_LIVE]++;
        return;
    }
    enum server_mode mode = catalog_mode(&master->group.catalog, id);
    if (mode != MODE_DECOMMISSIONED && !(heard && heard->replaced))
        counts[mode == MODE_MAINTENANCE ? SERVER_AWAY : SERVER_DOWN]++;
}

/* One that died before this master started is known only as a member of its tablets. */
static void put_servers(struct metrics *out, const struct master *master) {
    static const char *const names[SERVER_STATES] = {"live", "down", "maintenance"};
    size_t counts[SERVER_STATES] = {0};
    struct map unheard CLEANUP(map_release) = {0};
    MAP_EACH (entry, &master->roster.servers)
        count_server(master, ((const struct tserver_entry *)entry->value)->id, counts);
    MAP_EACH (entry, &master->group.catalog.tablets) {
        const struct tablet_record *tablet = entry->value;
        for (size_t i = 0; i < tablet->replica_count; i++) {
            struct id id = tablet->replicas[i].server;
            if (!roster_find(&master->roster, id) && !map_put(&unheard, id_slice(&id), &unheard))
                count_server(master, id, counts);
        }
    }
    metrics_begin_gauge(out, "puku_tablet_servers",
                        "Those that report, those that do not, and those down for maintenance.");
    for (size_t i = 0; i < SERVER_STATES; i++)
        metrics_sample(out, LABELS("state", names[i]), (double)counts[i]);
}

static void put_consumers(struct metrics *out, const struct master *master) {
    const struct map *tables = &master->group.catalog.tables;
    uint64_t now = hybrid_clock_now(master->server->clock);
    metrics_begin_gauge(out, "puku_consumer_lag_seconds",
                        "How far a named consumer's position is behind the present.");
    MAP_EACH (entry, tables) {
        const struct table *table = entry->value;
        MAP_EACH (each, &table->holds.consumers) {
            const struct consumer *consumer = each->value;
            metrics_sample(out, LABELS("table", table->traits.name, "consumer", consumer->name),
                           (double)consumer_lag_ms(consumer, now) / 1000);
        }
    }
    metrics_begin_gauge(out, "puku_consumer_max_hold_seconds",
                        "The lag at which a table's consumers start to lose changes.");
    MAP_EACH (entry, tables) {
        const struct table *table = entry->value;
        if (map_count(&table->holds.consumers))
            metrics_sample(out, LABELS("table", table->traits.name),
                           (double)catalog_max_hold_ms(&master->group.catalog, table) / 1000);
    }
}

static void handle(void *arg, struct http_call *call) {
    const struct master *master = arg;
    bool leads = catalog_group_leads(&master->group);
    struct metrics out = {0};
    metrics_gauge(&out, "puku_master_leads", "1 on the leading master.", leads);
    if (leads) {
        put_tablets(&out, master);
        put_servers(&out, master);
        put_consumers(&out, master);
    }
    coordinator_put_metrics(master, &out);
    lake_metrics_put(&out, &master->lakes);
    struct memory_use uses[SERVER_MEMORY_USES];
    server_memory_uses(master->server, uses);
    metrics_put_memory(&out, uses, COUNT_OF(uses));
    metrics_reply(&out, master->server, call);
}

static const char *ailment(void *arg, struct env *loop) {
    const struct master *master = arg;
    bool has_failed = loop == master->env && master->group.failed;
    return has_failed ? "it has stopped serving the catalog: restart it" : NULL;
}

void master_metrics_add(struct master *master) {
    http_server_add(master->server->http, "/metrics", RIGHT_MONITOR_ALL, handle, master);
    vitals_add(master->server, (struct vitals){.ailment = ailment, .arg = master});
}
