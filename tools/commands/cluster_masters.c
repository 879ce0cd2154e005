/* cluster_masters.c: puku cluster add-master and remove-master. */
#include "base/buffer.h"
#include "tools/commands/ask.h"
#include "tools/commands/commands.h"

static struct error *change_masters(struct args *args, const struct rpc_method *method,
                                    const char *done) {
    struct remote remote CLEANUP(remote_close) = {0};
    Puku__MasterRequest request = PUKU__MASTER_REQUEST__INIT;
    request.master = (char *)args->operands[0];
    Puku__MasterReply *reply;
    TRY(remote_connect(&remote, args));
    TRY(ask_master(&remote, method, &request, &args->arena, &reply));

    struct buffer list CLEANUP(buffer_release) = {0};
    for (size_t i = 0; i < reply->n_masters; i++)
        buffer_format(&list, "%s%s", i ? "," : "", reply->masters[i]);
    print_line("%s master %s; the masters are %.*s", done, request.master,
               SLICE_ARGS(buffer_slice(&list)));
    if (reply->n_masters % 2 == 0)
        print_note("%zu masters survive no more failures than %zu; add or remove another",
                   reply->n_masters, reply->n_masters - 1);
    return NULL;
}

static struct error *run_add(struct args *args) {
    return change_masters(args, &RPC_ADD_MASTER, "added");
}

static struct error *run_remove(struct args *args) {
    return change_masters(args, &RPC_REMOVE_MASTER, "removed");
}

#define WHO_FOLLOWS                                                                                \
    "Tablet servers and libpuku follow by themselves. Kudu's clients need the new list."

const struct command cluster_add_master_command = {
    .name = "cluster add-master",
    .operands = {"ADDRESS"},
    .summary = "Add a master, and wait until it has caught up and votes",
    .details = "Start it first, on an empty folder and with the present masters in its "
               "--masters.\n" WHO_FOLLOWS,
    .examples = "puku master --dir /data/master --listen db4 --masters db1,db2,db3 &\n"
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
