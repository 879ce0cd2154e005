#include "tserver/activity.h"

#include "server/disks.h"
#include "server/tour.h"
#include "tserver/meters.h"
#include "tserver/periods.h"
#include "tserver/scan_records.h"

typedef Puku__ActivityReply__Table Table;

/* Lives in the arena. What a loop adds is copied there, since the loop goes on without it. */
struct gathering {
    struct tserver *tserver;
    Puku__ActivityRequest request;
    struct arena *arena;
    Puku__ActivityReply *out;
    task_fn *done;
    void *arg;

    Puku__ActivityReply found; /* In no order, and with a client once for each loop. */
    Puku__ActivityReply__Server *server;
    VEC(Table *) tables;
    VEC(Puku__ActivityReply__Tablet *) tablets;
    VEC(Puku__ActivityReply__Client *) clients;
    scan_list running, slow;
    struct map tables_by_id;
};

static char *copy_text(struct gathering *gathering, const char *text) {
    return arena_text(gathering->arena, slice_of_text(text));
}

static ProtobufCBinaryData copy_id(struct gathering *gathering, const struct id *id) {
    return pb_bytes(arena_copy(gathering->arena, id_slice(id)));
}

static Puku__Rates *rates_of(struct gathering *gathering, const struct heat *heat,
                             uint64_t now_us) {
    Puku__Rates *rates = pb_new(gathering->arena, &puku__rates__descriptor);
    if (heat) heat_read(heat, now_us, rates);
    return rates;
}

/* A follower may not know of a rename yet, so the first leader names the table again. */
static Table *table_of(struct gathering *gathering, const struct replica *replica) {
    const struct id *id = &tablet_spec(replica->tablet)->table_id;
    Table *table = map_get(&gathering->tables_by_id, id_slice(id));
    if (!table) {
        table = pb_new(gathering->arena, &puku__activity_reply__table__descriptor);
        table->id = copy_id(gathering, id);
        table->rates = rates_of(gathering, NULL, 0);
        map_put(&gathering->tables_by_id, id_slice(id), table);
        VEC_PUSH(&gathering->tables, table);
    }
    if (!table->name || (replica->leads && !table->leaders)) {
        struct tablet_definition definition CLEANUP(tablet_definition_release) =
            tablet_definition(replica->tablet);
        table->name = copy_text(gathering, definition.table_name);
    }
    return table;
}

static void add_to_table(Table *table, const struct replica *replica, uint64_t now_us) {
    struct tablet_stats stats = tablet_stats(replica->tablet);
    table->replicas++;
    table->disk_bytes += stats.disk_bytes;
    heat_read(&replica->heat, now_us, table->rates);
    if (!replica->leads) return;
    struct tablet_packing packing = tablet_packing(replica->tablet);
    table->leaders++;
    table->rows += stats.live_rows;
    table->leader_disk_bytes += stats.disk_bytes;
    table->raw_bytes += packing.raw_bytes;
    table->encoded_bytes += packing.encoded_bytes;
}

static void add_tablet(struct gathering *gathering, const struct replica *replica,
                       uint64_t now_us) {
    const Table *table = table_of(gathering, replica);
    Puku__ActivityReply__Tablet *pb =
        pb_new(gathering->arena, &puku__activity_reply__tablet__descriptor);
    pb->id = copy_id(gathering, &replica->id);
    pb->table_id = table->id;
    pb->table = table->name;
    pb->server = gathering->server->address;
    pb->rates = rates_of(gathering, &replica->heat, now_us);
    VEC_PUSH(&gathering->tablets, pb);
}

static void add_replica(struct gathering *gathering, const struct replica *replica,
                        uint64_t now_us) {
    Puku__ActivityReply__Server *server = gathering->server;
    server->replicas++;
    server->failed_replicas += replica->goal == GOAL_FAIL || replica->damage;
    heat_read(&replica->heat, now_us, server->rates);
    if (!replica_is_running(replica)) return;
    server->leaders += replica->leads;
    if (gathering->request.tables) add_to_table(table_of(gathering, replica), replica, now_us);
    if (gathering->request.hottest && !heat_is_cold(&replica->heat, now_us))
        add_tablet(gathering, replica, now_us);
}

static void add_client(struct gathering *gathering, const struct hot_client *client,
                       uint64_t now_us) {
    if (!gathering->request.hottest || heat_is_cold(&client->heat, now_us)) return;
    Puku__ActivityReply__Client *pb =
        pb_new(gathering->arena, &puku__activity_reply__client__descriptor);
    pb->user = copy_text(gathering, client->user);
    pb->host = copy_text(gathering, ip_format(client->host).text);
    pb->rates = rates_of(gathering, &client->heat, now_us);
    VEC_PUSH(&gathering->clients, pb);
}

static void visit_shard(void *arg, struct env *loop) {
    struct gathering *gathering = arg;
    const struct shard *shard = &gathering->tserver->shards[loop->loop_index];
    uint64_t now_us = env_now_us(loop);
    MAP_EACH (entry, &shard->replicas) add_replica(gathering, entry->value, now_us);
    MAP_EACH (entry, &shard->meters->clients.all) add_client(gathering, entry->value, now_us);
    gathering->server->open_scans += (uint32_t)shard->running_scans.count;
    scan_records_list(shard, gathering->request.scans, gathering->arena, &gathering->running,
                      &gathering->slow);
    if (loop->loop_index == 0 && gathering->request.has_periods_after_ms)
        periods_list(gathering->tserver->periods, gathering->request.periods_after_ms,
                     gathering->arena, &gathering->found);
}

#define LEND(list, vec) (found->list = (vec).items, found->n_##list = (vec).count)

static void finish(void *arg) {
    struct gathering *gathering = arg;
    Puku__ActivityReply *found = &gathering->found;
    found->servers = &gathering->server;
    found->n_servers = 1;
    if (gathering->request.tables) LEND(tables, gathering->tables);
    LEND(tablets, gathering->tablets);
    LEND(clients, gathering->clients);
    LEND(running_scans, gathering->running);
    LEND(slow_scans, gathering->slow);
    activity_merge(&gathering->request, (const Puku__ActivityReply *[]){found}, 1, gathering->arena,
                   gathering->out);
    VEC_RELEASE(&gathering->tables);
    VEC_RELEASE(&gathering->tablets);
    VEC_RELEASE(&gathering->clients);
    VEC_RELEASE(&gathering->running);
    VEC_RELEASE(&gathering->slow);
    map_release(&gathering->tables_by_id);
    gathering->done(gathering->arg);
}

/* What needs no visit */

void activity_memory_uses(const struct tserver *tserver, struct memory_use *out) {
    struct disk_cache_stats cache = store_cache_stats(tserver->store);
    size_t limit = tserver->memory.limit;
    out[0] = (struct memory_use){"rows", budget_used(&tserver->memory), limit};
    out[1] = (struct memory_use){"cache", cache.bytes_held, tserver->server->state_bytes - limit};
    server_memory_uses(tserver->server, out + 2);
}

static void describe_memory(const struct tserver *tserver, struct arena *arena,
                            Puku__ActivityReply__Server *pb) {
    struct memory_use uses[TSERVER_MEMORY_USES];
    activity_memory_uses(tserver, uses);
    pb->n_memory = COUNT_OF(uses);
    pb->memory = pb_new_list(arena, &puku__activity_reply__memory__descriptor, pb->n_memory);
    for (size_t i = 0; i < pb->n_memory; i++) {
        pb->memory[i]->use = (char *)uses[i].name;
        pb->memory[i]->used_bytes = uses[i].used;
        pb->memory[i]->limit_bytes = uses[i].limit;
    }
}

static void describe_disks(struct disks *disks, struct arena *arena,
                           Puku__ActivityReply__Server *pb) {
    pb->n_disks = disks_count(disks);
    pb->disks = pb_new_list(arena, &puku__activity_reply__disk__descriptor, pb->n_disks);
    for (size_t i = 0; i < pb->n_disks; i++) {
        pb->disks[i]->report = disk_report(disks_at(disks, i), arena);
        PB_SET(pb->disks[i], size_bytes, disk_size(disks_at(disks, i)));
    }
}

static Puku__ActivityReply__Server *describe_server(struct gathering *gathering) {
    const struct server *server = gathering->tserver->server;
    struct arena *arena = gathering->arena;
    struct work work = meters_read(gathering->tserver);
    Puku__ActivityReply__Server *pb = pb_new(arena, &puku__activity_reply__server__descriptor);
    pb->id = pb_id(&server->id);
    pb->address = copy_text(gathering, address_format(&server->address).text);
    if (server->http_address.port)
        pb->http_address = copy_text(gathering, address_format(&server->http_address).text);
    pb->version = PUKU_VERSION;
    pb->uptime_ms = env_now_ms(server->env) - gathering->tserver->started_ms;
    pb->connections = (uint32_t)rpc_server_stats(server->rpc).connections;
    pb->has_failed_replicas = true;
    pb->work = work_to_pb(&work, arena);
    pb->rates = rates_of(gathering, NULL, 0);
    describe_memory(gathering->tserver, arena, pb);
    describe_disks(server->disks, arena, pb);
    return pb;
}

void activity_gather(struct tserver *tserver, struct env *loop,
                     const Puku__ActivityRequest *request, struct arena *arena,
                     Puku__ActivityReply *out, task_fn *done, void *arg) {
    struct gathering *gathering = ARENA_NEW(arena, struct gathering, 1);
    *gathering = (struct gathering){tserver, *request, arena, out, done, .arg = arg};
    gathering->server = describe_server(gathering);
    tour_loops(loop, visit_shard, finish, gathering);
}

/* The call */

/* Lives in the call's arena. */
struct answer {
    struct rpc_call *call;
    Puku__ActivityReply reply;
};

static void send_answer(void *arg) {
    struct answer *answer = arg;
    rpc_call_reply(answer->call, &answer->reply);
}

static void handle(void *arg, struct rpc_call *call) {
    const Puku__ActivityRequest *request = call->request;
    if (MAX(request->hottest, request->scans) > ACTIVITY_MAX_LISTED) {
        rpc_call_fail(call, error_new(ERR_INVALID, "ask for at most %d tablets, clients or scans",
                                      ACTIVITY_MAX_LISTED));
        return;
    }
    struct answer *answer = ARENA_NEW(&call->arena, struct answer, 1);
    *answer = (struct answer){call, PUKU__ACTIVITY_REPLY__INIT};
    activity_gather(arg, call->env, request, &call->arena, &answer->reply, send_answer, answer);
}

void activity_add_service(struct tserver *tserver) {
    rpc_server_add(tserver->server->rpc, &(struct rpc_handler){&RPC_ACTIVITY, handle}, 1, 0,
                   tserver);
}
