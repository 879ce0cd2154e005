/* records.h: a session as session.c and stream.c see it. OpenSSL reads records from a slice and
 * appends them to a buffer, through a BIO that has no memory of its own. */
#pragma once

#include "rpc/tls/context.h"
#include "rpc/tls/session.h"

struct tls_session {
    struct tls *tls;
    SSL *ssl;
    struct slice input; /* What OpenSSL has yet to take. */
    struct buffer output;
};
