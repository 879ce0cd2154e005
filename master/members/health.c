#include "master/members/health.h"

#include "master/state.h"

enum {
    DEFAULT_GRACE_MS = 5 * 60 * 1000,
    DEFAULT_PATIENCE_MS = 60 * 1000,
    DEFAULT_PIN_MS = 60 * 60 * 1000,
    /* A heartbeat that comes this long after a moment tells of no earlier time. */
    FRESH_MS = 2000,
};

struct health health_with(const struct master_options *options) {
    return (struct health){.grace_ms = options->grace_ms ?: DEFAULT_GRACE_MS,
                           .patience_ms = options->patience_ms ?: DEFAULT_PATIENCE_MS,
                           .pin_ms = options->pin_ms ?: DEFAULT_PIN_MS};
}

static bool hears_anyone(const struct master *master, uint64_t now_ms) {
    MAP_EACH (entry, &master->roster.servers)
        if (tserver_is_live(entry->value, now_ms)) return true;
    return false;
}

void health_review(struct master *master, uint64_t now_ms) {
    struct health *health = &master->health;
    bool unbroken = health->reviewed_ms && now_ms - health->reviewed_ms < ROSTER_SILENCE_MS;
    if (!unbroken) health->listening_ms = now_ms;
    bool listens = catalog_group_leads(&master->group) && hears_anyone(master, now_ms);
    health->reviewed_ms = listens ? now_ms : 0;
}

/* Servers */

bool server_is_silent(const struct master *master, struct id server, uint64_t now_ms) {
    return !tserver_is_live(roster_find(&master->roster, server), now_ms) &&
           master->health.reviewed_ms && now_ms >= master->health.listening_ms + ROSTER_SILENCE_MS;
}

bool server_is_replaced(const struct master *master, struct id server, uint64_t now_ms) {
    if (!server_is_silent(master, server, now_ms)) return false;
    const struct address *address = master_address_of(master, server);
    MAP_EACH (entry, &master->roster.servers) {
        const struct tserver_entry *other = entry->value;
        if (other->born_here && !other->replaced && !id_equal(other->id, server) &&
            address_equal(&other->address, address))
            return true;
    }
    return false;
}

static bool is_waited_for(const struct master *master, struct id server, uint64_t since_ms,
                          uint64_t now_ms) {
    return now_ms < since_ms || now_ms - since_ms < master->health.grace_ms ||
           catalog_mode(&master->group.catalog, server) == MODE_MAINTENANCE;
}

bool server_is_lost(const struct master *master, struct id server, uint64_t now_ms) {
    if (!server_is_silent(master, server, now_ms)) return false;
    const struct tserver_entry *heard = roster_find(&master->roster, server);
    return !is_waited_for(master, server, heard ? heard->heard_ms : master->formed_ms, now_ms) ||
           server_is_replaced(master, server, now_ms);
}

bool server_is_open(const struct master *master, struct id server, uint64_t now_ms) {
    const struct tserver_entry *heard = roster_find(&master->roster, server);
    return can_take_orders(heard, now_ms) && tserver_has_room(heard) &&
           catalog_mode(&master->group.catalog, server) == MODE_IN_SERVICE;
}

bool server_is_retired(const struct master *master, struct id server, uint64_t now_ms) {
    const struct catalog *catalog = &master->group.catalog;
    if (catalog_mode(catalog, server) != MODE_DECOMMISSIONED ||
        tserver_is_live(roster_find(&master->roster, server), now_ms))
        return false;
    return !catalog_has_member(catalog, server);
}

/* Replicas */

/* The catalog may have been told by an earlier leader, which heard the server sooner. */
static enum replica_health health_of_unreported(const struct master *master,
                                                const struct replica_record *replica,
                                                const struct tserver_entry *server) {
    bool may_come = replica_can_be_licensed(replica, server->boot_id) && tserver_has_room(server);
    bool fresh = server->heard_ms >= master->health.listening_ms + FRESH_MS;
    return may_come || !fresh ? REPLICA_PENDING : REPLICA_BROKEN;
}

enum replica_health replica_health(const struct master *master, const struct tablet_record *tablet,
                                   size_t index, uint64_t now_ms) {
    const struct replica_record *replica = &tablet->replicas[index];
    const struct tserver_entry *server = roster_find(&master->roster, replica->server);
    if (!can_take_orders(server, now_ms)) {
        if (!server_is_silent(master, replica->server, now_ms)) return REPLICA_PENDING;
        if (server_is_replaced(master, replica->server, now_ms)) return REPLICA_WIPED;
        return server_is_lost(master, replica->server, now_ms) ? REPLICA_LOST : REPLICA_SILENT;
    }
    if (tserver_has_lost_log(server)) return REPLICA_BROKEN;
    const struct report *report = map_get(&server->reports, id_slice(&tablet->id));
    if (!report || report->joined != replica->joined)
        return health_of_unreported(master, replica, server);
    if (report->state == PUKU__REPLICA_REPORT__STATE__FAILED) return REPLICA_BROKEN;
    if (report->stalled && !is_waited_for(master, server->id, report->stalled_ms, now_ms))
        return REPLICA_STALLED;
    bool runs = report->state == PUKU__REPLICA_REPORT__STATE__RUNNING && replica->existed &&
                !report->stalled && !report->copy_bytes;
    return runs ? REPLICA_RUNNING : REPLICA_PENDING;
}
