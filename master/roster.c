#include "master/roster.h"

enum { MAX_SERVERS = 10000, MAX_REPORTS = 1 << 18, MAX_DISKS = 1024, MAX_TEXT = 1024 };

struct tserver_entry *roster_find(const struct roster *roster, struct id server) {
    return map_get(&roster->servers, id_slice(&server));
}

const struct report *roster_report(const struct roster *roster, struct id server,
                                   struct id tablet) {
    const struct tserver_entry *entry = roster_find(roster, server);
    return entry ? map_get(&entry->reports, id_slice(&tablet)) : NULL;
}

const struct report *roster_replica(const struct roster *roster, const struct tablet_record *tablet,
                                    size_t index) {
    const struct report *report = roster_report(roster, tablet->replicas[index].server, tablet->id);
    return report && report->joined == tablet->replicas[index].joined ? report : NULL;
}

const struct report *roster_best_report(const struct roster *roster,
                                        const struct tablet_record *tablet, uint64_t now_ms) {
    const struct report *best = NULL;
    bool best_is_live = false;
    for (size_t i = 0; i < tablet->replica_count; i++) {
        struct id server = tablet->replicas[i].server;
        const struct report *report = roster_replica(roster, tablet, i);
        if (tablet->replicas[i].learner || !report ||
            report->state != PUKU__REPLICA_REPORT__STATE__RUNNING)
            continue;
        bool live = tserver_is_live(roster_find(roster, server), now_ms);
        int order = best ? COMPARE(live, best_is_live) : 1;
        if (order == 0) order = COMPARE(report->term, best->term);
        if (order == 0) order = COMPARE(report->leads, best->leads);
        if (order <= 0) continue;
        best = report;
        best_is_live = live;
    }
    return best;
}

int roster_leader(const struct roster *roster, const struct tablet_record *tablet) {
    int leader = -1;
    uint64_t term = 0;
    for (size_t i = 0; i < tablet->replica_count; i++) {
        const struct report *report = roster_replica(roster, tablet, i);
        if (!report || !report->leads || report->term < term) continue;
        leader = (int)i;
        term = report->term;
    }
    return leader;
}

int roster_last_leader(const struct roster *roster, const struct tablet_record *tablet) {
    int leader = roster_leader(roster, tablet);
    if (leader >= 0) return leader;
    uint64_t term = 0;
    for (size_t i = 0; i < tablet->replica_count; i++) {
        const struct report *report = roster_replica(roster, tablet, i);
        if (!report || report->led_term <= term) continue;
        leader = (int)i;
        term = report->led_term;
    }
    return leader;
}

uint32_t roster_version(const struct roster *roster, const struct tablet_record *tablet) {
    int leader = roster_leader(roster, tablet);
    if (leader < 0) return 0;
    return roster_replica(roster, tablet, (size_t)leader)->version;
}

bool roster_is_current(const struct roster *roster, const struct tablet_record *tablet) {
    int leader = roster_leader(roster, tablet);
    if (leader < 0) return false;
    const struct report *report = roster_replica(roster, tablet, (size_t)leader);
    return tablet->range->is_dropped ? report->sealed
                                     : report->version >= tablet->table->traits.version;
}

bool tserver_has_room(const struct tserver_entry *server) {
    bool has_data_disk = server->disk_count == 0;
    for (size_t i = 0; i < server->disk_count; i++) {
        bool sound = server->disks[i].state == PUKU__DISK_REPORT__STATE__SOUND;
        if (server->disks[i].holds_log && !sound) return false;
        has_data_disk |= sound && !server->disks[i].holds_log;
    }
    return has_data_disk;
}

bool tserver_has_lost_log(const struct tserver_entry *server) {
    for (size_t i = 0; i < server->disk_count; i++)
        if (server->disks[i].holds_log &&
            server->disks[i].state == PUKU__DISK_REPORT__STATE__FAILED)
            return true;
    return false;
}

static void forget_reports(struct tserver_entry *server) {
    MAP_EACH (entry, &server->reports) free(entry->value);
    map_release(&server->reports);
}

void roster_release(struct roster *roster) {
    MAP_EACH (entry, &roster->servers) {
        struct tserver_entry *server = entry->value;
        forget_reports(server);
        VEC_RELEASE(&server->departed);
        arena_release(&server->disks_arena);
        free(server->rack);
        free(server);
    }
    map_release(&roster->servers);
    map_release(&roster->news);
}

static struct error *read_members_index(const Puku__ReplicaReport *pb, uint64_t *index) {
    *index = 0;
    if (pb->members.len == 0) return NULL;
    struct reader in = {.rest = pb_slice(pb->members)};
    struct raft_members members;
    struct error *err = raft_members_decode(&in, &members);
    bool sound =
        !err && !in.rest.size && raft_members_voters(&members) && members.index <= RAFT_MAX_INDEX;
    error_free(err);
    if (!sound) return error_new(ERR_INVALID, "a replica's list of members is malformed");
    *index = members.index;
    return NULL;
}

static struct error *check_heartbeat(const struct roster *roster,
                                     const Puku__HeartbeatRequest *heartbeat, struct id *id,
                                     struct address *address) {
    struct id tablet;
    TRY(id_from_pb(heartbeat->server_id, id));
    TRY(address_parse(slice_of_text(heartbeat->address), 0, address));
    if (heartbeat->rack && heartbeat->rack[0])
        TRY(name_check("rack", slice_of_text(heartbeat->rack)));
    if (heartbeat->n_disks > MAX_DISKS)
        return error_new(ERR_INVALID, "a server has at most %d folders", MAX_DISKS);
    for (size_t i = 0; i < heartbeat->n_replicas; i++) {
        uint64_t index;
        TRY(id_from_pb(heartbeat->replicas[i]->tablet_id, &tablet));
        TRY(read_members_index(heartbeat->replicas[i], &index));
    }
    for (size_t i = 0; i < heartbeat->n_departed; i++)
        TRY(id_from_pb(heartbeat->departed[i]->tablet_id, &tablet));

    const struct tserver_entry *known = roster_find(roster, *id);
    if (!known && map_count(&roster->servers) >= MAX_SERVERS)
        return error_new(ERR_INVALID, "a cluster has at most %d tablet servers", MAX_SERVERS);
    /* It came by a connection that was given up, or by another name of this master. What it says
     * would stand until those replicas next changed, which idle ones never do. */
    if (known && heartbeat->boot_id == known->boot_id && heartbeat->serial < known->serial)
        return error_new(ERR_BUSY, "a later heartbeat has overtaken this one");
    size_t kept = known && !heartbeat->full ? map_count(&known->reports) : 0;
    if (kept + heartbeat->n_replicas > MAX_REPORTS)
        return error_new(ERR_INVALID, "a server holds at most %d replicas", MAX_REPORTS);
    return NULL;
}

/* A report is one piece: itself, the generations that it needs, its members and its texts. */

static size_t text_size(const char *text) {
    return text ? strnlen(text, MAX_TEXT) : 0;
}

static void *append(char **end, const void *bytes, size_t size) {
    void *start = *end;
    copy_bytes(start, bytes, size);
    *end += size;
    return start;
}

static const char *append_text(char **end, const char *text) {
    const char *start = append(end, text, text_size(text));
    *(*end)++ = 0;
    return start;
}

static struct cold_report take_cold(const Puku__ColdReport *pb, const uint64_t *needed,
                                    char **end) {
    return (struct cold_report){.state = pb->state,
                                .generation = pb->generation,
                                .in_use = pb->in_use,
                                .bytes = pb->bytes,
                                .last_change = pb->last_change,
                                .needed = needed,
                                .needed_count = pb->n_needed,
                                .trouble = append_text(end, pb->trouble)};
}

/* Says whether the report is news. */
static bool take_report(struct tserver_entry *server, const Puku__ReplicaReport *pb) {
    static const Puku__ColdReport hot = {.state = PUKU__COLD_REPORT__STATE__HOT};
    const Puku__ColdReport *cold = pb->cold ?: &hot;
    size_t needed_size = cold->n_needed * sizeof *cold->needed;
    struct report *report = xmalloc(sizeof *report + needed_size + pb->members.len +
                                    text_size(pb->failure) + text_size(cold->trouble) + 2);
    char *end = (char *)(report + 1);
    const uint64_t *needed = append(&end, cold->needed, needed_size);
    const void *members = append(&end, pb->members.data, pb->members.len);
    const char *failure = append_text(&end, pb->failure);
    *report = (struct report){.state = pb->state,
                              .leads = pb->leads,
                              .sealed = pb->sealed,
                              .version = pb->version,
                              .joined = pb->joined,
                              .term = pb->term,
                              .rows = pb->rows,
                              .bytes = pb->bytes,
                              .members = slice_of(members, pb->members.len),
                              .failure = failure,
                              .copied_bytes = pb->copied_bytes,
                              .copy_bytes = pb->copy_bytes,
                              .stalled = pb->stalled,
                              .stalled_ms = server->heard_ms,
                              .resigned = pb->resigned,
                              .resigned_ms = server->heard_ms,
                              .cold = take_cold(cold, needed, &end)};
    CHECK(!read_members_index(pb, &report->members_index));
    memcpy(report->tablet.bytes, pb->tablet_id.data, sizeof report->tablet.bytes);
    struct report *old AUTO_FREE = map_put(&server->reports, id_slice(&report->tablet), report);
    if (report->leads)
        report->led_term = report->term;
    else if (old && old->joined == report->joined)
        report->led_term = old->led_term;
    if (old && old->stalled) report->stalled_ms = old->stalled_ms;
    if (old && old->resigned) report->resigned_ms = old->resigned_ms;
    return !old || old->state != report->state || old->leads != report->leads ||
           old->term != report->term || old->version != report->version ||
           old->joined != report->joined || old->members_index != report->members_index ||
           old->stalled != report->stalled || old->sealed != report->sealed ||
           !old->copy_bytes != !report->copy_bytes;
}

static bool take_reports(struct roster *roster, struct tserver_entry *server,
                         const Puku__HeartbeatRequest *heartbeat) {
    for (size_t i = 0; i < heartbeat->n_removed; i++) {
        struct report *gone AUTO_FREE =
            map_remove(&server->reports, pb_slice(heartbeat->removed[i]));
        if (gone) map_put(&roster->news, id_slice(&gone->tablet), roster);
    }
    for (size_t i = 0; i < heartbeat->n_replicas; i++)
        if (take_report(server, heartbeat->replicas[i]) && !roster->upheaval)
            map_put(&roster->news, pb_slice(heartbeat->replicas[i]->tablet_id), roster);
    return map_count(&roster->news) > 0;
}

static void take_disks(struct tserver_entry *server, const Puku__HeartbeatRequest *heartbeat) {
    struct arena *arena = &server->disks_arena;
    arena_release(arena);
    server->disk_count = heartbeat->n_disks;
    server->disks = ARENA_NEW(arena, struct disk_report, server->disk_count);
    for (size_t i = 0; i < server->disk_count; i++) {
        const Puku__DiskReport *pb = heartbeat->disks[i];
        server->disks[i] =
            (struct disk_report){arena_format(arena, "%.*s", MAX_TEXT, pb->path),
                                 arena_format(arena, "%.*s", MAX_TEXT, pb->trouble ?: ""),
                                 pb->state, pb->holds_log, pb->free_bytes};
    }
}

static void take_departed(struct tserver_entry *server, const Puku__HeartbeatRequest *heartbeat) {
    server->departed.count = 0;
    for (size_t i = 0; i < heartbeat->n_departed; i++) {
        struct departed_use use = {.generation = heartbeat->departed[i]->generation};
        memcpy(use.tablet.bytes, heartbeat->departed[i]->tablet_id.data, sizeof use.tablet.bytes);
        VEC_PUSH(&server->departed, use);
    }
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
    if (server) {
        server->born_here &= address_equal(&server->address, &address);
    } else {
        server = NEW(struct tserver_entry, .id = id,
                     .born_here = heartbeat->full && heartbeat->n_replicas == 0);
        map_put(&roster->servers, id_slice(&id), server);
    }
    *out = server;
    bool had_room = tserver_has_room(server);
    *news = heartbeat->full || !tserver_is_live(server, now_ms) ||
            heartbeat->quiescing != server->quiescing;
    if (heartbeat->full || heartbeat->boot_id != server->boot_id) {
        forget_reports(server);
        server->complete = heartbeat->full;
    }
    take_address(roster, server, &address);
    server->boot_id = heartbeat->boot_id;
    server->serial = heartbeat->serial;
    server->heard_ms = now_ms;
    server->quiescing = heartbeat->quiescing;
    take_disks(server, heartbeat);
    take_departed(server, heartbeat);
    free(server->rack);
    server->rack = xstrdup(heartbeat->rack ? heartbeat->rack : "");
    *news |= had_room != tserver_has_room(server);
    roster->upheaval |= *news;
    *news |= take_reports(roster, server, heartbeat);
    return NULL;
}
