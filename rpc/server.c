/* A server's connections, from their negotiation through their frames to their end. */
#include "rpc/server.h"

#include "base/histogram.h"
#include "base/log.h"
#include "rpc/serving/internal.h"

enum { NEGOTIATION_MS = 10000, HANG_UP_MS = 1000 };

/* Frames */

static struct error *on_begin(void *arg, struct slice header, size_t body_size) {
    struct connection *connection = arg;
    enum negotiation_stage stage = connection->negotiation.stage;
    size_t limit = stage == STAGE_OFFER ? NEGOTIATION_MAX_OFFER : NEGOTIATION_MAX_STEP;
    if (stage != STAGE_DONE && (body_size > limit || header.size > NEGOTIATION_MAX_OFFER))
        return error_new(ERR_INVALID,
                         "a negotiation step of %zu bytes is too big: the limit is %zu",
                         header.size + body_size, limit);
    struct call *call = served_call_new(connection);
    connection->arriving = call;
    struct arena *arena = &call->public.arena;
    TRY(pb_decode(&kudu__request_header__descriptor, arena_copy(arena, header), arena,
                  (void **)&call->header));
    if (stage != STAGE_DONE) return NULL;
    if (call->header->call_id < 0)
        return error_new(ERR_INVALID, "call id %d is negative", call->header->call_id);
    call->refusal = connection_admit(connection, call, body_size);
    return NULL;
}

static bool on_reserve(void *arg, size_t size) {
    struct connection *connection = arg;
    struct call *call = connection->arriving;
    struct budget *budget = connection->server->budget;
    if (call->refusal) return false;
    if (!call->route) return true; /* Strangers have limits of their own, and crowd out no call. */
    if (call->is_exempt) {
        budget_charge(budget, size);
    } else if (!budget_try(budget, size)) {
        budget_refund(budget, call->charged);
        call->charged = 0;
        call->refusal = error_new(ERR_BUSY, "too busy: the server's memory budget is full");
        return false;
    }
    call->charged += size;
    return true;
}

static struct list *negotiating_with(const struct connection *connection) {
    return &connection->server->negotiating[connection->env->loop_index];
}

static void unlist(struct connection *connection) {
    if (connection->is_listed)
        list_remove(negotiating_with(connection), &connection->in_negotiating);
    connection->is_listed = false;
}

/* Without TLS, a fellow server is whoever says so. */
static struct error *take_seat(struct connection *connection) {
    const struct caller *caller = &connection->negotiation.caller;
    if (caller->kind != CALLER_USER && strcmp(caller->name, SERVER_USER) == 0) return NULL;
    TRY(seats_take(&connection->server->seats, caller));
    connection->has_seat = true;
    return NULL;
}

static void use_stream(struct connection *connection, struct stream *stream);
static void on_tick(void *arg);

static struct error *negotiate(struct connection *connection, struct call *call) {
    struct negotiation *negotiation = &connection->negotiation;
    struct negotiation_work work;
    struct error *err = negotiation_server_step(negotiation, call->header->call_id,
                                                blob_whole(call->public.frame).bytes, &work);
    served_call_free(call);
    if (!err && negotiation->stage == STAGE_CONTEXT) err = take_seat(connection);
    if (work.last_plain) connection_send_now(connection, work.last_plain);
    if (work.session)
        use_stream(connection, tls_session_wrap(work.session, connection->stream,
                                                frame_reader_divert(&connection->reader)));
    if (work.next && err) frame_free(work.next);
    if (work.next && !err) connection_send_now(connection, work.next);
    if (negotiation->stage == STAGE_DONE) {
        unlist(connection);
        env_timer_start(connection->env, &connection->timer, PATIENCE_TICK_MS, on_tick, connection);
    }
    return err;
}

static struct error *unpack(struct connection *connection, struct call *call) {
    const Kudu__RequestHeader *header = call->header;
    struct rpc_call *public = &call->public;
    struct slice message;
    TRY(frame_split(public->frame, header->sidecar_offsets, header->n_sidecar_offsets,
                    &public->arena, &message, &public->sidecars));
    TRY(pb_decode(public->method->request, message, &public->arena, (void **)&public->request));
    budget_charge(connection->server->budget, public->arena.footprint);
    call->charged += public->arena.footprint;

    const Kudu__RequestHeader__RequestId *id = header->request_id;
    if (id) {
        call->id = (struct rpc_request_id){pb_slice(id->client), id->sequence, id->first_incomplete,
                                           id->attempt};
        public->id = &call->id;
    }
    public->sidecar_count = header->n_sidecar_offsets;
    public->caller = &connection->negotiation.caller;
    public->user = public->caller->name;
    public->env = connection->env;
    if (public->method->reply) public->arrived_us = env_now_us(connection->env);
    public->deadline_ms =
        header->timeout_ms ? public->arrived_us / 1000 + header->timeout_ms : UINT64_MAX;
    return NULL;
}

/* Unless this fails, the handler has the call. */
static struct error *run(struct connection *connection, struct call *call) {
    const struct route *route = call->route;
    CHECK(route);
    TRY(unpack(connection, call));
    route->handler.handle(route->arg, &call->public);
    return NULL;
}

static struct error *on_end(void *arg, struct blob *body) {
    struct connection *connection = arg;
    struct call *call = connection->arriving;
    connection->arriving = NULL;
    call->public.frame = body;
    if (connection->negotiation.stage != STAGE_DONE) return negotiate(connection, call);

    bool one_way = call->route && !call->public.method->reply;
    patience_frame_arrived(&connection->patience);
    if (one_way && connection->negotiation.caller.kind == CALLER_USER) {
        struct error *err = error_new(ERR_UNAUTHENTICATED, "only the cluster's servers may call %s",
                                      call->public.method->name);
        served_call_free(call);
        return err;
    }
    connection->from_peer |= one_way;
    if (!one_way) connection_owe_answer(connection);
    struct error *err = call->refusal;
    call->refusal = NULL;
    if (!err) err = run(connection, call);
    if (one_way) {
        log_failure(LOG_DEBUG, err, "dropped a one-way message");
        served_call_free(call);
    } else if (err) {
        rpc_call_fail(&call->public, err);
    }
    return NULL;
}

/* Connections */

static void on_time_up(void *arg) {
    struct connection *connection = arg;
    stream_close(connection->stream);
}

void connection_close_soon(struct connection *connection, uint64_t within_ms) {
    if (connection->hanging_up) return;
    connection->hanging_up = true;
    env_timer_start(connection->env, &connection->timer, within_ms, on_time_up, connection);
}

static void on_tick(void *arg) {
    struct connection *connection = arg;
    const struct frame_reader *reader = &connection->reader;
    /* Waiting on us is no fault of the peer's. Nor is a fellow server's silence, and it would take
     * a close for our death. */
    struct holdings holdings = {
        .is_arriving = (reader->in_body || reader->staged) && !connection->paused,
        .arrived_bytes = reader->in_body ? reader->body_received : 0,
        .unsent_bytes = connection->unsent,
        .may_idle = connection->owed || connection->from_peer,
    };
    struct error *err = patience_tick(&connection->patience, holdings);
    if (!err) {
        env_timer_start(connection->env, &connection->timer, PATIENCE_TICK_MS, on_tick, connection);
        return;
    }
    log_failure(err->code == ERR_TIMEOUT ? LOG_INFO : LOG_DEBUG, err,
                "closing a connection from %s",
                ip_format(connection->negotiation.caller.peer).text);
    stream_close(connection->stream);
}

static Kudu__RpcError__Code fatal_code(const struct connection *connection,
                                       const struct error *err) {
    const struct negotiation *negotiation = &connection->negotiation;
    if (err->code == ERR_BUSY || err->code == ERR_UNAVAILABLE || err->code == ERR_TIMEOUT)
        return KUDU__RPC_ERROR__CODE__UNAVAILABLE;
    if (connection->reader.expect_preamble) return KUDU__RPC_ERROR__CODE__FATAL_BAD_VERSION;
    if (err->code != ERR_UNAUTHENTICATED && err->code != ERR_UNSUPPORTED)
        return KUDU__RPC_ERROR__CODE__FATAL_BAD_HEADER;
    /* This sends Kudu's clients to a master for a new token. */
    if (negotiation->stage == STAGE_PROOF && negotiation->proof == PROOF_TOKEN)
        return KUDU__RPC_ERROR__CODE__FATAL_BAD_TOKEN;
    return KUDU__RPC_ERROR__CODE__FATAL_UNAUTHORIZED;
}

/* The stream will not be followed any further: says why, and closes once that has been sent. */
static void hang_up(struct connection *connection, struct error *err) {
    log_write(err->code == ERR_UNAUTHENTICATED || err->code == ERR_BUSY ? LOG_WARN : LOG_DEBUG,
              "refused a connection from %s: %s",
              ip_format(connection->negotiation.caller.peer).text, err->text);
    if (err->code == ERR_UNAUTHENTICATED) connection->server->failed_authentications++;
    if (err->code == ERR_BUSY) connection->server->turned_away++;
    bool negotiating = connection->negotiation.stage != STAGE_DONE;
    Kudu__RpcError details = KUDU__RPC_ERROR__INIT;
    PB_SET(&details, code, fatal_code(connection, err));
    connection->reader.failed = true;
    unlist(connection);
    connection_owe_answer(connection);
    connection_deliver(connection, served_error_frame(negotiating ? CALL_NEGOTIATION : CALL_UNKNOWN,
                                                      details, err));
    /* A fellow does not wait to be accepted. To close with its calls unread would reset the
     * connection, and it would never learn why. */
    if (connection->negotiation.proof == PROOF_CERTIFICATE &&
        details.code == KUDU__RPC_ERROR__CODE__FATAL_UNAUTHORIZED)
        env_timer_start(connection->env, &connection->timer, HANG_UP_MS, on_time_up, connection);
    else
        connection_close_soon(connection, HANG_UP_MS);
}

static void on_negotiation_overdue(void *arg) {
    hang_up(arg, error_new(ERR_TIMEOUT, "negotiation took over %d s", NEGOTIATION_MS / 1000));
}

static uint8_t *on_space(void *arg, size_t *size) {
    struct connection *connection = arg;
    return frame_reader_space(&connection->reader, size);
}

static void on_received(void *arg, size_t size) {
    struct connection *connection = arg;
    struct error *err = frame_reader_received(&connection->reader, size);
    if (err) hang_up(connection, err);
    connection_pause_if_backed_up(connection);
}

static void on_closed(void *arg, struct error *err) {
    struct connection *connection = arg;
    error_free(err);
    env_timer_stop(connection->env, &connection->timer);
    frame_reader_release(&connection->reader);
    if (connection->arriving) served_call_free(connection->arriving);
    if (connection->has_seat)
        seats_leave(&connection->server->seats, &connection->negotiation.caller);
    negotiation_release(&connection->negotiation);
    unlist(connection);
    connection->stream = NULL;
    connection->server->closed++;
    connection_free_if_finished(connection);
}

static void use_stream(struct connection *connection, struct stream *stream) {
    static const struct stream_handler handler = {on_space, on_received, on_closed};
    connection->stream = stream;
    stream_start(stream, &handler, connection);
}

static void on_accept(void *arg, struct stream *stream) {
    static const struct frame_handler frames = {on_begin, on_reserve, on_end};
    struct rpc_server *server = arg;
    struct connection *connection =
        NEW(struct connection, .server = server, .env = stream->env, .is_listed = true,
            .negotiation = {.gate = server->gate, .caller.peer = stream->peer});
    connection->reader =
        (struct frame_reader){.handler = &frames, .arg = connection, .expect_preamble = true};
    env_timer_start(connection->env, &connection->timer, NEGOTIATION_MS, on_negotiation_overdue,
                    connection);
    server->accepted++;
    use_stream(connection, stream);

    struct list *negotiating = negotiating_with(connection);
    list_push(negotiating, &connection->in_negotiating);
    if (negotiating->count > RPC_MAX_NEGOTIATING / server->env->loop_count)
        hang_up(LIST_PEEK(negotiating, struct connection, in_negotiating),
                error_new(ERR_BUSY, "too busy: over %d connections are negotiating",
                          RPC_MAX_NEGOTIATING));
}

struct rpc_server *rpc_server_new(struct env *env, struct budget *budget) {
    static const struct gate open = {0};
    struct rpc_server *server = xcalloc(1, sizeof *server + env->loop_count * sizeof(struct list));
    *server = (struct rpc_server){env, budget, &open, .seats.limit = RPC_DEFAULT_CONNECTIONS};
    return server;
}

void rpc_server_guard(struct rpc_server *server, const struct gate *gate) {
    server->gate = gate;
}

void rpc_server_limit(struct rpc_server *server, size_t max_connections) {
    server->seats.limit = max_connections;
}

void rpc_server_add(struct rpc_server *server, const struct rpc_handler *handlers, size_t count,
                    uint64_t features, void *arg) {
    CHECK(!atomic_load(&server->serving));
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(&server->routes, (struct route){handlers[i], features, arg});
}

struct error *rpc_server_listen(struct rpc_server *server, struct address *address) {
    return env_listen(server->env, address, on_accept, server);
}

void rpc_server_serve(struct rpc_server *server) {
    atomic_store_explicit(&server->serving, true, memory_order_release);
}

void rpc_call_hang_up(struct rpc_call *call) {
    CHECK(!call->method->reply);
    stream_close(CONTAINER_OF(call, struct call, public)->connection->stream);
}

void rpc_server_drain(struct rpc_server *server) {
    server->draining = true;
}

bool rpc_server_is_drained(const struct rpc_server *server) {
    return server->unfinished == 0;
}

struct rpc_server_stats rpc_server_stats(const struct rpc_server *server) {
    uint64_t closed = server->closed, accepted = server->accepted;
    struct rpc_server_stats stats = {
        accepted - closed, accepted, counter_read(&server->turned_away),
        .failed_authentications = counter_read(&server->failed_authentications)};
    for (size_t i = 0; i < COUNT_OF(stats.refusals); i++)
        stats.refusals[i] = counter_read(&server->refusals[i]);
    return stats;
}

void rpc_server_free(struct rpc_server *server) {
    VEC_RELEASE(&server->routes);
    seats_release(&server->seats);
    free(server);
}
