/* A connection belongs to one loop. Other threads touch only its outbox, under the mutex.
 *
 * 1. Every frame that will reach the outbox was first counted in `owed`, on the loop.
 * 2. A connection is freed once its stream has closed and nothing is owed, so an answer always has
 *    an outbox to go to.
 * 3. A flush is posted exactly when the outbox stops being empty. All answers that gather before
 *    it runs leave in one write.
 * 4. Negotiation's frames pass the outbox by, since the stream may turn to TLS between two. */
#include "rpc/server.h"

#include "base/histogram.h"
#include "base/log.h"
#include "base/mutex.h"
#include "rpc/admin.h"
#include "rpc/negotiation.h"
#include "rpc/patience.h"
#include "rpc/status.h"

enum {
    NEGOTIATION_MS = 10000,
    HANG_UP_MS = 1000,
    RETIRE_MS = 5000, /* For the calls that are open when their caller's token ends. */
    MAX_KEEP_ALIVE = 128,
    MAX_OWED = 16384,
    MAX_UNSENT = 64 * MIB,
    CALL_BYTES = 5 * KIB, /* With the start of its arena, which is all that a small call needs. */
};

struct route {
    struct rpc_handler handler;
    uint64_t features;
    void *arg;
};

struct rpc_server {
    struct env *env;
    struct budget *budget;
    const struct gate *gate;
    VEC(struct route) routes;
    atomic_bool serving, draining;
    atomic_size_t unfinished; /* The sum of all connections' owed and unsent. */
    struct budget seats;      /* Counts the connections of clients. */
    _Atomic uint64_t accepted, closed, turned_away, failed_authentications, refusals[ERR_LAST + 1];
    struct list negotiating[]; /* For each loop, oldest first. */
};

struct connection {
    struct rpc_server *server;
    struct env *env;
    struct stream *stream; /* NULL once closed. */
    struct frame_reader reader;
    struct negotiation negotiation;
    struct call *arriving;
    const struct route *last_route;
    struct timer timer;
    struct patience patience;
    struct link in_negotiating;
    bool is_listed, has_seat, paused, hanging_up;
    bool from_peer; /* It has carried one-way messages. */
    size_t owed, unsent;

    struct mutex mutex;
    struct list outbox;
};

struct call {
    struct rpc_call public;
    struct connection *connection;
    const Kudu__RequestHeader *header;
    const struct route *route;
    struct rpc_request_id id;
    size_t charged;
    bool is_exempt; /* From being told "too busy". */
    /* Set if the call will not run. Its body is then dropped as it arrives. */
    struct error *refusal;
    Kudu__RpcError refusal_details;
    struct frame *reply;
    VEC(uint32_t) sidecar_offsets; /* From the first sidecar, until the message's size is known. */
    _Alignas(16) uint8_t room[];
};

/* Answers */

static void owe_answer(struct connection *connection) {
    connection->owed++;
    connection->server->unfinished++;
}

static void free_if_finished(struct connection *connection) {
    if (!connection->stream && !connection->owed) free(connection);
}

static void pause_if_backed_up(struct connection *connection) {
    bool backed_up = connection->unsent > MAX_UNSENT || connection->owed > 2 * (size_t)MAX_OWED;
    if (backed_up != connection->paused) stream_pause(connection->stream, backed_up);
    connection->paused = backed_up;
}

static void on_sent(void *arg, size_t size) {
    struct connection *connection = arg;
    budget_refund(connection->server->budget, size);
    connection->unsent -= size;
    connection->server->unfinished -= size;
    patience_sent(&connection->patience, size);
    pause_if_backed_up(connection);
    if (connection->hanging_up && !connection->unsent && !connection->owed)
        stream_close(connection->stream);
}

static void flush(void *arg) {
    struct connection *connection = arg;
    mutex_lock(&connection->mutex);
    struct list frames = connection->outbox;
    connection->outbox = (struct list){0};
    mutex_unlock(&connection->mutex);

    size_t size = 0;
    LIST_EACH (frame, &frames, struct frame, link) size += frame_size(frame);
    connection->owed -= frames.count;
    connection->server->unfinished -= frames.count;
    if (!connection->stream) {
        budget_refund(connection->server->budget, size);
        frames_free(&frames);
        free_if_finished(connection);
        return;
    }
    connection->server->unfinished += size;
    connection->unsent += size;
    frames_write(connection->stream, &frames, on_sent, connection);
    pause_if_backed_up(connection);
}

static void send_now(struct connection *connection, struct frame *frame) {
    size_t size = frame_size(frame);
    budget_charge(connection->server->budget, size);
    connection->server->unfinished += size;
    connection->unsent += size;
    frame_write(connection->stream, frame, on_sent, connection);
}

/* The one function here that any thread may use. The frame is charged at once, since a loop may
 * make thousands before it flushes any. */
static void deliver(struct connection *connection, struct frame *frame) {
    budget_charge(connection->server->budget, frame_size(frame));
    mutex_lock(&connection->mutex);
    bool first = connection->outbox.count == 0;
    list_push(&connection->outbox, &frame->link);
    mutex_unlock(&connection->mutex);
    if (first) env_post(connection->env, flush, connection);
}

static Kudu__RpcError__Code code_of(const struct error *err) {
    switch (err->code) {
    case ERR_BUSY: return KUDU__RPC_ERROR__CODE__TOO_BUSY;
    case ERR_UNAVAILABLE: return KUDU__RPC_ERROR__CODE__UNAVAILABLE;
    case ERR_EXPIRED: return KUDU__RPC_ERROR__CODE__REQUEST_STALE;
    case ERR_DENIED: return KUDU__RPC_ERROR__CODE__FATAL_UNAUTHORIZED; /* As in Kudu, no hang-up. */
    case ERR_INVALID:
    case ERR_UNSUPPORTED: return KUDU__RPC_ERROR__CODE__INVALID_REQUEST;
    default: return KUDU__RPC_ERROR__CODE__APPLICATION;
    }
}

/* Consumes err. details may hold a code already. */
static struct frame *error_frame(int32_t call_id, Kudu__RpcError details, struct error *err) {
    Kudu__ReplyHeader header = KUDU__REPLY_HEADER__INIT;
    header.call_id = call_id;
    PB_SET(&header, is_error, true);
    details.message = err->text;
    if (!details.has_code) PB_SET(&details, code, code_of(err));
    PB_SET(&details, puku_code, err->code);
    struct frame *frame = frame_new();
    frame_seal(frame, &header, &details);
    error_free(err);
    return frame;
}

static struct call *call_new(struct connection *connection) {
    struct call *call = xmalloc(CALL_BYTES);
    *call = (struct call){.connection = connection, .refusal_details = KUDU__RPC_ERROR__INIT};
    call->public.arena = (struct arena){
        .next = call->room, .left = CALL_BYTES - sizeof *call, .footprint = CALL_BYTES};
    return call;
}

static void call_free(struct call *call) {
    budget_refund(call->connection->server->budget, call->charged);
    blob_unref(call->public.frame);
    arena_release(&call->public.arena);
    error_free(call->refusal);
    if (call->reply) frame_free(call->reply);
    VEC_RELEASE(&call->sidecar_offsets);
    free(call);
}

static void call_finish(struct call *call, struct frame *answer) {
    struct connection *connection = call->connection;
    call_free(call);
    deliver(connection, answer);
}

static int32_t start_sidecar(struct call *call) {
    if (!call->reply) call->reply = frame_new();
    VEC_PUSH(&call->sidecar_offsets, (uint32_t)call->reply->parts_size);
    return (int32_t)call->sidecar_offsets.count - 1;
}

int32_t rpc_call_attach(struct rpc_call *call, struct buffer *bytes) {
    struct call *self = CONTAINER_OF(call, struct call, public);
    int32_t index = start_sidecar(self);
    frame_add_buffer(self->reply, bytes);
    return index;
}

int32_t rpc_call_attach_blob(struct rpc_call *call, struct blob_slice bytes) {
    struct call *self = CONTAINER_OF(call, struct call, public);
    int32_t index = start_sidecar(self);
    frame_add_blob(self->reply, bytes);
    return index;
}

static bool lacks_vetting(const struct call *call) {
    const struct gate *gate = call->connection->server->gate;
    return !call->public.is_vetted && right_is_level(call->public.method->right) && gate &&
           gate->check_right && call->connection->negotiation.caller.kind == CALLER_USER;
}

void rpc_call_reply(struct rpc_call *call, const void *reply) {
    struct call *self = CONTAINER_OF(call, struct call, public);
    CHECK(call->method->reply);
    CHECK(!reply || ((const ProtobufCMessage *)reply)->descriptor == call->method->reply);
    if (lacks_vetting(self) && !reply_has_error(reply)) {
        struct error *err = error_new(ERR_DENIED, "not authorized: %s did not check the grants",
                                      call->method->name);
        log_error("%s, which is a bug in Puku", err->text);
        call_finish(self, error_frame(self->header->call_id, self->refusal_details, err));
        return;
    }
    if (self->sidecar_offsets.count) {
        uint32_t start = (uint32_t)frame_sidecars_start(self->reply, reply);
        VEC_EACH (offset, &self->sidecar_offsets) *offset += start;
    }
    Kudu__ReplyHeader header = KUDU__REPLY_HEADER__INIT;
    header.call_id = self->header->call_id;
    header.n_sidecar_offsets = self->sidecar_offsets.count;
    header.sidecar_offsets = self->sidecar_offsets.items;
    struct frame *answer = self->reply ? self->reply : frame_new();
    self->reply = NULL;
    frame_seal(answer, &header, reply);
    call_finish(self, answer);
}

void rpc_call_count_refusal(struct rpc_call *call, const struct error *err) {
    struct rpc_server *server = CONTAINER_OF(call, struct call, public)->connection->server;
    if (err->code <= ERR_LAST) counter_add(&server->refusals[err->code], 1);
}

void rpc_call_fail(struct rpc_call *call, struct error *err) {
    struct call *self = CONTAINER_OF(call, struct call, public);
    rpc_call_count_refusal(call, err);
    CHECK(!call->method || call->method->reply);
    const void *denial = call->method ? denial_to_pb(call->method->reply, err, &call->arena) : NULL;
    if (denial) {
        error_free(err);
        rpc_call_reply(call, denial);
        return;
    }
    call_finish(self, error_frame(self->header->call_id, self->refusal_details, err));
}

/* Admission: what can be decided from a header alone */

/* "master", "tablet server", or NULL for a service of both or of neither. */
static const char *role_of(struct slice service) {
    static const struct {
        const char *service, *role;
    } roles[] = {
        {KUDU_MASTER_SERVICE, "master"},        {PUKU_MASTER_SERVICE, "master"},
        {PUKU_ADMIN_SERVICE, "master"},         {KUDU_TSERVER_SERVICE, "tablet server"},
        {PUKU_TABLET_SERVICE, "tablet server"},
    };
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (slice_equal(service, slice_of_text(roles[i].service))) return roles[i].role;
    return NULL;
}

/* A master and a tablet server may have swapped addresses, and then the caller should look further.
 * But one that is only connecting was given the wrong address. */
static struct error *check_role(const struct rpc_server *server, struct slice service,
                                struct slice name) {
    const char *wanted = role_of(service), *own = NULL;
    if (!wanted || slice_equal(name, slice_of_text(RPC_CONNECT_TO_MASTER.name))) return NULL;
    VEC_EACH (route, &server->routes) {
        own = role_of(slice_of_text(route->handler.method->service)) ?: own;
        if (own && strcmp(own, wanted) == 0) return NULL;
    }
    return own ? error_new(ERR_NOT_LEADER, "this is a %s, not a %s", own, wanted) : NULL;
}

static bool method_is(const struct rpc_method *method, struct slice service, struct slice name) {
    return slice_equal(name, slice_of_text(method->name)) &&
           slice_equal(service, slice_of_text(method->service));
}

static const struct route *route_named(const struct connection *connection, struct slice service,
                                       struct slice name) {
    const struct route *last = connection->last_route;
    if (last && method_is(last->handler.method, service, name)) return last;
    VEC_EACH (route, &connection->server->routes)
        if (method_is(route->handler.method, service, name)) return route;
    return NULL;
}

static struct error *find_route(struct connection *connection, struct call *call) {
    struct rpc_server *server = connection->server;
    const Kudu__RequestHeader__Method *wanted = call->header->method;
    if (!wanted) return error_new(ERR_INVALID, "the call names no method");
    struct slice service = pb_slice(wanted->service), name = pb_slice(wanted->name);
    call->route = connection->last_route = route_named(connection, service, name);
    if (call->route) {
        call->public.method = call->route->handler.method;
        return NULL;
    }
    Kudu__RpcError__Code code = KUDU__RPC_ERROR__CODE__NO_SUCH_SERVICE;
    VEC_EACH (route, &server->routes)
        if (slice_equal(service, slice_of_text(route->handler.method->service)))
            code = KUDU__RPC_ERROR__CODE__NO_SUCH_METHOD;
    PB_SET(&call->refusal_details, code, code);
    TRY(check_role(server, service, name));
    return error_new(ERR_UNSUPPORTED, "%.*s.%.*s is not supported by this Puku server",
                     SLICE_ARGS(service), SLICE_ARGS(name));
}

static struct error *check_features(struct call *call) {
    const Kudu__RequestHeader *header = call->header;
    Kudu__RpcError *details = &call->refusal_details;
    for (size_t i = 0; i < header->n_features; i++) {
        uint32_t flag = header->features[i];
        if (flag < 64 && (call->route->features >> flag & 1)) continue;
        if (!details->unknown_features)
            details->unknown_features =
                ARENA_NEW(&call->public.arena, uint32_t, header->n_features);
        details->unknown_features[details->n_unknown_features++] = flag;
    }
    if (!details->unknown_features) return NULL;
    uint32_t flag = details->unknown_features[0];
    const char *name = rpc_feature_name(call->public.method->service, flag);
    /* The second wording is the one that Kudu's clients know, and the details list the flags. */
    return name ? error_new(ERR_UNSUPPORTED, "%s are not supported", name)
                : error_new(ERR_UNSUPPORTED, "unsupported feature flags");
}

static void on_time_up(void *arg) {
    struct connection *connection = arg;
    stream_close(connection->stream);
}

/* Closes the connection once all that it owes has been sent, and at the latest after within_ms. */
static void close_soon(struct connection *connection, uint64_t within_ms) {
    if (connection->hanging_up) return;
    connection->hanging_up = true;
    env_timer_start(connection->env, &connection->timer, within_ms, on_time_up, connection);
}

static struct error *check_still_proved(struct connection *connection) {
    const struct caller *caller = &connection->negotiation.caller;
    const struct gate *gate = connection->server->gate;
    if (caller->proof != PROOF_JWT && caller->proof != PROOF_TOKEN) return NULL;
    if (!(caller->expires_wall_us && env_wall_us(connection->env) >= caller->expires_wall_us) &&
        !(gate->is_revoked && gate->is_revoked(gate->arg, caller)))
        return NULL;
    close_soon(connection, RETIRE_MS);
    return error_new(ERR_UNAVAILABLE, "the token of this connection has ended; connect again");
}

/* A user's only exempt call is a small one, whose refusal would cost a whole scan. */
static bool is_exempt(const struct caller *caller, const struct rpc_method *method,
                      size_t body_size) {
    if (caller->kind != CALLER_USER) return method->internal;
    return method == &RPC_KEEP_ALIVE && body_size <= MAX_KEEP_ALIVE;
}

static struct error *admit(struct connection *connection, struct call *call, size_t body_size) {
    struct rpc_server *server = connection->server;
    if (!atomic_load_explicit(&server->serving, memory_order_acquire))
        return error_new(ERR_UNAVAILABLE, "the server is starting");
    TRY(find_route(connection, call));
    CHECK(call->route);
    const struct rpc_method *method = call->public.method;
    const struct gate *gate = server->gate;
    const struct caller *caller = &connection->negotiation.caller;
    TRY(check_still_proved(connection));
    if (gate->check_right)
        TRY(gate->check_right(gate->access, caller,
                              right_is_level(method->right) ? RIGHT_USER : method->right));
    TRY(check_features(call));
    if (!method->internal && server->draining)
        return error_new(ERR_UNAVAILABLE, "the server is stopping");
    /* A request that the whole budget cannot hold would be told "too busy" for ever. */
    size_t limit = frame_limit(method);
    call->is_exempt = is_exempt(caller, method, body_size);
    if (!call->is_exempt) limit = MIN(limit, server->budget->limit);
    if (body_size > limit)
        return error_new(ERR_INVALID, "a request of %zu bytes is over the limit of %zu", body_size,
                         limit);
    if (!call->is_exempt && (connection->owed >= MAX_OWED || connection->unsent > MAX_UNSENT))
        return error_new(ERR_BUSY, "too busy: this connection has too many calls open");
    return NULL;
}

/* Frames */

static struct error *on_begin(void *arg, struct slice header, size_t body_size) {
    struct connection *connection = arg;
    enum negotiation_stage stage = connection->negotiation.stage;
    size_t limit = stage == STAGE_OFFER ? NEGOTIATION_MAX_OFFER : NEGOTIATION_MAX_STEP;
    if (stage != STAGE_DONE && (body_size > limit || header.size > NEGOTIATION_MAX_OFFER))
        return error_new(ERR_INVALID,
                         "a negotiation step of %zu bytes is too big: the limit is %zu",
                         header.size + body_size, limit);
    struct call *call = call_new(connection);
    connection->arriving = call;
    struct arena *arena = &call->public.arena;
    TRY(pb_decode(&kudu__request_header__descriptor, arena_copy(arena, header), arena,
                  (void **)&call->header));
    if (stage != STAGE_DONE) return NULL;
    if (call->header->call_id < 0)
        return error_new(ERR_INVALID, "call id %d is negative", call->header->call_id);
    call->refusal = admit(connection, call, body_size);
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
    struct budget *seats = &connection->server->seats;
    if (caller->kind != CALLER_USER && strcmp(caller->name, SERVER_USER) == 0) return NULL;
    connection->has_seat = budget_try(seats, 1);
    if (connection->has_seat) return NULL;
    return error_new(ERR_BUSY, "too busy: this server has its --max-connections of %zu",
                     seats->limit);
}

static void use_stream(struct connection *connection, struct stream *stream);
static void on_tick(void *arg);

static struct error *negotiate(struct connection *connection, struct call *call) {
    struct negotiation *negotiation = &connection->negotiation;
    struct negotiation_work work;
    struct error *err = negotiation_server_step(negotiation, call->header->call_id,
                                                blob_whole(call->public.frame).bytes, &work);
    call_free(call);
    if (!err && negotiation->stage == STAGE_CONTEXT) err = take_seat(connection);
    if (work.last_plain) send_now(connection, work.last_plain);
    if (work.session)
        use_stream(connection, tls_session_wrap(work.session, connection->stream,
                                                frame_reader_divert(&connection->reader)));
    if (work.next && err) frame_free(work.next);
    if (work.next && !err) send_now(connection, work.next);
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
        call_free(call);
        return err;
    }
    connection->from_peer |= one_way;
    if (!one_way) owe_answer(connection);
    struct error *err = call->refusal;
    call->refusal = NULL;
    if (!err) err = run(connection, call);
    if (one_way) {
        log_failure(LOG_DEBUG, err, "dropped a one-way message");
        call_free(call);
    } else if (err) {
        rpc_call_fail(&call->public, err);
    }
    return NULL;
}

/* Connections */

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
    owe_answer(connection);
    deliver(connection, error_frame(negotiating ? CALL_NEGOTIATION : CALL_UNKNOWN, details, err));
    /* A fellow does not wait to be accepted. To close with its calls unread would reset the
     * connection, and it would never learn why. */
    if (connection->negotiation.proof == PROOF_CERTIFICATE &&
        details.code == KUDU__RPC_ERROR__CODE__FATAL_UNAUTHORIZED)
        env_timer_start(connection->env, &connection->timer, HANG_UP_MS, on_time_up, connection);
    else
        close_soon(connection, HANG_UP_MS);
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
    pause_if_backed_up(connection);
}

static void on_closed(void *arg, struct error *err) {
    struct connection *connection = arg;
    error_free(err);
    env_timer_stop(connection->env, &connection->timer);
    frame_reader_release(&connection->reader);
    if (connection->arriving) call_free(connection->arriving);
    negotiation_release(&connection->negotiation);
    unlist(connection);
    if (connection->has_seat) budget_refund(&connection->server->seats, 1);
    connection->stream = NULL;
    connection->server->closed++;
    free_if_finished(connection);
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
    free(server);
}
