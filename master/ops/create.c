/* CreateTable answers once the catalog holds the table, and the reconciler then makes its replicas.
 * A new table is planned as an empty one to which its ranges are added. */
#include "master/alter_columns.h"
#include "master/alter_ranges.h"
#include "master/ops/define.h"

static struct error *take_schema(struct request *request, struct table *table) {
    const Kudu__Schema *pb = ((const Kudu__CreateTableRequest *)request->in)->schema;
    TRY(column_count_check(pb->n_columns, request->master->max_columns));
    for (size_t i = 0; i < pb->n_columns; i++) TRY(prepare_new_column(pb->columns[i]));
    TRY(schema_from_pb(pb, &table->traits.schema));
    struct schema *schema = table->settled_schema = schema_ref(table->traits.schema);
    table->traits.next_column_id = (uint32_t)schema->column_count;
    for (size_t i = 0; i < schema->column_count; i++) TRY(column_hints_check(&schema->columns[i]));
    return schema_check_table(schema);
}

static bool is_first_of_range(const struct partition *partition) {
    for (size_t i = 0; i < partition->bucket_count; i++)
        if (partition->buckets[i]) return false;
    return true;
}

static struct error *plan_ranges(struct request *request, struct table *table,
                                 struct table_change *change) {
    const Kudu__CreateTableRequest *in = request->in;
    struct partitioning given;
    TRY(partitioning_from_pb(in->partitioning, table->traits.schema, request->arena, &given));
    table->partitioning =
        (struct partitioning){given.hashes, given.hash_count, .range = given.range};
    struct row_ops bounds = row_ops_from_pb(in->bounds);
    if (in->allow_no_ranges && given.range.count && !bounds.rows.size && !given.custom_count)
        return NULL;

    const char *label;
    TRY(take_text(request, "dimension label", in->label, &label));
    struct partition *partitions;
    size_t count, step_count = 0;
    TRY(partitions_plan(&given, table->traits.schema, bounds, request->arena, &partitions, &count));
    struct range_step *steps = ARENA_NEW(request->arena, struct range_step, count);
    for (const struct partition *each = partitions; each < partitions + count; each++)
        if (is_first_of_range(each))
            steps[step_count++] = (struct range_step){
                .bounds = each->range,
                .hashes = partitioning_at(&given, each->range.lower).hashes,
                .label = label,
            };
    return ranges_alter(table, steps, step_count, request->arena, change);
}

static struct error *take_traits(struct request *request, struct traits *traits) {
    const Kudu__CreateTableRequest *in = request->in;
    if (in->table_type) return error_new(ERR_UNSUPPORTED, "transaction tables are not supported");
    TRY(take_text(request, "owner", in->owner.len ? in->owner : pb_text(request->call->user),
                  &traits->owner));
    TRY(take_text(request, "comment", in->comment, &traits->comment));
    TRY(take_settings(request, in->settings, in->n_settings, &traits->settings));
    TRY(settings_check_ordering(traits->settings, traits->schema));
    int32_t replication = in->has_replicas ? in->replicas : request->master->default_replicas;
    traits->replication = (uint32_t)replication;
    return check_replication(request, replication);
}

/* Kudu's clients cannot ask for no range at all: given none, they get one without bounds. */
static bool names_no_range(const Kudu__CreateTableRequest *in) {
    return !row_ops_from_pb(in->bounds).rows.size &&
           !(in->partitioning && in->partitioning->n_customs);
}

static struct error *commit(struct request *request, struct table *table,
                            struct table_change *change) {
    TRY(take_traits(request, &table->traits));
    TRY(check_lake_settings(request, table, NULL, &table->traits));
    change->traits = table->traits;
    if (settings_calendar(table->traits.settings).step && names_no_range(request->in))
        change->added_count = 0;
    TRY(follow_range_settings(request, table, NULL, change));
    Kudu__CreateTableReply *out = request->out;
    PB_SET(out, table_id, pb_hex_id(table->id, request->arena));
    return place_and_commit(request, table, change);
}

static struct error *create(struct request *request, struct table *table) {
    struct table_change change = {0};
    /* These errors get no context, since programs compare some of them whole. */
    request->code = KUDU__MASTER_ERROR__CODE__INVALID_SCHEMA;
    TRY(take_schema(request, table));
    TRY(plan_ranges(request, table, &change));
    request->code = KUDU__MASTER_ERROR__CODE__UNKNOWN;
    return error_wrap(commit(request, table, &change), "could not create table \"%s\"",
                      table->traits.name);
}

struct error *op_create_table(struct request *request) {
    struct slice name = pb_slice(((const Kudu__CreateTableRequest *)request->in)->name);
    TRY(name_check("table name", name));
    TRY(request_vet(request, RIGHT_ADMIN, name));
    /* Applying the command checks this again, against one that an earlier leader began. */
    TRY(catalog_check_name_is_free(&request->master->group.catalog, name));
    struct table *table = NEW(struct table, .id = id_random(request->master->env),
                              .traits = {.name = arena_text(request->arena, name), .version = 1});
    struct error *err = create(request, table);
    table_free(table);
    return err;
}
