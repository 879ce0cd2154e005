#include "rpc/negotiation.h"

#define MECHANISM "PLAIN"

static struct frame *client_frame(struct frame *frame, int32_t call_id, const void *message) {
    Kudu__RequestHeader header = KUDU__REQUEST_HEADER__INIT;
    header.call_id = call_id;
    frame_seal(frame, &header, message);
    return frame;
}

static struct frame *server_frame(const Kudu__Negotiation *message) {
    Kudu__ReplyHeader header = KUDU__REPLY_HEADER__INIT;
    header.call_id = CALL_NEGOTIATION;
    struct frame *frame = frame_new();
    frame_seal(frame, &header, message);
    return frame;
}

static Kudu__Negotiation *new_step(struct arena *arena, Kudu__Negotiation__Step step) {
    Kudu__Negotiation *message = pb_new(arena, &kudu__negotiation__descriptor);
    message->step = step;
    return message;
}

static Kudu__Negotiation *new_offer(struct arena *arena) {
    Kudu__Negotiation *offer = new_step(arena, KUDU__NEGOTIATION__STEP__OFFER);
    offer->n_features = 1;
    offer->features = ARENA_NEW(arena, Kudu__Negotiation__Feature, 1);
    offer->features[0] = KUDU__NEGOTIATION__FEATURE__FEATURE_FLAGS;
    offer->n_authentications = 1;
    offer->authentications = pb_new_list(arena, &kudu__negotiation__authentication__descriptor, 1);
    offer->authentications[0]->sasl = pb_new(arena, &kudu__empty__descriptor);
    return offer;
}

static Kudu__Negotiation *with_mechanism(struct arena *arena, Kudu__Negotiation *message) {
    message->n_mechanisms = 1;
    message->mechanisms = pb_new_list(arena, &kudu__negotiation__mechanism__descriptor, 1);
    message->mechanisms[0]->name = MECHANISM;
    return message;
}

static struct error *check_mechanism(const Kudu__Negotiation *message) {
    for (size_t i = 0; i < message->n_mechanisms; i++)
        if (strcmp(message->mechanisms[i]->name, MECHANISM) == 0) return NULL;
    return error_new(ERR_UNSUPPORTED, "SASL mechanisms other than PLAIN are not supported");
}

static struct error *check_sasl(const Kudu__Negotiation *offer) {
    for (size_t i = 0; i < offer->n_authentications; i++)
        if (offer->authentications[i]->sasl) return NULL;
    if (offer->n_authentications == 0) return NULL;
    return error_new(ERR_UNSUPPORTED, "authentication other than SASL is not supported");
}

static struct error *expect_step(struct slice message, Kudu__Negotiation__Step step,
                                 struct arena *arena, Kudu__Negotiation **out) {
    TRY(pb_decode(&kudu__negotiation__descriptor, message, arena, (void **)out));
    if ((*out)->step != step)
        return error_new(ERR_INVALID, "negotiation step %d came in place of %d", (*out)->step,
                         step);
    return NULL;
}

/* The token is: identity to act as | NUL | user | NUL | password. */
static struct error *take_user(struct negotiation *negotiation, struct slice token) {
    size_t nuls = 0, size = 0;
    for (size_t i = 0; i < token.size && nuls < 2; i++) {
        if (token.data[i] == 0)
            nuls++;
        else if (nuls == 1 && size++ < NEGOTIATION_MAX_USER)
            negotiation->caller.name[size - 1] = (char)token.data[i];
    }
    if (nuls < 2 || size == 0 || size > NEGOTIATION_MAX_USER)
        return error_new(ERR_INVALID, "the SASL token must name a user in 1 to %d bytes",
                         NEGOTIATION_MAX_USER);
    return NULL;
}

struct error *negotiation_server_step(struct negotiation *negotiation, int32_t call_id,
                                      struct slice message, struct frame **next) {
    struct arena arena CLEANUP(arena_release) = {0};
    Kudu__Negotiation *step;
    *next = NULL;
    if (call_id != (negotiation->stage == STAGE_CONTEXT ? CALL_CONTEXT : CALL_NEGOTIATION))
        return error_new(ERR_INVALID, "call %d came before negotiation had ended", call_id);
    switch (negotiation->stage) {
    case STAGE_OFFER:
        TRY(expect_step(message, KUDU__NEGOTIATION__STEP__OFFER, &arena, &step));
        TRY(check_sasl(step));
        *next = server_frame(with_mechanism(&arena, new_offer(&arena)));
        break;
    case STAGE_SASL:
        TRY(expect_step(message, KUDU__NEGOTIATION__STEP__SASL_INITIATE, &arena, &step));
        TRY(check_mechanism(step));
        TRY(take_user(negotiation, pb_slice(step->token)));
        *next = server_frame(new_step(&arena, KUDU__NEGOTIATION__STEP__SASL_SUCCESS));
        break;
    case STAGE_CONTEXT: break; /* It only repeats the user. */
    case STAGE_DONE: UNREACHABLE();
    }
    negotiation->stage++;
    return NULL;
}

struct frame *negotiation_client_start(void) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct frame *frame = frame_new();
    put_bytes(&frame->head, slice_of(FRAME_PREAMBLE, FRAME_PREAMBLE_SIZE));
    return client_frame(frame, CALL_NEGOTIATION, new_offer(&arena));
}

struct error *negotiation_client_step(struct negotiation *negotiation, const char *user,
                                      struct slice message, struct frame **next) {
    struct arena arena CLEANUP(arena_release) = {0};
    Kudu__Negotiation *step;
    if (negotiation->stage == STAGE_SASL) {
        TRY(expect_step(message, KUDU__NEGOTIATION__STEP__SASL_SUCCESS, &arena, &step));
        *next = client_frame(frame_new(), CALL_CONTEXT, NULL);
        negotiation->stage = STAGE_DONE;
        return NULL;
    }
    TRY(expect_step(message, KUDU__NEGOTIATION__STEP__OFFER, &arena, &step));
    TRY(check_mechanism(step));
    size_t user_size = strlen(user);
    uint8_t *token = ARENA_NEW(&arena, uint8_t, user_size + 2);
    memcpy(token + 1, user, user_size + 1);
    step = with_mechanism(&arena, new_step(&arena, KUDU__NEGOTIATION__STEP__SASL_INITIATE));
    PB_SET(step, token, pb_bytes(slice_of(token, user_size + 2)));
    *next = client_frame(frame_new(), CALL_NEGOTIATION, step);
    negotiation->stage = STAGE_SASL;
    return NULL;
}
