/* frames.c: all that one end of a connection sends, to a server or to a channel that has made a
 * call. That covers framing, negotiation, headers, sidecars and the decoding of messages. */
#include "rpc/channel.h"
#include "rpc/server.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/sim/peer.h"

static const struct address server_address = {"host", 1}, peer_address = {"host", 2};
static const struct rpc_method *const methods[] = {
    &RPC_WRITE, &RPC_SCAN, &RPC_CREATE_TABLE, &RPC_ALTER_TABLE, &RPC_HEARTBEAT, &RPC_RAFT};

/* A server lives as long as its process, so all inputs meet the same one. */
static struct {
    struct sandbox sandbox;
    struct budget budget;
    struct rpc_server *server;
    struct peer peer, relay;
    struct slice greeting; /* What the peer sends when it is dialled. */
    bool understood;
} world;

static void on_call(void *arg UNUSED, struct rpc_call *call) {
    world.understood = true;
    if (!call->method->reply) return;
    for (size_t i = 0; i < call->sidecar_count; i++) rpc_call_attach_blob(call, call->sidecars[i]);
    rpc_call_attach_blob(call, (struct blob_slice){.bytes = slice_of_text("rows")});
    rpc_call_reply(call, NULL);
}

static void on_reply(void *arg UNUSED, const struct rpc_reply *reply, struct error *err) {
    world.understood |= reply != NULL;
    error_free(err);
}

static void on_dialled(void *arg UNUSED, struct stream *stream) {
    peer_accept(&world.peer, stream);
    if (world.greeting.size) peer_send(&world.peer, world.greeting);
}

static void start_world(void) {
    if (world.server) return;
    world.sandbox = sandbox_new();
    world.budget.limit = MIB;
    world.server = rpc_server_new(world.sandbox.env, &world.budget);
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        rpc_server_add(world.server, &(struct rpc_handler){methods[i], on_call}, 1, 0, NULL);
    struct address first = server_address, second = peer_address;
    require(rpc_server_listen(world.server, &first));
    require(env_listen(world.sandbox.env, &second, on_dialled, NULL));
    rpc_server_serve(world.server);
}

static void hang_up(struct peer *peer) {
    if (peer->stream && !peer->closed) stream_close(peer->stream);
    sim_run_for(world.sandbox.sim, 100);
    buffer_release(&peer->received);
    *peer = (struct peer){0};
}

static struct rpc_channel *call_peer(void) {
    struct rpc_channel *channel = rpc_channel_new(world.sandbox.env, &peer_address, "ada");
    Kudu__WriteRequest request = KUDU__WRITE_REQUEST__INIT;
    request.tablet_id = pb_bytes(slice_of_text("tablet"));
    struct rpc_request_id id = {slice_of_text("client"), 7, 5, 0};
    rpc_channel_call(channel, &RPC_WRITE, &request, (struct rpc_options){1000, &id, 0}, on_reply,
                     NULL);
    rpc_channel_call(channel, &RPC_SCAN, NULL, (struct rpc_options){0}, on_reply, NULL);
    struct blob_slice message = {.bytes = slice_of_text("a message")};
    CHECK(rpc_channel_send(channel, &RPC_RAFT, NULL, &message, 1));
    return channel;
}

static void pass_on(const struct peer *from, struct peer *to, size_t *passed) {
    if (from->received.size == *passed) return;
    peer_send(to, slice_of(from->received.data + *passed, from->received.size - *passed));
    *passed = from->received.size;
}

/* Stands between a channel and the server, and keeps what each of them said. */
void fuzz_seeds(seed_list *seeds) {
    start_world();
    struct rpc_channel *channel = call_peer();
    peer_connect(&world.relay, world.sandbox.env, &server_address);
    for (size_t turn = 0, calls = 0, replies = 0; turn < 10; turn++) {
        sim_run_for(world.sandbox.sim, 20);
        pass_on(&world.peer, &world.relay, &calls);
        pass_on(&world.relay, &world.peer, &replies);
    }
    rpc_channel_close(channel, NULL, NULL);
    VEC_PUSH(seeds, world.peer.received);
    VEC_PUSH(seeds, world.relay.received);
    world.peer.received = world.relay.received = (struct buffer){0};
    hang_up(&world.peer);
    hang_up(&world.relay);
}

bool fuzz_one(struct slice input) {
    start_world();
    world.understood = false;
    if (input.size && input.data[0] == 'h') { /* As only a caller's first bytes do. */
        peer_connect(&world.peer, world.sandbox.env, &server_address);
        peer_send(&world.peer, input);
        sim_run_for(world.sandbox.sim, 100);
    } else {
        world.greeting = input;
        struct rpc_channel *channel = call_peer();
        sim_run_for(world.sandbox.sim, 100);
        rpc_channel_close(channel, NULL, NULL);
    }
    hang_up(&world.peer);
    CHECK(budget_used(&world.budget) == 0);
    return world.understood;
}
