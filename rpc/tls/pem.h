/* pem.h: OpenSSL's certificates and keys, from bytes and as text. Threads: any. */
#pragma once

#include <openssl/x509.h>

#include "base/buffer.h"
#include "base/error.h"

enum { PEM_MAX_BYTES = 4 * MIB };

typedef STACK_OF(X509) X509_LIST;

/* For CLEANUP. */
void certificate_release(X509 **certificate);
void certificates_release(X509_LIST **list);
void key_release(EVP_PKEY **key);

/* "<context>: <why the thread's last call of OpenSSL failed>". */
MUST_USE NEVER_NULL struct error *openssl_error(enum error_code code, const char *context);

/* These take PEM, of which they skip what is of another kind, or else DER. Release *out either
 * way. An error's text is meant to follow the file's name. */
MUST_USE struct error *pem_read_certificates(struct slice bytes, X509_LIST **out);
MUST_USE struct error *pem_read_key(struct slice bytes, EVP_PKEY **out);

void pem_put_certificate(struct buffer *out, X509 *certificate);
void pem_put_key(struct buffer *out, EVP_PKEY *key);

static inline struct slice string_bytes(const ASN1_STRING *string) {
    return slice_of(ASN1_STRING_get0_data(string), (size_t)ASN1_STRING_length(string));
}

struct name_text {
    char text[200];
};

struct name_text name_format(const X509_NAME *name); /* In printable ASCII, whatever it holds. */

struct date_text {
    char text[32];
};

struct date_text date_format(int64_t since_1970_s);
int64_t date_seconds(const ASN1_TIME *date); /* Since 1970. */
