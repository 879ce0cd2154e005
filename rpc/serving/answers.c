/* A call's memory, and its answer's way from any thread to the stream. */
#include "base/histogram.h"
#include "base/log.h"
#include "rpc/serving/internal.h"
#include "rpc/status.h"

enum {
    CALL_BYTES = 5 * KIB
}; /* With the start of its arena, which is all that a small call needs. */

void connection_owe_answer(struct connection *connection) {
    connection->owed++;
    connection->server->unfinished++;
}

void connection_free_if_finished(struct connection *connection) {
    if (!connection->stream && !connection->owed) free(connection);
}

void connection_pause_if_backed_up(struct connection *connection) {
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
    connection_pause_if_backed_up(connection);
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
        connection_free_if_finished(connection);
        return;
    }
    connection->server->unfinished += size;
    connection->unsent += size;
    frames_write(connection->stream, &frames, on_sent, connection);
    connection_pause_if_backed_up(connection);
}

void connection_send_now(struct connection *connection, struct frame *frame) {
    size_t size = frame_size(frame);
    budget_charge(connection->server->budget, size);
    connection->server->unfinished += size;
    connection->unsent += size;
    frame_write(connection->stream, frame, on_sent, connection);
}

void connection_deliver(struct connection *connection, struct frame *frame) {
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

struct frame *served_error_frame(int32_t call_id, Kudu__RpcError details, struct error *err) {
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

struct call *served_call_new(struct connection *connection) {
    struct call *call = xmalloc(CALL_BYTES);
    *call = (struct call){.connection = connection, .refusal_details = KUDU__RPC_ERROR__INIT};
    call->public.arena = (struct arena){
        .next = call->room, .left = CALL_BYTES - sizeof *call, .footprint = CALL_BYTES};
    return call;
}

void served_call_free(struct call *call) {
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
    served_call_free(call);
    connection_deliver(connection, answer);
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
        call_finish(self, served_error_frame(self->header->call_id, self->refusal_details, err));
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
    call_finish(self, served_error_frame(self->header->call_id, self->refusal_details, err));
}
