#include "client/api/value.h"

#include <math.h>

#include "base/random.h"
#include "client/api/condition.h"
#include "client/api/row.h"
#include "client/api/spec.h"
#include "tests/unit/test.h"

enum { BOOL, TINY, BIG, DAY, REAL, WIDE_REAL, MONEY, HUGE_DECIMAL, TEXT, CODE, BYTES };

static int make_schema(void **state) {
    static const struct column columns[] = {
        [BOOL] = {.name = "bool", .type = TYPE_BOOL, .nullable = true},
        [TINY] = {.name = "tiny", .type = TYPE_INT8},
        [BIG] = {.name = "big", .type = TYPE_INT64},
        [DAY] = {.name = "day", .type = TYPE_DATE},
        [REAL] = {.name = "real", .type = TYPE_FLOAT},
        [WIDE_REAL] = {.name = "wide", .type = TYPE_DOUBLE},
        [MONEY] = {.name = "money", .type = TYPE_DECIMAL32, .precision = 3, .scale = 1},
        [HUGE_DECIMAL] = {.name = "huge", .type = TYPE_DECIMAL128, .precision = 38, .scale = 30},
        [TEXT] = {.name = "text", .type = TYPE_STRING},
        [CODE] = {.name = "code", .type = TYPE_VARCHAR, .length = 2},
        [BYTES] = {.name = "bytes", .type = TYPE_BINARY},
    };
    assert_ok(schema_new(columns, COUNT_OF(columns), 0, (struct schema **)state));
    return 0;
}

static int free_schema(void **state) {
    schema_unref(*state);
    return 0;
}

static void test_a_column_takes_only_what_it_can_hold(void **state) {
    static const char zeros[SCHEMA_MAX_CELL + 1];
    const struct schema *schema = *state;
    const struct {
        size_t column;
        puku_value value;
        const char *refusal;
    } cases[] = {
        {BOOL, puku_null(), NULL},
        {BOOL, puku_int(1), "an integer"},
        {TINY, puku_null(), "cannot be null"},
        {TINY, puku_int(-128), NULL},
        {TINY, puku_int(128), "\"tiny\" is INT8, and cannot take 128"},
        {TINY, puku_double(1), "floating-point"},
        {TINY, puku_decimal(1270, 1), NULL},
        {TINY, (puku_value){.kind = 99}, "unknown kind"},
        {BIG, puku_int(INT64_MIN), NULL},
        {BIG, puku_decimal128(0, (uint64_t)1 << 63, 0), "of that size"},
        {DAY, puku_int(2932896), NULL},
        {DAY, puku_int(2932897), "2932897"},
        {DAY, puku_decimal(1, 0), "a decimal"},
        {REAL, puku_double(INFINITY), NULL},
        {REAL, puku_double(-1e39), "-1e+39"},
        {MONEY, puku_decimal(-99900, 3), NULL},
        {MONEY, puku_decimal(105, 2), "after the point"},
        {MONEY, puku_int(100), "DECIMAL(3,1), and cannot take 100"},
        {MONEY, puku_decimal(1, INT32_MIN), "of that size"},
        {MONEY, puku_decimal(-1, INT32_MAX), "after the point"},
        {MONEY, puku_decimal(0, INT32_MAX), NULL},
        {HUGE_DECIMAL, puku_int(99999999), NULL},
        {HUGE_DECIMAL, puku_int(100000000), "100000000"},
        {HUGE_DECIMAL, puku_int(INT64_MIN), "cannot take"},
        {TEXT, puku_string("\xff"), "not UTF-8"},
        {CODE, puku_string("\u00e4\u20ac"), NULL},
        {CODE, puku_string("abc"), "3 characters"},
        {BYTES, puku_string("\xff"), NULL},
        {BYTES, puku_bytes(zeros, SCHEMA_MAX_CELL), NULL},
        {BYTES, puku_bytes(zeros, sizeof zeros), "64 KiB"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct value_room room;
        struct cell cell;
        const struct column *column = &schema->columns[cases[i].column];
        struct error *err = value_import(column, cases[i].value, &room, &cell);
        if (cases[i].refusal ? !err || !strstr(err->text, cases[i].refusal) : err != NULL)
            FAIL("case %zu: %s", i, err ? err->text : "accepted");
        error_free(err);
    }
}

/* Sets one random value in both rows: in the first by its typed setter. */
static void set_both(puku_row *typed, puku_row *general, size_t column, struct random *random) {
    static const char *const texts[] = {
        "", "ab", "abc", "\xc3\xa4z", "seven..\xff", "eight...\xff", NULL};
    static const int64_t edges[] = {0, 127, 999, 719162, 2932896, INT64_MAX - 1};
    int64_t number = edges[random_below(random, COUNT_OF(edges))] + random_one_in(random, 2);
    if (random_one_in(random, 2)) number = -number - random_one_in(random, 2);
    int scale = random_one_in(random, 4) ? 30 : (int)random_below(random, 3);
    const char *text = texts[random_below(random, COUNT_OF(texts))];
    puku_value values[] = {puku_int(number), puku_decimal(number, scale),
                           puku_double((double)number), puku_string(text)};
    size_t choice = random_below(random, COUNT_OF(values));
    bool taken = choice == 0   ? puku_row_set_int(typed, column, number)
                 : choice == 1 ? puku_row_set_decimal(typed, column, number, scale)
                 : choice == 2 ? puku_row_set_double(typed, column, (double)number)
                               : puku_row_set_string(typed, column, text);
    assert_int_equal(taken, puku_row_set(general, column, values[choice]));
}

static void test_the_typed_setters_agree_with_the_general_one(void **state) {
    struct schema *schema = *state;
    struct client_table core = {.definition = {.name = "t"}};
    puku_table table = {.refs = 1, .core = &core, .schema = schema};
    puku_row *typed = puku_row_new(&table), *general = puku_row_new(&table);
    struct random random = {2};
    for (int i = 0; i < 50000; i++) {
        size_t column = random_below(&random, schema->column_count + 1);
        set_both(typed, general, column, &random);
        if (column < schema->column_count)
            assert_true(cell_equal(typed->cells[column], general->cells[column]));
    }
    puku_row_free(typed);
    puku_row_free(general);
}

static bool holds(puku_comparison comparison, int order) {
    return order < 0    ? comparison == PUKU_LT || comparison == PUKU_LE
           : order == 0 ? comparison >= PUKU_LE && comparison <= PUKU_GE
                        : comparison == PUKU_GE || comparison == PUKU_GT;
}

static bool matches(const struct schema *schema, size_t column, puku_comparison comparison,
                    puku_value value, const void *stored) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct predicate predicate;
    assert_ok(condition_compare(schema, column, comparison, value, &arena, &predicate));
    const struct column *described = &schema->columns[column];
    return predicate_matches(&predicate, described->physical,
                             cell_of(slice_of(stored, described->width)));
}

static void test_decimals_compare_as_numbers(void **state) {
    struct random random = {1};
    for (int i = 0; i < 50000; i++) {
        int32_t tenths = (int32_t)random_below(&random, 1999) - 999;
        if (random_one_in(&random, 4)) tenths = tenths < 0 ? -999 : 999;
        int64_t spread = random_one_in(&random, 2) ? 150 : 300000;
        int64_t thousandths = tenths * 100 + (int64_t)random_below(&random, 2 * spread) - spread;
        puku_comparison comparison = PUKU_LT + random_below(&random, 5);
        if (matches(*state, MONEY, comparison, puku_decimal(thousandths, 3), &tenths) !=
            holds(comparison, COMPARE(tenths * 100, thousandths)))
            FAIL("%d tenths, comparison %d, %lld thousandths", tenths, comparison,
                 (long long)thousandths);
    }
}

static void test_a_float_compares_with_what_it_cannot_hold(void **state) {
    static const float stored[] = {-INFINITY, -3.4028235e38F, 0, 3.4028235e38F, INFINITY};
    for (size_t i = 0; i < COUNT_OF(stored); i++)
        for (puku_comparison comparison = PUKU_LT; comparison <= PUKU_GT; comparison++)
            for (int sign = -1; sign <= 1; sign += 2)
                assert_int_equal(
                    matches(*state, REAL, comparison, puku_double(sign * 1e300), &stored[i]),
                    holds(comparison, COMPARE((double)stored[i], sign * 1e300)));
}

static void test_a_float_finds_the_number_that_it_was_given(void **state) {
    assert_true(matches(*state, REAL, PUKU_EQ, puku_double(0.1), &(float){0.1F}));
    assert_false(matches(*state, REAL, PUKU_GT, puku_double(0.1), &(float){0.1F}));
    assert_true(matches(*state, REAL, PUKU_EQ, puku_int(16777217), &(float){16777216.0F}));
}

/* Specs */

static puku_spec *keyed_spec(void) {
    puku_spec *spec = puku_spec_new("t");
    puku_spec_add_key(spec, "k", PUKU_INT8);
    return spec;
}

static struct error *plan_and_free(puku_spec *spec) {
    struct table_plan plan CLEANUP(table_plan_release) = {0};
    struct error *err = spec_plan(spec, &plan);
    puku_spec_free(spec);
    return err;
}

static void test_a_specs_mistakes_need_no_server(void **state UNUSED) {
    assert_ok(plan_and_free(keyed_spec()));
    assert_fails(plan_and_free(puku_spec_new(NULL)), ERR_INVALID, "table name");

    puku_spec *spec = keyed_spec();
    puku_spec_add_column(spec, "v", PUKU_STRING);
    puku_spec_add_key(spec, "late", PUKU_INT8);
    puku_spec_add_column(spec, "odd", 99);
    assert_fails(plan_and_free(spec), ERR_INVALID, "\"late\" is part of the key");

    spec = keyed_spec();
    puku_spec_add_column(spec, "vague", PUKU_DECIMAL);
    assert_fails(plan_and_free(spec), ERR_INVALID, "vague");

    spec = keyed_spec();
    puku_column_set_default(puku_spec_add_column(spec, "v", PUKU_INT8), puku_int(300));
    assert_fails(plan_and_free(spec), ERR_INVALID, "bad default");

    spec = keyed_spec();
    puku_spec_add_hash(spec, (const char *[]){"nope"}, 1, 2, 0);
    assert_fails(plan_and_free(spec), ERR_INVALID, "no column \"nope\"");

    spec = keyed_spec();
    puku_spec_add_split(spec, (puku_value[]){puku_int(1)}, 1);
    assert_fails(plan_and_free(spec), ERR_INVALID, "0 range columns");

    spec = keyed_spec();
    puku_spec_set_range_columns(spec, (const char *[]){"k"}, 1);
    puku_spec_add_split(spec, (puku_value[]){puku_string("one")}, 1);
    assert_fails(plan_and_free(spec), ERR_INVALID, "bad range bound");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_column_takes_only_what_it_can_hold),
        cmocka_unit_test(test_the_typed_setters_agree_with_the_general_one),
        cmocka_unit_test(test_decimals_compare_as_numbers),
        cmocka_unit_test(test_a_float_compares_with_what_it_cannot_hold),
        cmocka_unit_test(test_a_float_finds_the_number_that_it_was_given),
        cmocka_unit_test(test_a_specs_mistakes_need_no_server),
    };
    return cmocka_run_group_tests(tests, make_schema, free_schema);
}
