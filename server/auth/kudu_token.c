#include "server/auth/kudu_token.h"

#include <inttypes.h>
#include <openssl/err.h>

#include "rpc/pb.h"
#include "rpc/proto/token.pb-c.h"
#include "rpc/tls/context.h"
#include "server/auth/jwt.h"

enum { MAX_CHAIN = 8, US_PER_S = 1000000 };

/* The same key signs handshakes, of whose text a client chooses at most the first 32 bytes. This is
 * longer than those and the server's own 32 together, so neither signature can serve as the other.
 */
static const char PREAMBLE[] =
    "Puku: a master vouches for the user that the following authentication token names.";

static struct slice signed_text(struct slice data, struct arena *arena) {
    uint8_t *text = arena_alloc(arena, sizeof PREAMBLE + data.size);
    memcpy(text, PREAMBLE, sizeof PREAMBLE);
    copy_bytes(text + sizeof PREAMBLE, data.data, data.size);
    return slice_of(text, sizeof PREAMBLE + data.size);
}

/* Keys on Edwards curves take none. */
static const char *digest_for(const EVP_PKEY *key) {
    return EVP_PKEY_is_a(key, "ED25519") || EVP_PKEY_is_a(key, "ED448") ? NULL : "SHA256";
}

/* Signing */

static struct slice encode(const void *message, struct arena *arena) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    pb_encode(message, &bytes);
    return arena_copy(arena, buffer_slice(&bytes));
}

static ProtobufCBinaryData encode_certificate(const X509 *certificate, struct arena *arena) {
    uint8_t *der = arena_alloc(arena, (size_t)i2d_X509(certificate, NULL)), *end = der;
    i2d_X509(certificate, &end);
    return pb_bytes(slice_of(der, (size_t)(end - der)));
}

static void add_chain(Kudu__TokenData *data, SSL_CTX *context, struct arena *arena) {
    X509_LIST *above = NULL;
    SSL_CTX_get0_chain_certs(context, &above);
    data->chain = ARENA_NEW(arena, ProtobufCBinaryData, MAX_CHAIN);
    data->chain[data->n_chain++] = encode_certificate(SSL_CTX_get0_certificate(context), arena);
    for (int i = 0; i < sk_X509_num(above) && data->n_chain < MAX_CHAIN; i++)
        data->chain[data->n_chain++] = encode_certificate(sk_X509_value(above, i), arena);
}

static struct slice sign(EVP_PKEY *key, struct slice text, struct arena *arena) {
    size_t size = (size_t)EVP_PKEY_get_size(key);
    uint8_t *signature = arena_alloc(arena, size);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    CHECK(context &&
          EVP_DigestSignInit_ex(context, NULL, digest_for(key), NULL, NULL, key, NULL) == 1 &&
          EVP_DigestSign(context, signature, &size, text.data, text.size) == 1);
    EVP_MD_CTX_free(context);
    return slice_of(signature, size);
}

struct slice kudu_token_sign(struct tls *tls, const struct caller *user, struct arena *arena) {
    Kudu__TokenData *data = pb_new(arena, &kudu__token_data__descriptor);
    data->expires_s = MIN((int64_t)(user->expires_wall_us / US_PER_S), tls_expiry_s(tls));
    data->user = pb_new(arena, &kudu__token_data__user__descriptor);
    data->user->name = pb_text(user->name);
    PB_SET(data, key, user->key);
    PB_SET(data, admin, user->is_admin);

    SSL_CTX *context CLEANUP(context_release) = tls_context(tls);
    add_chain(data, context, arena);
    Kudu__SignedToken token = KUDU__SIGNED_TOKEN__INIT;
    token.data = pb_bytes(encode(data, arena));
    token.signature = pb_bytes(
        sign(SSL_CTX_get0_privatekey(context), signed_text(pb_slice(token.data), arena), arena));
    return encode(&token, arena);
}

/* Verifying */

static bool is_signed_by(EVP_PKEY *key, struct slice text, struct slice signature) {
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    CHECK(context);
    bool good =
        key && signature.size &&
        EVP_DigestVerifyInit_ex(context, NULL, digest_for(key), NULL, NULL, key, NULL) == 1 &&
        EVP_DigestVerify(context, signature.data, signature.size, text.data, text.size) == 1;
    EVP_MD_CTX_free(context);
    return good;
}

static struct error *check_signer(struct tls *tls, const Kudu__SignedToken *token,
                                  const Kudu__TokenData *data, struct arena *arena) {
    X509_LIST *chain CLEANUP(certificates_release) = sk_X509_new_null();
    CHECK(chain);
    for (size_t i = 0; i < MIN(data->n_chain, (size_t)MAX_CHAIN); i++) {
        struct slice der = pb_slice(data->chain[i]);
        X509 *certificate = der.size ? d2i_X509(NULL, &der.data, (long)der.size) : NULL;
        if (!certificate) return error_new(ERR_INVALID, "its signer's certificate is damaged");
        CHECK(sk_X509_push(chain, certificate));
    }
    if (!data->n_chain) return error_new(ERR_INVALID, "no master of Puku made it");
    X509 *signer = sk_X509_value(chain, 0);
    TRY(error_wrap(tls_check_fellow(tls, signer, chain), "no server of this cluster signed it"));
    if (is_signed_by(X509_get0_pubkey(signer), signed_text(pb_slice(token->data), arena),
                     pb_slice(token->signature)))
        return NULL;
    return error_new(ERR_INVALID, "its signature is wrong");
}

static struct error *verify(struct tls *tls, struct slice bytes, int64_t now_s,
                            struct caller *user) {
    struct arena arena CLEANUP(arena_release) = {0};
    Kudu__SignedToken *token;
    Kudu__TokenData *data;
    TRY(pb_decode(&kudu__signed_token__descriptor, bytes, &arena, (void **)&token));
    TRY(pb_decode(&kudu__token_data__descriptor, pb_slice(token->data), &arena, (void **)&data));
    /* This comes first, since the signer's certificate may have expired with it. */
    if (data->expires_s <= now_s)
        return error_new(ERR_INVALID, "it expired %" PRId64 " s ago",
                         now_s - MAX(data->expires_s, (int64_t)0));
    TRY(check_signer(tls, token, data, &arena));
    struct slice name = pb_slice(data->user->name);
    TRY(user_name_check(name));
    memcpy(user->name, name.data, name.size);
    user->name[name.size] = '\0';
    user->expires_wall_us = (uint64_t)MIN(data->expires_s, INT64_MAX / US_PER_S) * US_PER_S;
    user->key = data->key;
    user->is_admin = data->admin;
    return NULL;
}

struct error *kudu_token_verify(struct tls *tls, struct slice token, uint64_t now_s,
                                struct caller *user) {
    struct error *err = verify(tls, token, (int64_t)now_s, user);
    ERR_clear_error(); /* Or this thread's next TLS call would take it for its own. */
    if (err) err->code = ERR_INVALID;
    return error_wrap(err, "the authentication token is not valid");
}
