/* Whether a call may run, as far as its header alone decides that. */
#include "rpc/admin.h"
#include "rpc/serving/internal.h"

enum {
    RETIRE_MS = 5000, /* For the calls that are open when their caller's token ends. */
    MAX_KEEP_ALIVE = 128,
};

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

static struct error *check_still_proved(struct connection *connection) {
    const struct caller *caller = &connection->negotiation.caller;
    const struct gate *gate = connection->server->gate;
    if (caller->proof != PROOF_JWT && caller->proof != PROOF_TOKEN) return NULL;
    if (!(caller->expires_wall_us && env_wall_us(connection->env) >= caller->expires_wall_us) &&
        !(gate->is_revoked && gate->is_revoked(gate->arg, caller)))
        return NULL;
    connection_close_soon(connection, RETIRE_MS);
    return error_new(ERR_UNAVAILABLE, "the token of this connection has ended; connect again");
}

/* A user's only exempt call is a small one, whose refusal would cost a whole scan. */
static bool is_exempt(const struct caller *caller, const struct rpc_method *method,
                      size_t body_size) {
    if (caller->kind != CALLER_USER) return method->internal;
    return method == &RPC_KEEP_ALIVE && body_size <= MAX_KEEP_ALIVE;
}

struct error *connection_admit(struct connection *connection, struct call *call, size_t body_size) {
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
