/* negotiation.h: how a connection starts, as steps from one frame to the next.
 *
 *     client                                  server
 *     OFFER: features, SASL          ---->
 *                                    <----    OFFER: features, SASL, PLAIN
 *     SASL_INITIATE: the user's name ---->
 *                                    <----    SASL_SUCCESS
 *     context, and then calls        ---->
 *
 * Neither side offers TLS, and PLAIN proves nothing: the user is whoever the client says. A
 * handshake would be one more stage after the offers, ending in a stream that wraps the first.
 * Threads: one at a time. */
#pragma once

#include "rpc/caller.h"
#include "rpc/frame.h"

enum negotiation_stage { STAGE_OFFER, STAGE_SASL, STAGE_CONTEXT, STAGE_DONE };

enum { NEGOTIATION_MAX_USER = 256 };

/* Zero is a new connection. */
struct negotiation {
    enum negotiation_stage stage;
    struct caller caller; /* What a server has been told. */
};

/* Each step takes the peer's frame and sets *next to the frame to send, if there is one. */

MUST_USE struct error *negotiation_server_step(struct negotiation *negotiation, int32_t call_id,
                                               struct slice message, struct frame **next);

struct frame *negotiation_client_start(void); /* The preamble and the offer. */
MUST_USE struct error *negotiation_client_step(struct negotiation *negotiation, const char *user,
                                               struct slice message, struct frame **next);
