#include "rpc/negotiation.h"

#include "rpc/tls/context.h"

#define MECHANISM "PLAIN"

typedef Kudu__Negotiation message;

void negotiation_release(struct negotiation *negotiation) {
    tls_session_free(negotiation->session);
    negotiation->session = NULL;
    negotiation->secrets = (struct secrets){0};
    arena_release(&negotiation->arena);
}

/* Messages */

static struct frame *client_frame(struct frame *frame, int32_t call_id, const message *step) {
    Kudu__RequestHeader header = KUDU__REQUEST_HEADER__INIT;
    header.call_id = call_id;
    frame_seal(frame, &header, step);
    return frame;
}

static struct frame *client_step(const message *step) {
    return client_frame(frame_new(), CALL_NEGOTIATION, step);
}

static struct frame *server_step(const message *step) {
    Kudu__ReplyHeader header = KUDU__REPLY_HEADER__INIT;
    header.call_id = CALL_NEGOTIATION;
    struct frame *frame = frame_new();
    frame_seal(frame, &header, step);
    return frame;
}

static message *new_step(struct arena *arena, Kudu__Negotiation__Step kind) {
    message *step = pb_new(arena, &kudu__negotiation__descriptor);
    step->step = kind;
    return step;
}

static struct error *expect_step(struct slice bytes, Kudu__Negotiation__Step kind,
                                 struct arena *arena, message **out) {
    TRY(pb_decode(&kudu__negotiation__descriptor, bytes, arena, (void **)out));
    if ((*out)->step != kind)
        return error_new(ERR_INVALID, "negotiation step %d came in place of %d", (*out)->step,
                         kind);
    return NULL;
}

/* An offer, in which proofs is a set with bit n for enum proof n. */
struct offer {
    bool tls;
    unsigned proofs;
};

static bool offers(struct offer offer, enum proof proof) {
    return offer.proofs >> proof & 1;
}

static Kudu__Empty **field_of(Kudu__Negotiation__Authentication *choice, enum proof proof) {
    Kudu__Empty **fields[] = {[PROOF_SUBNET] = &choice->sasl,
                              [PROOF_JWT] = &choice->jwt,
                              [PROOF_TOKEN] = &choice->token,
                              [PROOF_CERTIFICATE] = &choice->certificate};
    return fields[proof];
}

static message *offer_to_pb(struct offer offer, struct arena *arena) {
    message *step = new_step(arena, KUDU__NEGOTIATION__STEP__OFFER);
    step->features = ARENA_NEW(arena, Kudu__Negotiation__Feature, 2);
    step->features[step->n_features++] = KUDU__NEGOTIATION__FEATURE__FEATURE_FLAGS;
    if (offer.tls) step->features[step->n_features++] = KUDU__NEGOTIATION__FEATURE__TLS;
    step->authentications = pb_new_list(arena, &kudu__negotiation__authentication__descriptor,
                                        (size_t)__builtin_popcount(offer.proofs));
    for (enum proof proof = PROOF_SUBNET; proof <= PROOF_CERTIFICATE; proof++)
        if (offers(offer, proof))
            *field_of(step->authentications[step->n_authentications++], proof) =
                pb_new(arena, &kudu__empty__descriptor);
    return step;
}

static struct offer offer_from_pb(const message *step) {
    struct offer offer = {.proofs = step->n_authentications ? 0 : 1U << PROOF_SUBNET};
    for (size_t i = 0; i < step->n_features; i++)
        offer.tls |= step->features[i] == KUDU__NEGOTIATION__FEATURE__TLS;
    for (size_t i = 0; i < step->n_authentications; i++)
        for (enum proof proof = PROOF_SUBNET; proof <= PROOF_CERTIFICATE; proof++)
            if (*field_of(step->authentications[i], proof)) offer.proofs |= 1U << proof;
    return offer;
}

static message *with_mechanism(struct arena *arena, message *step) {
    step->n_mechanisms = 1;
    step->mechanisms = pb_new_list(arena, &kudu__negotiation__mechanism__descriptor, 1);
    step->mechanisms[0]->name = MECHANISM;
    return step;
}

static struct error *check_mechanism(const message *step) {
    for (size_t i = 0; i < step->n_mechanisms; i++)
        if (strcmp(step->mechanisms[i]->name, MECHANISM) == 0) return NULL;
    return error_new(ERR_UNSUPPORTED, "SASL mechanisms other than PLAIN are not supported");
}

/* The step in which a client gives a proof, and that by which the server accepts it. */
static const struct {
    Kudu__Negotiation__Step gives, accepts;
} exchanges[] = {
    [PROOF_SUBNET] = {KUDU__NEGOTIATION__STEP__SASL_INITIATE,
                      KUDU__NEGOTIATION__STEP__SASL_SUCCESS},
    [PROOF_JWT] = {KUDU__NEGOTIATION__STEP__JWT_EXCHANGE, KUDU__NEGOTIATION__STEP__JWT_EXCHANGE},
    [PROOF_TOKEN] = {KUDU__NEGOTIATION__STEP__TOKEN_EXCHANGE,
                     KUDU__NEGOTIATION__STEP__TOKEN_EXCHANGE},
};

/* One end's turn in the handshake. When that is over, work has the session. */
static struct error *shake(struct negotiation *negotiation, struct slice flight,
                           struct frame *seal(const message *), struct negotiation_work *work) {
    struct buffer answer CLEANUP(buffer_release) = {0};
    bool is_done;
    TRY(tls_session_shake(negotiation->session, flight, &answer, &is_done));
    message step = KUDU__NEGOTIATION__INIT;
    step.step = KUDU__NEGOTIATION__STEP__TLS_HANDSHAKE;
    PB_SET(&step, tls_records, pb_bytes(buffer_slice(&answer)));
    if (answer.size) work->last_plain = seal(&step);
    if (!is_done) return NULL;
    work->session = negotiation->session;
    negotiation->session = NULL;
    return negotiation->proof == PROOF_CERTIFICATE ? tls_session_check_fellow(work->session) : NULL;
}

/* The server */

static struct error *choose_proof(struct negotiation *negotiation, struct offer offer) {
    const struct gate *gate = negotiation->gate;
    bool has_tls = gate->tls && offer.tls;
    const bool accepted[] = {
        [PROOF_SUBNET] = !gate->tls || gate_trusts(gate, negotiation->caller.peer),
        [PROOF_JWT] = has_tls && gate->check_jwt,
        [PROOF_TOKEN] = has_tls && gate->check_token,
        [PROOF_CERTIFICATE] = has_tls,
    };
    for (enum proof proof = PROOF_SUBNET; proof <= PROOF_CERTIFICATE; proof++)
        if (offers(offer, proof) && accepted[proof]) negotiation->proof = proof;
    if (negotiation->proof != PROOF_NONE) return NULL;
    if (!gate->tls)
        return error_new(ERR_UNAUTHENTICATED,
                         "this server runs without TLS, and takes no certificate or token");
    bool has_secret = has_tls && (offers(offer, PROOF_JWT) || offers(offer, PROOF_TOKEN));
    return error_new(ERR_UNAUTHENTICATED, "%s, and %s is in no --trusted-subnet",
                     has_secret ? "this server has no keys to check tokens with"
                                : "this server needs a token and the cluster's CA certificate from "
                                  "a client, or --tls from a server",
                     ip_format(negotiation->caller.peer).text);
}

static struct error *answer_offer(struct negotiation *negotiation, const message *step,
                                  struct arena *arena, struct negotiation_work *work) {
    struct offer offer = offer_from_pb(step);
    TRY(choose_proof(negotiation, offer));
    struct tls *tls = offer.tls ? negotiation->gate->tls : NULL;
    message *answer = offer_to_pb((struct offer){tls != NULL, 1U << negotiation->proof}, arena);
    if (negotiation->proof == PROOF_SUBNET) with_mechanism(arena, answer);
    work->next = server_step(answer);
    if (tls)
        negotiation->session = tls_session_accept(tls, negotiation->proof == PROOF_CERTIFICATE);
    negotiation->stage = tls ? STAGE_TLS : STAGE_PROOF;
    return NULL;
}

static void let_in(struct negotiation *negotiation, enum caller_kind kind) {
    negotiation->caller.kind = kind;
    negotiation->caller.proof = kind == CALLER_ANYONE ? PROOF_NONE : negotiation->proof;
    negotiation->stage = STAGE_CONTEXT;
}

static struct error *answer_flight(struct negotiation *negotiation, const message *step,
                                   struct negotiation_work *work) {
    TRY(shake(negotiation, pb_slice(step->tls_records), server_step, work));
    if (!work->session) return NULL;
    negotiation->caller.is_encrypted = true;
    negotiation->stage = STAGE_PROOF;
    if (negotiation->proof != PROOF_CERTIFICATE) return NULL;
    memcpy(negotiation->caller.name, SERVER_USER, sizeof SERVER_USER);
    let_in(negotiation, CALLER_SERVER);
    return NULL;
}

/* The token is: identity to act as | NUL | user | NUL | password. */
static struct error *take_name(const message *step, struct caller *caller) {
    TRY(check_mechanism(step));
    struct slice token = pb_slice(step->token);
    size_t nuls = 0, size = 0;
    for (size_t i = 0; i < token.size && nuls < 2; i++) {
        if (token.data[i] == 0)
            nuls++;
        else if (nuls == 1 && size++ < CALLER_MAX_NAME)
            caller->name[size - 1] = (char)token.data[i];
    }
    if (nuls < 2 || size == 0 || size > CALLER_MAX_NAME)
        return error_new(ERR_INVALID, "the SASL token must name a user in 1 to %d bytes",
                         CALLER_MAX_NAME);
    return NULL;
}

static struct error *check_secret(struct negotiation *negotiation, const message *step) {
    const struct gate *gate = negotiation->gate;
    struct caller *caller = &negotiation->caller;
    struct slice jwt = step->jwt ? pb_slice(step->jwt->text) : (struct slice){0};
    struct error *err = negotiation->proof == PROOF_JWT
                            ? gate->check_jwt(gate->arg, jwt, caller)
                            : gate->check_token(gate->arg, pb_slice(step->signed_token), caller);
    if (err && err->code != ERR_UNAVAILABLE) err->code = ERR_UNAUTHENTICATED;
    return err;
}

struct error *negotiation_server_step(struct negotiation *negotiation, int32_t call_id,
                                      struct slice bytes, struct negotiation_work *work) {
    struct arena arena CLEANUP(arena_release) = {0};
    enum proof proof = negotiation->proof;
    message *step;
    *work = (struct negotiation_work){0};
    if (call_id != (negotiation->stage == STAGE_CONTEXT ? CALL_CONTEXT : CALL_NEGOTIATION))
        return error_new(ERR_INVALID, "call %d came before negotiation had ended", call_id);
    switch (negotiation->stage) {
    case STAGE_OFFER:
        TRY(expect_step(bytes, KUDU__NEGOTIATION__STEP__OFFER, &arena, &step));
        return answer_offer(negotiation, step, &arena, work);
    case STAGE_TLS:
        TRY(expect_step(bytes, KUDU__NEGOTIATION__STEP__TLS_HANDSHAKE, &arena, &step));
        return answer_flight(negotiation, step, work);
    case STAGE_PROOF:
        TRY(expect_step(bytes, exchanges[proof].gives, &arena, &step));
        TRY(proof == PROOF_SUBNET ? take_name(step, &negotiation->caller)
                                  : check_secret(negotiation, step));
        work->next = server_step(new_step(&arena, exchanges[proof].accepts));
        let_in(negotiation, negotiation->gate->tls ? CALLER_USER : CALLER_ANYONE);
        return NULL;
    case STAGE_CONTEXT:
        negotiation->stage = STAGE_DONE;
        return NULL; /* It only repeats the user. */
    case STAGE_DONE: break;
    }
    UNREACHABLE();
}

/* The client */

static struct tls *tls_of(const struct negotiation *negotiation) {
    return negotiation->credentials ? negotiation->credentials->tls : NULL;
}

static struct offer own_offer(const struct negotiation *negotiation) {
    struct tls *tls = tls_of(negotiation);
    if (tls && tls_is_of_server(tls)) return (struct offer){true, 1U << PROOF_CERTIFICATE};
    struct offer offer = {tls != NULL, 1U << PROOF_SUBNET};
    if (negotiation->secrets.jwt.size) offer.proofs |= 1U << PROOF_JWT;
    if (negotiation->secrets.token.size) offer.proofs |= 1U << PROOF_TOKEN;
    return offer;
}

struct frame *negotiation_client_start(struct negotiation *negotiation) {
    const struct credentials *credentials = negotiation->credentials;
    struct arena *arena = &negotiation->arena;
    if (tls_of(negotiation) && credentials->secrets)
        negotiation->secrets = credentials->secrets(credentials->arg, arena);
    struct frame *frame = frame_new();
    put_bytes(&frame->head, slice_of(FRAME_PREAMBLE, FRAME_PREAMBLE_SIZE));
    return client_frame(frame, CALL_NEGOTIATION, offer_to_pb(own_offer(negotiation), arena));
}

static void send_context(struct negotiation *negotiation, struct negotiation_work *work) {
    work->next = client_frame(frame_new(), CALL_CONTEXT, NULL);
    negotiation->stage = STAGE_DONE;
    negotiation_release(negotiation);
}

static void send_proof(struct negotiation *negotiation, struct arena *arena,
                       struct negotiation_work *work) {
    message *step = new_step(arena, exchanges[negotiation->proof].gives);
    if (negotiation->proof == PROOF_JWT) {
        step->jwt = pb_new(arena, &kudu__negotiation__jwt__descriptor);
        PB_SET(step->jwt, text, pb_bytes(negotiation->secrets.jwt));
    } else if (negotiation->proof == PROOF_TOKEN) {
        PB_SET(step, signed_token, pb_bytes(negotiation->secrets.token));
    } else {
        size_t user_size = strlen(negotiation->user);
        uint8_t *token = ARENA_NEW(arena, uint8_t, user_size + 2);
        memcpy(token + 1, negotiation->user, user_size + 1);
        with_mechanism(arena, step);
        PB_SET(step, token, pb_bytes(slice_of(token, user_size + 2)));
    }
    work->next = client_step(step);
    negotiation->stage = STAGE_PROOF;
}

static struct error *heed_offer(struct negotiation *negotiation, const message *step,
                                struct arena *arena, struct negotiation_work *work) {
    struct offer own = own_offer(negotiation), wanted = offer_from_pb(step);
    if (own.tls && !wanted.tls)
        return error_new(ERR_UNAUTHENTICATED, "it offers no TLS, on which a client that has a CA "
                                              "certificate or a token insists");
    if (__builtin_popcount(wanted.proofs) != 1 || !(wanted.proofs & own.proofs))
        return error_new(ERR_UNAUTHENTICATED, "it wants a proof that was not offered");
    negotiation->proof = (enum proof)__builtin_ctz(wanted.proofs);
    if (negotiation->proof == PROOF_SUBNET) TRY(check_mechanism(step));
    if (!own.tls) {
        send_proof(negotiation, arena, work);
        return NULL;
    }
    negotiation->session = tls_session_dial(tls_of(negotiation), negotiation->host);
    negotiation->stage = STAGE_TLS;
    return shake(negotiation, (struct slice){0}, client_step, work);
}

struct error *negotiation_client_step(struct negotiation *negotiation, struct slice bytes,
                                      struct negotiation_work *work) {
    struct arena arena CLEANUP(arena_release) = {0};
    message *step;
    *work = (struct negotiation_work){0};
    switch (negotiation->stage) {
    case STAGE_OFFER:
        TRY(expect_step(bytes, KUDU__NEGOTIATION__STEP__OFFER, &arena, &step));
        return heed_offer(negotiation, step, &arena, work);
    case STAGE_TLS:
        TRY(expect_step(bytes, KUDU__NEGOTIATION__STEP__TLS_HANDSHAKE, &arena, &step));
        TRY(shake(negotiation, pb_slice(step->tls_records), client_step, work));
        if (work->session && negotiation->proof == PROOF_CERTIFICATE)
            send_context(negotiation, work);
        else if (work->session)
            send_proof(negotiation, &arena, work);
        return NULL;
    case STAGE_PROOF:
        TRY(expect_step(bytes, exchanges[negotiation->proof].accepts, &arena, &step));
        send_context(negotiation, work);
        return NULL;
    case STAGE_CONTEXT:
    case STAGE_DONE: break;
    }
    UNREACHABLE();
}

bool negotiation_client_refused(const struct negotiation *negotiation) {
    const struct credentials *credentials = negotiation->credentials;
    enum proof proof = negotiation->proof;
    if (negotiation->stage != STAGE_PROOF || proof == PROOF_SUBNET || !credentials->refused)
        return false;
    const struct secrets *secrets = &negotiation->secrets;
    return credentials->refused(credentials->arg, proof,
                                proof == PROOF_JWT ? secrets->jwt : secrets->token);
}
