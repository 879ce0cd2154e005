/* What tests/cluster/test_tokens.py cannot make with an honest library, or wait for. */
#include "server/auth/jwt.h"

#include <openssl/ec.h>

#include "base/base64url.h"
#include "tests/unit/test.h"

enum { NOW_S = 1000000 };

#define GOOD "\"iss\":\"i\",\"aud\":\"a\",\"sub\":\"ada\""

static const struct jwt_rules RULES = {"i", "a", "sub"};

static EVP_PKEY *key;
static struct key_set *keys;

static struct error *parse_set(json_t *entries, struct key_set **out) {
    json_t *root CLEANUP(json_release) = json_pack("{so}", "keys", entries);
    char *text AUTO_FREE = json_dumps(root, 0);
    return key_set_parse(slice_of_text(text), out);
}

static int make_key(void **state UNUSED) {
    key = EVP_EC_gen("P-256");
    assert_ok(parse_set(json_pack("[o]", key_describe(key)), &keys));
    return 0;
}

static int free_key(void **state UNUSED) {
    EVP_PKEY_free(key);
    key_set_unref(&keys);
    return 0;
}

static void sign(const char *claims, struct buffer *out) {
    json_t *json CLEANUP(json_release) = json_loads(claims, 0, NULL);
    assert_non_null(json);
    jwt_sign(key, json, out);
}

static struct error *verify(const struct key_set *set, struct slice text, struct caller *caller) {
    struct jwt jwt CLEANUP(jwt_release);
    TRY(jwt_parse(text, &jwt));
    return jwt_verify(&jwt, set, &RULES, NOW_S, caller);
}

static void expect(const char *name, struct error *err, const char *refusal) {
    if (refusal ? !err || !strstr(err->text, refusal) : err != NULL)
        FAIL("%s: got \"%s\"; expected \"%s\"", name, err ? err->text : "", refusal ?: "");
    error_free(err);
}

static void test_claims(void **state UNUSED) {
    static const struct {
        const char *claims, *refusal;
    } cases[] = {
        {"{" GOOD ",\"exp\":999971}", NULL},
        {"{" GOOD ",\"exp\":999970.5}", NULL},
        {"{" GOOD ",\"exp\":999970}", "of \"ada\" expired 30 s ago"},
        {"{" GOOD ",\"exp\":-1e300}", "expired"},
        {"{" GOOD ",\"exp\":1e300}", NULL},
        {"{" GOOD "}", "no expiry"},
        {"{" GOOD ",\"exp\":\"2000000\"}", "no expiry"},
        {"{" GOOD ",\"exp\":2e6,\"nbf\":1000030}", NULL},
        {"{" GOOD ",\"exp\":2e6,\"nbf\":1000031}", "not valid for another 31 s"},
        {"{" GOOD ",\"exp\":2e6,\"nbf\":null}", "not a number"},
        {"{" GOOD ",\"exp\":2e6,\"iss\":\"I\"}", "issuer"},
        {"{" GOOD ",\"exp\":2e6,\"iss\":[\"i\"]}", "issuer"},
        {"{" GOOD ",\"exp\":2e6,\"aud\":[1,\"b\",\"a\"]}", NULL},
        {"{" GOOD ",\"exp\":2e6,\"aud\":[\"aa\"]}", "audience"},
        {"{\"iss\":\"i\",\"sub\":\"ada\",\"exp\":2e6}", "audience"},
        {"{" GOOD ",\"exp\":2e6,\"sub\":\"\"}", "names no user"},
        {"{" GOOD ",\"exp\":2e6,\"sub\":7}", "names no user"},
        {"{" GOOD ",\"exp\":2e6,\"sub\":\"a\\nb\"}", "names no user"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer text CLEANUP(buffer_release) = {0};
        struct caller caller = {0};
        sign(cases[i].claims, &text);
        expect(cases[i].claims, verify(keys, buffer_slice(&text), &caller), cases[i].refusal);
        assert_string_equal(caller.name, cases[i].refusal ? "" : "ada");
        if (!cases[i].refusal) assert_true(caller.expires_wall_us > NOW_S * UINT64_C(1000000));
    }
}

static void test_a_name_fills_a_caller_and_no_more(void **state UNUSED) {
    for (int size = CALLER_MAX_NAME; size <= CALLER_MAX_NAME + 1; size++) {
        char *claims AUTO_FREE = xformat("{" GOOD ",\"exp\":2e6,\"sub\":\"%0*d\"}", size, 0);
        struct buffer text CLEANUP(buffer_release) = {0};
        sign(claims, &text);
        expect("a long name", verify(keys, buffer_slice(&text), &(struct caller){0}),
               size > CALLER_MAX_NAME ? "names no user" : NULL);
    }
}

static void test_forms(void **state UNUSED) {
    static const struct {
        const char *header, *claims, *refusal;
    } cases[] = {
        {"{\"alg\":\"none\"}", "{}", "algorithm"},
        {"{\"alg\":\"HS256\"}", "{}", "algorithm"},
        {"{\"alg\":\"es256\"}", "{}", "algorithm"},
        {"{}", "{}", "algorithm"},
        {"{\"alg\":\"ES256\",\"crit\":[\"b64\"]}", "{}", "extension"},
        {"{\"alg\":\"none\",\"alg\":\"ES256\"}", "{}", "not a JWT"},
        {"{\"alg\":\"ES256\"}", "{\"sub\":\"a\",\"sub\":\"b\"}", "not a JWT"},
        {"{\"alg\":\"ES256\"}", "{\"sub\":\"a\\u0000b\"}", "not a JWT"},
        {"{\"alg\":\"ES256\"}", "[]", "not a JWT"},
        {"", "", "not a JWT"},
        {"{\"alg\":\"ES256\"}", "{" GOOD ",\"exp\":2e6}", "unknown or revoked key"},
        {"{\"alg\":\"RS256\"}", "{" GOOD ",\"exp\":2e6}", "unknown or revoked key"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        /* Without a signature, and with the pair (0, 0), which some libraries have accepted. */
        for (size_t size = 0; size <= 64; size += 64) {
            struct buffer text CLEANUP(buffer_release) = {0};
            put_base64url(&text, slice_of_text(cases[i].header));
            put_u8(&text, '.');
            put_base64url(&text, slice_of_text(cases[i].claims));
            put_u8(&text, '.');
            put_base64url(&text, slice_of((uint8_t[64]){0}, size));
            expect(cases[i].header, verify(keys, buffer_slice(&text), &(struct caller){0}),
                   cases[i].refusal);
        }
    }
    char *huge AUTO_FREE = xcalloc(1, JWT_MAX_BYTES + 1);
    expect("too long", verify(keys, slice_of(huge, JWT_MAX_BYTES + 1), NULL), "over the limit");
}

static void test_no_byte_can_be_changed_or_cut(void **state UNUSED) {
    struct buffer text CLEANUP(buffer_release) = {0};
    sign("{" GOOD ",\"exp\":2e6}", &text);
    for (size_t i = 0; i < text.size; i++) {
        expect("cut", verify(keys, slice_of(text.data, i), &(struct caller){0}), "");
        text.data[i] ^= 1;
        expect("changed", verify(keys, buffer_slice(&text), &(struct caller){0}), "");
        text.data[i] ^= 1;
    }
    assert_ok(verify(keys, buffer_slice(&text), &(struct caller){0}));
}

static void test_a_key_serves_only_as_its_entry_says(void **state UNUSED) {
    static const struct {
        const char *member, *value, *refusal;
    } cases[] = {
        {"x5c", "ignored", NULL},
        {"alg", "ES384", "signature is wrong"},
        {"kid", "another", "unknown or revoked"},
        {"use", "enc", "none of its keys"},
        {"kty", "oct", "none of its keys"},
        {"crv", "secp256k1", "none of its keys"},
        {"crv", "P-384", "none of its keys"},
        {"y", "AQ", "none of its keys"}, /* Off the curve. */
        {"x", "?", "none of its keys"},
    };
    struct buffer text CLEANUP(buffer_release) = {0};
    sign("{" GOOD ",\"exp\":2e6}", &text);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *entry = key_describe(key);
        json_object_set_new(entry, cases[i].member, json_string(cases[i].value));
        struct key_set *set CLEANUP(key_set_unref) = NULL;
        struct error *err = parse_set(json_pack("[o]", entry), &set);
        expect(cases[i].value, err ?: verify(set, buffer_slice(&text), &(struct caller){0}),
               cases[i].refusal);
    }
}

static void test_weak_keys_are_passed_over(void **state UNUSED) {
    static const struct {
        size_t modulus_size;
        const char *exponent;
        bool is_kept;
    } cases[] = {
        {256, "AQAB", true}, {255, "AQAB", false}, {1025, "AQAB", false},
        {256, "AQ", false},  {256, "Ag", false},   {256, "AQAAAAAAAAAB", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint8_t modulus[1025];
        memset(modulus, 0xff, sizeof modulus);
        struct buffer n CLEANUP(buffer_release) = {0};
        put_base64url(&n, slice_of(modulus, cases[i].modulus_size));
        struct key_set *set CLEANUP(key_set_unref) = NULL;
        assert_ok(parse_set(json_pack("[{ss ss% ss} o]", "kty", "RSA", "n", n.data, n.size, "e",
                                      cases[i].exponent, key_describe(key)),
                            &set));
        assert_int_equal(set->count, 1 + cases[i].is_kept);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_claims),
        cmocka_unit_test(test_a_name_fills_a_caller_and_no_more),
        cmocka_unit_test(test_forms),
        cmocka_unit_test(test_no_byte_can_be_changed_or_cut),
        cmocka_unit_test(test_a_key_serves_only_as_its_entry_says),
        cmocka_unit_test(test_weak_keys_are_passed_over),
    };
    return cmocka_run_group_tests(tests, make_key, free_key);
}
