#include "base/log.h"
#include "master/ops/request.h"

static struct error *check_cluster(const Puku__HeartbeatRequest *in, struct id ours) {
    if (!in->has_cluster_id) return NULL;
    struct id theirs;
    TRY(id_from_pb(in->cluster_id, &theirs));
    if (id_equal(theirs, ours)) return NULL;
    return error_new(ERR_INVALID,
                     "tablet server %s belongs to cluster %s, but this master to %s; check its "
                     "folder and its list of masters",
                     in->address, id_format(theirs).text, id_format(ours).text);
}

struct error *op_heartbeat(struct request *request) {
    struct master *master = request->master;
    const struct id *cluster_id = &master->group.founding.cluster_id;
    TRY(catalog_group_check_formed(&master->group));
    TRY(check_cluster(request->in, *cluster_id));

    size_t known = map_count(&master->roster.servers);
    struct tserver_entry *server;
    bool news;
    TRY(roster_hear(&master->roster, request->in, env_now_ms(master->env), &server, &news));
    if (map_count(&master->roster.servers) > known)
        log_info("heard from tablet server %s at %s", id_format(server->id).text,
                 address_format(&server->address).text);
    if (news) reconciler_wake(master);
    held_lookups_review(master);

    Puku__HeartbeatReply *out = request->out;
    out->cluster_id = pb_id(cluster_id);
    PB_SET(out, wants_full, !server->complete);
    return NULL;
}
