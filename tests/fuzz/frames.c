/* frames.c: all that one end of a connection sends, to a server or to a channel that has made a
 * call. That covers framing, negotiation, headers, sidecars and the decoding of messages.
 *
 *     first byte    the input goes to
 *     h             a server without TLS, as only a caller's bytes start so
 *     S             a server with TLS, less that byte. No call may run.
 *     J, T          the same, but under TLS, once a handshake for a JWT or a token is over
 *     C             a channel with credentials, less that byte. No secret may leave it.
 *     any other     a channel without
 */
#include "base/text.h"
#include "rpc/channel.h"
#include "rpc/negotiation.h"
#include "rpc/server.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/rpc/certs.h"
#include "tests/unit/sim/peer.h"

#define SECRET "the secret"

static const char *const host = "host";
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
    struct gate gate;
    struct tls *server_tls;
    struct credentials credentials;
    bool understood, is_proved;
} world;

static struct error *check_secret(void *arg UNUSED, struct slice secret, struct caller *caller) {
    world.is_proved = slice_is(secret, SECRET);
    caller->name[0] = 'a';
    return world.is_proved ? NULL : error_new(ERR_INVALID, "wrong");
}

static struct secrets give_secrets(void *as_token, struct arena *arena UNUSED) {
    return (struct secrets){slice_of_text(SECRET), slice_of_text(as_token ? SECRET : "")};
}

static void on_call(void *arg UNUSED, struct rpc_call *call) {
    CHECK(!world.gate.tls || (world.is_proved && call->caller->kind == CALLER_USER));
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
    struct issued ca CLEANUP(issued_release) = make_ca("CA", NULL);
    struct issued own CLEANUP(issued_release) = make_certificate(server_request(&host), &ca);
    write_identity(world.sandbox.env, &own, &ca);
    require(open_identity(world.sandbox.env, NULL, &world.server_tls));
    world.credentials = (struct credentials){trusting(&ca), .secrets = give_secrets};
    world.gate = (struct gate){.check_jwt = check_secret, .check_token = check_secret};
    rpc_server_guard(world.server, &world.gate);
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

static struct rpc_channel *call_peer(bool is_secure) {
    struct rpc_channel *channel = rpc_channel_new(world.sandbox.env, &peer_address, "ada");
    rpc_channel_secure(channel, is_secure ? &world.credentials : NULL);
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

static void add_seed(seed_list *seeds, const char *kind, struct slice bytes) {
    struct buffer seed = {0};
    put_bytes(&seed, slice_of_text(kind));
    put_bytes(&seed, bytes);
    VEC_PUSH(seeds, seed);
}

/* Stands between a channel and the server, and keeps what each of them said. */
static void record(seed_list *seeds, bool is_secure) {
    world.gate.tls = is_secure ? world.server_tls : NULL;
    struct rpc_channel *channel = call_peer(is_secure);
    peer_connect(&world.relay, world.sandbox.env, &server_address);
    for (size_t turn = 0, calls = 0, replies = 0; turn < 10; turn++) {
        sim_run_for(world.sandbox.sim, 20);
        pass_on(&world.peer, &world.relay, &calls);
        pass_on(&world.relay, &world.peer, &replies);
    }
    rpc_channel_close(channel, NULL, NULL);
    add_seed(seeds, is_secure ? "S" : "", buffer_slice(&world.peer.received));
    add_seed(seeds, is_secure ? "C" : "", buffer_slice(&world.relay.received));
    hang_up(&world.peer);
    hang_up(&world.relay);
}

static struct slice take_body(struct reader *in) {
    struct reader frame = {.rest = read_bytes(in, __builtin_bswap32(read_u32le(in)))};
    read_sized(&frame);
    return read_sized(&frame);
}

static void send_frame(struct frame *frame) {
    peer_send(&world.peer, buffer_slice(&frame->head));
    frame_free(frame);
}

/* Negotiates up to the proof, and gives the frame that would carry it. */
static struct frame *open_tunnel(bool as_token) {
    struct credentials credentials = world.credentials;
    credentials.arg = as_token ? &world : NULL;
    struct negotiation negotiation CLEANUP(negotiation_release) = {.credentials = &credentials,
                                                                   .host = host};
    struct negotiation_work work = {.last_plain = negotiation_client_start(&negotiation)};
    peer_connect(&world.peer, world.sandbox.env, &server_address);
    while (!work.session) {
        send_frame(work.last_plain);
        sim_run_for(world.sandbox.sim, 100);
        struct reader answer = {.rest = buffer_slice(&world.peer.received)};
        require(negotiation_client_step(&negotiation, take_body(&answer), &work));
        world.peer.received.size = 0;
    }
    send_frame(work.last_plain);
    peer_accept(&world.peer, tls_session_wrap(work.session, world.peer.stream, (struct slice){0}));
    return work.next;
}

void fuzz_seeds(seed_list *seeds) {
    start_world();
    record(seeds, false);
    record(seeds, true);
    struct reader calls = {.rest = buffer_slice(&seeds->items[0])};
    read_bytes(&calls, FRAME_PREAMBLE_SIZE);
    take_body(&calls); /* The offer. */
    take_body(&calls); /* The user's name. */
    for (int as_token = 0; as_token < 2; as_token++) {
        struct frame *proof = open_tunnel(as_token);
        put_bytes(&proof->head, calls.rest);
        add_seed(seeds, as_token ? "T" : "J", buffer_slice(&proof->head));
        frame_free(proof);
        hang_up(&world.peer);
    }
}

static void feed_server(uint8_t kind, struct slice bytes) {
    world.gate.tls = kind == 'h' ? NULL : world.server_tls;
    if (kind == 'J' || kind == 'T')
        frame_free(open_tunnel(kind == 'T'));
    else
        peer_connect(&world.peer, world.sandbox.env, &server_address);
    if (bytes.size) peer_send(&world.peer, bytes);
    sim_run_for(world.sandbox.sim, 100);
}

static void feed_channel(bool is_secure, struct slice bytes) {
    world.greeting = bytes;
    struct rpc_channel *channel = call_peer(is_secure);
    sim_run_for(world.sandbox.sim, 100);
    rpc_channel_close(channel, NULL, NULL);
}

bool fuzz_one(struct slice input) {
    enum { LONGER_THAN_AN_OFFER_AND_A_REFUSAL = 200 };
    start_world();
    world.understood = world.is_proved = false;
    struct reader in = {.rest = input};
    uint8_t kind = read_u8(&in);
    if (kind == 'h' || kind == 'S' || kind == 'J' || kind == 'T')
        feed_server(kind, kind == 'h' ? input : in.rest);
    else
        feed_channel(kind == 'C', kind == 'C' ? in.rest : input);
    if (kind == 'S' || kind == 'C') { /* A replayed handshake can only begin. */
        struct slice said = buffer_slice(&world.peer.received);
        CHECK(!world.understood && !world.is_proved);
        CHECK(!said.size || !memmem(said.data, said.size, SECRET, strlen(SECRET)));
        world.understood = said.size > LONGER_THAN_AN_OFFER_AND_A_REFUSAL;
    }
    hang_up(&world.peer);
    CHECK(budget_used(&world.budget) == 0);
    return world.understood;
}
