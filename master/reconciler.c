#include "master/reconciler.h"

#include "base/log.h"
#include "master/members/mover.h"
#include "master/ops/request.h"
#include "server/members.h"

enum { ROUND_MS = 1000, MAX_COMMAND_BYTES = MIB };

struct round {
    struct master *master;
    uint64_t now_ms, wall_us;
    struct buffer findings[FINDING_COUNT]; /* Each is a command, or empty. */
    const struct schema *encoded;          /* The schema that schema_bytes holds. */
    struct buffer schema_bytes;
    struct mover mover;
};

/* NULL once there is enough of that kind for one round. */
static struct buffer *room_for(struct round *round, enum finding kind) {
    return round->findings[kind].size < MAX_COMMAND_BYTES ? &round->findings[kind] : NULL;
}

static ProtobufCBinaryData encoded_schema(struct round *round, const struct schema *schema) {
    if (round->encoded != schema) {
        round->schema_bytes.size = 0;
        schema_encode(schema, &round->schema_bytes);
        round->encoded = schema;
    }
    return pb_bytes(buffer_slice(&round->schema_bytes));
}

/* Replicas */

static Puku__Member **first_members(const struct master *master, const struct tablet_record *tablet,
                                    struct arena *arena) {
    struct raft_members members = {.count = tablet->replica_count};
    for (size_t i = 0; i < members.count; i++) {
        struct id id = tablet->replicas[i].server;
        members.items[i] = (struct raft_member){id, *master_address_of(master, id), .voter = true};
    }
    return members_to_pb(&members, arena);
}

static void create_replica(struct round *round, const struct tserver_entry *server,
                           const struct tablet_record *tablet, uint64_t joined) {
    struct order *order = order_new(round->master, &RPC_CREATE_REPLICA, joined, server, tablet->id);
    if (!order) return;
    const struct table *table = tablet->table;
    struct arena arena CLEANUP(arena_release) = {0};
    struct buffer partitioning CLEANUP(buffer_release) = {0};
    struct buffer partition CLEANUP(buffer_release) = {0};
    partitioning_encode(&tablet->range->partitioning, &partitioning);
    partition_encode(&tablet->partition, &partition);

    Puku__CreateReplicaRequest request = PUKU__CREATE_REPLICA_REQUEST__INIT;
    request.server_id = pb_id(&server->id);
    request.tablet_id = pb_id(&tablet->id);
    request.table_id = pb_id(&table->id);
    request.table_name = (char *)table->traits.name;
    request.schema = encoded_schema(round, table->first_schema ?: table->traits.schema);
    request.partitioning = pb_bytes(buffer_slice(&partitioning));
    request.partition = pb_bytes(buffer_slice(&partition));
    request.history_ms = settings_history_ms(table->traits.settings);
    PB_SET(&request, joined, joined);
    PB_SET(&request, catalog_index, round->master->group.applied.index);
    if (tablet->members_index == 0) {
        request.n_members = tablet->replica_count;
        request.members = first_members(round->master, tablet, &arena);
        PB_SET(&request, campaign, id_equal(server->id, tablet->replicas[0].server));
    }
    order_send(order, &request);
}

/* Orders the replicas that are missing, and notes those that have appeared. */
static void review_replicas(struct round *round, const struct tablet_record *tablet) {
    const struct roster *roster = &round->master->roster;
    for (size_t i = 0; i < tablet->replica_count; i++) {
        const struct replica_record *replica = &tablet->replicas[i];
        if (replica->existed) continue;
        const struct tserver_entry *server = roster_find(roster, replica->server);
        const struct report *report = roster_replica(roster, tablet, i);
        struct buffer *notes = room_for(round, FOUND_REPLICAS);
        /* One that is only starting may not have reached the disk, and has not voted. */
        if (report && report->state != PUKU__REPLICA_REPORT__STATE__STARTING && notes)
            command_note_replica(tablet->id, replica->server, notes);
        if (!roster_report(roster, replica->server, tablet->id) &&
            can_take_orders(server, round->now_ms))
            create_replica(round, server, tablet, replica->joined);
    }
}

static void review_members(struct round *round, const struct tablet_record *tablet) {
    int leader = roster_leader(&round->master->roster, tablet);
    struct buffer *notes = room_for(round, FOUND_MEMBERS);
    if (leader < 0 || !notes) return;
    const struct report *report = roster_replica(&round->master->roster, tablet, (size_t)leader);
    if (report->members_index > tablet->members_index)
        command_note_members(tablet->id, report->members, notes);
}

/* It had joined by the time of the catalog's members, and is not among them. */
static bool is_evicted(const struct catalog *catalog, struct id server,
                       const struct report *report) {
    const struct tablet_record *tablet = map_get(&catalog->tablets, id_slice(&report->tablet));
    return tablet && report->joined < tablet->members_index &&
           !tablet_find_replica(tablet, server, report->joined);
}

static void delete_unwanted(struct master *master, const struct tserver_entry *server) {
    MAP_EACH (entry, &server->reports) {
        const struct report *report = entry->value;
        bool evicted = is_evicted(&master->group.catalog, server->id, report);
        if (!evicted && !catalog_is_dropped(&master->group.catalog, report->tablet)) continue;
        struct order *order =
            order_new(master, &RPC_DELETE_REPLICA, report->joined, server, report->tablet);
        if (!order) continue;
        Puku__DeleteReplicaRequest__Eviction eviction =
            PUKU__DELETE_REPLICA_REQUEST__EVICTION__INIT;
        eviction.joined = report->joined;
        eviction.catalog_index = master->group.applied.index;
        Puku__DeleteReplicaRequest request = PUKU__DELETE_REPLICA_REQUEST__INIT;
        request.server_id = pb_id(&server->id);
        request.tablet_id = pb_id(&report->tablet);
        request.eviction = evicted ? &eviction : NULL;
        order_send(order, &request);
    }
}

/* Definitions */

static void send_definition(struct round *round, const struct tablet_record *tablet) {
    struct master *master = round->master;
    const struct traits *traits = &tablet->table->traits;
    int leader = roster_leader(&master->roster, tablet);
    if (leader < 0) return;
    const struct tserver_entry *server =
        roster_find(&master->roster, tablet->replicas[leader].server);
    if (!can_take_orders(server, round->now_ms)) return;
    struct order *order = order_new(master, &RPC_ALTER_TABLET, traits->version, server, tablet->id);
    if (!order) return;
    Puku__AlterTabletRequest request = PUKU__ALTER_TABLET_REQUEST__INIT;
    request.tablet_id = pb_id(&tablet->id);
    request.version = traits->version;
    request.table_name = (char *)traits->name;
    request.schema = encoded_schema(round, traits->schema);
    request.history_ms = settings_history_ms(traits->settings);
    order_send(order, &request);
}

/* Says whether all of the range's tablets have the definition. */
static bool review_range(struct round *round, const struct table *table,
                         const struct range_record *range) {
    bool all_have_it = true;
    for (size_t i = 0; i < range->tablet_count; i++) {
        const struct tablet_record *tablet = &range->tablets[i];
        review_replicas(round, tablet);
        review_members(round, tablet);
        if (range->settled_version == table->traits.version ||
            roster_version(&round->master->roster, tablet) >= table->traits.version)
            continue;
        send_definition(round, tablet);
        all_have_it = false;
    }
    return all_have_it;
}

/* A client that knows where it was could still have a write acknowledged there, and lost. A server
 * may hold it until it has said otherwise, or has had time to and stayed silent. */
static bool may_take_writes(const struct round *round, const struct leaving_tablet *tablet) {
    const struct master *master = round->master;
    size_t left = 0;
    MAP_EACH (entry, &master->group.catalog.servers) {
        const struct server_record *record = entry->value;
        const struct tserver_entry *server = roster_find(&master->roster, record->id);
        if (!server)
            left += master_is_settling(master);
        else if (tserver_is_live(server, round->now_ms))
            left += !server->complete || map_get(&server->reports, id_slice(&tablet->id));
    }
    return left > tablet->replica_count / 2;
}

static void review_table(struct round *round, const struct table *table) {
    bool settles = !table_is_settled(table);
    VEC_EACH (range, &table->ranges) settles &= review_range(round, table, *range);
    mover_review(&round->mover, table);
    VEC_EACH (tablet, &table->leaving) settles = settles && !may_take_writes(round, tablet);
    struct buffer *command = room_for(round, FOUND_SETTLED);
    if (settles && command) command_settle_table(table, command);

    uint64_t purge_wall_us = table->traits.purge_wall_us;
    command = room_for(round, FOUND_EXPIRED);
    if (purge_wall_us && purge_wall_us <= round->wall_us && command)
        command_purge_table(table, command);
}

static void review_server(struct round *round, const struct tserver_entry *server) {
    const struct server_record *record =
        map_get(&round->master->group.catalog.servers, id_slice(&server->id));
    struct buffer *notes = room_for(round, FOUND_SERVERS);
    if (notes && !(record && address_equal(&record->address, &server->address)))
        command_note_server(&(struct server_record){server->id, server->address}, notes);
    delete_unwanted(round->master, server);
}

/* Rounds */

static void on_recorded(void *recording, struct error *err) {
    *(bool *)recording = false;
    log_failure(LOG_DEBUG, err, "could not update the catalog");
}

static void record(struct round *round, enum finding kind) {
    struct buffer command CLEANUP(buffer_release) = round->findings[kind];
    bool *recording = &round->master->reconciler.recording[kind];
    if (!command.size || *recording) return;
    *recording = true;
    struct error *err = catalog_group_propose(&round->master->group, buffer_slice(&command),
                                              on_recorded, recording);
    if (err) on_recorded(recording, err);
}

static void run_round(void *arg);

static void plan_round(struct master *master, uint64_t delay_ms) {
    /* A round reads the whole catalog, so a large one gathers more news for each. */
    delay_ms = MAX(delay_ms, map_count(&master->group.catalog.tablets) / 500);
    struct timer *timer = &master->reconciler.timer;
    if (!timer_pending(timer) || timer->due_ms > env_now_ms(master->env) + delay_ms)
        env_timer_start(master->env, timer, delay_ms, run_round, master);
}

static void run_round(void *arg) {
    struct master *master = arg;
    struct round round = {.master = master,
                          .now_ms = env_now_ms(master->env),
                          .wall_us = hybrid_clock_wall_us(master->server->clock)};
    round.mover = (struct mover){.master = master, .now_ms = round.now_ms};
    orders_expire(&master->orders, round.now_ms);
    waiters_review(master);
    map_release(&master->roster.news);
    master->roster.upheaval = false;
    health_review(master, round.now_ms);
    if (!catalog_group_leads(&master->group)) return;

    MAP_EACH (entry, &master->roster.servers)
        if (can_take_orders(entry->value, round.now_ms)) review_server(&round, entry->value);
    MAP_EACH (entry, &master->group.catalog.tables) review_table(&round, entry->value);
    for (enum finding kind = 0; kind < FINDING_COUNT; kind++) record(&round, kind);
    buffer_release(&round.schema_bytes);
    mover_release(&round.mover);
    plan_round(master, MIN(orders_next_retry_ms(&master->orders) - round.now_ms, ROUND_MS));
}

void reconciler_wake(struct master *master) {
    plan_round(master, 0);
}

void reconciler_watch(struct master *master, struct id tablet) {
    map_put(&master->roster.news, id_slice(&tablet), master);
    reconciler_wake(master);
}
