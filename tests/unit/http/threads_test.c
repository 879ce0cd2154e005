/* The real env_http against the real server. */
#include <netinet/in.h>
#include <unistd.h>

#include "base/curl/curl_http.h"
#include "base/uv/env_uv.h"
#include "rpc/http.h"
#include "tests/unit/test.h"

static struct {
    struct env *env;
    struct http_server *server;
    struct address address;
    atomic_bool cancelled;
    struct http_call *_Atomic held;
    const struct http_call *last_call; /* It is a part of its connection. */
    atomic_size_t connections;
} rig;

/* "/404/100" gets that status and so many bytes. With no size, it gets its own body. */
static void answer(void *arg UNUSED, struct http_call *call) {
    struct slice body = call->body;
    rig.connections += call != rig.last_call;
    rig.last_call = call;
    if (call->path.count > 1) {
        body.size = strtoul(call->path.items[1], NULL, 10);
        body.data = ARENA_NEW(&call->arena, uint8_t, body.size);
    }
    http_call_reply(call, (unsigned)strtoul(call->path.items[0], NULL, 10), call->method, body);
}

static void cancel(void *arg UNUSED, struct http_call *call) {
    rig.held = call;
    rig.cancelled = true;
}

static int start(void **state UNUSED) {
    assert_ok(env_uv_start(&(struct env_uv_options){.loops = 2, .http = curl_http}, &rig.env));
    rig.server = http_server_new(rig.env);
    rig.address = (struct address){"127.0.0.1", 0};
    http_server_add(rig.server, "", RIGHT_OPEN, answer, NULL);
    http_server_add(rig.server, "/cancel", RIGHT_OPEN, cancel, NULL);
    assert_ok(http_server_listen(rig.server, &rig.address));
    http_server_serve(rig.server);
    return 0;
}

static int stop(void **state UNUSED) {
    env_uv_stop(rig.env);
    http_server_free(rig.server);
    return 0;
}

static struct error *ask(uint16_t port, const char *path, struct http_request request,
                         struct http_response *response) {
    char *url AUTO_FREE = xformat("http://127.0.0.1:%u%s", port, path);
    request.url = url;
    return env_http(rig.env, &request, response);
}

static void test_methods_and_bodies_travel_on_one_connection(void **state UNUSED) {
    struct http_response response CLEANUP(http_response_release) = {0};
    static const char *const methods[] = {"PUT", "GET", "POST", "HEAD", "DELETE"};
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        struct slice body = slice_of("a\0b", methods[i][0] == 'P' ? 3 : 0);
        assert_ok(ask(rig.address.port, "/307",
                      (struct http_request){methods[i], .body = body, .limit = 3}, &response));
        assert_int_equal(response.status, 307);
        assert_slice_equal(http_header(&response, "content-type"), slice_of_text(methods[i]));
        assert_slice_equal(buffer_slice(&response.body), body);
    }
    assert_int_equal(rig.connections, 1);
}

static void test_bodies_are_bounded(void **state UNUSED) {
    struct http_response response CLEANUP(http_response_release) = {0};
    struct http_request request = {"GET", .limit = 1000000};
    assert_ok(ask(rig.address.port, "/200/1000000", request, &response));
    assert_int_equal(response.body.size, 1000000);
    assert_fails(ask(rig.address.port, "/200/1000001", request, &response), ERR_CORRUPT, "longer");
    assert_ok(ask(rig.address.port, "/500/1000001", request, &response));
    assert_int_equal(response.status, 500);
    assert_int_equal(response.body.size, HTTP_MAX_ERROR_BYTES);
}

static void test_a_request_that_waits_can_be_cancelled(void **state UNUSED) {
    struct http_response response CLEANUP(http_response_release) = {0};
    assert_fails(ask(rig.address.port, "/cancel",
                     (struct http_request){"GET", .cancelled = &rig.cancelled}, &response),
                 ERR_CANCELLED, "");
    http_call_reply(rig.held, 200, NULL, (struct slice){0});
}

/* Were the proxy heeded, the server would answer. */
static void test_loopback_takes_no_proxy_and_errors_name_no_query(void **state UNUSED) {
    struct http_response response CLEANUP(http_response_release) = {0};
    struct sockaddr_in deaf = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(fd >= 0 && bind(fd, (struct sockaddr *)&deaf, sizeof deaf) == 0);
    CHECK(getsockname(fd, (struct sockaddr *)&deaf, &(socklen_t){sizeof deaf}) == 0);
    char *proxy AUTO_FREE = xformat("http://127.0.0.1:%u", rig.address.port);
    char *peer AUTO_FREE = xformat("no answer from 127.0.0.1:%u", ntohs(deaf.sin_port));
    CHECK(setenv("http_proxy", proxy, true) == 0 && setenv("no_proxy", "elsewhere", true) == 0);
    struct error *err =
        ask(ntohs(deaf.sin_port), "/200?hush", (struct http_request){.method = "GET"}, &response);
    close(fd);
    assert_false(err && strstr(err->text, "hush"));
    assert_fails(err, ERR_NETWORK, peer);
}

static void test_only_http_is_spoken(void **state UNUSED) {
    struct http_response response CLEANUP(http_response_release) = {0};
    char *url AUTO_FREE = xformat("gopher://127.0.0.1:%u/", rig.address.port);
    assert_fails(env_http(rig.env, &(struct http_request){"GET", .url = url}, &response),
                 ERR_INVALID, "gopher");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_methods_and_bodies_travel_on_one_connection),
        cmocka_unit_test(test_bodies_are_bounded),
        cmocka_unit_test(test_a_request_that_waits_can_be_cancelled),
        cmocka_unit_test(test_loopback_takes_no_proxy_and_errors_name_no_query),
        cmocka_unit_test(test_only_http_is_spoken),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
