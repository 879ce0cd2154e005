#include "master/check/lookup.h"

#include <ctype.h>

#include "rpc/inspect.h"
#include "server/level.h"

static const char *keep_text(struct view *view, const char *text) {
    return text && *text ? arena_text(&view->arena, slice_of_text(text)) : "";
}

/* Servers */

static void take_disks(struct view *view, const Puku__InspectReply__Server *pb,
                       struct view_server *server) {
    server->bad_disk_count = 0;
    for (size_t i = 0; i < pb->n_disks; i++) {
        const Puku__DiskReport *disk = pb->disks[i];
        if (disk->state == PUKU__DISK_REPORT__STATE__SOUND) continue;
        if (server->bad_disk_count == 0)
            server->bad_disks = ARENA_NEW(&view->arena, struct view_disk, pb->n_disks);
        server->bad_disks[server->bad_disk_count++] =
            (struct view_disk){keep_text(view, disk->path), keep_text(view, disk->trouble),
                               disk->state == PUKU__DISK_REPORT__STATE__FULL   ? VIEW_DISK_FULL
                               : disk->state == PUKU__DISK_REPORT__STATE__HUNG ? VIEW_DISK_HUNG
                                                                               : VIEW_DISK_FAILED,
                               disk->holds_log};
    }
}

static struct error *server_from_pb(struct view *view, ProtobufCBinaryData pb,
                                    struct view_server **out) {
    struct id id;
    TRY(id_from_pb(pb, &id));
    *out = view_server_of(view, id);
    return NULL;
}

static struct error *take_server(struct view *view, const Puku__InspectReply__Server *pb) {
    struct view_server *server;
    TRY(server_from_pb(view, pb->id, &server));
    if ((unsigned)pb->mode > VIEW_DECOMMISSIONED)
        return error_new(ERR_UNSUPPORTED, "server %s has an unknown mode", pb->address);
    if (strcmp(server->address, pb->address) != 0) {
        server->address = keep_text(view, pb->address);
        server->contact = (struct contact){0};
    }
    if (strcmp(server->rack, pb->rack) != 0) server->rack = keep_text(view, pb->rack);
    server->mode = (enum view_mode)pb->mode;
    server->live = pb->live;
    server->replaced = pb->replaced;
    server->has_room = pb->has_room;
    server->silent_ms = pb->silent_ms;
    server->grace_left_ms = pb->grace_left_ms;
    server->replicas = pb->replicas;
    server->reported = pb->reported;
    server->awaited_by = pb->awaited_by ? keep_text(view, pb->awaited_by) : NULL;
    take_disks(view, pb, server);
    return NULL;
}

static int compare_servers(const void *a, const void *b) {
    const struct view_server *const *x = a, *const *y = b;
    return strverscmp((*x)->address, (*y)->address);
}

/* A server that the master no longer lists holds nothing. */
static struct error *take_servers(struct view *view, const Puku__InspectReply *reply) {
    VEC_EACH (server, &view->servers) (*server)->replicas = (*server)->reported = 0;
    for (size_t i = 0; i < reply->n_servers; i++) TRY(take_server(view, reply->servers[i]));
    if (view->servers.count)
        qsort(view->servers.items, view->servers.count, sizeof(void *), compare_servers);
    return NULL;
}

static void take_levels(struct view *view, const Puku__InspectReply *reply) {
    view->level = reply->has_level ? reply->level : LEVEL_FIRST;
    for (size_t i = 0; i < reply->n_max_levels; i++) {
        uint32_t *level = ARENA_NEW(&view->arena, uint32_t, 1);
        *level = reply->max_levels[i]->level;
        map_put(&view->max_levels, pb_slice(reply->max_levels[i]->server_id), level);
    }
}

/* Tablets */

static struct error *take_replica(struct view *view, const Puku__InspectReply__Replica *pb,
                                  struct view_replica *out) {
    *out = (struct view_replica){.state = VIEW_STARTING,
                                 .learner = pb->learner,
                                 .stalled = pb->stalled,
                                 .failure = keep_text(view, pb->failure),
                                 .rows = pb->rows,
                                 .bytes = pb->bytes,
                                 .cold_bytes = pb->cold_bytes,
                                 .copied_bytes = pb->copied_bytes,
                                 .copy_bytes = pb->copy_bytes};
    if (pb->state == PUKU__INSPECT_REPLY__REPLICA__STATE__RUNNING) out->state = VIEW_RUNNING;
    if (pb->state == PUKU__INSPECT_REPLY__REPLICA__STATE__FAILED) out->state = VIEW_FAILED;
    if (pb->state == PUKU__INSPECT_REPLY__REPLICA__STATE__MISSING) out->state = VIEW_MISSING;
    return server_from_pb(view, pb->server_id, &out->server);
}

static struct error *take_tablet(struct view *view, const Puku__InspectReply__Tablet *pb,
                                 struct view_tablet *out) {
    if (pb->n_replicas > RAFT_MAX_MEMBERS)
        return error_new(ERR_CORRUPT, "the master lists a tablet of %zu replicas", pb->n_replicas);
    *out = (struct view_tablet){.table = view_table_name(view, pb->table),
                                .replication = pb->replication,
                                .version = pb->version,
                                .awaited_version = pb->awaited_version,
                                .is_dropped = pb->is_dropped,
                                .replica_count = pb->n_replicas};
    TRY(id_from_pb(pb->id, &out->id));
    if (pb->has_move_to) {
        TRY(server_from_pb(view, pb->move_from, &out->move_from));
        TRY(server_from_pb(view, pb->move_to, &out->move_to));
    }
    for (size_t i = 0; i < pb->n_replicas; i++) {
        TRY(take_replica(view, pb->replicas[i], &out->replicas[i]));
        if (pb->replicas[i]->leads) out->leader = out->replicas[i].server;
    }
    return NULL;
}

static void take_failing_exports(struct view *view, const Puku__InspectReply *reply) {
    map_release(&view->failing_exports);
    view->failing_exports = (struct map){0};
    for (size_t i = 0; i < reply->n_failing_exports; i++) {
        const Puku__InspectReply__FailingExport *pb = reply->failing_exports[i];
        map_put(&view->failing_exports, slice_of_text(pb->table),
                arena_text(&view->arena, slice_of_text(pb->error)));
    }
}

static void take_troubles(struct view *view, Puku__InspectReply__RangeTrouble *const *troubles,
                          size_t count, struct map *out) {
    map_release(out);
    *out = (struct map){0};
    for (size_t i = 0; i < count; i++)
        map_put(out, slice_of_text(troubles[i]->table),
                arena_text(&view->arena, slice_of_text(troubles[i]->trouble)));
}

static void take_range_troubles(struct view *view, const Puku__InspectReply *reply) {
    take_troubles(view, reply->range_troubles, reply->n_range_troubles, &view->range_troubles);
    take_troubles(view, reply->tier_troubles, reply->n_tier_troubles, &view->tier_troubles);
    take_troubles(view, reply->cold_outages, reply->n_cold_outages, &view->cold_outages);
}

static void take_late_consumers(struct view *view, const Puku__InspectReply *reply) {
    view->late_consumers.count = 0;
    for (size_t i = 0; i < reply->n_late_consumers; i++) {
        const Puku__Consumer *pb = reply->late_consumers[i];
        VEC_PUSH(&view->late_consumers,
                 (struct view_consumer){view_table_name(view, pb->table_name),
                                        arena_text(&view->arena, slice_of_text(pb->name)),
                                        pb->lag_ms, pb->max_hold_ms});
    }
}

static void take_stuck_commits(struct view *view, const Puku__InspectReply *reply) {
    view->stuck_commits.count = 0;
    for (size_t i = 0; i < reply->n_stuck_commits; i++) {
        const Puku__Transaction *pb = reply->stuck_commits[i];
        const char *waits_for = pb->waits_for ?: "a leading master";
        VEC_PUSH(&view->stuck_commits,
                 (struct view_commit){pb->id, pb->has_commit, pb->in_state_ms,
                                      arena_text(&view->arena, slice_of_text(waits_for))});
    }
}

/* Asking */

static struct error *inspect(struct asker asker, const Puku__InspectRequest *request,
                             struct view *view, struct arena *arena, Puku__InspectReply **reply) {
    struct address address;
    struct question question = {.method = &RPC_INSPECT, .request = request};
    if (view->source) {
        TRY(address_parse(slice_of_text(view->source->address), 0, &address));
        question = (struct question){&address, &RPC_INSPECT_LOCALLY, .request = request};
    }
    TRY(asker_ask_one(asker, question, arena, reply));
    take_levels(view, *reply);
    return take_servers(view, *reply);
}

struct error *lookup_servers(struct asker asker, struct view *view) {
    struct arena arena CLEANUP(arena_release) = {0};
    Puku__InspectReply *reply;
    return inspect(asker, &(Puku__InspectRequest)PUKU__INSPECT_REQUEST__INIT, view, &arena, &reply);
}

struct error *lookup_tablets(struct asker asker, struct tablet_filter filter, struct view *view) {
    Puku__InspectRequest request = PUKU__INSPECT_REQUEST__INIT;
    request.limit = (uint32_t)(filter.limit ?: INSPECT_MAX_TABLETS);
    request.n_tables = filter.tables.count;
    request.tables = (char **)filter.tables.items;
    request.id_prefix = (char *)filter.id_prefix;
    if (filter.server) PB_SET(&request, server_id, pb_id(&filter.server->id));
    view->tablets.count = 0;
    for (;;) {
        struct arena arena CLEANUP(arena_release) = {0};
        Puku__InspectReply *reply;
        TRY(inspect(asker, &request, view, &arena, &reply));
        take_failing_exports(view, reply);
        take_range_troubles(view, reply);
        take_late_consumers(view, reply);
        take_stuck_commits(view, reply);
        VEC_RESERVE(&view->tablets, reply->n_tablets);
        for (size_t i = 0; i < reply->n_tablets; i++, view->tablets.count++)
            TRY(take_tablet(view, reply->tablets[i], &view->tablets.items[view->tablets.count]));
        if (!reply->more || reply->n_tablets == 0 || filter.limit) return NULL;
        PB_SET(&request, after, pb_id(&VEC_LAST(&view->tablets).id));
    }
}

/* Both lists are in order of id. An alter that has begun since the first look is not yet late, so
 * the version that was awaited then is kept. A tablet that is gone is left with no replicas. */
static struct error *renew(struct view *view, struct view_tablet **tablets, size_t count,
                           const Puku__InspectReply *reply) {
    for (size_t i = 0, next = 0; i < count; i++) {
        struct view_tablet *tablet = tablets[i];
        uint32_t awaited_version = tablet->awaited_version;
        size_t silences = tablet->silences;
        tablet->replica_count = 0;
        if (next == reply->n_tablets ||
            !slice_equal(pb_slice(reply->tablets[next]->id), id_slice(&tablet->id)))
            continue;
        TRY(take_tablet(view, reply->tablets[next++], tablet));
        tablet->awaited_version = MIN(tablet->awaited_version, awaited_version);
        tablet->silences = silences;
        tablet->in_doubt = true;
    }
    return NULL;
}

struct error *lookup_again(struct asker asker, struct view *view) {
    size_t next = 0;
    do {
        struct arena arena CLEANUP(arena_release) = {0};
        struct view_tablet **page = ARENA_NEW(&arena, struct view_tablet *, INSPECT_MAX_TABLETS);
        Puku__InspectRequest request = PUKU__INSPECT_REQUEST__INIT;
        request.tablet_ids = ARENA_NEW(&arena, ProtobufCBinaryData, INSPECT_MAX_TABLETS);
        for (; next < view->tablets.count && request.limit < INSPECT_MAX_TABLETS; next++) {
            if (!view->tablets.items[next].in_doubt) continue;
            page[request.limit++] = &view->tablets.items[next];
            request.tablet_ids[request.n_tablet_ids++] = pb_id(&view->tablets.items[next].id);
        }
        Puku__InspectReply *reply;
        TRY(inspect(asker, &request, view, &arena, &reply));
        TRY(renew(view, page, request.limit, reply));
    } while (next < view->tablets.count);

    size_t kept = 0;
    VEC_EACH (tablet, &view->tablets)
        if (tablet->replica_count) view->tablets.items[kept++] = *tablet;
    view->tablets.count = kept;
    return NULL;
}

/* Names */

struct error *lookup_tablet(struct asker asker, const char *name, struct view *view) {
    char *prefix AUTO_FREE = xstrdup(name);
    for (char *digit = prefix; *digit; digit++) *digit = (char)tolower((unsigned char)*digit);
    TRY(lookup_tablets(asker, (struct tablet_filter){.id_prefix = prefix, .limit = 2}, view));
    if (view->tablets.count == 1) return NULL;
    if (view->tablets.count == 0)
        return error_new(ERR_NOT_FOUND,
                         "no tablet's id starts with %s; puku table tablets lists them", prefix);
    return error_new(ERR_INVALID, "the ids of several tablets start with %s, such as %s and %s",
                     prefix, id_format(view->tablets.items[0].id).text,
                     id_format(view->tablets.items[1].id).text);
}
