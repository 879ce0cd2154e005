/* http.c: a connection goes round
 *
 *     READING -> HANDLING -> REPLYING -> READING
 *
 * and takes no bytes outside READING, so it holds one request and one reply at most. After a
 * request that could not be parsed it goes to DRAINING instead: a close while the client is still
 * sending would reset the connection, and the reply could be lost. */
#include "rpc/http.h"

#include <http_parser.h>
#include <strings.h>
#include <time.h>

#include "base/buffer.h"
#include "base/list.h"
#include "base/text.h"
#include "base/url.h"
#include "base/vec.h"
#include "rpc/tls.h"

enum { INPUT_BYTES = 4096, DRAIN_MS = 2000 };

struct route {
    const char *prefix;
    enum right right;
    http_handler_fn *handle;
    void *arg;
};

struct http_server {
    struct env *env;
    const struct gate *gate;
    _Atomic uint64_t failed_authentications;
    bool is_on_loopback;
    struct list *waiting; /* For each loop: those that wait on their peers, longest first. */
    VEC(struct route) routes;
    atomic_bool serving;
    atomic_size_t connection_count;
};

enum phase { READING, HANDLING, REPLYING, DRAINING };

/* Belongs to its stream's loop, but for the exchange, which is the handler's while HANDLING. */
struct connection {
    struct http_server *server;
    struct env *env;
    struct stream *stream; /* NULL once it has closed. */
    enum phase phase;
    struct link in_waiting;
    bool is_listed;
    bool is_idle; /* Between two requests. */
    struct caller caller;
    struct timer patience;
    http_parser parser;
    struct slice unparsed;
    uint8_t input[INPUT_BYTES];

    struct exchange {
        struct http_call call;
        const struct route *route;
        struct buffer target, body, reply;
        struct buffer headers; /* A NUL before each name and each value. */
        bool is_in_name;
        struct buffer added_headers;
        size_t head_bytes;
        unsigned refusal; /* The status for a request that is not parsed to its end. */
        bool keeps_alive;
    } exchange;
};

static void exchange_release(struct exchange *exchange) {
    arena_release(&exchange->call.arena);
    buffer_release(&exchange->target);
    buffer_release(&exchange->headers);
    buffer_release(&exchange->added_headers);
    buffer_release(&exchange->body);
    buffer_release(&exchange->reply);
    *exchange = (struct exchange){0};
}

static void connection_free(struct connection *connection) {
    exchange_release(&connection->exchange);
    connection->server->connection_count--;
    free(connection);
}

static void hang_up(void *arg) {
    stream_close(((struct connection *)arg)->stream);
}

static struct list *waiting_with(const struct connection *connection) {
    return &connection->server->waiting[connection->env->loop_index];
}

static void unlist(struct connection *connection) {
    if (connection->is_listed) list_remove(waiting_with(connection), &connection->in_waiting);
    connection->is_listed = false;
}

static void be_patient(struct connection *connection, uint64_t wait_ms) {
    env_timer_start(connection->env, &connection->patience, wait_ms, hang_up, connection);
}

static void set_phase(struct connection *connection, enum phase phase) {
    unlist(connection);
    connection->phase = phase;
    connection->is_listed = phase != HANDLING;
    if (connection->is_listed) list_push(waiting_with(connection), &connection->in_waiting);
}

static void enter(struct connection *connection, enum phase phase) {
    set_phase(connection, phase);
    connection->is_idle = phase == READING;
    stream_pause(connection->stream, phase == HANDLING || phase == REPLYING);
    if (phase == HANDLING)
        env_timer_stop(connection->env, &connection->patience);
    else
        be_patient(connection, phase == DRAINING ? DRAIN_MS : HTTP_PATIENCE_MS);
}

static struct connection *connection_of(struct http_call *call) {
    return CONTAINER_OF(call, struct connection, exchange.call);
}

/* Headers */

const char *http_call_header(struct http_call *call, const char *name) {
    struct slice rest = buffer_slice(&connection_of(call)->exchange.headers);
    slice_take_until(&rest, '\0');
    while (rest.size) {
        struct slice key = slice_take_until(&rest, '\0'), value = slice_take_until(&rest, '\0');
        if (key.size == strlen(name) && strncasecmp((const char *)key.data, name, key.size) == 0)
            return arena_text(&call->arena, slice_trim(value));
    }
    return NULL;
}

void http_call_add_header(struct http_call *call, const char *name, const char *value) {
    CHECK(!strpbrk(name, "\r\n") && !strpbrk(value, "\r\n"));
    buffer_format(&connection_of(call)->exchange.added_headers, "%s: %s\r\n", name, value);
}

/* Replies */

static void parse(struct connection *connection);

static void on_replied(void *arg, struct error *err) {
    struct connection *connection = arg;
    if (!err && connection->exchange.refusal) {
        enter(connection, DRAINING);
    } else if (!err && connection->exchange.keeps_alive) {
        exchange_release(&connection->exchange);
        enter(connection, READING);
        parse(connection);
    } else {
        error_free(err);
        hang_up(connection);
    }
}

static void send_reply(void *arg) {
    struct connection *connection = arg;
    if (!connection->stream) {
        connection_free(connection);
        return;
    }
    struct slice bytes = buffer_slice(&connection->exchange.reply);
    enter(connection, REPLYING);
    stream_write(connection->stream, &bytes, 1, on_replied, connection);
}

static void put_date(struct buffer *out, uint64_t wall_us) {
    char text[40];
    struct tm parts;
    if (gmtime_r(&(time_t){(time_t)(wall_us / 1000000)}, &parts) &&
        strftime(text, sizeof text, "%a, %d %b %Y %T GMT", &parts))
        buffer_format(out, "Date: %s\r\n", text);
}

void http_call_reply(struct http_call *call, unsigned status, const char *type, struct slice body) {
    struct connection *connection = connection_of(call);
    struct buffer *out = &connection->exchange.reply;
    bool has_body = status != HTTP_STATUS_NO_CONTENT && status != HTTP_STATUS_NOT_MODIFIED;
    buffer_format(out, "HTTP/1.1 %u %s\r\n", status, http_status_str((enum http_status)status));
    put_date(out, env_wall_us(connection->env));
    if (type) buffer_format(out, "Content-Type: %s\r\nX-Content-Type-Options: nosniff\r\n", type);
    put_bytes(out, buffer_slice(&connection->exchange.added_headers));
    if (has_body) buffer_format(out, "Content-Length: %zu\r\n", body.size);
    buffer_format(out, "Connection: %s\r\n\r\n",
                  connection->exchange.keeps_alive ? "keep-alive" : "close");
    if (has_body && strcmp(call->method, "HEAD") != 0) put_bytes(out, body);
    env_post(connection->env, send_reply, connection);
}

static void refuse(struct http_call *call, unsigned status, const char *reason) {
    http_call_reply(call, status, "text/plain; charset=utf-8",
                    slice_of_text(arena_format(&call->arena, "%s\n", reason)));
}

void http_call_deny(struct http_call *call, struct error *err) {
    unsigned status = err->code == ERR_DENIED        ? HTTP_STATUS_FORBIDDEN
                      : err->code == ERR_UNAVAILABLE ? HTTP_STATUS_SERVICE_UNAVAILABLE
                                                     : HTTP_STATUS_UNAUTHORIZED;
    if (status == HTTP_STATUS_UNAUTHORIZED)
        http_call_add_header(call, "WWW-Authenticate", "Bearer realm=\"puku\"");
    refuse(call, status, err->text);
    error_free(err);
}

/* Callers */

static bool is_secure(const struct http_server *server) {
    return server->gate && server->gate->tls;
}

/* A proxy may send the requests of many users on one connection, so each proves its own. */
static struct error *identify(struct http_server *server, struct http_call *call,
                              struct caller *caller) {
    static const char scheme[] = "Bearer ";
    const struct gate *gate = server->gate;
    const char *given = http_call_header(call, "Authorization");
    if (!given || strncasecmp(given, scheme, strlen(scheme)) != 0 || !gate->check_jwt)
        return error_new(ERR_UNAUTHENTICATED,
                         "not authorized: send a token, as \"Authorization: Bearer TOKEN\"");
    struct error *err =
        gate->check_jwt(gate->arg, slice_trim(slice_of_text(given + strlen(scheme))), caller);
    if (err && err->code != ERR_UNAVAILABLE) {
        err->code = ERR_UNAUTHENTICATED;
        server->failed_authentications++;
    }
    TRY(err);
    caller->kind = CALLER_USER;
    caller->proof = PROOF_JWT;
    return NULL;
}

static struct error *admit(struct connection *connection, enum right right) {
    const struct gate *gate = connection->server->gate;
    struct http_call *call = &connection->exchange.call;
    bool secure = is_secure(connection->server);
    connection->caller = (struct caller){secure ? CALLER_NOBODY : CALLER_ANYONE,
                                         .peer = connection->caller.peer, .is_encrypted = secure};
    call->caller = &connection->caller;
    if (!secure || right == RIGHT_OPEN) return NULL;
    TRY(identify(connection->server, call, &connection->caller));
    return gate->check_right ? gate->check_right(gate->access, call->caller, right) : NULL;
}

static bool is_for_another_site(const struct http_server *server, struct http_call *call) {
    const char *host = http_call_header(call, "Host");
    if (!server->is_on_loopback || is_secure(server) || !host || host[0] == '[') return false;
    struct slice rest = slice_of_text(host);
    const char *name = arena_text(&call->arena, slice_take_until(&rest, ':'));
    return !ip_parse(name, &(struct ip){0}) && strcasecmp(name, "localhost") != 0;
}

/* Routing */

static struct slice part_of_url(struct slice url, const struct http_parser_url *parts,
                                enum http_parser_url_fields field) {
    if (!(parts->field_set & 1U << field)) return (struct slice){0};
    return slice_of(url.data + parts->field_data[field].off, parts->field_data[field].len);
}

static bool read_target(struct http_call *call, struct slice target) {
    struct http_parser_url parts = {0};
    if (http_parser_parse_url((const char *)target.data, target.size, false, &parts)) return false;
    struct slice path = part_of_url(target, &parts, UF_PATH);
    call->query = part_of_url(target, &parts, UF_QUERY);
    call->path.items = ARENA_NEW(&call->arena, const char *, path.size / 2 + 1);
    while (path.size) {
        const char *segment = url_decode(&call->arena, slice_take_until(&path, '/'), PLUS_IS_PLUS);
        if (!segment) return false;
        if (*segment) call->path.items[call->path.count++] = segment;
    }
    return true;
}

/* Gives how many segments the prefix has. */
static bool matches(const char *prefix, struct names path, size_t *count) {
    struct slice rest = slice_of_text(prefix);
    slice_skip(&rest, "/");
    for (*count = 0; rest.size; ++*count)
        if (*count == path.count || !slice_is(slice_take_until(&rest, '/'), path.items[*count]))
            return false;
    return true;
}

/* Takes the route's prefix off the path. */
static const struct route *choose_route(const struct http_server *server, struct names *path) {
    const struct route *best = NULL;
    size_t best_count = 0, count = 0;
    VEC_EACH (route, &server->routes) {
        if (!matches(route->prefix, *path, &count) || (best && count <= best_count)) continue;
        best = route;
        best_count = count;
    }
    *path = (struct names){path->items + best_count, path->count - best_count};
    return best;
}

static void run_handler(void *arg) {
    struct exchange *exchange = arg;
    exchange->route->handle(exchange->route->arg, &exchange->call);
}

static void route_call(struct connection *connection) {
    struct exchange *exchange = &connection->exchange;
    exchange->route = choose_route(connection->server, &exchange->call.path);
    if (!exchange->route) {
        refuse(&exchange->call, HTTP_STATUS_NOT_FOUND, "there is no such page");
        return;
    }
    struct error *err = admit(connection, exchange->route->right);
    if (err)
        http_call_deny(&exchange->call, err);
    else
        env_post(connection->server->env, run_handler, exchange);
}

static void dispatch(struct connection *connection) {
    struct http_server *server = connection->server;
    struct exchange *exchange = &connection->exchange;
    struct http_call *call = &exchange->call;
    call->body = buffer_slice(&exchange->body);
    if (!read_target(call, buffer_slice(&exchange->target)))
        refuse(call, HTTP_STATUS_BAD_REQUEST, "the path is malformed");
    else if (is_for_another_site(server, call))
        refuse(call, HTTP_STATUS_MISDIRECTED_REQUEST,
               "without TLS, this server answers only for localhost or a numeric address");
    else if (!server->serving)
        refuse(call, HTTP_STATUS_SERVICE_UNAVAILABLE, "the server is starting");
    else
        route_call(connection);
}

/* Parsing. A callback ends it by returning other than 0. */

static struct exchange *exchange_of(http_parser *parser) {
    return &CONTAINER_OF(parser, struct connection, parser)->exchange;
}

static int on_head_bytes(http_parser *parser, const char *bytes UNUSED, size_t size) {
    struct exchange *exchange = exchange_of(parser);
    exchange->head_bytes += size;
    if (exchange->head_bytes <= HTTP_MAX_HEAD_BYTES) return 0;
    exchange->refusal = HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE;
    return -1;
}

static int on_target(http_parser *parser, const char *bytes, size_t size) {
    put_bytes(&exchange_of(parser)->target, slice_of(bytes, size));
    return on_head_bytes(parser, bytes, size);
}

/* A name or value may come in pieces. The parser lets no NUL into either, and tells of a value even
 * if it is empty. */
static int on_header_part(http_parser *parser, bool is_name, const char *bytes, size_t size) {
    struct exchange *exchange = exchange_of(parser);
    if (is_name != exchange->is_in_name) put_u8(&exchange->headers, '\0');
    exchange->is_in_name = is_name;
    put_bytes(&exchange->headers, slice_of(bytes, size));
    return on_head_bytes(parser, bytes, size);
}

static int on_header_name(http_parser *parser, const char *bytes, size_t size) {
    return on_header_part(parser, true, bytes, size);
}

static int on_header_value(http_parser *parser, const char *bytes, size_t size) {
    return on_header_part(parser, false, bytes, size);
}

static int on_body(http_parser *parser, const char *bytes, size_t size) {
    struct exchange *exchange = exchange_of(parser);
    put_bytes(&exchange->body, slice_of(bytes, size));
    if (exchange->body.size <= HTTP_MAX_BODY_BYTES) return 0;
    exchange->refusal = HTTP_STATUS_PAYLOAD_TOO_LARGE;
    return -1;
}

static int on_request_end(http_parser *parser) {
    exchange_of(parser)->keeps_alive = http_should_keep_alive(parser);
    http_parser_pause(parser, 1);
    return 0;
}

static void parse(struct connection *connection) {
    static const http_parser_settings callbacks = {
        .on_url = on_target,
        .on_header_field = on_header_name,
        .on_header_value = on_header_value,
        .on_body = on_body,
        .on_message_complete = on_request_end,
    };
    http_parser *parser = &connection->parser;
    struct exchange *exchange = &connection->exchange;
    struct slice bytes = connection->unparsed;
    if (bytes.size == 0) return; /* The parser would take that for the end of the stream. */
    if (connection->is_idle) be_patient(connection, HTTP_REQUEST_MS);
    connection->is_idle = false;
    size_t taken = http_parser_execute(parser, &callbacks, (const char *)bytes.data, bytes.size);
    connection->unparsed = slice_of(bytes.data + taken, bytes.size - taken);
    enum http_errno outcome = HTTP_PARSER_ERRNO(parser);
    if (outcome == HPE_OK) return;

    enter(connection, HANDLING);
    exchange->call.method = http_method_str((enum http_method)parser->method);
    if (outcome == HPE_PAUSED) {
        http_parser_pause(parser, 0);
        dispatch(connection);
    } else if (exchange->refusal) {
        refuse(&exchange->call, exchange->refusal, "the request is too large");
    } else {
        exchange->refusal = HTTP_STATUS_BAD_REQUEST;
        refuse(&exchange->call, exchange->refusal, http_errno_description(outcome));
    }
}

/* Streams */

static uint8_t *on_space(void *arg, size_t *size) {
    *size = INPUT_BYTES;
    return ((struct connection *)arg)->input;
}

static void on_received(void *arg, size_t size) {
    struct connection *connection = arg;
    if (connection->phase == DRAINING) return;
    CHECK(connection->phase == READING);
    connection->unparsed = slice_of(connection->input, size);
    parse(connection);
}

static void on_closed(void *arg, struct error *err) {
    struct connection *connection = arg;
    error_free(err);
    env_timer_stop(connection->env, &connection->patience);
    connection->stream = NULL;
    unlist(connection);
    if (connection->phase != HANDLING) connection_free(connection);
}

/* Peers that say nothing or read nothing must not keep out others, such as a probe of health. */
static void make_room(struct list *waiting) {
    struct connection *longest = LIST_PEEK(waiting, struct connection, in_waiting);
    unlist(longest);
    hang_up(longest);
}

static void on_accept(void *arg, struct stream *stream) {
    static const struct stream_handler handler = {on_space, on_received, on_closed};
    struct http_server *server = arg;
    if (is_secure(server)) stream = tls_accept(server->gate->tls, stream);
    struct connection *connection = NEW(struct connection, .server = server, .env = stream->env,
                                        .caller.peer = stream->peer, .stream = stream);
    http_parser_init(&connection->parser, HTTP_REQUEST);
    set_phase(connection, READING);
    be_patient(connection, HTTP_REQUEST_MS);
    stream_start(connection->stream, &handler, connection);
    if (++server->connection_count > HTTP_MAX_CONNECTIONS) make_room(waiting_with(connection));
}

/* The server */

struct http_server *http_server_new(struct env *env) {
    return NEW(struct http_server, .env = env,
               .waiting = xcalloc(env->loop_count, sizeof(struct list)));
}

void http_server_guard(struct http_server *server, const struct gate *gate) {
    server->gate = gate;
}

void http_server_add(struct http_server *server, const char *prefix, enum right right,
                     http_handler_fn *handle, void *arg) {
    CHECK(!server->serving && !right_is_level(right));
    VEC_PUSH(&server->routes, (struct route){prefix, right, handle, arg});
}

struct error *http_server_listen(struct http_server *server, struct address *address) {
    struct ip ip;
    server->is_on_loopback =
        ip_parse(address->host, &ip) ? ip_is_loopback(ip) : strcmp(address->host, "localhost") == 0;
    return env_listen(server->env, address, on_accept, server);
}

void http_server_serve(struct http_server *server) {
    server->serving = true;
}

uint64_t http_server_failed_authentications(const struct http_server *server) {
    return server->failed_authentications;
}

void http_server_free(struct http_server *server) {
    VEC_RELEASE(&server->routes);
    free(server->waiting);
    free(server);
}
