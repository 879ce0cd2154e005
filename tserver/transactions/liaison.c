/* Calls to the leading master. A shard stays with the one that last answered. */
#include "server/cluster.h"
#include "tserver/transactions/internal.h"

enum { TIMEOUT_MS = 3000 };

struct mission {
    struct shard *shard;
    const struct rpc_method *method;
    const void *request;
    rpc_reply_fn *done;
    void *arg;
    size_t master, tries_left;
};

static void try_master(struct mission *mission);

static void finish(struct mission *mission, const struct rpc_reply *reply, struct error *err) {
    mission->done(mission->arg, reply, err);
    free(mission);
}

static void on_reply(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct mission *mission = arg;
    size_t *first = &mission->shard->parties.master;
    if (!err || err->code == ERR_DENIED || err->code == ERR_BUSY) {
        *first = mission->master;
        finish(mission, reply, err);
        return;
    }
    if (*first == mission->master) ++*first;
    mission->master++;
    if (--mission->tries_left == 0) {
        finish(mission, NULL, error_wrap(err, "no master answers as the leader"));
        return;
    }
    error_free(err);
    try_master(mission);
}

static void try_master(struct mission *mission) {
    struct server *server = mission->shard->tserver->server;
    struct raft_members masters = cluster_masters(server);
    const struct address *address = &masters.items[mission->master % masters.count].address;
    rpc_channel_call(server_channel(server, mission->shard->env, address), mission->method,
                     mission->request, (struct rpc_options){.timeout_ms = TIMEOUT_MS}, on_reply,
                     mission);
}

static void give_up(void *arg) {
    finish(arg, NULL, error_new(ERR_UNAVAILABLE, "this server has yet to hear from a master"));
}

void liaison_call(struct shard *shard, const struct rpc_method *method, const void *request,
                  rpc_reply_fn *done, void *arg) {
    struct mission *mission =
        NEW(struct mission, shard, method, request, done, arg, shard->parties.master,
            .tries_left = cluster_masters(shard->tserver->server).count);
    if (mission->tries_left)
        try_master(mission);
    else
        env_post(shard->env, give_up, mission);
}
