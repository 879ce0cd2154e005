#include "rpc/tls/context.h"

#include <fnmatch.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "base/text.h"

enum { SECURITY_LEVEL = 2 }; /* 112 bits: RSA of 2,048 and more, and no SHA-1. */

#define CIPHERS_1_2 "ECDHE+AESGCM+AES128:ECDHE+AESGCM:ECDHE+CHACHA20"
#define CIPHERS_1_3 "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

void context_release(SSL_CTX **context) {
    SSL_CTX_free(*context);
}

SSL_CTX *tls_context(struct tls *tls) {
    LOCK_SCOPE(&tls->mutex);
    SSL_CTX_up_ref(tls->context);
    return tls->context;
}

/* No session is ever resumed, so each connection meets the certificates of its day. A CA that is
 * trusted need not be a root. */
static SSL_CTX *context_new(X509_LIST *authorities) {
    /* Loops still run while a process exits. */
    CHECK(OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL));
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    CHECK(context && SSL_CTX_set_cipher_list(context, CIPHERS_1_2) &&
          SSL_CTX_set_ciphersuites(context, CIPHERS_1_3));
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_security_level(context, SECURITY_LEVEL);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET |
                                     SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    X509_STORE *store = SSL_CTX_get_cert_store(context);
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    for (int i = 0; i < sk_X509_num(authorities); i++)
        CHECK(X509_STORE_add_cert(store, sk_X509_value(authorities, i)));
    return context;
}

struct error *tls_trusting(struct slice certificates, struct tls **out) {
    X509_LIST *authorities CLEANUP(certificates_release) = NULL;
    if (certificates.size) TRY(pem_read_certificates(certificates, &authorities));
    *out = NEW(struct tls, .context = context_new(authorities));
    if (!authorities) SSL_CTX_set_default_verify_paths((*out)->context);
    return NULL;
}

size_t tls_authorities(struct tls *tls, struct arena *arena, const struct slice **out) {
    SSL_CTX *context CLEANUP(context_release) = tls_context(tls);
    X509_LIST *all CLEANUP(certificates_release) =
        X509_STORE_get1_all_certs(SSL_CTX_get_cert_store(context));
    CHECK(all);
    struct slice *encoded = ARENA_NEW(arena, struct slice, sk_X509_num(all));
    for (int i = 0; i < sk_X509_num(all); i++) {
        uint8_t *der = NULL;
        int size = i2d_X509(sk_X509_value(all, i), &der);
        CHECK(size > 0);
        encoded[i] = arena_copy(arena, slice_of(der, (size_t)size));
        OPENSSL_free(der);
    }
    *out = encoded;
    return (size_t)sk_X509_num(all);
}

static bool certificate_names(X509 *certificate, const char *host) {
    struct ip ip;
    if (ip_parse(host, &ip)) return X509_check_ip_asc(certificate, host, 0) == 1;
    return X509_check_host(certificate, host, 0, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT, NULL) == 1;
}

bool tls_names_host(struct tls *tls, const char *host) {
    SSL_CTX *context CLEANUP(context_release) = tls_context(tls);
    return certificate_names(SSL_CTX_get0_certificate(context), host);
}

/* Who is a server */

static bool has_server_unit(X509 *certificate) {
    const X509_NAME *subject = X509_get_subject_name(certificate);
    for (int i = -1; (i = X509_NAME_get_index_by_NID(subject, NID_organizationalUnitName, i)) >= 0;)
        if (slice_is(string_bytes(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, i))),
                     TLS_SERVER_UNIT))
            return true;
    return false;
}

/* A certificate for *.example.com is some web server's, so its * matches only itself. */
static bool name_matches(struct slice name, const char *pattern) {
    struct arena arena CLEANUP(arena_release) = {0};
    if (!name.size || memchr(name.data, 0, name.size)) return false;
    if (memchr(name.data, '*', name.size)) return false;
    struct slice wanted = slice_of_text(pattern);
    while (name.size && wanted.size)
        if (fnmatch(arena_text(&arena, slice_take_until(&wanted, '.')),
                    arena_text(&arena, slice_take_until(&name, '.')), FNM_CASEFOLD) != 0)
            return false;
    return !name.size && !wanted.size;
}

static bool has_peer_name(X509 *certificate, const struct tls_options *options) {
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    bool found = false;
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        for (size_t p = 0; name->type == GEN_DNS && p < options->peer_name_count; p++)
            found |= name_matches(string_bytes(name->d.dNSName), options->peer_names[p]);
    }
    GENERAL_NAMES_free(names);
    return found;
}

static struct error *check_marked(X509 *leaf, const struct tls_options *options) {
    if (options->peer_name_count ? has_peer_name(leaf, options) : has_server_unit(leaf))
        return NULL;
    return error_new(ERR_UNAUTHENTICATED, "%s",
                     options->peer_name_count
                         ? "none of its DNS names is among those of --tls-peer"
                         : "its subject lacks OU=" TLS_SERVER_UNIT
                           ", and no --tls-peer gives the servers' DNS names instead");
}

static struct error *chain_error(X509_STORE_CTX *check) {
    int code = X509_STORE_CTX_get_error(check);
    X509 *culprit = X509_STORE_CTX_get_current_cert(check) ?: X509_STORE_CTX_get0_cert(check);
    struct name_text subject = name_format(X509_get_subject_name(culprit));
    switch (code) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
        return error_new(ERR_UNAUTHENTICATED, "\"%s\" expired on %s", subject.text,
                         date_format(date_seconds(X509_get0_notAfter(culprit))).text);
    case X509_V_ERR_CERT_NOT_YET_VALID:
        return error_new(ERR_UNAUTHENTICATED, "\"%s\" is not valid until %s; check the clocks",
                         subject.text,
                         date_format(date_seconds(X509_get0_notBefore(culprit))).text);
    case X509_V_ERR_INVALID_PURPOSE:
        return error_new(ERR_UNAUTHENTICATED, "\"%s\" is not for TLS servers", subject.text);
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
        return error_new(ERR_UNAUTHENTICATED, "it is from \"%s\", which is not a trusted CA",
                         name_format(X509_get_issuer_name(culprit)).text);
    default: return error_new(ERR_UNAUTHENTICATED, "%s", X509_verify_cert_error_string(code));
    }
}

/* The purpose is that of a server at both ends of a connection. So a certificate for clients alone
 * is refused, and one for servers alone, which is all that some CAs issue, will do. */
static struct error *check_server(const struct tls *tls, SSL_CTX *context, X509 *leaf,
                                  X509_LIST *others, X509_LIST **chain) {
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    CHECK(check && X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(context), leaf, others));
    X509_STORE_CTX_set_purpose(check, X509_PURPOSE_SSL_SERVER);
    X509_STORE_CTX_set_time(check, 0, (time_t)(env_wall_us(tls->env) / 1000000));
    X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(check), SECURITY_LEVEL);
    struct error *err =
        X509_verify_cert(check) == 1 ? check_marked(leaf, &tls->options) : chain_error(check);
    if (chain) *chain = X509_STORE_CTX_get1_chain(check);
    X509_STORE_CTX_free(check);
    ERR_clear_error();
    return error_wrap(err, "the certificate \"%s\" is not one of this cluster's servers'",
                      name_format(X509_get_subject_name(leaf)).text);
}

struct error *tls_check_fellow(struct tls *tls, X509 *leaf, X509_LIST *others) {
    SSL_CTX *context CLEANUP(context_release) = tls_context(tls);
    return check_server(tls, context, leaf, others, NULL);
}

/* A server's own */

static X509 *find_leaf(X509_LIST *chain, EVP_PKEY *key) {
    X509 *leaf = NULL;
    for (int i = sk_X509_num(chain); i-- > 0;)
        if (X509_check_private_key(sk_X509_value(chain, i), key)) leaf = sk_X509_value(chain, i);
    ERR_clear_error();
    return leaf;
}

static bool contains(X509_LIST *list, const X509 *certificate) {
    for (int i = 0; i < sk_X509_num(list); i++)
        if (X509_cmp(sk_X509_value(list, i), certificate) == 0) return true;
    return false;
}

/* Adds those that are neither there yet nor roots, which a peer must have for itself. */
static struct error *extend_chain(SSL_CTX *context, X509_LIST *more) {
    for (int i = 0; i < sk_X509_num(more); i++) {
        X509 *next = sk_X509_value(more, i);
        X509_LIST *sent;
        SSL_CTX_get0_chain_certs(context, &sent);
        if (X509_cmp(next, SSL_CTX_get0_certificate(context)) == 0 || contains(sent, next) ||
            X509_self_signed(next, 0) == 1)
            continue;
        if (!SSL_CTX_add1_chain_cert(context, next))
            return openssl_error(ERR_INVALID, "a certificate of the chain cannot be used");
    }
    return NULL;
}

/* A fellow is checked once the handshake is over, when it can be told why it is refused. */
static int check_later(X509_STORE_CTX *check UNUSED, void *arg UNUSED) {
    return 1;
}

static X509 *first_to_expire(X509_LIST *chain) {
    X509 *first = sk_X509_value(chain, 0);
    for (int i = 1; i < sk_X509_num(chain); i++) {
        X509 *next = sk_X509_value(chain, i);
        if (ASN1_TIME_compare(X509_get0_notAfter(next), X509_get0_notAfter(first)) < 0)
            first = next;
    }
    return first;
}

struct error *tls_adopt(struct tls *tls, X509_LIST *chain, EVP_PKEY *key, X509_LIST *authorities) {
    const struct tls_options *paths = &tls->options;
    X509 *leaf = find_leaf(chain, key);
    if (!leaf)
        return error_new(ERR_INVALID, "%s is not the key of %s", paths->key, paths->certificate);
    SSL_CTX *context CLEANUP(context_release) = context_new(authorities);
    X509_LIST *verified CLEANUP(certificates_release) = NULL;
    TRY(error_wrap(check_server(tls, context, leaf, chain, &verified), "%s", paths->certificate));
    if (!SSL_CTX_use_certificate(context, leaf) || !SSL_CTX_use_PrivateKey(context, key))
        return openssl_error(ERR_INVALID, paths->certificate);
    TRY(extend_chain(context, verified));
    TRY(extend_chain(context, chain));
    SSL_CTX_set_cert_verify_callback(context, check_later, NULL);

    LOCK_SCOPE(&tls->mutex);
    SSL_CTX_free(tls->context);
    tls->context = context;
    SSL_CTX_up_ref(context);
    X509_free(tls->first_to_expire);
    tls->first_to_expire = first_to_expire(verified);
    X509_up_ref(tls->first_to_expire);
    return NULL;
}

int64_t tls_expiry_s(struct tls *tls) {
    LOCK_SCOPE(&tls->mutex);
    return date_seconds(X509_get0_notAfter(tls->first_to_expire));
}
