#include "tserver/scan_records.h"

enum { SLOW_US = 1000000, SLOW_KEPT = 64, MAX_COLUMNS = 32, MAX_PREDICATES = 16 };

struct predicate_shape {
    uint32_t column, value_count;
    enum predicate_kind kind;
    bool has_lower, has_upper;
};

struct scan_record {
    struct link link; /* In the shard's running_scans, or then in its slow_scans. */
    struct shard *shard;
    enum scan_state state;
    const char *kind;
    struct id tablet, table_id;
    struct tablet_definition table;
    struct ip host;

    struct schema *schema; /* A reference. Most scans are never shown, so they only keep indexes. */
    size_t column_count, predicate_count;
    uint32_t columns[MAX_COLUMNS];
    struct predicate_shape predicates[MAX_PREDICATES];

    uint64_t rows, bytes;
    uint64_t started_us, ended_us, busy_us;
    uint64_t called_us;
    bool is_busy; /* Since called_us. */
    char user[];
};

struct scan_record *scan_record_begin(struct shard *shard, const struct rpc_call *call,
                                      const char *kind, struct id tablet_id, struct tablet *tablet,
                                      const struct scan_spec *spec) {
    size_t user_size = strlen(call->caller->name) + 1;
    struct scan_record *record = xmalloc(sizeof *record + user_size);
    *record = (struct scan_record){.shard = shard,
                                   .state = SCAN_RUNNING,
                                   .kind = kind,
                                   .tablet = tablet_id,
                                   .table_id = tablet_spec(tablet)->table_id,
                                   .table = tablet_definition(tablet),
                                   .host = call->caller->peer,
                                   .schema = schema_ref(spec->schema),
                                   .column_count = spec->column_count,
                                   .predicate_count = spec->predicate_count,
                                   .started_us = call->arrived_us};
    memcpy(record->user, call->caller->name, user_size);
    for (size_t i = 0; i < MIN(spec->column_count, (size_t)MAX_COLUMNS); i++)
        record->columns[i] = (uint32_t)spec->columns[i];
    for (size_t i = 0; i < MIN(spec->predicate_count, (size_t)MAX_PREDICATES); i++) {
        const struct predicate *predicate = &spec->predicates[i];
        record->predicates[i] = (struct predicate_shape){
            (uint32_t)predicate->column, (uint32_t)predicate->value_count, predicate->kind,
            predicate->lower.state == CELL_VALUE, predicate->upper.state == CELL_VALUE};
    }
    list_push(&shard->running_scans, &record->link);
    return record;
}

void scan_record_call(struct scan_record *record, const struct rpc_call *call) {
    record->called_us = call->arrived_us;
    record->is_busy = true;
}

static uint64_t busy_us(const struct scan_record *record, uint64_t now_us) {
    return record->busy_us + (record->is_busy ? now_us - record->called_us : 0);
}

void scan_record_answer(struct scan_record *record, uint64_t rows, uint64_t bytes,
                        uint64_t now_us) {
    record->rows += rows;
    record->bytes += bytes;
    record->busy_us = busy_us(record, now_us);
    record->is_busy = false;
}

static void record_free(struct scan_record *record) {
    tablet_definition_release(&record->table);
    schema_unref(record->schema);
    free(record);
}

void scan_record_end(struct scan_record *record, enum scan_state state) {
    struct shard *shard = record->shard;
    record->state = state;
    record->ended_us = env_now_us(shard->env);
    scan_record_answer(record, 0, 0, record->ended_us);
    list_remove(&shard->running_scans, &record->link);
    if (record->ended_us - record->started_us < SLOW_US) {
        record_free(record);
        return;
    }
    list_push(&shard->slow_scans, &record->link);
    if (shard->slow_scans.count > SLOW_KEPT)
        record_free(LIST_POP(&shard->slow_scans, struct scan_record, link));
}

/* Showing them */

static void put_term(struct buffer *out, const char *column, const char *test) {
    buffer_format(out, "%s%s %s", out->size ? " and " : "", column, test);
}

static void put_shape(struct buffer *out, const char *column, const struct predicate_shape *shape) {
    switch (shape->kind) {
    case PREDICATE_IS_NULL: put_term(out, column, "is null"); return;
    case PREDICATE_IS_NOT_NULL: put_term(out, column, "is not null"); return;
    case PREDICATE_IN:
        put_term(out, column, shape->value_count == 1 ? "= ?" : "in");
        if (shape->value_count != 1) buffer_format(out, " (%u values)", shape->value_count);
        return;
    case PREDICATE_BLOOM: put_term(out, column, "in (a Bloom filter)"); break;
    case PREDICATE_RANGE: break;
    }
    if (shape->has_lower) put_term(out, column, ">= ?");
    if (shape->has_upper) put_term(out, column, "< ?");
}

static char *predicates_text(const struct scan_record *record, struct arena *arena) {
    struct buffer text CLEANUP(buffer_release) = {0};
    size_t kept = MIN(record->predicate_count, (size_t)MAX_PREDICATES);
    for (const struct predicate_shape *shape = record->predicates;
         shape < record->predicates + kept; shape++)
        put_shape(&text, record->schema->columns[shape->column].name, shape);
    if (record->predicate_count > kept)
        buffer_format(&text, " and %zu more", record->predicate_count - kept);
    return arena_text(arena, buffer_slice(&text));
}

static char *copy_text(struct arena *arena, const char *text) {
    return arena_text(arena, slice_of_text(text));
}

static Puku__ActivityReply__Scan *record_to_pb(const struct scan_record *record,
                                               struct arena *arena) {
    const struct shard *shard = record->shard;
    uint64_t now_us = env_now_us(shard->env);
    bool is_running = record->state == SCAN_RUNNING;
    Puku__ActivityReply__Scan *pb = pb_new(arena, &puku__activity_reply__scan__descriptor);
    pb->state = (Puku__ActivityReply__Scan__State)record->state;
    pb->kind = (char *)record->kind;
    pb->user = copy_text(arena, record->user);
    pb->host = copy_text(arena, ip_format(record->host).text);
    pb->table_id = pb_bytes(arena_copy(arena, id_slice(&record->table_id)));
    pb->table = copy_text(arena, record->table.table_name);
    pb->tablet_id = pb_bytes(arena_copy(arena, id_slice(&record->tablet)));
    pb->server = copy_text(arena, address_format(&shard->tserver->server->address).text);
    pb->column_count = (uint32_t)record->column_count;
    pb->n_columns = MIN(record->column_count, (size_t)MAX_COLUMNS);
    pb->columns = ARENA_NEW(arena, char *, pb->n_columns);
    for (size_t i = 0; i < pb->n_columns; i++)
        pb->columns[i] = copy_text(arena, record->schema->columns[record->columns[i]].name);
    pb->predicates = predicates_text(record, arena);
    pb->rows = record->rows;
    pb->bytes = record->bytes;
    pb->started_ms = (env_wall_us(shard->env) - (now_us - record->started_us)) / 1000;
    pb->open_ms = ((is_running ? now_us : record->ended_us) - record->started_us) / 1000;
    pb->busy_ms = busy_us(record, now_us) / 1000;
    return pb;
}

void scan_records_list(const struct shard *shard, size_t most, struct arena *arena,
                       scan_list *running, scan_list *slow) {
    struct link *link = shard->running_scans.first;
    for (size_t i = 0; link && i < most; i++, link = link->next)
        VEC_PUSH(running, record_to_pb(CONTAINER_OF(link, struct scan_record, link), arena));
    link = shard->slow_scans.last;
    for (size_t i = 0; link && i < most; i++, link = link->prev)
        VEC_PUSH(slow, record_to_pb(CONTAINER_OF(link, struct scan_record, link), arena));
}
