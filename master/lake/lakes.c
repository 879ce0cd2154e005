#include "master/lake/lakes.h"

#include "master/lake/keeper.h"

enum { DEFAULT_LINGER_MS = 5 * 60 * 1000 };

struct lakes lakes_with(const struct master_options *options) {
    return (struct lakes){
        .root = options->lake ? xstrdup(options->lake) : NULL,
        .linger_ms = options->lake_linger_ms ?: DEFAULT_LINGER_MS,
        .upheavals = UINT64_MAX,
    };
}

struct error *lakes_check_root(const struct lakes *lakes) {
    if (lakes->root) return NULL;
    return error_new(ERR_INVALID, "the cluster has no lake; start its masters with --lake");
}

struct keeper *lakes_keeper(struct master *master, struct lake_key key) {
    struct keeper *keeper = map_get(&master->lakes.keepers, lake_key_slice(&key));
    if (keeper) return keeper;
    keeper = keeper_new(master, key);
    map_put(&master->lakes.keepers, lake_key_slice(&key), keeper);
    return keeper;
}

static void make_keepers(void *arg) {
    struct master *master = arg;
    const struct catalog *catalog = &master->group.catalog;
    if (!catalog_group_leads(&master->group)) return;
    master->lakes.upheavals = catalog->upheavals;
    MAP_EACH (entry, &catalog->lakes)
        keeper_wake(lakes_keeper(master, ((const struct lake_record *)entry->value)->key));
    MAP_EACH (entry, &catalog->tables) {
        const struct table *table = entry->value;
        struct lake_key key = {table->id, settings_lake_format(table->traits.settings)};
        if (key.format) keeper_wake(lakes_keeper(master, key));
    }
}

void lakes_wake(struct master *master) {
    struct lakes *lakes = &master->lakes;
    if (!catalog_group_leads(&master->group)) {
        MAP_EACH (entry, &lakes->keepers) keeper_dismiss(entry->value);
        lakes->upheavals = UINT64_MAX;
    } else if (lakes->upheavals != master->group.catalog.upheavals) {
        env_timer_start(master->env, &lakes->timer, 0, make_keepers, master);
    }
}

bool lakes_each(struct master *master, lake_visit_fn *visit, void *arg) {
    bool is_complete = master->lakes.upheavals != UINT64_MAX;
    MAP_EACH (entry, &master->lakes.keepers) {
        const struct keeper *keeper = entry->value;
        const struct table *table = keeper_table(keeper);
        if (!table || table->traits.purge_wall_us) continue;
        is_complete &= keeper->state != NULL;
        if (keeper->state && keeper->state->commits.count)
            visit(arg, table->traits.name, keeper->state);
    }
    return is_complete;
}
