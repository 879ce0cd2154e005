/* CreateTable answers once the catalog holds the table, and the reconciler then makes its replicas.
 * IsCreateTableDone waits a little for them, which spares a client its polling delays. */
#include "master/ops/request.h"
#include "master/placement.h"

enum {
    DEFAULT_REPLICAS = 3,
    MAX_SETTINGS = 256,
    MAX_SETTING_VALUE = 4096,
    HIGHEST_ENCODING = 6, /* Of Kudu's numbers. */
    HIGHEST_COMPRESSION = 4,
    CREATION_WAIT_MS = 1000,
};

/* The tablet servers that may be given replicas. The two arrays run in step. */
struct candidates {
    struct server_record *records;
    struct placement_server *loads;
    size_t count;
};

static struct error *take_text(const char *what, struct slice text, struct arena *arena,
                               const char **out) {
    if (text.size) TRY(name_check(what, text));
    *out = arena_text(arena, text);
    return NULL;
}

static struct error *take_settings(const Kudu__CreateTableRequest *in, struct table *table) {
    if (in->n_settings > MAX_SETTINGS)
        return error_new(ERR_INVALID, "a table has at most %d settings", MAX_SETTINGS);
    table->settings = ARENA_NEW(&table->arena, struct setting, in->n_settings);
    for (size_t i = 0; i < in->n_settings; i++) {
        struct slice key = pb_slice(in->settings[i]->key), value = pb_slice(in->settings[i]->value);
        TRY(name_check("setting name", key));
        if (value.size == 0) continue; /* As good as unset. */
        struct setting setting = {arena_text(&table->arena, key), arena_text(&table->arena, value)};
        if (value.size > MAX_SETTING_VALUE || strlen(setting.value) != value.size)
            return error_new(ERR_INVALID, "setting %s must be at most %d bytes without NUL",
                             setting.key, MAX_SETTING_VALUE);
        for (size_t j = 0; j < table->setting_count; j++)
            if (strcmp(table->settings[j].key, setting.key) == 0)
                return error_new(ERR_INVALID, "setting %s is given twice", setting.key);
        table->settings[table->setting_count++] = setting;
    }
    return settings_history_ms(table->settings, table->setting_count, &table->history_ms);
}

static struct error *take_schema(const Kudu__CreateTableRequest *in, struct table *table) {
    for (size_t i = 0; i < in->schema->n_columns; i++) {
        Kudu__Column *column = in->schema->columns[i];
        if (column->has_id)
            return error_new(ERR_INVALID, "a new table's columns must not have ids");
        if ((uint32_t)column->encoding > HIGHEST_ENCODING ||
            (uint32_t)column->compression > HIGHEST_COMPRESSION || column->block_size < 0)
            return error_new(ERR_INVALID,
                             "column %zu has a bad encoding, compression or block size", i + 1);
        /* Clients send a default as the one, and Java reads it back as the other. */
        if (column->has_read_default && !column->has_write_default)
            PB_SET(column, write_default, column->read_default);
    }
    TRY(schema_from_pb(in->schema, &table->schema));
    TRY(schema_check_table(table->schema));
    return partitioning_from_pb(in->partitioning, table->schema, &table->arena,
                                &table->partitioning);
}

static struct error *plan_tablets(struct request *request, struct table *table) {
    const Kudu__CreateTableRequest *in = request->in;
    struct row_ops bounds = row_ops_from_pb(in->bounds);
    if (in->allow_no_ranges && table->partitioning.range.count && !bounds.rows.size) return NULL;
    struct partition *partitions;
    TRY(partitions_plan(&table->partitioning, table->schema, bounds, &table->arena, &partitions,
                        &table->tablet_count));
    table->tablets = ARENA_NEW(&table->arena, struct tablet_record, table->tablet_count);
    for (size_t i = 0; i < table->tablet_count; i++) {
        table->tablets[i].id = id_random(request->master->env);
        table->tablets[i].partition = partitions[i];
    }
    return NULL;
}

static void count_loads(const struct master *master, struct candidates *candidates) {
    struct map loads CLEANUP(map_release) = {0};
    for (size_t i = 0; i < candidates->count; i++)
        map_put(&loads, id_slice(&candidates->records[i].id), &candidates->loads[i]);
    MAP_EACH (entry, &master->group.catalog.tablets) {
        const struct tablet_record *tablet = entry->value;
        int leader = roster_leader(&master->roster, tablet);
        for (size_t i = 0; i < tablet->replica_count; i++) {
            struct placement_server *load = map_get(&loads, id_slice(&tablet->replicas[i].server));
            if (!load) continue;
            load->replicas++;
            load->leaders += (int)i == MAX(leader, 0);
        }
    }
}

static struct candidates find_candidates(const struct master *master, struct arena *arena) {
    size_t known = map_count(&master->roster.servers);
    struct candidates found = {.records = ARENA_NEW(arena, struct server_record, known),
                               .loads = ARENA_NEW(arena, struct placement_server, known)};
    uint64_t now_ms = env_now_ms(master->env);
    MAP_EACH (entry, &master->roster.servers) {
        const struct tserver_entry *server = entry->value;
        if (!tserver_is_live(server, now_ms)) continue;
        found.records[found.count] = (struct server_record){server->id, server->address};
        found.loads[found.count++].rack = server->rack;
    }
    count_loads(master, &found);
    return found;
}

static struct error *check_replication(struct request *request, int32_t wanted, size_t live) {
    if (wanted < 1 || wanted > TABLE_MAX_REPLICAS) {
        request->code = KUDU__MASTER_ERROR__CODE__ILLEGAL_REPLICAS;
        return error_new(ERR_INVALID, "%d replicas requested; the range is 1 to %d", wanted,
                         TABLE_MAX_REPLICAS);
    }
    if (wanted % 2 == 0) {
        request->code = KUDU__MASTER_ERROR__CODE__EVEN_REPLICAS;
        return error_new(ERR_INVALID, "%d replicas requested; the number must be odd", wanted);
    }
    if ((size_t)wanted <= live) return NULL;
    bool final = !master_is_settling(request->master);
    if (final) request->code = KUDU__MASTER_ERROR__CODE__TOO_MANY_REPLICAS;
    return error_new(final ? ERR_INVALID : ERR_UNAVAILABLE,
                     "%d replica%s requested, %zu tablet server%s live", wanted,
                     wanted == 1 ? "" : "s", live, live == 1 ? " is" : "s are");
}

static void place_tablets(struct table *table, const struct candidates *candidates) {
    size_t per_range = 1;
    for (size_t i = 0; i < table->partitioning.hash_count; i++)
        per_range *= table->partitioning.hashes[i].buckets;
    struct placement_request request = {candidates->loads, candidates->count,
                                        table->tablet_count / per_range, per_range,
                                        table->replication};
    size_t *chosen = ARENA_NEW(&table->arena, size_t, table->tablet_count * table->replication);
    placement_choose(&request, chosen);
    for (size_t i = 0; i < table->tablet_count; i++) {
        /* Placement goes range by range, and partition keys bucket by bucket. */
        size_t range = i / per_range, bucket = i % per_range;
        struct tablet_record *tablet = &table->tablets[bucket * request.range_count + range];
        tablet->replica_count = table->replication;
        for (size_t j = 0; j < table->replication; j++)
            tablet->replicas[j].server = candidates->records[*chosen++].id;
    }
}

static struct error *define_table(struct request *request, struct table *table) {
    const Kudu__CreateTableRequest *in = request->in;
    if (in->table_type) return error_new(ERR_UNSUPPORTED, "transaction tables are not supported");
    struct slice owner = in->owner.len ? pb_slice(in->owner) : slice_of_text(request->call->user);
    TRY(take_text("owner", owner, &table->arena, &table->owner));
    TRY(take_text("comment", pb_slice(in->comment), &table->arena, &table->comment));
    TRY(take_settings(in, table));
    request->code = KUDU__MASTER_ERROR__CODE__INVALID_SCHEMA;
    TRY(take_schema(in, table));
    TRY(plan_tablets(request, table));
    request->code = KUDU__MASTER_ERROR__CODE__UNKNOWN;
    return NULL;
}

static struct error *create(struct request *request, struct table *table) {
    const Kudu__CreateTableRequest *in = request->in;
    TRY(define_table(request, table));
    struct candidates candidates = find_candidates(request->master, request->arena);
    int32_t replication = in->has_replicas ? in->replicas : DEFAULT_REPLICAS;
    TRY(check_replication(request, replication, candidates.count));
    table->replication = replication;
    if (table->tablet_count) place_tablets(table, &candidates);

    Kudu__CreateTableReply *out = request->out;
    PB_SET(out, table_id, pb_hex_id(table->id, request->arena));
    struct buffer command CLEANUP(buffer_release) = {0};
    command_create_table(table, candidates.records, candidates.count, &command);
    return request_commit(request, buffer_slice(&command));
}

struct error *op_create_table(struct request *request) {
    struct slice name = pb_slice(((const Kudu__CreateTableRequest *)request->in)->name);
    TRY(name_check("table name", name));
    /* Applying the command checks this again, against a create that is under way now. */
    if (map_get(&request->master->group.catalog.tables_by_name, name))
        return error_new(ERR_EXISTS, "table \"%.*s\" already exists", SLICE_ARGS(name));
    struct table *table = NEW(struct table, .id = id_random(request->master->env),
                              .name = arena_text(request->arena, name));
    struct error *err = create(request, table);
    table_free(table);
    return error_wrap(err, "could not create table \"%.*s\"", SLICE_ARGS(name));
}

enum progress { LEADERLESS, USABLE, COMPLETE };

/* A table is usable once each tablet has a leader, and complete once the catalog has recorded
 * every replica that is on a live server. */
static enum progress progress_of(const struct master *master, const struct table *table) {
    uint64_t now_ms = env_now_ms(master->env);
    enum progress progress = COMPLETE;
    for (size_t i = 0; i < table->tablet_count; i++) {
        const struct tablet_record *tablet = &table->tablets[i];
        if (roster_leader(&master->roster, tablet) < 0) return LEADERLESS;
        for (size_t j = 0; j < tablet->replica_count; j++)
            if (!tablet->replicas[j].existed &&
                tserver_is_live(roster_find(&master->roster, tablet->replicas[j].server), now_ms))
                progress = USABLE;
    }
    return progress;
}

struct waiter {
    struct link link;
    struct request *request;
    struct timer timer;
};

static void review(struct waiter *waiter, bool out_of_time) {
    struct request *request = waiter->request;
    struct master *master = request->master;
    const struct table *table;
    struct error *err =
        request_find_table(request, ((const Kudu__TableRequest *)request->in)->table, &table);
    enum progress progress = err ? LEADERLESS : progress_of(master, table);
    if (!err && progress != COMPLETE && !out_of_time) return;
    Kudu__IsCreateTableDoneReply *out = request->out;
    PB_SET(out, done, progress != LEADERLESS);
    list_remove(&master->creation_waiters, &waiter->link);
    env_timer_stop(master->env, &waiter->timer);
    request_release(request, err);
}

static void on_wait_ended(void *arg) {
    review(arg, true);
}

void creations_review(struct master *master) {
    LIST_EACH (waiter, &master->creation_waiters, struct waiter, link) review(waiter, false);
}

struct error *op_is_create_table_done(struct request *request) {
    struct master *master = request->master;
    uint64_t now_ms = env_now_ms(master->env), deadline_ms = request->call->deadline_ms;
    uint64_t wait_ms = MIN(CREATION_WAIT_MS, (MAX(deadline_ms, now_ms) - now_ms) / 2);
    struct waiter *waiter = ARENA_NEW(request->arena, struct waiter, 1);
    waiter->request = request_hold(request);
    list_push(&master->creation_waiters, &waiter->link);
    env_timer_start(master->env, &waiter->timer, wait_ms, on_wait_ended, waiter);
    review(waiter, false);
    return NULL;
}
