#include "client/core/call.h"

#include "base/buffer.h"
#include "client/core/masters.h"
#include "rpc/status.h"

enum {
    SEARCH_PAUSE_MS = 8,
    MAX_PAUSE_MS = 250,
    PATIENCE_MS = 500, /* Before a leader's silence raises doubt. */
    WATCH_MS = 50,
    DOUBT_BACKOFFS = 6, /* A server that stays too busy may not even lead any more. */
    MAX_AVOID_MS = 2000,
    MAX_RECONNECTS = 6, /* To the one server that can answer. */
    EACH_WIDTH = 32,
};

/* An attempt that awaits its reply. */
struct flight {
    struct call *call; /* NULL once the call has moved on. */
};

static void attempt(void *arg);

/* After this, the call no longer touches its client. */
static struct error *conclude(struct call *call, struct error *err) {
    if (call->route && call->misses) call->client->searching--;
    error_free(call->cause);
    call->cause = NULL;
    return err;
}

static void end_soon(struct call *call, struct error *err) {
    env_post_done(call->client->env, call->done, call->arg, conclude(call, err));
}

static void pause_for(struct call *call, uint64_t pause_ms) {
    struct env *env = call->client->env;
    uint64_t now_ms = env_now_ms(env);
    pause_ms = MIN(pause_ms, MAX_PAUSE_MS);
    pause_ms -= env_random(env) % (pause_ms / 2 + 1);
    uint64_t left_ms = call->deadline_ms > now_ms ? call->deadline_ms - now_ms : 0;
    env_timer_start(env, &call->timer, MIN(pause_ms, left_ms), attempt, call);
}

static void doubt_route(const struct call *call) {
    if (call->route && call->route->doubt) call->route->doubt(call->route->doubt_arg);
}

static void back_off(struct call *call) {
    if (call->backoffs >= DOUBT_BACKOFFS) doubt_route(call);
    pause_for(call, 4U << MIN(call->backoffs, 8U));
    call->backoffs++;
}

/* The pause grows with the length of the outage, and with the number of calls that are searching:
 * a thousand tablets must not drown out the very elections that they wait for. */
static void pause_search(struct call *call) {
    struct client *client = call->client;
    doubt_route(call);
    uint64_t searched_ms = env_now_ms(client->env) - call->search_began_ms;
    pause_for(call, SEARCH_PAUSE_MS + searched_ms / 128 + client->searching / 4);
}

static void try_next_replica(struct call *call, bool unreachable) {
    uint64_t now_ms = env_now_ms(call->client->env);
    /* A server that was slow to fail is probably frozen, and would hold up each round as long. */
    uint64_t avoid_ms = unreachable ? MIN(now_ms - call->sent_ms, MAX_AVOID_MS) : 0;
    route_miss(call->route, &call->server, now_ms + avoid_ms);
    if (call->misses++ == 0) {
        call->client->searching++;
        call->search_began_ms = now_ms;
    }
    call->probing = call->probe != NULL;
    if (call->misses % MAX(call->route->replicas.count, 1) == 0)
        pause_search(call);
    else
        attempt(call);
}

static bool is_retriable(struct call *call, enum error_code code) {
    if (call->cancelled) return false;
    if (code == ERR_BUSY || code == ERR_UNAVAILABLE || code == ERR_TIMEOUT) return true;
    if (code == ERR_NOT_LEADER) return call->route != NULL;
    return code == ERR_NETWORK && (call->route || call->misses++ < MAX_RECONNECTS);
}

static bool may_have_run(enum error_code code) {
    return code != ERR_BUSY && code != ERR_INVALID && code != ERR_MISMATCH &&
           code != ERR_UNSUPPORTED && code != ERR_NOT_FOUND && code != ERR_EXISTS &&
           code != ERR_UNAUTHENTICATED && code != ERR_DENIED;
}

static bool is_to_masters(const struct call *call) {
    return call->route == &call->client->masters;
}

/* A server's own errors do not say whose they are. */
static struct error *name_server(const struct call *call, struct error *err) {
    if (!err) return NULL;
    struct address_text server = address_format(&call->server);
    return strstr(err->text, server.text) ? err : error_wrap(err, "%s", server.text);
}

static void retry(struct call *call, struct error *err) {
    enum error_code code = err->code;
    call->met_follower |= code == ERR_NOT_LEADER;
    /* The last attempt is cut short by the deadline, and says less than the one before. */
    if (code == ERR_TIMEOUT && call->cause) {
        error_free(err);
    } else {
        error_free(call->cause);
        call->cause = name_server(call, err);
    }
    if (code == ERR_BUSY || !call->route)
        back_off(call);
    else
        try_next_replica(call, code == ERR_NETWORK);
}

/* Kudu's replies carry the service's own failures in a field named error. */
static struct error *error_in_reply(const ProtobufCMessage *message) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(message->descriptor, "error");
    if (!field) return NULL;
    const void *error = *(const void *const *)((const char *)message + field->offset);
    if (field->descriptor == &kudu__master_error__descriptor) return master_error_from_pb(error);
    CHECK(field->descriptor == &kudu__tablet_error__descriptor);
    return tablet_error_from_pb(error);
}

static void on_reply(void *arg, const struct rpc_reply *reply, struct error *err) {
    struct call *call = ((struct flight *)arg)->call;
    free(arg);
    if (!call) {
        error_free(err);
        return;
    }
    call->flight = NULL;
    env_timer_stop(call->client->env, &call->timer);
    if (!err) err = error_in_reply(reply->message);
    if (!call->probing) {
        if (!err && call->read) err = call->read(call->arg, reply);
        if (err && may_have_run(err->code)) call->ambiguous = true;
    }
    if (err && is_retriable(call, err->code)) {
        retry(call, err);
    } else if (call->probing) { /* Whatever else it said, this is the server to ask. */
        error_free(err);
        call->probing = false;
        route_prefer(call->route, &call->server);
        attempt(call);
    } else {
        if (!err && call->misses && call->route) route_prefer(call->route, &call->server);
        if (!err && call->misses && is_to_masters(call)) call->client->review_due_ms = 0;
        call->done(call->arg, conclude(call, is_to_masters(call) ? err : name_server(call, err)));
    }
}

/* A call to the masters is not repeated on a mere guess, since it has no request id. */
static bool has_better_hope(const struct call *call) {
    struct client *client = call->client;
    if (rpc_channel_is_silent(rpc_pool_get(&client->pool, &call->server)) &&
        (!call->route || call->route->replicas.count > 1))
        return true;
    struct address leader;
    return call->route && !is_to_masters(call) &&
           route_pick(call->route, env_now_ms(client->env), &leader) &&
           !address_equal(&leader, &call->server);
}

/* A frozen leader is replaced well before its connection is given up. So a call that is kept
 * waiting has the master asked, and moves on if the route now points elsewhere. It does so too if
 * the server shows no sign of life, since the master may be the one that is frozen. */
static void watch(void *arg) {
    struct call *call = arg;
    if (!has_better_hope(call)) {
        doubt_route(call);
        env_timer_start(call->client->env, &call->timer, WATCH_MS, watch, call);
        return;
    }
    call->flight->call = NULL;
    call->flight = NULL;
    call->ambiguous |= !call->probing;
    struct error *err =
        error_new(ERR_NETWORK, "%s did not answer", address_format(&call->server).text);
    if (call->route)
        retry(call, err);
    else
        end_soon(call, err);
}

static bool found_no_leader(const struct call *call) {
    enum error_code code = call->cause->code;
    if (!call->route || code == ERR_BUSY) return false;
    /* Masters that are all out of reach may well have a leader, and one that leads may be unready.
     */
    return !is_to_masters(call) || (call->met_follower && code != ERR_UNAVAILABLE);
}

static struct error *timed_out(const struct call *call) {
    if (!call->cause) return error_new(ERR_TIMEOUT, "timed out waiting for a server");
    if (!found_no_leader(call)) return error_new(ERR_TIMEOUT, "timed out: %s", call->cause->text);
    struct buffer list CLEANUP(buffer_release) = {0};
    VEC_EACH (replica, &call->route->replicas)
        buffer_format(&list, "%s%s", list.size ? ", " : "", address_format(&replica->address).text);
    bool masters = is_to_masters(call);
    return error_new(ERR_TIMEOUT, "timed out: %s among %.*s (last try: %s); %s",
                     masters ? "no master leads" : "the tablet has no reachable leader",
                     SLICE_ARGS(buffer_slice(&list)), call->cause->text,
                     masters ? "most of them must be up, and all of them when a cluster is new"
                             : "puku cluster status shows which servers are down");
}

static struct error *reason_to_stop(const struct call *call, uint64_t now_ms) {
    if (call->cancelled) return error_new(ERR_CANCELLED, "cancelled");
    if (call->route && call->route->gone)
        return error_new(ERR_NOT_FOUND, "the tablet is gone: its table or range was dropped");
    return now_ms < call->deadline_ms ? NULL : timed_out(call);
}

static void attempt(void *arg) {
    struct call *call = arg;
    uint64_t now_ms = env_now_ms(call->client->env);
    struct error *err = reason_to_stop(call, now_ms);
    if (err) {
        end_soon(call, err);
        return;
    }
    if (call->route && !route_pick(call->route, now_ms, &call->server)) {
        pause_search(call);
        return;
    }
    struct rpc_options options = {.timeout_ms = call->patient ? 0 : call->deadline_ms - now_ms,
                                  .features = call->features};
    if (call->id && !call->probing) {
        call->id->attempt++;
        options.id = call->id;
    }
    call->sent_ms = now_ms;
    call->flight = NEW(struct flight, call);
    if (call->route || call->expendable)
        env_timer_start(call->client->env, &call->timer, PATIENCE_MS, watch, call);
    rpc_channel_call(rpc_pool_get(&call->client->pool, &call->server), call->method,
                     call->probing ? call->probe : call->request, options, on_reply, call->flight);
}

void call_start(struct call *call) {
    call->search_began_ms = env_now_ms(call->client->env);
    if (!call->deadline_ms) call->deadline_ms = call->search_began_ms + call->client->timeout_ms;
    attempt(call);
    masters_review(call->client);
}

void call_cancel(struct call *call) {
    call->cancelled = true;
    if (call->flight || !timer_pending(&call->timer)) return;
    env_timer_stop(call->client->env, &call->timer);
    attempt(call);
}

void call_abandon(struct call *call) {
    if (call->flight) {
        call->flight->call = NULL;
        call->flight = NULL;
        env_timer_stop(call->client->env, &call->timer);
        end_soon(call, error_new(ERR_CANCELLED, "cancelled"));
    }
    call_cancel(call);
}

struct call master_call(struct client *client, const struct rpc_method *method, const void *request,
                        call_read_fn *read, done_fn *done, void *arg) {
    return (struct call){.client = client,
                         .route = &client->masters,
                         .method = method,
                         .request = request,
                         .read = read,
                         .done = done,
                         .arg = arg};
}

/* Many calls */

struct each {
    struct client *client;
    size_t count, started, running;
    struct error *err;
    call_prepare_fn *prepare;
    done_fn *done;
    void *arg;
};

struct each_call {
    struct each *each;
    struct call call;
    call_read_fn *read;
    done_fn *done;
    void *arg;
    struct arena arena;
};

static void each_advance(struct each *each);

static struct error *each_read(void *arg, const struct rpc_reply *reply) {
    struct each_call *one = arg;
    return one->read ? one->read(one->arg, reply) : NULL;
}

static void each_done(void *arg, struct error *err) {
    struct each_call *one = arg;
    struct each *each = one->each;
    if (one->done)
        one->done(one->arg, err);
    else if (each->err)
        error_free(err);
    else
        each->err = err;
    arena_release(&one->arena);
    free(one);
    each->running--;
    each_advance(each);
}

static void each_advance(struct each *each) {
    while (!each->err && each->started < each->count && each->running < EACH_WIDTH) {
        struct each_call *one = NEW(struct each_call, .each = each);
        each->prepare(each->arg, each->started++, &one->arena, &one->call);
        one->read = one->call.read;
        one->done = one->call.done;
        one->arg = one->call.arg ? one->call.arg : each->arg;
        one->call.client = each->client;
        one->call.read = each_read;
        one->call.done = each_done;
        one->call.arg = one;
        each->running++;
        call_start(&one->call);
    }
    if (each->running) return;
    env_post_done(each->client->env, each->done, each->arg, each->err);
    free(each);
}

void call_each(struct client *client, size_t count, call_prepare_fn *prepare, done_fn *done,
               void *arg) {
    each_advance(NEW(struct each, .client = client, .count = count, .prepare = prepare,
                     .done = done, .arg = arg));
}
