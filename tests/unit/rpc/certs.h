/* certs.h: certificates for tests, and the files of a simulated machine that hold them. */
#pragma once

#include "base/env.h"
#include "rpc/tls.h"
#include "rpc/tls/issue.h"

#define TEST_CERTIFICATE "/tls.crt"
#define TEST_KEY "/tls.key"
#define TEST_CA "/ca.crt"

/* A fit request for a server. Times that are left zero cover the simulator's clock and the true
 * one, by which a client goes. */
struct issue_request server_request(const char *const *host);
struct issued make_certificate(struct issue_request request, const struct issued *issuer);
struct issued make_ca(const char *name, const struct issued *issuer);

void write_file(struct env *env, const char *path, struct slice bytes);
/* The list ends with NULL. */
void write_certificates(struct env *env, const char *path, const struct issued *const *list);
void write_key(struct env *env, const struct issued *issued);
/* All three files. */
void write_identity(struct env *env, const struct issued *own, const struct issued *ca);

#define WRITE_CERTIFICATES(env, path, ...)                                                         \
    write_certificates(env, path, (const struct issued *const[]){__VA_ARGS__, NULL})

/* From those files. peer_name may be NULL. */
MUST_USE struct error *open_identity(struct env *env, const char *peer_name, struct tls **out);
struct tls *trusting(const struct issued *ca);
