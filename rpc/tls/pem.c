#include "rpc/tls/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <time.h>

#include "base/text.h"

void certificate_release(X509 **certificate) {
    X509_free(*certificate);
}

void certificates_release(X509_LIST **list) {
    sk_X509_pop_free(*list, X509_free);
}

void key_release(EVP_PKEY **key) {
    EVP_PKEY_free(*key);
}

static void bio_release(BIO **bio) {
    BIO_free(*bio);
}

struct error *openssl_error(enum error_code code, const char *context) {
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return error_new(code, "%s: %s", context, reason ?: "no reason given");
}

static bool is_pem(struct slice bytes) {
    return memmem(bytes.data, bytes.size, "-----BEGIN ", strlen("-----BEGIN "));
}

/* OpenSSL wants each line to start in the first column, which one pasted from YAML does not. */
static BIO *open_lines(struct slice text) {
    BIO *lines = BIO_new(BIO_s_mem());
    CHECK(lines);
    slice_skip(&text, "\xef\xbb\xbf");
    for (size_t start = 0, end = 0; start < text.size; start = ++end) {
        while (start < text.size && (text.data[start] == ' ' || text.data[start] == '\t')) start++;
        for (end = start; end < text.size && text.data[end] != '\n' && text.data[end] != '\r';)
            end++;
        if (end == start) continue;
        BIO_write(lines, text.data + start, (int)(end - start));
        BIO_puts(lines, "\n");
    }
    BIO_set_mem_eof_return(lines, 0);
    return lines;
}

static struct error *check_size(struct slice bytes) {
    if (bytes.size == 0) return error_new(ERR_INVALID, "it is empty");
    return bytes.size > PEM_MAX_BYTES ? error_new(ERR_INVALID, "it is too long") : NULL;
}

/* Without this, OpenSSL would ask at the terminal. */
static int give_no_password(char *out UNUSED, int size UNUSED, int writing UNUSED,
                            void *arg UNUSED) {
    return -1;
}

struct error *pem_read_certificates(struct slice bytes, X509_LIST **out) {
    *out = sk_X509_new_null();
    TRY(check_size(bytes));
    ERR_clear_error();
    X509 *next;
    if (is_pem(bytes)) {
        BIO *lines CLEANUP(bio_release) = open_lines(bytes);
        while ((next = PEM_read_bio_X509_AUX(lines, NULL, give_no_password, NULL)))
            sk_X509_push(*out, next);
        if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
            return openssl_error(ERR_INVALID, "a certificate in it is damaged or cut short");
    } else {
        const uint8_t *at = bytes.data, *end = at + bytes.size;
        while (at < end && (next = d2i_X509(NULL, &at, end - at))) sk_X509_push(*out, next);
    }
    ERR_clear_error();
    if (sk_X509_num(*out) > 0) return NULL;
    return error_new(ERR_INVALID, "it has no \"-----BEGIN CERTIFICATE-----\" in ASCII or UTF-8");
}

struct error *pem_read_key(struct slice bytes, EVP_PKEY **out) {
    *out = NULL;
    TRY(check_size(bytes));
    if (memmem(bytes.data, bytes.size, "ENCRYPTED", strlen("ENCRYPTED")))
        return error_new(ERR_INVALID, "it has a password, which `openssl pkey` can take off");
    if (is_pem(bytes)) {
        BIO *lines CLEANUP(bio_release) = open_lines(bytes);
        *out = PEM_read_bio_PrivateKey(lines, NULL, give_no_password, NULL);
    } else {
        *out = d2i_AutoPrivateKey(NULL, &bytes.data, (long)bytes.size);
    }
    ERR_clear_error();
    return *out ? NULL : error_new(ERR_INVALID, "it has no whole private key in PEM");
}

static void put_written(struct buffer *out, BIO *written) {
    char *text;
    long size = BIO_get_mem_data(written, &text);
    put_bytes(out, slice_of(text, (size_t)size));
}

void pem_put_certificate(struct buffer *out, X509 *certificate) {
    BIO *text CLEANUP(bio_release) = BIO_new(BIO_s_mem());
    CHECK(PEM_write_bio_X509(text, certificate));
    put_written(out, text);
}

void pem_put_key(struct buffer *out, EVP_PKEY *key) {
    BIO *text CLEANUP(bio_release) = BIO_new(BIO_s_mem());
    CHECK(PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL));
    put_written(out, text);
}

struct name_text name_format(const X509_NAME *name) {
    struct name_text out = {0};
    BIO *text CLEANUP(bio_release) = BIO_new(BIO_s_mem());
    X509_NAME_print_ex(text, name, 0, XN_FLAG_RFC2253);
    BIO_read(text, out.text, sizeof out.text - 1);
    return out;
}

struct date_text date_format(int64_t since_1970_s) {
    struct date_text out = {0};
    struct tm parts;
    if (gmtime_r(&(time_t){since_1970_s}, &parts))
        strftime(out.text, sizeof out.text, "%Y-%m-%d %H:%M UTC", &parts);
    return out;
}

int64_t date_seconds(const ASN1_TIME *date) {
    struct tm parts = {0};
    return ASN1_TIME_to_tm(date, &parts) ? timegm(&parts) : 0;
}
