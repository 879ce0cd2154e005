/* errand.h: the state that the client's short operations have in common. Each embeds one as its
 * first member, in a struct from malloc. Threads: the client's loop. */
#pragma once

#include "client/core/call.h"

struct errand {
    struct client *client;
    struct call call;
    struct arena arena;  /* For requests. */
    const char *context; /* If set, it prefixes an error: "could not drop table \"t\"". */
    done_fn *done;
    void *arg;
};

/* Starts a call to the leading master. read and next get the errand. */
void errand_ask(struct errand *errand, const struct rpc_method *method, const void *request,
                call_read_fn *read, done_fn *next);
/* A done_fn that tells the caller, and frees the errand with the struct around it. */
void errand_finish(void *arg, struct error *err);
/* A request that names a table by its id, from the errand's arena. */
Kudu__TableRequest *errand_table_request(struct errand *errand, struct slice table_id);
