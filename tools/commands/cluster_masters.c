/* cluster_masters.c: puku cluster add-master and remove-master. */
#include "base/buffer.h"
#include "rpc/inspect.h"
#include "tools/commands/ask.h"
#include "tools/commands/commands.h"

static struct error *change_masters(struct args *args, const struct remote *remote,
                                    const struct rpc_method *method, Puku__MasterReply **reply) {
    Puku__MasterRequest request = PUKU__MASTER_REQUEST__INIT;
    request.master = (char *)args->operands[0];
    return ask_master(remote, method, &request, &args->arena, reply);
}

static void print_outcome(const char *outcome, const Puku__MasterReply *reply) {
    struct buffer list CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < reply->n_masters; i++)
        buffer_format(&list, "%s%s", i ? "," : "", reply->masters[i]);
    print_line("%s; the masters are %.*s", outcome, SLICE_ARGS(buffer_slice(&list)));
    if (reply->n_masters % 2 == 0)
        print_note("%zu masters survive no more failures than %zu; add or remove another",
                   reply->n_masters, reply->n_masters - 1);
}

static struct error *count_voters(const struct remote *remote, struct arena *arena, size_t *count) {
    static const Puku__InspectRequest no_tablets = PUKU__INSPECT_REQUEST__INIT;
    Puku__InspectReply *reply;
    TRY(ask_master(remote, &RPC_INSPECT, &no_tablets, arena, &reply));
    *count = 0;
    for (size_t i = 0; i < reply->n_masters; i++) *count += !reply->masters[i]->learner;
    return NULL;
}

/* AddMaster is repeated until the newcomer votes, so its answer cannot tell whether it is new. */
static struct error *run_add(struct args *args) {
    struct remote remote CLEANUP(remote_close) = {0};
    size_t voters;
    Puku__MasterReply *reply;
    TRY(remote_connect(&remote, args));
    TRY(count_voters(&remote, &args->arena, &voters));
    TRY(change_masters(args, &remote, &RPC_ADD_MASTER, &reply));
    print_outcome(
        arena_format(&args->arena,
                     reply->n_masters == voters ? "%s is a master already" : "added master %s",
                     args->operands[0]),
        reply);
    return NULL;
}

static struct error *run_remove(struct args *args) {
    struct remote remote CLEANUP(remote_close) = {0};
    Puku__MasterReply *reply;
    TRY(remote_connect(&remote, args));
    TRY(change_masters(args, &remote, &RPC_REMOVE_MASTER, &reply));
    print_outcome(arena_format(&args->arena, "removed master %s", args->operands[0]), reply);
    return NULL;
}

#define WHO_FOLLOWS                                                                                \
    "Tablet servers and libpuku follow by themselves. Kudu's clients need the new list."

const struct command cluster_add_master_command = {
    .name = "cluster add-master",
    .operands = {"ADDRESS"},
    .summary = "Add a master, and wait until it has caught up and votes",
    .details = "Start it first, on an empty folder and with the present masters in its "
               "--masters.\n" WHO_FOLLOWS,
    .examples =
        "puku master --dir /data/master --listen db4 --masters db1,db2,db3 --tls certs/db4 &\n"
        "puku cluster add-master db4 --masters db1,db2,db3",
    .flags = FLAGS(CLIENT_FLAGS),
    .run = run_add,
};

const struct command cluster_remove_master_command = {
    .name = "cluster remove-master",
    .operands = {"MASTER"},
    .summary = "Remove a master, live or dead, by its address or its id",
    .details = "One that leads hands over first. It is refused unless most of those left are "
               "up.\n" WHO_FOLLOWS,
    .examples = "puku cluster remove-master db1 --masters db1,db2,db3",
    .flags = FLAGS(CLIENT_FLAGS),
    .run = run_remove,
};
