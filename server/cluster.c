#include "server/cluster.h"

#include "base/log.h"

struct cluster_view {
    done_fn *refused;
    void *refused_arg;
    atomic_bool is_refused;

    struct mutex lock; /* Guards masters. */
    struct raft_members masters;
};

struct cluster_view *cluster_view_new(const struct server_options *options) {
    return NEW(struct cluster_view, .refused = options->refused,
               .refused_arg = options->refused_arg);
}

struct raft_members cluster_masters(const struct server *server) {
    LOCK_SCOPE(&server->cluster->lock);
    return server->cluster->masters;
}

bool cluster_learn_masters(struct server *server, const struct raft_members *masters) {
    struct cluster_view *view = server->cluster;
    LOCK_SCOPE(&view->lock);
    bool news = masters->count && (!view->masters.count || masters->index > view->masters.index);
    if (news) view->masters = *masters;
    return news;
}

/* Other clusters */

void strangers_count(struct strangers *strangers, struct id ours, const struct address *address,
                     struct id theirs) {
    strangers->listed++;
    if (id_is_zero(theirs) || id_equal(theirs, ours)) return;
    strangers->count++;
    strangers->address = *address;
    strangers->cluster = theirs;
}

struct error *strangers_error(const struct strangers *strangers, const char *dir, struct id ours) {
    return error_new(ERR_INVALID,
                     "%s belongs to cluster %s, but the master at %s to cluster %s; give its own "
                     "cluster's masters in --masters, or use an empty folder",
                     dir, id_format(ours).text, address_format(&strangers->address).text,
                     id_format(strangers->cluster).text);
}

void cluster_refuse(struct server *server, struct error *why) {
    struct cluster_view *view = server->cluster;
    if (atomic_exchange(&view->is_refused, true))
        error_free(why);
    else if (view->refused)
        view->refused(view->refused_arg, why);
    else
        log_failure(LOG_ERROR, why, "this server is refused");
}

void cluster_heed_strangers(struct server *server, const struct strangers *strangers) {
    if (strangers->count > strangers->listed / 2)
        cluster_refuse(server, strangers_error(strangers, server->identity->dirs[0],
                                               identity_cluster(server->identity)));
}
