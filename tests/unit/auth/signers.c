#include "tests/unit/auth/signers.h"

#include "base/files.h"

enum { YEAR_S = 365 * 86400 };

static struct issued issue(struct env *env, struct issue_request request,
                           const struct issued *issuer, int64_t lifetime_s) {
    request.from_s = (int64_t)(env_wall_us(env) / 1000000);
    request.until_s = request.from_s + lifetime_s;
    struct issued issued = {0};
    CHECK(!certificate_issue(&request, issuer, &issued));
    return issued;
}

struct issued authority_new(struct env *env) {
    return issue(env, (struct issue_request){.name = "ca"}, NULL, YEAR_S);
}

static void save(struct env *env, const char *path, X509 *certificate, EVP_PKEY *key) {
    struct buffer text CLEANUP(buffer_release) = {0};
    pem_put_certificate(&text, certificate);
    if (key) pem_put_key(&text, key);
    CHECK(!files_replace(env, path, FILE_CREATE, buffer_slice(&text)));
}

struct tls *signer_new(struct env *env, const struct issued *authority, int64_t lifetime_s) {
    struct issue_request request = {"server", TLS_SERVER_UNIT, &(const char *){"server"}, 1,
                                    .usage = "serverAuth"};
    struct issued own CLEANUP(issued_release) = issue(env, request, authority, lifetime_s);
    save(env, "/own.pem", own.certificate, own.key);
    save(env, "/ca.pem", authority->certificate, NULL);
    struct tls *tls;
    CHECK(!tls_open(env, &(struct tls_options){"/own.pem", "/own.pem", .ca = "/ca.pem"}, &tls));
    return tls;
}
