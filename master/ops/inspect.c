/* Inspect and InspectLocally: the catalog and the roster side by side, a page at a time. They give
 * facts, and leave the conclusions to the command that asks. */
#include "rpc/inspect.h"

#include "master/lake/keeper.h"
#include "master/lake/wish.h"
#include "master/ops/consumers.h"
#include "master/ops/transactions.h"

typedef VEC(const struct tablet_record *) tablet_list;

/* The reply goes before the catalog or the roster can change, so it borrows from both. */

static void describe_master(const struct request *request, Puku__InspectReply *out) {
    const struct master *master = request->master;
    const struct catalog_group *group = &master->group;
    out->server_id = pb_id(&master->server->id);
    out->wall_us = env_wall_us(master->env);
    if (catalog_group_is_formed(group)) PB_SET(out, cluster_id, pb_id(&group->founding.cluster_id));
    if (!group->raft) return;
    struct raft_status status = raft_group_status(group->raft);
    PB_SET(out, running, true);
    if (!id_is_zero(status.leader))
        PB_SET(out, leader_id, pb_bytes(arena_copy(request->arena, id_slice(&status.leader))));
    struct raft_members masters = census_masters(master);
    out->n_masters = masters.count;
    out->masters = pb_new_list(request->arena, &puku__member__descriptor, out->n_masters);
    for (size_t i = 0; i < out->n_masters; i++) {
        const struct raft_member *member = &masters.items[i];
        out->masters[i]->id = pb_bytes(arena_copy(request->arena, id_slice(&member->server)));
        out->masters[i]->address =
            arena_format(request->arena, "%s", address_format(&member->address).text);
        PB_SET(out->masters[i], learner, !member->voter);
    }
}

/* Servers */

static void describe_disks(const struct tserver_entry *heard, Puku__InspectReply__Server *pb,
                           struct arena *arena) {
    pb->n_disks = heard->disk_count;
    pb->disks = pb_new_list(arena, &puku__disk_report__descriptor, pb->n_disks);
    for (size_t i = 0; i < pb->n_disks; i++) {
        const struct disk_report *disk = &heard->disks[i];
        pb->disks[i]->path = (char *)disk->path;
        pb->disks[i]->state = disk->state;
        pb->disks[i]->trouble = (char *)disk->trouble;
        PB_SET(pb->disks[i], holds_log, disk->holds_log);
    }
}

static Puku__InspectReply__Server *server_entry(struct request *request, struct map *listed,
                                                const struct id *id) {
    Puku__InspectReply__Server *pb = map_get(listed, id_slice(id));
    if (pb) return pb;
    const struct master *master = request->master;
    const struct tserver_entry *heard = roster_find(&master->roster, *id);
    uint64_t now_ms = env_now_ms(master->env), grace_ms = master->health.grace_ms;
    pb = pb_new(request->arena, &puku__inspect_reply__server__descriptor);
    map_put(listed, id_slice(id), pb);
    pb->id = pb_id(id);
    pb->address =
        arena_format(request->arena, "%s", address_format(master_address_of(master, *id)).text);
    pb->rack = heard ? heard->rack : "";
    pb->mode = (Puku__ServerMode)catalog_mode(&master->group.catalog, *id);
    pb->live = tserver_is_live(heard, now_ms);
    pb->silent_ms = now_ms - (heard ? heard->heard_ms : master->formed_ms);
    if (!server_is_lost(master, *id, now_ms))
        pb->grace_left_ms = grace_ms - MIN(pb->silent_ms, grace_ms);
    if (!heard) return pb;
    pb->has_room = tserver_has_room(heard);
    pb->reported = (uint32_t)map_count(&heard->reports);
    describe_disks(heard, pb, request->arena);
    return pb;
}

static bool is_taken_by_another(const struct master *master, const struct map_entry *entry) {
    struct id id;
    memcpy(id.bytes, entry->key.data, sizeof id.bytes);
    const struct tserver_entry *heard = roster_find(&master->roster, id);
    if (heard) return heard->replaced;
    MAP_EACH (each, &master->roster.servers) {
        const struct tserver_entry *other = each->value;
        if (address_equal(&other->address, master_address_of(master, id))) return true;
    }
    return false;
}

/* A dropped tablet could take writes for as long as most of its servers are not heard. */
static void note_awaited(struct request *request, struct map *listed, const struct table *table,
                         const struct leaving_tablet *tablet) {
    Puku__InspectReply__Server *silent[RAFT_MAX_MEMBERS];
    size_t count = 0;
    for (size_t i = 0; i < tablet->server_count; i++) {
        silent[count] = server_entry(request, listed, &tablet->servers[i]);
        count += !silent[count]->live && silent[count]->mode != PUKU__SERVER_MODE__DECOMMISSIONED;
    }
    for (size_t i = 0; count > tablet->replica_count / 2 && i < count; i++)
        silent[i]->awaited_by = (char *)table->traits.name;
}

/* One whose address another has taken matters only while a tablet counts on it. */
static void list_servers(struct request *request, Puku__InspectReply *out) {
    const struct master *master = request->master;
    struct map listed CLEANUP(map_release) = {0};
    MAP_EACH (entry, &master->roster.servers)
        server_entry(request, &listed, &((const struct tserver_entry *)entry->value)->id);
    MAP_EACH (entry, &master->group.catalog.tablets) {
        const struct tablet_record *tablet = entry->value;
        for (size_t i = 0; i < tablet->replica_count; i++)
            server_entry(request, &listed, &tablet->replicas[i].server)->replicas++;
        if (!tablet->range->is_dropped || tablet->range->ended) continue;
        struct leaving_tablet *unsealed = ARENA_NEW(request->arena, struct leaving_tablet, 1);
        *unsealed = tablet_as_leaving(tablet);
        note_awaited(request, &listed, tablet->table, unsealed);
    }
    MAP_EACH (entry, &master->group.catalog.tables) {
        const struct table *table = entry->value;
        VEC_EACH (tablet, &table->leaving) note_awaited(request, &listed, table, tablet);
    }
    out->servers = ARENA_NEW(request->arena, Puku__InspectReply__Server *, map_count(&listed));
    MAP_EACH (entry, &listed) {
        Puku__InspectReply__Server *pb = entry->value;
        pb->replaced = is_taken_by_another(master, entry);
        if (!pb->replaced || pb->replicas || pb->awaited_by) out->servers[out->n_servers++] = pb;
    }
}

static void add_max_level(struct request *request, struct id server, struct claim claim) {
    Puku__InspectReply *out = request->out;
    Puku__InspectReply__MaxLevel *pb = out->max_levels[out->n_max_levels++];
    pb->server_id = pb_bytes(arena_copy(request->arena, id_slice(&server)));
    pb->level = claim.range.newest;
}

static void list_levels(struct request *request, Puku__InspectReply *out) {
    const struct master *master = request->master;
    PB_SET(out, level, server_level(master->server));
    out->max_levels =
        pb_new_list(request->arena, &puku__inspect_reply__max_level__descriptor,
                    1 + master->census.seen.count + map_count(&master->roster.servers));
    add_max_level(request, master->server->id, claim_of(master->server));
    VEC_EACH (sighting, &master->census.seen)
        if (!sighting->trouble) add_max_level(request, sighting->server, sighting->claim);
    MAP_EACH (entry, &master->roster.servers) {
        const struct tserver_entry *server = entry->value;
        add_max_level(request, server->id, server->claim);
    }
}

/* Tablets */

static void describe_replica(const struct roster *roster, const struct tablet_record *tablet,
                             size_t index, Puku__InspectReply__Replica *pb) {
    const struct replica_record *replica = &tablet->replicas[index];
    const struct report *report = roster_replica(roster, tablet, index);
    const struct tserver_entry *server = roster_find(roster, replica->server);
    pb->server_id = pb_id(&replica->server);
    pb->state = PUKU__INSPECT_REPLY__REPLICA__STATE__STARTING;
    if (replica->learner) PB_SET(pb, learner, true);
    if (!report) {
        if (replica->existed && server && server->complete)
            pb->state = PUKU__INSPECT_REPLY__REPLICA__STATE__MISSING;
        return;
    }
    if (report->state == PUKU__REPLICA_REPORT__STATE__RUNNING && !report->copy_bytes)
        pb->state = PUKU__INSPECT_REPLY__REPLICA__STATE__RUNNING;
    if (report->state == PUKU__REPLICA_REPORT__STATE__FAILED) {
        pb->state = PUKU__INSPECT_REPLY__REPLICA__STATE__FAILED;
        pb->failure = (char *)report->failure;
    }
    PB_SET(pb, stalled, report->stalled);
    PB_SET(pb, rows, report->rows);
    PB_SET(pb, bytes, report->bytes);
    if (report->cold.bytes) PB_SET(pb, cold_bytes, report->cold.bytes);
    PB_SET(pb, copied_bytes, report->copied_bytes);
    PB_SET(pb, copy_bytes, report->copy_bytes);
}

static void describe_tablet(const struct request *request, const struct tablet_record *tablet,
                            Puku__InspectReply__Tablet *pb) {
    const struct roster *roster = &request->master->roster;
    const struct traits *traits = &tablet->table->traits;
    pb->id = pb_id(&tablet->id);
    pb->table = (char *)traits->name;
    pb->replication = traits->replication;
    pb->version = roster_version(roster, tablet);
    if (tablet->range->is_dropped)
        PB_SET(pb, is_dropped, true);
    else if (tablet->range->settled_version != traits->version)
        PB_SET(pb, awaited_version, traits->version);
    if (tablet_is_moving(tablet)) {
        PB_SET(pb, move_from, pb_id(&tablet->move.from));
        PB_SET(pb, move_to, pb_id(&tablet->move.to));
    }
    pb->n_replicas = tablet->replica_count;
    pb->replicas =
        pb_new_list(request->arena, &puku__inspect_reply__replica__descriptor, pb->n_replicas);
    for (size_t i = 0; i < pb->n_replicas; i++)
        describe_replica(roster, tablet, i, pb->replicas[i]);
    int leader = roster_leader(roster, tablet);
    if (leader >= 0) PB_SET(pb->replicas[leader], leads, true);
}

struct filter {
    const Puku__InspectRequest *in;
    struct map tables, tablets; /* Sets of ids. */
    struct id server;
};

static void filter_release(struct filter *filter) {
    map_release(&filter->tables);
    map_release(&filter->tablets);
}

static struct error *filter_read(const struct request *request, struct filter *filter) {
    const Puku__InspectRequest *in = filter->in = request->in;
    if (MAX(in->limit, MAX(in->n_tablet_ids, in->n_tables)) > INSPECT_MAX_TABLETS)
        return error_new(ERR_INVALID, "ask for at most %d tablets or tables at once",
                         INSPECT_MAX_TABLETS);
    if (in->has_server_id) TRY(id_from_pb(in->server_id, &filter->server));
    for (size_t i = 0; i < in->n_tablet_ids; i++)
        map_put(&filter->tablets, pb_slice(in->tablet_ids[i]), filter);
    for (size_t i = 0; i < in->n_tables; i++) {
        Kudu__TableRef ref = KUDU__TABLE_REF__INIT;
        const struct table *table;
        PB_SET(&ref, name, pb_text(in->tables[i]));
        TRY(request_find_table(request, &ref, &table));
        map_put(&filter->tables, id_slice(&table->id), filter);
    }
    return NULL;
}

static bool filter_passes(const struct filter *filter, const struct tablet_record *tablet) {
    const Puku__InspectRequest *in = filter->in;
    return slice_compare(id_slice(&tablet->id), pb_slice(in->after)) > 0 &&
           (!in->n_tables || map_get(&filter->tables, id_slice(&tablet->table->id))) &&
           (!in->n_tablet_ids || map_get(&filter->tablets, id_slice(&tablet->id))) &&
           (!in->has_server_id || tablet_index_of(tablet, filter->server) >= 0) &&
           (!in->id_prefix ||
            strncmp(id_format(tablet->id).text, in->id_prefix, strlen(in->id_prefix)) == 0);
}

static int compare_tablets(const void *a, const void *b) {
    const struct tablet_record *const *x = a, *const *y = b;
    return slice_compare(id_slice(&(*x)->id), id_slice(&(*y)->id));
}

static void list_tablets(struct request *request, const struct filter *filter,
                         Puku__InspectReply *out) {
    tablet_list found = {0};
    MAP_EACH (entry, &request->master->group.catalog.tablets)
        if (filter_passes(filter, entry->value)) VEC_PUSH(&found, entry->value);
    if (found.count) qsort(found.items, found.count, VEC_ITEM_SIZE(&found), compare_tablets);
    out->n_tablets = MIN(found.count, filter->in->limit);
    out->tablets =
        pb_new_list(request->arena, &puku__inspect_reply__tablet__descriptor, out->n_tablets);
    for (size_t i = 0; i < out->n_tablets; i++)
        describe_tablet(request, found.items[i], out->tablets[i]);
    PB_SET(out, more, found.count > out->n_tablets);
    VEC_RELEASE(&found);
}

static void list_failing_exports(struct request *request, const struct filter *filter,
                                 Puku__InspectReply *out) {
    const struct map *keepers = &request->master->lakes.keepers;
    out->failing_exports = pb_new_list(
        request->arena, &puku__inspect_reply__failing_export__descriptor, map_count(keepers));
    MAP_EACH (entry, keepers) {
        const struct table *table = keeper_table(entry->value);
        const struct error *err = keeper_error(entry->value);
        if (!table || !err ||
            (filter->in->n_tables && !map_get(&filter->tables, id_slice(&table->id))))
            continue;
        Puku__InspectReply__FailingExport *pb = out->failing_exports[out->n_failing_exports++];
        pb->table = (char *)table->traits.name;
        pb->error = (char *)err->text;
    }
}

static void list_exports(struct request *request, Puku__InspectReply *out) {
    const struct map *keepers = &request->master->lakes.keepers;
    out->exports =
        pb_new_list(request->arena, &puku__inspect_reply__export__descriptor, map_count(keepers));
    MAP_EACH (entry, keepers) {
        const struct table *table = keeper_table(entry->value);
        if (!table || !keeper_record(entry->value)) continue;
        Puku__InspectReply__Export *pb = out->exports[out->n_exports++];
        pb->table = (char *)table->traits.name;
        pb->status = pb_new(request->arena, &puku__lake_reply__descriptor);
        keeper_describe(entry->value, request->arena, pb->status);
    }
}

static void list_late_consumers(struct request *request, const struct filter *filter,
                                Puku__InspectReply *out) {
    const struct map *tables = &request->master->group.catalog.tables;
    uint64_t now = hybrid_clock_now(request->master->server->clock);
    size_t most = 0;
    MAP_EACH (entry, tables)
        most += map_count(&((const struct table *)entry->value)->holds.consumers);
    out->late_consumers = ARENA_NEW(request->arena, Puku__Consumer *, most);
    MAP_EACH (entry, tables) {
        const struct table *table = entry->value;
        if (filter->in->n_tables && !map_get(&filter->tables, entry->key)) continue;
        MAP_EACH (each, &table->holds.consumers) {
            Puku__Consumer *pb = consumer_to_pb(request, table, each->value, now);
            if (pb->lag_ms >= pb->max_hold_ms - pb->max_hold_ms / 4)
                out->late_consumers[out->n_late_consumers++] = pb;
        }
    }
}

static void list_stuck_commits(struct request *request, const struct filter *filter,
                               Puku__InspectReply *out) {
    enum { STUCK_US = 30 * 1000 * 1000, MOST = 100 };
    const struct master *master = request->master;
    const struct catalog *catalog = &master->group.catalog;
    uint64_t now = hybrid_clock_now(master->server->clock);
    out->stuck_commits = ARENA_NEW(request->arena, Puku__Transaction *, MOST);
    LIST_EACH (record, &catalog->docket.unfinished, struct transaction_record, link) {
        if (record->state != DOCKET_COMMITTING && record->state != DOCKET_FINISHING) continue;
        if (record->since + timestamp_from_us(STUCK_US) > now) continue;
        bool matters = filter->in->n_tables == 0;
        MAP_EACH (entry, &record->participants) {
            const struct tablet_record *tablet = map_get(&catalog->tablets, entry->key);
            matters |= tablet && map_get(&filter->tables, id_slice(&tablet->table->id));
        }
        if (!matters || out->n_stuck_commits == MOST) continue;
        Puku__Transaction *pb = transaction_to_pb(master, record, request->arena);
        pb->waits_for = coordinator_explain(master, record->id, request->arena);
        out->stuck_commits[out->n_stuck_commits++] = pb;
    }
}

/* Lets a trouble of NULL through. */
static void add_trouble(struct request *request, const struct table *table, const char *trouble,
                        Puku__InspectReply__RangeTrouble **list, size_t *count) {
    if (!trouble) return;
    Puku__InspectReply__RangeTrouble *pb = list[(*count)++] =
        pb_new(request->arena, &puku__inspect_reply__range_trouble__descriptor);
    pb->table = (char *)table->traits.name;
    pb->trouble = (char *)trouble;
}

static void list_tier_troubles(struct request *request, const struct filter *filter,
                               Puku__InspectReply *out) {
    const struct map *keepers = &request->master->lakes.keepers;
    struct arena *arena = request->arena;
    out->tier_troubles = ARENA_NEW(arena, Puku__InspectReply__RangeTrouble *, map_count(keepers));
    out->cold_outages = ARENA_NEW(arena, Puku__InspectReply__RangeTrouble *, map_count(keepers));
    MAP_EACH (entry, keepers) {
        const struct keeper *keeper = entry->value;
        const struct table *table = keeper_table(keeper);
        if (!table || (filter->in->n_tables && !map_get(&filter->tables, id_slice(&table->id))))
            continue;
        add_trouble(request, table, keeper->tiering.stuck, out->tier_troubles,
                    &out->n_tier_troubles);
        add_trouble(request, table, tiering_outage(keeper, arena), out->cold_outages,
                    &out->n_cold_outages);
    }
}

static void list_range_troubles(struct request *request, const struct filter *filter,
                                Puku__InspectReply *out) {
    const struct map *tables = &request->master->group.catalog.tables;
    out->range_troubles =
        ARENA_NEW(request->arena, Puku__InspectReply__RangeTrouble *, map_count(tables));
    MAP_EACH (entry, tables) {
        const struct table *table = entry->value;
        if (filter->in->n_tables && !map_get(&filter->tables, entry->key)) continue;
        add_trouble(request, table, ranger_trouble(request->master, table, request->arena),
                    out->range_troubles, &out->n_range_troubles);
    }
}

struct error *op_inspect(struct request *request) {
    struct filter filter CLEANUP(filter_release) = {0};
    TRY(filter_read(request, &filter));
    describe_master(request, request->out);
    list_servers(request, request->out);
    list_levels(request, request->out);
    list_failing_exports(request, &filter, request->out);
    list_late_consumers(request, &filter, request->out);
    list_stuck_commits(request, &filter, request->out);
    list_range_troubles(request, &filter, request->out);
    list_tier_troubles(request, &filter, request->out);
    if (filter.in->wants_exports) list_exports(request, request->out);
    if (filter.in->limit) list_tablets(request, &filter, request->out);
    return NULL;
}
