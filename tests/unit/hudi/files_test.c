#include "lake/hudi/hudi.h"
#include "lake/hudi/log.h"
#include "lake/hudi/names.h"
#include "tests/unit/hudi/fixture.h"
#include "tests/unit/test.h"

static void test_names_are_mended(void **state UNUSED) {
    static const char *const cases[][2] = {
        {"plain_1", "plain_1"},
        {"unit price", "unit_x20price"},
        {"unit_x20price", "unit_x20price_2"},
        {"größe😀", "gr_xF6_xDFe_x1F600"},
        {"2nd", "_2nd"},
        {"PLAIN_1", "PLAIN_1_2"},
        {"Plain_1", "Plain_1_3"},
        {"_Hoodie_is_deleted", "__Hoodie_is_deleted"},
        {"_puku_commit_ms", "__puku_commit_ms"},
        {"_puku", "_puku"},
        {"_PUKU", "__PUKU_2"},
        {"%s\"\\", "_x25s_x22_x5C"},
    };
    struct column columns[COUNT_OF(cases)];
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        columns[i] = (struct column){.name = cases[i][0], .type = TYPE_INT32};
    struct schema *schema CLEANUP(schema_unref_indirect) = NULL;
    assert_ok(schema_new(columns, COUNT_OF(cases), 1, &schema));
    struct arena arena CLEANUP(arena_release) = {0};
    const char **names = hudi_column_names(schema, &arena);
    for (size_t i = 0; i < COUNT_OF(cases); i++) assert_string_equal(names[i], cases[i][1]);
}

static void test_record_keys_are_hex(void **state UNUSED) {
    uint8_t bytes[256];
    struct buffer expected CLEANUP(buffer_release) = {0};
    for (size_t size = 1; size <= sizeof bytes; size++) {
        bytes[size - 1] = (uint8_t)(size * 37);
        buffer_format(&expected, "%02x", bytes[size - 1]);
        struct buffer text CLEANUP(buffer_release) = {0}, key CLEANUP(buffer_release) = {0};
        hudi_record_key_encode(slice_of(bytes, size), &text);
        assert_slice_equal(buffer_slice(&text), buffer_slice(&expected));
        assert_true(hudi_record_key_decode(buffer_slice(&text), &key));
        assert_slice_equal(buffer_slice(&key), slice_of(bytes, size));
    }
}

static void test_a_file_is_of_one_round(void **state UNUSED) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct lake_task old = {.round = {.number = 1, 1700000000000}},
                     task = {.round = {.number = 2, 1700000000002}};
    struct file_group group = {.base.path = hudi_base_path(&old, (struct id){{1}}, &arena)};
    const char *paths[] = {hudi_base_path(&task, group.id, &arena),
                           hudi_log_path(&task, &group, &arena),
                           hudi_scratch_prefix(&task, &arena)};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        assert_true(hudi_is_of_round(paths[i], &task.round));
        assert_false(hudi_is_of_round(paths[i], &old.round));
        assert_false(hudi_is_of_round(paths[i], &(struct round){.number = 2, 1700000000009}));
    }
}

/* Gives the table one further column, or none, and says whether the files can follow. */
static bool alter(struct fixture *fixture, struct column further) {
    struct column columns[] = {fixture->schema->columns[0], fixture->schema->columns[1], further};
    columns[2].type = TYPE_INT8;
    struct schema *schema;
    assert_ok(schema_new(columns, further.name ? 3 : 2, 1, &schema));
    schema_unref(fixture->schema);
    fixture->schema = schema;
    return hudi_format.can_follow(fixture->ledger.state, schema);
}

static void test_files_follow_only_what_readers_can(void **state) {
    struct fixture *fixture = *state;
    struct cell one = cell_of(slice_of("\1", 1));
    struct column a = {"a", 2, .nullable = true}, again = {"A", 3, .nullable = true};
    fixture_set(fixture, 0, KEYS, 1);
    assert_ok(fixture_export(fixture, 0));
    assert_false(alter(fixture, (struct column){"a", 2, .nullable = true, .read_default = one}));
    assert_false(alter(fixture, (struct column){"a", 2, .read_default = one}));
    assert_true(alter(fixture, a));
    fixture_set(fixture, 0, 1, 2);
    assert_ok(fixture_export(fixture, 0));

    assert_true(alter(fixture, (struct column){"a", 2, .nullable = true, .write_default = one}));
    assert_false(alter(fixture, (struct column){"b", 2, .nullable = true}));
    assert_false(alter(fixture, (struct column){"A", 2, .nullable = true}));
    assert_false(alter(fixture, again));
    assert_true(alter(fixture, (struct column){0}));
    assert_ok(fixture_export(fixture, 0));
    assert_ok(fixture_export(fixture, 2));
    assert_false(alter(fixture, again)); /* A log of the first tablet still has the name. */
    assert_ok(fixture_run_plans(fixture, EFFORT_COMPACT));
    assert_true(alter(fixture, again));
    fixture_check(fixture);
}

static void test_long_keys_take_several_logs(void **state) {
    struct fixture *fixture = *state;
    fixture->key_bytes = SCHEMA_MAX_KEY;
    fixture->memory_bytes = 4 * MIB;
    fixture_set(fixture, 0, 60, 1);
    assert_ok(fixture_export(fixture, 0));
    fixture_set(fixture, 0, 40, 0);
    fixture_set(fixture, 20, 5, 2);
    assert_ok(fixture_export(fixture, 0));
    assert_true(fixture_count_files(fixture, "", ".log.3_") > 0);
    fixture_check(fixture);
    assert_ok(fixture_run_plans(fixture, EFFORT_COMPACT));
    fixture_check(fixture);
}

static void test_an_emptied_group_is_compacted_and_merged_away(void **state) {
    struct fixture *fixture = *state;
    for (int64_t value = 1; value >= 0; value--) {
        fixture_set(fixture, 0, 10, value);
        assert_ok(fixture_export(fixture, 0));
    }
    assert_ok(fixture_run_plans(fixture, EFFORT_COMPACT));
    assert_int_equal(fixture->ledger.state->groups.items[0].base.rows, 0);
    fixture_check(fixture);
    fixture_set(fixture, 0, 10, 3);
    assert_ok(fixture_export(fixture, 0));
    assert_ok(fixture_run_plans(fixture, EFFORT_COMPACT));
    assert_int_equal(fixture->ledger.state->groups.count, 1);
    fixture_check(fixture);
}

static void test_a_damaged_delete_is_not_compacted(void **state) {
    struct fixture *fixture = *state;
    fixture_set(fixture, 0, 10, 1);
    assert_ok(fixture_export(fixture, 0));
    fixture_set(fixture, 2, 2, 0);
    assert_ok(fixture_export(fixture, 0));
    const struct lake_file *file = fixture->ledger.state->groups.items[0].amendments;
    char *path AUTO_FREE = xformat("/lake/t/%s", file->path);
    struct hudi_log log;
    assert_ok(hudi_log_decode(file, &log));
    for (uint64_t byte = 0; byte < 2 + 2 * fixture->key_bytes; byte++) {
        uint64_t bit = 8 * (log.deletes_start + byte) + byte % 3;
        assert_true(sim_flip_bit(fixture->machine, path, bit));
        assert_fails(fixture_run_plans(fixture, EFFORT_COMPACT), ERR_CORRUPT, "is damaged");
        assert_ok(ledger_recover(&fixture->ledger));
        assert_true(sim_flip_bit(fixture->machine, path, bit));
    }
    assert_ok(fixture_run_plans(fixture, EFFORT_COMPACT));
    fixture_check(fixture);
}

int main(void) {
    const struct CMUnitTest tests[] = {
#define TEST(name) cmocka_unit_test_setup_teardown(name, fixture_set_up, fixture_tear_down)
        cmocka_unit_test(test_names_are_mended),
        cmocka_unit_test(test_record_keys_are_hex),
        cmocka_unit_test(test_a_file_is_of_one_round),
        TEST(test_files_follow_only_what_readers_can),
        TEST(test_long_keys_take_several_logs),
        TEST(test_an_emptied_group_is_compacted_and_merged_away),
        TEST(test_a_damaged_delete_is_not_compacted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
