#include "lake/iceberg/spec.h"
#include "tests/unit/test.h"

#define HOUR INT64_C(3600000000)
#define DAY (24 * HOUR)
#define BYTES(text) slice_of(text, sizeof(text) - 1)

enum { JAN_2024 = 19723, FEB_2024 = 19754, MAR_2024 = 19783, JAN_2025 = 20089 };

/* Of a table whose key is (type, INT8), ranged by its first `columns`. */
static struct extent extent_of(enum type type, size_t columns, struct slice lower,
                               struct slice upper, int8_t upper_second, struct arena *arena) {
    struct schema *schema CLEANUP(schema_unref_indirect) = NULL;
    assert_ok(schema_new((struct column[]){{.name = "a", .id = 7, .type = type},
                                           {.name = "b", .id = 8, .type = TYPE_INT8}},
                         2, 2, &schema));
    struct lake_task task = {.schema = schema, .range_columns = {(uint32_t[]){0, 1}, columns}};
    struct buffer keys[2] = {0};
    struct cell second = cell_of(slice_of(&upper_second, 1));
    key_encode_columns(schema, task.range_columns, (struct cell[]){cell_of(lower), second}, keys);
    key_encode_columns(schema, task.range_columns, (struct cell[]){cell_of(upper), second},
                       keys + 1);
    task.range.lower = arena_copy(arena, buffer_slice(&keys[0]));
    task.range.upper = arena_copy(arena, buffer_slice(&keys[1]));
    buffer_release(&keys[0]);
    buffer_release(&keys[1]);
    return extent_of_task(&task, arena);
}

static void test_a_range_takes_the_finest_transform_that_holds_it(void **state UNUSED) {
    static const struct {
        enum type type;
        enum transform transform;
        int64_t lower, upper, value;
    } cases[] = {
        {TYPE_INT16, TRANSFORM_IDENTITY, -5, -4, -5},
        {TYPE_INT32, TRANSFORM_TRUNCATE, 200, 300, 200},
        {TYPE_INT64, TRANSFORM_TRUNCATE, -200, -100, -200},
        {TYPE_INT32, TRANSFORM_NONE, 201, 301, 0},
        {TYPE_INT32, TRANSFORM_NONE, INT32_MIN, INT32_MIN + 3, 0},
        {TYPE_INT64, TRANSFORM_NONE, INT64_MIN, INT64_MAX, 0},
        {TYPE_INT64, TRANSFORM_NONE, 0, INT64_C(1) << 31, 0},
        {TYPE_DATE, TRANSFORM_DAY, FEB_2024, FEB_2024 + 1, FEB_2024},
        {TYPE_DATE, TRANSFORM_MONTH, FEB_2024, MAR_2024, 54 * 12 + 1},
        {TYPE_DATE, TRANSFORM_YEAR, FEB_2024, MAR_2024 + 1, 54},
        {TYPE_DATE, TRANSFORM_YEAR, JAN_2024, JAN_2025, 54},
        {TYPE_DATE, TRANSFORM_NONE, JAN_2024, JAN_2025 + 1, 0},
        {TYPE_DATE, TRANSFORM_NONE, -2, -1, 0},
        {TYPE_TIMESTAMP, TRANSFORM_HOUR, 5 * HOUR, 6 * HOUR, 5},
        {TYPE_TIMESTAMP, TRANSFORM_DAY, 5 * HOUR, 6 * HOUR + 1, 0},
        {TYPE_TIMESTAMP, TRANSFORM_MONTH, JAN_2024 * DAY, FEB_2024 * DAY, 54 * 12},
        {TYPE_TIMESTAMP, TRANSFORM_NONE, JAN_2024 * DAY - HOUR, FEB_2024 * DAY - HOUR, 0},
        {TYPE_TIMESTAMP, TRANSFORM_NONE, INT64_MAX - 1, INT64_MAX, 0},
    };
    struct arena arena CLEANUP(arena_release) = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t width = physical_width(type_physical(cases[i].type));
        struct extent extent = extent_of(cases[i].type, 1, slice_of(&cases[i].lower, width),
                                         slice_of(&cases[i].upper, width), 0, &arena);
        struct spec spec = extent_finest_spec(&extent);
        struct partition_value value;
        assert_true(spec_holds(&spec, &extent, &value));
        if (spec.transform != cases[i].transform || value.number != cases[i].value)
            FAIL("case %zu: transform %d, value %lld", i, spec.transform, (long long)value.number);
    }
}

static void test_a_second_column_can_let_the_upper_value_in(void **state UNUSED) {
    const struct {
        enum type type;
        enum transform transform;
        struct slice lower, upper;
        size_t columns;
        int8_t second;
    } cases[] = {
        {TYPE_INT8, TRANSFORM_IDENTITY, BYTES("\3"), BYTES("\4"), 2, INT8_MIN},
        {TYPE_INT8, TRANSFORM_NONE, BYTES("\3"), BYTES("\4"), 2, INT8_MIN + 1},
        {TYPE_STRING, TRANSFORM_IDENTITY, BYTES("fi"), BYTES("fi\0"), 1, 0},
        {TYPE_STRING, TRANSFORM_IDENTITY, BYTES("fi"), BYTES("fi\0"), 2, INT8_MIN},
        {TYPE_STRING, TRANSFORM_NONE, BYTES("fi"), BYTES("fi\0"), 2, 0},
        {TYPE_STRING, TRANSFORM_NONE, BYTES("fi"), BYTES("fj"), 1, 0},
        {TYPE_STRING, TRANSFORM_NONE, BYTES("\xff"), BYTES("\xff\0"), 1, 0},
        {TYPE_STRING, TRANSFORM_NONE, BYTES("fi"), BYTES(""), 1, 0},
    };
    struct arena arena CLEANUP(arena_release) = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct extent extent = extent_of(cases[i].type, cases[i].columns, cases[i].lower,
                                         cases[i].upper, cases[i].second, &arena);
        if (extent_finest_spec(&extent).transform != cases[i].transform) FAIL("case %zu", i);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_range_takes_the_finest_transform_that_holds_it),
        cmocka_unit_test(test_a_second_column_can_let_the_upper_value_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
