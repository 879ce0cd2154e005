#include "client/core/table.h"

#include "client/core/errand.h"
#include "client/core/locator.h"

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
