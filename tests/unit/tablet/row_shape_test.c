/* Whatever the fast way accepts, the cursor and row_check must accept and read alike. */
#include "model/row_shape.h"

#include "base/random.h"
#include "tests/unit/test.h"

static const struct column columns[] = {
    {.name = "k", .type = TYPE_STRING},
    {.name = "n", .type = TYPE_INT16},
    {.name = "flag", .type = TYPE_BOOL, .nullable = true},
    {.name = "text", .type = TYPE_STRING, .nullable = true},
    {.name = "wide", .type = TYPE_INT64},
};
enum { COLUMNS = COUNT_OF(columns), ROWS = 8 };

static void write_rows(struct random *random, const struct schema *layout, struct row_writer *out) {
    static const uint8_t zeros[SCHEMA_MAX_CELL + 1];
    static const size_t sizes[] = {0, 1, 5, 5, 5, 5, 8190, 8191, SCHEMA_MAX_CELL, sizeof zeros};
    size_t unset = random_below(random, 2 * COLUMNS);
    for (size_t count = 0; count < ROWS; count++) {
        struct cell row[COLUMNS] = {0};
        uint64_t number = random_below(random, 3);
        for (size_t i = 0; i < layout->column_count; i++) {
            size_t width = layout->columns[i].width;
            if (i == unset) continue;
            row[i] = cell_of(width ? slice_of(&number, width)
                                   : slice_of(zeros, sizes[random_below(random, COUNT_OF(sizes))]));
            if (random_one_in(random, 10)) row[i] = cell_null();
        }
        row_writer_add(out, layout, random_one_in(random, 10) ? OP_DELETE : OP_UPDATE, row);
    }
}

/* Returns how many rows the fast way read. */
static size_t compare_ways(const struct schema *layout, const struct schema *table,
                           struct row_ops ops) {
    struct row_cursor cursor CLEANUP(row_cursor_release);
    struct row_shape shape CLEANUP(row_shape_release) = {0};
    assert_ok(row_cursor_open(&cursor, layout, table, ops));
    size_t fast_rows = 0;
    while (!row_cursor_done(&cursor)) {
        struct row_cursor fast = cursor;
        struct field fields[COLUMNS];
        bool was_read = row_shape_read(&shape, &fast, fields);

        const uint8_t *record = cursor.in.rest.data;
        struct cell row[COLUMNS];
        enum op_type type;
        struct error *err = row_cursor_next(&cursor, &type, row);
        bool is_good = !err && row_check(table, type, row).fault == ROW_OK;
        assert_true(is_good || !was_read);
        if (err) {
            error_free(err);
            break;
        }
        if (was_read) {
            assert_int_equal(fast.in.rest.size, cursor.in.rest.size);
            size_t next = 0;
            for (size_t i = 0; i < COLUMNS; i++) {
                if (row[i].state == CELL_UNSET) continue;
                assert_int_equal(fields[next].column, i);
                assert_true(cell_equal(field_cell(&fields[next++]), row[i]));
            }
            assert_int_equal(next, shape.count);
            fast_rows++;
        }
        if (is_good) row_shape_learn(&shape, &cursor, record);
    }
    return fast_rows;
}

static void test_agrees_with_the_cursor(void **state UNUSED) {
    struct schema *table CLEANUP(schema_unref_indirect) = NULL;
    assert_ok(schema_new(columns, COLUMNS, 2, &table));
    const struct column layouts[][COLUMNS] = {
        {columns[0], columns[1], columns[2], columns[3], columns[4]},
        {columns[0], columns[1], columns[3], columns[4]},
        {columns[0], columns[1], columns[4], columns[2], columns[3]},
    };
    size_t fast_rows = 0;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        struct random random = {seed};
        const struct column *chosen = layouts[seed % COUNT_OF(layouts)];
        struct schema *layout CLEANUP(schema_unref_indirect) = NULL;
        assert_ok(schema_new(chosen, chosen[COLUMNS - 1].name ? COLUMNS : COLUMNS - 1, 2, &layout));
        struct row_writer writer CLEANUP(row_writer_release) = {0};
        write_rows(&random, layout, &writer);

        size_t size =
            writer.rows.size - (random_one_in(&random, 3) ? random_below(&random, 20) : 0);
        uint8_t *rows AUTO_FREE = xmemdup(writer.rows.data, size);
        if (random_one_in(&random, 2))
            rows[random_below(&random, size)] = (uint8_t)random_next(&random);
        fast_rows += compare_ways(layout, table,
                                  (struct row_ops){{rows, size}, buffer_slice(&writer.indirect)});
    }
    assert_true(fast_rows > 200);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_agrees_with_the_cursor)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
