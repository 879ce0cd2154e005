/* From a JWT to Kudu's token and on to another server, in virtual time. */
#include "server/auth/auth.h"

#include "base/log.h"
#include "base/sim/sim.h"
#include "server/auth/jwt.h"
#include "server/auth/key_source.h"
#include "server/auth/kudu_token.h"
#include "server/auth/token_key.h"
#include "tests/unit/auth/signers.h"
#include "tests/unit/test.h"

enum { SESSION_S = 600, CERTIFICATE_S = 3600 };

struct server {
    struct tls *tls;
    struct auth *auth;
    struct gate gate;
};

static struct rig {
    struct sim *sim;
    struct env *env;
    struct issued authority;
    struct server master, tserver;
    struct arena arena;
} rig;

static const struct caller FROM_SUBNET = {CALLER_USER, PROOF_SUBNET, "old", .is_encrypted = true};

static void start(struct server *server) {
    server->tls = signer_new(rig.env, &rig.authority, CERTIFICATE_S);
    struct auth_options options = {"/certs/" TOKEN_KEYS_FILE,
                                   .session_ms = UINT64_C(1000) * SESSION_S};
    assert_ok(auth_open(rig.env, server->tls, &options, &server->auth));
    auth_guard(server->auth, &server->gate);
    sim_keep(rig.env, server->auth);
}

static int set_up(void **state UNUSED) {
    rig = (struct rig){.sim = sim_new(1)};
    log_set_level(LOG_NONE);
    rig.env = sim_boot(sim_add_machine(rig.sim, "server", 1));
    rig.authority = authority_new(rig.env);
    assert_ok(env_make_dir(rig.env, "/certs"));
    assert_ok(token_key_create(rig.env, "/certs"));
    start(&rig.master);
    start(&rig.tserver);
    return 0;
}

static int tear_down(void **state UNUSED) {
    sim_free(rig.sim);
    issued_release(&rig.authority);
    arena_release(&rig.arena);
    return 0;
}

static void wait_s(uint64_t seconds) {
    sim_run_for(rig.sim, seconds * 1000);
}

static struct slice new_jwt(uint64_t lifetime_s, bool is_admin) {
    struct buffer jwt CLEANUP(buffer_release) = {0};
    assert_ok(token_key_issue(rig.env, "/certs", "ada", is_admin, lifetime_s, &jwt));
    return arena_copy(&rig.arena, buffer_slice(&jwt));
}

static struct error *show(struct server *server, enum proof proof, struct slice secret,
                          struct caller *out) {
    *out = (struct caller){CALLER_USER, proof, .is_encrypted = true};
    credential_check_fn *check =
        proof == PROOF_JWT ? server->gate.check_jwt : server->gate.check_token;
    return check(server->gate.arg, secret, out);
}

static struct error *show_token(struct slice token) {
    return show(&rig.tserver, PROOF_TOKEN, token, &(struct caller){0});
}

static struct slice token_for(const struct caller *caller) {
    return auth_issue_token(rig.master.auth, caller, &rig.arena);
}

static struct caller sign_in(struct slice jwt) {
    struct caller caller;
    assert_ok(show(&rig.master, PROOF_JWT, jwt, &caller));
    return caller;
}

static void test_a_token_stands_for_its_jwt_and_earns_no_other(void **state UNUSED) {
    for (int is_admin = 0; is_admin < 2; is_admin++) {
        struct caller first = sign_in(new_jwt(CERTIFICATE_S, is_admin)), second;
        assert_ok(show(&rig.master, PROOF_TOKEN, token_for(&first), &second));
        assert_string_equal(second.name, "ada");
        assert_int_equal(second.is_admin, is_admin);
        assert_int_equal(token_for(&second).size, 0);
    }
    struct caller in_clear = FROM_SUBNET;
    in_clear.is_encrypted = false;
    assert_int_equal(token_for(&in_clear).size, 0);
}

static void assert_lasts(struct slice token, uint64_t seconds) {
    wait_s(seconds - 2);
    assert_ok(show_token(token));
    wait_s(2);
    assert_fails(show_token(token), ERR_INVALID, "expired");
}

static void test_a_token_ends_with_its_jwt_or_session_or_certificate(void **state UNUSED) {
    struct caller brief = sign_in(new_jwt(70, false));
    assert_lasts(token_for(&brief), 70 + JWT_LEEWAY_S);
    wait_s(1);
    assert_int_equal(token_for(&brief).size, 0); /* On a connection that is still open. */

    struct caller lasting = sign_in(new_jwt(CERTIFICATE_S, false));
    assert_lasts(token_for(&lasting), SESSION_S);
    wait_s(CERTIFICATE_S - 101 - SESSION_S - 50);
    assert_lasts(token_for(&FROM_SUBNET), 50);
}

static void test_only_a_fellow_server_can_make_a_token(void **state UNUSED) {
    struct slice token = token_for(&FROM_SUBNET);
    uint8_t *bytes = (uint8_t *)token.data;
    for (size_t i = 0; i < token.size - 2; i += 3) { /* The last two are the unused key number. */
        bytes[i] ^= 1;
        assert_fails(show_token(token), ERR_INVALID, "is not valid");
        bytes[i] ^= 1;
    }
    struct caller user;
    assert_ok(show(&rig.tserver, PROOF_TOKEN, token, &user));

    struct issued stranger CLEANUP(issued_release) = authority_new(rig.env);
    struct tls *outsider = signer_new(rig.env, &stranger, CERTIFICATE_S);
    assert_fails(show_token(kudu_token_sign(outsider, &user, &rig.arena)), ERR_INVALID,
                 "no server of this cluster signed it");
    tls_free(outsider);
}

static void test_revoking_a_key_ends_its_jwts_tokens_and_connections(void **state UNUSED) {
    struct gate *gate = &rig.master.gate;
    struct slice old_jwt = new_jwt(CERTIFICATE_S, false);
    struct caller old = sign_in(old_jwt), unused;
    struct slice old_tokens[] = {token_for(&old), token_for(&FROM_SUBNET)};

    assert_ok(token_key_roll(rig.env, "/certs"));
    struct slice jwt = new_jwt(CERTIFICATE_S, false);
    assert_fails(show(&rig.master, PROOF_JWT, jwt, &unused), ERR_UNAVAILABLE, "try again");
    wait_s(2 * KEY_FILE_REFRESH_MS / 1000);
    struct caller fresh = sign_in(jwt);
    struct slice token = token_for(&fresh);
    sign_in(old_jwt);
    assert_false(gate->is_revoked(gate->arg, &old));

    size_t count;
    assert_ok(token_key_revoke_old(rig.env, "/certs", &count));
    assert_int_equal(count, 1);
    wait_s(2 * KEY_FILE_REFRESH_MS / 1000);
    assert_true(gate->is_revoked(gate->arg, &old));
    assert_int_equal(token_for(&old).size, 0);
    error_free(show(&rig.master, PROOF_JWT, old_jwt, &unused));
    error_free(show_token(old_tokens[0]));
    wait_s(1);
    assert_fails(show(&rig.master, PROOF_JWT, old_jwt, &unused), ERR_NOT_FOUND, "revoked");
    for (size_t i = 0; i < COUNT_OF(old_tokens); i++)
        assert_fails(show_token(old_tokens[i]), ERR_INVALID, "revoked");
    assert_ok(show_token(token));
    fresh = sign_in(jwt);
    assert_false(gate->is_revoked(gate->arg, &fresh));
}

static void test_the_first_key_ends_the_tokens_from_before_it(void **state UNUSED) {
    struct server server = {.tls = signer_new(rig.env, &rig.authority, CERTIFICATE_S)};
    struct auth_options options = {"/later/" TOKEN_KEYS_FILE, .token_keys_may_be_missing = true};
    assert_ok(auth_open(rig.env, server.tls, &options, &server.auth));
    auth_guard(server.auth, &server.gate);
    sim_keep(rig.env, server.auth);
    struct slice token = auth_issue_token(server.auth, &FROM_SUBNET, &rig.arena);
    struct caller caller;
    assert_ok(show(&server, PROOF_TOKEN, token, &caller));
    assert_false(server.gate.is_revoked(server.gate.arg, &caller));

    assert_ok(env_make_dir(rig.env, "/later"));
    assert_ok(token_key_roll(rig.env, "/later"));
    wait_s(2 * KEY_FILE_REFRESH_MS / 1000);
    assert_true(server.gate.is_revoked(server.gate.arg, &caller));
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_a_token_stands_for_its_jwt_and_earns_no_other),
        TEST(test_a_token_ends_with_its_jwt_or_session_or_certificate),
        TEST(test_only_a_fellow_server_can_make_a_token),
        TEST(test_revoking_a_key_ends_its_jwts_tokens_and_connections),
        TEST(test_the_first_key_ends_the_tokens_from_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
