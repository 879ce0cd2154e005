#include "client/api/error.h"

#include "base/alloc.h"

static puku_code public_code(enum error_code code) {
    switch (code) {
    case ERR_INVALID:
    case ERR_IMMUTABLE:
    case ERR_MISMATCH: return PUKU_INVALID;
    case ERR_NOT_FOUND: return PUKU_NOT_FOUND;
    case ERR_EXISTS: return PUKU_EXISTS;
    case ERR_UNSUPPORTED: return PUKU_UNSUPPORTED;
    case ERR_EXPIRED: return PUKU_EXPIRED;
    case ERR_TIMEOUT: return PUKU_TIMEOUT;
    case ERR_UNAUTHENTICATED:
    case ERR_DENIED: return PUKU_NOT_AUTHORIZED;
    case ERR_BUSY:
    case ERR_NOT_LEADER:
    case ERR_UNAVAILABLE:
    case ERR_NETWORK: return PUKU_UNAVAILABLE;
    case ERR_CANCELLED:
    case ERR_IO:
    case ERR_NO_SPACE:
    case ERR_CORRUPT: break;
    }
    return PUKU_FAILED;
}

puku_error *error_publish_copy(const struct error *err) {
    if (!err) return NULL;
    size_t size = strlen(err->text) + 1;
    puku_error *error = xcalloc(1, sizeof *error + size);
    error->code = public_code(err->code);
    memcpy(error->message, err->text, size);
    return error;
}

puku_error *error_publish(struct error *err) {
    puku_error *error = error_publish_copy(err);
    error_free(err);
    return error;
}

bool keep_first_error(struct error **first, struct error *err) {
    if (!err) return true;
    if (*first)
        error_free(err);
    else
        *first = err;
    return false;
}

puku_code puku_error_code(const puku_error *error) {
    return error ? error->code : PUKU_OK;
}

const char *puku_error_message(const puku_error *error) {
    return error ? error->message : "";
}

uint64_t puku_error_tag(const puku_error *error) {
    return error ? error->tag : 0;
}

bool puku_error_outcome_unknown(const puku_error *error) {
    return error && error->outcome_unknown;
}

void puku_error_free(puku_error *error) {
    free(error);
}
