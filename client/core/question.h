/* question.h: any call of Puku's, for the operator's commands. Each is retried as call.h says, so a
 * server must be able to take it twice, and refuses for good with another code than ERR_BUSY,
 * ERR_UNAVAILABLE or ERR_TIMEOUT. Threads: the client's loop. */
#pragma once

#include "client/core/client.h"
#include "rpc/method.h"

/* Assign the first part, which leaves the rest zero. */
struct question {
    const struct address *server; /* NULL: the leading master. */
    const struct rpc_method *method;
    const void *request; /* NULL: an empty one. */
    uint64_t timeout_ms; /* 0: the client's. */

    void *reply;                              /* Of the method's type, or NULL... */
    struct error *err;                        /* ...and then this, which the caller owns. */
    uint64_t asked_wall_us, answered_wall_us; /* For comparing clocks. */
    struct env *env;
    struct arena *arena;
};

/* Asks them all, a few at a time, and never fails: each gets a reply in arena, or an error. */
void client_ask(struct client *client, struct question *questions, size_t count,
                struct arena *arena, done_fn *done, void *arg);
