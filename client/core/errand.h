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
/* Catalog calls have no request id, so a retry after a lost reply may meet its own work. If the
 * errand's last call had such a retry, this says so in err. */
MUST_USE struct error *errand_suspect_own_work(const struct errand *errand, struct error *err);

/* A request that names a table by its id, which it copies; and a reference by name, which it
 * borrows. */
Kudu__TableRequest *table_request(struct slice table_id, struct arena *arena);
Kudu__TableRef *table_named(const char *name, struct arena *arena);

/* These make IsCreateTableDone and IsAlterTableDone repeat until the answer is yes. */
MUST_USE call_read_fn read_create_progress, read_alter_progress;
