/* scan.c: puku scan. */
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "model/text/moment.h"
#include "tools/commands/commands.h"
#include "tools/commands/remote.h"
#include "tools/sql/aggregates.h"
#include "tools/sql/parser.h"
#include "tools/sql/where.h"

static const struct flag columns_flag = {"columns", "A,B",
                                         .help = "the columns to print (default: all)"};
static const struct flag where_flag = {"where", "CONDITION", .help = "only the rows that meet it"};
static const struct flag as_of_flag = {
    "as-of", "TIME", .help = "the table as it was: 2025-01-31T13:05:09Z, or 5m ago as -5m"};
static const struct flag since_flag = {
    "since", "TIME", .help = "only the rows that changed since then, with a column is_deleted"};
static const struct flag ordered_flag = {"ordered", .help = "print in order of primary key"};
static const struct flag limit_flag = {"limit", "N", .help = "stop after N rows"};
static const struct flag count_flag = {"count", .help = "print only the number of rows"};
static const struct flag aggregate_flag = {
    "aggregate", "LIST", .help = "print these in place of the rows: count, sum, min and max"};
static const struct flag group_by_flag = {"group-by", "A,B",
                                          .help = "a line for each group that agrees in these"};
static const struct flag formulas_flag = {
    "escape-formulas", .help = "in csv, put ' before text that starts with = + - or @"};
const struct flag diff_altered_flag = {
    "diff-altered", .help = "no Kudu table's newest column was dropped: diff scans are safe"};

struct scan {
    struct remote remote;
    puku_scanner *scanner;
    puku_aggregation *aggregation; /* NULL if it gives the rows themselves. */
    struct output_options output;
    struct words names; /* Of the columns to print, or to group by. */
    uint64_t limit;
    int64_t as_of_us, since_us;
    bool is_diff;
    struct column *columns; /* Those printed, with room for a diff's flag after them. */
    bool *is_key;
    size_t column_count;
};

static void scan_release(struct scan *scan) {
    puku_scanner_free(scan->scanner);
    puku_aggregation_free(scan->aggregation);
    remote_close(&scan->remote);
}

static struct error *read_times(struct scan *scan, struct args *args) {
    const char *as_of = args_text(args, &as_of_flag), *since = args_text(args, &since_flag);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t now_us = now.tv_sec * US_PER_SECOND + now.tv_nsec / 1000;
    if (as_of) TRY(flag_error(args, &as_of_flag, as_of_parse(as_of, now_us, &scan->as_of_us)));
    if (since) TRY(flag_error(args, &since_flag, as_of_parse(since, now_us, &scan->since_us)));
    if (as_of && since && scan->since_us >= scan->as_of_us)
        return usage_error(args, "--since must be before --as-of");
    scan->is_diff = since != NULL;
    return NULL;
}

static struct error *read_grouping(struct scan *scan, struct args *args) {
    bool has_list = args_text(args, &aggregate_flag);
    if (!has_list && !args_text(args, &group_by_flag)) return NULL;
    const char *flag = has_list ? "--aggregate" : "--group-by";
    if (args_text(args, &columns_flag))
        return usage_error(args, "%s does not go with --columns; --group-by names columns to print",
                           flag);
    if (args_text(args, &since_flag)) return usage_error(args, "%s does not go with --since", flag);
    if (has_list && args_text(args, &count_flag))
        return usage_error(args, "--aggregate does not go with --count; add count(*) to its list");
    scan->aggregation = puku_aggregation_new();
    return args_names(args, &group_by_flag, &scan->names);
}

static struct error *read_flags(struct scan *scan, struct args *args) {
    TRY(args_output(args, &scan->output));
    TRY(args_names(args, &columns_flag, &scan->names));
    TRY(read_grouping(scan, args));
    TRY(args_number(args, &limit_flag, INT64_MAX, &scan->limit));
    scan->output.escape_formulas = args_text(args, &formulas_flag);
    if (scan->output.escape_formulas && scan->output.format != OUTPUT_CSV)
        return usage_error(args, "--escape-formulas needs --format csv");
    return read_times(scan, args);
}

static struct error *choose_columns(struct scan *scan, struct arena *arena) {
    const struct schema *schema = scan->remote.def.schema;
    scan->column_count =
        scan->names.count || scan->aggregation ? scan->names.count : schema->column_count;
    scan->columns = ARENA_NEW(arena, struct column, scan->column_count + 1);
    scan->is_key = ARENA_NEW(arena, bool, scan->column_count);
    const char **names = ARENA_NEW(arena, const char *, scan->column_count);
    for (size_t i = 0; i < scan->column_count; i++) {
        size_t index = i;
        if (scan->names.count)
            TRY(column_lookup(schema->columns, schema->column_count,
                              slice_of_text(scan->names.items[i]), &index));
        scan->columns[i] = schema->columns[index];
        scan->is_key[i] = index < schema->key_count;
        names[i] = schema->columns[index].name;
    }
    if (scan->aggregation)
        puku_aggregation_group_by(scan->aggregation, names, scan->column_count);
    else
        puku_scanner_select(scan->scanner, names, scan->column_count);
    return NULL;
}

static struct error *choose_aggregates(struct scan *scan, struct args *args) {
    const struct schema *schema = scan->remote.def.schema;
    const char *list =
        args_text(args, &count_flag) ? "count(*) as count" : args_text(args, &aggregate_flag);
    const struct selected *first = NULL;
    if (list) TRY(aggregates_parse(list, schema, &args->arena, &first));
    size_t count = scan->column_count;
    for (const struct selected *each = first; each; each = each->next) count++;
    scan->columns = memcpy(ARENA_NEW(&args->arena, struct column, count), scan->columns,
                           scan->column_count * sizeof *scan->columns);
    for (const struct selected *each = first; each; each = each->next) {
        const struct aggregate *aggregate = &each->aggregate;
        const char *operands[AGGREGATE_MAX_OPERANDS];
        for (size_t i = 0; i < aggregate->operand_count; i++)
            operands[i] = schema->columns[aggregate->operands[i]].name;
        puku_aggregation_add(scan->aggregation, each->result.name,
                             (puku_function)aggregate->function, operands,
                             aggregate->operand_count);
        scan->columns[scan->column_count++] = each->result;
    }
    return NULL;
}

static void add_condition(puku_scanner *scanner, const struct condition *condition) {
    static const puku_comparison comparisons[] = {
        [COMPARE_LT] = PUKU_LT, [COMPARE_LE] = PUKU_LE, [COMPARE_EQ] = PUKU_EQ,
        [COMPARE_GE] = PUKU_GE, [COMPARE_GT] = PUKU_GT,
    };
    const char *name = condition->column.name;
    puku_value *values AUTO_FREE = xcalloc(condition->value_count + 1, sizeof *values);
    for (size_t i = 0; i < condition->value_count; i++)
        values[i] = value_from_cell(&condition->column, condition->values[i]);
    switch (condition->kind) {
    case CONDITION_COMPARE:
        puku_scanner_where(scanner, name, comparisons[condition->comparison], values[0]);
        break;
    case CONDITION_IN: puku_scanner_where_in(scanner, name, values, condition->value_count); break;
    case CONDITION_NULL: puku_scanner_where_null(scanner, name); break;
    case CONDITION_NOT_NULL: puku_scanner_where_not_null(scanner, name); break;
    }
}

static struct error *describe_scan(struct scan *scan, struct args *args) {
    enum diff_risk risk = DIFF_SAFE;
    if (scan->is_diff && !args_text(args, &diff_altered_flag))
        TRY(table_diff_risk(scan->remote.client, scan->remote.table, &risk));
    if (risk != DIFF_SAFE)
        return error_new(ERR_UNSUPPORTED, "--since " DIFF_HAZARD "; " DIFF_ADVICE);
    scan->scanner = puku_scanner_new(scan->remote.table);
    TRY(error_wrap(choose_columns(scan, &args->arena), "%s",
                   scan->aggregation ? "--group-by" : "--columns"));
    if (scan->aggregation) TRY(error_wrap(choose_aggregates(scan, args), "--aggregate"));
    const char *where = args_text(args, &where_flag);
    const struct condition *condition = NULL;
    if (where)
        TRY(error_wrap(where_parse(where, scan->remote.def.schema, &args->arena, &condition),
                       "--where"));
    for (; condition; condition = condition->next) add_condition(scan->scanner, condition);
    if (args_text(args, &limit_flag)) puku_scanner_set_limit(scan->scanner, scan->limit);
    puku_scanner_read_snapshot_or_latest(scan->scanner);
    if (args_text(args, &as_of_flag)) puku_scanner_read_as_of(scan->scanner, scan->as_of_us);
    if (scan->is_diff)
        puku_scanner_read_changes(scan->scanner, MAX(puku_instant_from_us(scan->since_us), 1),
                                  puku_instant_from_us(scan->as_of_us));
    if (args_text(args, &ordered_flag)) puku_scanner_set_order(scan->scanner, PUKU_ORDERED);
    return NULL;
}

static void release_stream(struct ArrowArrayStream *stream) {
    if (stream->release) stream->release(stream);
}

static void release_schema(struct ArrowSchema *schema) {
    if (schema->release) schema->release(schema);
}

static struct error *stream_check(struct ArrowArrayStream *stream, int status) {
    return status ? error_new(ERR_IO, "%s", stream->get_last_error(stream)) : NULL;
}

static struct error *count_by_aggregate(const puku_scanner *scanner, uint64_t *count) {
    struct ArrowArrayStream stream CLEANUP(release_stream) = {0};
    struct ArrowSchema schema CLEANUP(release_schema) = {0};
    struct ArrowArray batch;
    puku_aggregation *aggregation = puku_aggregation_new();
    puku_aggregation_add(aggregation, NULL, PUKU_COUNT, NULL, 0);
    puku_error *error = puku_scanner_aggregate(scanner, aggregation, &stream);
    puku_aggregation_free(aggregation);
    TRY(error_from_puku(error));
    TRY(stream_check(&stream, stream.get_schema(&stream, &schema)));
    TRY(stream_check(&stream, stream.get_next(&stream, &batch)));
    *count = (uint64_t)puku_batch_value(&schema, &batch, 0, 0).as.integer;
    batch.release(&batch);
    return NULL;
}

/* A scan of no columns counts what an aggregate cannot: changes, rows up to a limit, Kudu's,
 * and those of a table whose history is too short for one snapshot to last. */
static struct error *count_rows(const struct scan *scan, struct args *args, uint64_t *count) {
    if (!scan->is_diff && !args_text(args, &limit_flag)) {
        struct error *err = count_by_aggregate(scan->scanner, count);
        if (!error_is(err, ERR_UNSUPPORTED) && !error_is(err, ERR_EXPIRED)) return err;
        error_free(err);
    }
    return error_from_puku(puku_scanner_count(scan->scanner, count));
}

static struct error *print_count(const struct scan *scan, struct args *args) {
    static const struct column column = {.name = "count", .type = TYPE_INT64};
    uint64_t count = 0;
    TRY(count_rows(scan, args, &count));
    if (scan->output.format == OUTPUT_TABLE) { /* Bare, for $(puku scan t --count). */
        char *line AUTO_FREE = xformat("%" PRIu64 "\n", count);
        return output_write(STDOUT_FILENO, slice_of_text(line));
    }
    struct output *output = output_open(STDOUT_FILENO, scan->output, &column, 1);
    struct cell cell = cell_of(slice_of(&count, sizeof count));
    return output_close(output, output_row(output, &cell));
}

static struct error *print_batch(const struct scan *scan, const struct ArrowSchema *schema,
                                 const struct ArrowArray *batch, struct output *output) {
    size_t count = scan->column_count;
    struct cell *row AUTO_FREE = xcalloc(count + 1, sizeof *row);
    __int128 *rooms AUTO_FREE = xcalloc(count + 1, sizeof *rooms);
    for (size_t r = 0; r < (size_t)batch->length; r++) {
        for (size_t c = 0; c < count + scan->is_diff; c++)
            row[c] = cell_from_value(&scan->columns[c], puku_batch_value(schema, batch, c, r),
                                     &rooms[c]);
        bool deleted = scan->is_diff && rooms[count]; /* Then only its key has meaning. */
        for (size_t c = 0; deleted && c < count; c++)
            if (!scan->is_key[c]) row[c] = cell_null();
        TRY(output_row(output, row));
    }
    return NULL;
}

static struct error *print_rows(const struct scan *scan) {
    struct ArrowArrayStream stream CLEANUP(release_stream) = {0};
    struct ArrowSchema schema CLEANUP(release_schema) = {0};
    struct ArrowArray batch;
    TRY(error_from_puku(scan->aggregation
                            ? puku_scanner_aggregate(scan->scanner, scan->aggregation, &stream)
                            : puku_scanner_stream(scan->scanner, &stream)));
    TRY(stream_check(&stream, stream.get_schema(&stream, &schema)));
    TRY(stream_check(&stream,
                     stream.get_next(&stream, &batch))); /* Before any header is printed. */

    size_t count = scan->column_count;
    if (scan->is_diff)
        scan->columns[count] = (struct column){.name = schema.children[count]->name,
                                               .type = TYPE_BOOL,
                                               .physical = PHYS_I8,
                                               .width = 1};
    struct output *output =
        output_open(STDOUT_FILENO, scan->output, scan->columns, count + scan->is_diff);
    struct error *err = NULL;
    while (!err && batch.release) {
        err = print_batch(scan, &schema, &batch, output);
        batch.release(&batch);
        if (!err) err = stream_check(&stream, stream.get_next(&stream, &batch));
    }
    return output_close(output, err);
}

static struct error *run(struct args *args) {
    struct scan scan CLEANUP(scan_release) = {0};
    TRY(read_flags(&scan, args));
    TRY(remote_connect(&scan.remote, args));
    TRY(remote_open_table(&scan.remote, args->operands[0]));
    TRY(describe_scan(&scan, args));
    bool only_counts = args_text(args, &count_flag) && !scan.aggregation;
    return only_counts ? print_count(&scan, args) : print_rows(&scan);
}

const struct command scan_command = {
    .name = "scan",
    .operands = {"TABLE"},
    .summary = "Print a table's rows, or counts and sums of them",
    .details =
        "Rows come in no particular order, unless --ordered; such a scan also outlives a\n"
        "server. A condition has =, <, <=, >, >=, BETWEEN, IN, IS NULL and IS NOT NULL,\n"
        "joined by AND.\n\n"
        "The servers compute --aggregate, at one snapshot. Its list has count(*), count(a),\n"
        "sum(a), sum(a * b), min(a) and max(a), each perhaps with AS and a name. Groups come\n"
        "sorted. Sums of integers and decimals are exact, or fail if they overflow.",
    .examples =
        "puku scan sales --limit 10\n"
        "puku scan sales --columns shop,total --where \"day >= '2025-03-01' and shop in (1, 2)\"\n"
        "puku scan sales --as-of -5m --count\n"
        "puku scan sales --aggregate \"count(*), sum(price * amount) as revenue\" --group-by shop\n"
        "puku scan sales --since -10m --ordered\n"
        "puku scan sales --format csv > sales.csv",
    .flags = FLAGS(&columns_flag, &where_flag, &as_of_flag, &since_flag, &ordered_flag, &limit_flag,
                   &count_flag, &aggregate_flag, &group_by_flag, &diff_altered_flag, &format_flag,
                   &formulas_flag, CLIENT_FLAGS),
    .run = run,
};
