/* negotiation.h: how a connection starts, as steps from one frame to the next.
 *
 *     client                                   server
 *     OFFER: TLS or not, its proofs   ---->
 *                                     <----    OFFER: TLS or not, the proof that it wants
 *     TLS_HANDSHAKE                   <--->    TLS_HANDSHAKE          if both offered TLS
 *     . . . . . . . . all further bytes are TLS records . . . . . . .
 *     SASL_INITIATE, JWT_EXCHANGE
 *     or TOKEN_EXCHANGE               ---->                           but not after a certificate
 *                                     <----    SASL_SUCCESS, or the same step
 *     context, and then calls         ---->
 *
 * 1. A server wants a certificate, else a token, else a JWT, and all of these only under TLS. SASL
 *    proves nothing, so a server with TLS takes it only from a trusted subnet.
 * 2. A client with credentials goes on only under TLS, and sends a secret only after it has
 *    verified the server. The offers are not protected, but no change to them gets past that.
 *
 * Threads: one at a time. */
#pragma once

#include "rpc/caller.h"
#include "rpc/frame.h"
#include "rpc/tls/session.h"

enum negotiation_stage { STAGE_OFFER, STAGE_TLS, STAGE_PROOF, STAGE_CONTEXT, STAGE_DONE };

/* The largest frames. A step may hold a chain of certificates, or a JWT with many claims. */
enum { NEGOTIATION_MAX_OFFER = KIB, NEGOTIATION_MAX_STEP = 64 * KIB };

/* Zero is a new connection. */
struct negotiation {
    enum negotiation_stage stage;
    enum proof proof; /* That was agreed on. SASL is PROOF_SUBNET. */
    struct tls_session *session;

    /* A server sets these two, the second to nobody at the peer's address. */
    const struct gate *gate;
    struct caller caller;

    /* A client sets these three. Without credentials it offers no TLS. */
    const struct credentials *credentials;
    const char *host, *user;
    struct secrets secrets;
    struct arena arena;
};

/* What to do after a step, in this order, even if it failed. Each may be NULL. */
struct negotiation_work {
    struct frame *last_plain;
    struct tls_session *session; /* Wrap the stream in it. */
    struct frame *next;
};

/* Each step takes the peer's frame. */

MUST_USE struct error *negotiation_server_step(struct negotiation *negotiation, int32_t call_id,
                                               struct slice message, struct negotiation_work *work);

struct frame *negotiation_client_start(struct negotiation *negotiation); /* Preamble and offer. */
MUST_USE struct error *negotiation_client_step(struct negotiation *negotiation,
                                               struct slice message, struct negotiation_work *work);
/* Tells the credentials that the server refused the proof. Returns whether to try again. */
bool negotiation_client_refused(const struct negotiation *negotiation);

void negotiation_release(struct negotiation *negotiation);
