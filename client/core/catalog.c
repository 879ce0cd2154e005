#include "client/core/catalog.h"

#include "client/core/errand.h"
#include "rpc/convert.h"

static struct error *suspect_own_work(const struct errand *errand, struct error *err,
                                      enum error_code code) {
    return error_is(err, code) ? errand_suspect_own_work(errand, err) : err;
}

/* Creating */

struct create {
    struct errand errand;
    Kudu__TableRequest *poll;
};

static Kudu__CreateTableRequest *create_request(const struct client_table_definition *definition,
                                                struct row_ops bounds, struct arena *arena) {
    Kudu__CreateTableRequest *request = pb_new(arena, &kudu__create_table_request__descriptor);
    request->name = pb_text(definition->name);
    request->schema = schema_to_pb(definition->schema, false, arena);
    request->partitioning =
        partitioning_to_pb(&definition->partitioning, definition->schema, false, arena);
    if (bounds.rows.size) request->bounds = row_ops_to_pb(bounds, arena);
    if (definition->replicas) PB_SET(request, replicas, definition->replicas);
    if (definition->comment) PB_SET(request, comment, pb_text(definition->comment));
    request->n_settings = definition->setting_count;
    request->settings = settings_to_pb(definition->settings, request->n_settings, arena);
    if (definition->owner) PB_SET(request, owner, pb_text(definition->owner));
    if (definition->allow_no_ranges) PB_SET(request, allow_no_ranges, true);
    return request;
}

/* A master that lacks one of them then refuses, where it would overlook the unknown field. */
static uint64_t features_of(const struct client_table_definition *definition) {
    const struct schema *schema = definition->schema;
    uint64_t features = definition->partitioning.custom_count ? MASTER_FEATURE_CUSTOM_RANGES : 0;
    if (schema_is_auto_incrementing(schema)) features |= MASTER_FEATURE_AUTO_INCREMENTING;
    if (schema_has_immutable(schema)) features |= MASTER_FEATURE_IMMUTABLE;
    return features;
}

static struct error *read_table_id(void *arg, const struct rpc_reply *reply) {
    struct create *create = arg;
    const Kudu__CreateTableReply *message = reply->message;
    create->poll = table_request(pb_slice(message->table_id), &create->errand.arena);
    return NULL;
}

static void on_created(void *arg, struct error *err) {
    struct create *create = arg;
    struct errand *errand = &create->errand;
    if (err)
        errand_finish(errand, suspect_own_work(errand, err, ERR_EXISTS));
    else
        errand_ask(errand, &RPC_IS_CREATE_TABLE_DONE, create->poll, read_create_progress,
                   errand_finish);
}

void client_create_table(struct client *client, const struct client_table_definition *definition,
                         struct row_ops bounds, done_fn *done, void *arg) {
    struct create *create =
        NEW(struct create, .errand = {.client = client, .done = done, .arg = arg});
    struct errand *errand = &create->errand;
    errand->context =
        arena_format(&errand->arena, "could not create table \"%s\"", definition->name);
    errand->call =
        master_call(client, &RPC_CREATE_TABLE, create_request(definition, bounds, &errand->arena),
                    read_table_id, on_created, create);
    errand->call.features = features_of(definition);
    call_start(&errand->call);
}

/* Dropping and recalling */

static void on_dropped(void *arg, struct error *err) {
    errand_finish(arg, suspect_own_work(arg, err, ERR_NOT_FOUND));
}

void client_soft_drop_table(struct client *client, const char *name, uint32_t keep_s, done_fn *done,
                            void *arg) {
    struct errand *errand = NEW(struct errand, .client = client, .done = done, .arg = arg);
    errand->context = arena_format(&errand->arena, "could not drop table \"%s\"", name);
    Kudu__DeleteTableRequest *request =
        pb_new(&errand->arena, &kudu__delete_table_request__descriptor);
    request->table = table_named(name, &errand->arena);
    PB_SET(request, keep_s, keep_s);
    errand_ask(errand, &RPC_DELETE_TABLE, request, NULL, on_dropped);
}

void client_drop_table(struct client *client, const char *name, done_fn *done, void *arg) {
    client_soft_drop_table(client, name, 0, done, arg);
}

static void on_recalled(void *arg, struct error *err) {
    errand_finish(arg, err && err->code != ERR_TIMEOUT ? errand_suspect_own_work(arg, err) : err);
}

void client_recall_table(struct client *client, const char *id, const char *new_name, done_fn *done,
                         void *arg) {
    struct errand *errand = NEW(struct errand, .client = client, .done = done, .arg = arg);
    Kudu__RecallTableRequest *request =
        pb_new(&errand->arena, &kudu__recall_table_request__descriptor);
    request->table = table_request(slice_of_text(id), &errand->arena)->table;
    if (new_name) PB_SET(request, new_name, pb_text(new_name));
    errand_ask(errand, &RPC_RECALL_TABLE, request, NULL, on_recalled);
}

/* Listing */

struct listing {
    struct errand errand;
    Kudu__ListTablesRequest request;
    struct arena *arena;
    struct table_list *out;
};

static int compare_names(const void *a, const void *b) {
    return strcmp(((const struct listed_table *)a)->name, ((const struct listed_table *)b)->name);
}

static struct error *read_names(void *arg, const struct rpc_reply *reply) {
    struct listing *listing = arg;
    const Kudu__ListTablesReply *message = reply->message;
    struct listed_table *tables = ARENA_NEW(listing->arena, struct listed_table, message->n_tables);
    for (size_t i = 0; i < message->n_tables; i++) {
        tables[i].name = arena_text(listing->arena, pb_slice(message->tables[i]->name));
        tables[i].id = arena_text(listing->arena, pb_slice(message->tables[i]->id));
    }
    qsort(tables, message->n_tables, sizeof *tables, compare_names);
    *listing->out = (struct table_list){tables, message->n_tables};
    return NULL;
}

void client_list_tables(struct client *client, bool dropped, struct arena *arena,
                        struct table_list *out, done_fn *done, void *arg) {
    struct listing *listing = NEW(
        struct listing, .request = KUDU__LIST_TABLES_REQUEST__INIT, .arena = arena, .out = out,
        .errand = {.client = client, .context = "could not list tables", .done = done, .arg = arg});
    PB_SET(&listing->request, soft_deleted, dropped);
    errand_ask(&listing->errand, &RPC_LIST_TABLES, &listing->request, read_names, errand_finish);
}
