#include "client/core/admin.h"

#include "client/core/errand.h"

static void errand_for_table(struct errand *errand, const struct client_table *table,
                             const char *verb, done_fn *done, void *arg) {
    *errand = (struct errand){.client = table->client, .done = done, .arg = arg};
    errand->context =
        arena_format(&errand->arena, "could not %s table \"%s\"", verb, table->definition.name);
}

/* Locations */

struct locate {
    struct errand errand;
    struct arena *arena;
    Kudu__GetTableLocationsRequest *request;
    struct locations *out;
};

static struct error *read_locations(void *arg, const struct rpc_reply *reply) {
    struct locate *locate = arg;
    return locations_read(reply->message, locate->arena, locate->out);
}

static void locate_start(struct locate *locate, done_fn *next) {
    errand_ask(&locate->errand, &RPC_GET_TABLE_LOCATIONS, locate->request, read_locations, next);
}

void client_table_locations(struct client_table *table, struct arena *arena, struct locations *out,
                            done_fn *done, void *arg) {
    struct locate *locate = NEW(struct locate, .arena = arena, .out = out);
    errand_for_table(&locate->errand, table, "locate the tablets of", done, arg);
    locate->request = locations_request(table->id, &locate->errand.arena);
    locate_start(locate, errand_finish);
}

/* Statistics */

struct measure {
    struct errand errand;
    struct client_statistics *out;
};

static struct error *read_statistics(void *arg, const struct rpc_reply *reply) {
    const Kudu__GetTableStatisticsReply *message = reply->message;
    *((struct measure *)arg)->out = (struct client_statistics){
        .rows = message->has_rows ? message->rows : -1,
        .bytes = message->has_bytes ? message->bytes : -1,
    };
    return NULL;
}

void client_table_statistics(struct client_table *table, struct client_statistics *out,
                             done_fn *done, void *arg) {
    struct measure *measure = NEW(struct measure, .out = out);
    struct errand *errand = &measure->errand;
    errand_for_table(errand, table, "get the statistics of", done, arg);
    errand_ask(errand, &RPC_GET_TABLE_STATISTICS,
               table_request(slice_of_text(table->id), &errand->arena), read_statistics,
               errand_finish);
}

struct version_query {
    struct errand errand;
    int64_t *out;
};

static struct error *read_version(void *arg, const struct rpc_reply *reply) {
    const Kudu__IsAlterTableDoneReply *message = reply->message;
    *((struct version_query *)arg)->out = message->done ? (int64_t)message->version : -1;
    return NULL;
}

void client_table_version(struct client_table *table, int64_t *out, done_fn *done, void *arg) {
    struct version_query *query = NEW(struct version_query, .out = out);
    struct errand *errand = &query->errand;
    errand_for_table(errand, table, "get the version of", done, arg);
    errand_ask(errand, &RPC_IS_ALTER_TABLE_DONE,
               table_request(slice_of_text(table->id), &errand->arena), read_version,
               errand_finish);
}

/* Flushing and compacting */

enum { FIRST_PAUSE_MS = 20, LONGEST_PAUSE_MS = 1000 };

struct replica_task {
    const struct id *tablet;
    const struct address *server;
};

struct maintain {
    struct locate locate;
    const struct rpc_method *method;
    struct locations locations;
    VEC(struct replica_task) tasks;
    struct timer pause;
    uint64_t paused_ms; /* In all. */
};

static void maintain_replicas(void *arg, struct error *err);

static void prepare_task(void *arg, size_t index, struct arena *arena, struct call *call) {
    struct maintain *maintain = arg;
    struct replica_task task = maintain->tasks.items[index];
    Puku__TabletRequest *request = pb_new(arena, &puku__tablet_request__descriptor);
    request->tablet_id = pb_id(task.tablet);
    *call = (struct call){
        .server = *task.server, .method = maintain->method, .request = request, .patient = true};
}

static void maintain_finish(void *arg, struct error *err) {
    struct maintain *maintain = arg;
    VEC_RELEASE(&maintain->tasks);
    errand_finish(maintain, err);
}

static void locate_again(void *arg) {
    locate_start(arg, maintain_replicas);
}

/* A replica that is not where the master said has yet to be made, or has moved away meanwhile. */
static void on_maintained(void *arg, struct error *err) {
    struct maintain *maintain = arg;
    struct client *client = maintain->locate.errand.client;
    bool absent = error_is(err, ERR_NOT_FOUND) || error_is(err, ERR_CANCELLED);
    if (absent && maintain->paused_ms < client->timeout_ms) {
        error_free(err);
        uint64_t pause_ms = MIN(FIRST_PAUSE_MS + maintain->paused_ms, LONGEST_PAUSE_MS);
        maintain->paused_ms += pause_ms;
        env_timer_start(client->env, &maintain->pause, pause_ms, locate_again, maintain);
    } else {
        maintain_finish(maintain, err);
    }
}

static void maintain_replicas(void *arg, struct error *err) {
    struct maintain *maintain = arg;
    if (err) {
        maintain_finish(maintain, err);
        return;
    }
    maintain->tasks.count = 0;
    for (size_t i = 0; i < maintain->locations.count; i++) {
        const struct tablet_location *tablet = &maintain->locations.tablets[i];
        for (size_t j = 0; j < tablet->replica_count; j++)
            VEC_PUSH(&maintain->tasks, (struct replica_task){&tablet->id, &tablet->replicas[j]});
    }
    call_each(maintain->locate.errand.client, maintain->tasks.count, prepare_task, on_maintained,
              maintain);
}

static void maintain_table(struct client_table *table, const struct rpc_method *method,
                           const char *verb, done_fn *done, void *arg) {
    struct maintain *maintain = NEW(struct maintain, .method = method);
    struct locate *locate = &maintain->locate;
    errand_for_table(&locate->errand, table, verb, done, arg);
    locate->arena = &locate->errand.arena;
    locate->out = &maintain->locations;
    locate->request = locations_request(table->id, locate->arena);
    PB_SET(locate->request, voters_only, true); /* A learner may not exist yet. */
    locate_start(&maintain->locate, maintain_replicas);
}

void client_table_flush(struct client_table *table, done_fn *done, void *arg) {
    maintain_table(table, &RPC_FLUSH, "flush", done, arg);
}

void client_table_compact(struct client_table *table, done_fn *done, void *arg) {
    maintain_table(table, &RPC_COMPACT, "compact", done, arg);
}
