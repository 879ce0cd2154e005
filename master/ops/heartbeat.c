#include "base/log.h"
#include "master/ops/request.h"
#include "server/cluster.h"
#include "server/members.h"

/* Tablet servers know each other by the addresses in lists of members, which may all be stale. */
static void find_peers(struct request *request) {
    const struct master *master = request->master;
    const Puku__HeartbeatRequest *in = request->in;
    Puku__HeartbeatReply *out = request->out;
    size_t count = MIN(in->n_lost_peers, map_count(&master->roster.servers));
    out->found_peers = ARENA_NEW(request->arena, Puku__Member *, count);
    for (size_t i = 0; i < in->n_lost_peers && out->n_found_peers < count; i++) {
        const struct tserver_entry *peer =
            map_get(&master->roster.servers, pb_slice(in->lost_peers[i]));
        if (!tserver_is_live(peer, env_now_ms(master->env))) continue;
        Puku__Member *pb = pb_new(request->arena, &puku__member__descriptor);
        pb->id = pb_id(&peer->id);
        pb->address = arena_format(request->arena, "%s", address_format(&peer->address).text);
        out->found_peers[out->n_found_peers++] = pb;
    }
}

struct error *op_heartbeat(struct request *request) {
    struct master *master = request->master;
    const Puku__HeartbeatRequest *in = request->in;
    Puku__HeartbeatReply *out = request->out;
    TRY(catalog_group_check_formed(&master->group));
    struct raft_members masters = cluster_masters(master->server);
    out->cluster_id = pb_id(&master->group.founding.cluster_id);
    PB_SET(out, server_id, pb_id(&master->server->id));
    out->masters = masters_to_pb(&masters, request->arena);
    out->levels = levelling_to_pb(master, request->arena);
    struct claim claim = claim_from_pb(in->levels);
    bool is_foreign =
        in->has_cluster_id && !slice_equal(pb_slice(in->cluster_id), pb_slice(out->cluster_id));
    uint32_t level = server_level(master->server);
    /* One that is too old gives up when it reads the reply, if it knows of levels at all. */
    if (is_foreign || (in->levels && claim.range.newest < level)) return NULL;
    TRY(level_range_check(claim.range, level, "this tablet server"));
    /* A server that has yet to join may choose another cluster, and must then have no replica. */
    if (!in->has_cluster_id) return NULL;

    size_t known = map_count(&master->roster.servers);
    struct tserver_entry *server;
    bool news;
    TRY(roster_hear(&master->roster, in, env_now_ms(master->env), &server, &news));
    server->claim = claim;
    server->wall_us = in->wall_us;
    if (levelling_judge(master, server)) news = master->roster.upheaval = true;
    if (map_count(&master->roster.servers) > known)
        log_info("heard from tablet server %s at %s", id_format(server->id).text,
                 address_format(&server->address).text);
    if (news) {
        reconciler_wake(master);
        balancer_wake(master);
    }
    held_lookups_review(master);

    if (in->has_wall_us) hybrid_clock_witness(master->server->clock, server->id, in->wall_us);
    PB_SET(out, wall_us, hybrid_clock_wall_us(master->server->clock));
    /* Servers that share no tablet must still accept each other's snapshots. */
    hybrid_clock_pass(master->server->clock, in->timestamp);
    PB_SET(out, timestamp, hybrid_clock_latest(master->server->clock));
    find_peers(request);
    warden_brief(master, server, in, out);
    PB_SET(out, wants_full, !server->complete);
    return NULL;
}
