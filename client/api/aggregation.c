/* aggregation.c: an aggregation, from its first setter to its result. */
#include "client/api/blocking_scan.h"
#include "client/api/scanner.h"
#include "client/api/stream.h"
#include "client/core/partials.h"

struct named_aggregate {
    const char *name; /* May be NULL. */
    enum aggregate_function function;
    size_t column_count;
    const char *columns[AGGREGATE_MAX_OPERANDS];
};

struct puku_aggregation {
    VEC(const char *) group_by;
    VEC(struct named_aggregate) aggregates;
    struct arena arena;
};

_Static_assert((int)PUKU_COUNT == AGGREGATE_COUNT && (int)PUKU_SUM == AGGREGATE_SUM &&
                   (int)PUKU_MIN == AGGREGATE_MIN && (int)PUKU_MAX == AGGREGATE_MAX,
               "functions pass by number");

puku_aggregation *puku_aggregation_new(void) {
    return xcalloc(1, sizeof(puku_aggregation));
}

void puku_aggregation_free(puku_aggregation *aggregation) {
    if (!aggregation) return;
    VEC_RELEASE(&aggregation->group_by);
    VEC_RELEASE(&aggregation->aggregates);
    arena_release(&aggregation->arena);
    free(aggregation);
}

static const char *keep(puku_aggregation *aggregation, const char *text) {
    return text ? arena_text(&aggregation->arena, slice_of_text(text)) : NULL;
}

void puku_aggregation_group_by(puku_aggregation *aggregation, const char *const *columns,
                               size_t count) {
    aggregation->group_by.count = 0;
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(&aggregation->group_by, keep(aggregation, columns[i]));
}

void puku_aggregation_add(puku_aggregation *aggregation, const char *name, puku_function function,
                          const char *const *columns, size_t count) {
    struct named_aggregate added = {keep(aggregation, name), (enum aggregate_function)function,
                                    .column_count = count};
    for (size_t i = 0; i < MIN(count, COUNT_OF(added.columns)); i++)
        added.columns[i] = keep(aggregation, columns[i]);
    VEC_PUSH(&aggregation->aggregates, added);
}

/* Planning */

struct plan {
    puku_table *table;
    VEC(size_t) projection;
    struct aggregation aggregation;
    struct column *results;
    size_t result_count;
    struct arena arena;
};

static void plan_release(struct plan *plan) {
    VEC_RELEASE(&plan->projection);
    arena_release(&plan->arena);
}

/* Gives the column's place in the projection. */
static size_t project(struct plan *plan, size_t column) {
    for (size_t i = 0; i < plan->projection.count; i++)
        if (plan->projection.items[i] == column) return i;
    VEC_PUSH(&plan->projection, column);
    return plan->projection.count - 1;
}

static struct error *plan_group_column(struct plan *plan, const char *name) {
    size_t column, place = plan->projection.count;
    TRY(table_find_column(plan->table, name, &column));
    if (project(plan, column) != place)
        return error_new(ERR_INVALID, "column \"%s\" is grouped by twice", name);
    plan->results[plan->result_count++] = plan->table->schema->columns[column];
    return NULL;
}

static struct error *plan_aggregate(struct plan *plan, const struct named_aggregate *named,
                                    struct aggregate *out) {
    const struct schema *schema = plan->table->schema;
    *out = (struct aggregate){named->function, .operand_count = named->column_count};
    for (size_t i = 0; i < MIN(named->column_count, COUNT_OF(named->columns)); i++)
        TRY(table_find_column(plan->table, named->columns[i], &out->operands[i]));
    TRY(aggregate_check(out, schema->columns, schema->column_count));

    struct column *result = &plan->results[plan->result_count++];
    *result = aggregate_result(out, schema->columns, &plan->arena);
    if (named->name) {
        TRY(name_check("an aggregate's name", slice_of_text(named->name)));
        result->name = arena_text(&plan->arena, slice_of_text(named->name));
    }
    /* A column that cannot be NULL need not be read to be counted. */
    if (out->function == AGGREGATE_COUNT && out->operand_count &&
        !schema->columns[out->operands[0]].nullable)
        out->operand_count = 0;
    for (size_t i = 0; i < out->operand_count; i++)
        out->operands[i] = project(plan, out->operands[i]);
    return NULL;
}

static struct error *check_names(const struct plan *plan) {
    for (size_t i = 0; i < plan->result_count; i++)
        for (size_t j = 0; j < i; j++)
            if (strcmp(plan->results[i].name, plan->results[j].name) == 0)
                return error_new(
                    ERR_INVALID,
                    "two columns of the result are named \"%s\"; give an aggregate another name",
                    plan->results[i].name);
    return NULL;
}

static struct error *make_plan(struct plan *plan, const puku_aggregation *asked) {
    size_t group_count = asked->group_by.count, count = asked->aggregates.count;
    struct aggregate *aggregates = ARENA_NEW(&plan->arena, struct aggregate, count);
    plan->results = ARENA_NEW(&plan->arena, struct column, group_count + count);
    VEC_EACH (name, &asked->group_by) TRY(plan_group_column(plan, *name));
    for (size_t i = 0; i < count; i++)
        TRY(plan_aggregate(plan, &asked->aggregates.items[i], &aggregates[i]));

    struct column *inputs = ARENA_NEW(&plan->arena, struct column, plan->projection.count);
    for (size_t i = 0; i < plan->projection.count; i++)
        inputs[i] = plan->table->schema->columns[plan->projection.items[i]];
    plan->aggregation =
        (struct aggregation){inputs, plan->projection.count, group_count, aggregates, count};
    TRY(aggregation_check(&plan->aggregation));
    return check_names(plan);
}

/* Running */

static struct error *check_scan(const puku_table *table, const struct table_scan_spec *spec) {
    if (spec->diff_from) return error_new(ERR_INVALID, "changes cannot be aggregated");
    if (puku_client_is_kudu(table->client))
        return error_new(ERR_UNSUPPORTED, "Kudu's servers do not compute aggregates");
    return NULL;
}

static struct error *blame_table(struct error *err, const puku_table *table) {
    return error_wrap(err, "could not aggregate table \"%s\"", puku_table_name(table));
}

static struct error *gather(const struct plan *plan, struct table_scan_spec spec,
                            struct aggregator *aggregator, puku_instant *instant) {
    spec.columns = plan->projection.items;
    spec.column_count = plan->projection.count;
    spec.aggregation = &plan->aggregation;
    spec.ordered = spec.has_limit = false;
    spec.settles_for_latest = false;
    if (spec.mode != TABLE_SCAN_SNAPSHOT_AT) spec.mode = TABLE_SCAN_SNAPSHOT_NOW;
    struct blocking_scan feed CLEANUP(blocking_scan_close);
    blocking_scan_open(&feed, plan->table, &spec);
    do {
        TRY(blocking_scan_next(&feed));
        if (feed.batch) TRY(blame_table(partials_add(aggregator, feed.batch), plan->table));
    } while (feed.batch);
    *instant = feed.snapshot;
    return NULL;
}

static struct error *aggregate(const puku_scanner *scanner, const puku_aggregation *asked,
                               struct ArrowArrayStream *out) {
    struct plan plan CLEANUP(plan_release) = {.table = scanner->table};
    struct table_scan_spec spec;
    TRY(scanner_spec(scanner, &spec));
    TRY(blame_table(make_plan(&plan, asked), plan.table));
    TRY(blame_table(check_scan(plan.table, &spec), plan.table));

    struct aggregator *aggregator =
        aggregator_new(&plan.aggregation, env_random(plan.table->client->env));
    struct batch rows CLEANUP(batch_release) = {0};
    puku_instant instant = 0;
    struct error *err = gather(&plan, spec, aggregator, &instant);
    if (!err) err = blame_table(aggregator_finish(aggregator, &rows), plan.table);
    aggregator_free(aggregator);
    TRY(err);
    if (spec.has_limit) rows.row_count = MIN(rows.row_count, spec.limit);
    stream_of_batch(plan.table, (struct scan_columns){plan.results, plan.result_count}, &plan.arena,
                    rows.row_count ? reply_batch_of(&rows) : NULL, instant, out);
    return NULL;
}

puku_error *puku_scanner_aggregate(const puku_scanner *scanner, const puku_aggregation *aggregation,
                                   struct ArrowArrayStream *out) {
    *out = (struct ArrowArrayStream){0};
    return error_publish(aggregate(scanner, aggregation, out));
}
