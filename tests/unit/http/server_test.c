/* The HTTP server in the simulator, spoken to byte by byte. */
#include "base/buffer.h"
#include "base/sim/sim.h"
#include "base/url.h"
#include "rpc/http.h"
#include "tests/unit/test.h"

struct client {
    struct stream *stream; /* NULL once it has closed. */
    struct buffer heard;
};

static struct rig {
    struct sim *sim;
    struct env *server_env, *client_env;
    struct http_server *server;
    struct address address;
    struct http_call *held;
    struct client clients[HTTP_MAX_CONNECTIONS + 2];
    size_t client_count;
} rig;

static void echo(void *arg, struct http_call *call) {
    struct buffer text CLEANUP(buffer_release) = {0};
    buffer_format(&text, "%s:%s", (const char *)arg, call->method);
    for (size_t i = 0; i < call->path.count; i++) buffer_format(&text, "[%s]", call->path.items[i]);
    buffer_format(&text, "%s%.*s$", url_parameter(&call->arena, call->query, "q") ?: "",
                  SLICE_ARGS(call->body));
    http_call_reply(call, 200, "text/plain", buffer_slice(&text));
}

static void hold(void *arg UNUSED, struct http_call *call) {
    rig.held = call;
}

/* A test's state, if it has one, is an address on loopback. */
static int start_unserved(void **state) {
    rig = (struct rig){.sim = sim_new(1), .address = {"server", 80}};
    if (*state) rig.address = *(struct address *)*state;
    rig.server_env = sim_boot(sim_add_machine(rig.sim, "server", 3));
    rig.client_env = *state ? rig.server_env : sim_boot(sim_add_machine(rig.sim, "client", 1));
    rig.server = http_server_new(rig.server_env);
    http_server_add(rig.server, "/v1/deep", RIGHT_OPEN, echo, "deep");
    http_server_add(rig.server, "/v1", RIGHT_OPEN, echo, "v1");
    http_server_add(rig.server, "/hold", RIGHT_OPEN, hold, NULL);
    assert_ok(http_server_listen(rig.server, &rig.address));
    return 0;
}

static int start(void **state) {
    start_unserved(state);
    http_server_serve(rig.server);
    return 0;
}

static int stop(void **state UNUSED) {
    sim_run_for(rig.sim, 2 * (uint64_t)HTTP_PATIENCE_MS);
    for (size_t i = 0; i < rig.client_count; i++) {
        assert_null(rig.clients[i].stream);
        buffer_release(&rig.clients[i].heard);
    }
    sim_free(rig.sim);
    http_server_free(rig.server);
    return 0;
}

static uint8_t *on_space(void *arg, size_t *size) {
    *size = 1000;
    return buffer_reserve(&((struct client *)arg)->heard, *size);
}

static void on_received(void *arg, size_t size) {
    ((struct client *)arg)->heard.size += size;
}

static void on_closed(void *arg, struct error *err) {
    ((struct client *)arg)->stream = NULL;
    error_free(err);
}

static struct client *dial(void) {
    static const struct stream_handler handler = {on_space, on_received, on_closed};
    struct client *client = &rig.clients[rig.client_count++];
    client->stream = env_connect(rig.client_env, &rig.address);
    stream_start(client->stream, &handler, client);
    return client;
}

static void on_written(void *copy, struct error *err) {
    free(copy);
    error_free(err);
}

static void send_bytes(struct client *client, struct slice bytes) {
    assert_non_null(client->stream);
    void *copy = xmemdup(bytes.data, bytes.size);
    stream_write(client->stream, &(struct slice){copy, bytes.size}, 1, on_written, copy);
}

/* Gives what has come in since the last time. */
static const char *say(struct client *client, const char *text) {
    client->heard.size = 0;
    if (*text) send_bytes(client, slice_of_text(text));
    sim_run_for(rig.sim, 500);
    *buffer_reserve(&client->heard, 1) = '\0';
    return (const char *)client->heard.data;
}

static void assert_has(const char *text, const char *phrase) {
    if (!strstr(text, phrase)) FAIL("expected \"%s\" in \"%s\"", phrase, text);
}

#define REQUEST(line) line " HTTP/1.1\r\nHost: server\r\n\r\n"

static void test_requests_are_routed_and_decoded_on_one_connection(void **state UNUSED) {
    static const char *const cases[][2] = {
        {REQUEST("GET /v1"), "\r\n\r\nv1:GET$"},
        {REQUEST("DELETE /v1//a%2Fb/c+%C3%A9/?x&q=1+%26"), "v1:DELETE[a/b][c+é]1 &$"},
        {REQUEST("GET /v1/deep/a"), "deep:GET[a]$"},
        {REQUEST("GET http://server/v1/deeper"), "v1:GET[deeper]$"},
        {REQUEST("GET /v12"), "HTTP/1.1 404 Not Found\r\n"},
        {REQUEST("OPTIONS *"), "HTTP/1.1 404 Not Found\r\n"},
        {REQUEST("GET /v1/a%2"), "HTTP/1.1 400 "},
        {REQUEST("GET /v1/a%00"), "HTTP/1.1 400 "},
        {"POST /v1 HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi", "v1:POSThi$"},
        {"PUT /v1 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n",
         "v1:PUTab$"},
        {"GET /v1 HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n", "v1:GET$"},
        {"GET /v1/last HTTP/1.0\r\n\r\n", "Connection: close\r\n\r\nv1:GET[last]$"},
    };
    struct client *client = dial();
    for (size_t i = 0; i < COUNT_OF(cases); i++) assert_has(say(client, cases[i][0]), cases[i][1]);
    assert_null(client->stream);
}

static void test_head_has_the_length_but_no_body(void **state UNUSED) {
    assert_string_equal(say(dial(), REQUEST("HEAD /v1")),
                        "HTTP/1.1 200 OK\r\nDate: Thu, 01 Jan 2026 00:00:00 GMT\r\n"
                        "Content-Type: text/plain\r\nX-Content-Type-Options: nosniff\r\n"
                        "Content-Length: 8\r\nConnection: keep-alive\r\n\r\n");
}

static void test_replies_keep_their_order_however_requests_are_cut(void **state UNUSED) {
    static const char bytes[] = REQUEST("GET /hold") REQUEST("GET /v1/a") REQUEST("GET /v1/b");
    for (size_t cut = 1; cut < sizeof bytes - 1; cut++) {
        struct client *client = dial();
        send_bytes(client, slice_of(bytes, cut));
        say(client, "");
        assert_string_equal(say(client, bytes + cut), "");
        http_call_reply(rig.held, 204, NULL, (struct slice){0});
        const char *heard = say(client, "");
        assert_memory_equal(heard, "HTTP/1.1 204 ", 13);
        assert_has(strstr(heard, "[a]$") ?: "", "[b]$");
    }
}

static void test_a_slow_reply_is_waited_for_and_may_outlive_its_connection(void **state UNUSED) {
    struct client *client = dial();
    say(client, REQUEST("GET /hold"));
    sim_run_for(rig.sim, 2 * (uint64_t)HTTP_PATIENCE_MS);
    assert_non_null(client->stream);
    stream_close(client->stream);
    sim_run_for(rig.sim, 1000);
    http_call_reply(rig.held, 200, NULL, slice_of_text("late"));
    assert_has(say(dial(), REQUEST("GET /v1")), "v1:GET$");
}

static void test_a_bad_or_large_request_costs_its_connection(void **state UNUSED) {
    char *long_path AUTO_FREE = xformat(REQUEST("GET /%0*d"), HTTP_MAX_HEAD_BYTES, 0);
    char *long_header AUTO_FREE = xformat("GET /v1 HTTP/1.1\r\nA: %0*d", HTTP_MAX_HEAD_BYTES, 0);
    char *long_body AUTO_FREE = xformat(
        "POST /v1 HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n%0*d", HTTP_MAX_BODY_BYTES + 1, 0);
    const char *const cases[][2] = {
        {"hrpc\t", "HTTP/1.1 400 "},
        {"GET /v1 HTTP/1.1\r\nContent-Length: -1\r\n\r\n", "HTTP/1.1 400 "},
        {long_path, "HTTP/1.1 431 "},
        {long_header, "HTTP/1.1 431 "},
        {long_body, "HTTP/1.1 413 "},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct client *client = dial();
        assert_has(say(client, cases[i][0]), cases[i][1]);
        assert_string_equal(say(client, REQUEST("GET /v1")), "");
        sim_run_for(rig.sim, 2000);
        assert_null(client->stream);
    }
}

static void test_a_trickle_does_not_keep_a_connection(void **state UNUSED) {
    struct client *silent = dial(), *client = dial();
    say(client, REQUEST("GET /v1"));
    sim_run_for(rig.sim, HTTP_REQUEST_MS);
    assert_null(silent->stream);
    say(client, "GET /");
    for (size_t i = 0; i < 5; i++) {
        sim_run_for(rig.sim, HTTP_REQUEST_MS / 10);
        say(client, "a");
    }
    sim_run_for(rig.sim, HTTP_REQUEST_MS / 4);
    assert_null(client->stream);
}

static void test_connections_are_bounded_and_the_silent_give_way(void **state UNUSED) {
    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++) dial();
    sim_run_for(rig.sim, 1000);
    assert_has(say(dial(), REQUEST("GET /v1")), "v1:GET$");
    size_t open = 0;
    for (size_t i = 0; i < rig.client_count; i++) open += rig.clients[i].stream != NULL;
    assert_int_equal(open, HTTP_MAX_CONNECTIONS);
}

static void test_a_connection_that_is_being_served_does_not_give_way(void **state UNUSED) {
    struct http_call *held[HTTP_MAX_CONNECTIONS];
    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++) {
        say(dial(), REQUEST("GET /hold"));
        held[i] = rig.held;
    }
    struct client *surplus = dial();
    assert_string_equal(say(surplus, REQUEST("GET /v1")), "");
    assert_null(surplus->stream);
    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++)
        http_call_reply(held[i], 204, NULL, (struct slice){0});
}

static void test_those_that_leave_replies_unread_give_way(void **state UNUSED) {
    enum { DEAF = 8, BEYOND_ANY_WINDOW = 3 * MIB };
    struct http_call *held[HTTP_MAX_CONNECTIONS];
    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++) {
        say(dial(), REQUEST("GET /hold"));
        held[i] = rig.held;
    }
    uint8_t *body AUTO_FREE = xcalloc(1, BEYOND_ANY_WINDOW);
    for (size_t i = 0; i < DEAF; i++) {
        stream_pause(rig.clients[i].stream, true);
        http_call_reply(held[i], 200, "text/plain", slice_of(body, BEYOND_ANY_WINDOW));
    }
    sim_run_for(rig.sim, 1000);
    assert_has(say(dial(), REQUEST("GET /v1")), "v1:GET$");
    for (size_t i = 0; i < HTTP_MAX_CONNECTIONS; i++) {
        if (i >= DEAF)
            http_call_reply(held[i], 204, NULL, (struct slice){0});
        else if (rig.clients[i].stream)
            stream_close(rig.clients[i].stream);
    }
}

static void test_headers_are_found_however_a_request_is_cut(void **state UNUSED) {
    static const char bytes[] = "GET /hold HTTP/1.1\r\nEmpty:\r\nx-Y: first \r\nX-y: second\r\n"
                                "Last: x-y\r\n\r\n";
    for (size_t cut = 1; cut < sizeof bytes - 1; cut++) {
        struct client *client = dial();
        send_bytes(client, slice_of(bytes, cut));
        say(client, "");
        say(client, bytes + cut);
        assert_string_equal(http_call_header(rig.held, "X-Y"), "first");
        assert_string_equal(http_call_header(rig.held, "empty"), "");
        assert_string_equal(http_call_header(rig.held, "last"), "x-y");
        assert_null(http_call_header(rig.held, "first"));
        http_call_add_header(rig.held, "ETag", "7");
        http_call_reply(rig.held, 204, NULL, (struct slice){0});
        assert_has(say(client, ""), "\r\nETag: 7\r\n");
    }
}

static void test_on_loopback_no_other_site_is_served(void **state UNUSED) {
    static const char *const cases[][2] = {
        {"localhost:80", " 200 "},
        {"127.0.0.1", " 200 "},
        {"[::1]:80", " 200 "},
        {"example.com:80", " 421 "},
        {"localhost.example.com", " 421 "},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *request AUTO_FREE = xformat("GET /v1 HTTP/1.1\r\nHost: %s\r\n\r\n", cases[i][0]);
        assert_has(say(dial(), request), cases[i][1]);
    }
}

static void test_a_server_that_is_starting_says_so(void **state UNUSED) {
    assert_has(say(dial(), REQUEST("GET /v1")), "HTTP/1.1 503 ");
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void) {
    struct address loopback = {"127.0.0.1", 80};
    const struct CMUnitTest tests[] = {
        TEST(test_requests_are_routed_and_decoded_on_one_connection),
        TEST(test_head_has_the_length_but_no_body),
        TEST(test_replies_keep_their_order_however_requests_are_cut),
        TEST(test_a_slow_reply_is_waited_for_and_may_outlive_its_connection),
        TEST(test_a_bad_or_large_request_costs_its_connection),
        TEST(test_a_trickle_does_not_keep_a_connection),
        TEST(test_connections_are_bounded_and_the_silent_give_way),
        TEST(test_a_connection_that_is_being_served_does_not_give_way),
        TEST(test_those_that_leave_replies_unread_give_way),
        TEST(test_headers_are_found_however_a_request_is_cut),
        cmocka_unit_test_prestate_setup_teardown(test_on_loopback_no_other_site_is_served, start,
                                                 stop, &loopback),
        cmocka_unit_test_setup_teardown(test_a_server_that_is_starting_says_so, start_unserved,
                                        stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
