#include "master/roster.h"

enum { MAX_SERVERS = 10000, MAX_REPORTS = 1 << 18 };

struct tserver_entry *roster_find(const struct roster *roster, struct id server) {
    return map_get(&roster->servers, id_slice(&server));
}

const struct report *roster_report(const struct roster *roster, struct id server,
                                   struct id tablet) {
    const struct tserver_entry *entry = roster_find(roster, server);
    return entry ? map_get(&entry->reports, id_slice(&tablet)) : NULL;
}

int roster_leader(const struct roster *roster, const struct tablet_record *tablet) {
    int leader = -1;
    uint64_t term = 0;
    for (size_t i = 0; i < tablet->replica_count; i++) {
        const struct report *report = roster_report(roster, tablet->replicas[i].server, tablet->id);
        if (!report || report->term < term) continue;
        if (report->term > term) leader = -1;
        if (report->leads) leader = (int)i;
        term = report->term;
    }
    return leader;
}

uint32_t roster_version(const struct roster *roster, const struct tablet_record *tablet) {
    int leader = roster_leader(roster, tablet);
    if (leader < 0) return 0;
    return roster_report(roster, tablet->replicas[leader].server, tablet->id)->version;
}

static void forget_reports(struct tserver_entry *server) {
    MAP_EACH (entry, &server->reports) free(entry->value);
    map_release(&server->reports);
}

static struct error *check_heartbeat(const struct roster *roster,
                                     const Puku__HeartbeatRequest *heartbeat, struct id *id,
                                     struct address *address) {
    struct id tablet;
    TRY(id_from_pb(heartbeat->server_id, id));
    TRY(address_parse(slice_of_text(heartbeat->address), 0, address));
    if (heartbeat->rack && heartbeat->rack[0])
        TRY(name_check("rack", slice_of_text(heartbeat->rack)));
    for (size_t i = 0; i < heartbeat->n_replicas; i++)
        TRY(id_from_pb(heartbeat->replicas[i]->tablet_id, &tablet));

    const struct tserver_entry *known = roster_find(roster, *id);
    if (!known && map_count(&roster->servers) >= MAX_SERVERS)
        return error_new(ERR_INVALID, "a cluster has at most %d tablet servers", MAX_SERVERS);
    size_t kept = known && !heartbeat->full ? map_count(&known->reports) : 0;
    if (kept + heartbeat->n_replicas > MAX_REPORTS)
        return error_new(ERR_INVALID, "a server holds at most %d replicas", MAX_REPORTS);
    return NULL;
}

/* Says whether the report is news. */
static bool take_report(struct tserver_entry *server, const Puku__ReplicaReport *pb) {
    struct report *report =
        NEW(struct report, .state = pb->state, .leads = pb->leads, .version = pb->version,
            .term = pb->term, .rows = pb->rows, .bytes = pb->bytes);
    memcpy(report->tablet.bytes, pb->tablet_id.data, sizeof report->tablet.bytes);
    struct report *old AUTO_FREE = map_put(&server->reports, id_slice(&report->tablet), report);
    return !old || old->state != report->state || old->leads != report->leads ||
           old->term != report->term || old->version != report->version;
}

static void take_address(struct roster *roster, struct tserver_entry *server,
                         const struct address *address) {
    if (!server->replaced && address_equal(&server->address, address)) return;
    MAP_EACH (entry, &roster->servers) {
        struct tserver_entry *other = entry->value;
        other->replaced |= address_equal(&other->address, address);
    }
    server->address = *address;
    server->replaced = false;
}

struct error *roster_hear(struct roster *roster, const Puku__HeartbeatRequest *heartbeat,
                          uint64_t now_ms, struct tserver_entry **out, bool *news) {
    struct id id;
    struct address address;
    TRY(check_heartbeat(roster, heartbeat, &id, &address));
    struct tserver_entry *server = roster_find(roster, id);
    if (!server) {
        server = NEW(struct tserver_entry, .id = id);
        map_put(&roster->servers, id_slice(&id), server);
    }
    *out = server;
    *news = heartbeat->full || heartbeat->n_removed || !tserver_is_live(server, now_ms);
    if (heartbeat->full || heartbeat->boot_id != server->boot_id) {
        forget_reports(server);
        server->complete = heartbeat->full;
    }
    take_address(roster, server, &address);
    server->boot_id = heartbeat->boot_id;
    server->heard_ms = now_ms;
    free(server->rack);
    server->rack = xstrdup(heartbeat->rack ? heartbeat->rack : "");
    for (size_t i = 0; i < heartbeat->n_removed; i++)
        free(map_remove(&server->reports, pb_slice(heartbeat->removed[i])));
    for (size_t i = 0; i < heartbeat->n_replicas; i++)
        *news |= take_report(server, heartbeat->replicas[i]);
    return NULL;
}
