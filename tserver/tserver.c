/* Starting and stopping. */
#include "tserver/tserver.h"

#include "server/stop.h"
#include "tserver/activity.h"
#include "tserver/admin.h"
#include "tserver/catchup.h"
#include "tserver/changes.h"
#include "tserver/cold/lake_rowset.h"
#include "tserver/cold/move.h"
#include "tserver/disks.h"
#include "tserver/heartbeat.h"
#include "tserver/lake.h"
#include "tserver/meters.h"
#include "tserver/metrics.h"
#include "tserver/operator.h"
#include "tserver/pages/pages.h"
#include "tserver/periods.h"
#include "tserver/scan.h"
#include "tserver/scrub.h"
#include "tserver/transactions.h"
#include "tserver/write.h"

enum {
    DEFAULT_FLUSH_BYTES = 64 << 20,
    DEFAULT_FLUSH_AGE_MS = 120000,
    DEFAULT_SCANNER_IDLE_MS = 60000,
    DEFAULT_MAX_SCANNERS = 20000,
    CACHE_SHARE = 3,    /* The block cache has a third of the state's memory: a quarter of all. */
    TASK_SHARE = 4,     /* Of the rest, for the loops' compactions together. */
    WITHHELD_SHARE = 3, /* The most of the rest that can be withheld. */
};

static void ping(void *arg UNUSED, struct rpc_call *call) {
    rpc_call_reply(call, NULL);
}

static void add_services(struct tserver *tserver) {
    static const struct rpc_handler handlers[] = {
        {&RPC_TSERVER_PING, ping},
        {&RPC_WRITE, write_handle},
    };
    rpc_server_add(tserver->server->rpc, handlers, COUNT_OF(handlers), 0, tserver);
    scan_add_service(tserver);
    changes_add_service(tserver);
    admin_add_service(tserver);
    operator_add_services(tserver);
    lake_add_service(tserver);
    move_add_service(tserver);
    transactions_add_service(tserver);
    activity_add_service(tserver);
    tserver_metrics_add(tserver);
    tserver_pages_add(tserver);
    copy_serve(tserver->server, catchup_pin_image, tserver);
}

static struct tserver *tserver_new(struct server *server, const struct tserver_options *options) {
    size_t cache_bytes = server->state_bytes / CACHE_SHARE;
    struct tserver *tserver = NEW(
        struct tserver, .server = server, .memory = {.limit = server->state_bytes - cache_bytes},
        .flush_bytes = options->flush_bytes ?: DEFAULT_FLUSH_BYTES,
        .flush_age_ms = options->flush_age_ms ?: DEFAULT_FLUSH_AGE_MS,
        .scanner_idle_ms = options->scanner_idle_ms ?: DEFAULT_SCANNER_IDLE_MS,
        .scanners = {.limit = options->max_scanners ?: DEFAULT_MAX_SCANNERS},
        .heartbeats = heartbeats_new(server, options->rack),
        .shards = xcalloc(server->env->loop_count, sizeof(struct shard)),
        .replica_counts = xcalloc(server->identity->dir_count, sizeof(atomic_size_t)));
    tserver->max_write_bytes = tserver->memory.limit / 2;
    tserver->lake_access =
        lake_access_new(server->env, &(struct lake_access_options){&tserver->memory, cache_bytes});
    tserver->store = store_new(
        server->env, &(struct store_options){
                         .memory = &tserver->memory,
                         .block_cache_bytes = cache_bytes,
                         .lends_memory = true,
                         .rowset_bytes = options->rowset_bytes,
                         .task_bytes = tserver->memory.limit / TASK_SHARE / server->env->loop_count,
                         .cold = lake_access_opener(tserver->lake_access),
                     });
    lake_access_use_cache(tserver->lake_access, store_cache(tserver->store));
    for (size_t i = 0; i < server->env->loop_count; i++)
        tserver->shards[i] = (struct shard){.tserver = tserver,
                                            .env = env_loop(server->env, i),
                                            .meters = xcalloc(1, sizeof(struct shard_meters))};
    tserver->started_ms = env_now_ms(server->env);
    tserver->periods = periods_start(tserver);
    return tserver;
}

static void open_shard(void *arg) {
    struct shard *shard = arg;
    MAP_EACH (entry, &shard->replicas) replica_advance(entry->value);
}

/* No loop knows of the shards yet, so this thread may fill them. */
static void add_replicas(struct tserver *tserver, const folder_list *folders) {
    disks_add_replicas(tserver, folders);
    for (size_t i = 0; i < tserver->server->env->loop_count; i++)
        env_post(tserver->shards[i].env, open_shard, &tserver->shards[i]);
}

struct error *tserver_start(struct env *env, const struct tserver_options *options,
                            struct tserver **out) {
    struct server *server;
    folder_list folders = {0};
    TRY(server_open(env, SERVER_TSERVER, &options->server, &server));
    folders_recover(server, &folders);
    *out = tserver_new(server, options);
    add_services(*out);
    add_replicas(*out, &folders);
    disks_observe(server->disks, disks_changed, *out);
    (*out)->scrub = scrub_start(*out, options);
    rpc_server_serve(server->rpc);
    http_server_serve(server->http);
    heartbeats_start((*out)->heartbeats);
    VEC_RELEASE(&folders);
    return NULL;
}

/* A scanner that its client has forgotten would otherwise cost every stop its whole time. */
static bool has_scans(void *arg, struct env *loop) {
    struct tserver *tserver = arg;
    return scan_is_being_read(&tserver->shards[loop->loop_index], tserver->server->stop_ms / 2);
}

void tserver_stop(struct tserver *tserver, task_fn *done, void *arg) {
    lake_stop(tserver);
    server_stop(tserver->server, has_scans, tserver, done, arg);
    changes_stop(tserver);
}

size_t tserver_withhold(struct tserver *tserver, size_t bytes) {
    size_t from_cache = store_withhold_cache(tserver->store, bytes);
    size_t from_rows = MIN(bytes - from_cache, tserver->memory.limit / WITHHELD_SHARE);
    budget_charge(&tserver->memory, from_rows);
    budget_refund(&tserver->memory, atomic_exchange(&tserver->withheld_bytes, from_rows));
    return from_cache + from_rows;
}

const struct tserver_counts *tserver_counts(const struct tserver *tserver) {
    return &tserver->counts;
}

const struct server *tserver_server(const struct tserver *tserver) {
    return tserver->server;
}
