#include "master/lake/tiering/needs.h"

enum { TRANSIT_MS = 1000 }; /* A heartbeat that is heard sooner may have been on its way. */

static bool lists(const struct report *report, uint64_t generation) {
    for (size_t i = 0; report && i < report->cold.needed_count; i++)
        if (report->cold.needed[i] == generation) return true;
    return false;
}

/* A member that is silent counts by its last word, since it would come back with those files. */
static bool members_may_need(const struct roster *roster, const struct tablet_record *tablet,
                             uint64_t generation) {
    for (size_t i = 0; i < tablet->replica_count; i++) {
        const struct report *report = roster_replica(roster, tablet, i);
        if (!report || report->cold.generation < generation || lists(report, generation) ||
            report->members_index > tablet->members_index)
            return true;
    }
    return roster_leader(roster, tablet) < 0; /* Only a leader tells of further members. */
}

static bool server_reads(const struct tserver_entry *server, const struct pin *pin) {
    VEC_EACH (use, &server->departed)
        if (use->generation == pin->generation && id_equal(use->tablet, pin->tablet)) return true;
    return lists(map_get(&server->reports, id_slice(&pin->tablet)), pin->generation);
}

bool pin_is_needed(const struct roster *roster, const struct tablet_record *tablet,
                   const struct pin *pin, uint64_t now_ms) {
    if (tablet && members_may_need(roster, tablet, pin->generation)) return true;
    MAP_EACH (entry, &roster->servers)
        if (tserver_is_live(entry->value, now_ms) && server_reads(entry->value, pin)) return true;
    return false;
}

bool members_reported_since(const struct roster *roster, const struct tablet_record *tablet,
                            uint64_t since_ms) {
    for (size_t i = 0; tablet && i < tablet->replica_count; i++) {
        const struct tserver_entry *server = roster_find(roster, tablet->replicas[i].server);
        if (!server || server->heard_ms < since_ms + TRANSIT_MS) return false;
    }
    return true;
}
