#include "server/transport.h"

#include "base/log.h"

/* One loop's part. */
struct side {
    struct map peers;  /* Server id -> struct peer. */
    struct id cluster; /* A copy, so that a message takes no lock for it. */
};

struct transport {
    struct server *server;
    struct side loops[];
};

struct peer {
    struct server *server;
    struct id id;
    struct address address;
    struct rpc_channel *channel;
};

static void on_lost(void *arg, struct error *err) {
    struct peer *peer = arg;
    log_failure(LOG_DEBUG, err, "lost the connection to %s", address_format(&peer->address).text);
    raft_host_peer_lost(peer->server->raft, peer->id);
}

static struct rpc_channel *channel_to(struct transport *transport, struct env *loop,
                                      const struct raft_member *member) {
    struct map *peers = &transport->loops[loop->loop_index].peers;
    struct peer *peer = map_get(peers, id_slice(&member->server));
    if (peer && address_equal(&peer->address, &member->address)) return peer->channel;
    if (peer) {
        rpc_channel_close(peer->channel, NULL, NULL);
    } else {
        peer = NEW(struct peer, .server = transport->server, .id = member->server);
        map_put(peers, id_slice(&peer->id), peer);
    }
    peer->address = member->address;
    peer->channel = rpc_channel_new(loop, &peer->address, SERVER_USER);
    rpc_channel_secure(peer->channel, &transport->server->credentials);
    rpc_channel_watch(peer->channel, on_lost, peer);
    return peer->channel;
}

static const struct id *own_cluster(struct transport *transport, struct env *loop) {
    struct id *cluster = &transport->loops[loop->loop_index].cluster;
    if (id_is_zero(*cluster)) *cluster = identity_cluster(transport->server->identity);
    return cluster;
}

static void send_message(void *arg, struct env *loop, const struct raft_member *to,
                         const struct blob_slice *parts, size_t count) {
    struct transport *transport = arg;
    const struct id *cluster = own_cluster(transport, loop);
    Puku__RaftRequest request = PUKU__RAFT_REQUEST__INIT;
    PB_SET(&request, cluster_id, pb_id(cluster));
    /* A full queue drops the message, as the network might. */
    (void)rpc_channel_send(channel_to(transport, loop, to), &RPC_RAFT, &request, parts, count);
}

static void receive_message(void *arg, struct rpc_call *call) {
    struct transport *transport = arg;
    const Puku__RaftRequest *request = call->request;
    bool foreign =
        request->has_cluster_id &&
        !slice_equal(pb_slice(request->cluster_id), id_slice(own_cluster(transport, call->env)));
    struct error *err = foreign || call->sidecar_count != 1
                            ? error_new(ERR_INVALID, "it is not of this cluster")
                            : raft_host_receive(transport->server->raft, call->sidecars[0]);
    if (err) rpc_call_hang_up(call);
    if (error_is(err, ERR_UNSUPPORTED))
        log_failure(LOG_WARN, err,
                    "dropped a Raft message from a release that is too far from this");
    else
        log_failure(LOG_DEBUG, err, "dropped a Raft message");
}

struct raft_transport transport_new(struct server *server) {
    struct transport *transport =
        xcalloc(1, sizeof *transport + server->env->loop_count * sizeof(struct side));
    transport->server = server;
    rpc_server_add(server->rpc, &(struct rpc_handler){&RPC_RAFT, receive_message}, 1, 0, transport);
    return (struct raft_transport){send_message, transport};
}
