/* A provider's keys, in virtual time. */
#include "server/auth/key_source.h"

#include <openssl/ec.h>

#include "base/http.h"
#include "base/log.h"
#include "base/sim/sim.h"
#include "tests/unit/test.h"

enum { MOMENT_MS = 500 };

static struct rig {
    struct sim *sim;
    struct env *env;
    struct key_source *source;
    json_t *entries;
    const char *garbage; /* If set, the provider's answer. */
    unsigned status;     /* 0: it is down. */
    size_t requests, withdrawals;
} rig;

static struct error *provide(void *arg UNUSED, struct sim_machine *from UNUSED,
                             const struct http_request *request UNUSED,
                             struct http_response *response) {
    rig.requests++;
    if (!rig.status) return error_new(ERR_NETWORK, "refused");
    char *entries AUTO_FREE = json_dumps(rig.entries, 0);
    response->status = rig.status;
    if (rig.garbage)
        buffer_format(&response->body, "%s", rig.garbage);
    else
        buffer_format(&response->body, "{\"keys\":%s}", entries);
    return NULL;
}

static void on_withdrawn(void *arg UNUSED) {
    rig.withdrawals++;
}

static void publish_key(void) {
    EVP_PKEY *key = EVP_EC_gen("P-256");
    json_array_append_new(rig.entries, key_describe(key));
    EVP_PKEY_free(key);
}

static size_t known_keys(void) {
    struct key_set *keys CLEANUP(key_set_unref) = key_source_keys(rig.source);
    return keys->count;
}

static struct error *miss(void) {
    return key_source_miss(rig.source, error_new(ERR_NOT_FOUND, "unknown key"));
}

static int set_up(void **state UNUSED) {
    rig = (struct rig){.sim = sim_new(1), .entries = json_array(), .status = 200};
    log_set_level(LOG_NONE);
    rig.env = sim_boot(sim_add_machine(rig.sim, "server", 1));
    sim_set_http(rig.sim, provide, NULL);
    publish_key();
    struct key_source_options options = {"https://me:secret@provider/keys?secret",
                                         .withdrawn = on_withdrawn};
    assert_ok(key_source_open(rig.env, &options, &rig.source));
    key_source_watch(rig.source);
    sim_run_for(rig.sim, MOMENT_MS);
    assert_int_equal(known_keys(), 1);
    return 0;
}

static int tear_down(void **state UNUSED) {
    sim_free(rig.sim);
    key_source_free(rig.source);
    json_decref(rig.entries);
    return 0;
}

static void test_changes_are_found_unasked(void **state UNUSED) {
    publish_key();
    sim_run_for(rig.sim, KEY_URL_REFRESH_MS);
    assert_int_equal(known_keys(), 2);
    assert_int_equal(rig.withdrawals, 0);
    json_array_remove(rig.entries, 0);
    sim_run_for(rig.sim, KEY_URL_REFRESH_MS);
    assert_int_equal(known_keys(), 1);
    assert_int_equal(rig.withdrawals, 1);
    assert_int_equal(rig.requests, 3);
}

static void test_an_unknown_key_is_looked_for_at_once(void **state UNUSED) {
    publish_key();
    assert_fails(miss(), ERR_UNAVAILABLE, "try again");
    assert_fails(miss(), ERR_UNAVAILABLE, "try again");
    sim_run_for(rig.sim, MOMENT_MS);
    assert_int_equal(known_keys(), 2);
    assert_fails(miss(), ERR_NOT_FOUND, "unknown key");
    assert_int_equal(rig.requests, 2);
}

static void test_many_unknown_keys_make_few_requests(void **state UNUSED) {
    for (size_t ms = 0; ms < (size_t)6 * KEY_URL_SPACING_MS; ms += 10) {
        error_free(miss());
        sim_run_for(rig.sim, 10);
    }
    assert_int_equal(rig.requests, 1 + 6);
}

static void test_keys_outlast_an_outage(void **state UNUSED) {
    static const struct {
        unsigned status;
        const char *garbage;
    } outages[] = {{0, NULL}, {503, "{\"keys\":[]}"}, {302, ""},
                   {200, ""}, {200, "<html>"},        {200, "{\"keys\":[{}]}"}};
    publish_key();
    for (size_t i = 0; i < COUNT_OF(outages); i++) {
        rig.status = outages[i].status;
        rig.garbage = outages[i].garbage;
        sim_run_for(rig.sim, KEY_URL_REFRESH_MS);
        error_free(miss());
        sim_run_for(rig.sim, MOMENT_MS);
        assert_int_equal(known_keys(), 1);
        assert_fails(miss(), ERR_UNAVAILABLE, "cannot read the keys of provider, and");
    }
    rig.garbage = NULL;
    sim_run_for(rig.sim, KEY_URL_SPACING_MS);
    assert_int_equal(known_keys(), 2);
    assert_int_equal(rig.withdrawals, 0);
}

static void test_bad_locations(void **state UNUSED) {
    struct key_source *source;
    assert_fails(key_source_open(rig.env, &(struct key_source_options){.location = "http://p/keys"},
                                 &source),
                 ERR_INVALID, "https");
    assert_fails(
        key_source_open(rig.env, &(struct key_source_options){.location = "/keys"}, &source),
        ERR_NOT_FOUND, "/keys");
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_changes_are_found_unasked),
        TEST(test_an_unknown_key_is_looked_for_at_once),
        TEST(test_many_unknown_keys_make_few_requests),
        TEST(test_keys_outlast_an_outage),
        TEST(test_bad_locations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
