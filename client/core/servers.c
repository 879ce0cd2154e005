/* servers.c: client_list_servers. Puku's master answers it in one call. From Kudu's, the same is
 * pieced together out of its lists of servers and the locations of every table. */
#include "client/core/admin.h"

#include "client/core/errand.h"
#include "rpc/convert.h"

enum { KUDU_DEAD_AFTER_MS = 60000 }; /* When Kudu's master, by default, gives a server up. */

struct census {
    struct errand errand;
    enum { ASK_PUKU, ASK_MASTERS, ASK_TSERVERS, ASK_TABLES, ASK_LOCATIONS, FINISH } next;
    VEC(struct client_server) servers;
    VEC(const char *) table_ids;
    struct arena *arena;
    struct client_servers *out;
};

static struct error *read_status(void *arg, const struct rpc_reply *reply) {
    struct census *census = arg;
    const Puku__ClusterStatusReply *message = reply->message;
    for (size_t i = 0; i < message->n_servers; i++) {
        const Puku__ClusterStatusReply__Server *pb = message->servers[i];
        struct id id;
        bool has_id = pb->id.len > 0;
        if (has_id) TRY(id_from_pb(pb->id, &id));
        has_id = has_id && !id_is_zero(id);
        struct client_server server = {
            .id = has_id ? arena_text(census->arena, slice_of_text(id_format(id).text)) : "",
            .address = arena_text(census->arena, slice_of_text(pb->address)),
            .is_master = pb->role == PUKU__SERVER_ROLE__MASTER,
            .live = pb->live,
            .replicas = pb->replicas,
            .leaders = pb->leaders,
        };
        VEC_PUSH(&census->servers, server);
    }
    census->next = FINISH;
    return NULL;
}

static struct error *add_server(struct census *census, const Kudu__Instance *instance,
                                const Kudu__Registration *registration,
                                struct client_server server) {
    server.id = instance ? arena_text(census->arena, pb_slice(instance->id)) : "";
    server.address = "";
    if (registration && registration->n_addresses) {
        struct address address;
        TRY(address_from_pb(registration->addresses[0], &address));
        server.address = arena_text(census->arena, slice_of_text(address_format(&address).text));
    }
    VEC_PUSH(&census->servers, server);
    return NULL;
}

static struct error *read_masters(void *arg, const struct rpc_reply *reply) {
    const Kudu__ListMastersReply *message = reply->message;
    for (size_t i = 0; i < message->n_masters; i++) {
        const Kudu__ListMastersReply__Master *pb = message->masters[i];
        struct client_server server = {.is_master = true,
                                       .live = !pb->error,
                                       .replicas = 1,
                                       .leaders = pb->has_role && pb->role == KUDU__ROLE__LEADER};
        TRY(add_server(arg, pb->instance, pb->registration, server));
    }
    return NULL;
}

static struct error *read_tservers(void *arg, const struct rpc_reply *reply) {
    const Kudu__ListTabletServersReply *message = reply->message;
    for (size_t i = 0; i < message->n_servers; i++) {
        const Kudu__ListTabletServersReply__Server *pb = message->servers[i];
        TRY(add_server(arg, pb->instance, pb->registration,
                       (struct client_server){.live = pb->silent_ms < KUDU_DEAD_AFTER_MS}));
    }
    return NULL;
}

static struct error *read_tables(void *arg, const struct rpc_reply *reply) {
    struct census *census = arg;
    const Kudu__ListTablesReply *message = reply->message;
    for (size_t i = 0; i < message->n_tables; i++)
        VEC_PUSH(&census->table_ids,
                 arena_text(&census->errand.arena, pb_slice(message->tables[i]->id)));
    return NULL;
}

static struct error *count_replicas(void *arg, const struct rpc_reply *reply) {
    struct census *census = arg;
    struct arena scratch CLEANUP(arena_release) = {0};
    struct locations locations;
    TRY(locations_read(reply->message, &scratch, &locations));
    for (size_t i = 0; i < locations.count; i++) {
        const struct tablet_location *tablet = &locations.tablets[i];
        for (size_t j = 0; j < tablet->replica_count; j++) {
            struct address_text address = address_format(&tablet->replicas[j]);
            VEC_EACH (server, &census->servers) {
                if (strcmp(server->address, address.text) != 0) continue;
                server->replicas++;
                server->leaders += tablet->leader == &tablet->replicas[j];
            }
        }
    }
    return NULL;
}

static void prepare_locations(void *arg, size_t index, struct arena *arena, struct call *call) {
    struct census *census = arg;
    *call = master_call(census->errand.client, &RPC_GET_TABLE_LOCATIONS,
                        locations_request(census->table_ids.items[index], arena), count_replicas,
                        NULL, NULL);
}

static int compare_servers(const void *a, const void *b) {
    const struct client_server *x = a, *y = b;
    return x->is_master != y->is_master ? y->is_master - x->is_master
                                        : strverscmp(x->address, y->address);
}

static void census_finish(struct census *census, struct error *err) {
    if (!err) {
        size_t count = census->servers.count;
        struct client_server *items = ARENA_NEW(census->arena, struct client_server, count);
        copy_bytes(items, census->servers.items, count * sizeof *items);
        qsort(items, count, sizeof *items, compare_servers);
        *census->out = (struct client_servers){items, count};
    }
    VEC_RELEASE(&census->servers);
    VEC_RELEASE(&census->table_ids);
    errand_finish(census, err);
}

static void census_resume(void *arg, struct error *err) {
    struct census *census = arg;
    struct errand *errand = &census->errand;
    if (census->next == ASK_MASTERS && error_is(err, ERR_UNSUPPORTED)) {
        error_free(err);
        err = NULL;
    }
    if (err) census->next = FINISH;
    switch (census->next++) {
    case ASK_PUKU: errand_ask(errand, &RPC_CLUSTER_STATUS, NULL, read_status, census_resume); break;
    case ASK_MASTERS:
        errand_ask(errand, &RPC_LIST_MASTERS, NULL, read_masters, census_resume);
        break;
    case ASK_TSERVERS:
        errand_ask(errand, &RPC_LIST_TABLET_SERVERS, NULL, read_tservers, census_resume);
        break;
    case ASK_TABLES: errand_ask(errand, &RPC_LIST_TABLES, NULL, read_tables, census_resume); break;
    case ASK_LOCATIONS:
        call_each(errand->client, census->table_ids.count, prepare_locations, census_resume,
                  census);
        break;
    case FINISH: census_finish(census, err); break;
    }
}

void client_list_servers(struct client *client, struct arena *arena, struct client_servers *out,
                         done_fn *done, void *arg) {
    struct errand errand = {
        .client = client, .context = "could not list servers", .done = done, .arg = arg};
    census_resume(NEW(struct census, .errand = errand, .arena = arena, .out = out), NULL);
}
