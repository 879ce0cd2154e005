#include "master/balance/standings.h"

#include "master/state.h"

struct history {
    struct standing standing;
    uint64_t boot_id, booted_ms, changed_ms;
    bool opened; /* It has finished opening its replicas since it booted. */
};

static bool is_opening(const struct tserver_entry *server) {
    MAP_EACH (entry, &server->reports) {
        const struct report *report = entry->value;
        if (report->state == PUKU__REPLICA_REPORT__STATE__STARTING && !report->copy_bytes)
            return true;
    }
    return !server->complete;
}

static const char *why_unfit(const struct master *master, const struct tserver_entry *server,
                             bool opened, uint64_t now_ms) {
    enum server_mode mode = catalog_mode(&master->group.catalog, server->id);
    if (mode == MODE_MAINTENANCE) return "is in maintenance";
    if (mode == MODE_DECOMMISSIONED) return "is decommissioned";
    if (!can_take_orders(server, now_ms)) return "is down";
    if (server->quiescing) return "is quiescing";
    if (!tserver_has_room(server)) return "has disks that are full, hung or failed";
    return opened ? NULL : "is still opening its replicas";
}

static bool review_server(struct master *master, const struct tserver_entry *server,
                          uint64_t now_ms) {
    struct map *standings = &master->balancer.standings;
    struct history *history = map_get(standings, id_slice(&server->id));
    bool booted = !history || history->boot_id != server->boot_id;
    if (!history) {
        history = xmalloc(sizeof *history);
        map_put(standings, id_slice(&server->id), history);
    }
    if (booted) *history = (struct history){.boot_id = server->boot_id, .booted_ms = now_ms};
    history->opened = history->opened || now_ms - history->booted_ms > master->health.grace_ms ||
                      !is_opening(server);

    struct standing was = history->standing, *is = &history->standing;
    is->unfit = why_unfit(master, server, history->opened, now_ms);
    if (booted || !is->unfit != !was.unfit) history->changed_ms = now_ms;
    /* One that is opening will soon be back, however long it has been gone. */
    is->in_doubt = now_ms - history->changed_ms < master->balancer.calm_ms ||
                   (!history->opened && tserver_is_live(server, now_ms));
    return booted || is->unfit != was.unfit || is->in_doubt != was.in_doubt;
}

bool standings_review(struct master *master, uint64_t now_ms) {
    bool changed = false;
    MAP_EACH (entry, &master->roster.servers)
        changed |= review_server(master, entry->value, now_ms);
    return changed;
}

struct standing standing_of(const struct master *master, struct id server) {
    const struct history *history = map_get(&master->balancer.standings, id_slice(&server));
    return history ? history->standing : (struct standing){"is down", false};
}

void standings_forget(struct master *master) {
    MAP_EACH (entry, &master->balancer.standings) free(entry->value);
    map_release(&master->balancer.standings);
}
