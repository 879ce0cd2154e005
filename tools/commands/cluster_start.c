/* cluster_start.c: puku cluster start, which runs a whole cluster as its own child processes.
 *
 *     DIR/ports                      the four ports, the master's first; DIR is locked while in use
 *     DIR/master, DIR/tserver1 ...   the servers' data
 *     DIR/master.log ...             what they print
 *     DIR/lake                       exported tables, unless --lake has named another place
 *     DIR/lake-uri                   the last such place
 *     DIR/certs, DIR/admin.jwt       of a secure cluster, which the second marks; renewed at each
 * start
 *
 * The kernel kills the children when this process ends, however it ends. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/files.h"
#include "base/uv/env_uv.h"
#include "server/auth/token_key.h"
#include "tools/commands/certs.h"
#include "tools/commands/commands.h"
#include "tools/commands/security.h"
#include "tools/local/child.h"

enum {
    SERVERS = 4,
    /* Chosen ports lie below those that the kernel gives to outgoing connections. */
    LOWEST_CHOSEN_PORT = 10000,
    CHOSEN_PORTS = 9000,
    POLL_MS = 20,
    HURRY_MS = 500, /* With all of them stopping, nobody is left to hand over to. */
    STOP_GRACE_MS = 10000,
};

static const struct file_format ports_format = {"PUKUPORT", 1};
static const struct file_format lake_format = {"PUKULURI", 1};

static const struct flag dir_flag = {"dir", "DIR",
                                     .help = "where data and logs go (default: puku-data)"};
static const struct flag port_flag = {
    "port", "N", .help = "a new cluster's master port; 0 picks a free one (default: 7051)"};
static const struct flag http_flag = {
    "http", "H:P", .help = "where the pages and the Iceberg catalog are (default: 127.0.0.1:8051)"};
static const struct flag lake_flag = {
    "lake", "URI", .help = "where tables are exported (default: as before, or lake in --dir)"};
static const struct flag secure_flag = {
    "secure", .help = "use TLS, tokens and grants, now and at later starts in this folder"};

struct cluster {
    struct args *args;
    const char *dir, *lake;
    const char *tls, *ca, *token_file; /* NULL unless it is secure. */
    struct address http;
    uint16_t ports[SERVERS];
    struct child children[SERVERS];
    size_t running;
    sigset_t signals;
    bool stopping;
};

/* Ports */

static struct error *try_port(uint16_t port) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    bool bound = fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                 bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
    struct error *err =
        bound ? NULL : error_from_errno(errno, "cannot listen on 127.0.0.1:%u", port);
    if (fd >= 0) close(fd);
    return err;
}

/* The tablet servers take the first free ports after the master's. */
static struct error *choose_ports(uint32_t port, uint16_t *ports) {
    if (port) {
        TRY(error_wrap(try_port((uint16_t)port), "choose another --port, or --port 0 for any"));
    } else {
        if (getrandom(&port, sizeof port, 0) < 0) return error_from_errno(errno, "no random port");
        port = LOWEST_CHOSEN_PORT + port % CHOSEN_PORTS;
    }
    for (size_t found = 0; found < SERVERS; port++) {
        if (port > UINT16_MAX) return error_new(ERR_INVALID, "too few free ports follow --port");
        struct error *busy = try_port((uint16_t)port);
        if (!busy) ports[found++] = (uint16_t)port;
        error_free(busy);
    }
    return NULL;
}

/* The first free one that lies as far from the master's port as the two defaults do, so that a
 * cluster keeps its URL and clusters side by side get one each. */
static struct error *choose_http_port(struct cluster *cluster) {
    enum { DISTANCE = DEFAULT_HTTP_PORT - DEFAULT_MASTER_PORT, TRIES = 100 };
    if (cluster->http.port) return NULL;
    uint32_t first = cluster->ports[0] + DISTANCE;
    if (first + TRIES > UINT16_MAX) first -= 2 * DISTANCE;
    for (uint32_t port = first; port < first + TRIES && !cluster->http.port; port++) {
        struct error *busy = try_port((uint16_t)port);
        if (!busy) cluster->http.port = (uint16_t)port;
        error_free(busy);
    }
    return cluster->http.port ? NULL : error_new(ERR_BUSY, "no port is free for HTTP; give --http");
}

static struct error *reuse_ports(struct cluster *cluster, struct slice saved, uint64_t wanted) {
    if (saved.size != sizeof cluster->ports) return error_new(ERR_CORRUPT, "its ports are damaged");
    memcpy(cluster->ports, saved.data, saved.size);
    if (args_text(cluster->args, &port_flag) && wanted && wanted != cluster->ports[0])
        return error_new(ERR_INVALID,
                         "its master has port %u; leave out --port, or use another --dir",
                         cluster->ports[0]);
    for (size_t i = 0; i < SERVERS; i++)
        TRY(error_wrap(try_port(cluster->ports[i]), "it needs the ports that it had before"));
    return NULL;
}

static struct error *claim_folder(struct cluster *cluster, struct env *env, uint64_t port) {
    TRY(files_make_dirs(env, cluster->dir));
    struct error *err = env_lock_dir(env, cluster->dir);
    if (error_is(err, ERR_BUSY)) {
        error_free(err);
        return error_new(ERR_BUSY, "it is running already");
    }
    TRY(err);
    char *path AUTO_FREE = xformat("%s/ports", cluster->dir);
    struct buffer saved CLEANUP(buffer_release) = {0};
    err = files_read_sealed(env, path, &ports_format, &saved);
    if (!error_is(err, ERR_NOT_FOUND))
        return err ? err : reuse_ports(cluster, buffer_slice(&saved), port);
    error_free(err);
    TRY(choose_ports((uint32_t)port, cluster->ports));
    return files_write_sealed(env, path, &ports_format,
                              slice_of(cluster->ports, sizeof cluster->ports));
}

/* Security */

static struct error *secure(struct cluster *cluster, struct env *env) {
    struct arena *arena = &cluster->args->arena;
    char *dir AUTO_FREE = realpath(cluster->dir, NULL);
    if (!dir) return error_from_errno(errno, "could not find %s", cluster->dir);
    const char *certs = arena_format(arena, "%s/certs", dir), *hosts = "localhost,127.0.0.1";
    const char *token_file = arena_format(arena, "%s/admin.jwt", dir);
    if (!args_text(cluster->args, &secure_flag) && access(token_file, F_OK) != 0) return NULL;
    cluster->tls = arena_format(arena, "%s/localhost", certs);
    cluster->ca = arena_format(arena, "%s/ca.crt", certs);
    cluster->token_file = token_file;
    struct buffer jwt CLEANUP(buffer_release) = {0};
    TRY(certs_make(env, certs, (struct words){&hosts, 1}, CERTS_DEFAULT_DAYS, true));
    TRY(token_key_issue(env, certs, "admin", true, UINT64_C(86400) * CERTS_DEFAULT_DAYS, &jwt));
    return files_replace(env, token_file, FILE_SECRET, buffer_slice(&jwt));
}

static struct error *check_exposure(const struct cluster *cluster) {
    bool is_insecure = args_text(cluster->args, &insecure_flag);
    if (cluster->tls && is_insecure)
        return usage_error(cluster->args, "this cluster is secure, so leave out --insecure");
    if (cluster->tls || is_insecure || !is_beyond_loopback(&cluster->http)) return NULL;
    return usage_error(cluster->args,
                       "--http %s is not a loopback address: add --secure, or "
                       "--insecure to let in whoever reaches it",
                       cluster->http.host);
}

/* As one word of a shell's. */
static const char *quoted(struct arena *arena, const char *text) {
    struct buffer word CLEANUP(buffer_release) = {0};
    for (; *text; text++) buffer_format(&word, *text == '\'' ? "'\\%c'" : "%c", *text);
    return arena_format(arena, "'%.*s'", SLICE_ARGS(buffer_slice(&word)));
}

static void print_settings(struct cluster *cluster) {
    struct arena *arena = &cluster->args->arena;
    const char *master = cluster->children[0].address;
    if (cluster->tls)
        print_note("in another shell: export PUKU_MASTERS=%s PUKU_CA=%s PUKU_TOKEN_FILE=%s", master,
                   quoted(arena, cluster->ca), quoted(arena, cluster->token_file));
    else if (cluster->ports[0] != DEFAULT_MASTER_PORT)
        print_note("in another shell: export PUKU_MASTERS=%s", master);
}

/* Children */

static const char *log_of(struct cluster *cluster, const struct child *child) {
    return arena_format(&cluster->args->arena, "%s.log", child->dir);
}

static struct error *start_child(struct cluster *cluster, const char *program, size_t index) {
    struct arena *arena = &cluster->args->arena;
    struct child *child = &cluster->children[index];
    child->program = program;
    child->role = index ? "tserver" : "master";
    child->address = arena_format(arena, "127.0.0.1:%u", cluster->ports[index]);
    child->masters = cluster->children[0].address;
    child->dir = arena_format(arena, "%s/%s%.0zu", cluster->dir, child->role, index);

    const char *fsync = args_text(cluster->args, &fsync_flag);
    const char *memory = index ? args_text(cluster->args, &memory_flag) : NULL;
    VEC_PUSH(&child->flags, arena_format(arena, "--fsync=%s", fsync ? fsync : "on"));
    const char *grace = index ? NULL : args_text(cluster->args, &grace_flag);
    if (grace) VEC_PUSH(&child->flags, arena_format(arena, "--grace=%s", grace));
    if (memory) VEC_PUSH(&child->flags, arena_format(arena, "--memory=%s", memory));
    if (cluster->tls) VEC_PUSH(&child->flags, arena_format(arena, "--tls=%s", cluster->tls));
    if (args_text(cluster->args, &insecure_flag)) VEC_PUSH(&child->flags, "--insecure");

    if (index == 0) {
        VEC_PUSH(&child->flags, arena_format(arena, "--lake=%s", cluster->lake));
        VEC_PUSH(&child->flags,
                 arena_format(arena, "--http=%s", address_format(&cluster->http).text));
    } else {
        VEC_PUSH(&child->flags, "--http=127.0.0.1:0"); /* The master's pages link to it. */
    }

    const char *path = log_of(cluster, child);
    int log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (log < 0) return error_from_errno(errno, "could not open %s", path);
    struct error *err = child_start(child, log, log);
    close(log);
    TRY(err);
    cluster->running++;
    print_line("%-7s  %s  pid %d  log %s", child->role, child->address, child->pid, path);
    return NULL;
}

static void reap_children(struct cluster *cluster) {
    for (struct child *child = cluster->children; child < cluster->children + SERVERS; child++) {
        pid_t pid = child->pid;
        if (!child_reap(child)) continue;
        if (!cluster->stopping || child->status != 0)
            print_note("%s %s (pid %d) %s; see %s", child->role, child->address, pid,
                       child_end(child).text, log_of(cluster, child));
        cluster->running--;
    }
}

/* Waits for a death or a request to stop: briefly, or for as long as it takes. */
static void await_event(struct cluster *cluster, bool briefly) {
    struct timespec moment = {.tv_nsec = POLL_MS * 1000000L};
    int number = sigtimedwait(&cluster->signals, NULL, briefly ? &moment : NULL);
    cluster->stopping |= number > 0 && number != SIGCHLD;
    reap_children(cluster);
}

static void signal_children(const struct cluster *cluster, int number) {
    for (size_t i = 0; i < SERVERS; i++) child_signal(&cluster->children[i], number);
}

static void stop_children(struct cluster *cluster) {
    cluster->stopping = true;
    signal_children(cluster, SIGTERM);
    signal_children(cluster, SIGCONT);
    for (int waited_ms = 0; cluster->running; waited_ms += POLL_MS) {
        if (waited_ms == HURRY_MS) signal_children(cluster, SIGTERM);
        if (waited_ms == STOP_GRACE_MS) signal_children(cluster, SIGKILL);
        await_event(cluster, true);
    }
    for (size_t i = 0; i < SERVERS; i++) VEC_RELEASE(&cluster->children[i].flags);
}

/* The cluster's life */

static struct error *read_lake(struct cluster *cluster) {
    struct args *args = cluster->args;
    const char *http = args_text(args, &http_flag), *lake = args_text(args, &lake_flag);
    TRY(flag_error(args, &http_flag, http_address_parse(http ?: "127.0.0.1:0", &cluster->http)));
    if (!lake) return NULL;
    return flag_error(args, &lake_flag, lake_location_parse(lake, &args->arena, &cluster->lake));
}

static struct error *remember_lake(struct cluster *cluster, struct env *env) {
    char *path AUTO_FREE = xformat("%s/lake-uri", cluster->dir);
    if (cluster->lake)
        return files_write_sealed(env, path, &lake_format, slice_of_text(cluster->lake));
    struct buffer saved CLEANUP(buffer_release) = {0};
    struct error *err = files_read_sealed(env, path, &lake_format, &saved);
    if (!err) cluster->lake = arena_text(&cluster->args->arena, buffer_slice(&saved));
    if (!error_is(err, ERR_NOT_FOUND)) return error_wrap(err, "give --lake again");
    error_free(err);
    return NULL;
}

static struct error *choose_lake(struct cluster *cluster) {
    if (cluster->lake) return NULL;
    struct arena *arena = &cluster->args->arena;
    char *dir AUTO_FREE = realpath(cluster->dir, NULL);
    if (!dir) return error_from_errno(errno, "could not find %s", cluster->dir);
    return error_wrap(
        lake_location_parse(arena_format(arena, "%s/lake", dir), arena, &cluster->lake),
        "give --lake, as the lake cannot be in --dir");
}

static struct error *supervise(struct cluster *cluster) {
    char *program AUTO_FREE = NULL;
    TRY(check_exposure(cluster));
    TRY(choose_lake(cluster));
    TRY(choose_http_port(cluster));
    TRY(own_program(&program));
    for (size_t i = 0; i < SERVERS; i++) TRY(start_child(cluster, program, i));
    print_line("%-7s  %s", "lake", cluster->lake);
    print_line("%-7s  %s://%s", "catalog", cluster->tls ? "https" : "http",
               address_format(&cluster->http).text);
    print_line("%-7s  %s://%s/", "pages", cluster->tls ? "https" : "http",
               address_format(&cluster->http).text);

    const char *master = cluster->children[0].address;
    do {
        await_event(cluster, true);
        if (cluster->stopping) return NULL;
        if (cluster->running < SERVERS) return error_new(ERR_IO, "the cluster could not start");
    } while (count_live_servers(master, cluster->ca, cluster->token_file) < SERVERS);
    print_line("cluster ready: masters %s", master);
    print_settings(cluster);

    while (!cluster->stopping && cluster->running) {
        size_t before = cluster->running;
        await_event(cluster, false);
        if (cluster->running < before && !cluster->stopping)
            print_note("to bring it back, press Ctrl-C and run this command again; the data stays");
    }
    return cluster->stopping ? NULL : error_new(ERR_IO, "every server has stopped");
}

static struct error *run(struct args *args) {
    const char *dir = args_text(args, &dir_flag);
    struct cluster cluster = {.args = args, .dir = dir ? dir : "puku-data"};
    uint64_t port = DEFAULT_MASTER_PORT;
    if (!cluster.dir[0]) return usage_error(args, "--dir is empty");
    TRY(args_number(args, &port_flag, UINT16_MAX, &port));
    TRY(resource_flags_check(args));
    TRY(read_lake(&cluster));
    TRY(args_duration(args, &grace_flag, &(uint64_t){0}));

    static const int watched[] = {SIGINT, SIGTERM, SIGHUP, SIGCHLD};
    sigemptyset(&cluster.signals);
    for (size_t i = 0; i < COUNT_OF(watched); i++) sigaddset(&cluster.signals, watched[i]);
    struct sigaction hangup; /* Under nohup, the cluster outlasts its terminal. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
        sigdelset(&cluster.signals, SIGHUP);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &cluster.signals, NULL);

    struct env *env;
    TRY(env_uv_start(&(struct env_uv_options){.loops = 1}, &env));
    struct error *err =
        error_wrap(claim_folder(&cluster, env, port) ?: remember_lake(&cluster, env) ?: secure(&cluster, env),
                   "could not start the cluster in %s", cluster.dir);
    if (!err) err = supervise(&cluster);
    stop_children(&cluster);
    env_uv_stop(env);
    return err;
}

const struct command cluster_start_command = {
    .name = "cluster start",
    .summary = "Run a master and three tablet servers on this machine",
    .details =
        "They listen on 127.0.0.1 only. Ctrl-C stops them. Starting again in the same folder\n"
        "brings back the same tables on the same ports, with the same lake.",
    .examples =
        "puku cluster start\npuku cluster start --dir /tmp/trial --port 0 --fsync off --memory 1G",
    .flags = FLAGS(&dir_flag, &port_flag, &http_flag, &lake_flag, &fsync_flag, &memory_flag,
                   &grace_flag, &secure_flag, &insecure_flag),
    .run = run,
};
