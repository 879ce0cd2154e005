#include "master/members/atlas.h"

#include "master/state.h"

struct server_set servers_of(const struct tablet_record *tablet) {
    struct server_set set = {.count = tablet->replica_count};
    for (size_t i = 0; i < set.count; i++) set.items[i] = tablet->replicas[i].server;
    return set;
}

size_t server_set_count(const struct server_set *set, struct id server) {
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++) count += id_equal(set->items[i], server);
    return count;
}

size_t atlas_find(const struct atlas *atlas, struct id server) {
    const struct site *site = map_get(&atlas->by_server, id_slice(&server));
    return site ? (size_t)(site - atlas->sites) : SIZE_MAX;
}

static void add_site(struct atlas *atlas, struct id server, uint64_t now_ms) {
    if (atlas_find(atlas, server) != SIZE_MAX) return;
    const struct master *master = atlas->master;
    const struct tserver_entry *heard = roster_find(&master->roster, server);
    enum server_mode mode = catalog_mode(&master->group.catalog, server);
    struct site *site = &atlas->sites[atlas->site_count++];
    *site = (struct site){server,
                          heard ? arena_text(&atlas->arena, slice_of_text(heard->rack)) : "",
                          .open = server_is_open(master, server, now_ms),
                          .leaving = mode == MODE_DECOMMISSIONED,
                          .resting = mode == MODE_MAINTENANCE,
                          .quiescing = heard && heard->quiescing};
    map_put(&atlas->by_server, id_slice(&server), site);
}

/* The sites of a tablet's holders. */
static struct plan_goal sites_of(const struct atlas *atlas, const struct tablet_record *tablet) {
    struct server_set holders = atlas->holders(atlas->master, tablet);
    struct plan_goal found = {0};
    for (size_t i = 0; i < holders.count; i++) {
        found.sites[found.count] = atlas_find(atlas, holders.items[i]);
        found.count += found.sites[found.count] != SIZE_MAX;
    }
    return found;
}

void atlas_take(struct atlas *atlas, uint64_t now_ms) {
    const struct catalog *catalog = &atlas->master->group.catalog;
    const struct roster *roster = &atlas->master->roster;
    size_t most = map_count(&catalog->servers) + map_count(&roster->servers);
    atlas->sites = xcalloc(most, sizeof(struct site));
    atlas->traffic = xcalloc(most, sizeof(struct traffic));
    MAP_EACH (entry, &catalog->servers)
        add_site(atlas, ((const struct server_record *)entry->value)->id, now_ms);
    MAP_EACH (entry, &roster->servers)
        add_site(atlas, ((const struct tserver_entry *)entry->value)->id, now_ms);
    MAP_EACH (entry, &catalog->tablets) {
        const struct tablet_record *tablet = entry->value;
        struct plan_goal held = sites_of(atlas, tablet);
        for (size_t i = 0; i < held.count; i++) atlas->sites[held.sites[i]].replicas++;
        int leader = roster_leader(roster, tablet);
        if (leader >= 0) atlas->sites[atlas_find(atlas, tablet->replicas[leader].server)].leaders++;
    }
}

void atlas_release(struct atlas *atlas) {
    free(atlas->sites);
    free(atlas->traffic);
    map_release(&atlas->by_server);
    map_release(&atlas->tallies);
    arena_release(&atlas->arena);
    *atlas = (struct atlas){0};
}

/* Tallies are made when first needed. A table's is kept under its id, a range's under its first
 * tablet's. */

static void tally_range(const struct atlas *atlas, const struct range_record *range,
                        uint32_t *tally) {
    for (size_t i = 0; i < range->tablet_count; i++) {
        struct plan_goal held = sites_of(atlas, &range->tablets[i]);
        for (size_t j = 0; j < held.count; j++) tally[held.sites[j]]++;
    }
}

static uint32_t *tally_of(struct atlas *atlas, const struct table *table,
                          const struct range_record *range) {
    struct slice key = id_slice(range ? &range->tablets[0].id : &table->id);
    uint32_t *tally = map_get(&atlas->tallies, key);
    if (tally) return tally;
    tally = ARENA_NEW(&atlas->arena, uint32_t, atlas->site_count);
    map_put(&atlas->tallies, key, tally);
    if (range)
        tally_range(atlas, range, tally);
    else
        VEC_EACH (each, &table->ranges) tally_range(atlas, *each, tally);
    return tally;
}

/* A tablet's members may have changed since they were counted, so no count is taken below zero. */
void atlas_lift(struct atlas *atlas, const struct tablet_record *tablet) {
    uint32_t *in_table = tally_of(atlas, tablet->table, NULL);
    uint32_t *in_range = tally_of(atlas, tablet->table, tablet->range);
    struct plan_goal held = sites_of(atlas, tablet);
    for (const size_t *site = held.sites; site < held.sites + held.count; site++) {
        in_table[*site] -= in_table[*site] > 0;
        in_range[*site] -= in_range[*site] > 0;
        atlas->sites[*site].replicas -= atlas->sites[*site].replicas > 0;
    }
    for (size_t i = 0; i < atlas->site_count; i++) {
        struct site *site = &atlas->sites[i];
        site->table_replicas = in_table[i];
        site->range_replicas = in_range[i];
        site->has_leftover = tablet_index_of(tablet, site->server) < 0 &&
                             roster_report(&atlas->master->roster, site->server, tablet->id);
    }
}

void atlas_put_back(struct atlas *atlas, const struct tablet_record *tablet) {
    uint32_t *in_table = tally_of(atlas, tablet->table, NULL);
    uint32_t *in_range = tally_of(atlas, tablet->table, tablet->range);
    struct plan_goal held = sites_of(atlas, tablet);
    for (const size_t *site = held.sites; site < held.sites + held.count; site++) {
        in_table[*site]++;
        in_range[*site]++;
        atlas->sites[*site].replicas++;
    }
}
