#include "server/auth/jwt.h"

#include <math.h>
#include <openssl/ecdsa.h>
#include <openssl/err.h>
#include <openssl/rsa.h>

#include "base/base64url.h"
#include "base/text.h"
#include "base/utf8.h"

#define LAST_SECOND 253402300799.0 /* Of the year 9999. In microseconds it fits 64 bits. */

enum { ES256_NUMBER_SIZE = 32, ES256_MAX_DER_SIZE = 72 };

static const struct jwt_algorithm {
    const char *name, *family, *digest;
    int padding;        /* For RSA. */
    size_t number_size; /* For a curve: a signature is two numbers of this many bytes. */
} ALGORITHMS[] = {
    {"RS256", "RSA", "SHA256", .padding = RSA_PKCS1_PADDING},
    {"RS384", "RSA", "SHA384", .padding = RSA_PKCS1_PADDING},
    {"RS512", "RSA", "SHA512", .padding = RSA_PKCS1_PADDING},
    {"PS256", "RSA", "SHA256", .padding = RSA_PKCS1_PSS_PADDING},
    {"PS384", "RSA", "SHA384", .padding = RSA_PKCS1_PSS_PADDING},
    {"PS512", "RSA", "SHA512", .padding = RSA_PKCS1_PSS_PADDING},
    {"ES256", "P-256", "SHA256", .number_size = ES256_NUMBER_SIZE},
    {"ES384", "P-384", "SHA384", .number_size = 48},
    {"ES512", "P-521", "SHA512", .number_size = 66},
};

/* The form */

/* Two readers could take a repeated member differently. Jansson also refuses a NUL in a text. */
static json_t *read_json(struct slice digits, struct arena *arena) {
    struct slice text;
    if (!base64url_decode(digits, arena, &text)) return NULL;
    return json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
}

struct error *jwt_parse(struct slice text, struct jwt *out) {
    *out = (struct jwt){0};
    if (text.size > JWT_MAX_BYTES)
        return error_new(ERR_INVALID, "the JWT has %zu bytes, over the limit of %d", text.size,
                         JWT_MAX_BYTES);
    struct slice rest = text;
    struct slice header = slice_take_until(&rest, '.'), claims = slice_take_until(&rest, '.');
    out->header = read_json(header, &out->arena);
    out->claims = read_json(claims, &out->arena);
    if (!json_is_object(out->header) || !json_is_object(out->claims) ||
        !base64url_decode(rest, &out->arena, &out->signature))
        return error_new(ERR_INVALID, "the token is not a JWT");
    out->signed_text = slice_of(text.data, header.size + 1 + claims.size);
    for (size_t i = 0; i < COUNT_OF(ALGORITHMS); i++)
        if (json_text_is(json_object_get(out->header, "alg"), ALGORITHMS[i].name))
            out->algorithm = &ALGORITHMS[i];
    if (!out->algorithm)
        return error_new(ERR_INVALID, "the JWT's algorithm is not RS, PS or ES 256, 384 or 512");
    if (json_object_get(out->header, "crit"))
        return error_new(ERR_INVALID, "the JWT needs an extension (crit), and none is supported");
    return NULL;
}

void jwt_release(struct jwt *jwt) {
    json_decref(jwt->header);
    json_decref(jwt->claims);
    arena_release(&jwt->arena);
}

bool jwt_claims_issuer(const struct jwt *jwt, const char *issuer) {
    return json_text_is(json_object_get(jwt->claims, "iss"), issuer);
}

/* The signature */

/* OpenSSL takes the two numbers in DER. Empty if they have the wrong size. */
static struct slice der_of_numbers(struct slice numbers, size_t size, struct arena *arena) {
    if (numbers.size != 2 * size) return (struct slice){0};
    ECDSA_SIG *pair = ECDSA_SIG_new();
    CHECK(pair && ECDSA_SIG_set0(pair, BN_bin2bn(numbers.data, (int)size, NULL),
                                 BN_bin2bn(numbers.data + size, (int)size, NULL)));
    uint8_t *der = arena_alloc(arena, (size_t)i2d_ECDSA_SIG(pair, NULL)), *end = der;
    i2d_ECDSA_SIG(pair, &end);
    ECDSA_SIG_free(pair);
    return slice_of(der, (size_t)(end - der));
}

static bool is_signed_by(const struct jwt *jwt, EVP_PKEY *key) {
    struct arena arena CLEANUP(arena_release) = {0};
    const struct jwt_algorithm *algorithm = jwt->algorithm;
    struct slice signature = jwt->signature, text = jwt->signed_text;
    if (algorithm->number_size)
        signature = der_of_numbers(signature, algorithm->number_size, &arena);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_PKEY_CTX *scheme;
    CHECK(context);
    bool good =
        signature.size &&
        EVP_DigestVerifyInit_ex(context, &scheme, algorithm->digest, NULL, NULL, key, NULL) == 1 &&
        (!algorithm->padding || EVP_PKEY_CTX_set_rsa_padding(scheme, algorithm->padding) == 1) &&
        EVP_DigestVerify(context, signature.data, signature.size, text.data, text.size) == 1;
    EVP_MD_CTX_free(context);
    ERR_clear_error(); /* Or this thread's next TLS call would take it for its own. */
    return good;
}

static bool key_suits(const struct public_key *key, const struct jwt_algorithm *algorithm) {
    return strcmp(key->family, algorithm->family) == 0 &&
           (!key->algorithm || strcmp(key->algorithm, algorithm->name) == 0);
}

/* A token that names no key may be of any. */
static struct error *find_signer(const struct jwt *jwt, const struct key_set *keys,
                                 uint64_t *fingerprint) {
    const char *id = json_text(jwt->header, "kid");
    bool is_known = false;
    for (const struct public_key *key = keys->keys; key < keys->keys + keys->count; key++) {
        if (id && (!key->id || strcmp(key->id, id) != 0)) continue;
        is_known = id != NULL;
        if (!key_suits(key, jwt->algorithm) || !is_signed_by(jwt, key->key)) continue;
        *fingerprint = key->fingerprint;
        return NULL;
    }
    if (is_known) return error_new(ERR_INVALID, "the JWT's signature is wrong");
    return error_new(ERR_NOT_FOUND, "the JWT was signed by an unknown or revoked key");
}

/* The claims */

struct error *user_name_check(struct slice name) {
    bool good = name.size >= 1 && name.size <= CALLER_MAX_NAME && utf8_is_valid(name);
    for (size_t i = 0; good && i < name.size; i++)
        good = name.data[i] >= ' ' && name.data[i] != 0x7f;
    if (good) return NULL;
    return error_new(ERR_INVALID,
                     "a user's name has 1 to %d bytes of text and no control character",
                     CALLER_MAX_NAME);
}

static bool is_meant_for(const json_t *audiences, const char *audience) {
    for (size_t i = 0; i < json_array_size(audiences); i++)
        if (json_text_is(json_array_get(audiences, i), audience)) return true;
    return json_text_is(audiences, audience);
}

/* Seconds since 1970 may have a fraction. */
static struct error *check_times(const json_t *claims, const char *user, double now_s,
                                 uint64_t *expires_us) {
    const json_t *end = json_object_get(claims, "exp"), *start = json_object_get(claims, "nbf");
    if (!json_is_number(end)) return error_new(ERR_INVALID, "the JWT has no expiry (exp)");
    if (start && !json_is_number(start))
        return error_new(ERR_INVALID, "the JWT's start (nbf) is not a number");
    double end_s = MAX(MIN(json_number_value(end), LAST_SECOND), 0.0);
    double start_s = MIN(json_number_value(start), LAST_SECOND);
    if (now_s >= end_s + JWT_LEEWAY_S)
        return error_new(ERR_INVALID, "the JWT of \"%s\" expired %.0f s ago; get a new one", user,
                         now_s - end_s);
    if (now_s < start_s - JWT_LEEWAY_S)
        return error_new(ERR_INVALID, "the JWT of \"%s\" is not valid for another %.0f s", user,
                         start_s - now_s);
    *expires_us = ((uint64_t)ceil(end_s) + JWT_LEEWAY_S) * 1000000;
    return NULL;
}

struct error *jwt_verify(const struct jwt *jwt, const struct key_set *keys,
                         const struct jwt_rules *rules, uint64_t now_s, struct caller *caller) {
    uint64_t key = 0, expires_us = 0;
    TRY(find_signer(jwt, keys, &key));
    if (!jwt_claims_issuer(jwt, rules->issuer))
        return error_new(ERR_INVALID, "the JWT's issuer (iss) is not \"%s\"", rules->issuer);
    if (!is_meant_for(json_object_get(jwt->claims, "aud"), rules->audience))
        return error_new(ERR_INVALID, "the JWT's audience (aud) is not \"%s\"", rules->audience);
    const char *user = json_text(jwt->claims, rules->user_claim) ?: "";
    TRY(error_wrap(user_name_check(slice_of_text(user)), "the JWT's claim \"%s\" names no user",
                   rules->user_claim));
    TRY(check_times(jwt->claims, user, (double)now_s, &expires_us));
    memcpy(caller->name, user, strlen(user) + 1);
    caller->expires_wall_us = expires_us;
    caller->key = key;
    return NULL;
}

/* Signing */

static void put_json(struct buffer *out, const json_t *json) {
    char *text AUTO_FREE = json_dumps(json, JSON_COMPACT);
    CHECK(text);
    put_base64url(out, slice_of_text(text));
}

static void sign_es256(EVP_PKEY *key, struct slice text, uint8_t numbers[2 * ES256_NUMBER_SIZE]) {
    uint8_t der[ES256_MAX_DER_SIZE];
    size_t size = sizeof der;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    CHECK(context && EVP_DigestSignInit_ex(context, NULL, "SHA256", NULL, NULL, key, NULL) == 1 &&
          EVP_DigestSign(context, der, &size, text.data, text.size) == 1);
    EVP_MD_CTX_free(context);
    ECDSA_SIG *pair = d2i_ECDSA_SIG(NULL, &(const uint8_t *){der}, (long)size);
    CHECK(pair);
    BN_bn2binpad(ECDSA_SIG_get0_r(pair), numbers, ES256_NUMBER_SIZE);
    BN_bn2binpad(ECDSA_SIG_get0_s(pair), numbers + ES256_NUMBER_SIZE, ES256_NUMBER_SIZE);
    ECDSA_SIG_free(pair);
}

void jwt_sign(EVP_PKEY *key, const json_t *claims, struct buffer *out) {
    json_t *entry CLEANUP(json_release) = key_describe(key);
    json_t *header CLEANUP(json_release) =
        json_pack("{ss ss ss}", "alg", "ES256", "typ", "JWT", "kid", json_text(entry, "kid"));
    size_t start = out->size;
    put_json(out, header);
    put_u8(out, '.');
    put_json(out, claims);
    uint8_t numbers[2 * ES256_NUMBER_SIZE];
    sign_es256(key, slice_of(out->data + start, out->size - start), numbers);
    put_u8(out, '.');
    put_base64url(out, slice_of(numbers, sizeof numbers));
}
