#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "rpc/tls/records.h"

static int bio_read(BIO *bio, char *out, size_t room, size_t *size) {
    struct tls_session *session = BIO_get_data(bio);
    struct slice *input = &session->input;
    BIO_clear_retry_flags(bio);
    *size = MIN(room, input->size);
    if (*size == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(out, input->data, *size);
    *input = slice_of(input->data + *size, input->size - *size);
    return 1;
}

static int bio_write(BIO *bio, const char *bytes, size_t size, size_t *written) {
    struct tls_session *session = BIO_get_data(bio);
    put_bytes(&session->output, slice_of(bytes, size));
    *written = size;
    return 1;
}

static long bio_control(BIO *bio UNUSED, int command, long number UNUSED, void *pointer UNUSED) {
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *bio_method;

static void make_bio_method(void) {
    bio_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "puku");
    CHECK(bio_method && BIO_meth_set_read_ex(bio_method, bio_read) &&
          BIO_meth_set_write_ex(bio_method, bio_write) &&
          BIO_meth_set_ctrl(bio_method, bio_control));
}

static struct tls_session *session_new(struct tls *tls) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_bio_method);
    SSL_CTX *context CLEANUP(context_release) = tls_context(tls);
    struct tls_session *session = NEW(struct tls_session, tls, .ssl = SSL_new(context));
    BIO *bio = BIO_new(bio_method);
    CHECK(session->ssl && bio);
    BIO_set_data(bio, session);
    BIO_set_init(bio, 1);
    SSL_set_bio(session->ssl, bio, bio);
    return session;
}

struct tls_session *tls_session_accept(struct tls *tls, bool of_fellow) {
    struct tls_session *session = session_new(tls);
    SSL_set_accept_state(session->ssl);
    SSL_set_verify(session->ssl, of_fellow ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    return session;
}

struct tls_session *tls_session_dial(struct tls *tls, const char *host) {
    struct tls_session *session = session_new(tls);
    SSL_set_connect_state(session->ssl);
    if (tls_is_of_server(tls)) return session;
    SSL_set_verify(session->ssl, SSL_VERIFY_PEER, NULL);
    X509_VERIFY_PARAM *wanted = SSL_get0_param(session->ssl);
    X509_VERIFY_PARAM_set_hostflags(wanted, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    size_t length = strlen(host);
    length -= length > 1 && host[length - 1] == '.';
    /* To OpenSSL an empty name means any, and one that starts with a dot any below it. */
    if (!X509_VERIFY_PARAM_set1_ip_asc(wanted, host))
        CHECK(length && host[0] != '.' ? X509_VERIFY_PARAM_set1_host(wanted, host, length)
                                       : X509_VERIFY_PARAM_set1_host(wanted, "?", 1));
    return session;
}

void tls_session_free(struct tls_session *session) {
    if (!session) return;
    SSL_free(session->ssl);
    buffer_release(&session->output);
    free(session);
}

static struct error *handshake_error(const SSL *ssl) {
    long code = SSL_get_verify_result(ssl);
    if (code == X509_V_OK) return openssl_error(ERR_UNAUTHENTICATED, "the TLS handshake failed");
    ERR_clear_error();
    switch (code) {
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
        return error_new(ERR_UNAUTHENTICATED, "its certificate does not name this host: dial a "
                                              "name that it has, or issue one with this name");
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
        return error_new(ERR_UNAUTHENTICATED, "its certificate is not from a trusted CA: give "
                                              "this client the cluster's ca.crt");
    default:
        return error_new(ERR_UNAUTHENTICATED, "its certificate is refused: %s",
                         X509_verify_cert_error_string(code));
    }
}

struct error *tls_session_shake(struct tls_session *session, struct slice flight,
                                struct buffer *answer, bool *is_done) {
    ERR_clear_error();
    session->input = flight;
    int outcome = SSL_do_handshake(session->ssl);
    size_t unread = session->input.size;
    session->input = (struct slice){0};
    buffer_release(answer);
    *answer = session->output;
    session->output = (struct buffer){0};
    *is_done = outcome == 1;
    if (!*is_done && SSL_get_error(session->ssl, outcome) != SSL_ERROR_WANT_READ)
        return handshake_error(session->ssl);
    if (unread || !(*is_done || answer->size))
        return error_new(ERR_INVALID, "a step of the TLS handshake is not one whole flight");
    return NULL;
}

struct error *tls_session_check_fellow(struct tls_session *session) {
    X509 *leaf = SSL_get0_peer_certificate(session->ssl);
    if (!leaf) return error_new(ERR_UNAUTHENTICATED, "a server must show a certificate");
    return tls_check_fellow(session->tls, leaf, SSL_get_peer_cert_chain(session->ssl));
}
