/* Which tablet servers get the replicas of new tablets. The plan is made on a worker, since the
 * largest table on hundreds of servers takes about as long as followers wait for their leader. */
#include "master/balance/survey.h"
#include "master/ops/define.h"
#include "master/placement.h"

struct error *check_replication(struct request *request, int32_t wanted) {
    if (wanted < 1 || wanted > TABLE_MAX_REPLICAS) {
        request->code = wanted < 1 ? KUDU__MASTER_ERROR__CODE__ILLEGAL_REPLICAS
                                   : KUDU__MASTER_ERROR__CODE__TOO_MANY_REPLICAS;
        return error_new(ERR_INVALID, "%d replicas requested; the range is 1 to %d", wanted,
                         TABLE_MAX_REPLICAS);
    }
    if (wanted % 2 == 0) {
        request->code = KUDU__MASTER_ERROR__CODE__EVEN_REPLICAS;
        return error_new(ERR_INVALID, "%d replicas requested; the number must be odd", wanted);
    }
    const struct master *master = request->master;
    uint64_t now_ms = env_now_ms(master->env);
    size_t live = 0, open = 0;
    MAP_EACH (entry, &master->roster.servers) {
        const struct tserver_entry *server = entry->value;
        live += tserver_is_live(server, now_ms);
        open += server_is_open(master, server->id, now_ms);
    }
    if ((size_t)wanted <= open) return NULL;
    bool final = !master_is_settling(master);
    if (final) request->code = KUDU__MASTER_ERROR__CODE__TOO_MANY_REPLICAS;
    const char *but = open == live ? ""
                                   : arena_format(request->arena,
                                                  ", but only %zu can take new replicas: the rest "
                                                  "have no room or are out of service",
                                                  open);
    return error_new(final ? ERR_INVALID : ERR_UNAVAILABLE,
                     "%d replica%s requested, %zu tablet server%s live%s", wanted,
                     wanted == 1 ? "" : "s", live, live == 1 ? " is" : "s are", but);
}

/* A change on its way to the catalog. Lives in the request's arena. */
struct draft {
    struct request *request;
    struct table table;         /* A shallow copy. */
    struct table_change change; /* Holds a reference to its schema. */
    bool creates;
    uint32_t founders; /* Of each new tablet. */
    uint64_t term;     /* In which this master led at the start. */

    /* The cluster, in which only the new tablets are not fixed. They come last. */
    struct board board;
    struct server_record *servers; /* In the board's order. */
    struct map by_id;              /* struct board_server */
    uint32_t tables, ranges;
    size_t first_new;
};

/* The board */

static void add_servers(struct draft *draft) {
    const struct master *master = draft->request->master;
    struct arena *arena = draft->request->arena;
    size_t known = map_count(&master->roster.servers);
    struct board_server *servers = ARENA_NEW(arena, struct board_server, known);
    draft->board.servers = servers;
    draft->servers = ARENA_NEW(arena, struct server_record, known);
    uint64_t now_ms = env_now_ms(master->env);
    MAP_EACH (entry, &master->roster.servers) {
        const struct tserver_entry *server = entry->value;
        if (!server_is_open(master, server->id, now_ms)) continue;
        size_t index = draft->board.server_count++;
        servers[index] = (struct board_server){arena_text(arena, slice_of_text(server->rack)),
                                               server->quiescing};
        map_put(&draft->by_id, id_slice(&server->id), &servers[index]);
        draft->servers[index] = (struct server_record){server->id, server->address};
    }
}

static void add_tablet(struct draft *draft, struct board_tablet tablet) {
    tablet.table = draft->tables;
    tablet.range = draft->ranges;
    draft->board.tablets[draft->board.tablet_count++] = tablet;
}

/* Less the ranges that change drops, if there is one. */
static void add_fixed(struct draft *draft, const struct table *table,
                      const struct table_change *change) {
    draft->tables++;
    for (size_t i = 0, dropped = 0; i < table->ranges.count; i++, draft->ranges++) {
        if (change && dropped < change->dropped_count && change->dropped[dropped] == i) {
            dropped++;
            continue;
        }
        const struct range_record *range = table->ranges.items[i];
        for (size_t j = 0; j < range->tablet_count; j++) {
            struct board_tablet tablet = tablet_on_board(draft->request->master, &draft->board,
                                                         &draft->by_id, &range->tablets[j]);
            tablet.fixed = true;
            add_tablet(draft, tablet);
        }
    }
}

static void add_tablets(struct draft *draft, const struct table *table) {
    const struct catalog *catalog = &draft->request->master->group.catalog;
    const struct table_change *change = &draft->change;
    size_t added = 0;
    for (size_t i = 0; i < change->added_count; i++) added += change->added[i]->tablet_count;
    draft->board.tablets =
        xcalloc(map_count(&catalog->tablets) + added, sizeof(struct board_tablet));
    MAP_EACH (entry, &catalog->tables)
        if (entry->value != table) add_fixed(draft, entry->value, NULL);
    add_fixed(draft, table, change);
    draft->first_new = draft->board.tablet_count;
    for (size_t i = 0; i < change->added_count; i++, draft->ranges++)
        for (size_t j = 0; j < change->added[i]->tablet_count; j++)
            add_tablet(draft,
                       (struct board_tablet){.replication = draft->founders, .leader = NOWHERE});
}

static struct error *choose(void *draft) {
    placement_choose(&((struct draft *)draft)->board);
    return NULL;
}

/* The command */

static void take_places(struct draft *draft) {
    size_t next = draft->first_new;
    for (size_t i = 0; i < draft->change.added_count; i++) {
        const struct range_record *range = draft->change.added[i];
        for (size_t j = 0; j < range->tablet_count; j++) {
            const struct board_tablet *placed = &draft->board.tablets[next++];
            struct tablet_record *tablet = &range->tablets[j];
            tablet->id = id_random(draft->request->master->env);
            tablet->replica_count = placed->replica_count;
            for (size_t k = 0; k < placed->replica_count; k++)
                tablet->replicas[k].server = draft->servers[placed->replicas[k].server].id;
        }
    }
}

static struct error *commit(struct draft *draft) {
    struct buffer command CLEANUP(buffer_release) = {0};
    size_t server_count = draft->board.server_count;
    if (draft->creates) {
        draft->table.ranges.items = draft->change.added;
        draft->table.ranges.count = draft->change.added_count;
        command_create_table(&draft->table, draft->servers, server_count, &command);
    } else {
        command_alter_table(&draft->table, &draft->change, draft->servers, server_count, &command);
    }
    return request_commit(draft->request, buffer_slice(&command));
}

static uint64_t term_led(const struct catalog_group *group) {
    return catalog_group_leads(group) ? raft_group_status(group->raft).term : 0;
}

/* An alter borrows from the catalog's table. That may have changed meanwhile, or have gone with the
 * whole catalog, for a copy of another leader's. */
static struct error *check_basis(const struct draft *draft) {
    const struct catalog_group *group = &draft->request->master->group;
    if (!draft->term || term_led(group) != draft->term)
        return error_new(ERR_NOT_LEADER, "this master stopped leading");
    const struct table *table = map_get(&group->catalog.tables, id_slice(&draft->table.id));
    if (draft->creates || (table && table->revision == draft->table.revision)) return NULL;
    return error_new(ERR_BUSY, "another change to the table came first; try again");
}

static void on_chosen(void *arg, struct error *err) {
    struct draft *draft = arg;
    take_places(draft);
    if (!err) err = check_basis(draft);
    if (!err) err = commit(draft);
    free(draft->board.tablets);
    schema_unref(draft->change.traits.schema);
    request_release(draft->request, err);
}

struct error *place_and_commit(struct request *request, const struct table *table,
                               const struct table_change *change) {
    struct master *master = request->master;
    struct draft *draft = ARENA_NEW(request->arena, struct draft, 1);
    *draft =
        (struct draft){request, *table, *change, .term = term_led(&master->group),
                       .creates = !map_get(&master->group.catalog.tables, id_slice(&table->id))};
    if (change->added_count == 0) return commit(draft);

    /* In this order, since a server may fall silent between the two but not be heard anew. */
    add_servers(draft);
    uint32_t wanted = change->traits.replication;
    draft->founders = (uint32_t)MIN(wanted, draft->board.server_count);
    bool makes_do = request->is_urgent && draft->founders > wanted / 2; /* Healing adds the rest. */
    struct error *err = makes_do ? NULL : check_replication(request, (int32_t)wanted);
    if (!err) add_tablets(draft, table);
    map_release(&draft->by_id);
    TRY(err);
    schema_ref(change->traits.schema);
    request_hold(request);
    env_work(master->env, LANE_FOREGROUND, choose, on_chosen, draft);
    return NULL;
}
