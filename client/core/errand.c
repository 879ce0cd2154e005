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

struct error *errand_suspect_own_work(const struct errand *errand, struct error *err) {
    if (!errand->call.ambiguous) return err;
    struct error *explained = error_new(
        err->code, "%s (perhaps because an earlier attempt of this call succeeded)", err->text);
    error_free(err);
    return explained;
}

Kudu__TableRequest *table_request(struct slice table_id, struct arena *arena) {
    Kudu__TableRequest *request = pb_new(arena, &kudu__table_request__descriptor);
    request->table = pb_new(arena, &kudu__table_ref__descriptor);
    PB_SET(request->table, id, pb_bytes(arena_copy(arena, table_id)));
    return request;
}

Kudu__TableRef *table_named(const char *name, struct arena *arena) {
    Kudu__TableRef *ref = pb_new(arena, &kudu__table_ref__descriptor);
    PB_SET(ref, name, pb_text(name));
    return ref;
}

struct error *read_create_progress(void *arg UNUSED, const struct rpc_reply *reply) {
    if (((const Kudu__IsCreateTableDoneReply *)reply->message)->done) return NULL;
    return error_new(ERR_BUSY, "the table exists, but not all of its tablets are ready");
}

struct error *read_alter_progress(void *arg UNUSED, const struct rpc_reply *reply) {
    if (((const Kudu__IsAlterTableDoneReply *)reply->message)->done) return NULL;
    return error_new(ERR_BUSY, "the alter was accepted, and takes effect once every tablet has a "
                               "leader; is a tablet server down?");
}
