/* AlterTable turns a request into one change to the catalog, and answers once that is committed.
 * The reconciler then carries it to the tablets. */
#include "master/alter_columns.h"
#include "master/alter_ranges.h"
#include "master/ops/define.h"

struct alter {
    struct request *request;
    const struct table *table;
    struct column_step *column_steps;
    struct range_step *range_steps;
    size_t column_step_count, range_step_count;
    bool truncates;
    struct id id;          /* The digest of the caller's, or zero. */
    struct schema *layout; /* Of the bounds. */
    struct schema *schema; /* The new one, if there are column steps. */
};

static void alter_release(struct alter *alter) {
    schema_unref(alter->layout);
    schema_unref(alter->schema);
}

/* Reading the steps */

static struct error *take_column_name(struct request *request, ProtobufCBinaryData name,
                                      const char **out) {
    TRY(name_check("column name", pb_slice(name)));
    *out = arena_text(request->arena, pb_slice(name));
    return NULL;
}

static struct error *take_new_column(struct request *request, Kudu__Column *pb,
                                     struct column_step *step) {
    step->action = COLUMN_ADD;
    if (pb->is_key)
        return error_new(ERR_INVALID, "column \"%.*s\" cannot be added to the primary key",
                         SLICE_ARGS(name_shown(pb->name)));
    TRY(prepare_new_column(pb));
    return column_from_pb(pb, request->arena, &step->column);
}

static struct error *take_wider_type(struct request *request, const Kudu__AlterStep__Change *pb,
                                     struct column *out) {
    Kudu__Column stated = KUDU__COLUMN__INIT;
    stated.name = pb->name;
    stated.type = pb->wider_type;
    stated.attributes = pb->wider_attributes;
    TRY(column_from_pb(&stated, request->arena, out));
    return error_wrap(column_type_check(out), "column \"%s\"", out->name);
}

static struct error *take_column_change(struct request *request, const Kudu__AlterStep__Change *pb,
                                        struct column_step *step) {
    step->action = COLUMN_ALTER;
    step->sets = (pb->has_new_name ? SETS_NAME : 0) |
                 (pb->has_new_default || pb->drop_default ? SETS_DEFAULT : 0) |
                 (pb->has_comment ? SETS_COMMENT : 0) | (pb->has_encoding ? SETS_ENCODING : 0) |
                 (pb->has_compression ? SETS_COMPRESSION : 0) |
                 (pb->has_block_size ? SETS_BLOCK_SIZE : 0) |
                 (pb->has_immutable ? SETS_IMMUTABLE : 0) | (pb->has_wider_type ? SETS_TYPE : 0) |
                 (pb->make_nullable ? SETS_NULLABLE : 0);
    if (pb->has_wider_type) TRY(take_wider_type(request, pb, &step->column));
    step->column.write_default =
        cell_from_pb(pb->has_new_default && !pb->drop_default, pb->new_default);
    step->column.encoding = pb->encoding;
    step->column.compression = pb->compression;
    step->column.block_size = pb->block_size;
    step->column.immutable = pb->immutable;
    TRY(take_column_name(request, pb->name, &step->name));
    if (pb->has_new_name) TRY(take_column_name(request, pb->new_name, &step->column.name));
    return take_text(request, "column comment", pb->comment, &step->column.comment);
}

static struct error *take_rename(struct request *request, const Kudu__AlterStep__RenameColumn *pb,
                                 struct column_step *step) {
    Kudu__AlterStep__Change change = KUDU__ALTER_STEP__CHANGE__INIT;
    PB_SET(&change, name, pb->name);
    PB_SET(&change, new_name, pb->new_name);
    return take_column_change(request, &change, step);
}

/* Bounds and hashes name columns as the table had them before this request. */
static struct error *take_range(struct alter *alter, const Kudu__AlterStep__Range *pb, bool drops,
                                bool lenient) {
    struct request *request = alter->request;
    const struct schema *schema = alter->table->traits.schema;
    struct range_step *step = &alter->range_steps[alter->range_step_count++];
    step->drops = drops;
    step->lenient = lenient;
    if (!alter->layout)
        TRY(schema_from_pb(((const Kudu__AlterTableRequest *)request->in)->layout, &alter->layout));
    struct partitioning partitioning = alter->table->partitioning;
    TRY(range_from_bounds(partitioning.range, alter->layout, schema, row_ops_from_pb(pb->bounds),
                          request->arena, &step->bounds));
    TRY(take_text(request, "dimension label", pb->label, &step->label));
    if (drops || !pb->custom) return NULL;

    TRY(hashes_from_pb(pb->custom->hashes, pb->custom->n_hashes, schema, request->arena,
                       &step->hashes));
    partitioning.customs = &(struct custom_range){step->bounds, step->hashes, pb->custom->n_hashes};
    partitioning.custom_count = 1;
    return partitioning_check(&partitioning, schema);
}

static struct error *take_step(struct alter *alter, const Kudu__AlterStep *pb) {
    struct request *request = alter->request;
    int kind = pb->has_kind ? (int)pb->kind : 0;
    if (kind == KUDU__ALTER_STEP__KIND__ADD_RANGE && pb->add_range)
        return take_range(alter, pb->add_range, false, pb->lenient);
    if (kind == KUDU__ALTER_STEP__KIND__DROP_RANGE && pb->drop_range)
        return take_range(alter, pb->drop_range, true, pb->lenient);
    if (kind == KUDU__ALTER_STEP__KIND__TRUNCATE) {
        alter->truncates = true;
        return NULL;
    }

    struct column_step *step = &alter->column_steps[alter->column_step_count++];
    step->lenient = pb->lenient;
    if (kind == KUDU__ALTER_STEP__KIND__ADD_COLUMN && pb->add_column)
        return take_new_column(request, pb->add_column->column, step);
    if (kind == KUDU__ALTER_STEP__KIND__RENAME_COLUMN && pb->rename_column)
        return take_rename(request, pb->rename_column, step);
    if (kind == KUDU__ALTER_STEP__KIND__ALTER_COLUMN && pb->alter_column &&
        pb->alter_column->change)
        return take_column_change(request, pb->alter_column->change, step);
    if (kind == KUDU__ALTER_STEP__KIND__DROP_COLUMN && pb->drop_column) {
        step->action = COLUMN_DROP;
        return take_column_name(request, pb->drop_column->name, &step->name);
    }
    return error_new(ERR_INVALID, "an alter step of kind %d is unknown, or lacks its details",
                     kind);
}

static struct error *take_steps(struct alter *alter) {
    const Kudu__AlterTableRequest *in = alter->request->in;
    if (in->n_steps > ALTER_MAX_RANGE_STEPS)
        return error_new(ERR_INVALID, "an alter has at most %d steps", ALTER_MAX_RANGE_STEPS);
    alter->column_steps = ARENA_NEW(alter->request->arena, struct column_step, in->n_steps);
    alter->range_steps = ARENA_NEW(alter->request->arena, struct range_step, in->n_steps);
    for (size_t i = 0; i < in->n_steps; i++) TRY(take_step(alter, in->steps[i]));
    return NULL;
}

/* Making the change */

static struct error *alter_columns(struct alter *alter, struct traits *traits) {
    struct request *request = alter->request;
    if (alter->column_step_count == 0) return NULL;
    struct error *err =
        columns_alter(traits->schema, alter->column_steps, alter->column_step_count,
                      request->master->max_columns, &traits->next_column_id, &alter->schema);
    /* Without a code, a missing column would be answered as a missing table. */
    if (err)
        request->code = KUDU__MASTER_ERROR__CODE__INVALID_SCHEMA;
    else
        settings_follow_renames(&traits->settings, traits->schema, alter->schema, request->arena);
    traits->schema = alter->schema;
    return err;
}

static struct error *alter_traits(struct request *request, struct traits *traits) {
    const Kudu__AlterTableRequest *in = request->in;
    if (in->has_max_bytes || in->has_max_rows)
        return error_new(ERR_UNSUPPORTED, "limits on a table's size or rows are not supported");
    if (in->has_new_name) {
        TRY(name_check("table name", pb_slice(in->new_name)));
        TRY(catalog_check_name_is_free(&request->master->group.catalog, pb_slice(in->new_name)));
        traits->name = arena_text(request->arena, pb_slice(in->new_name));
    }
    if (in->has_owner) {
        TRY(name_check("owner", pb_slice(in->owner)));
        traits->owner = arena_text(request->arena, pb_slice(in->owner));
    }
    if (in->has_comment) TRY(take_text(request, "comment", in->comment, &traits->comment));
    if (in->has_replicas) {
        TRY(check_replication(request, in->replicas));
        traits->replication = (uint32_t)in->replicas;
    }
    return take_settings(request, in->settings, in->n_settings, &traits->settings);
}

/* Ordered tables */

static bool sets(const struct request *request, const char *key) {
    const Kudu__AlterTableRequest *in = request->in;
    for (size_t i = 0; i < in->n_settings; i++)
        if (slice_equal(pb_slice(in->settings[i]->key), slice_of_text(key))) return true;
    return false;
}

/* A setting does not pass unasked to another column that takes the name of its own. */
static struct error *check_column_stays(const struct alter *alter, const char *key,
                                        uint32_t index) {
    const struct column *column = &alter->table->traits.schema->columns[index];
    if (!index || !alter->schema || schema_find_id(alter->schema, column->id) >= 0 ||
        sets(alter->request, key))
        return NULL;
    return error_new(ERR_INVALID,
                     "setting %s names column \"%s\", which would be dropped; set it in the same "
                     "alter if the new column of that name is meant",
                     key, column->name);
}

/* A tablet that lags is sent only the latest definition. It would keep the tombstones that its
 * peers have dropped, if it never heard of one that has been undone. */
static struct error *check_none_lags(const struct table *table) {
    VEC_EACH (range, &table->ranges)
        if (table->traits.version > 1 && (*range)->settled_version != table->traits.version)
            return error_new(ERR_BUSY, "an earlier change has yet to reach every tablet");
    return NULL;
}

static struct error *check_ordering(const struct alter *alter, const struct traits *after) {
    const struct traits *before = &alter->table->traits;
    TRY(settings_check_ordering(after->settings, after->schema));
    struct ordering was = settings_ordering(before->settings, before->schema);
    struct ordering is = settings_ordering(after->settings, after->schema);
    TRY(check_column_stays(alter, SETTING_ORDER_BY, was.column));
    TRY(check_column_stays(alter, SETTING_DELETE_FLAG, was.delete_flag));
    bool may_undo = is.column && (after->schema->columns[is.column].id !=
                                      before->schema->columns[was.column].id ||
                                  is.tombstones_us > was.tombstones_us);
    return may_undo ? check_none_lags(alter->table) : NULL;
}

/* Committing it */

static bool same_definition(const struct traits *a, const struct traits *b) {
    return a->schema == b->schema && strcmp(a->name, b->name) == 0 &&
           settings_history_ms(a->settings) == settings_history_ms(b->settings) &&
           ordering_equal(settings_ordering(a->settings, a->schema),
                          settings_ordering(b->settings, b->schema));
}

struct error *commit_change(struct request *request, const struct table *table,
                            struct table_change *change) {
    if (change->truncates || !same_definition(&table->traits, &change->traits)) {
        if (table->traits.version == UINT32_MAX)
            return error_new(ERR_INVALID, "the table has used up its versions");
        change->traits.version++;
    }
    return place_and_commit(request, table, change);
}

static void name_outcome(struct request *request, const struct table *table, uint32_t version) {
    Kudu__AlterTableReply *out = request->out;
    PB_SET(out, table_id, pb_hex_id(table->id, request->arena));
    PB_SET(out, version, version);
}

static struct error *run_alter(struct alter *alter) {
    struct request *request = alter->request;
    const struct table *table = alter->table;
    struct table_change change = {
        .traits = table->traits, .truncates = alter->truncates, .alter_id = alter->id};
    TRY(alter_columns(alter, &change.traits));
    TRY(alter_traits(request, &change.traits));
    TRY(check_ordering(alter, &change.traits));
    TRY(check_lake_settings(request, table, &table->traits, &change.traits));
    TRY(ranges_alter(table, alter->range_steps, alter->range_step_count, request->arena, &change));
    TRY(follow_range_settings(request, table, &table->traits, &change));
    TRY(commit_change(request, table, &change));
    name_outcome(request, table, change.traits.version);
    return NULL;
}

struct error *refuse_soft_deleted(struct request *request, const struct table *table) {
    if (!table->traits.purge_wall_us) return NULL;
    request->code = KUDU__MASTER_ERROR__CODE__TABLE_SOFT_DELETED;
    return error_new(ERR_INVALID, "table \"%s\" is soft-deleted; recall it, or drop it for good",
                     table->traits.name);
}

/* Answers for an alter that the table has had. One that is on its way through the log is not seen
 * here, but then the catalog refuses the later of the two for its revision, and it is sent again.
 */
static bool answer_repeat(const struct alter *alter, const struct table *table) {
    if (!table || !table_has_alter(table, alter->id)) return false;
    name_outcome(alter->request, table, table->traits.version);
    PB_SET((Kudu__AlterTableReply *)alter->request->out, repeated, true);
    return true;
}

/* If the request has renamed its table, the old name is free, or another table's. */
static const struct table *table_under_new_name(const struct request *request) {
    const Kudu__AlterTableRequest *in = request->in;
    if (in->table->has_id || !in->has_new_name) return NULL;
    return map_get(&request->master->group.catalog.tables_by_name, pb_slice(in->new_name));
}

struct error *op_alter_table(struct request *request) {
    const Kudu__AlterTableRequest *in = request->in;
    struct alter alter CLEANUP(alter_release) = {.request = request};
    if (in->has_alter_id) {
        TRY(name_check("an alter's id", pb_slice(in->alter_id)));
        alter.id = alter_id_digest(pb_slice(in->alter_id));
    }
    /* A rename changes which grants cover the rows, so it needs admin on both names. */
    if (in->has_new_name) TRY(request_vet(request, RIGHT_ADMIN, pb_slice(in->new_name)));
    if (answer_repeat(&alter, table_under_new_name(request))) return NULL;
    TRY(request_find_table(request, in->table, &alter.table));
    if (answer_repeat(&alter, alter.table) || in->only_asks) return NULL;
    TRY(refuse_soft_deleted(request, alter.table));
    TRY(take_steps(&alter)); /* Without context, since programs compare some of these whole. */
    return error_wrap(run_alter(&alter), "could not alter table \"%s\"", alter.table->traits.name);
}
