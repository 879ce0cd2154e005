/* context.h: the inside of a struct tls, for code that speaks OpenSSL. Threads: any. */
#pragma once

#include <openssl/ssl.h>

#include "base/mutex.h"
#include "rpc/tls.h"
#include "rpc/tls/pem.h"

struct tls {
    struct mutex mutex; /* Guards the next two, which never change but are replaced. */
    SSL_CTX *context;
    X509 *first_to_expire; /* Of a server's chain, its CA included. */
    struct env *env;       /* NULL in a client's, as is all below. */
    struct tls_options options;
    struct tls_files *files;
    struct arena arena;
};

static inline bool tls_is_of_server(const struct tls *tls) {
    return tls->env;
}

/* A new reference to the current one. */
SSL_CTX *tls_context(struct tls *tls);
void context_release(SSL_CTX **context); /* For CLEANUP. */

/* Whether leaf is now the certificate of a server of this cluster. others, which may be NULL, are
 * those that came with it. For a server's tls. */
MUST_USE struct error *tls_check_fellow(struct tls *tls, X509 *leaf, X509_LIST *others);

/* Makes these a server's current ones, unless its fellows would refuse them. Takes its own
 * references. chain may be in any order. */
MUST_USE struct error *tls_adopt(struct tls *tls, X509_LIST *chain, EVP_PKEY *key,
                                 X509_LIST *authorities);
