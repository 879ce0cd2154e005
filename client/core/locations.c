#include "client/core/locations.h"

#include "rpc/convert.h"

enum { ALL_TABLETS = 1 << 20 };

Kudu__GetTableLocationsRequest *locations_request(const char *table_id, struct arena *arena) {
    Kudu__GetTableLocationsRequest *request =
        pb_new(arena, &kudu__get_table_locations_request__descriptor);
    request->table = pb_new(arena, &kudu__table_ref__descriptor);
    PB_SET(request->table, id, pb_bytes(arena_copy(arena, slice_of_text(table_id))));
    PB_SET(request, limit, ALL_TABLETS);
    PB_SET(request, shared_servers, true);
    return request;
}

static struct error *read_tablet(const Kudu__GetTableLocationsReply *reply,
                                 const Kudu__TabletLocation *pb, struct arena *arena,
                                 struct tablet_location *out) {
    if (!id_parse(pb_slice(pb->tablet_id), &out->id) || !pb->partition)
        return error_new(ERR_CORRUPT, "a tablet lacks its id or its partition");
    struct partition borrowed;
    TRY(partition_from_pb(pb->partition, arena, &borrowed));
    out->partition = partition_copy(&borrowed, arena);
    out->replica_count = pb->n_replicas;
    out->replicas = ARENA_NEW(arena, struct address, pb->n_replicas);
    for (size_t i = 0; i < pb->n_replicas; i++) {
        uint32_t server = pb->replicas[i]->server;
        if (server >= reply->n_servers || reply->servers[server]->n_addresses == 0)
            return error_new(ERR_CORRUPT, "a replica of tablet %s has no address",
                             id_format(out->id).text);
        TRY(address_from_pb(reply->servers[server]->addresses[0], &out->replicas[i]));
        if (pb->replicas[i]->role == KUDU__ROLE__LEADER) out->leader = &out->replicas[i];
    }
    return NULL;
}

struct error *locations_read(const Kudu__GetTableLocationsReply *reply, struct arena *arena,
                             struct locations *out) {
    struct tablet_location *tablets = ARENA_NEW(arena, struct tablet_location, reply->n_tablets);
    for (size_t i = 0; i < reply->n_tablets; i++) {
        TRY(read_tablet(reply, reply->tablets[i], arena, &tablets[i]));
        if (i > 0 && slice_compare(pb_slice(reply->tablets[i - 1]->partition->start),
                                   pb_slice(reply->tablets[i]->partition->start)) >= 0)
            return error_new(ERR_CORRUPT, "the master listed tablets out of order");
    }
    *out = (struct locations){tablets, reply->n_tablets};
    return NULL;
}
