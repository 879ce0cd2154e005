/* Which tablet servers get the replicas of new tablets. */
#include "master/ops/define.h"
#include "master/placement.h"

static size_t count_live(const struct master *master) {
    uint64_t now_ms = env_now_ms(master->env);
    size_t live = 0;
    MAP_EACH (entry, &master->roster.servers) live += tserver_is_live(entry->value, now_ms);
    return live;
}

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
    size_t live = count_live(request->master);
    if ((size_t)wanted <= live) return NULL;
    bool final = !master_is_settling(request->master);
    if (final) request->code = KUDU__MASTER_ERROR__CODE__TOO_MANY_REPLICAS;
    return error_new(final ? ERR_INVALID : ERR_UNAVAILABLE,
                     "%d replica%s requested, %zu tablet server%s live", wanted,
                     wanted == 1 ? "" : "s", live, live == 1 ? " is" : "s are");
}

static void count_loads(const struct master *master, const struct table *table,
                        const struct server_list *servers, struct placement_server *loads) {
    struct map by_id CLEANUP(map_release) = {0};
    for (size_t i = 0; i < servers->count; i++)
        map_put(&by_id, id_slice(&servers->records[i].id), &loads[i]);
    MAP_EACH (entry, &master->group.catalog.tablets) {
        const struct tablet_record *tablet = entry->value;
        int leader = roster_leader(&master->roster, tablet);
        for (size_t i = 0; i < tablet->replica_count; i++) {
            struct placement_server *load = map_get(&by_id, id_slice(&tablet->replicas[i].server));
            if (!load) continue;
            bool leads = (int)i == MAX(leader, 0), own = tablet->table == table;
            load->replicas++;
            load->leaders += leads;
            load->own_replicas += own;
            load->own_leaders += own && leads;
        }
    }
}

/* Lists the live servers, and gives their loads in the same order. */
static struct placement_server *find_candidates(struct request *request, const struct table *table,
                                                struct server_list *servers) {
    const struct master *master = request->master;
    size_t known = map_count(&master->roster.servers);
    *servers = (struct server_list){ARENA_NEW(request->arena, struct server_record, known), 0};
    struct placement_server *loads = ARENA_NEW(request->arena, struct placement_server, known);
    uint64_t now_ms = env_now_ms(master->env);
    MAP_EACH (entry, &master->roster.servers) {
        const struct tserver_entry *server = entry->value;
        if (!tserver_is_live(server, now_ms)) continue;
        servers->records[servers->count] = (struct server_record){server->id, server->address};
        loads[servers->count++].rack = server->rack;
    }
    count_loads(master, table, servers, loads);
    return loads;
}

struct error *place_ranges(struct request *request, const struct table *table,
                           const struct table_change *change, struct server_list *servers) {
    *servers = (struct server_list){0};
    if (change->added_count == 0) return NULL;
    size_t replication = change->traits.replication, tablets = 0;
    /* In this order, since a server may fall silent between the two but not be heard anew. */
    struct placement_server *loads = find_candidates(request, table, servers);
    TRY(check_replication(request, (int32_t)replication));

    size_t *sizes = ARENA_NEW(request->arena, size_t, change->added_count);
    for (size_t i = 0; i < change->added_count; i++)
        tablets += sizes[i] = change->added[i]->tablet_count;
    size_t *chosen = ARENA_NEW(request->arena, size_t, tablets * replication);
    placement_choose(
        &(struct placement_request){loads, servers->count, sizes, change->added_count, replication},
        chosen);
    for (size_t i = 0; i < change->added_count; i++) {
        for (size_t j = 0; j < sizes[i]; j++) {
            struct tablet_record *tablet = &change->added[i]->tablets[j];
            tablet->id = id_random(request->master->env);
            while (tablet->replica_count < replication)
                tablet->replicas[tablet->replica_count++].server = servers->records[*chosen++].id;
        }
    }
    return NULL;
}
