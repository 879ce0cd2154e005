/* A channel and a server under TLS: who is let in, and as whom. */
#include "base/log.h"
#include "base/text.h"
#include "rpc/tls/context.h"
#include "tests/unit/rpc/certs.h"
#include "tests/unit/rpc/rig.h"

#define ISSUED struct issued CLEANUP(issued_release)

enum { DAY_S = 24 * 3600, RENEWAL_MS = 2500 };

static const char *const server_host = "server";

static struct {
    struct rig *rig;
    struct issued ca, server;
    struct credentials credentials; /* Of the rig's channel. */
    struct secrets secrets;
    size_t checks;
    bool is_revoked;
    struct buffer log;
} world;

/* A good secret is a user's name after "good ". */
static struct error *check(void *arg UNUSED, struct slice secret, struct caller *caller) {
    world.checks++;
    if (slice_is(secret, "early")) return error_new(ERR_UNAVAILABLE, "no keys yet");
    if (!slice_skip(&secret, "good ")) return error_new(ERR_INVALID, "it is forged");
    copy_bytes(caller->name, secret.data, secret.size);
    caller->expires_wall_us = env_wall_us(world.rig->server_env) + 20000000;
    return NULL;
}

static bool is_revoked(void *arg UNUSED, const struct caller *caller UNUSED) {
    return world.is_revoked;
}

static struct secrets give_secrets(void *arg UNUSED, struct arena *arena UNUSED) {
    return world.secrets;
}

static bool drop_token(void *arg UNUSED, enum proof proof, struct slice secret) {
    assert_slice_equal(secret, proof == PROOF_TOKEN ? world.secrets.token : world.secrets.jwt);
    if (proof == PROOF_TOKEN) world.secrets.token = (struct slice){0};
    return proof == PROOF_TOKEN;
}

static void keep_line(void *arg UNUSED, enum log_level level UNUSED, const char *line) {
    buffer_format(&world.log, "%s\n", line);
}

static size_t times_logged(const char *phrase) {
    size_t count = 0;
    for (const char *at = (char *)world.log.data; at && (at = strstr(at, phrase)); at++) count++;
    return count;
}

/* Owns tls. */
static void reconnect(struct tls *tls) {
    struct rig *rig = world.rig;
    rpc_channel_close(rig->channel, NULL, NULL);
    sim_run_for(rig->sim, 100);
    tls_free(world.credentials.tls);
    world.credentials = (struct credentials){tls, give_secrets, .refused = drop_token};
    rig->channel = rpc_channel_new(rig->env, &rig->address, "ada");
    rpc_channel_secure(rig->channel, &world.credentials);
}

static void serve(const char *peer_name) {
    tls_free(world.rig->gate.tls);
    assert_ok(open_identity(world.rig->server_env, peer_name, &world.rig->gate.tls));
}

static int setup(void **state) {
    rig_setup(state);
    struct rig *rig = *state;
    world = (typeof(world)){rig, make_ca("CA", NULL), .secrets.jwt = slice_of_text("good jo")};
    world.server = make_certificate(server_request(&server_host), &world.ca);
    log_set_sink(keep_line, NULL);
    rig->gate = (struct gate){.check_jwt = check, .check_token = check, .is_revoked = is_revoked};
    write_identity(rig->server_env, &world.server, &world.ca);
    serve(NULL);
    reconnect(trusting(&world.ca));
    return 0;
}

static int teardown(void **state) {
    struct tls *tls = world.rig->gate.tls;
    int outcome = rig_teardown(state);
    log_set_sink(NULL, NULL);
    tls_free(tls);
    tls_free(world.credentials.tls);
    issued_release(&world.ca);
    issued_release(&world.server);
    buffer_release(&world.log);
    return outcome;
}

static struct error *echo(void) {
    return rig_echo(world.rig, slice_of_text("rows"));
}

static void assert_caller(enum caller_kind kind, enum proof proof, const char *name) {
    struct outcome outcome;
    struct rpc_call *call = rig_hold(world.rig, &outcome);
    assert_int_equal(call->caller->kind, kind);
    assert_int_equal(call->caller->proof, proof);
    assert_string_equal(call->caller->name, name);
    assert_true(call->caller->is_encrypted);
    rpc_call_reply(call, NULL);
    assert_ok(rig_wait(&outcome));
}

/* A server's tls that shows own, whatever that is. */
static struct tls *posing_as(const struct issued *own, const char *peer_name) {
    struct tls *tls;
    write_identity(world.rig->env, &world.server, &world.ca);
    assert_ok(open_identity(world.rig->env, peer_name, &tls));
    assert_true(SSL_CTX_use_cert_and_key(tls->context, own->certificate, own->key, NULL, 1));
    return tls;
}

/* Clients */

static void test_each_proof_names_its_caller_in_both_versions(void **state UNUSED) {
    for (int version = TLS1_2_VERSION; version <= TLS1_3_VERSION; version++) {
        SSL_CTX_set_max_proto_version(world.rig->gate.tls->context, version);
        world.secrets.token = (struct slice){0};
        reconnect(trusting(&world.ca));
        assert_caller(CALLER_USER, PROOF_JWT, "jo");
        world.secrets.token = slice_of_text("good " SERVER_USER);
        reconnect(trusting(&world.ca));
        assert_caller(CALLER_USER, PROOF_TOKEN, SERVER_USER);
        reconnect(posing_as(&world.server, NULL));
        assert_caller(CALLER_SERVER, PROOF_CERTIFICATE, SERVER_USER);
    }
}

static void test_frames_of_many_sizes_round_trip(void **state) {
    static const size_t sizes[] = {0, 1, 16300, 16384, 262144, 262145, 3000000};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        assert_ok(rig_echo(*state, rig_noise(*state, sizes[i])));
}

static void test_whoever_proves_nothing_is_refused(void **state UNUSED) {
    world.secrets = (struct secrets){0};
    assert_fails(echo(), ERR_UNAUTHENTICATED, "needs a token");
    reconnect(NULL);
    assert_fails(echo(), ERR_UNAUTHENTICATED, "in no --trusted-subnet");
    world.secrets.jwt = slice_of_text("forged");
    reconnect(trusting(&world.ca));
    assert_fails(echo(), ERR_UNAUTHENTICATED, "it is forged");
    world.rig->gate.check_jwt = NULL;
    assert_fails(echo(), ERR_UNAUTHENTICATED, "no keys to check tokens with");
}

static void test_what_may_pass_is_not_a_refusal(void **state UNUSED) {
    world.secrets.token = slice_of_text("early");
    assert_fails(echo(), ERR_NETWORK, "no keys yet");
    world.secrets.token = slice_of_text("stale");
    assert_fails(echo(), ERR_NETWORK, "it is forged");
    assert_caller(CALLER_USER, PROOF_JWT, "jo");
}

static void test_no_secret_goes_to_an_unverified_server(void **state) {
    struct rig *rig = *state;
    ISSUED other_ca = make_ca("CA", NULL), unknown_ca = make_ca("other", NULL);
    reconnect(trusting(&unknown_ca));
    assert_fails(echo(), ERR_UNAUTHENTICATED, "not from a trusted CA");
    reconnect(trusting(&other_ca));
    assert_fails(echo(), ERR_UNAUTHENTICATED, "its certificate");

    struct issue_request request = server_request(&(const char *){"elsewhere"});
    for (request.name = server_host; request.host_count <= 1; request.host_count--) {
        ISSUED misnamed = make_certificate(request, &world.ca);
        write_identity(rig->server_env, &misnamed, &world.ca);
        serve(NULL);
        reconnect(trusting(&world.ca));
        assert_fails(echo(), ERR_UNAUTHENTICATED, "does not name this host");
    }

    tls_free(rig->gate.tls);
    rig->gate.tls = NULL;
    assert_fails(echo(), ERR_UNAUTHENTICATED, "it offers no TLS");
    assert_int_equal(world.checks, 0);
}

static void test_a_connection_ends_with_its_token(void **state) {
    struct rig *rig = *state;
    struct outcome open;
    struct rpc_call *held = rig_hold(rig, &open);
    sim_run_for(rig->sim, 21000);
    assert_fails(echo(), ERR_UNAVAILABLE, "has ended");
    rpc_call_reply(held, NULL);
    assert_ok(rig_wait(&open));
    sim_run_for(rig->sim, 100);
    assert_ok(echo());
    assert_int_equal(world.checks, 2);
    world.is_revoked = true;
    assert_fails(echo(), ERR_UNAVAILABLE, "has ended");
}

static void test_a_user_gets_no_exemption_and_sends_no_message(void **state) {
    struct rig *rig = *state;
    assert_ok(echo());
    budget_charge(&rig->budget, GIB);
    struct outcome outcome;
    Kudu__KeepAliveRequest request = KUDU__KEEP_ALIVE_REQUEST__INIT;
    rig_start(rig, &RPC_KEEP_ALIVE, &request, (struct rpc_options){0}, &outcome);
    assert_ok(rig_wait(&outcome));
    request.scanner_id = pb_bytes(rig_noise(rig, 1000));
    rig_start(rig, &RPC_KEEP_ALIVE, &request, (struct rpc_options){0}, &outcome);
    assert_fails(rig_wait(&outcome), ERR_BUSY, "too busy");

    struct blob_slice vote = {.bytes = slice_of_text("vote")};
    for (size_t is_server = 0; is_server < 2; is_server++) {
        if (is_server) reconnect(posing_as(&world.server, NULL));
        assert_true(rpc_channel_send(rig->channel, &RPC_RAFT, NULL, &vote, 1));
        sim_run_for(rig->sim, 200);
        assert_int_equal(rig->messages.size, is_server * vote.bytes.size);
    }
    assert_int_equal(times_logged("only the cluster's servers may call Raft"), 1);
    budget_refund(&rig->budget, GIB);
}

/* Servers */

static void test_both_ends_take_only_a_servers_certificate(void **state) {
    static const struct {
        const char *peer_name, *host, *unit, *usage;
        bool is_foreign;
        int64_t until_s;
        const char *refusal;
    } cases[] = {
        {NULL, "db", TLS_SERVER_UNIT, "serverAuth", .refusal = NULL},
        {NULL, "db", TLS_SERVER_UNIT, "clientAuth", .refusal = "not for TLS servers"},
        {NULL, "db", TLS_SERVER_UNIT, "serverAuth", true, .refusal = "not a trusted CA"},
        {NULL, "db", TLS_SERVER_UNIT, "serverAuth", false, 1000000000, "expired on 2001-09-09"},
        {NULL, TLS_SERVER_UNIT, NULL, "serverAuth", .refusal = "lacks OU=puku-server"},
        {NULL, "db", TLS_SERVER_UNIT "s", "serverAuth", .refusal = "lacks OU=puku-server"},
        {"s*", "S2", NULL, "serverAuth", .refusal = NULL},
        {"s*", "db", TLS_SERVER_UNIT, "serverAuth", .refusal = "--tls-peer"},
        {"s*", "s.evil.example", NULL, "serverAuth", .refusal = "--tls-peer"},
        {"s*", "s*", NULL, "serverAuth", .refusal = "--tls-peer"},
        {"server", "*", NULL, "serverAuth", .refusal = "--tls-peer"},
    };
    struct rig *rig = *state;
    ISSUED foreign = make_ca("foreign", NULL);
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        typeof(cases[0]) *row = &cases[i / 2];
        bool is_dialled = i % 2;
        struct issue_request request = {row->host, row->unit,  &row->host,
                                        1,         row->usage, .until_s = row->until_s};
        ISSUED shown = make_certificate(request, row->is_foreign ? &foreign : &world.ca);
        reconnect(posing_as(is_dialled ? &world.server : &shown, row->peer_name));
        tls_free(rig->gate.tls);
        rig->gate.tls = posing_as(is_dialled ? &shown : &world.server, row->peer_name);
        if (row->refusal)
            assert_fails(echo(), ERR_UNAUTHENTICATED, row->refusal);
        else
            assert_caller(CALLER_SERVER, PROOF_CERTIFICATE, SERVER_USER);
    }
}

static void test_a_server_takes_a_refusal_for_an_absence(void **state) {
    struct rig *rig = *state;
    reconnect(posing_as(&world.server, NULL));
    world.credentials.is_of_server = true;
    tls_free(rig->gate.tls);
    rig->gate.tls = NULL;
    assert_fails(echo(), ERR_NETWORK, "runs without TLS");
    assert_int_equal(times_logged("could not connect to server:7050"), 1);
}

/* Files */

static void test_a_chain_is_sent_in_order_however_it_was_saved(void **state) {
    struct rig *rig = *state;
    ISSUED upper = make_ca("upper", &world.ca), lower = make_ca("lower", &upper);
    ISSUED own = make_certificate(server_request(&server_host), &lower);
    write_identity(rig->server_env, &own, &world.ca);
    struct tls *tls;
    assert_fails(open_identity(rig->server_env, NULL, &tls), ERR_UNAUTHENTICATED,
                 "from \"CN=lower\", which is not a trusted CA");
    WRITE_CERTIFICATES(rig->server_env, TEST_CERTIFICATE, &world.ca, &upper, &own, &lower);
    serve(NULL);
    assert_ok(echo());
    X509_LIST *sent;
    SSL_CTX_get0_chain_certs(rig->gate.tls->context, &sent);
    assert_int_equal(sk_X509_num(sent), 2);
    assert_int_equal(X509_cmp(sk_X509_value(sent, 0), lower.certificate), 0);

    write_identity(rig->server_env, &own, &lower); /* A CA need not be a root. */
    serve(NULL);
    reconnect(trusting(&lower));
    assert_ok(echo());
}

static void test_only_a_whole_sound_set_replaces_the_old(void **state) {
    struct rig *rig = *state;
    struct env *env = rig->server_env;
    tls_watch(rig->gate.tls);
    assert_ok(echo());
    ISSUED new_ca = make_ca("new CA", NULL);
    ISSUED own = make_certificate(server_request(&server_host), &new_ca);
    struct buffer text CLEANUP(buffer_release) = {0};
    pem_put_certificate(&text, own.certificate);

    static const char *const complaints[] = {"cut short", "is not the key of", "not a trusted CA"};
    for (size_t i = 0; i < COUNT_OF(complaints); i++) {
        write_file(env, TEST_CERTIFICATE, slice_of(text.data, i ? text.size : text.size / 2));
        if (i == 2) write_key(env, &own);
        sim_run_for(rig->sim, 2 * (uint64_t)RENEWAL_MS);
        assert_int_equal(times_logged(complaints[i]), 1);
        reconnect(trusting(&world.ca));
        assert_ok(echo());
    }
    WRITE_CERTIFICATES(env, TEST_CA, &world.ca, &new_ca);
    sim_run_for(rig->sim, RENEWAL_MS);
    assert_int_equal(times_logged("took up the new certificates"), 1);
    assert_ok(echo()); /* On the connection that it had. */
    reconnect(trusting(&new_ca));
    assert_ok(echo());
    const struct slice *authorities;
    assert_int_equal(tls_authorities(rig->gate.tls, &rig->arena, &authorities), 2);
}

static void test_expiry_is_announced_in_time(void **state) {
    struct rig *rig = *state;
    int64_t now_s = (int64_t)(env_wall_us(rig->server_env) / 1000000);
    struct issue_request request = {"CA", .from_s = now_s, .until_s = now_s + 100L * DAY_S};
    ISSUED ca = make_certificate(request, NULL);
    ISSUED own = make_certificate(server_request(&server_host), &ca);
    write_identity(rig->server_env, &own, &ca);
    serve(NULL);
    assert_int_equal(tls_expiry_s(rig->gate.tls), request.until_s);
    tls_watch(rig->gate.tls);
    static const struct {
        int64_t day;
        size_t warnings, errors;
    } moments[] = {{74, 0, 0}, {76, 1, 0}, {77, 2, 0}, {101, 2, 1}};
    for (size_t i = 0; i < COUNT_OF(moments); i++) {
        sim_set_clock_offset(rig->server_machine, moments[i].day * DAY_S * 1000000);
        sim_run_for(rig->sim, 5000);
        assert_int_equal(times_logged("\"CN=CA\" expires on 2026-04-11"), moments[i].warnings);
        assert_int_equal(times_logged("\"CN=CA\" expired on"), moments[i].errors);
    }
}

static struct error *allow_all(void *arg UNUSED, const struct caller *caller UNUSED,
                               enum right right UNUSED) {
    return NULL;
}

static void test_a_reply_is_withheld_if_its_handler_checked_no_grant(void **state UNUSED) {
    world.rig->gate.check_right = allow_all;
    assert_fails(echo(), ERR_DENIED, "Write did not check the grants");
    struct outcome outcome;
    struct rpc_call *call = rig_hold(world.rig, &outcome);
    call->is_vetted = true;
    rpc_call_reply(call, NULL);
    assert_ok(rig_wait(&outcome));
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_each_proof_names_its_caller_in_both_versions),
        TEST(test_frames_of_many_sizes_round_trip),
        TEST(test_whoever_proves_nothing_is_refused),
        TEST(test_what_may_pass_is_not_a_refusal),
        TEST(test_no_secret_goes_to_an_unverified_server),
        TEST(test_a_connection_ends_with_its_token),
        TEST(test_a_user_gets_no_exemption_and_sends_no_message),
        TEST(test_both_ends_take_only_a_servers_certificate),
        TEST(test_a_server_takes_a_refusal_for_an_absence),
        TEST(test_a_chain_is_sent_in_order_however_it_was_saved),
        TEST(test_only_a_whole_sound_set_replaces_the_old),
        TEST(test_expiry_is_announced_in_time),
        TEST(test_a_reply_is_withheld_if_its_handler_checked_no_grant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
