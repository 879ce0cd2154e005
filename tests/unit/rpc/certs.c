#include "tests/unit/rpc/certs.h"

#define YEAR_2000_S INT64_C(946684800)
#define YEAR_2200_S INT64_C(7258118400)

struct issue_request server_request(const char *const *host) {
    return (struct issue_request){*host, TLS_SERVER_UNIT, host, 1,
                                  .usage = "serverAuth,clientAuth"};
}

struct issued make_certificate(struct issue_request request, const struct issued *issuer) {
    request.from_s = request.from_s ?: YEAR_2000_S;
    request.until_s = request.until_s ?: YEAR_2200_S;
    struct issued issued;
    CHECK(!certificate_issue(&request, issuer, &issued));
    return issued;
}

struct issued make_ca(const char *name, const struct issued *issuer) {
    return make_certificate((struct issue_request){.name = name}, issuer);
}

void write_file(struct env *env, const char *path, struct slice bytes) {
    struct file *file;
    CHECK(!env_open(env, path, FILE_CREATE, &file));
    CHECK(!file_write(file, 0, bytes));
    file_close(file);
}

void write_certificates(struct env *env, const char *path, const struct issued *const *list) {
    struct buffer text CLEANUP(buffer_release) = {0};
    for (; *list; list++) pem_put_certificate(&text, (*list)->certificate);
    write_file(env, path, buffer_slice(&text));
}

void write_key(struct env *env, const struct issued *issued) {
    struct buffer text CLEANUP(buffer_release) = {0};
    pem_put_key(&text, issued->key);
    write_file(env, TEST_KEY, buffer_slice(&text));
}

void write_identity(struct env *env, const struct issued *own, const struct issued *ca) {
    WRITE_CERTIFICATES(env, TEST_CERTIFICATE, own);
    WRITE_CERTIFICATES(env, TEST_CA, ca);
    write_key(env, own);
}

struct error *open_identity(struct env *env, const char *peer_name, struct tls **out) {
    struct tls_options options = {TEST_CERTIFICATE, TEST_KEY, TEST_CA, &peer_name,
                                  peer_name != NULL};
    return tls_open(env, &options, out);
}

struct tls *trusting(const struct issued *ca) {
    struct buffer text CLEANUP(buffer_release) = {0};
    pem_put_certificate(&text, ca->certificate);
    struct tls *tls;
    CHECK(!tls_trusting(buffer_slice(&text), &tls));
    return tls;
}
