/* Which writes stay packed, and what that costs. That they read as any other rows do is for the
 * model's tests. */
#include "base/nowait.h"
#include "storage/memory/ream.h"
#include "storage/state.h"
#include "tests/unit/tablet/table.h"

enum { ROWS = 1000 };

static void write_sheet(struct rig *rig, enum op_type type, int64_t first, int64_t count,
                        int64_t value) {
    write_rows(rig->tablet, (struct rows){type, first, count, value, .as_sheet = true});
}

static void test_only_sorted_sheets_that_continue_it_stay_packed(void **state) {
    static const struct {
        struct rows rows;
        bool stays_packed;
    } writes[] = {
        {{OP_INSERT, 0, REAM_FEWEST_ROWS - 1, .as_sheet = true}, false},
        {{OP_INSERT, 1000, REAM_FEWEST_ROWS, .as_sheet = true}, true},
        {{OP_INSERT, 2000, 100, .as_sheet = false}, false},
        {{OP_INSERT, 3000, 100, .stride = -1, .as_sheet = true}, false},
        {{OP_INSERT, 1500, 100, .as_sheet = true}, true},  /* Below keys of the MemRowSet. */
        {{OP_INSERT, 1200, 100, .as_sheet = true}, false}, /* It was overtaken. */
        {{OP_UPSERT, 1599, 100, 1, .as_sheet = true}, false},
        {{OP_UPSERT, 2000, 100, 1, .as_sheet = true}, true},  /* It replaces every row. */
        {{OP_UPSERT, 3000, 100, 0, .as_sheet = true}, false}, /* Its first row changes nothing. */
    };
    struct rig *rig = *state;
    for (size_t i = 0; i < COUNT_OF(writes); i++) {
        uint32_t before = rows_in_ream(rig->tablet);
        write_rows(rig->tablet, writes[i].rows);
        int64_t added = rows_in_ream(rig->tablet) - before;
        if (added != writes[i].rows.count * writes[i].stays_packed) FAIL("write %zu", i);
    }
    struct sums sums = sums_at(rig->tablet, TIMESTAMP_NEVER);
    assert_true(sums.count == 2 * REAM_FEWEST_ROWS - 1 + 400 + 2 * 99 && sums.a == 200);
}

static size_t duplicates_of(struct rig *rig, int64_t first) {
    struct row_writer rows CLEANUP(row_writer_release) = {0};
    rows_encode(schema_of(rig->tablet), (struct rows){OP_INSERT, first, .count = ROWS}, &rows);
    struct write_request request = {NULL, schema_of(rig->tablet), .ops = row_writer_ops(&rows)};
    struct buffer sheet CLEANUP(buffer_release) = {0};
    assert_true(make_sheet(&request, &sheet));
    struct write_result result CLEANUP(write_result_release);
    assert_ok(tablet_apply(rig->tablet, next_position(rig->tablet, 1), &request, &result));
    return result.error_count;
}

static void test_one_key_in_common_is_noticed(void **state) {
    struct rig *rig = *state;
    assert_int_equal(duplicates_of(rig, 0), 0);
    assert_int_equal(duplicates_of(rig, ROWS - 1), 1);     /* In the ream. */
    assert_int_equal(duplicates_of(rig, 2 * ROWS - 2), 1); /* In the MemRowSet. */
    flush(rig);
    assert_int_equal(duplicates_of(rig, 3 * ROWS - 3), 1); /* A file's last. */
    flush(rig);
    assert_int_equal(duplicates_of(rig, 1 - ROWS), 1); /* Its first. */
}

static void test_packed_rows_take_less_memory_and_weigh_as_much(void **state) {
    struct rig *rig = *state;
    struct maintenance_needs needs[2];
    for (int64_t is_packed = 0; is_packed < 2; is_packed++) {
        for (int64_t i = 100 * is_packed; i < 100 * (is_packed + 1); i++)
            write_rows(rig->tablet,
                       (struct rows){OP_INSERT, i * ROWS, ROWS, .as_sheet = is_packed});
        needs[is_packed] = maintenance_needs(rig->tablet);
        flush(rig);
    }
    assert_true(needs[1].flush_bytes < needs[0].flush_bytes / 2);
    assert_in_range(needs[1].flush_weight, needs[0].flush_bytes, needs[0].flush_bytes * 3 / 2);
}

/* One byte each, but for the last row's, which may be empty. */
static struct cell flag_of(int64_t key, size_t last_size) {
    return cell_of(slice_of(&"flags"[key % 5], key == ROWS - 1 ? last_size : 1));
}

static void test_flags_come_back_before_and_after_a_flush(void **state) {
    struct rig *rig = *state;
    const struct schema *schema = schema_of(rig->tablet);
    for (size_t last_size = 0; last_size < 2; last_size++) {
        struct row_writer rows CLEANUP(row_writer_release) = {0};
        uint32_t all[ROWS];
        for (int64_t row = 0; row < ROWS; row++) {
            int64_t key = row + (int64_t)last_size * ROWS;
            struct cell number = cell_of(slice_of(&key, sizeof key));
            row_writer_add(&rows, schema, OP_INSERT,
                           (struct cell[]){number, number, number, flag_of(row, last_size)});
            all[row] = (uint32_t)row;
        }
        struct write_request request = {NULL, schema, .ops = row_writer_ops(&rows)};
        struct buffer sheet CLEANUP(buffer_release) = {0};
        assert_true(make_sheet(&request, &sheet));
        assert_int_equal(refusal_of(rig->tablet, &request), 0);
        struct rowset *rowset = rig->tablet->intake.ream;
        for (size_t flushes = 0; flushes < 2; flushes++) {
            struct vector flags CLEANUP(vector_release);
            vector_init(&flags, PHYS_BYTES, true);
            assert_ok(rowset->ops->gather(rowset, &schema->columns[3], all, ROWS, &flags));
            for (int64_t row = 0; row < ROWS; row++)
                assert_true(cell_equal(vector_cell(&flags, (size_t)row), flag_of(row, last_size)));
            flush(rig);
            rowset = rig->tablet->view->rowsets.items[2]; /* The newest file. */
        }
    }
}

static size_t rows_walked(struct rowset *ream, struct walk_spec spec) {
    struct walk *walk;
    size_t rows = 0;
    assert_ok(ream->ops->walk(ream, &spec, &walk));
    do {
        assert_ok(walk->ops->next(walk));
        rows += walk->span.count;
    } while (walk->span.count);
    walk_close(walk);
    return rows;
}

static void test_a_diff_passes_over_unchanged_blocks(void **state) {
    struct rig *rig = *state;
    write_sheet(rig, OP_INSERT, 0, (int64_t)20 * BLOCK_ROWS, 0);
    uint64_t since = next_position(rig->tablet, 1).timestamp;
    write_rows(rig->tablet, (struct rows){OP_DELETE, (int64_t)7 * BLOCK_ROWS, .count = 1});
    write_sheet(rig, OP_INSERT, (int64_t)20 * BLOCK_ROWS, 100, 0);
    struct walk_spec spec = {.snapshot = next_position(rig->tablet, 1).timestamp, .since = since};
    assert_int_equal(rows_walked(rig->tablet->intake.ream, spec), BLOCK_ROWS + 100);
}

struct attempt {
    struct rig *rig;
    struct rows rows;
};

static struct error *attempt_write(void *arg) {
    const struct attempt *attempt = arg;
    struct tablet *tablet = attempt->rig->tablet;
    struct row_writer rows CLEANUP(row_writer_release) = {0};
    rows_encode(schema_of(tablet), attempt->rows, &rows);
    struct write_request request = {NULL, schema_of(tablet), .ops = row_writer_ops(&rows)};
    struct buffer sheet CLEANUP(buffer_release) = {0};
    assert_true(make_sheet(&request, &sheet));
    struct write_result result CLEANUP(write_result_release);
    return tablet_apply(tablet, next_position(tablet, 1), &request, &result);
}

/* If not, the rows are written as by a worker. */
static bool loop_appends(struct rig *rig, int64_t first, int64_t count) {
    struct attempt attempt = {rig, {OP_INSERT, first, count, .as_sheet = true}};
    struct error *err;
    bool ran = nowait_run(attempt_write, &attempt, &err);
    assert_ok(err);
    if (!ran) write_rows(rig->tablet, attempt.rows);
    return ran;
}

static void test_a_loop_takes_large_sheets_only_while_they_are_appends(void **state) {
    struct rig *rig = *state;
    assert_false(loop_appends(rig, 0, 2000));
    assert_true(loop_appends(rig, 10000, 2000));
    assert_false(loop_appends(rig, 20000, 20000));
    assert_true(loop_appends(rig, 40000, 2000));
    assert_false(loop_appends(rig, 5000, 2000));
    assert_false(tablet_expects_append(rig->tablet));
    assert_int_equal(sums_at(rig->tablet, TIMESTAMP_NEVER).count, 28000);
}

static int start(void **state) {
    return table_start(state, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, table_stop)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_only_sorted_sheets_that_continue_it_stay_packed),
        TEST(test_one_key_in_common_is_noticed),
        TEST(test_packed_rows_take_less_memory_and_weigh_as_much),
        TEST(test_flags_come_back_before_and_after_a_flush),
        TEST(test_a_diff_passes_over_unchanged_blocks),
        TEST(test_a_loop_takes_large_sheets_only_while_they_are_appends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
