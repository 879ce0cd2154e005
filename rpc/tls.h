/* tls.h: the certificates that one side of a connection shows and trusts.
 *
 * A server's come from files, and are replaced when those change. Connections keep what they
 * started with. Holding a certificate of a trusted CA does not make one a server of the cluster: it
 * must also be fit for a TLS server, and have TLS_SERVER_UNIT in its subject or one of peer_names.
 *
 * Threads: any. */
#pragma once

#include "base/env.h"

#define TLS_SERVER_UNIT "puku-server"

struct tls;

struct tls_options {
    const char *certificate; /* PEM: the server's own, with any that lie between it and a CA. */
    const char *key;
    const char *ca; /* PEM: one or more. */
    /* If any, these DNS names mark servers, and the unit does not. A * stands within one label. */
    const char *const *peer_names;
    size_t peer_name_count;
};

/* A server's. Blocks, and copies options. */
MUST_USE struct error *tls_open(struct env *env, const struct tls_options *options,
                                struct tls **out);
/* From now on, and for as long as env runs, takes up renewed files and warns of expiry. */
void tls_watch(struct tls *tls);
/* A client's, which trusts these CAs, in PEM or DER; or the system's, if there are no bytes. */
MUST_USE struct error *tls_trusting(struct slice certificates, struct tls **out);
void tls_free(struct tls *tls); /* Lets NULL through. Not for one that is watched. */

/* The CAs that it trusts, each in DER. Returns their count. */
size_t tls_authorities(struct tls *tls, struct arena *arena, const struct slice **out);
/* Whether a client that dials a server by this name or address will take its certificate. */
bool tls_names_host(struct tls *tls, const char *host);
/* When the first of a server's chain, from its own certificate to the CA, expires. Since 1970. */
int64_t tls_expiry_s(struct tls *tls);

/* Serves TLS from the first byte of a stream that has not been started, and owns it. What it
 * returns is a stream like any other: a failed handshake arrives as closed. */
struct stream *tls_accept(struct tls *tls, struct stream *plain);
