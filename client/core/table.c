#include "client/core/table.h"

#include "client/core/locator.h"
#include "rpc/convert.h"

struct open {
    enum { OPEN_DESCRIBE, OPEN_LOCATE, OPEN_FINISH } next;
    struct client_table *table, **out;
    Kudu__TableRef ref;
    Kudu__TableRequest request;
    struct call call;
    done_fn *done;
    void *arg;
};

static int compare_settings(const void *a, const void *b) {
    return strcmp(((const struct client_setting *)a)->key, ((const struct client_setting *)b)->key);
}

static void read_settings(struct client_table *table, const Kudu__GetTableSchemaReply *message) {
    size_t count = message->n_settings;
    struct client_setting *settings = ARENA_NEW(&table->arena, struct client_setting, count);
    for (size_t i = 0; i < count; i++) {
        settings[i].key = arena_text(&table->arena, pb_slice(message->settings[i]->key));
        settings[i].value = arena_text(&table->arena, pb_slice(message->settings[i]->value));
    }
    qsort(settings, count, sizeof *settings, compare_settings);
    table->definition.settings = settings;
    table->definition.setting_count = count;
}

static struct error *read_description(void *arg, const struct rpc_reply *reply) {
    struct client_table *table = ((struct open *)arg)->table;
    struct client_table_definition *definition = &table->definition;
    const Kudu__GetTableSchemaReply *message = reply->message;
    if (!message->schema || !message->has_table_id)
        return error_new(ERR_CORRUPT, "the master's reply lacks the schema or the id");
    TRY(schema_from_pb(message->schema, &definition->schema));
    TRY(schema_check_table(definition->schema));
    TRY(partitioning_from_pb(message->partitioning, definition->schema, &table->arena,
                             &definition->partitioning));
    table->id = arena_text(&table->arena, pb_slice(message->table_id));
    definition->comment = arena_text(&table->arena, pb_slice(message->comment));
    definition->replicas = message->replicas;
    read_settings(table, message);
    return NULL;
}

static void open_finish(struct open *open, struct error *err) {
    err = error_wrap(err, "could not open table \"%s\"", open->table->definition.name);
    if (err)
        client_table_close(open->table);
    else
        *open->out = open->table;
    open->done(open->arg, err);
    free(open);
}

static void open_resume(void *arg, struct error *err) {
    struct open *open = arg;
    struct client_table *table = open->table;
    if (err) open->next = OPEN_FINISH;
    switch (open->next++) {
    case OPEN_DESCRIBE:
        open->call = master_call(table->client, &RPC_GET_TABLE_SCHEMA, &open->request,
                                 read_description, open_resume, open);
        call_start(&open->call);
        break;
    case OPEN_LOCATE:
        table->locator =
            locator_new(table->client, table->id, table->definition.partitioning.hash_count);
        locator_refresh(table->locator, open_resume, open);
        break;
    case OPEN_FINISH: open_finish(open, err); break;
    }
}

void client_table_open(struct client *client, const char *name, struct client_table **out,
                       done_fn *done, void *arg) {
    struct client_table *table = NEW(struct client_table, .client = client);
    table->definition.name = arena_text(&table->arena, slice_of_text(name));
    struct open *open = NEW(struct open, .table = table, .out = out, .ref = KUDU__TABLE_REF__INIT,
                            .request = KUDU__TABLE_REQUEST__INIT, .done = done, .arg = arg);
    PB_SET(&open->ref, name, pb_text(table->definition.name));
    open->request.table = &open->ref;
    open_resume(open, NULL);
}

void client_table_close(struct client_table *table) {
    if (table->locator) locator_close(table->locator);
    schema_unref(table->definition.schema);
    arena_release(&table->arena);
    free(table);
}
