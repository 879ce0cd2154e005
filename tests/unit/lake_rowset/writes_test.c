/* How long a write waits for a slow lake, when its tablet has many files there. */
#include "storage/write/changes.h"
#include "tests/unit/lake_rowset/twins.h"

enum { FILES = 48, ROWS_PER_FILE = 64, COLUMNS = 6, LATENCY_MS = 100 };
enum { MOST_ROUNDS = 20 }; /* Of requests. Less than one for each file. */

/* Key k is in file k % FILES, so all files overlap. Its cell of column c is k + c. */
struct fixture {
    struct twins twins;
    struct view *view;
    struct operations operations;
    struct changes changes;
    struct arena arena;
    const char *lost; /* Part of the name of a file that the lake lacks, or NULL. */
    struct error *outcome;
    bool is_done;
};

static void add_file(struct fixture *fixture, size_t number) {
    struct twins *twins = &fixture->twins;
    batch_clear(&twins->rows);
    vector_clear(&twins->keys);
    twins->file.size = 0;
    for (; twins->rows.row_count < ROWS_PER_FILE; twins->rows.row_count++) {
        for (size_t i = 0; i < COLUMNS; i++) {
            uint64_t cell = twins->rows.row_count * FILES + number + i;
            vector_append(&twins->rows.columns[i], cell_of(slice_of(&cell, 8)));
        }
    }
    twins->location = arena_format(&fixture->arena, TWIN_LOCATION "/file%zu", number);
    twins_write_cold(twins, &(struct parquet_options){0});
    view_add(fixture->view, twins->cold);
}

static enum s3_fate answer_late(void *arg, struct sim_machine *from UNUSED,
                                const char *method UNUSED, const char *key) {
    const struct fixture *fixture = arg;
    sim_stall(fixture->twins.sim, LATENCY_MS);
    return fixture->lost && strstr(key, fixture->lost) ? S3_LOSES_REQUEST : S3_WORKS;
}

static int set_up(void **state) {
    static const char *const names[COLUMNS] = {"k", "a", "b", "c", "d", "e"};
    struct fixture *fixture = *state = NEW(struct fixture, .view = view_new());
    struct twins *twins = &fixture->twins;
    struct column columns[COLUMNS];
    for (uint32_t i = 0; i < COLUMNS; i++)
        columns[i] = (struct column){names[i], i, .type = TYPE_INT64};
    twins_start(twins, 64 * MIB);
    assert_ok(schema_new(columns, COLUMNS, 1, &twins->schema));
    batch_init(&twins->rows, twins->schema, NULL, COLUMNS);
    for (size_t i = 0; i < FILES; i++) add_file(fixture, i);
    sim_s3_set_faults(twins->s3, answer_late, fixture);
    fixture->changes.schema = twins->schema;
    return 0;
}

static int tear_down(void **state) {
    struct fixture *fixture = *state;
    changes_release(&fixture->changes);
    operations_release(&fixture->operations);
    view_unref(fixture->view);
    twins_stop(&fixture->twins);
    arena_release(&fixture->arena);
    free(fixture);
    return 0;
}

/* Sets the first so many columns: the key, and the others to 0. */
static void add_operation(struct fixture *fixture, enum op_type type, uint64_t key, size_t count) {
    uint64_t *cells = ARENA_NEW(&fixture->arena, uint64_t, COLUMNS);
    struct field fields[COLUMNS];
    cells[0] = key;
    for (size_t i = 0; i < count; i++) fields[i] = field_of(i, cell_of(slice_of(&cells[i], 8)));
    struct buffer encoded CLEANUP(buffer_release) = {0};
    key_append(&encoded, PHYS_I64, slice_of(cells, 8), true);
    operations_append(&fixture->operations, buffer_slice(&encoded), type,
                      (struct fields){fields, count}, false);
}

static struct error *plan(void *arg) {
    struct fixture *fixture = arg;
    return changes_plan(&fixture->changes, &fixture->operations, fixture->view,
                        &(struct write_hints){0});
}

static void on_planned(void *arg, struct error *err) {
    struct fixture *fixture = arg;
    fixture->outcome = err;
    fixture->is_done = true;
}

static struct error *plan_within(struct fixture *fixture, uint64_t most_ms) {
    uint64_t began_us = sim_now_us(fixture->twins.sim);
    env_work(fixture->twins.env, LANE_FOREGROUND, plan, on_planned, fixture);
    assert_true(sim_run_until(fixture->twins.sim, &fixture->is_done, 600000));
    assert_in_range((sim_now_us(fixture->twins.sim) - began_us) / 1000, LATENCY_MS, most_ms);
    return fixture->outcome;
}

static void test_one_key_is_looked_for_in_many_files_at_once(void **state) {
    struct fixture *fixture = *state;
    add_operation(fixture, OP_DELETE, 10 * FILES - 1, 1);
    assert_ok(plan_within(fixture, MOST_ROUNDS * LATENCY_MS));
    assert_ptr_equal(fixture->changes.items[0].old, VEC_LAST(&fixture->view->rowsets));
    assert_int_equal(fixture->changes.items[0].old_row, 9);
}

static void test_whole_rows_are_compared_in_many_files_at_once(void **state) {
    struct fixture *fixture = *state;
    for (uint64_t key = FILES; key < 2 * FILES; key++)
        add_operation(fixture, OP_UPSERT, key, COLUMNS);
    assert_ok(plan_within(fixture, MOST_ROUNDS * LATENCY_MS));
    for (size_t i = 0; i < FILES; i++)
        assert_ptr_equal(fixture->changes.items[i].old, fixture->view->rowsets.items[i]);
}

static void test_updates_are_made_whole_from_many_files_at_once(void **state) {
    struct fixture *fixture = *state;
    for (uint64_t key = FILES; key < 3 * FILES; key++) add_operation(fixture, OP_UPDATE, key, 2);
    assert_ok(plan_within(fixture, MOST_ROUNDS * LATENCY_MS));
    for (size_t i = 0; i < 2 * FILES; i++) {
        struct fields fields = fixture->changes.items[i].fields;
        assert_int_equal(fields.count, COLUMNS);
        for (size_t column = 0; column < COLUMNS; column++)
            assert_int_equal(load_u64(field_cell(&fields.items[column]).data),
                             column == 1 ? 0 : FILES + i + column);
    }
}

/* Or its key would be taken for one that is absent. */
static void test_one_file_that_fails_fails_the_write(void **state) {
    struct fixture *fixture = *state;
    fixture->lost = "file7/";
    add_operation(fixture, OP_INSERT, FILES + 7, COLUMNS);
    assert_fails(plan_within(fixture, (LAKE_PATIENCE_S + 2) * 1000), ERR_UNAVAILABLE, "file7/");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_one_key_is_looked_for_in_many_files_at_once),
        TEST(test_whole_rows_are_compared_in_many_files_at_once),
        TEST(test_updates_are_made_whole_from_many_files_at_once),
        TEST(test_one_file_that_fails_fails_the_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
