/* The routes about tables. The catalog says which there are, the check how they fare, and the
 * tablet servers how busy they are. */
#include "master/pages/internal.h"

enum { MAP_MAX_CELLS = 5000 };

struct listed_table {
    const struct table *table;
    const struct checked_table *checked;
    const Puku__ActivityReply__Table *activity; /* NULL if no server has told of it. */
    double weight;                              /* The heaviest comes first. */
};

struct error *find_visible_table(const struct api_call *call, const char *name,
                                 const struct table **out) {
    const struct master *master = call->api->owner;
    TRY(name_check("table name", slice_of_text(name)));
    TRY(api_check_sight(call, name));
    *out = map_get(&master->group.catalog.tables_by_name, slice_of_text(name));
    return *out ? NULL : error_new(ERR_NOT_FOUND, "table \"%s\" does not exist", name);
}

static int compare_with_name(const void *name, const void *table) {
    return strcmp(name, (*(const Puku__ActivityReply__Table *const *)table)->name);
}

static struct listed_table look_up(const struct api_call *call, const struct table *table) {
    const struct doings *doings = call->editions[SOURCE_ACTIVITY];
    const char *name = table->traits.name;
    const Puku__ActivityReply__Table *const *found = NULL;
    if (doings && doings->activity.n_tables)
        found = bsearch(name, (const void *)doings->activity.tables, doings->activity.n_tables,
                        sizeof(void *), compare_with_name);
    return (struct listed_table){table, checkup_table(call->editions[SOURCE_CHECK], name),
                                 .activity = found ? *found : NULL};
}

/* Listing */

enum table_order { BY_NAME, BY_STATE, BY_ROWS, BY_SIZE, BY_WRITES, BY_SCANS };
static const char *const ORDERS[] = {"name", "state", "rows", "size", "writes", "scans", NULL};

static size_t worst_state(const struct tally *tally) {
    size_t state = TABLET_STATE_COUNT - 1;
    while (state && !tally->by_state[state]) state--;
    return state;
}

static double weight_of(const struct listed_table *listed, enum table_order order) {
    const struct tally *tally = &listed->checked->tally;
    switch (order) {
    case BY_NAME: return 0;
    case BY_STATE: return (double)worst_state(tally);
    case BY_ROWS: return (double)tally->rows;
    case BY_SIZE: return (double)tally->disk_bytes;
    case BY_WRITES: return listed->activity ? listed->activity->rates->rows_written : 0;
    case BY_SCANS: return listed->activity ? listed->activity->rates->rows_scanned : 0;
    }
    UNREACHABLE();
}

static int compare_tables(const void *a, const void *b) {
    const struct listed_table *x = a, *y = b;
    return COMPARE(y->weight, x->weight)
               ?: strverscmp(x->table->traits.name, y->table->traits.name);
}

typedef json_t *row_fn(const struct api_call *call, const struct listed_table *listed);

static struct error *list_tables(struct api_call *call, size_t most, row_fn *row) {
    const struct map *tables = &((const struct master *)call->api->owner)->group.catalog.tables;
    const char *match = "";
    size_t order = BY_NAME, count = 0;
    struct window window;
    TRY(api_text(call, "match", &match));
    TRY(api_choice(call, "sort", ORDERS, &order));
    TRY(api_window(call, &window));
    window.limit = MIN(window.limit, most);
    struct listed_table *all =
        ARENA_NEW(&call->http->arena, struct listed_table, map_count(tables));
    MAP_EACH (entry, tables) {
        const struct table *table = entry->value;
        if (!strcasestr(table->traits.name, match) || !api_may_see(call, table->traits.name))
            continue;
        all[count] = look_up(call, table);
        all[count].weight = weight_of(&all[count], (enum table_order)order);
        count++;
    }
    if (count) qsort(all, count, sizeof *all, compare_tables);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        if (window_admits(&window)) json_push(list, row(call, &all[i]));
    api_put_window(call, &window, "tables", list);
    return NULL;
}

/* A table */

static json_t *json_of_lake(const Puku__LakeReply *lake) {
    if (!lake) return json_null();
    return JSON_OF(
        {"format", json_of_text(lake->format)}, {"location", json_of_text(lake->location)},
        {"lag_ms", json_of_count_if(lake->has_lag_ms, lake->lag_ms)},
        {"files", json_of_count(lake->files)}, {"bytes", json_of_count(lake->bytes)},
        {"pending_plans", json_of_count(lake->pending_plans)},
        {"cold_ranges", json_of_count(lake->cold_ranges)},
        {"cold_bytes", json_of_count(lake->cold_bytes)}, {"error", json_of_text(lake->last_error)});
}

static json_t *json_of_table(const struct api_call *call, const struct listed_table *listed) {
    const struct table *table = listed->table;
    const struct tally *tally = &listed->checked->tally;
    uint64_t now = hybrid_clock_now(call->api->server->clock), lag_ms = 0;
    MAP_EACH (entry, &table->holds.consumers)
        lag_ms = MAX(lag_ms, consumer_lag_ms(entry->value, now));
    return JSON_OF({"id", json_of_id(table->id)}, {"name", json_of_text(table->traits.name)},
                   {"comment", json_of_text(table->traits.comment)},
                   {"state", json_of_text(TABLET_STATES[worst_state(tally)])},
                   {"is_soft_deleted", json_boolean(table->traits.purge_wall_us)},
                   {"replication", json_of_count(table->traits.replication)},
                   {"tally", json_of_tally(tally)},
                   {"compression", json_of_compression(listed->activity)},
                   {"rates", json_of_rates(listed->activity ? listed->activity->rates : NULL)},
                   {"lake", json_of_lake(listed->checked->lake)},
                   {"consumers", json_of_count(map_count(&table->holds.consumers))},
                   {"consumer_lag_ms", json_of_count(lag_ms)});
}

struct error *answer_tables(struct api_call *call) {
    return list_tables(call, SIZE_MAX, json_of_table);
}

static json_t *json_of_consumers(const struct master *master, const struct table *table) {
    json_t *list = json_array();
    uint64_t now = hybrid_clock_now(master->server->clock);
    uint64_t max_hold_ms = catalog_max_hold_ms(&master->group.catalog, table);
    MAP_EACH (entry, &table->holds.consumers) {
        const struct consumer *consumer = entry->value;
        json_push(list, JSON_OF({"name", json_of_text(consumer->name)},
                                {"lag_ms", json_of_count(consumer_lag_ms(consumer, now))},
                                {"max_hold_ms", json_of_count(max_hold_ms)},
                                {"committed_ms",
                                 json_of_count(timestamp_to_us(consumer->committed) / 1000)}));
    }
    return list;
}

struct error *answer_table(struct api_call *call) {
    const char *name = NULL;
    const struct table *table;
    TRY(api_text(call, "name", &name));
    if (!name) return error_new(ERR_INVALID, "name a table: /api/table?name=orders");
    TRY(find_visible_table(call, name, &table));
    struct listed_table listed = look_up(call, table);
    JSON_ADD(call->out, {"table", json_of_table(call, &listed)},
             {"consumers", json_of_consumers(call->api->owner, table)});
    put_definition(call->out, table);
    return NULL;
}

/* The map */

struct cell_counts {
    size_t replicas, leaders, ailing;
};

static json_t *json_of_map_row(const struct api_call *call, const struct listed_table *listed) {
    const struct checkup *checkup = call->editions[SOURCE_CHECK];
    size_t count = checkup->view.servers.count;
    struct cell_counts *cells = ARENA_NEW(&call->http->arena, struct cell_counts, count);
    VEC_EACH (each, &listed->checked->tablets) {
        const struct view_tablet *tablet = *each;
        for (size_t i = 0; i < tablet->replica_count; i++) {
            const struct view_replica *replica = &tablet->replicas[i];
            struct cell_counts *cell = &cells[checkup_server(checkup, replica->server)->index];
            cell->replicas++;
            if (!replica_counts(replica) && !(replica->learner && server_is_up(replica->server)))
                cell->ailing++;
            else
                cell->leaders += replica->server == tablet->leader;
        }
    }
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_push(list, JSON_OF({"replicas", json_of_count(cells[i].replicas)},
                                {"leaders", json_of_count(cells[i].leaders)},
                                {"ailing", json_of_count(cells[i].ailing)}));
    return JSON_OF({"name", json_of_text(listed->table->traits.name)},
                   {"state", json_of_text(TABLET_STATES[worst_state(&listed->checked->tally)])},
                   {"cells", list});
}

struct error *answer_map(struct api_call *call) {
    const struct checkup *checkup = call->editions[SOURCE_CHECK];
    TRY(list_tables(call, DIV_CEIL(MAP_MAX_CELLS, checkup->view.servers.count ?: 1),
                    json_of_map_row));
    json_t *servers = json_array();
    VEC_EACH (each, &checkup->view.servers) {
        const struct view_server *server = *each;
        json_push(servers,
                  JSON_OF({"id", json_of_id(server->id)},
                          {"address", json_of_text(server->address)},
                          {"rack", json_of_text(server->rack)},
                          {"is_up", json_boolean(server_is_up(server))},
                          {"replicas", json_of_count(server->replicas)},
                          {"leaders", json_of_count(checkup_server(checkup, server)->leaders)}));
    }
    JSON_ADD(call->out, {"servers", servers});
    return NULL;
}
