#include "client/core/catalog.h"

#include "client/core/errand.h"
#include "rpc/convert.h"

static struct error *suspect_own_work(const struct errand *errand, struct error *err,
                                      enum error_code code) {
    if (!error_is(err, code) || !errand->call.ambiguous) return err;
    struct error *explained = error_new(
        code, "%s (perhaps because an earlier attempt of this call succeeded)", err->text);
    error_free(err);
    return explained;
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
    request->settings = pb_new_list(arena, &kudu__setting__descriptor, request->n_settings);
    for (size_t i = 0; i < request->n_settings; i++) {
        PB_SET(request->settings[i], key, pb_text(definition->settings[i].key));
        PB_SET(request->settings[i], value, pb_text(definition->settings[i].value));
    }
    return request;
}

static struct error *read_table_id(void *arg, const struct rpc_reply *reply) {
    struct create *create = arg;
    const Kudu__CreateTableReply *message = reply->message;
    create->poll = errand_table_request(&create->errand, pb_slice(message->table_id));
    return NULL;
}

static struct error *read_progress(void *arg UNUSED, const struct rpc_reply *reply) {
    const Kudu__IsCreateTableDoneReply *message = reply->message;
    if (message->done) return NULL;
    return error_new(ERR_BUSY, "the table exists, but not all of its tablets are ready");
}

static void on_created(void *arg, struct error *err) {
    struct create *create = arg;
    struct errand *errand = &create->errand;
    if (err)
        errand_finish(errand, suspect_own_work(errand, err, ERR_EXISTS));
    else
        errand_ask(errand, &RPC_IS_CREATE_TABLE_DONE, create->poll, read_progress, errand_finish);
}

void client_create_table(struct client *client, const struct client_table_definition *definition,
                         struct row_ops bounds, done_fn *done, void *arg) {
    struct create *create =
        NEW(struct create, .errand = {.client = client, .done = done, .arg = arg});
    struct errand *errand = &create->errand;
    errand->context =
        arena_format(&errand->arena, "could not create table \"%s\"", definition->name);
    errand_ask(errand, &RPC_CREATE_TABLE, create_request(definition, bounds, &errand->arena),
               read_table_id, on_created);
}

/* Dropping */

static void on_dropped(void *arg, struct error *err) {
    errand_finish(arg, suspect_own_work(arg, err, ERR_NOT_FOUND));
}

void client_drop_table(struct client *client, const char *name, done_fn *done, void *arg) {
    struct errand *errand = NEW(struct errand, .client = client, .done = done, .arg = arg);
    errand->context = arena_format(&errand->arena, "could not drop table \"%s\"", name);
    Kudu__DeleteTableRequest *request =
        pb_new(&errand->arena, &kudu__delete_table_request__descriptor);
    request->table = pb_new(&errand->arena, &kudu__table_ref__descriptor);
    PB_SET(request->table, name, pb_text(name));
    errand_ask(errand, &RPC_DELETE_TABLE, request, NULL, on_dropped);
}

/* Listing */

struct listing {
    struct errand errand;
    struct arena *arena;
    struct names *out;
};

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static struct error *read_names(void *arg, const struct rpc_reply *reply) {
    struct listing *listing = arg;
    const Kudu__ListTablesReply *message = reply->message;
    const char **names = ARENA_NEW(listing->arena, const char *, message->n_tables);
    for (size_t i = 0; i < message->n_tables; i++)
        names[i] = arena_text(listing->arena, pb_slice(message->tables[i]->name));
    qsort(names, message->n_tables, sizeof *names, compare_names);
    *listing->out = (struct names){names, message->n_tables};
    return NULL;
}

void client_list_tables(struct client *client, struct arena *arena, struct names *out,
                        done_fn *done, void *arg) {
    struct listing *listing = NEW(
        struct listing, .arena = arena, .out = out,
        .errand = {.client = client, .context = "could not list tables", .done = done, .arg = arg});
    errand_ask(&listing->errand, &RPC_LIST_TABLES, NULL, read_names, errand_finish);
}
