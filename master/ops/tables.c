/* The operations on tables that exist: drop, list and describe. */
#include "master/ops/request.h"

struct table_size {
    uint64_t rows, bytes;
    bool known; /* Some replica of each tablet has reported. */
};

/* Counts one replica of each tablet: the leader if there is one. */
static struct table_size size_of(const struct roster *roster, const struct table *table) {
    struct table_size size = {.known = true};
    for (size_t i = 0; i < table->tablet_count; i++) {
        const struct tablet_record *tablet = &table->tablets[i];
        int leader = roster_leader(roster, tablet);
        const struct report *counted = NULL;
        for (size_t j = 0; j < tablet->replica_count; j++) {
            const struct report *report =
                roster_report(roster, tablet->replicas[j].server, tablet->id);
            if (report && report->state == PUKU__REPLICA_REPORT__STATE__RUNNING &&
                (!counted || (int)j == leader))
                counted = report;
        }
        size.known &= counted != NULL;
        size.rows += counted ? counted->rows : 0;
        size.bytes += counted ? counted->bytes : 0;
    }
    return size;
}

struct error *op_delete_table(struct request *request) {
    const Kudu__DeleteTableRequest *in = request->in;
    if (in->keep_s) return error_new(ERR_UNSUPPORTED, "soft delete is not supported");
    const struct table *table;
    TRY(request_find_table(request, in->table, &table));
    struct buffer command CLEANUP(buffer_release) = {0};
    command_drop_table(table->id, &command);
    return request_commit(request, buffer_slice(&command));
}

static bool is_listed(const Kudu__ListTablesRequest *in, const struct table *table) {
    bool wants_user_tables = in->n_table_types == 0;
    for (size_t i = 0; i < in->n_table_types; i++) wants_user_tables |= in->table_types[i] == 0;
    struct slice part = pb_slice(in->name_contains);
    return wants_user_tables && !in->soft_deleted &&
           (!part.size || memmem(table->name, strlen(table->name), part.data, part.size));
}

static Kudu__ListTablesReply__Table *list_table(struct request *request, const struct table *table,
                                                bool with_tablets) {
    struct arena *arena = request->arena;
    Kudu__ListTablesReply__Table *pb = pb_new(arena, &kudu__list_tables_reply__table__descriptor);
    pb->id = pb_hex_id(table->id, arena);
    pb->name = pb_text(table->name);
    struct table_size size = size_of(&request->master->roster, table);
    if (size.known) PB_SET(pb, rows, size.rows);
    PB_SET(pb, tablet_count, (int32_t)table->tablet_count);
    PB_SET(pb, replicas, (int32_t)table->replication);
    pb->n_tablets = with_tablets ? table->tablet_count : 0;
    pb->tablets = pb_new_list(arena, &kudu__list_tables_reply__tablet__descriptor, pb->n_tablets);
    for (size_t i = 0; i < pb->n_tablets; i++) {
        PB_SET(pb->tablets[i], id, pb_hex_id(table->tablets[i].id, arena));
        pb->tablets[i]->partition = partition_to_pb(&table->tablets[i].partition, arena);
    }
    return pb;
}

static int compare_names(const void *a, const void *b) {
    const Kudu__ListTablesReply__Table *const *left = a, *const *right = b;
    return slice_compare(pb_slice((*left)->name), pb_slice((*right)->name));
}

struct error *op_list_tables(struct request *request) {
    const Kudu__ListTablesRequest *in = request->in;
    Kudu__ListTablesReply *out = request->out;
    const struct map *tables = &request->master->group.catalog.tables;
    out->tables = ARENA_NEW(request->arena, Kudu__ListTablesReply__Table *, map_count(tables));
    MAP_EACH (entry, tables)
        if (is_listed(in, entry->value))
            out->tables[out->n_tables++] = list_table(request, entry->value, in->with_tablets);
    qsort(out->tables, out->n_tables, sizeof(void *), compare_names);
    return NULL;
}

struct error *op_get_schema(struct request *request) {
    const struct table *table;
    TRY(request_find_table(request, ((const Kudu__TableRequest *)request->in)->table, &table));
    struct arena *arena = request->arena;
    Kudu__GetTableSchemaReply *out = request->out;
    out->schema = schema_to_pb(table->schema, true, arena);
    out->partitioning = partitioning_to_pb(&table->partitioning, table->schema, true, arena);
    PB_SET(out, replicas, (int32_t)table->replication);
    PB_SET(out, table_id, pb_hex_id(table->id, arena));
    PB_SET(out, name, pb_text(table->name));
    PB_SET(out, owner, pb_text(table->owner));
    PB_SET(out, comment, pb_text(table->comment));
    out->n_settings = table->setting_count;
    out->settings = pb_new_list(arena, &kudu__setting__descriptor, out->n_settings);
    for (size_t i = 0; i < out->n_settings; i++) {
        PB_SET(out->settings[i], key, pb_text(table->settings[i].key));
        PB_SET(out->settings[i], value, pb_text(table->settings[i].value));
    }
    return NULL;
}

struct error *op_get_statistics(struct request *request) {
    const struct table *table;
    TRY(request_find_table(request, ((const Kudu__TableRequest *)request->in)->table, &table));
    struct table_size size = size_of(&request->master->roster, table);
    /* Java reads an absent figure as 0, and a planner may then broadcast a huge table. */
    if (!size.known)
        return error_new(ERR_UNAVAILABLE, "some tablet of table \"%s\" has not been reported",
                         table->name);
    Kudu__GetTableStatisticsReply *out = request->out;
    PB_SET(out, rows, (int64_t)size.rows);
    PB_SET(out, bytes, (int64_t)size.bytes);
    return NULL;
}
