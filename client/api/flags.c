/* flags.c: reads a flag of one of Kudu's servers. */
#include "client/api/handles.h"
#include "client/core/call.h"
#include "rpc/operator.h"

enum { DEFAULT_TSERVER_PORT = 7050 };

struct flag_query {
    struct call call;
    const char *name;
    int64_t value;
    bool found;
    done_fn *done;
    void *waiter;
};

static struct error *read_flag(void *arg, const struct rpc_reply *reply) {
    struct flag_query *query = arg;
    const Kudu__GetFlagsReply *message = reply->message;
    for (size_t i = 0; i < message->n_flags; i++) {
        const Kudu__GetFlagsReply__Flag *flag = message->flags[i];
        if (!flag->name || !flag->value || strcmp(flag->name, query->name) != 0) continue;
        char *end;
        query->value = strtoll(flag->value, &end, 10);
        query->found = end != flag->value && !*end;
    }
    return NULL;
}

static void on_answered(void *arg, struct error *err) {
    struct flag_query *query = arg;
    if (!err && !query->found) err = error_new(ERR_NOT_FOUND, "it has no such number");
    query->done(query->waiter, err);
}

static void start_query(void *arg, done_fn *done, void *waiter) {
    struct flag_query *query = arg;
    query->done = done;
    query->waiter = waiter;
    call_start(&query->call);
}

puku_error *puku_client_server_flag(puku_client *client, const char *address, const char *name,
                                    int64_t *out) {
    Kudu__GetFlagsRequest request = KUDU__GET_FLAGS_REQUEST__INIT;
    request.n_names = 1;
    request.names = (char **)&name;
    struct flag_query query = {.name = name};
    query.call = (struct call){.client = client->core,
                               .method = &RPC_GET_FLAGS,
                               .request = &request,
                               .read = read_flag,
                               .done = on_answered,
                               .arg = &query};
    struct error *err =
        address_parse(slice_of_text(address), DEFAULT_TSERVER_PORT, &query.call.server);
    if (!err) err = run_on_loop(client, start_query, &query);
    *out = err ? 0 : query.value;
    return error_publish(error_wrap(err, "could not read flag %s of server %s", name, address));
}
