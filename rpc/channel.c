/* A channel has at most one stream at a time:
 *
 *     no stream --something queued--> negotiating --> ready
 *         ^                                |            |
 *         +---- closed: every call and queued frame fails with it
 *
 * 1. Whatever must happen outside the caller's stack happens in `turn`, which is posted at most
 *    once at a time. So all that is queued during one turn of the loop leaves in one write.
 * 2. Only `turn` frees the channel, and only without a stream, so any callback may close it. */
#include "rpc/channel.h"

#include "base/log.h"
#include "rpc/negotiation.h"

enum {
    RECONNECT_MS = 20,
    REFUSED_RECONNECT_MS = 500, /* A handshake is dear, and will most likely fail again. */
    TICK_MS = 1000,
    PATIENCE_TICKS = 5, /* Of silence; and one more for each MiB that the probe is queued behind. */
    SUSPECT_TICKS = 2,  /* Likewise. */
    MAX_REPLY = 256 * MIB,
    MAX_UNSENT_MESSAGES = 64 * MIB,
    MAX_UNSENT_CALLS = 256 * MIB,
    MAX_CALLS = 65536,
};

struct pending {
    struct rpc_channel *channel;
    int32_t id;
    const struct rpc_method *method;
    struct timer timer;
    struct error *refusal; /* Set if it was never queued; the timer reports it. */
    rpc_reply_fn *done;
    void *arg;
};

struct rpc_channel {
    struct env *env;
    struct address address;
    char *user;
    const struct credentials *credentials;
    uint64_t made_ms;
    done_fn *lost, *closed;
    void *lost_arg, *closed_arg;
    bool turn_posted, closing;

    struct map calls; /* struct pending, by id. */
    int32_t last_id;
    struct list queue; /* Frames that wait for the next turn, or for negotiation. */
    size_t unsent;     /* Bytes in the queue or in writes. */

    struct stream *stream;
    struct error *failure; /* Why we closed the stream. */
    struct negotiation negotiation;
    struct frame_reader reader;
    struct arena arena; /* Of the reply that is arriving, as is header. */
    const Kudu__ReplyHeader *header;

    struct timer timer; /* With a stream it ticks; without, it holds off the next attempt. */
    bool heard;         /* Bytes came since the last tick. */
    bool unconfirmed;   /* A message was queued since bytes last came. */
    size_t silent_ticks, patience_ticks;
};

static void turn(void *arg);
static void use_stream(struct rpc_channel *channel, struct stream *stream);

static void post_turn(struct rpc_channel *channel) {
    if (!channel->turn_posted) env_post(channel->env, turn, channel);
    channel->turn_posted = true;
}

static bool is_ready(const struct rpc_channel *channel) {
    return channel->negotiation.stage == STAGE_DONE;
}

/* Calls */

static struct slice id_key(const int32_t *id) {
    return slice_of(id, sizeof *id);
}

static int32_t next_id(struct rpc_channel *channel) {
    do channel->last_id = channel->last_id % INT32_MAX + 1;
    while (map_get(&channel->calls, id_key(&channel->last_id)));
    return channel->last_id;
}

static void finish(struct pending *pending, const struct rpc_reply *reply, struct error *err) {
    struct rpc_channel *channel = pending->channel;
    map_remove(&channel->calls, id_key(&pending->id));
    env_timer_stop(channel->env, &pending->timer);
    if (pending->refusal) {
        error_free(err);
        err = pending->refusal;
    }
    pending->done(pending->arg, err ? NULL : reply, err);
    free(pending);
}

/* Fails the calls that exist now, and not those that their callbacks make. */
static void fail_calls(struct rpc_channel *channel, const struct error *cause) {
    struct map calls CLEANUP(map_release) = channel->calls;
    channel->calls = (struct map){0};
    MAP_EACH (entry, &calls) finish(entry->value, NULL, error_copy(cause));
}

static void on_call_timer(void *arg) {
    struct pending *pending = arg;
    finish(pending, NULL,
           error_new(ERR_TIMEOUT, "%s did not answer %s in time",
                     address_format(&pending->channel->address).text, pending->method->name));
}

static void seal_request(struct frame *frame, int32_t call_id, const struct rpc_method *method,
                         const void *request, struct rpc_options options) {
    CHECK(!request || ((const ProtobufCMessage *)request)->descriptor == method->request);
    Kudu__RequestHeader__Method name = KUDU__REQUEST_HEADER__METHOD__INIT;
    name.service = pb_text(method->service);
    name.name = pb_text(method->name);
    Kudu__RequestHeader header = KUDU__REQUEST_HEADER__INIT;
    header.call_id = call_id;
    header.method = &name;
    if (options.timeout_ms) PB_SET(&header, timeout_ms, MIN(options.timeout_ms, INT32_MAX));

    uint32_t features[64];
    header.features = features;
    for (uint64_t rest = options.features; rest; rest &= rest - 1)
        features[header.n_features++] = __builtin_ctzll(rest);

    Kudu__RequestHeader__RequestId id = KUDU__REQUEST_HEADER__REQUEST_ID__INIT;
    if (options.id) {
        id.client = pb_bytes(options.id->client);
        id.sequence = options.id->sequence;
        id.first_incomplete = options.id->first_incomplete;
        id.attempt = options.id->attempt;
        header.request_id = &id;
    }
    uint32_t offset;
    if (call_id == CALL_ONE_WAY) {
        offset = (uint32_t)frame_sidecars_start(frame, request);
        header.n_sidecar_offsets = 1;
        header.sidecar_offsets = &offset;
    }
    frame_seal(frame, &header, request);
}

static void enqueue(struct rpc_channel *channel, struct frame *frame) {
    list_push(&channel->queue, &frame->link);
    channel->unsent += frame_size(frame);
    post_turn(channel);
}

static struct error *check_call(const struct rpc_channel *channel, const struct rpc_method *method,
                                const void *request) {
    size_t size = frame_message_size(request);
    if (size > frame_limit(method))
        return error_new(ERR_INVALID, "a request of %zu bytes is over the limit of %zu", size,
                         frame_limit(method));
    if (channel->unsent > MAX_UNSENT_CALLS || map_count(&channel->calls) >= MAX_CALLS)
        return error_new(ERR_BUSY, "too many calls are waiting for %s",
                         address_format(&channel->address).text);
    return NULL;
}

void rpc_channel_call(struct rpc_channel *channel, const struct rpc_method *method,
                      const void *request, struct rpc_options options, rpc_reply_fn *done,
                      void *arg) {
    CHECK(method->reply);
    struct pending *pending =
        NEW(struct pending, .channel = channel, .id = next_id(channel), .method = method,
            .refusal = check_call(channel, method, request), .done = done, .arg = arg);
    map_put(&channel->calls, id_key(&pending->id), pending);
    if (channel->closing) return; /* The last turn cancels it. */
    if (pending->refusal || options.timeout_ms)
        env_timer_start(channel->env, &pending->timer, pending->refusal ? 0 : options.timeout_ms,
                        on_call_timer, pending);
    if (pending->refusal) return;
    struct frame *frame = frame_new();
    seal_request(frame, pending->id, method, request, options);
    enqueue(channel, frame);
}

bool rpc_channel_send(struct rpc_channel *channel, const struct rpc_method *method,
                      const void *request, const struct blob_slice *parts, size_t count) {
    CHECK(!method->reply);
    if (channel->closing || channel->unsent > MAX_UNSENT_MESSAGES) return false;
    struct frame *frame = frame_new();
    for (size_t i = 0; i < count; i++) frame_add_blob(frame, parts[i]);
    seal_request(frame, CALL_ONE_WAY, method, request, (struct rpc_options){0});
    enqueue(channel, frame);
    channel->unconfirmed = true;
    return true;
}

/* Replies */

static void on_sent(void *arg, size_t size) {
    struct rpc_channel *channel = arg;
    channel->unsent -= size;
}

static void write_now(struct rpc_channel *channel, struct frame *frame) {
    channel->unsent += frame_size(frame);
    frame_write(channel->stream, frame, on_sent, channel);
}

static struct error *decode_error(struct slice message, struct arena *arena) {
    Kudu__RpcError *pb;
    TRY(pb_decode(&kudu__rpc_error__descriptor, message, arena, (void **)&pb));
    enum error_code code = ERR_INVALID;
    if (pb->puku_code >= ERR_INVALID && pb->puku_code <= ERR_LAST)
        code = pb->puku_code;
    else if (pb->code == KUDU__RPC_ERROR__CODE__TOO_BUSY)
        code = ERR_BUSY;
    else if (pb->code == KUDU__RPC_ERROR__CODE__UNAVAILABLE)
        code = ERR_UNAVAILABLE;
    else if (pb->code == KUDU__RPC_ERROR__CODE__REQUEST_STALE)
        code = ERR_EXPIRED;
    else if (pb->code == KUDU__RPC_ERROR__CODE__FATAL_UNAUTHORIZED ||
             pb->code == KUDU__RPC_ERROR__CODE__FATAL_BAD_TOKEN)
        code = ERR_UNAUTHENTICATED;
    else if (pb->code == KUDU__RPC_ERROR__CODE__NO_SUCH_METHOD ||
             pb->code == KUDU__RPC_ERROR__CODE__NO_SUCH_SERVICE || pb->n_unknown_features)
        code = ERR_UNSUPPORTED;
    return error_new(code, "%s", pb->message);
}

static struct error *decode_reply(struct rpc_channel *channel, const struct rpc_method *method,
                                  struct rpc_reply *reply) {
    const Kudu__ReplyHeader *header = channel->header;
    struct slice message;
    reply->sidecar_count = header->n_sidecar_offsets;
    TRY(frame_split(reply->frame, header->sidecar_offsets, reply->sidecar_count, &channel->arena,
                    &message, &reply->sidecars));
    if (header->is_error) return decode_error(message, &channel->arena);
    return pb_decode(method->reply, message, &channel->arena, (void **)&reply->message);
}

static struct error *negotiate(struct rpc_channel *channel, struct slice step) {
    struct negotiation_work work;
    struct error *err = negotiation_client_step(&channel->negotiation, step, &work);
    if (work.last_plain) write_now(channel, work.last_plain);
    if (work.session)
        use_stream(channel, tls_session_wrap(work.session, channel->stream,
                                             frame_reader_divert(&channel->reader)));
    if (work.next) write_now(channel, work.next);
    post_turn(channel);
    return err;
}

/* The server says why it hangs up. */
static struct error *take_refusal(struct rpc_channel *channel, struct slice message) {
    struct error *err = decode_error(message, &channel->arena);
    if (err->code == ERR_UNAUTHENTICATED && negotiation_client_refused(&channel->negotiation))
        err->code = ERR_NETWORK;
    return err;
}

static struct error *take_frame(struct rpc_channel *channel, struct blob *body) {
    const Kudu__ReplyHeader *header = channel->header;
    if (channel->closing) return NULL;
    if (header->call_id < 0 && header->is_error)
        return take_refusal(channel, blob_whole(body).bytes);
    if (!is_ready(channel)) return negotiate(channel, blob_whole(body).bytes);
    struct pending *pending = map_get(&channel->calls, id_key(&header->call_id));
    if (!pending) return NULL; /* A probe, or a call that timed out. */
    struct rpc_reply reply = {.frame = body};
    finish(pending, &reply, decode_reply(channel, pending->method, &reply));
    return NULL;
}

static struct error *on_begin(void *arg, struct slice header, size_t body_size) {
    struct rpc_channel *channel = arg;
    if (body_size > (is_ready(channel) ? MAX_REPLY : NEGOTIATION_MAX_STEP))
        return error_new(ERR_INVALID, "a reply of %zu bytes is too big", body_size);
    /* The header has no bytes fields, so it may outlive what it was decoded from. */
    return pb_decode(&kudu__reply_header__descriptor, header, &channel->arena,
                     (void **)&channel->header);
}

static bool on_reserve(void *arg UNUSED, size_t size UNUSED) {
    return true;
}

static struct error *on_end(void *arg, struct blob *body) {
    struct rpc_channel *channel = arg;
    struct error *err = take_frame(channel, body);
    blob_unref(body);
    arena_release(&channel->arena);
    return err;
}

/* The connection */

static void give_up(struct rpc_channel *channel, struct error *cause) {
    error_free(channel->failure);
    channel->failure = cause;
    stream_close(channel->stream);
}

/* Any answer to the probe proves life, even that of a server which lacks the method. */
static void probe(struct rpc_channel *channel) {
    struct frame *frame = frame_new();
    seal_request(frame, next_id(channel), &RPC_IDENTIFY, NULL, (struct rpc_options){0});
    enqueue(channel, frame);
}

/* Silence is counted in ticks, not by the clock, so a pause of this process condemns no peer. */
static void on_tick(void *arg) {
    struct rpc_channel *channel = arg;
    channel->silent_ticks = channel->heard ? 0 : channel->silent_ticks + 1;
    channel->heard = false;
    if (channel->silent_ticks == 1) {
        channel->patience_ticks = PATIENCE_TICKS + (is_ready(channel) ? channel->unsent / MIB : 0);
        if (is_ready(channel)) probe(channel);
    }
    if (channel->silent_ticks > 1 && channel->silent_ticks >= channel->patience_ticks)
        give_up(channel, error_new(ERR_NETWORK, "no sign of life for %zu s",
                                   channel->silent_ticks * TICK_MS / 1000));
    else if (channel->silent_ticks || channel->unconfirmed || map_count(&channel->calls) ||
             !is_ready(channel))
        env_timer_start(channel->env, &channel->timer, TICK_MS, on_tick, channel);
}

bool rpc_channel_is_silent(const struct rpc_channel *channel) {
    return channel->stream && !channel->heard && channel->silent_ticks >= SUSPECT_TICKS &&
           channel->silent_ticks + PATIENCE_TICKS - SUSPECT_TICKS >= channel->patience_ticks;
}

static uint8_t *on_space(void *arg, size_t *size) {
    struct rpc_channel *channel = arg;
    return frame_reader_space(&channel->reader, size);
}

static void on_received(void *arg, size_t size) {
    struct rpc_channel *channel = arg;
    channel->heard = true;
    channel->unconfirmed = false;
    struct error *err = frame_reader_received(&channel->reader, size);
    if (err) give_up(channel, err);
}

static void on_hold_off_ended(void *arg) {
    post_turn(arg);
}

/* To a server, a peer that refuses it or is no fellow is one that is not there. */
static struct error *loss_error(const struct rpc_channel *channel, const struct error *why) {
    bool is_refused = error_is(why, ERR_UNAUTHENTICATED);
    struct error *cause =
        error_new(ERR_NETWORK, "%s %s: %s",
                  is_refused          ? "could not connect to"
                  : is_ready(channel) ? "lost"
                                      : "could not reach",
                  address_format(&channel->address).text, why ? why->text : "the peer hung up");
    if (is_refused && channel->credentials && channel->credentials->is_of_server)
        log_warn("%s", cause->text);
    else if (is_refused)
        cause->code = ERR_UNAUTHENTICATED;
    return cause;
}

static void on_closed(void *arg, struct error *err) {
    struct rpc_channel *channel = arg;
    struct error *cause = loss_error(channel, channel->failure ?: err);
    uint64_t hold_off_ms =
        error_is(channel->failure, ERR_UNAUTHENTICATED) ? REFUSED_RECONNECT_MS : RECONNECT_MS;
    error_free(err);
    error_free(channel->failure);
    channel->failure = NULL;
    channel->stream = NULL;
    negotiation_release(&channel->negotiation);
    channel->negotiation = (struct negotiation){0};
    channel->unsent = 0;
    frames_free(&channel->queue);
    frame_reader_release(&channel->reader);
    arena_release(&channel->arena);

    if (channel->closing) {
        post_turn(channel);
    } else {
        env_timer_start(channel->env, &channel->timer, hold_off_ms, on_hold_off_ended, channel);
        fail_calls(channel, cause);
    }
    if (channel->lost && !channel->closing)
        channel->lost(channel->lost_arg, cause);
    else
        error_free(cause);
}

static void use_stream(struct rpc_channel *channel, struct stream *stream) {
    static const struct stream_handler handler = {on_space, on_received, on_closed};
    channel->stream = stream;
    stream_start(stream, &handler, channel);
}

static void dial(struct rpc_channel *channel) {
    channel->negotiation = (struct negotiation){
        .credentials = channel->credentials, .host = channel->address.host, .user = channel->user};
    use_stream(channel, env_connect(channel->env, &channel->address));
    write_now(channel, negotiation_client_start(&channel->negotiation));
}

static void destroy(struct rpc_channel *channel) {
    struct error *cause = error_new(ERR_CANCELLED, "the channel to %s was closed",
                                    address_format(&channel->address).text);
    while (map_count(&channel->calls)) fail_calls(channel, cause);
    error_free(cause);
    done_fn *closed = channel->closed;
    void *closed_arg = channel->closed_arg;
    frames_free(&channel->queue);
    map_release(&channel->calls);
    free(channel->user);
    free(channel);
    if (closed) closed(closed_arg, NULL);
}

static void turn(void *arg) {
    struct rpc_channel *channel = arg;
    if (channel->closing && !channel->stream) {
        destroy(channel);
        return;
    }
    channel->turn_posted = false;
    if (channel->closing || !channel->queue.count) return;
    if (!channel->stream) {
        if (timer_pending(&channel->timer)) return;
        dial(channel);
    }
    if (is_ready(channel)) frames_write(channel->stream, &channel->queue, on_sent, channel);
    if (!timer_pending(&channel->timer)) {
        channel->heard = false;
        channel->silent_ticks = 0;
        env_timer_start(channel->env, &channel->timer, TICK_MS, on_tick, channel);
    }
}

struct rpc_channel *rpc_channel_new(struct env *env, const struct address *address,
                                    const char *user) {
    static const struct frame_handler handler = {on_begin, on_reserve, on_end};
    struct rpc_channel *channel = NEW(struct rpc_channel, .env = env, .address = *address,
                                      .user = xstrdup(user), .made_ms = env_now_ms(env));
    channel->reader = (struct frame_reader){.handler = &handler, .arg = channel};
    return channel;
}

void rpc_channel_secure(struct rpc_channel *channel, const struct credentials *credentials) {
    channel->credentials = credentials;
}

void rpc_channel_watch(struct rpc_channel *channel, done_fn *lost, void *arg) {
    channel->lost = lost;
    channel->lost_arg = arg;
}

bool rpc_channel_has_aged(const struct rpc_channel *channel, uint64_t age_ms) {
    return !map_count(&channel->calls) && env_now_ms(channel->env) - channel->made_ms >= age_ms;
}

void rpc_channel_close(struct rpc_channel *channel, done_fn *done, void *arg) {
    CHECK(!channel->closing);
    channel->closing = true;
    channel->closed = done;
    channel->closed_arg = arg;
    env_timer_stop(channel->env, &channel->timer);
    if (channel->stream)
        stream_close(channel->stream);
    else
        post_turn(channel);
}
