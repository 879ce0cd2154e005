/* session.h: one connection's TLS. Kudu's negotiation carries the handshake in its own frames, and
 * only then does the stream turn to records, so these are two steps. Threads: the stream's loop. */
#pragma once

#include "base/buffer.h"
#include "rpc/tls.h"

struct tls_session;

/* The server's end. It asks for a certificate only of a peer that claims to be a fellow. */
struct tls_session *tls_session_accept(struct tls *tls, bool of_fellow);
/* The other end. A client's tls verifies the chain and the host in the handshake. A server's shows
 * its own certificate and verifies nothing there: see tls_session_check_fellow. */
struct tls_session *tls_session_dial(struct tls *tls, const char *host);
void tls_session_free(struct tls_session *session); /* Lets NULL through. */

/* Takes the peer's next flight, which is empty for the first step of the end that dials. Replaces
 * the contents of answer, which is empty after the last step of one of the ends. */
MUST_USE struct error *tls_session_shake(struct tls_session *session, struct slice flight,
                                         struct buffer *answer, bool *is_done);
/* After the handshake: whether the peer has proved to be a server of this cluster. */
MUST_USE struct error *tls_session_check_fellow(struct tls_session *session);

/* Owns the session and plain, which may have been started, and gives a stream to start instead. It
 * copies early, the records that have been read from plain already. */
struct stream *tls_session_wrap(struct tls_session *session, struct stream *plain,
                                struct slice early);
