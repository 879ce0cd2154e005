/* The operations on tables that exist: list, describe and measure. */
#include "master/ops/request.h"

struct table_size {
    uint64_t rows, bytes; /* With those of cold files, since planners size their reads by them. */
    bool known;           /* Some replica of each tablet has reported. */
};

static struct table_size size_of(const struct master *master, const struct table *table) {
    struct table_size size = {.known = true};
    VEC_EACH (tablet, &table->tablets) {
        const struct report *report =
            roster_best_report(&master->roster, *tablet, env_now_ms(master->env));
        size.known &= report != NULL;
        size.rows += report ? report->rows : 0;
        size.bytes += report ? report->bytes + report->cold.bytes : 0;
    }
    return size;
}

static bool is_listed(const struct request *request, const struct table *table) {
    const Kudu__ListTablesRequest *in = request->in;
    if (!request_may(request, RIGHT_MONITOR, table->traits.name)) return false;
    bool wants_user_tables = in->n_table_types == 0;
    for (size_t i = 0; i < in->n_table_types; i++) wants_user_tables |= in->table_types[i] == 0;
    struct slice part = pb_slice(in->name_contains);
    return wants_user_tables && (bool)in->soft_deleted == (table->traits.purge_wall_us != 0) &&
           (!part.size ||
            memmem(table->traits.name, strlen(table->traits.name), part.data, part.size));
}

static Kudu__ListTablesReply__Table *list_table(struct request *request, const struct table *table,
                                                bool with_tablets) {
    struct arena *arena = request->arena;
    Kudu__ListTablesReply__Table *pb = pb_new(arena, &kudu__list_tables_reply__table__descriptor);
    pb->id = pb_hex_id(table->id, arena);
    pb->name = pb_text(table->traits.name);
    struct table_size size = size_of(request->master, table);
    if (size.known) PB_SET(pb, rows, size.rows);
    PB_SET(pb, tablet_count, (int32_t)table->tablets.count);
    PB_SET(pb, replicas, (int32_t)table->traits.replication);
    pb->n_tablets = with_tablets ? table->tablets.count : 0;
    pb->tablets = pb_new_list(arena, &kudu__list_tables_reply__tablet__descriptor, pb->n_tablets);
    for (size_t i = 0; i < pb->n_tablets; i++) {
        PB_SET(pb->tablets[i], id, pb_hex_id(table->tablets.items[i]->id, arena));
        pb->tablets[i]->partition = partition_to_pb(&table->tablets.items[i]->partition, arena);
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
        if (is_listed(request, entry->value))
            out->tables[out->n_tables++] = list_table(request, entry->value, in->with_tablets);
    qsort(out->tables, out->n_tables, sizeof(void *), compare_names);
    return NULL;
}

static struct partitioning whole_partitioning(const struct table *table, struct arena *arena) {
    struct partitioning whole = table->partitioning;
    struct custom_range *customs = ARENA_NEW(arena, struct custom_range, table->ranges.count);
    VEC_EACH (range, &table->ranges)
        if ((*range)->own_hashes)
            customs[whole.custom_count++] = (struct custom_range){
                (*range)->bounds, (*range)->partitioning.hashes, whole.hash_count};
    whole.customs = customs;
    return whole;
}

struct error *op_get_schema(struct request *request) {
    const struct table *table;
    TRY(request_find_table(request, ((const Kudu__TableRequest *)request->in)->table, &table));
    struct arena *arena = request->arena;
    Kudu__GetTableSchemaReply *out = request->out;
    /* Clients write by this schema, so it is one that no tablet has yet to learn of. */
    out->schema = schema_to_pb(table->settled_schema, true, arena);
    struct partitioning partitioning = whole_partitioning(table, arena);
    out->partitioning = partitioning_to_pb(&partitioning, table->settled_schema, true, arena);
    PB_SET(out, replicas, (int32_t)table->traits.replication);
    PB_SET(out, table_id, pb_hex_id(table->id, arena));
    PB_SET(out, name, pb_text(table->traits.name));
    PB_SET(out, owner, pb_text(table->traits.owner));
    PB_SET(out, comment, pb_text(table->traits.comment));
    /* A client that could not find the order column would send its deletes without it. */
    struct settings settings = table->traits.settings;
    settings_follow_renames(&settings, table->traits.schema, table->settled_schema, arena);
    out->n_settings = settings.count;
    out->settings = pb_new_list(arena, &kudu__setting__descriptor, out->n_settings);
    for (size_t i = 0; i < out->n_settings; i++) {
        PB_SET(out->settings[i], key, pb_text(settings.items[i].key));
        PB_SET(out->settings[i], value, pb_text(settings.items[i].value));
    }
    return NULL;
}

struct error *op_get_statistics(struct request *request) {
    const struct table *table;
    TRY(request_find_table(request, ((const Kudu__TableRequest *)request->in)->table, &table));
    struct table_size size = size_of(request->master, table);
    /* Java reads an absent figure as 0, and a planner may then broadcast a huge table. */
    if (!size.known)
        return error_new(ERR_UNAVAILABLE, "some tablet of table \"%s\" has not been reported",
                         table->traits.name);
    Kudu__GetTableStatisticsReply *out = request->out;
    PB_SET(out, rows, (int64_t)size.rows);
    PB_SET(out, bytes, (int64_t)size.bytes);
    return NULL;
}
