#include "server/server.h"

#include "rpc/tls.h"
#include "server/cluster.h"
#include "server/copy_limits.h"
#include "server/disks.h"
#include "server/levels.h"
#include "server/members.h"
#include "server/operator.h"
#include "server/transport.h"

enum {
    MEMORY_SHARES = 8, /* Calls and entries get one each. */
    MAX_LOG_BYTES = 1 << 30,
    MAX_SEGMENT_BYTES = 32 << 20,
    MIN_SEGMENTS = 8,
    DISK_PER_LOG = 8,
    MIN_LOG_BYTES = 1 << 20,
    RENEW_CHANNELS_MS = 20000,
    DEFAULT_STOP_MS = 8000, /* Less than the 10 s after which Docker kills. */
};

static void identify(void *arg, struct rpc_call *call) {
    struct server *server = arg;
    struct id cluster = identity_cluster(server->identity);
    Puku__IdentifyReply reply = PUKU__IDENTIFY_REPLY__INIT;
    reply.server_id = pb_id(&server->id);
    reply.role = (Puku__ServerRole)server->identity->role;
    if (!id_is_zero(cluster)) PB_SET(&reply, cluster_id, pb_id(&cluster));
    struct raft_members masters = cluster_masters(server);
    if (masters.count) reply.masters = masters_to_pb(&masters, &call->arena);
    reply.levels = levels_to_pb(server, 0, &call->arena);
    rpc_call_reply(call, &reply);
}

static bool is_any_address(const char *host) {
    return strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0;
}

struct error *server_options_check(const struct server_options *options) {
    if (options->memory_bytes && options->memory_bytes < SERVER_MIN_MEMORY)
        return error_new(ERR_INVALID, "--memory must be at least %zuM", SERVER_MIN_MEMORY / MIB);
    const char *host = options->advertise.host[0] ? options->advertise.host : options->listen.host;
    if (is_any_address(host))
        return error_new(ERR_INVALID,
                         "others cannot dial %s: give this host's name with --advertise", host);
    return NULL;
}

static struct server *server_new(struct env *env, struct identity *identity,
                                 const struct server_options *options) {
    size_t memory = options->memory_bytes ?: SERVER_DEFAULT_MEMORY;
    size_t share = memory / MEMORY_SHARES;
    struct server *server = NEW(
        struct server, .env = env, .identity = identity, .id = identity->server,
        .level = LEVEL_FIRST, .started_wall_us = env_wall_us(env),
        .stop_ms = options->stop_ms ?: DEFAULT_STOP_MS,
        .masters = xmemdup(options->masters, options->master_count * sizeof(struct address)),
        .master_count = options->master_count, .cluster = cluster_view_new(options),
        .calls = {.limit = share}, .entries = {.limit = share}, .state_bytes = memory - 2 * share,
        .pools = xcalloc(env->loop_count, sizeof(struct rpc_pool)));
    const struct security_options *security = &options->security;
    server->gate = (struct gate){security->tls, security->trusted_subnets,
                                 .trusted_count = security->trusted_subnet_count};
    server->auth = security->auth;
    if (server->auth) auth_guard(server->auth, &server->gate);
    server->gate.check_right = access_check_right;
    server->gate.access = server->access = access_new(env);
    server->credentials = (struct credentials){.tls = security->tls, .is_of_server = true};
    for (size_t i = 0; i < env->loop_count; i++)
        server->pools[i] = (struct rpc_pool){env_loop(env, i), SERVER_USER, &server->credentials,
                                             .renew_ms = RENEW_CHANNELS_MS};
    server->copy_limits = copy_limits_new(options->copy_rate, options->copies_at_once, share / 2);
    server->rpc = rpc_server_new(env, &server->calls);
    rpc_server_guard(server->rpc, &server->gate);
    rpc_server_limit(server->rpc, security->max_connections ?: RPC_DEFAULT_CONNECTIONS);
    rpc_server_add(server->rpc, &(struct rpc_handler){&RPC_IDENTIFY, identify}, 1, 0, server);
    server->http = http_server_new(env_loop(env, 0));
    http_server_guard(server->http, &server->gate);
    operator_add_generic_service(server);
    return server;
}

static struct error *take_port(struct server *server, const struct server_options *options) {
    server->address = options->listen;
    TRY(rpc_server_listen(server->rpc, &server->address));
    uint16_t port = options->advertise.port ? options->advertise.port : server->address.port;
    if (options->advertise.host[0]) server->address = options->advertise;
    server->address.port = port;
    return NULL;
}

static struct error *take_http_port(struct server *server, struct address address) {
    if (!address.host[0]) return NULL;
    TRY(error_wrap(http_server_listen(server->http, &address), "--http"));
    server->http_address = is_any_address(address.host) ? server->address : address;
    server->http_address.port = address.port;
    return NULL;
}

static struct error *open_raft(struct server *server, const struct server_options *options) {
    /* What a restart replays should fit in memory, so a small server keeps a small log. */
    const struct disk *disk = disks_log(server->disks);
    size_t for_memory = MIN(options->memory_bytes ?: SERVER_DEFAULT_MEMORY, MAX_LOG_BYTES);
    size_t for_disk = MAX(disk_size(disk) / DISK_PER_LOG, MIN_LOG_BYTES);
    size_t log_bytes = options->log_bytes ?: MIN(for_memory, for_disk);
    char *segments AUTO_FREE = xformat("%s/segments", server->identity->log_dir);
    struct raft_host_options raft = {
        .server = server->id,
        .address = server->address,
        .log_dir = segments,
        .budget = &server->entries,
        .transport = transport_new(server),
        .timing = options->timing,
        .wary_clock = server->identity->role == SERVER_MASTER || server->master_count > 0,
        .segment_bytes = options->segment_bytes ?: MIN(log_bytes / MIN_SEGMENTS, MAX_SEGMENT_BYTES),
        .log_bytes = log_bytes,
        .reserve_bytes = disk_reserve_bytes(disk),
    };
    TRY(error_wrap(raft_host_open(server->env, &raft, &server->raft), "could not recover the log"));
    server->clock = raft_host_clock(server->raft);
    return NULL;
}

struct error *server_open(struct env *env, enum server_role role,
                          const struct server_options *options, struct server **out) {
    struct identity *identity;
    TRY(server_options_check(options));
    TRY(identity_open(env, role, options->levels, options->dirs, options->dir_count,
                      options->log_dir, &identity));
    *out = server_new(env, identity, options);
    TRY(take_port(*out, options));
    TRY(take_http_port(*out, options->http));
    (*out)->disks = disks_open(*out, options);
    TRY(open_raft(*out, options));
    disks_take_ballast((*out)->disks);
    if (options->security.tls) tls_watch(options->security.tls);
    return NULL;
}

struct env *server_loop(const struct server *server, struct id group) {
    return env_loop(server->env, load_u32(group.bytes));
}

struct dispatch {
    struct rpc_call *call;
    rpc_handler_fn *handle;
    void *arg;
};

static void run_dispatched(void *arg) {
    struct dispatch dispatch = *(struct dispatch *)arg; /* It ends with the call. */
    dispatch.handle(dispatch.arg, dispatch.call);
}

void server_dispatch(const struct server *server, struct id group, struct rpc_call *call,
                     rpc_handler_fn *handle, void *arg) {
    struct env *loop = server_loop(server, group);
    if (loop == call->env) {
        handle(arg, call);
        return;
    }
    struct dispatch *dispatch = ARENA_NEW(&call->arena, struct dispatch, 1);
    *dispatch = (struct dispatch){call, handle, arg};
    env_post(loop, run_dispatched, dispatch);
}

struct rpc_channel *server_channel(struct server *server, struct env *loop,
                                   const struct address *address) {
    return rpc_pool_get(&server->pools[loop->loop_index], address);
}

/* The client has it from some server, so one of two wall clocks is wrong. To refuse the call would
 * shut the client out until that is mended, and no tablet's safety rests on this timestamp. */
void server_heed_client_clock(struct server *server, uint64_t timestamp) {
    error_free(hybrid_clock_propagate(server->clock, timestamp));
}
