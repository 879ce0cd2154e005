#include "client/core/table.h"

#include "client/core/errand.h"
#include "client/core/locator.h"
#include "model/range_settings.h"

struct open {
    struct errand errand;
    enum { OPEN_DESCRIBE, OPEN_LOCATE, OPEN_FINISH } next;
    Kudu__TableRequest *request;
    struct description *description;
    struct client_table *table, **out;
};

static struct error *read_opened(void *arg, const struct rpc_reply *reply) {
    return description_read(reply->message, &((struct open *)arg)->description);
}

static void open_resume(void *arg, struct error *err) {
    struct open *open = arg;
    struct client *client = open->errand.client;
    if (err) open->next = OPEN_FINISH;
    switch (open->next++) {
    case OPEN_DESCRIBE:
        errand_ask(&open->errand, &RPC_GET_TABLE_SCHEMA, open->request, read_opened, open_resume);
        break;
    case OPEN_LOCATE:
        open->table = NEW(struct client_table, .client = client, .id = open->description->id,
                          .definition = open->description->definition, .opened = open->description,
                          .locator = locator_new(client, open->description));
        locator_refresh(open->table->locator, open_resume, open);
        break;
    case OPEN_FINISH:
        if (!err) *open->out = open->table;
        if (err && open->table) client_table_close(open->table);
        errand_finish(open, err);
        break;
    }
}

void client_table_open(struct client *client, const char *name, struct client_table **out,
                       done_fn *done, void *arg) {
    struct open *open =
        NEW(struct open, .errand = {.client = client, .done = done, .arg = arg}, .out = out);
    struct arena *arena = &open->errand.arena;
    open->errand.context = arena_format(arena, "could not open table \"%s\"", name);
    open->request = pb_new(arena, &kudu__table_request__descriptor);
    open->request->table = table_named(name, arena);
    open_resume(open, NULL);
}

void client_table_open_id(struct client *client, const char *id, struct client_table **out,
                          done_fn *done, void *arg) {
    struct open *open =
        NEW(struct open, .errand = {.client = client, .done = done, .arg = arg}, .out = out);
    struct arena *arena = &open->errand.arena;
    open->errand.context = arena_format(arena, "could not open the table with id \"%s\"", id);
    open->request = table_request(slice_of_text(id), arena);
    open_resume(open, NULL);
}

void client_table_close(struct client_table *table) {
    locator_close(table->locator);
    description_unref(table->opened);
    free(table);
}

struct describe {
    struct errand errand;
    struct description **out;
};

static struct error *read_described(void *arg, const struct rpc_reply *reply) {
    return description_read(reply->message, ((struct describe *)arg)->out);
}

void client_table_describe(struct client_table *table, struct description **out, done_fn *done,
                           void *arg) {
    struct describe *describe = NEW(
        struct describe, .errand = {.client = table->client, .done = done, .arg = arg}, .out = out);
    struct errand *errand = &describe->errand;
    errand_ask(errand, &RPC_GET_TABLE_SCHEMA,
               table_request(slice_of_text(table->id), &errand->arena), read_described,
               errand_finish);
}

static const char *setting_of(const struct client_table_definition *table, const char *key) {
    for (size_t i = 0; i < table->setting_count; i++)
        if (strcmp(table->settings[i].key, key) == 0) return table->settings[i].value;
    return NULL;
}

struct error *client_table_lacks_range(const struct client_table *table, const char *text) {
    const struct client_table_definition *definition = &table->definition;
    if (table->client->is_kudu ||
        !range_time_column(definition->schema, definition->partitioning.range))
        return error_new(ERR_NOT_FOUND, "%s", text);
    const char *step = setting_of(definition, SETTING_RANGE_EVERY);
    const char *age = setting_of(definition, SETTING_RANGE_EXPIRY);
    char *remedy AUTO_FREE =
        step ? xformat("with " SETTING_RANGE_EVERY "=%s, set " SETTING_RANGE_FROM
                       " for earlier rows or " SETTING_RANGE_AHEAD " for later ones",
                       step)
             : xstrdup("the table setting " SETTING_RANGE_EVERY " makes ranges as time passes");
    return error_new(ERR_NOT_FOUND, "%s; %s%s%s", text, remedy,
                     age ? "; no range outlives " SETTING_RANGE_EXPIRY "=" : "", age ?: "");
}
