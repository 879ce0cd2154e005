#include "client/core/alter.h"

#include "client/core/errand.h"
#include "client/core/locator.h"

struct alter {
    struct errand errand;
    enum { ALTER_SEND, ALTER_AWAIT_SCHEMA, ALTER_AWAIT_RANGES, ALTER_FINISH } next;
    const Kudu__AlterTableRequest *request;
    const char *table_id;
    Kudu__TableRequest *poll;
    uint64_t features;
};

/* A master that lacks one of them then refuses, where it would overlook the unknown field. */
static uint64_t features_of(const Kudu__AlterTableRequest *request) {
    uint64_t features = 0;
    for (size_t i = 0; i < request->n_steps; i++) {
        const Kudu__AlterStep *step = request->steps[i];
        if (step->add_range || step->drop_range) features |= MASTER_FEATURE_ALTER_RANGES;
        if (step->add_range && step->add_range->custom) features |= MASTER_FEATURE_CUSTOM_RANGES;
        if ((step->add_column && step->add_column->column->immutable) ||
            (step->alter_column && step->alter_column->change->has_immutable))
            features |= MASTER_FEATURE_IMMUTABLE;
    }
    return features;
}

static void alter_resume(void *arg, struct error *err) {
    struct alter *alter = arg;
    struct errand *errand = &alter->errand;
    if (err && alter->next == ALTER_AWAIT_SCHEMA && err->code != ERR_TIMEOUT)
        err = errand_suspect_own_work(errand, err);
    bool changes_ranges = alter->features & MASTER_FEATURE_ALTER_RANGES;
    if (err || (alter->next == ALTER_AWAIT_RANGES && !changes_ranges)) alter->next = ALTER_FINISH;
    switch (alter->next++) {
    case ALTER_SEND:
        errand->call = master_call(errand->client, &RPC_ALTER_TABLE, alter->request, NULL,
                                   alter_resume, alter);
        errand->call.features = alter->features;
        call_start(&errand->call);
        break;
    case ALTER_AWAIT_SCHEMA:
        errand_ask(errand, &RPC_IS_ALTER_TABLE_DONE, alter->poll, read_alter_progress,
                   alter_resume);
        break;
    case ALTER_AWAIT_RANGES:
        errand_ask(errand, &RPC_IS_CREATE_TABLE_DONE, alter->poll, read_create_progress,
                   alter_resume);
        break;
    case ALTER_FINISH:
        locators_expire(errand->client, alter->table_id);
        errand_finish(errand, err);
        break;
    }
}

void client_alter_table(struct client_table *table, const Kudu__AlterTableRequest *request,
                        done_fn *done, void *arg) {
    struct alter *alter =
        NEW(struct alter, .errand = {.client = table->client, .done = done, .arg = arg},
            .request = request, .table_id = table->id, .features = features_of(request));
    struct arena *arena = &alter->errand.arena;
    alter->errand.context =
        arena_format(arena, "could not alter table \"%s\"", table->definition.name);
    alter->poll = table_request(slice_of_text(table->id), arena);
    alter_resume(alter, NULL);
}
