#include "master/check/view.h"

#include <strings.h>

#include "base/address.h"
#include "model/text/chars.h"

enum { USUAL_PORT = 7050 };

void view_release(struct view *view) {
    VEC_RELEASE(&view->masters);
    VEC_RELEASE(&view->servers);
    VEC_RELEASE(&view->tablets);
    VEC_RELEASE(&view->late_consumers);
    VEC_RELEASE(&view->stuck_commits);
    map_release(&view->servers_by_id);
    map_release(&view->tables);
    map_release(&view->failing_exports);
    map_release(&view->range_troubles);
    map_release(&view->tier_troubles);
    map_release(&view->cold_outages);
    map_release(&view->max_levels);
    arena_release(&view->arena);
    *view = (struct view){0};
}

struct view_server *view_server_of(struct view *view, struct id id) {
    struct view_server *server = map_get(&view->servers_by_id, id_slice(&id));
    if (server) return server;
    server = ARENA_NEW(&view->arena, struct view_server, 1);
    *server = (struct view_server){.id = id, .address = "", .rack = ""};
    map_put(&view->servers_by_id, id_slice(&id), server);
    VEC_PUSH(&view->servers, server);
    return server;
}

const char *view_table_name(struct view *view, const char *name) {
    char *kept = map_get(&view->tables, slice_of_text(name));
    if (kept) return kept;
    kept = arena_text(&view->arena, slice_of_text(name));
    map_put(&view->tables, slice_of_text(name), kept);
    return kept;
}

/* Servers */

/* Leaves *out NULL if there is none. */
static struct error *find_at(const struct view *view, const char *name, struct view_server **out) {
    struct address address;
    struct error *malformed AUTO_FREE = address_parse(slice_of_text(name), USUAL_PORT, &address);
    *out = NULL;
    VEC_EACH (server, &view->servers) {
        if (malformed || strcmp((*server)->address, address_format(&address).text) != 0) continue;
        if (*out)
            return error_new(ERR_INVALID,
                             "both %s and %s have had the address %s; name one by its id",
                             id_format((*out)->id).text, id_format((*server)->id).text, name);
        *out = *server;
    }
    return NULL;
}

struct error *view_find_server(const struct view *view, const char *name,
                               struct view_server **out) {
    TRY(find_at(view, name, out));
    if (*out) return NULL;
    size_t size = strlen(name), matches = 0;
    VEC_EACH (server, &view->servers) {
        if (size == 0 || strncasecmp(id_format((*server)->id).text, name, size) != 0) continue;
        *out = *server;
        matches++;
    }
    if (matches == 1) return NULL;
    struct slice typed = slice_of_text(name);
    if (matches)
        return error_new(ERR_INVALID, "the ids of %zu tablet servers start with %s", matches,
                         excerpt(typed).text);
    return error_new(ERR_NOT_FOUND,
                     "no tablet server has the address or id %s; puku cluster status lists them",
                     excerpt(typed).text);
}

const char *server_name(const struct view_server *server, struct arena *arena) {
    return server->replaced ? arena_format(arena, "%s", id_format(server->id).text)
                            : server->address;
}

const char *mode_name(enum view_mode mode) {
    static const char *const names[] = {"in-service", "maintenance", "decommissioned"};
    return names[mode];
}

const char *disk_state_name(enum view_disk_state state) {
    static const char *const names[] = {"full", "hung", "failed"};
    return names[state];
}

/* Tablets */

const struct view_replica *tablet_replica_on(const struct view_tablet *tablet,
                                             const struct view_server *server) {
    for (size_t i = 0; i < tablet->replica_count; i++)
        if (tablet->replicas[i].server == server) return &tablet->replicas[i];
    return NULL;
}

size_t tablet_voter_count(const struct view_tablet *tablet) {
    size_t count = 0;
    for (size_t i = 0; i < tablet->replica_count; i++) count += !tablet->replicas[i].learner;
    return count;
}

size_t tablet_working_count(const struct view_tablet *tablet) {
    size_t count = 0;
    for (size_t i = 0; i < tablet->replica_count; i++)
        count += replica_counts(&tablet->replicas[i]);
    return count;
}

size_t tablet_majority(const struct view_tablet *tablet) {
    return tablet_voter_count(tablet) / 2 + 1;
}

bool tablet_is_led(const struct view_tablet *tablet) {
    return tablet->leader && server_is_up(tablet->leader) && !tablet->refusal;
}

bool tablet_is_summed(const struct view_tablet *tablet) {
    for (size_t i = 0; i < tablet->replica_count; i++)
        if (tablet->replicas[i].summed) return true;
    return false;
}

bool tablet_may_be_in_flux(const struct view_tablet *tablet) {
    size_t possible = 0, waking = 0;
    for (size_t i = 0; i < tablet->replica_count; i++) {
        const struct view_replica *replica = &tablet->replicas[i];
        if (replica->learner || !replica->server->contact.answers || replica->state == VIEW_MISSING)
            continue;
        possible++;
        waking += !replica_counts(replica) && !replica->copy_bytes && replica->state != VIEW_FAILED;
    }
    if (!tablet->confirmed) return possible >= tablet_majority(tablet);
    return tablet->version < tablet->awaited_version ||
           (waking && tablet_working_count(tablet) < tablet->replication);
}

const struct view_server *tablet_spare_server(const struct view *view,
                                              const struct view_tablet *tablet) {
    const struct view_server *emptiest = NULL;
    VEC_EACH (server, &view->servers)
        if (server_takes_replicas(*server) && !tablet_replica_on(tablet, *server) &&
            (!emptiest || (*server)->replicas < emptiest->replicas))
            emptiest = *server;
    return emptiest;
}

bool tablet_depends_on(const struct view_tablet *tablet, const struct view_server *server) {
    const struct view_replica *own = tablet_replica_on(tablet, server);
    if (!own || !replica_counts(own)) return false;
    size_t others = 0;
    for (const struct view_replica *each = tablet->replicas;
         each < tablet->replicas + tablet->replica_count; each++)
        others += each != own && replica_counts(each) && !each->stalled &&
                  each->server->mode != VIEW_MAINTENANCE;
    return others < tablet_majority(tablet) &&
           tablet_working_count(tablet) >= tablet_majority(tablet);
}

const char *tablet_state_name(const struct view_tablet *tablet) {
    size_t working = tablet_working_count(tablet);
    if (!tablet_is_led(tablet) || working == 0) return "unavailable";
    if (working < tablet->replication) return "degraded";
    return tablet->move_to || tablet->replica_count > tablet->replication ? "moving" : "ok";
}
