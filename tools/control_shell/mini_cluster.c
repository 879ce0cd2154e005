/* mini_cluster.c: kudu test mini_cluster, which answers the requests of control_shell.proto on
 * standard input until that ends. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>

#include "rpc/convert.h"
#include "rpc/status.h"
#include "tools/control_shell/commands.h"
#include "tools/control_shell/kudu_flags.h"
#include "tools/control_shell/test_cluster.h"

#define MAX_REQUEST_BYTES MIB

static const struct flag serialization_flag = {"serialization", "pb",
                                               .help = "the form of the messages"};

/* Requests */

static struct error *find_daemon(struct test_cluster *cluster, const Kudu__DaemonId *id,
                                 struct daemon **out) {
    bool is_master = id && id->type == KUDU__DAEMON_ID__TYPE__MASTER;
    if (!id || (!is_master && id->type != KUDU__DAEMON_ID__TYPE__TSERVER))
        return error_new(ERR_INVALID, "the request names neither a master nor a tablet server");
    size_t first = is_master ? 0 : cluster->master_count;
    size_t count = is_master ? cluster->master_count : cluster->daemons.count - first;
    if (id->index >= count)
        return error_new(ERR_NOT_FOUND, "there is no %s %u; the cluster has %zu",
                         is_master ? "master" : "tablet server", id->index, count);
    *out = &cluster->daemons.items[first + id->index];
    return NULL;
}

static Kudu__ShellReply__Daemons *list_daemons(const struct daemon *daemons, size_t count,
                                               Kudu__DaemonId__Type type, struct arena *arena) {
    Kudu__ShellReply__Daemons *list = pb_new(arena, &kudu__shell_reply__daemons__descriptor);
    list->daemons = pb_new_list(arena, &kudu__shell_reply__daemon__descriptor, count);
    list->n_daemons = count;
    for (uint32_t i = 0; i < count; i++) {
        Kudu__DaemonId *id = list->daemons[i]->id = pb_new(arena, &kudu__daemon_id__descriptor);
        PB_SET(id, type, type);
        PB_SET(id, index, i);
        list->daemons[i]->address = address_to_pb(&daemons[i].address, arena);
    }
    return list;
}

static struct error *answer_for_daemon(struct test_cluster *cluster,
                                       const Kudu__ShellRequest *request) {
    const Kudu__ShellRequest__Daemon *about = request->start_daemon
                                                  ?: request->stop_daemon
                                                  ?: request->pause_daemon
                                                  ?: request->resume_daemon
                                                  ?: request->set_flag;
    if (!about) return error_new(ERR_UNSUPPORTED, "this kind of request is not supported");
    struct daemon *daemon = NULL;
    TRY(find_daemon(cluster, about->id, &daemon));
    if (request->start_daemon) return daemon_start(daemon);
    if (request->set_flag) return kudu_flag_set(about->flag ?: "", about->value ?: "");
    if (request->stop_daemon)
        daemon_stop(daemon);
    else
        child_signal(&daemon->child, request->pause_daemon ? SIGSTOP : SIGCONT);
    return NULL;
}

static struct error *answer(struct test_cluster **current, const Kudu__ShellRequest *request,
                            struct arena *arena, Kudu__ShellReply *reply) {
    struct test_cluster *cluster = *current;
    if (request->get_kerberos_variables || request->kdestroy || request->kinit)
        return error_new(ERR_UNSUPPORTED, "Kerberos is not supported by Puku");
    if (request->create_jwt) return error_new(ERR_UNSUPPORTED, "tokens are not supported by Puku");
    if (request->create_cluster)
        return cluster ? error_new(ERR_EXISTS, "a cluster has been created already")
                       : test_cluster_create(request->create_cluster, current);
    if (!cluster) return error_new(ERR_NOT_FOUND, "no cluster has been created");

    size_t masters = cluster->master_count, tservers = cluster->daemons.count - masters;
    if (request->start_cluster) return test_cluster_start(cluster);
    if (request->stop_cluster) {
        test_cluster_stop(cluster);
    } else if (request->destroy_cluster) {
        test_cluster_destroy(cluster);
        *current = NULL;
    } else if (request->get_masters) {
        reply->masters =
            list_daemons(cluster->daemons.items, masters, KUDU__DAEMON_ID__TYPE__MASTER, arena);
    } else if (request->get_tservers) {
        reply->tservers = list_daemons(cluster->daemons.items + masters, tservers,
                                       KUDU__DAEMON_ID__TYPE__TSERVER, arena);
    } else {
        return answer_for_daemon(cluster, request);
    }
    return NULL;
}

/* Messages. ERR_CANCELLED is the harness's going away. */

static struct error *receive(struct arena *arena, struct slice *message) {
    uint32_t size;
    if (fread(&size, sizeof size, 1, stdin) != 1) return error_new(ERR_CANCELLED, "end of input");
    size = ntohl(size);
    if (size > MAX_REQUEST_BYTES)
        return error_new(ERR_INVALID, "a request has %u bytes; the limit is %zu", size,
                         MAX_REQUEST_BYTES);
    uint8_t *bytes = arena_alloc(arena, size);
    if (fread(bytes, 1, size, stdin) != size)
        return error_new(ERR_INVALID, "the input ends inside a request");
    *message = slice_of(bytes, size);
    return NULL;
}

static struct error *send_reply(const Kudu__ShellReply *reply) {
    struct buffer bytes CLEANUP(buffer_release) = {0};
    put_zeros(&bytes, sizeof(uint32_t));
    pb_encode(reply, &bytes);
    store_u32(bytes.data, htonl((uint32_t)(bytes.size - sizeof(uint32_t))));
    if (fwrite(bytes.data, bytes.size, 1, stdout) == 1 && fflush(stdout) == 0) return NULL;
    return error_new(ERR_CANCELLED, "end of output");
}

static struct error *serve_one(struct test_cluster **cluster) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct slice message = {0};
    TRY(receive(&arena, &message));
    void *request;
    TRY(pb_decode(&kudu__shell_request__descriptor, message, &arena, &request));
    Kudu__ShellReply reply = KUDU__SHELL_REPLY__INIT;
    struct error *failure AUTO_FREE = answer(cluster, request, &arena, &reply);
    if (failure) reply.error = status_to_pb(failure, &arena);
    return send_reply(&reply);
}

static struct error *run(struct args *args) {
    int form = -1;
    TRY(args_choice(args, &serialization_flag, &form));
    if (form < 0) return usage_error(args, "JSON is not supported; give --serialization=pb");
    signal(SIGCHLD, SIG_DFL);
    struct test_cluster *cluster = NULL;
    struct error *err = NULL;
    while (!err) err = serve_one(&cluster);
    test_cluster_destroy(cluster);
    return err;
}

const struct command mini_cluster_command = {
    .name = "test mini_cluster",
    .summary = "Run a Puku cluster for Kudu's test harness",
    .flags = FLAGS(&serialization_flag),
    .run = run,
};
