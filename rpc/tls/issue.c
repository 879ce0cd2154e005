#include "rpc/tls/issue.h"

#include <openssl/x509v3.h>

#include "base/ip.h"

enum { SERIAL_BITS = 127, MAX_NAME = 64 };

static bool set_serial(X509 *certificate) {
    BIGNUM *number = BN_new();
    bool ok = number && BN_rand(number, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
              BN_to_ASN1_INTEGER(number, X509_get_serialNumber(certificate));
    BN_free(number);
    return ok;
}

static bool add_to_subject(X509 *certificate, int part, const char *text) {
    return !text ||
           X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), part, MBSTRING_UTF8,
                                      (const uint8_t *)text, (int)strnlen(text, MAX_NAME), -1, 0);
}

static bool extend(X509 *certificate, X509 *issuer, int kind, const char *value) {
    X509V3_CTX parties = {0};
    X509V3_set_ctx(&parties, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &parties, kind, value);
    bool ok = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return ok;
}

static bool add_hosts(X509 *certificate, const struct issue_request *request) {
    GENERAL_NAMES *names = GENERAL_NAMES_new();
    bool ok = names;
    for (size_t i = 0; ok && i < request->host_count; i++) {
        const char *host = request->hosts[i];
        int kind = ip_parse(host, &(struct ip){0}) ? GEN_IPADD : GEN_DNS;
        GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, kind, host, 0);
        ok = name && sk_GENERAL_NAME_push(names, name);
    }
    if (ok && request->host_count)
        ok =
            X509_add1_ext_i2d(certificate, NID_subject_alt_name, names, 0, X509V3_ADD_DEFAULT) == 1;
    GENERAL_NAMES_free(names);
    return ok;
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct issue_request *request) {
    bool is_ca = !request->usage;
    return extend(certificate, issuer, NID_basic_constraints,
                  is_ca ? "critical,CA:TRUE" : "critical,CA:FALSE") &&
           extend(certificate, issuer, NID_key_usage,
                  is_ca ? "critical,keyCertSign,cRLSign" : "critical,digitalSignature") &&
           (is_ca || extend(certificate, issuer, NID_ext_key_usage, request->usage)) &&
           extend(certificate, issuer, NID_subject_key_identifier, "hash") &&
           (issuer == certificate ||
            extend(certificate, issuer, NID_authority_key_identifier, "keyid,issuer")) &&
           add_hosts(certificate, request);
}

struct error *certificate_issue(const struct issue_request *request, const struct issued *issuer,
                                struct issued *out) {
    *out = (struct issued){X509_new(), EVP_EC_gen("P-256")};
    X509 *certificate = out->certificate;
    if (!issuer) issuer = out;
    bool ok = certificate && out->key && X509_set_version(certificate, X509_VERSION_3) &&
              set_serial(certificate) && X509_set_pubkey(certificate, out->key) &&
              add_to_subject(certificate, NID_organizationalUnitName, request->unit) &&
              add_to_subject(certificate, NID_commonName, request->name) &&
              X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate)) &&
              ASN1_TIME_set(X509_getm_notBefore(certificate), request->from_s) &&
              ASN1_TIME_set(X509_getm_notAfter(certificate), request->until_s) &&
              add_extensions(certificate, issuer->certificate, request) &&
              X509_sign(certificate, issuer->key, NULL) > 0;
    return ok ? NULL : openssl_error(ERR_INVALID, "could not make a certificate");
}

void issued_release(struct issued *issued) {
    X509_free(issued->certificate);
    EVP_PKEY_free(issued->key);
    *issued = (struct issued){0};
}
