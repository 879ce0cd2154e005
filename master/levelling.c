#include "master/levelling.h"

#include "base/log.h"
#include "master/state.h"

/* The lowest of what the servers can read, and of what they are pledged to. */
struct floor {
    uint32_t newest, pledged;
};

/* NULL is a server that has not been heard. */
static void lower(struct floor *floor, const struct claim *claim) {
    floor->newest = claim ? MIN(floor->newest, claim->range.newest) : 0;
    floor->pledged = claim ? MIN(floor->pledged, claim->pledged) : 0;
}

static void lower_for_masters(const struct master *master, struct floor *floor) {
    const struct raft_members *members = raft_group_status(master->group.raft).members;
    for (size_t i = 0; i < members->count; i++) {
        if (id_equal(members->items[i].server, master->server->id)) continue;
        const struct sighting *sighting = census_find(master, members->items[i].server);
        lower(floor, sighting ? &sighting->claim : NULL);
    }
}

static void lower_for_tservers(const struct master *master, struct floor *floor) {
    const struct catalog *catalog = &master->group.catalog;
    uint64_t now_ms = env_now_ms(master->env);
    MAP_EACH (entry, &master->roster.servers) {
        const struct tserver_entry *server = entry->value;
        if (!server->replaced && !server_is_retired(master, server->id, now_ms))
            lower(floor, &server->claim);
    }
    MAP_EACH (entry, &catalog->tablets) {
        const struct tablet_record *tablet = entry->value;
        for (size_t i = 0; i < tablet->replica_count; i++) {
            const struct tserver_entry *server =
                roster_find(&master->roster, tablet->replicas[i].server);
            lower(floor, server ? &server->claim : NULL);
        }
    }
    /* One that is live and holds nothing should not be shut out for being heard a second late. */
    if (map_count(&catalog->servers) && master_is_settling(master)) lower(floor, NULL);
}

static void on_raised(void *arg, struct error *err) {
    struct master *master = arg;
    if (!err) log_info("the cluster is at level %u", master->levelling.proposed);
    master->levelling.proposed = 0;
    log_failure(LOG_DEBUG, err, "could not raise the cluster's level");
}

void levelling_review(struct master *master) {
    struct levelling *levelling = &master->levelling;
    struct claim own = claim_of(master->server);
    uint32_t level = catalog_level(&master->group.catalog);
    levelling->aim = 0;
    if (!catalog_group_leads(&master->group) || level >= own.range.newest) return;

    struct floor floor = {own.range.newest, own.pledged};
    lower_for_masters(master, &floor);
    lower_for_tservers(master, &floor);
    levelling->aim = floor.newest;
    levels_heed(master->server, level, levelling->aim);
    if (floor.pledged <= level || levelling->proposed) return;

    struct buffer command CLEANUP(buffer_release) = {0};
    command_raise_level(floor.pledged, &command);
    levelling->proposed = floor.pledged;
    struct error *err =
        catalog_group_propose(&master->group, buffer_slice(&command), on_raised, master);
    if (err) on_raised(master, err);
}

bool levelling_judge(const struct master *master, struct tserver_entry *server) {
    bool lagged = server->lags_level;
    server->lags_level = server->claim.pledged < catalog_level(&master->group.catalog);
    return server->lags_level != lagged;
}

void levelling_follow(struct master *master) {
    uint32_t level = catalog_level(&master->group.catalog);
    if (level == master->levelling.followed) return;
    master->levelling.followed = level;
    levels_heed(master->server, level, 0);
    MAP_EACH (entry, &master->roster.servers) levelling_judge(master, entry->value);
}

struct error *levelling_check_newcomer(const struct master *master, struct claim claim,
                                       const struct address *address) {
    uint32_t level = MAX(catalog_level(&master->group.catalog), master->levelling.proposed);
    char *who AUTO_FREE = xformat("the master at %s", address_format(address).text);
    TRY(level_range_check(claim.range, level, who));
    if (claim.pledged >= level) return NULL;
    return error_new(ERR_BUSY, "%s is not ready for level %u yet", who, level);
}

Puku__Levels *levelling_to_pb(const struct master *master, struct arena *arena) {
    return levels_to_pb(master->server, master->levelling.aim, arena);
}
