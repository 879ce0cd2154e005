/* Commits of more files than would be worth writing: only their records are made up. */
#include "lake/iceberg/metrics.h"
#include "lake/iceberg/table.h"
#include "tests/unit/iceberg/fixture.h"
#include "tests/unit/test.h"

static void make_up_file(struct fixture *fixture, struct task_outcome *outcome, int64_t low,
                         int64_t high, size_t columns) {
    static struct parquet_field fields[SCHEMA_MAX_COLUMNS];
    static struct parquet_statistics statistics[SCHEMA_MAX_COLUMNS];
    static const uint8_t bound[PARQUET_BOUND_BYTES];
    for (size_t i = 0; i < columns; i++) {
        fields[i] = (struct parquet_field){(int32_t)i + 1, "", {.type = TYPE_BINARY}};
        statistics[i].lower = statistics[i].upper = cell_of(slice_of(bound, sizeof bound));
    }
    struct buffer details CLEANUP(buffer_release) = {0};
    extent_encode(&(struct extent){true, 0, TYPE_INT64, {.number = low}, {.number = high}},
                  &details);
    metrics_put(&details, fields, columns, &(struct parquet_summary){.fields = statistics});

    struct file_group group = {.id = id_random(fixture->env), .tablet = id_random(fixture->env)};
    group.base = (struct lake_file){
        .path = arena_format(&outcome->arena, "data/%s", id_format(group.id).text),
        .bytes = 1,
        .rows = 1,
        .round = fixture->ledger.state->last.number + 1,
        .details = arena_copy(&outcome->arena, buffer_slice(&details)),
    };
    VEC_PUSH(&outcome->written, group);
}

static void commit(struct fixture *fixture, struct task_outcome *outcome,
                   struct iceberg_table *table) {
    struct ledger *ledger = &fixture->ledger;
    assert_ok(ledger_begin(ledger, ROUND_EXPORT, 1, 1, "t", fixture->schema, 0));
    assert_ok(ledger_commit(ledger, &(struct harvest){"t", fixture->schema, outcome, 0},
                            &fixture->policy));
    task_outcome_release(outcome);
    iceberg_table_release(table);
    assert_ok(iceberg_table_decode(ledger->state, table));
}

static void test_only_the_manifest_that_loses_a_file_is_rewritten(void **state) {
    struct fixture *fixture = *state;
    struct iceberg_table table CLEANUP(iceberg_table_release) = {0};
    struct task_outcome outcome = {0};
    enum { FILES = 150 };
    for (int64_t i = 0; i < FILES; i++)
        make_up_file(fixture, &outcome, FILES - i, FILES - i, SCHEMA_MAX_COLUMNS);
    struct id middle = outcome.written.items[FILES / 2].id;
    commit(fixture, &outcome, &table);
    assert_int_equal(table.manifests.count, 3);
    int64_t highest = 0;
    VEC_EACH (manifest, &table.manifests) {
        assert_in_range(manifest->bytes, MIB, 8 * MIB + 64 * KIB);
        assert_int_equal(manifest->lowest.number, highest + 1);
        highest = manifest->highest.number;
    }
    assert_int_equal(highest, FILES);

    VEC_PUSH(&outcome.removed, middle);
    commit(fixture, &outcome, &table);
    assert_int_equal(table.manifests.count, 3);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(table.manifests.items[i].round.number, i == 1 ? 2 : 1);
        assert_int_equal(table.manifests.items[i].entries[ENTRY_DELETED].files, i == 1);
    }
}

static void test_most_files_choose_the_spec_and_others_are_few(void **state) {
    struct fixture *fixture = *state;
    struct iceberg_table table CLEANUP(iceberg_table_release) = {0};
    struct task_outcome outcome = {0};
    make_up_file(fixture, &outcome, 1, 2, 1);
    commit(fixture, &outcome, &table);
    assert_int_equal(table.specs.count, 1);

    make_up_file(fixture, &outcome, 5, 5, 1);
    make_up_file(fixture, &outcome, 10, 19, 1);
    make_up_file(fixture, &outcome, 20, 29, 1);
    commit(fixture, &outcome, &table);
    assert_int_equal(table.specs.count, 2);
    assert_int_equal(table.specs.items[table.default_spec_id].width, 10);

    for (int64_t width = 11; width < 31; width++)
        make_up_file(fixture, &outcome, width, 2 * width - 1, 1);
    commit(fixture, &outcome, &table);
    assert_int_equal(table.specs.count, MAX_SPECS);
    assert_int_equal(table.manifests.count, MAX_SPECS);
    assert_int_equal(manifest_live_files(&table.manifests.items[0]), 1 + 20 - (MAX_SPECS - 2));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TABLE_TEST(test_only_the_manifest_that_loses_a_file_is_rewritten),
        TABLE_TEST(test_most_files_choose_the_spec_and_others_are_few),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
