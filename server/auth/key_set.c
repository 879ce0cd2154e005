#include "server/auth/key_set.h"

#include <inttypes.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <openssl/sha.h>
#include <openssl/x509.h>

#include "base/base64url.h"

/* The upper bounds keep the cost of a check, which anyone can ask for, below a millisecond. */
enum { MIN_RSA_BITS = 2048, MAX_RSA_BITS = 8192, MAX_EXPONENT_BITS = 64, P256_BYTES = 32 };

static const struct curve {
    const char *name;
    size_t coordinate_size;
} CURVES[] = {{"P-256", P256_BYTES}, {"P-384", 48}, {"P-521", 66}};

/* Empty if it is missing or malformed. */
static struct slice bytes_of(const json_t *entry, const char *name, struct arena *arena) {
    struct slice bytes;
    bool good = base64url_decode(slice_of_text(json_text(entry, name) ?: ""), arena, &bytes);
    return good ? bytes : (struct slice){0};
}

/* Frees builder. NULL if the numbers are no key, such as a point that is off its curve. */
static EVP_PKEY *build_key(const char *type, OSSL_PARAM_BLD *builder) {
    OSSL_PARAM *params = OSSL_PARAM_BLD_to_param(builder);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    CHECK(params && context && EVP_PKEY_fromdata_init(context) == 1);
    EVP_PKEY *key = NULL;
    if (EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, params) != 1) ERR_clear_error();
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(params);
    OSSL_PARAM_BLD_free(builder);
    return key;
}

static BIGNUM *number_of(const json_t *entry, const char *name, struct arena *arena) {
    struct slice bytes = bytes_of(entry, name, arena);
    BIGNUM *number = BN_bin2bn(bytes.data, (int)bytes.size, NULL);
    CHECK(number);
    return number;
}

static void read_rsa(const json_t *entry, struct arena *scratch, struct public_key *out) {
    BIGNUM *n = number_of(entry, "n", scratch), *e = number_of(entry, "e", scratch);
    if (BN_num_bits(n) >= MIN_RSA_BITS && BN_num_bits(n) <= MAX_RSA_BITS && BN_is_odd(e) &&
        !BN_is_one(e) && BN_num_bits(e) <= MAX_EXPONENT_BITS) {
        OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
        CHECK(builder && OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, n) &&
              OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, e));
        out->key = build_key("RSA", builder);
        out->family = "RSA";
    }
    BN_free(n);
    BN_free(e);
}

static void read_point(const json_t *entry, const struct curve *curve, struct arena *scratch,
                       struct public_key *out) {
    struct slice x = bytes_of(entry, "x", scratch), y = bytes_of(entry, "y", scratch);
    size_t size = curve->coordinate_size;
    if (!x.size || !y.size || x.size > size || y.size > size) return;
    /* Some writers drop leading zeros, against the standard. */
    uint8_t *point = ARENA_NEW(scratch, uint8_t, 1 + 2 * size);
    point[0] = POINT_CONVERSION_UNCOMPRESSED;
    memcpy(point + 1 + size - x.size, x.data, x.size);
    memcpy(point + 1 + 2 * size - y.size, y.data, y.size);
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    CHECK(builder &&
          OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, curve->name, 0) &&
          OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point, 1 + 2 * size));
    out->key = build_key("EC", builder);
    out->family = curve->name;
}

static const char *keep_text(struct key_set *set, const char *text) {
    return text ? arena_text(&set->arena, slice_of_text(text)) : NULL;
}

static void add_key(struct key_set *set, const json_t *entry) {
    struct arena scratch CLEANUP(arena_release) = {0};
    struct public_key key = {0};
    const json_t *use = json_object_get(entry, "use"), *type = json_object_get(entry, "kty");
    if (use && !json_text_is(use, "sig")) return;
    if (json_text_is(type, "RSA")) read_rsa(entry, &scratch, &key);
    for (size_t i = 0; json_text_is(type, "EC") && i < COUNT_OF(CURVES); i++)
        if (json_text_is(json_object_get(entry, "crv"), CURVES[i].name))
            read_point(entry, &CURVES[i], &scratch, &key);
    if (!key.key) return;
    key.id = keep_text(set, json_text(entry, "kid"));
    key.algorithm = keep_text(set, json_text(entry, "alg"));
    key.fingerprint = key_fingerprint(key.key);
    set->keys[set->count++] = key;
}

struct key_set *key_set_empty(void) {
    return NEW(struct key_set, .refs = 1);
}

struct error *key_set_parse(struct slice text, struct key_set **out) {
    json_t *root CLEANUP(json_release) =
        json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
    const json_t *entries = json_object_get(root, "keys");
    size_t count = json_array_size(entries);
    if (!json_is_array(entries))
        return error_new(ERR_INVALID, "it is not a JWKS: JSON with an array named \"keys\"");
    if (count > KEY_SET_MAX_KEYS)
        return error_new(ERR_INVALID, "it has %zu keys, over the limit of %d", count,
                         KEY_SET_MAX_KEYS);
    struct key_set *set CLEANUP(key_set_unref) = key_set_empty();
    for (size_t i = 0; i < count; i++) add_key(set, json_array_get(entries, i));
    if (count && !set->count)
        return error_new(ERR_INVALID,
                         "none of its keys is a signing key of RSA with %d to %d bits, or on "
                         "P-256, P-384 or P-521",
                         MIN_RSA_BITS, MAX_RSA_BITS);
    *out = key_set_ref(set);
    return NULL;
}

struct key_set *key_set_ref(struct key_set *set) {
    atomic_fetch_add(&set->refs, 1);
    return set;
}

void key_set_unref(struct key_set **held) {
    struct key_set *set = *held;
    *held = NULL;
    if (!set || atomic_fetch_sub(&set->refs, 1) > 1) return;
    for (size_t i = 0; i < set->count; i++) EVP_PKEY_free(set->keys[i].key);
    arena_release(&set->arena);
    free(set);
}

bool key_set_has(const struct key_set *set, uint64_t fingerprint) {
    for (size_t i = 0; i < set->count; i++)
        if (set->keys[i].fingerprint == fingerprint) return true;
    return false;
}

uint64_t key_fingerprint(const EVP_PKEY *key) {
    uint8_t *der = NULL, hash[SHA256_DIGEST_LENGTH];
    int size = i2d_PUBKEY(key, &der);
    CHECK(size > 0 && SHA256(der, (size_t)size, hash));
    OPENSSL_free(der);
    return load_u64(hash) ?: 1;
}

static json_t *describe_coordinate(const EVP_PKEY *key, const char *name) {
    BIGNUM *number = NULL;
    uint8_t bytes[P256_BYTES];
    CHECK(EVP_PKEY_get_bn_param(key, name, &number) &&
          BN_bn2binpad(number, bytes, sizeof bytes) > 0);
    BN_free(number);
    struct buffer text CLEANUP(buffer_release) = {0};
    put_base64url(&text, slice_of(bytes, sizeof bytes));
    return json_stringn((const char *)text.data, text.size);
}

json_t *key_describe(const EVP_PKEY *key) {
    return json_pack("{ss ss ss ss so so so}", "kty", "EC", "crv", "P-256", "use", "sig", "alg",
                     "ES256", "kid", json_sprintf("%016" PRIx64, key_fingerprint(key)), "x",
                     describe_coordinate(key, OSSL_PKEY_PARAM_EC_PUB_X), "y",
                     describe_coordinate(key, OSSL_PKEY_PARAM_EC_PUB_Y));
}
