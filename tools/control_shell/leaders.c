/* leaders.c: the commands with which tests move leaders about. Each is a call or two of Kudu's
 * own, which the client's core repeats until they are answered. */
#include <errno.h>
#include <semaphore.h>

#include "base/uv/env_uv.h"
#include "client/core/call.h"
#include "model/text/chars.h"
#include "rpc/convert.h"
#include "rpc/operator.h"
#include "rpc/status.h"
#include "tools/commands/commands.h"
#include "tools/control_shell/commands.h"

enum { TIMEOUT_MS = 60000 };

/* The main thread fills in the first part, and waits while a loop does the rest. */
struct order {
    struct address *addresses; /* The masters, or the one tablet server. */
    size_t address_count;
    const struct rpc_method *method;
    const void *request;
    const char *tablet; /* If set, the order goes to its leader. */

    enum { ORDER_LOCATE, ORDER_SEND, ORDER_CLOSE, ORDER_FINISH } next;
    struct env *env;
    struct client *client;
    struct call call;
    ProtobufCBinaryData tablet_id;
    Kudu__GetTabletLocationsRequest lookup;
    struct route replicas;
    struct error *outcome;
    sem_t finished;
};

static struct error *read_replicas(void *arg, const struct rpc_reply *reply) {
    struct order *order = arg;
    const Kudu__GetTabletLocationsReply *message = reply->message;
    if (message->n_failures) TRY(status_from_pb(message->failures[0]->status));
    struct address *addresses AUTO_FREE = xcalloc(message->n_servers + 1, sizeof *addresses);
    size_t count = 0;
    for (size_t i = 0; i < message->n_servers; i++)
        if (message->servers[i]->n_addresses)
            TRY(address_from_pb(message->servers[i]->addresses[0], &addresses[count++]));
    route_set(&order->replicas, addresses, count);
    return NULL;
}

static void resume(void *arg, struct error *err);

static void locate(struct order *order) {
    order->tablet_id = pb_text(order->tablet);
    kudu__get_tablet_locations_request__init(&order->lookup);
    order->lookup.tablet_ids = &order->tablet_id;
    order->lookup.n_tablet_ids = 1;
    PB_SET(&order->lookup, shared_servers, true);
    order->call = master_call(order->client, &RPC_GET_TABLET_LOCATIONS, &order->lookup,
                              read_replicas, resume, order);
    call_start(&order->call);
}

static void send_order(struct order *order) {
    order->call = (struct call){.client = order->client,
                                .route = order->tablet ? &order->replicas : NULL,
                                .server = order->addresses[0],
                                .method = order->method,
                                .request = order->request,
                                .done = resume,
                                .arg = order};
    call_start(&order->call);
}

static void resume(void *arg, struct error *err) {
    struct order *order = arg;
    if (err) {
        order->outcome = err;
        order->next = ORDER_CLOSE;
    }
    switch (order->next++) {
    case ORDER_LOCATE: locate(order); break;
    case ORDER_SEND: send_order(order); break;
    case ORDER_CLOSE: client_close(order->client, resume, order); break;
    case ORDER_FINISH: CHECK(sem_post(&order->finished) == 0); break;
    }
}

static void begin(void *arg) {
    struct order *order = arg;
    order->client = client_new(order->env, order->addresses, order->address_count, TIMEOUT_MS);
    order->next = order->tablet ? ORDER_LOCATE : ORDER_SEND;
    if (order->tablet)
        client_connect(order->client, TIMEOUT_MS, resume, order);
    else
        resume(order, NULL);
}

static struct error *carry_out(struct order *order) {
    TRY(env_uv_start(&(struct env_uv_options){.loops = 1}, &order->env));
    CHECK(sem_init(&order->finished, 0, 0) == 0);
    env_post(order->env, begin, order);
    while (sem_wait(&order->finished) != 0) CHECK(errno == EINTR);
    env_uv_stop(order->env);
    sem_destroy(&order->finished);
    route_release(&order->replicas);
    return order->outcome;
}

/* Commands */

static struct error *set_quiescing(struct args *args, bool quiescing) {
    struct address server;
    TRY(address_parse(slice_of_text(args->operands[0]), DEFAULT_TSERVER_PORT, &server));
    Kudu__QuiesceRequest request = KUDU__QUIESCE_REQUEST__INIT;
    PB_SET(&request, quiesce, quiescing);
    return carry_out(&(struct order){
        .addresses = &server, .address_count = 1, .method = &RPC_QUIESCE, .request = &request});
}

static struct error *start_quiescing(struct args *args) {
    return error_wrap(set_quiescing(args, true), "could not quiesce the tablet server");
}

static struct error *stop_quiescing(struct args *args) {
    return error_wrap(set_quiescing(args, false), "could not end the tablet server's quiescing");
}

static struct error *step_down(struct args *args) {
    const char *tablet = args->operands[1];
    Kudu__LeaderStepDownRequest request = KUDU__LEADER_STEP_DOWN_REQUEST__INIT;
    request.tablet_id = pb_text(tablet);
    PB_SET(&request, mode, KUDU__LEADER_STEP_DOWN_REQUEST__MODE__GRACEFUL);
    struct address *masters AUTO_FREE = NULL;
    size_t count;
    TRY(address_parse_list(args->operands[0], DEFAULT_MASTER_PORT, &masters, &count));
    struct order order = {.addresses = masters,
                          .address_count = count,
                          .method = &RPC_LEADER_STEP_DOWN,
                          .request = &request,
                          .tablet = tablet};
    return error_wrap(carry_out(&order), "could not move the leader of tablet %s",
                      excerpt(slice_of_text(tablet)).text);
}

static const struct flag *const no_flags[] = {NULL};

const struct command quiesce_start_command = {
    .name = "tserver quiesce start",
    .operands = {"ADDRESS"},
    .summary = "Make a tablet server give up leading",
    .flags = no_flags,
    .run = start_quiescing,
};

const struct command quiesce_stop_command = {
    .name = "tserver quiesce stop",
    .operands = {"ADDRESS"},
    .summary = "Let it lead again",
    .flags = no_flags,
    .run = stop_quiescing,
};

const struct command step_down_command = {
    .name = "tablet leader_step_down",
    .operands = {"MASTERS", "TABLET"},
    .summary = "Make a tablet's leader hand over to another replica",
    .flags = no_flags,
    .run = step_down,
};
