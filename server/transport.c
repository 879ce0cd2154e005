#include "server/transport.h"

#include "base/log.h"

struct transport {
    struct server *server;
    struct map peers[]; /* For each loop: server id -> struct peer. */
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
    struct map *peers = &transport->peers[loop->loop_index];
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
    rpc_channel_watch(peer->channel, on_lost, peer);
    return peer->channel;
}

static void send_message(void *arg, struct env *loop, const struct raft_member *to,
                         const struct blob_slice *parts, size_t count) {
    /* A full queue drops the message, as the network might. */
    (void)rpc_channel_send(channel_to(arg, loop, to), &RPC_RAFT, NULL, parts, count);
}

static void receive_message(void *arg, struct rpc_call *call) {
    struct transport *transport = arg;
    if (call->sidecar_count != 1) return;
    log_failure(LOG_DEBUG, raft_host_receive(transport->server->raft, call->sidecars[0]),
                "dropped a Raft message");
}

struct raft_transport transport_new(struct server *server) {
    struct transport *transport =
        xcalloc(1, sizeof *transport + server->env->loop_count * sizeof(struct map));
    transport->server = server;
    rpc_server_add(server->rpc, &(struct rpc_handler){&RPC_RAFT, receive_message}, 1, 0, transport);
    return (struct raft_transport){send_message, transport};
}
