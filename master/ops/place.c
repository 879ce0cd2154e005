/* Which tablet servers get the replicas of new tablets. */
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

/* The cluster as a board, in which only new tablets are not fixed. */
struct draft {
    const struct master *master;
    struct board board;
    struct map by_id; /* struct board_server */
    uint32_t tables, ranges;
};

static void draft_release(struct draft *draft) {
    map_release(&draft->by_id);
    free(draft->board.tablets);
}

/* Lists the servers that can take replicas, in the board's order. */
static void add_servers(struct draft *draft, struct arena *arena, struct server_list *list) {
    const struct master *master = draft->master;
    size_t known = map_count(&master->roster.servers);
    *list = (struct server_list){ARENA_NEW(arena, struct server_record, known), 0};
    struct board_server *servers = ARENA_NEW(arena, struct board_server, known);
    uint64_t now_ms = env_now_ms(master->env);
    MAP_EACH (entry, &master->roster.servers) {
        const struct tserver_entry *server = entry->value;
        if (!server_is_open(master, server->id, now_ms)) continue;
        servers[list->count] = (struct board_server){server->rack, server->quiescing};
        map_put(&draft->by_id, id_slice(&server->id), &servers[list->count]);
        list->records[list->count++] = (struct server_record){server->id, server->address};
    }
    draft->board.servers = servers;
    draft->board.server_count = list->count;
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
            struct board_tablet tablet =
                tablet_on_board(draft->master, &draft->board, &draft->by_id, &range->tablets[j]);
            tablet.fixed = true;
            add_tablet(draft, tablet);
        }
    }
}

/* Returns the first of the new tablets, which come last. */
static const struct board_tablet *add_tablets(struct draft *draft, const struct table *table,
                                              const struct table_change *change) {
    const struct catalog *catalog = &draft->master->group.catalog;
    size_t added = 0;
    for (size_t i = 0; i < change->added_count; i++) added += change->added[i]->tablet_count;
    draft->board.tablets =
        xcalloc(map_count(&catalog->tablets) + added, sizeof(struct board_tablet));
    MAP_EACH (entry, &catalog->tables)
        if (entry->value != table) add_fixed(draft, entry->value, NULL);
    add_fixed(draft, table, change);
    for (size_t i = 0; i < change->added_count; i++, draft->ranges++)
        for (size_t j = 0; j < change->added[i]->tablet_count; j++)
            add_tablet(draft, (struct board_tablet){.replication = change->traits.replication,
                                                    .leader = NOWHERE});
    return &draft->board.tablets[draft->board.tablet_count - added];
}

struct error *place_ranges(struct request *request, const struct table *table,
                           const struct table_change *change, struct server_list *servers) {
    *servers = (struct server_list){0};
    if (change->added_count == 0) return NULL;
    struct draft draft CLEANUP(draft_release) = {.master = request->master};
    /* In this order, since a server may fall silent between the two but not be heard anew. */
    add_servers(&draft, request->arena, servers);
    TRY(check_replication(request, (int32_t)change->traits.replication));

    const struct board_tablet *placed = add_tablets(&draft, table, change);
    placement_choose(&draft.board);
    for (size_t i = 0; i < change->added_count; i++) {
        for (size_t j = 0; j < change->added[i]->tablet_count; j++, placed++) {
            struct tablet_record *tablet = &change->added[i]->tablets[j];
            tablet->id = id_random(request->master->env);
            tablet->replica_count = placed->replica_count;
            for (size_t k = 0; k < placed->replica_count; k++)
                tablet->replicas[k].server = servers->records[placed->replicas[k].server].id;
        }
    }
    return NULL;
}
