#include "tools/control_shell/test_cluster.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "raft/types.h"
#include "tools/control_shell/kudu_flags.h"

enum { MAX_TSERVERS = 100, START_TIMEOUT_S = 60, POLL_US = 5000 };

/* One server */

/* Whether it runs. A death that nobody asked for may be why a test fails, so it is reported. */
static bool daemon_runs(struct daemon *daemon) {
    struct child *child = &daemon->child;
    if (child_reap(child))
        print_note("%s %s %s", child->role, child->address, child_end(child).text);
    return child->pid != 0;
}

static struct error *launch(struct daemon *daemon) {
    if (daemon_runs(daemon)) return NULL;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return error_from_errno(errno, "could not make a pipe");
    struct error *err = child_start(&daemon->child, ends[1], STDERR_FILENO);
    close(ends[1]);
    if (err)
        close(ends[0]);
    else
        daemon->output = ends[0];
    return err;
}

/* A server prints one line, when it serves its port. */
static struct error *await_ready(struct daemon *daemon) {
    if (daemon->output < 0) return NULL;
    struct pollfd output = {.fd = daemon->output, .events = POLLIN};
    bool in_time = TEMP_FAILURE_RETRY(poll(&output, 1, START_TIMEOUT_S * 1000)) > 0;
    close(daemon->output);
    daemon->output = -1;
    if (output.revents & POLLIN) return NULL;
    struct child *child = &daemon->child;
    child_kill(child);
    return error_new(ERR_IO, "could not start %s %s: it %s; its log is on standard error",
                     child->role, child->address, in_time ? child_end(child).text : "hung");
}

/* They start side by side. */
static struct error *start_daemons(struct daemon *daemons, size_t count) {
    struct error *first = NULL;
    for (size_t i = 0; i < count && !first; i++) first = launch(&daemons[i]);
    for (size_t i = 0; i < count; i++) {
        struct error *err = await_ready(&daemons[i]);
        if (first)
            error_free(err);
        else
            first = err;
    }
    return first;
}

struct error *daemon_start(struct daemon *daemon) {
    return start_daemons(daemon, 1);
}

void daemon_stop(struct daemon *daemon) {
    if (daemon_runs(daemon)) child_kill(&daemon->child);
}

/* Making a cluster */

/* The kernel gives a bound port to no other program that asks for a free one. As long as this
 * socket does not listen, a server can bind the port too, since both allow its reuse. */
static struct error *reserve_port(struct daemon *daemon) {
    struct sockaddr_in bound = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof bound;
    int fd = daemon->reservation = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&bound, size) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &size) != 0)
        return error_from_errno(errno, "could not get a free port on 127.0.0.1");
    daemon->address = (struct address){"127.0.0.1", ntohs(bound.sin_port)};
    return NULL;
}

/* This program is PREFIX/libexec/puku/kudu, as built and as installed. */
static struct error *find_puku(struct arena *arena, const char **out) {
    char *own AUTO_FREE = NULL;
    TRY(own_program(&own));
    *out = arena_format(arena, "%.*s/../../bin/puku", (int)(strrchr(own, '/') - own), own);
    if (access(*out, X_OK) == 0) return NULL;
    return error_from_errno(errno, "could not find the puku command at %s", *out);
}

static struct error *check_request(const Kudu__ShellRequest__Create *request) {
    const char *missing = request->kerberos    ? "Kerberos"
                          : request->hive_mode ? "the Hive Metastore"
                          : request->ranger    ? "Ranger"
                                               : NULL;
    if (missing) return error_new(ERR_UNSUPPORTED, "%s is not supported by Puku", missing);
    if (request->masters < 1 || request->masters > RAFT_MAX_MEMBERS)
        return error_new(ERR_INVALID, "%d masters requested; the range is 1 to %d",
                         request->masters, RAFT_MAX_MEMBERS);
    if (request->tservers < 0 || request->tservers > MAX_TSERVERS)
        return error_new(ERR_INVALID, "%d tablet servers requested; the range is 0 to %d",
                         request->tservers, MAX_TSERVERS);
    return NULL;
}

static struct error *translate_flags(const Kudu__ShellRequest__Create *request,
                                     struct translation *out) {
    /* Kudu's default. Its tests count a client's lookups. */
    TRY(kudu_flag_translate(out, true, "--table_locations_ttl_ms=300000"));
    for (size_t i = 0; i < request->n_master_flags; i++)
        TRY(kudu_flag_translate(out, true, request->master_flags[i]));
    for (size_t i = 0; i < request->n_tserver_flags; i++)
        TRY(kudu_flag_translate(out, false, request->tserver_flags[i]));
    if (out->racks.count && out->racks.count < (size_t)request->tservers)
        return error_new(ERR_INVALID, "the locations have room for %zu of %d tablet servers",
                         out->racks.count, request->tservers);
    return NULL;
}

static struct error *add_daemon(struct test_cluster *cluster, const char *program,
                                const struct translation *flags) {
    struct arena *arena = &cluster->arena;
    bool is_master = cluster->daemons.count < cluster->master_count;
    size_t index = cluster->daemons.count - (is_master ? 0 : cluster->master_count);
    VEC_PUSH(&cluster->daemons, (struct daemon){.output = -1});
    struct daemon *daemon = &VEC_LAST(&cluster->daemons);
    TRY(reserve_port(daemon));

    struct child *child = &daemon->child;
    child->program = program;
    child->role = is_master ? "master" : "tserver";
    child->dir = arena_format(arena, "%s/%s%zu", cluster->scratch.path, child->role, index);
    child->address = arena_format(arena, "%s", address_format(&daemon->address).text);
    VEC_PUSH(&child->flags, "--fsync=off");
    if (is_master) VEC_PUSH(&child->flags, "--balance=off"); /* As Kudu's tests expect. */
    VEC_EACH (flag, is_master ? &flags->master : &flags->tserver) VEC_PUSH(&child->flags, *flag);
    if (!is_master && flags->racks.count)
        VEC_PUSH(&child->flags, arena_format(arena, "--rack=%s", flags->racks.items[index]));
    return NULL;
}

static struct error *plan(struct test_cluster *cluster, const Kudu__ShellRequest__Create *request) {
    struct translation flags CLEANUP(translation_release) = {.arena = &cluster->arena};
    const char *program;
    TRY(check_request(request));
    TRY(translate_flags(request, &flags));
    TRY(find_puku(&cluster->arena, &program));
    cluster->master_count = (size_t)request->masters;
    for (int i = 0; i < request->masters + request->tservers; i++)
        TRY(add_daemon(cluster, program, &flags));

    const struct daemon *first = cluster->daemons.items;
    const char *masters = first->child.address;
    for (size_t i = 1; i < cluster->master_count; i++)
        masters = arena_format(&cluster->arena, "%s,%s", masters, first[i].child.address);
    VEC_EACH (daemon, &cluster->daemons) daemon->child.masters = masters;
    return NULL;
}

struct error *test_cluster_create(const Kudu__ShellRequest__Create *request,
                                  struct test_cluster **out) {
    /* The harness has made the root already, so it is taken over even if the rest is refused. */
    const char *temporary = getenv("TEST_TMPDIR") ?: getenv("TMPDIR") ?: "/tmp";
    char *fallback AUTO_FREE = xformat("%s/puku-test-cluster-%d", temporary, getpid());
    struct scratch scratch;
    TRY(scratch_open(&scratch, request->root && request->root[0] ? request->root : fallback));
    struct test_cluster *cluster = NEW(struct test_cluster, .scratch = scratch);
    struct error *err = plan(cluster, request);
    if (err)
        test_cluster_destroy(cluster);
    else
        *out = cluster;
    return err;
}

/* Its life */

static time_t now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

struct error *test_cluster_start(struct test_cluster *cluster) {
    struct daemon *daemons = cluster->daemons.items;
    size_t count = cluster->daemons.count, masters = cluster->master_count;
    /* A tablet server that found no master would pause before it tried again. */
    TRY(start_daemons(daemons, masters));
    TRY(start_daemons(daemons + masters, count - masters));

    time_t give_up_s = now_s() + START_TIMEOUT_S;
    for (size_t live; (live = count_live_servers(daemons->child.masters, NULL, NULL)) < count;) {
        VEC_EACH (daemon, &cluster->daemons)
            if (!daemon_runs(daemon))
                return error_new(ERR_IO, "%s %s has stopped; its log is on standard error",
                                 daemon->child.role, daemon->child.address);
        if (now_s() > give_up_s)
            return error_new(ERR_TIMEOUT, "only %zu of %zu servers are live after %d seconds", live,
                             count, START_TIMEOUT_S);
        usleep(POLL_US);
    }
    return NULL;
}

void test_cluster_stop(struct test_cluster *cluster) {
    /* All stand still first, so that none reacts to the end of another. */
    VEC_EACH (daemon, &cluster->daemons) child_signal(&daemon->child, SIGSTOP);
    VEC_EACH (daemon, &cluster->daemons) daemon_stop(daemon);
}

void test_cluster_destroy(struct test_cluster *cluster) {
    if (!cluster) return;
    test_cluster_stop(cluster);
    VEC_EACH (daemon, &cluster->daemons) {
        if (daemon->reservation >= 0) close(daemon->reservation);
        VEC_RELEASE(&daemon->child.flags);
    }
    VEC_RELEASE(&cluster->daemons);
    scratch_close(&cluster->scratch);
    arena_release(&cluster->arena);
    free(cluster);
}
