/* wish.h: a call that waits for a keeper. Threads: the master's loop. */
#pragma once

#include "master/ops/request.h"
#include "rpc/lake.h"

struct keeper;

/* Lives in its request's arena. */
struct wish {
    struct link link;
    struct request *request;
    Puku__LakeRequest__Work work;
    /* Its step is one that began after it came: an export, a planning, a cleaning or a purge. The
     * plans that it asks for run after that. One that orders ranges to a place has that stored
     * first. */
    enum { WISH_WAITING, WISH_IN_STEP, WISH_STEPPED, WISH_ORDERING } stage;
    unsigned failures;
    uint64_t came_ms;
    uint64_t exported; /* The keeper's current, when its step ended. */
};

/* What a wish is answered with, less the commits. The keeper must have a record. */
void keeper_describe(const struct keeper *keeper, struct arena *arena, Puku__LakeReply *out);

/* Holds the request. */
MUST_USE struct error *wish_add(struct keeper *keeper, struct request *request,
                                Puku__LakeRequest__Work work);
/* Gives the step that is about to begin to all that wait for such a one, and says if there are any.
 */
bool wishes_begin(struct keeper *keeper, Puku__LakeRequest__Work work);
bool wishes_wait_for(const struct keeper *keeper, Puku__LakeRequest__Work work);
bool wishes_want_plans_run(const struct keeper *keeper);
bool wishes_want_tiers(const struct keeper *keeper);
struct wish *wishes_first_order(const struct keeper *keeper); /* That is not stored; or NULL. */
void wish_note_stored(struct wish *wish);
/* After each step. A failure, which it borrows, ends those whose patience it uses up. */
void wishes_end_step(struct keeper *keeper, const struct error *err);
void wishes_answer(struct keeper *keeper);                    /* Those that have been fulfilled. */
void wishes_refuse(struct keeper *keeper, struct error *err); /* All of them. Consumes err. */
