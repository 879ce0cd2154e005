#include "master/master.h"

#include "master/lake/catalog_rest.h"
#include "master/metrics.h"
#include "master/ops/request.h"
#include "master/pages/pages.h"
#include "master/scrub.h"
#include "server/disks.h"
#include "server/stop.h"

enum {
    DEFAULT_REPLICAS = 3,
    DEFAULT_CHECKPOINT_ENTRIES = 256,
    DEFAULT_LOCATIONS_TTL_MS = 2000, /* As long as followers trust a silent leader. */
    DEFAULT_TRANSACTION_TIMEOUT_MS = 30000,
    SETTLING_MS = 3000,
};

struct rpc_channel *master_channel(struct master *master, const struct address *address) {
    return server_channel(master->server, master->env, address);
}

const struct address *master_address_of(const struct master *master, struct id tserver) {
    const struct tserver_entry *heard = roster_find(&master->roster, tserver);
    if (heard) return &heard->address;
    const struct server_record *record =
        map_get(&master->group.catalog.servers, id_slice(&tserver));
    CHECK(record);
    return &record->address;
}

bool master_is_settling(const struct master *master) {
    return env_now_ms(master->env) - master->formed_ms < SETTLING_MS;
}

const struct server *master_server(const struct master *master) {
    return master->server;
}

void master_stop(struct master *master, task_fn *done, void *arg) {
    server_stop(master->server, NULL, NULL, done, arg);
}

static void on_transacted(void *arg) {
    coordinator_follow(arg);
}

static void on_group_changed(void *arg) {
    warden_review(arg);
    levelling_follow(arg);
    reconciler_wake(arg);
    balancer_wake(arg);
    lakes_wake(arg);
    coordinator_follow(arg);
    census_follow_role(arg);
}

static void run(void *arg) {
    struct master *master = arg;
    levelling_follow(master);
    if (catalog_group_is_formed(&master->group)) catalog_group_open(&master->group);
    census_start(master);
    catalog_scrub_start(&master->group, master->scrub_interval_ms);
}

struct error *master_start(struct env *env, const struct master_options *options,
                           struct master **out) {
    if (options->server.master_count > RAFT_MAX_MEMBERS)
        return error_new(ERR_INVALID, "%zu masters are listed; a cluster has at most %d",
                         options->server.master_count, RAFT_MAX_MEMBERS);
    if (options->max_columns > SCHEMA_MAX_COLUMNS)
        return error_new(ERR_INVALID, "the limit on a table's columns is %zu; it can be at most %d",
                         options->max_columns, SCHEMA_MAX_COLUMNS);
    uint64_t timeout_ms = options->transaction_timeout_ms ?: DEFAULT_TRANSACTION_TIMEOUT_MS;
    if (timeout_ms < TRANSACTION_MIN_TIMEOUT_MS || timeout_ms > TRANSACTION_MAX_TIMEOUT_MS)
        return error_new(ERR_INVALID, "the timeout of transactions must be from %d ms to a day",
                         TRANSACTION_MIN_TIMEOUT_MS);
    struct server *server;
    TRY(server_open(env, SERVER_MASTER, &options->server, &server));
    struct master *master = NEW(struct master, .env = server_loop(server, CATALOG_GROUP_ID),
                                .server = server, .formed_ms = env_now_ms(env));
    master->max_columns = options->max_columns ? options->max_columns : SCHEMA_MAX_COLUMNS;
    master->default_replicas =
        options->default_replicas ? options->default_replicas : DEFAULT_REPLICAS;
    master->lookups.least_ttl_ms =
        (uint32_t)MIN(options->locations_ttl_ms ?: DEFAULT_LOCATIONS_TTL_MS, INT32_MAX);
    master->withholds_txn_manager = options->withheld_features & MASTER_WITHHOLDS_TXN_MANAGER;
    master->scrub_interval_ms = options->scrub_interval_ms;
    master->health = health_with(options);
    master->balancer = balancer_with(options);
    master->lakes = lakes_with(options);
    master->coordinator.default_timeout_ms = (uint32_t)timeout_ms;
    master->group = (struct catalog_group){
        .server = server,
        .checkpoint_entries =
            options->checkpoint_entries ? options->checkpoint_entries : DEFAULT_CHECKPOINT_ENTRIES,
        .changed = on_group_changed,
        .transacted = on_transacted,
        .arg = master,
    };
    operations_add(master, server->rpc, options->withheld_features);
    TRY(catalog_group_load(&master->group));
    env_post(master->env, run, master);
    disks_observe(server->disks, NULL, NULL);
    master_pages_add(master);
    catalog_rest_add(server->http, master);
    master_metrics_add(master);
    rpc_server_serve(server->rpc);
    http_server_serve(server->http);
    *out = master;
    return NULL;
}
