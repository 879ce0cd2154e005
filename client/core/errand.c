#include "client/core/errand.h"

void errand_ask(struct errand *errand, const struct rpc_method *method, const void *request,
                call_read_fn *read, done_fn *next) {
    errand->call = master_call(errand->client, method, request, read, next, errand);
    call_start(&errand->call);
}

void errand_finish(void *arg, struct error *err) {
    struct errand *errand = arg;
    const char *context = errand->context;
    /* Puku's master may have begun its text with the same words; Kudu's never does. */
    if (err && context && strncmp(err->text, context, strlen(context)) != 0)
        err = error_wrap(err, "%s", context);
    errand->done(errand->arg, err);
    arena_release(&errand->arena);
    free(errand);
}

Kudu__TableRequest *errand_table_request(struct errand *errand, struct slice table_id) {
    Kudu__TableRequest *request = pb_new(&errand->arena, &kudu__table_request__descriptor);
    request->table = pb_new(&errand->arena, &kudu__table_ref__descriptor);
    PB_SET(request->table, id, pb_bytes(arena_copy(&errand->arena, table_id)));
    return request;
}
