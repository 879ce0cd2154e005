/* tokens.c: what a server reads before it knows its peer. The first byte says what follows:
 *
 *     0  a JWT
 *     1  a header, a newline and claims, which are encoded and get a wrong signature
 *     2  claims, which are signed, so that the checks behind the signature are reached
 *     3  a key set, against which a JWT is then checked
 *     4  one of Kudu's tokens */
#include "base/base64url.h"
#include "base/reader.h"
#include "base/text.h"
#include "server/auth/jwt.h"
#include "server/auth/kudu_token.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/auth/signers.h"

enum kind { JWT, PARTS, CLAIMS, KEY_SET, KUDU_TOKEN, KIND_COUNT };

#define GOOD_CLAIMS "{\"iss\":\"i\",\"aud\":[\"a\"],\"sub\":\"ada\",\"nbf\":1,\"exp\":2.5e9}"

static struct {
    struct sandbox sandbox;
    struct tls *tls;
    EVP_PKEY *key;
    char *key_set_text;
    struct key_set *keys;
    struct buffer jwt;
} world;

static bool sign(struct slice claims, struct buffer *out) {
    json_t *json CLEANUP(json_release) =
        json_loadb((const char *)claims.data, claims.size, 0, NULL);
    if (json) jwt_sign(world.key, json, out);
    return json;
}

static void make_world(void) {
    if (world.key) return;
    world.sandbox = sandbox_new();
    struct issued authority CLEANUP(issued_release) = authority_new(world.sandbox.env);
    world.tls = signer_new(world.sandbox.env, &authority, 3600);
    world.key = EVP_EC_gen("P-256");
    char modulus[345] = {0};
    memset(modulus, '_', sizeof modulus - 1);
    json_t *set CLEANUP(json_release) =
        json_pack("{s[o{ss ss ss}]}", "keys", key_describe(world.key), "kty", "RSA", "n", modulus,
                  "e", "AQAB");
    world.key_set_text = json_dumps(set, JSON_COMPACT);
    require(key_set_parse(slice_of_text(world.key_set_text), &world.keys));
    CHECK(sign(slice_of_text(GOOD_CLAIMS), &world.jwt));
}

static void add_seed(seed_list *seeds, enum kind kind, struct slice bytes) {
    struct buffer seed = {0};
    put_u8(&seed, kind);
    put_bytes(&seed, bytes);
    VEC_PUSH(seeds, seed);
}

void fuzz_seeds(seed_list *seeds) {
    struct arena arena CLEANUP(arena_release) = {0};
    make_world();
    add_seed(seeds, JWT, buffer_slice(&world.jwt));
    add_seed(seeds, PARTS, slice_of_text("{\"alg\":\"PS256\",\"kid\":null}\n" GOOD_CLAIMS));
    add_seed(seeds, CLAIMS, slice_of_text(GOOD_CLAIMS));
    add_seed(seeds, KEY_SET, slice_of_text(world.key_set_text));
    struct caller ada = {.name = "ada", .expires_wall_us = UINT64_MAX};
    add_seed(seeds, KUDU_TOKEN, kudu_token_sign(world.tls, &ada, &arena));
}

static struct error *verify(struct slice text, const struct key_set *keys) {
    struct jwt jwt CLEANUP(jwt_release);
    TRY(jwt_parse(text, &jwt));
    return jwt_verify(&jwt, keys, &(struct jwt_rules){"i", "a", "sub"}, 1000, &(struct caller){0});
}

static bool try_parts(struct slice parts) {
    struct buffer text CLEANUP(buffer_release) = {0};
    put_base64url(&text, slice_take_until(&parts, '\n'));
    put_u8(&text, '.');
    put_base64url(&text, parts);
    put_u8(&text, '.');
    put_base64url(&text, slice_of(world.key_set_text, 64));
    struct error *err = verify(buffer_slice(&text), world.keys);
    CHECK(err);
    bool reached_keys = err->code == ERR_NOT_FOUND;
    error_free(err);
    return reached_keys;
}

bool fuzz_one(struct slice input) {
    make_world();
    struct reader in = {.rest = input};
    struct buffer text CLEANUP(buffer_release) = {0};
    struct key_set *keys CLEANUP(key_set_unref) = NULL;
    struct caller caller;
    switch (read_u8(&in) % KIND_COUNT) {
    case JWT: return succeeds(verify(in.rest, world.keys));
    case PARTS: return try_parts(in.rest);
    case CLAIMS: return sign(in.rest, &text) && succeeds(verify(buffer_slice(&text), world.keys));
    case KEY_SET:
        return succeeds(key_set_parse(in.rest, &keys) ?: verify(buffer_slice(&world.jwt), keys));
    default:
        if (!succeeds(kudu_token_verify(world.tls, in.rest, 0, &caller))) return false;
        CHECK(strcmp(caller.name, "ada") == 0 && !caller.is_admin);
        return true;
    }
}
