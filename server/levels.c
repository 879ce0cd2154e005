#include "server/levels.h"

#include "base/log.h"
#include "server/cluster.h"

uint32_t server_level(const struct server *server) {
    return atomic_load(&server->level);
}

struct error *level_require(const struct server *server, enum cluster_level level,
                            const char *feature) {
    if (server_level(server) >= level) return NULL;
    return error_new(claim_of(server).pledged >= level ? ERR_UNAVAILABLE : ERR_UNSUPPORTED,
                     "the cluster is at level %u, and needs %u for %s; upgrade the servers that "
                     "puku cluster status shows with a lower max_level",
                     server_level(server), level, feature);
}

/* Claims */

struct claim claim_of(const struct server *server) {
    return (struct claim){server->identity->levels, atomic_load(&server->identity->pledged)};
}

struct claim claim_from_pb(const Puku__Levels *pb) {
    if (!pb) return (struct claim){{LEVEL_FIRST, LEVEL_FIRST}, LEVEL_FIRST};
    return (struct claim){{pb->oldest, pb->newest}, MIN(pb->pledged, pb->newest)};
}

struct error *level_range_check(struct level_range range, uint32_t level, const char *who) {
    if (range.newest < level)
        return error_new(ERR_UNSUPPORTED,
                         "the cluster is at level %u, and %s reads only up to %u; run a newer "
                         "release there, or raise its --max-level",
                         level, who, range.newest);
    if (range.oldest > level)
        return error_new(ERR_INVALID,
                         "the cluster is at level %u, and %s needs at least %u; first upgrade the "
                         "cluster to a release in between",
                         level, who, range.oldest);
    return NULL;
}

Puku__Levels *levels_to_pb(const struct server *server, uint32_t aim, struct arena *arena) {
    struct claim claim = claim_of(server);
    Puku__Levels *pb = pb_new(arena, &puku__levels__descriptor);
    pb->oldest = claim.range.oldest;
    pb->newest = claim.range.newest;
    pb->pledged = claim.pledged;
    pb->cluster = server_level(server);
    pb->aim = aim;
    return pb;
}

/* Pledging */

struct pledge {
    struct server *server;
    uint32_t level;
};

static struct error *write_pledge(void *arg) {
    const struct pledge *pledge = arg;
    return identity_pledge(pledge->server->identity, pledge->level);
}

/* After a failure, the next word from a master has it tried again. */
static void on_pledged(void *arg, struct error *err) {
    struct pledge *pledge AUTO_FREE = arg;
    atomic_store(&pledge->server->is_pledging, false);
    if (!err)
        log_info("this server's folders are now of level %u, which older releases refuse",
                 pledge->level);
    log_failure(LOG_WARN, err, "could not ready this server for level %u", pledge->level);
}

static void pledge_to(struct server *server, uint32_t level) {
    struct claim claim = claim_of(server);
    if (level > claim.pledged && level <= claim.range.newest &&
        !atomic_exchange(&server->is_pledging, true))
        env_work(server->env, LANE_BACKGROUND, write_pledge, on_pledged,
                 NEW(struct pledge, server, level));
}

bool levels_prepare(struct server *server, uint32_t level) {
    struct level_range range = claim_of(server).range;
    if (level > range.newest)
        cluster_refuse(server, level_range_check(range, level, "this server"));
    else
        pledge_to(server, level);
    return level <= range.newest;
}

bool levels_heed(struct server *server, uint32_t level, uint32_t aim) {
    if (!levels_prepare(server, level)) return false;
    for (uint32_t known = server_level(server); known < level;)
        if (atomic_compare_exchange_weak(&server->level, &known, level)) break;
    pledge_to(server, aim);
    return true;
}
