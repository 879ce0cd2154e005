/* Where tablets are: their servers by the catalog, their leaders and addresses by the roster. */
#include "base/vec.h"
#include "master/ops/request.h"

/* Builds the locations of one reply, which lists each server once. */
struct locator {
    const struct master *master;
    struct arena *arena;
    bool shared_servers, voters_only;
    VEC(Kudu__ServerLocation *) servers;
    struct map indexes; /* Into servers, by id. */
};

static void locator_release(struct locator *locator) {
    VEC_RELEASE(&locator->servers);
    map_release(&locator->indexes);
}

static Kudu__ServerLocation *describe_server(const struct locator *locator, struct id id) {
    const struct tserver_entry *heard = roster_find(&locator->master->roster, id);
    Kudu__ServerLocation *pb = pb_new(locator->arena, &kudu__server_location__descriptor);
    pb->id = pb_hex_id(id, locator->arena);
    pb->n_addresses = 1;
    pb->addresses = ARENA_NEW(locator->arena, Kudu__Address *, 1);
    pb->addresses[0] = address_to_pb(master_address_of(locator->master, id), locator->arena);
    if (heard && heard->rack[0]) pb->rack = heard->rack;
    return pb;
}

static uint32_t server_index(struct locator *locator, struct id id) {
    uint32_t *index = map_get(&locator->indexes, id_slice(&id));
    if (index) return *index;
    index = ARENA_NEW(locator->arena, uint32_t, 1);
    *index = (uint32_t)locator->servers.count;
    map_put(&locator->indexes, id_slice(&id), index);
    VEC_PUSH(&locator->servers, describe_server(locator, id));
    return *index;
}

static size_t list_servers(const struct locator *locator, Kudu__ServerLocation ***out) {
    size_t count = locator->servers.count;
    *out = ARENA_NEW(locator->arena, Kudu__ServerLocation *, count);
    copy_bytes(*out, locator->servers.items, count * sizeof(void *));
    return count;
}

static Kudu__TabletLocation *locate(struct locator *locator, const struct tablet_record *tablet) {
    struct arena *arena = locator->arena;
    Kudu__TabletLocation *pb = pb_new(arena, &kudu__tablet_location__descriptor);
    pb->tablet_id = pb_hex_id(tablet->id, arena);
    pb->partition = partition_to_pb(&tablet->partition, arena);
    *(locator->shared_servers ? &pb->n_replicas : &pb->n_inline_replicas) =
        locator->voters_only ? tablet_voters(tablet) : tablet->replica_count;
    pb->replicas = pb_new_list(arena, &kudu__tablet_location__replica__descriptor, pb->n_replicas);
    pb->inline_replicas = pb_new_list(arena, &kudu__tablet_location__inline_replica__descriptor,
                                      pb->n_inline_replicas);
    ProtobufCBinaryData label = pb_text(tablet->range->label);
    int leader = roster_last_leader(&locator->master->roster, tablet);
    for (size_t member = 0, i = 0; member < tablet->replica_count; member++) {
        struct id id = tablet->replicas[member].server;
        Kudu__Role role = (int)member == leader ? KUDU__ROLE__LEADER : KUDU__ROLE__FOLLOWER;
        if (tablet->replicas[member].learner) role = KUDU__ROLE__LEARNER;
        if (role == KUDU__ROLE__LEARNER && locator->voters_only) continue;
        if (locator->shared_servers) {
            pb->replicas[i]->server = server_index(locator, id);
            pb->replicas[i]->role = role;
            if (label.len) PB_SET(pb->replicas[i], label, label);
        } else {
            pb->inline_replicas[i]->server = describe_server(locator, id);
            pb->inline_replicas[i]->role = role;
            if (label.len) PB_SET(pb->inline_replicas[i], label, label);
        }
        i++;
    }
    return pb;
}

static struct error *check_started(const struct master *master,
                                   const struct tablet_record *tablet) {
    for (size_t i = 0; i < tablet->replica_count; i++)
        if (tablet->replicas[i].existed ||
            roster_report(&master->roster, tablet->replicas[i].server, tablet->id))
            return NULL;
    return error_new(ERR_UNAVAILABLE, "tablet %s of table \"%s\" is still being created",
                     id_format(tablet->id).text, tablet->table->traits.name);
}

/* A key in two parts is ordered by its buckets first, so the range counts only if all are there. */
static struct slice key_of(const struct table *table, ProtobufCBinaryData whole,
                           const Kudu__GetTableLocationsRequest__Key *parts, struct arena *arena) {
    if (!parts) return pb_slice(whole);
    struct buffer key CLEANUP(buffer_release) = {0};
    put_bytes(&key, pb_slice(parts->buckets));
    if (key.size >= table->partitioning.hash_count * sizeof(uint32_t))
        put_bytes(&key, pb_slice(parts->range));
    return arena_copy(arena, buffer_slice(&key));
}

/* Clients take a gap in the list for a gap in the table, so it is whole or else an error. */
struct error *op_get_table_locations(struct request *request) {
    const Kudu__GetTableLocationsRequest *in = request->in;
    const struct table *table;
    TRY(request_find_table(request, in->table, &table));
    if (in->limit == 0) return error_new(ERR_INVALID, "no locations were asked for");
    struct slice from = key_of(table, in->start, in->start_parts, request->arena);
    struct slice to = key_of(table, in->end, in->end_parts, request->arena);
    if (to.size && slice_compare(from, to) > 0)
        return error_new(ERR_INVALID, "the start key lies after the end key");
    size_t first = table_find_tablet(table, from), end = table->tablets.count;
    if (to.size && end) {
        end = table_find_tablet(table, to);
        end += slice_compare(table->tablets.items[end]->span.lower, to) <= 0;
    }

    struct locator locator CLEANUP(locator_release) = {.master = request->master,
                                                       .arena = request->arena,
                                                       .shared_servers = in->shared_servers,
                                                       .voters_only = in->voters_only};
    Kudu__GetTableLocationsReply *out = request->out;
    out->n_tablets = MIN(end - first, in->limit);
    out->tablets = ARENA_NEW(request->arena, Kudu__TabletLocation *, out->n_tablets);
    request->code = KUDU__MASTER_ERROR__CODE__TABLET_NOT_RUNNING;
    for (size_t i = 0; i < out->n_tablets; i++) {
        TRY(check_started(request->master, table->tablets.items[first + i]));
        out->tablets[i] = locate(&locator, table->tablets.items[first + i]);
    }
    out->n_servers = list_servers(&locator, &out->servers);
    PB_SET(out, ttl_ms, request->master->locations_ttl_ms);
    return NULL;
}

static struct error *locate_by_id(struct locator *locator, struct slice text,
                                  Kudu__GetTabletLocationsReply *out) {
    const struct map *tablets = &locator->master->group.catalog.tablets;
    struct id id;
    const struct tablet_record *tablet =
        id_parse(text, &id) ? map_get(tablets, id_slice(&id)) : NULL;
    if (!tablet) return error_new(ERR_NOT_FOUND, "the tablet does not exist");
    TRY(check_started(locator->master, tablet));
    out->tablets[out->n_tablets++] = locate(locator, tablet);
    return NULL;
}

struct error *op_get_tablet_locations(struct request *request) {
    const Kudu__GetTabletLocationsRequest *in = request->in;
    if (in->n_tablet_ids > PARTITION_MAX_TABLETS)
        return error_new(ERR_INVALID, "ask for at most %d tablets at once", PARTITION_MAX_TABLETS);
    struct arena *arena = request->arena;
    struct locator locator CLEANUP(locator_release) = {.master = request->master,
                                                       .arena = arena,
                                                       .shared_servers = in->shared_servers,
                                                       .voters_only = in->voters_only};
    Kudu__GetTabletLocationsReply *out = request->out;
    out->tablets = ARENA_NEW(arena, Kudu__TabletLocation *, in->n_tablet_ids);
    out->failures = ARENA_NEW(arena, Kudu__GetTabletLocationsReply__Failure *, in->n_tablet_ids);
    for (size_t i = 0; i < in->n_tablet_ids; i++) {
        struct error *err = locate_by_id(&locator, pb_slice(in->tablet_ids[i]), out);
        if (!err) continue;
        Kudu__GetTabletLocationsReply__Failure *failure =
            pb_new(arena, &kudu__get_tablet_locations_reply__failure__descriptor);
        failure->tablet_id = in->tablet_ids[i];
        failure->status = status_to_pb(err, arena);
        out->failures[out->n_failures++] = failure;
        error_free(err);
    }
    out->n_servers = list_servers(&locator, &out->servers);
    return NULL;
}
