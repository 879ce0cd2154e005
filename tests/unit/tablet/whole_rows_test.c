/* Which sheets are stored a column at a time, and at what cost in memory. That they give the same
 * results as records is for the model's test. */
#include "storage/write/operations.h"
#include "tests/unit/tablet/table.h"

enum { ROWS = 100 };

struct packed_write {
    struct buffer sheet;
    struct write_request request;
};

static void packed_write_release(struct packed_write *write) {
    buffer_release(&write->sheet);
}

static void pack(const struct schema *layout, const struct row_writer *rows,
                 struct packed_write *out) {
    struct row_tally tally;
    assert_true(sheet_pack(layout, row_writer_ops(rows), &out->sheet, &tally));
    out->request = (struct write_request){.layout = layout,
                                          .sheet = buffer_slice(&out->sheet),
                                          .ops_size = rows->rows.size + rows->indirect.size};
}

static void test_only_whole_and_faultless_rows_stay_columns(void **state UNUSED) {
    static const uint8_t zeros[SCHEMA_MAX_KEY];
    const struct column plain = {"n", 1, TYPE_INT64, .nullable = false};
    const struct column optional = {"n", 1, TYPE_INT64, .nullable = true};
    const struct column immutable = {"n", 1, TYPE_INT64, .immutable = true};
    const struct column preset = {"n", 1, TYPE_INT64, .write_default = {zeros, 8, CELL_VALUE}};
    const struct column drawn = {AUTO_INCREMENTING_NAME, 1, TYPE_INT64, .auto_incrementing = true};
    const struct {
        struct column second;
        enum op_type type;
        bool sets_second, stays_columns;
        size_t key_size, upper_bound_size, faults;
    } cases[] = {
        {plain, OP_UPSERT, true, true, .key_size = 3},
        {plain, OP_INSERT, false, false, .key_size = 3, .faults = ROWS},
        {optional, OP_INSERT, false, true, .key_size = 3},
        {preset, OP_INSERT_IGNORE, false, true, .key_size = 3},
        {immutable, OP_INSERT, true, true, .key_size = 3},
        {immutable, OP_UPSERT, true, false, .key_size = 3},
        {drawn, OP_INSERT, false, true, .key_size = 3},
        {drawn, OP_UPSERT, true, false, .key_size = 3},
        {drawn, OP_INSERT, false, false, .key_size = SCHEMA_MAX_KEY / 2, .faults = ROWS / 2},
        {plain, OP_INSERT, true, true, .key_size = 3, .upper_bound_size = 4},
        {plain, OP_INSERT, true, false, .key_size = 3, .upper_bound_size = 3, .faults = ROWS / 2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct column columns[] = {{"k", 0, .type = TYPE_BINARY}, cases[i].second};
        struct schema *schema CLEANUP(schema_unref_indirect) = NULL;
        assert_ok(schema_new(columns, 2, 1 + columns[1].auto_incrementing, &schema));
        struct row_writer rows CLEANUP(row_writer_release) = {0};
        for (int64_t row = 0; row < ROWS; row++) {
            struct cell cells[2] = {cell_of(slice_of(zeros, row % 2 ? cases[i].key_size : 1))};
            if (cases[i].sets_second) cells[1] = cell_of(slice_of(&row, sizeof row));
            row_writer_add(&rows, schema, cases[i].type, cells);
        }
        struct packed_write write CLEANUP(packed_write_release) = {0};
        pack(schema, &rows, &write);
        struct tablet_spec spec = {.partitioning.range = {(uint32_t[]){0}, 1},
                                   .partition.range.upper = {zeros, cases[i].upper_bound_size}};
        struct operations operations CLEANUP(operations_release) = {0};
        assert_ok(operations_decode(&spec, schema, &write.request, &operations));
        if ((operations.columns != NULL) != cases[i].stays_columns ||
            operations.sorted.count != ROWS - cases[i].faults)
            FAIL("case %zu kept %zu rows", i, operations.sorted.count);
    }
}

/* Upserts rows with a long string each. Only one row's `a` is not zero. */
static void reload(struct tablet *tablet, int64_t marked_key) {
    static const uint8_t text[10 * KIB];
    const struct schema *schema = schema_of(tablet);
    struct row_writer rows CLEANUP(row_writer_release) = {0};
    for (int64_t key = 0; key < ROWS; key++) {
        int64_t a = key == marked_key;
        struct cell number = cell_of(slice_of(&key, sizeof key));
        row_writer_add(&rows, schema, OP_UPSERT,
                       (struct cell[]){number, cell_of(slice_of(&a, sizeof a)), number,
                                       cell_of(slice_of(text, sizeof text))});
    }
    struct packed_write write CLEANUP(packed_write_release) = {0};
    pack(schema, &rows, &write);
    assert_int_equal(refusal_of(tablet, &write.request), 0);
}

static void test_rows_that_change_nothing_take_no_memory(void **state) {
    struct rig *rig = *state;
    reload(rig->tablet, ROWS);
    flush(rig);
    reload(rig->tablet, 7);
    assert_in_range(tablet_stats(rig->tablet).unflushed_bytes, 10 * KIB, 50 * KIB);
    assert_int_equal(sums_at(rig->tablet, next_position(rig->tablet, 1).timestamp).a, 1);
}

static void test_a_sheet_stands_for_no_more_than_its_request(void **state) {
    struct rig *rig = *state;
    struct row_writer rows CLEANUP(row_writer_release) = {0};
    rows_encode(schema_of(rig->tablet), (struct rows){OP_INSERT, .count = ROWS}, &rows);
    struct packed_write write CLEANUP(packed_write_release) = {0};
    pack(schema_of(rig->tablet), &rows, &write);
    assert_int_equal(refusal_of(rig->tablet, &write.request), 0);
    write.request.ops_size--;
    assert_int_equal(refusal_of(rig->tablet, &write.request), ERR_INVALID);
}

static int start(void **state) {
    return table_start(state, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_whole_and_faultless_rows_stay_columns),
        cmocka_unit_test_setup_teardown(test_rows_that_change_nothing_take_no_memory, start,
                                        table_stop),
        cmocka_unit_test_setup_teardown(test_a_sheet_stands_for_no_more_than_its_request, start,
                                        table_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
