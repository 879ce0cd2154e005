/* http.h: one blocking HTTP request, for jobs. base/curl makes it for real, and the simulator hands
 * it to a function of the test's. Threads: any. */
#pragma once

#include "base/buffer.h"
#include "base/env.h"

enum { HTTP_MAX_ERROR_BYTES = 64 << 10 };

/* For AWS's Signature Version 4, as S3 takes it. */
struct http_signer {
    const char *region, *key_id, *secret;
};

struct http_request {
    const char *method;
    /* Sent and signed as it is, so encode it (url.h) and sort its query. */
    const char *url;
    struct names headers; /* Each "name: value", with a value and no line break. */
    struct slice body;
    /* A success whose body is longer is ERR_CORRUPT. Any other body is only cut short, at
     * HTTP_MAX_ERROR_BYTES. */
    size_t limit;
    unsigned silence_s; /* It fails after this long without progress. 0: the usual limits. */

    /* These may be NULL. */
    const struct http_signer *signer;
    const char *authorities_file; /* For TLS, in place of the system's. */
    const atomic_bool *cancelled; /* Once it is set, the request ends within about a second. */
};

struct http_response {
    unsigned status;
    struct buffer headers; /* Lines of "name: value". */
    struct buffer body;
};

/* Replaces response's contents. Any status is a success, and no redirect is followed. After
 * ERR_NETWORK or ERR_TIMEOUT the request may have been carried out, or may still be. */
MUST_USE struct error *env_http(struct env *env, const struct http_request *request,
                                struct http_response *response);
void http_response_release(struct http_response *response);

/* The value of the first header of that name, in any case; empty if there is none. */
struct slice http_header(const struct http_response *response, const char *name);

static inline bool http_succeeded(const struct http_response *response) {
    return response->status / 100 == 2;
}
