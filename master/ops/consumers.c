/* The calls about named consumers. master/holds.h says what they hold. */
#include "master/ops/consumers.h"

enum { HOLD_WAIT_MS = 1000, HOLD_POLL_MS = 5 };

struct error *request_find_table_by_id(const struct request *request, ProtobufCBinaryData id,
                                       const struct table **table) {
    struct id wanted;
    TRY(id_from_pb(id, &wanted));
    *table = map_get(&request->master->group.catalog.tables, id_slice(&wanted));
    if (*table) return request_vet_table(request, *table);
    return error_new(ERR_NOT_FOUND, "table with id \"%s\" does not exist", id_format(wanted).text);
}

static uint64_t now_of(const struct request *request) {
    return hybrid_clock_now(request->master->server->clock);
}

Puku__Consumer *consumer_to_pb(const struct request *request, const struct table *table,
                               const struct consumer *consumer, uint64_t now) {
    Puku__Consumer *pb = pb_new(request->arena, &puku__consumer__descriptor);
    pb->name = (char *)consumer->name;
    pb->timestamp = consumer->timestamp;
    pb->serial = consumer->serial;
    pb->committed_wall_ms = timestamp_to_us(consumer->committed) / 1000;
    pb->lag_ms = consumer_lag_ms(consumer, now);
    pb->max_hold_ms = catalog_max_hold_ms(&request->master->group.catalog, table);
    pb->table_name = (char *)table->traits.name;
    pb->table_id = pb_id(&table->id);
    return pb;
}

static struct error *find_table(const struct request *request, ProtobufCBinaryData id,
                                const char *name, const struct table **table) {
    TRY(name_check("consumer name", slice_of_text(name)));
    return request_find_table_by_id(request, id, table);
}

/* Whoever moves or drops a consumer makes its reader miss changes. */
static struct error *check_owner(const struct request *request, const struct table *table,
                                 const char *name) {
    const struct consumer *consumer = map_get(&table->holds.consumers, slice_of_text(name));
    if (!consumer || !consumer->owner[0] || strcmp(consumer->owner, request->call->user) == 0 ||
        request_may(request, RIGHT_ADMIN, table->traits.name))
        return NULL;
    return error_new(ERR_DENIED,
                     "not authorized: consumer \"%s\" belongs to user \"%s\"; choose another name",
                     name, consumer->owner);
}

/* The reply borrows from the catalog, so it must go at once or be made again. */
static struct error *describe(struct request *request, ProtobufCBinaryData id, const char *name) {
    const struct table *table;
    const struct consumer *consumer;
    TRY(find_table(request, id, name, &table));
    TRY(holds_find(&table->holds, slice_of_text(name), &consumer));
    Puku__ConsumerReply *out = request->out;
    uint64_t now = now_of(request);
    out->consumer = consumer_to_pb(request, table, consumer, now);
    PB_SET(out->consumer, position, pb_bytes(consumer->position));
    out->is_held = holds_cover(&table->holds, consumer, out->consumer->max_hold_ms, now);
    return NULL;
}

struct error *op_get_consumer(struct request *request) {
    const Puku__ConsumerRequest *in = request->in;
    return describe(request, in->table_id, in->name);
}

/* Committing. Lives in the request's arena, and holds the request. */

struct committing {
    struct request *request;
    struct timer timer;
    uint64_t give_up_ms;
};

static void answer_once_held(void *arg) {
    struct committing *self = arg;
    struct request *request = self->request;
    const Puku__CommitConsumerRequest *in = request->in;
    struct env *env = request->master->env;
    struct error *err = describe(request, in->table_id, in->name);
    if (err || ((Puku__ConsumerReply *)request->out)->is_held ||
        env_now_ms(env) >= self->give_up_ms)
        request_release(request, err);
    else
        env_timer_start(env, &self->timer, HOLD_POLL_MS, answer_once_held, self);
}

static void on_committed(void *arg, struct error *err) {
    struct committing *self = arg;
    struct request *request = self->request;
    uint64_t now_ms = env_now_ms(request->master->env), deadline_ms = request->call->deadline_ms;
    self->give_up_ms = now_ms + MIN(HOLD_WAIT_MS, (MAX(deadline_ms, now_ms) - now_ms) / 2);
    if (err)
        request_release(request, err);
    else
        answer_once_held(self);
}

struct error *op_commit_consumer(struct request *request) {
    struct master *master = request->master;
    const Puku__CommitConsumerRequest *in = request->in;
    const struct table *table;
    TRY(find_table(request, in->table_id, in->name, &table));
    TRY(check_owner(request, table, in->name));
    struct commit commit = {.name = slice_of_text(in->name)};
    if (in->has_timestamp) {
        TRY(hybrid_clock_propagate(master->server->clock, in->timestamp));
        /* No entry is at 0, so 1 stands for the same place. */
        commit = (struct commit){commit.name, pb_slice(in->position),
                                 MAX(in->timestamp, (uint64_t)1), in->serial};
    }
    TRY(holds_check_commit(&table->holds, &commit));

    struct committing *self = ARENA_NEW(request->arena, struct committing, 1);
    self->request = request;
    if (!commit.timestamp && map_get(&table->holds.consumers, commit.name)) {
        env_post_done(master->env, on_committed, self, NULL);
    } else {
        bool claims = !commit.timestamp && request->call->caller->kind == CALLER_USER;
        if (claims) TRY(level_require(master->server, LEVEL_GRANTS, "a user's consumers"));
        struct buffer command CLEANUP(buffer_release) = {0};
        if (claims)
            command_claim_consumer(table->id, in->name, request->call->user, &command);
        else
            command_commit_consumer(table->id, &commit, &command);
        TRY(catalog_group_propose(&master->group, buffer_slice(&command), on_committed, self));
    }
    request_hold(request);
    return NULL;
}

struct error *op_drop_consumer(struct request *request) {
    const Puku__ConsumerRequest *in = request->in;
    const struct table *table;
    TRY(find_table(request, in->table_id, in->name, &table));
    TRY(check_owner(request, table, in->name));
    struct buffer command CLEANUP(buffer_release) = {0};
    command_drop_consumer(table->id, slice_of_text(in->name), &command);
    return request_commit(request, buffer_slice(&command));
}

struct error *op_list_consumers(struct request *request) {
    const Puku__ListConsumersRequest *in = request->in;
    Puku__ListConsumersReply *out = request->out;
    const struct table *wanted = NULL;
    if (in->has_table_id) TRY(request_find_table_by_id(request, in->table_id, &wanted));
    uint64_t now = now_of(request);
    VEC(Puku__Consumer *) found = {0};
    MAP_EACH (entry, &request->master->group.catalog.tables) {
        const struct table *table = entry->value;
        if (wanted ? table != wanted : !request_may(request, RIGHT_MONITOR, table->traits.name))
            continue;
        MAP_EACH (each, &table->holds.consumers)
            VEC_PUSH(&found, consumer_to_pb(request, table, each->value, now));
    }
    out->n_consumers = found.count;
    out->consumers = ARENA_NEW(request->arena, Puku__Consumer *, found.count);
    copy_bytes(out->consumers, found.items, found.count * sizeof(void *));
    VEC_RELEASE(&found);
    return NULL;
}
