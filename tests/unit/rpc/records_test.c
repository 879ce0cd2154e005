/* The TLS stream keeps every promise of a stream, under seeded writes, pauses and closes. */
#include "base/sim/sim.h"
#include "rpc/tls/records.h"
#include "tests/unit/rpc/certs.h"
#include "tests/unit/sim/peer.h"
#include "tests/unit/test.h"

static const char *const host = "host";

struct pair {
    struct sim *sim;
    struct tls *server_tls, *client_tls;
    struct peer client, server;
    struct stream *plain; /* These two are the client's. */
    struct tls_session *session;
    struct buffer sent;
};

static void on_accept(void *arg, struct stream *stream) {
    struct pair *pair = arg;
    peer_accept(&pair->server, tls_accept(pair->server_tls, stream));
}

/* The client's handshake is driven from here, and the server's is not. */
static void open_pair(struct pair *pair, uint64_t seed, int version) {
    *pair = (struct pair){.sim = sim_new(seed), .server.echoes = true};
    struct env *env = sim_boot(sim_add_machine(pair->sim, host, 1));
    struct issued ca CLEANUP(issued_release) = make_ca("CA", NULL);
    struct issued own CLEANUP(issued_release) = make_certificate(server_request(&host), &ca);
    write_identity(env, &own, &ca);
    assert_ok(open_identity(env, NULL, &pair->server_tls));
    pair->client_tls = trusting(&ca);
    struct address address = {"host", 1};
    assert_ok(env_listen(env, &address, on_accept, pair));
    peer_connect(&pair->client, env, &address);

    struct tls_session *session = pair->session = tls_session_dial(pair->client_tls, host);
    SSL_set_max_proto_version(session->ssl, version);
    struct buffer flight CLEANUP(buffer_release) = {0};
    for (bool is_done = false; !is_done; sim_run_for(pair->sim, 100)) {
        assert_ok(
            tls_session_shake(session, buffer_slice(&pair->client.received), &flight, &is_done));
        pair->client.received.size = 0;
        peer_send(&pair->client, buffer_slice(&flight));
    }
    pair->plain = pair->client.stream;
    peer_accept(&pair->client, tls_session_wrap(session, pair->plain, (struct slice){0}));
}

static void close_pair(struct pair *pair) {
    if (!pair->client.closed) stream_close(pair->client.stream);
    assert_true(sim_run_until(pair->sim, &pair->server.closed, 1000));
    assert_true(sim_run_until(pair->sim, &pair->client.closed, 1000));
    assert_int_equal(pair->client.writes_pending_at_close, 0);
    assert_int_equal(pair->server.writes_pending_at_close, 0);
    sim_free(pair->sim);
    tls_free(pair->server_tls);
    tls_free(pair->client_tls);
    buffer_release(&pair->client.received);
    buffer_release(&pair->server.received);
    buffer_release(&pair->sent);
}

static void send_some(struct pair *pair) {
    struct random *random = sim_random(pair->sim);
    size_t size = random_below(random, (uint64_t)1 << random_below(random, 20));
    uint8_t *bytes = buffer_extend(&pair->sent, size);
    for (size_t i = 0; i < size; i++) bytes[i] = (uint8_t)((pair->sent.size + i) % 251);
    peer_send(&pair->client, slice_of(bytes, size));
}

static void test_bytes_arrive_whole_and_never_during_a_pause(void **state UNUSED) {
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct pair pair;
        open_pair(&pair, seed, seed % 4 < 2 ? TLS1_3_VERSION : TLS1_2_VERSION);
        struct random *random = sim_random(pair.sim);
        for (size_t step = 0; step < 20; step++) {
            for (size_t n = random_below(random, 3); n > 0; n--) send_some(&pair);
            struct peer *pausing = random_one_in(random, 2) ? &pair.client : &pair.server;
            size_t before = pausing->received.size;
            stream_pause(pausing->stream, true);
            sim_run_for(pair.sim, random_below(random, 5));
            assert_int_equal(pausing->received.size, before);
            stream_pause(pausing->stream, false);
            sim_run_for(pair.sim, random_below(random, 3));
        }
        if (seed % 2) { /* The others close with bytes under way. */
            sim_run_for(pair.sim, 5000);
            assert_slice_equal(buffer_slice(&pair.client.received), buffer_slice(&pair.sent));
            assert_int_equal(pair.client.writes_pending + pair.client.writes_failed, 0);
        }
        close_pair(&pair);
    }
}

static void test_plaintext_among_the_records_ends_the_stream(void **state UNUSED) {
    struct pair pair;
    open_pair(&pair, 1, TLS1_3_VERSION);
    peer_send(&pair.client, slice_of_text("sound"));
    sim_run_for(pair.sim, 100);
    struct peer intruder = {.stream = pair.plain};
    peer_send(&intruder, slice_of_text("\x17\x03\x03\x01\x01"));
    peer_send(&intruder, slice_of((uint8_t[0x101]){0}, 0x101));
    assert_true(sim_run_until(pair.sim, &pair.server.closed, 1000));
    assert_int_equal(pair.server.close_code, ERR_NETWORK);
    assert_slice_equal(buffer_slice(&pair.server.received), slice_of_text("sound"));
    close_pair(&pair);
}

static void test_a_request_to_renegotiate_ends_the_stream(void **state UNUSED) {
    struct pair pair;
    open_pair(&pair, 1, TLS1_2_VERSION);
    stream_pause(pair.client.stream, true); /* Or it would give up itself, at the warning. */
    SSL *ssl = pair.session->ssl;
    SSL_clear_options(ssl, SSL_OP_NO_RENEGOTIATION);
    assert_int_equal(SSL_renegotiate(ssl), 1);
    assert_int_equal(SSL_get_error(ssl, SSL_do_handshake(ssl)), SSL_ERROR_WANT_READ);
    struct peer beneath = {.stream = pair.plain};
    peer_send(&beneath, buffer_slice(&pair.session->output));
    pair.session->output.size = 0;
    assert_true(sim_run_until(pair.sim, &pair.server.closed, 1000));
    assert_int_equal(pair.server.close_code, ERR_NETWORK);
    close_pair(&pair);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bytes_arrive_whole_and_never_during_a_pause),
        cmocka_unit_test(test_plaintext_among_the_records_ends_the_stream),
        cmocka_unit_test(test_a_request_to_renegotiate_ends_the_stream),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
