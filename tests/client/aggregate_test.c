/* aggregate_test.c: aggregations, and how they go with a scanner's settings. */
#include "tests/client/fixture.h"

enum { ROWS = 5000, VALUES_OF_V = 5 };

struct result {
    struct ArrowSchema schema;
    struct ArrowArray batch; /* Without release if there are no rows. */
    puku_instant instant;
};

static struct result run(const puku_scanner *scanner, const puku_aggregation *aggregation) {
    struct result result;
    struct ArrowArrayStream stream;
    struct ArrowArray end;
    assert_ok(puku_scanner_aggregate(scanner, aggregation, &stream));
    result.instant = puku_stream_instant(&stream);
    assert_int_equal(stream.get_schema(&stream, &result.schema), 0);
    assert_int_equal(stream.get_next(&stream, &result.batch), 0);
    assert_int_equal(stream.get_next(&stream, &end), 0);
    assert_null(end.release);
    stream.release(&stream);
    return result;
}

static int64_t number(const struct result *result, size_t column, size_t row) {
    puku_value value = puku_batch_value(&result->schema, &result->batch, column, row);
    assert_int_equal(value.kind, PUKU_VALUE_INT);
    return value.as.integer;
}

static void release(struct result *result) {
    if (result->batch.release) result->batch.release(&result->batch);
    result->schema.release(&result->schema);
}

static int64_t only_number(const puku_scanner *scanner, const puku_aggregation *aggregation) {
    struct result result = run(scanner, aggregation);
    int64_t only = number(&result, 0, 0);
    release(&result);
    return only;
}

/* v is k / 1000. */
static puku_table *filled(puku_client *client, const char *name) {
    puku_table *table = create_and_open(client, pairs_spec(name, 3), name);
    for (int64_t v = 0; v < VALUES_OF_V; v++) upsert_range(table, 1000 * v, 1000 * (v + 1), v);
    return table;
}

static void test_groups_come_sorted_however_many_replies_they_take(void **state) {
    puku_table *table = filled(*state, "grouped");
    puku_scanner *scanner = puku_scanner_new(table);
    puku_aggregation *aggregation = puku_aggregation_new();
    puku_aggregation_group_by(aggregation, NAMES("v"));
    puku_aggregation_add(aggregation, NULL, PUKU_COUNT, NAMES("k"));
    puku_aggregation_add(aggregation, NULL, PUKU_SUM, NAMES("k", "v"));
    puku_aggregation_add(aggregation, "last", PUKU_MAX, NAMES("k"));
    for (uint32_t bytes = 0; bytes <= 1; bytes++) {
        puku_scanner_set_batch_bytes(scanner, 100 * bytes);
        struct result result = run(scanner, aggregation);
        assert_string_equal(result.schema.children[1]->name, "count(k)");
        assert_string_equal(result.schema.children[2]->name, "sum(k * v)");
        assert_string_equal(result.schema.children[3]->name, "last");
        assert_int_equal(result.batch.length, VALUES_OF_V);
        for (int64_t v = 0; v < VALUES_OF_V; v++) {
            assert_int_equal(number(&result, 0, v), v);
            assert_int_equal(number(&result, 1, v), 1000);
            assert_int_equal(number(&result, 2, v), v * (1000000 * v + 499500));
            assert_int_equal(number(&result, 3, v), 1000 * v + 999);
        }
        release(&result);
    }
    for (int64_t limit = 0; limit <= 2; limit++) {
        puku_scanner_set_limit(scanner, limit);
        struct result result = run(scanner, aggregation);
        assert_int_equal(result.batch.length, limit);
        if (limit) assert_int_equal(number(&result, 1, limit - 1), 1000);
        release(&result);
    }
    puku_aggregation_free(aggregation);
    puku_scanner_free(scanner);
    puku_table_close(table);
}

static void test_a_scanner_says_which_rows_and_when(void **state) {
    puku_table *table = filled(*state, "chosen");
    puku_scanner *scanner = puku_scanner_new(table);
    puku_aggregation *sum = puku_aggregation_new();
    puku_aggregation_add(sum, NULL, PUKU_SUM, NAMES("v"));
    struct result first = run(scanner, sum);
    upsert_range(table, 0, ROWS, 10);
    assert_int_equal(only_number(scanner, sum), 10 * ROWS);
    puku_scanner_read_at(scanner, first.instant);
    assert_int_equal(only_number(scanner, sum), 10000);
    release(&first);

    puku_alter *alter = puku_alter_new(table);
    puku_alter_rename_column(alter, "v", "w");
    assert_ok(apply_and_free(alter));
    puku_scanner_where(scanner, "v", PUKU_GE, puku_int(3));
    puku_scanner_set_key_range(scanner, NO_BOUND, VALUES(puku_int(4500)), 0);
    puku_parts *parts;
    assert_ok(puku_scanner_split(scanner, 0, &parts));
    int64_t total = 0;
    for (size_t i = 0; i < puku_parts_count(parts); i++) {
        puku_scanner_set_part(scanner, puku_parts_get(parts, i));
        total += only_number(scanner, sum);
    }
    assert_int_equal(total, 3 * 1000 + 4 * 500);
    puku_parts_free(parts);
    puku_aggregation_free(sum);
    puku_scanner_free(scanner);
    puku_table_close(table);
}

static void test_mistakes_are_named(void **state) {
    static const struct {
        puku_function function;
        size_t count;
        const char *columns[4], *name, *phrase;
    } cases[] = {
        {PUKU_SUM, 0, {0}, NULL, "sum takes one column, or two"},
        {PUKU_SUM, 4, {"k", "v", "v", "v"}, NULL, "sum takes one column, or two or three"},
        {PUKU_MIN, 2, {"k", "v"}, NULL, "min takes one column"},
        {PUKU_SUM, 2, {"k", NULL}, NULL, "a column's name is NULL"},
        {9, 1, {"k"}, NULL, "function 9 is unknown"},
        {PUKU_MAX, 1, {"k"}, "v", "two columns of the result are named \"v\""},
        {PUKU_MAX, 1, {"k"}, "", "name is empty"},
    };
    puku_table *table = create_and_open(*state, pairs_spec("mistaken", 2), "mistaken");
    puku_scanner *scanner = puku_scanner_new(table);
    struct ArrowArrayStream stream;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        puku_aggregation *wrong = puku_aggregation_new();
        puku_aggregation_group_by(wrong, NAMES("v"));
        puku_aggregation_add(wrong, cases[i].name, cases[i].function, cases[i].columns,
                             cases[i].count);
        assert_fails(puku_scanner_aggregate(scanner, wrong, &stream), PUKU_INVALID,
                     cases[i].phrase);
        assert_null(stream.release);
        puku_aggregation_free(wrong);
    }
    puku_aggregation *groups = puku_aggregation_new();
    assert_fails(puku_scanner_aggregate(scanner, groups, &stream), PUKU_INVALID, "neither");
    puku_aggregation_group_by(groups, NAMES("x"));
    assert_fails(puku_scanner_aggregate(scanner, groups, &stream), PUKU_NOT_FOUND, "column \"x\"");
    puku_aggregation_group_by(groups, NAMES(NULL));
    assert_fails(puku_scanner_aggregate(scanner, groups, &stream), PUKU_INVALID, "name is NULL");
    puku_aggregation_group_by(groups, NAMES("v", "v"));
    assert_fails(puku_scanner_aggregate(scanner, groups, &stream), PUKU_INVALID, "twice");
    puku_aggregation_group_by(groups, NAMES("v"));
    puku_scanner_read_changes(scanner, 1, 0);
    assert_fails(puku_scanner_aggregate(scanner, groups, &stream), PUKU_INVALID, "changes");
    puku_aggregation_free(groups);
    puku_scanner_free(scanner);
    puku_table_close(table);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_groups_come_sorted_however_many_replies_they_take),
        cmocka_unit_test(test_a_scanner_says_which_rows_and_when),
        cmocka_unit_test(test_mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, connect_to_cluster, disconnect);
}
