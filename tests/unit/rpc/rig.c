#include "tests/unit/rpc/rig.h"

static void echo(void *arg) {
    struct rpc_call *call = arg;
    const Kudu__WriteRequest *request = call->request;
    Kudu__WriteReply reply = KUDU__WRITE_REPLY__INIT;
    if (call->id) PB_SET(&reply, timestamp, call->id->sequence);
    if (request->ops)
        rpc_call_attach_blob(call, (struct blob_slice){call->frame, pb_slice(request->ops->rows)});
    rpc_call_reply(call, &reply);
}

static void on_write(void *arg UNUSED, struct rpc_call *call) {
    env_post(env_loop(call->env, call->env->loop_index + 1), echo, call);
}

static void on_scan(void *arg, struct rpc_call *call) {
    struct rig *rig = arg;
    VEC_PUSH(&rig->held, call);
}

static void on_identify(void *arg UNUSED, struct rpc_call *call) {
    Puku__IdentifyReply reply = PUKU__IDENTIFY_REPLY__INIT;
    rpc_call_reply(call, &reply);
}

static void on_keep_alive(void *arg UNUSED, struct rpc_call *call) {
    rpc_call_reply(call, NULL);
}

static void on_raft(void *arg, struct rpc_call *call) {
    struct rig *rig = arg;
    if (call->sidecar_count == 1) put_bytes(&rig->messages, call->sidecars[0].bytes);
}

static void on_lost(void *arg, struct error *err) {
    struct rig *rig = arg;
    rig->losses++;
    error_free(err);
}

int rig_setup(void **state) {
    static const struct rpc_handler handlers[] = {
        {&RPC_WRITE, on_write},           {&RPC_SCAN, on_scan}, {&RPC_IDENTIFY, on_identify},
        {&RPC_KEEP_ALIVE, on_keep_alive}, {&RPC_RAFT, on_raft},
    };
    struct rig *rig =
        NEW(struct rig, .sim = sim_new(7), .budget = {.limit = GIB}, .address = {"server", 7050});
    rig->server_machine = sim_add_machine(rig->sim, "server", 2);
    rig->client_machine = sim_add_machine(rig->sim, "client", 1);
    rig->server_env = sim_boot(rig->server_machine);
    rig->env = sim_boot(rig->client_machine);
    rig->server = rpc_server_new(rig->server_env, &rig->budget);
    rpc_server_guard(rig->server, &rig->gate);
    rpc_server_add(rig->server, handlers, COUNT_OF(handlers), TSERVER_FEATURE_COLUMNAR, rig);
    assert_ok(rpc_server_listen(rig->server, &rig->address));
    rpc_server_serve(rig->server);
    rig->channel = rpc_channel_new(rig->env, &rig->address, "ada");
    rpc_channel_watch(rig->channel, on_lost, rig);
    *state = rig;
    return 0;
}

int rig_teardown(void **state) {
    struct rig *rig = *state;
    if (rig->channel) rpc_channel_close(rig->channel, NULL, NULL);
    VEC_EACH (call, &rig->held) rpc_call_reply(*call, NULL);
    sim_run_for(rig->sim, 200000);
    size_t unrefunded = budget_used(&rig->budget);
    sim_free(rig->sim);
    rpc_server_free(rig->server);
    VEC_RELEASE(&rig->held);
    buffer_release(&rig->messages);
    arena_release(&rig->arena);
    free(rig);
    return unrefunded ? -1 : 0;
}

static void on_reply(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct outcome *outcome = arg;
    assert_false(outcome->done);
    outcome->done = true;
    outcome->err = err;
    if (err) return;
    if (reply->sidecar_count && reply->sidecars[0].bytes.size)
        assert_int_equal((uintptr_t)reply->sidecars[0].bytes.data % 16, 0);
    struct arena *arena = &outcome->rig->arena;
    struct blob_slice *sidecars = ARENA_NEW(arena, struct blob_slice, reply->sidecar_count);
    for (size_t i = 0; i < reply->sidecar_count; i++)
        sidecars[i].bytes = arena_copy(arena, reply->sidecars[i].bytes);
    outcome->reply =
        (struct rpc_reply){.sidecars = sidecars, .sidecar_count = reply->sidecar_count};
    struct buffer encoded CLEANUP(buffer_release) = {0};
    pb_encode(reply->message, &encoded);
    assert_ok(pb_decode(((const ProtobufCMessage *)reply->message)->descriptor,
                        arena_copy(arena, buffer_slice(&encoded)), arena,
                        (void **)&outcome->reply.message));
}

void rig_start(struct rig *rig, const struct rpc_method *method, const void *request,
               struct rpc_options options, struct outcome *outcome) {
    *outcome = (struct outcome){.rig = rig};
    rpc_channel_call(rig->channel, method, request, options, on_reply, outcome);
    assert_false(outcome->done);
}

struct error *rig_wait(struct outcome *outcome) {
    assert_true(sim_run_until(outcome->rig->sim, &outcome->done, 30000));
    return outcome->err;
}

struct slice rig_noise(struct rig *rig, size_t size) {
    uint8_t *bytes = arena_alloc(&rig->arena, size + 8);
    for (size_t i = 0; i < size; i += 8) store_u64(bytes + i, random_next(sim_random(rig->sim)));
    return slice_of(bytes, size);
}

struct error *rig_echo(struct rig *rig, struct slice rows) {
    Kudu__RowOps ops = KUDU__ROW_OPS__INIT;
    PB_SET(&ops, rows, pb_bytes(rows));
    Kudu__WriteRequest request = KUDU__WRITE_REQUEST__INIT;
    request.ops = &ops;
    struct outcome outcome;
    rig_start(rig, &RPC_WRITE, &request, (struct rpc_options){0}, &outcome);
    TRY(rig_wait(&outcome));
    assert_slice_equal(outcome.reply.sidecars[0].bytes, rows);
    return NULL;
}

struct rpc_call *rig_hold(struct rig *rig, struct outcome *outcome) {
    rig_start(rig, &RPC_SCAN, NULL, (struct rpc_options){0}, outcome);
    sim_run_for(rig->sim, 100);
    assert_int_equal(rig->held.count, 1);
    return rig->held.items[--rig->held.count];
}

static uint8_t *raw_space(void *arg, size_t *size) {
    struct raw *raw = arg;
    *size = 4096;
    return buffer_reserve(&raw->received, *size);
}

static void raw_received(void *arg, size_t size) {
    struct raw *raw = arg;
    raw->received.size += size;
}

static void raw_closed(void *arg, struct error *err) {
    struct raw *raw = arg;
    raw->closed = true;
    error_free(err);
}

static void free_sent(void *arg, struct error *err) {
    free(arg);
    error_free(err);
}

void raw_open(struct rig *rig, struct raw *raw) {
    static const struct stream_handler handler = {raw_space, raw_received, raw_closed};
    *raw = (struct raw){.stream = env_connect(rig->env, &rig->address)};
    stream_start(raw->stream, &handler, raw);
}

void raw_send(struct rig *rig, struct raw *raw, struct slice bytes) {
    if (raw->closed || bytes.size == 0) return;
    void *copy = xmemdup(bytes.data, bytes.size);
    stream_write(raw->stream, &(struct slice){copy, bytes.size}, 1, free_sent, copy);
    sim_run_for(rig->sim, 50);
}

void raw_close(struct rig *rig, struct raw *raw) {
    if (!raw->closed) stream_close(raw->stream);
    assert_true(sim_run_until(rig->sim, &raw->closed, 1000));
    buffer_release(&raw->received);
}
