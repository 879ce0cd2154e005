/* Aggregates of a tablet's rows, folded as a server does and merged as a client does, against those
 * worked out from a plain scan, one cell at a time. */
#include <math.h>

#include "base/log.h"
#include "model/aggregate/aggregator.h"
#include "model/aggregate/groups.h"
#include "tests/unit/tablet/table.h"
#include "tserver/scan/fold.h"

enum { SEEDS = 12, QUERIES = 40, MAX_ROWS = 3000, MAX_AGGREGATES = 4, MAX_GROUPED = 4 };

static const struct column all_types[] = {
    {.name = "k", .type = TYPE_INT32},
    {.name = "i8", .type = TYPE_INT8},
    {.name = "i16", .type = TYPE_INT16},
    {.name = "i64", .type = TYPE_INT64},
    {.name = "d9", .type = TYPE_DECIMAL32, .precision = 9, .scale = 2},
    {.name = "d18", .type = TYPE_DECIMAL64, .precision = 18, .scale = 4},
    {.name = "d38", .type = TYPE_DECIMAL128, .precision = 38, .scale = 10},
    {.name = "f", .type = TYPE_FLOAT},
    {.name = "d", .type = TYPE_DOUBLE},
    {.name = "ok", .type = TYPE_BOOL},
    {.name = "at", .type = TYPE_TIMESTAMP},
    {.name = "s", .type = TYPE_STRING},
    {.name = "b", .type = TYPE_BINARY},
};

enum { COLUMNS = COUNT_OF(all_types), NUMBERS = 9 }; /* The first so many can be summed. */

/* Drawing rows */

struct style {
    uint64_t distinct, null_one_in;
    bool has_extremes;
};

static __int128 draw_integer(struct random *random, const struct column *column, bool extreme) {
    if (column->type == TYPE_BOOL) return random_one_in(random, 2);
    if (!extreme) return (__int128)random_below(random, 200) - 100;
    bool is_decimal = type_is_decimal(column->type);
    __int128 highest = is_decimal ? decimal_highest(column->precision)
                                  : ((__int128)1 << (8 * column->width - 1)) - 1;
    return random_one_in(random, 2) ? highest : -highest - !is_decimal;
}

static struct cell draw_cell(struct random *outer, const struct column *column, struct style style,
                             struct arena *arena) {
    static const double odd_reals[] = {0.0, -0.0, NAN, -NAN, INFINITY, -INFINITY};
    if (column->nullable && random_one_in(outer, style.null_one_in)) return cell_null();
    struct random random = {random_below(outer, style.distinct) + 1000 * style.distinct};
    bool extreme = random_one_in(&random, 3) && style.has_extremes;
    uint8_t *bytes = arena_alloc(arena, 32);
    if (column->physical == PHYS_BYTES) {
        size_t size = random_below(&random, extreme ? 32 : 10);
        if (style.distinct % 3 == 0) size = random_one_in(outer, 300) ? 2 * (size % 2) : 1;
        memset(bytes, 0, size); /* So many differ only in their size, or in one byte. */
        if (size) bytes[random_below(&random, size)] = "\0a\xff"[random_below(&random, 3)];
        return cell_of(slice_of(bytes, size));
    }
    __int128 integer = draw_integer(&random, column, extreme);
    double real =
        extreme ? odd_reals[random_below(&random, COUNT_OF(odd_reals))] : (double)integer / 4;
    memcpy(bytes, &integer, sizeof integer);
    if (column->type == TYPE_DOUBLE) memcpy(bytes, &real, sizeof real);
    if (column->type == TYPE_FLOAT) memcpy(bytes, &(float){(float)real}, sizeof(float));
    return cell_of(slice_of(bytes, column->width));
}

static void write_random_rows(struct rig *rig, struct random *random, const struct style *styles,
                              size_t count) {
    const struct schema *schema = schema_of(rig->tablet);
    struct arena arena CLEANUP(arena_release) = {0};
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    for (size_t i = 0; i < count; i++) {
        int32_t key = (int32_t)random_below(random, 2 * (uint64_t)MAX_ROWS);
        struct cell row[COLUMNS] = {cell_of(slice_of(&key, sizeof key))};
        bool deletes = random_one_in(random, 10);
        for (size_t c = 1; c < COLUMNS && !deletes; c++)
            row[c] = draw_cell(random, &schema->columns[c], styles[c], &arena);
        row_writer_add(&writer, schema, deletes ? OP_DELETE_IGNORE : OP_UPSERT, row);
    }
    struct write_request request = {NULL, schema, .ops = row_writer_ops(&writer)};
    assert_int_equal(refusal_of(rig->tablet, &request), 0);
}

/* Some of its rows are flushed, and some of those dead. */
static void start_random_tablet(struct rig *rig, struct random *random) {
    struct column columns[COLUMNS];
    struct style styles[COLUMNS];
    for (uint32_t c = 0; c < COLUMNS; c++) {
        columns[c] = all_types[c];
        columns[c].id = c;
        columns[c].nullable = c > 0 && random_one_in(random, 2);
        styles[c] = (struct style){2 + random_below(random, 1U << random_below(random, 10)),
                                   1U << random_below(random, 12), random_one_in(random, 2)};
    }
    struct tablet_definition definition CLEANUP(tablet_definition_release) = {.table_name = "t"};
    assert_ok(schema_new(columns, COLUMNS, 1, &definition.schema));
    rig_start(rig, 1, (struct store_options){.block_cache_bytes = MIB}, NULL, &definition);
    write_random_rows(rig, random, styles, 1 + random_below(random, MAX_ROWS));
    flush(rig);
    write_random_rows(rig, random, styles, 1 + random_below(random, MAX_ROWS / 2));
}

/* The two ways */

static struct error *aggregate_by_folding(struct rig *rig, const struct scan_spec *spec,
                                          const struct aggregation *aggregation, size_t reply_bytes,
                                          struct batch *out) {
    struct scanner *scanner;
    assert_ok(scanner_open(rig->tablet, spec, &scanner));
    struct fold *fold = fold_new(aggregation, scanner, rig->env, &rig->memory);
    struct aggregator *merged = aggregator_new(aggregation, env_random(rig->env));
    struct error *err = NULL;
    for (bool more = true; more && !err;) {
        err = fold_step(fold, reply_bytes, &more);
        if (err || (more && !fold_is_full(fold, reply_bytes))) continue;
        struct batch partials CLEANUP(batch_release);
        fold_take(fold, &partials);
        aggregator_add_partials(merged, &partials);
    }
    if (!err) err = aggregator_finish(merged, out);
    aggregator_free(merged);
    fold_free(fold);
    scanner_close(scanner);
    return err;
}

/* The rows of a plain scan, and a list of them in order of group. */
struct plain {
    const struct aggregation *aggregation;
    struct batch rows;
    size_t *order;
};

static int compare_cells(enum physical physical, struct cell a, struct cell b) {
    if (a.state == CELL_NULL || b.state == CELL_NULL) return COMPARE(b.state, a.state);
    return value_compare(physical, cell_value(a), cell_value(b));
}

static int by_group(const void *a, const void *b, void *arg) {
    const struct plain *plain = arg;
    int order = 0;
    for (size_t i = 0; i < plain->aggregation->group_count && !order; i++) {
        const struct vector *vector = &plain->rows.columns[i];
        order = compare_cells(vector->physical, vector_cell(vector, *(const size_t *)a),
                              vector_cell(vector, *(const size_t *)b));
    }
    return order;
}

static void scan_plainly(struct rig *rig, const struct scan_spec *spec, struct plain *plain) {
    struct scanner *scanner;
    assert_ok(scanner_open(rig->tablet, spec, &scanner));
    scanner_init_batch(scanner, &plain->rows);
    for (bool more = true; more;) assert_ok(scanner_next(scanner, &plain->rows, GIB, &more));
    scanner_close(scanner);
    plain->order = xcalloc(plain->rows.row_count, sizeof *plain->order);
    for (size_t i = 0; i < plain->rows.row_count; i++) plain->order[i] = i;
    qsort_r(plain->order, plain->rows.row_count, sizeof *plain->order, by_group, plain);
}

static void plain_release(struct plain *plain) {
    batch_release(&plain->rows);
    free(plain->order);
}

struct expected {
    int64_t count;
    struct cell extreme;
    __int128 high, low; /* An exact sum, in units of 10^19 and of 1. */
    bool product_overflows;
    double real, magnitude;
};

static bool is_real(const struct column *column) {
    return column->type == TYPE_FLOAT || column->type == TYPE_DOUBLE;
}

static void expect_extreme(struct expected *expected, const struct column *column, struct cell cell,
                           int sign) {
    int order = expected->count == 1 ? sign
                                     : value_compare(column->physical, cell_value(cell),
                                                     cell_value(expected->extreme));
    if (order == 0 && is_real(column)) order = signbit(value_to_real(cell_value(cell))) ? -1 : 1;
    if (order * sign > 0) expected->extreme = cell;
}

static void expect_row(struct expected *expected, const struct plain *plain,
                       const struct aggregate *aggregate, size_t row) {
    struct cell cells[AGGREGATE_MAX_OPERANDS] = {0};
    for (size_t i = 0; i < aggregate->operand_count; i++) {
        cells[i] = vector_cell(&plain->rows.columns[aggregate->operands[i]], row);
        if (cells[i].state == CELL_NULL) return;
    }
    expected->count++;
    if (aggregate->function == AGGREGATE_MIN || aggregate->function == AGGREGATE_MAX)
        expect_extreme(expected, &plain->aggregation->inputs[aggregate->operands[0]], cells[0],
                       aggregate->function == AGGREGATE_MAX ? 1 : -1);
    if (aggregate->function != AGGREGATE_SUM) return;

    __int128 exact = 1;
    double real = 1;
    for (size_t i = 0; i < aggregate->operand_count; i++) {
        const struct column *column = &plain->aggregation->inputs[aggregate->operands[i]];
        __int128 factor = is_real(column) ? 0 : value_to_integer(cell_value(cells[i]));
        factor += aggregate->offsets[i];
        real *= is_real(column) ? value_to_real(cell_value(cells[i]))
                                : (double)factor / (double)power_of_ten(column->scale);
        bool overflows = factor && MAX(exact, -exact) > decimal_highest(38) / MAX(factor, -factor);
        expected->product_overflows |= overflows;
        exact = overflows ? 0 : exact * factor;
    }
    expected->high += exact / power_of_ten(19);
    expected->low += exact % power_of_ten(19);
    expected->real += real;
    expected->magnitude += fabs(real);
}

/* False if it does not fit the type. */
static bool exact_total(const struct expected *expected, enum type type, __int128 *total) {
    __int128 unit = power_of_ten(19), high = expected->high + expected->low / unit;
    if (expected->product_overflows || MAX(high, -high) > unit) return false;
    *total = high * unit + expected->low % unit;
    if (type == TYPE_INT64) return *total >= INT64_MIN && *total <= INT64_MAX;
    return MAX(*total, -*total) <= decimal_highest(38);
}

static bool reals_agree(double got, double wanted, double slack) {
    if (isnan(wanted)) return isnan(got);
    if (isinf(wanted) || slack == 0) return got == wanted && !signbit(got) == !signbit(wanted);
    return fabs(got - wanted) <= slack;
}

static bool agrees(const struct expected *expected, enum aggregate_function function,
                   const struct column *result, struct cell got) {
    if (function != AGGREGATE_COUNT && expected->count == 0) return got.state == CELL_NULL;
    if (got.state != CELL_VALUE) return false;
    struct slice value = cell_value(got);
    __int128 total;
    if (function == AGGREGATE_COUNT) return value_to_integer(value) == expected->count;
    if (function == AGGREGATE_SUM && is_real(result))
        return reals_agree(value_to_real(value), expected->real, expected->magnitude * 1e-12);
    if (function == AGGREGATE_SUM)
        return exact_total(expected, result->type, &total) && value_to_integer(value) == total;
    if (!is_real(result)) return cell_equal(got, expected->extreme);
    return reals_agree(value_to_real(value), value_to_real(cell_value(expected->extreme)), 0);
}

/* Checks a row of got, unless that is NULL. Says whether a sum of the group overflows. */
static bool check_group(const struct plain *plain, size_t begin, size_t end,
                        const struct batch *got, size_t row) {
    const struct aggregation *aggregation = plain->aggregation;
    struct arena arena CLEANUP(arena_release) = {0};
    bool overflows = false;
    if (got) assert_true(row < got->row_count);
    for (size_t i = 0; got && i < aggregation->group_count; i++)
        assert_int_equal(compare_cells(got->columns[i].physical, vector_cell(&got->columns[i], row),
                                       vector_cell(&plain->rows.columns[i], plain->order[begin])),
                         0);
    for (size_t i = 0; i < aggregation->aggregate_count; i++) {
        const struct aggregate *aggregate = &aggregation->aggregates[i];
        struct column result = aggregate_result(aggregate, aggregation->inputs, &arena);
        struct expected expected = {.real = -0.0};
        for (size_t at = begin; at < end; at++)
            expect_row(&expected, plain, aggregate, plain->order[at]);
        overflows |= aggregate_is_exact_sum(aggregate, aggregation->inputs) &&
                     !exact_total(&expected, result.type, &(__int128){0});
        if (got && !agrees(&expected, aggregate->function, &result,
                           vector_cell(&got->columns[aggregation->group_count + i], row)))
            FAIL("%s is wrong in row %zu", result.name, row);
    }
    return overflows;
}

/* Says whether it overflowed, as it should. */
static bool check_query(struct rig *rig, const struct scan_spec *spec,
                        const struct aggregation *aggregation, size_t reply_bytes) {
    struct plain plain CLEANUP(plain_release) = {aggregation, .order = NULL};
    struct batch got CLEANUP(batch_release) = {0};
    scan_plainly(rig, spec, &plain);
    struct error *err = aggregate_by_folding(rig, spec, aggregation, reply_bytes, &got);
    size_t rows = plain.rows.row_count, groups = 0;
    bool overflows = false;
    for (size_t begin = 0, end = 0; begin < rows || groups + aggregation->group_count == 0;
         begin = end) {
        while (end < rows && by_group(&plain.order[begin], &plain.order[end], &plain) == 0) end++;
        overflows |= check_group(&plain, begin, end, err ? NULL : &got, groups++);
    }
    if (overflows) {
        assert_fails(err, ERR_INVALID, "overflows");
    } else {
        assert_ok(err);
        assert_int_equal(got.row_count, groups);
    }
    return overflows;
}

/* Drawing queries */

static struct aggregate draw_aggregate(struct random *random, const struct column *inputs,
                                       const size_t *place_of) {
    struct aggregate aggregate = {AGGREGATE_COUNT + random_below(random, 4), .operand_count = 1};
    bool sums = aggregate.function == AGGREGATE_SUM;
    if (aggregate.function == AGGREGATE_COUNT) aggregate.operand_count = random_below(random, 2);
    if (sums) aggregate.operand_count += random_below(random, 3);
    for (size_t i = 0; i < aggregate.operand_count; i++)
        aggregate.operands[i] = place_of[random_below(random, sums ? NUMBERS : COLUMNS)];
    bool has_offsets = aggregate_is_exact_sum(&aggregate, inputs) && random_one_in(random, 2);
    for (size_t i = 0; has_offsets && i < aggregate.operand_count; i++)
        aggregate.offsets[i] = (int64_t)random_below(random, 200) - 100;
    return aggregate;
}

static bool check_random_query(struct rig *rig, struct random *random) {
    const struct schema *schema = schema_of(rig->tablet);
    struct arena arena CLEANUP(arena_release) = {0};
    size_t columns[COLUMNS] = {0}, place_of[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++) {
        size_t at = random_below(random, i + 1);
        columns[i] = columns[at];
        columns[at] = i;
    }
    struct column inputs[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++) {
        inputs[i] = schema->columns[columns[i]];
        place_of[columns[i]] = i;
    }
    struct aggregate aggregates[MAX_AGGREGATES];
    struct aggregation aggregation = {inputs, COLUMNS, .aggregates = aggregates};
    if (!random_one_in(random, 3)) aggregation.group_count = 1 + random_below(random, MAX_GROUPED);
    for (size_t wanted = 1 + random_below(random, MAX_AGGREGATES);
         aggregation.aggregate_count < wanted;) {
        aggregates[aggregation.aggregate_count++] = draw_aggregate(random, inputs, place_of);
        struct error *err = aggregation_check(&aggregation);
        if (!err) continue;
        assert_fails(err, ERR_INVALID, "twice");
        aggregation.aggregate_count--;
    }

    struct predicate below;
    int32_t bound = (int32_t)random_below(random, 1U << random_below(random, 14));
    assert_ok(
        predicate_compare(schema, 0, COMPARE_LT, slice_of(&bound, sizeof bound), &arena, &below));
    struct scan_spec spec = {.columns = columns,
                             .column_count = COLUMNS,
                             .predicates = &below,
                             .predicate_count = random_below(random, 2),
                             .snapshot = TIMESTAMP_NEVER,
                             .limit = SCAN_NO_LIMIT};
    return check_query(rig, &spec, &aggregation, KIB << random_below(random, 14));
}

static void test_aggregates_agree_with_a_plain_scan(void **state UNUSED) {
    size_t overflows = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct random random = {seed};
        struct rig rig;
        start_random_tablet(&rig, &random);
        for (size_t i = 0; i < QUERIES; i++) overflows += check_random_query(&rig, &random);
        rig_stop(&rig);
    }
    assert_in_range(overflows, 1, SEEDS * QUERIES / 4);
}

/* Set plots */

/* Each value is a tablet's whole share. */
static struct error *sum_decimals(const __int128 *values, size_t count, __int128 *total) {
    struct column input = {"a", .type = TYPE_DECIMAL128, .physical = PHYS_I128, .precision = 38};
    struct aggregate sum = {AGGREGATE_SUM, .operand_count = 1};
    struct aggregation aggregation = {&input, 1, 0, &sum, 1};
    struct aggregator *tablet = aggregator_new(&aggregation, 1),
                      *all = aggregator_new(&aggregation, 2);
    for (size_t i = 0; i < count; i++) {
        struct batch rows CLEANUP(batch_release), partials CLEANUP(batch_release);
        batch_init(&rows, &(struct schema){.columns = &input}, NULL, 1);
        rows.row_count = 4;
        vector_append_repeated(rows.columns, cell_of(slice_of(&values[i], sizeof *values)), 4);
        assert_ok(aggregator_add_rows(tablet, &rows, &(size_t){0}, SIZE_MAX));
        aggregator_take_partials(tablet, &partials);
        aggregator_add_partials(all, &partials);
    }
    struct batch result CLEANUP(batch_release);
    struct error *err = aggregator_finish(all, &result);
    if (!err) *total = value_to_integer(cell_value(vector_cell(result.columns, 0)));
    aggregator_free(tablet);
    aggregator_free(all);
    return err;
}

static void test_only_the_total_must_fit(void **state UNUSED) {
    __int128 most = decimal_highest(38), total = 0;
    assert_ok(sum_decimals((__int128[]){most, most, 5, -most, -most}, 5, &total));
    assert_true(total == 20);
    assert_ok(sum_decimals((__int128[]){-most / 4}, 1, &total));
    assert_true(total == 3 - most);
    assert_fails(sum_decimals((__int128[]){-most / 4, -1}, 2, &total), ERR_INVALID,
                 "sum(a) overflows: the total does not fit DECIMAL(38,0)");
    /* The low 128 bits of this one are zero. */
    assert_fails(sum_decimals((__int128[]){(__int128)1 << 126}, 1, &total), ERR_INVALID,
                 "overflows");
}

/* Column i of a row has these bits flipped for bit i of the row's number, and the next has those.
 */
static size_t collisions_among_flips(uint64_t these, uint64_t those, uint64_t seed) {
    enum { WIDTH = AGGREGATION_MAX_GROUP_COLUMNS, ROWS = 1 << (WIDTH - 1) };
    static union chunk_room room;
    struct column columns[WIDTH];
    for (size_t i = 0; i < WIDTH; i++)
        columns[i] = (struct column){"a", .type = TYPE_INT64, .physical = PHYS_I64};
    struct batch rows CLEANUP(batch_release);
    batch_init(&rows, &(struct schema){.columns = columns}, NULL, WIDTH);
    for (size_t row = 0; row < ROWS; row++) {
        for (size_t i = 0; i < WIDTH; i++) {
            uint64_t value = (row >> i & 1 ? these : 0) ^ (row << 1 >> i & 1 ? those : 0);
            vector_append(&rows.columns[i], cell_of(slice_of(&value, sizeof value)));
        }
    }
    struct groups *groups = groups_new(columns, WIDTH, seed);
    groups_find_runs(groups, rows.columns, (struct chunk){.count = ROWS}, &room);
    assert_int_equal(groups_count(groups), ROWS);
    size_t collisions = groups_collisions(groups);
    groups_free(groups);
    return collisions;
}

/* If products were cut to 64 bits and rotated, one of these would collide under every seed. */
static void test_which_groups_collide_depends_on_the_seed(void **state UNUSED) {
    struct random random = {1};
    for (unsigned bit = 0; bit < 64; bit++) {
        size_t least = SIZE_MAX, most = 0;
        for (size_t i = 0; i < 8; i++) {
            size_t count =
                collisions_among_flips(UINT64_C(1) << 63, UINT64_C(1) << bit, random_next(&random));
            least = MIN(least, count);
            most = MAX(most, count);
        }
        assert_true(least < most && most < 200);
    }
}

static int start_table(void **state) {
    return table_start(state, 64 * KIB);
}

static struct error *count_read(void *arg, enum sim_file_call call, const char *path UNUSED) {
    *(size_t *)arg += call == SIM_READ;
    return NULL;
}

static size_t reads_to_count(struct rig *rig, size_t operand_count, int64_t expected) {
    static const size_t nullable[] = {3};
    struct aggregate count = {AGGREGATE_COUNT, .operand_count = operand_count};
    struct aggregation aggregation = {&schema_of(rig->tablet)->columns[nullable[0]], operand_count,
                                      0, &count, 1};
    struct scan_spec spec = {.columns = nullable,
                             .column_count = operand_count,
                             .snapshot = next_position(rig->tablet, 1).timestamp,
                             .limit = SCAN_NO_LIMIT};
    struct batch result CLEANUP(batch_release) = {0};
    size_t reads = 0;
    sim_set_disk_faults(rig->machine, count_read, &reads);
    assert_ok(aggregate_by_folding(rig, &spec, &aggregation, MIB, &result));
    sim_set_disk_faults(rig->machine, NULL, NULL);
    assert_true(value_to_integer(cell_value(vector_cell(result.columns, 0))) == expected);
    return reads;
}

static void test_counting_a_flushed_table_reads_no_page(void **state) {
    struct rig *rig = *state;
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = 20000});
    flush(rig);
    write_rows(rig->tablet, (struct rows){OP_DELETE, .count = 100, .stride = 150});
    write_rows(rig->tablet, (struct rows){OP_UPSERT, 1, 100, .value = 1, .stride = 150});
    flush(rig);
    rig_restart(rig, false); /* To empty the cache. */
    assert_int_equal(reads_to_count(rig, 0, 19900), 0);
    assert_true(reads_to_count(rig, 1, 19900) > 0);
}

static void test_many_groups_come_in_bounded_parts_and_are_charged(void **state) {
    enum { ROWS = 30000, REPLY_BYTES = 256 << 10 };
    static const size_t columns[] = {3};
    struct rig *rig = *state;
    write_rows(rig->tablet, (struct rows){OP_INSERT, .count = ROWS});
    struct aggregate count = {.function = AGGREGATE_COUNT};
    struct aggregation by_text = {&schema_of(rig->tablet)->columns[3], 1, 1, &count, 1};
    struct scan_spec spec = {
        .columns = columns, .column_count = 1, .snapshot = TIMESTAMP_NEVER, .limit = SCAN_NO_LIMIT};
    struct scanner *scanner;
    assert_ok(scanner_open(rig->tablet, &spec, &scanner));
    size_t before = budget_used(&rig->memory), groups = 0;
    struct fold *fold = fold_new(&by_text, scanner, rig->env, &rig->memory);
    for (bool more = true; more;) {
        struct batch partials CLEANUP(batch_release);
        if (groups > ROWS / 2) rig->memory.limit = 0;
        assert_ok(fold_step(fold, rig->memory.limit ? REPLY_BYTES : GIB, &more));
        assert_in_range(budget_used(&rig->memory) - before, more ? REPLY_BYTES : 0,
                        6 * REPLY_BYTES);
        fold_take(fold, &partials);
        assert_true(batch_size(&partials) < REPLY_BYTES);
        groups += partials.row_count;
    }
    assert_int_equal(groups, ROWS);
    fold_free(fold);
    scanner_close(scanner);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_aggregates_agree_with_a_plain_scan),
        cmocka_unit_test(test_only_the_total_must_fit),
        cmocka_unit_test(test_which_groups_collide_depends_on_the_seed),
        cmocka_unit_test_setup_teardown(test_counting_a_flushed_table_reads_no_page, start_table,
                                        table_stop),
        cmocka_unit_test_setup_teardown(test_many_groups_come_in_bounded_parts_and_are_charged,
                                        start_table, table_stop),
    };
    log_set_level(LOG_ERROR);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
