/* issue.h: makes certificates, each with a new P-256 key. Threads: any. */
#pragma once

#include "rpc/tls/pem.h"

struct issued {
    X509 *certificate;
    EVP_PKEY *key;
};

struct issue_request {
    const char *name;         /* The subject's common name, which is cut to 64 bytes. */
    const char *unit;         /* NULL: none. */
    const char *const *hosts; /* DNS names and IP addresses. */
    size_t host_count;
    /* Extended key usage, as in "serverAuth,clientAuth". NULL makes it a CA. */
    const char *usage;
    int64_t from_s, until_s; /* Since 1970. */
};

/* Without an issuer, it signs itself. Release *out either way. */
MUST_USE struct error *certificate_issue(const struct issue_request *request,
                                         const struct issued *issuer, struct issued *out);
void issued_release(struct issued *issued);
