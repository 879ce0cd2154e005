/* Schemas, row operations and batches. The byte strings were seen on the wire with Kudu 1.18. */
#include "base/random.h"
#include "model/batch.h"
#include "tests/unit/model/fixture.h"

static struct schema *three_columns(void) {
    return make_schema(1, COLUMNS(COLUMN("k", INT32), COLUMN("s", STRING, .nullable = true),
                                  COLUMN("v", INT16, .nullable = true)));
}

static void write_four_rows(struct row_writer *writer, const struct schema *schema) {
    row_writer_add(writer, schema, OP_INSERT, ROW(I32(1), TEXT("hi"), cell_null()));
    row_writer_add(writer, schema, OP_INSERT, ROW(I32(2), UNSET, I16(-2)));
    row_writer_add(writer, schema, OP_UPDATE, ROW(I32(2), TEXT("xyz"), UNSET));
    row_writer_add(writer, schema, OP_DELETE, ROW(I32(3), UNSET, UNSET));
}

static void test_rows_are_written_as_kudu_writes_them(void **state UNUSED) {
    struct schema *schema OWNED = three_columns();
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    write_four_rows(&writer, schema);
    assert_hex(buffer_slice(&writer.indirect), "686978797a");
    assert_hex(buffer_slice(&writer.rows), "01 07 04 01000000 0000000000000000 0200000000000000"
                                           "01 05 00 02000000 feff"
                                           "02 03 00 02000000 0200000000000000 0300000000000000"
                                           "03 01 00 03000000");
}

static void test_rows_are_read_into_the_tables_order(void **state UNUSED) {
    struct schema *layout OWNED = three_columns();
    struct schema *table OWNED = make_schema(
        1, COLUMNS(COLUMN("k", INT32), COLUMN("v", INT16, .nullable = true),
                   COLUMN("extra", BOOL, .nullable = true), COLUMN("s", STRING, .nullable = true)));
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    write_four_rows(&writer, layout);
    struct row_cursor cursor CLEANUP(row_cursor_release);
    struct cell row[4], *expected = ROW(I32(1), cell_null(), UNSET, TEXT("hi"));
    enum op_type type;
    assert_ok(row_cursor_open(&cursor, layout, table, row_writer_ops(&writer)));
    assert_ok(row_cursor_next(&cursor, &type, row));
    assert_int_equal(type, OP_INSERT);
    for (size_t i = 0; i < 4; i++) assert_true(cell_equal(row[i], expected[i]));
}

static void assert_mismatch(struct schema *layout, struct schema *table, const char *phrase) {
    struct row_cursor cursor CLEANUP(row_cursor_release);
    assert_fails(row_cursor_open(&cursor, layout, table, (struct row_ops){0}), ERR_MISMATCH,
                 phrase);
    schema_unref(layout);
}

static void test_a_layout_must_fit_the_table(void **state UNUSED) {
    struct schema *table OWNED = three_columns();
    assert_mismatch(make_schema(1, COLUMNS(COLUMN("x", INT32))), table, "no column \"x\"");
    assert_mismatch(make_schema(1, COLUMNS(COLUMN("k", INT64))), table, "is INT32 NOT NULL");
    assert_mismatch(make_schema(0, COLUMNS(COLUMN("s", STRING, .nullable = true))), table,
                    "required column \"k\"");
}

static void test_damaged_rows_are_refused_or_stay_in_bounds(void **state UNUSED) {
    struct schema *schema OWNED = three_columns();
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    write_four_rows(&writer, schema);
    struct random random = {4};
    size_t refused = 0;
    for (int round = 0; round < 5000; round++) {
        size_t size = 1 + random_below(&random, writer.rows.size);
        uint8_t *bytes AUTO_FREE = xmemdup(writer.rows.data, size);
        bytes[random_below(&random, size)] = (uint8_t)random_next(&random);
        struct row_ops ops = {slice_of(bytes, size), buffer_slice(&writer.indirect)};
        struct row_cursor cursor CLEANUP(row_cursor_release);
        struct error *err = row_cursor_open(&cursor, schema, schema, ops);
        while (!err && !row_cursor_done(&cursor)) {
            struct cell row[3];
            enum op_type type;
            err = row_cursor_next(&cursor, &type, row);
            if (!err && row[1].size)
                assert_true(row[1].data + row[1].size <= ops.indirect.data + ops.indirect.size);
        }
        refused += err != NULL;
        if (err) assert_fails(err, ERR_INVALID, "row ");
    }
    assert_in_range(refused, 1000, 4999);
}

static void test_rows_weigh_what_they_would_store(void **state UNUSED) {
    static const uint8_t text[1000];
    struct schema *table OWNED = make_schema(
        1, COLUMNS(COLUMN("k", INT8), COLUMN("s", BINARY, .write_default = TEXT("12345"))));
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    row_writer_add(&writer, table, OP_INSERT, ROW(I8(1), cell_of(slice_of(text, sizeof text))));
    struct buffer record CLEANUP(buffer_release) = {0};
    put_bytes(&record, buffer_slice(&writer.rows));
    for (size_t i = 1; i < ROW_OPS_MAX_ROWS; i++) put_bytes(&writer.rows, buffer_slice(&record));
    struct row_tally tally;
    assert_ok(row_ops_tally(table, row_writer_ops(&writer), &tally));
    assert_int_equal(tally.count, ROW_OPS_MAX_ROWS);
    assert_int_equal(tally.string_bytes, ROW_OPS_MAX_ROWS * sizeof text);
    assert_int_equal(row_weight(table), 64 + 1 + 16 + 5);
    put_bytes(&writer.rows, buffer_slice(&record));
    assert_fails(row_ops_tally(table, row_writer_ops(&writer), &tally), ERR_INVALID,
                 "at most 1000000 rows");
}

static void test_row_faults(void **state UNUSED) {
    static const uint8_t zeros[SCHEMA_MAX_CELL + 1];
    struct schema *table OWNED =
        make_schema(2, COLUMNS(COLUMN("a", BINARY), COLUMN("b", INT8), COLUMN("needed", BINARY),
                               COLUMN("defaulted", INT8, .write_default = I8(7))));
    struct cell a = TEXT("a"), b = I8(1);
    const struct {
        const struct cell *row;
        enum op_type type;
        enum row_fault fault;
        size_t column;
    } cases[] = {
        {ROW(a, b, a, UNSET), OP_INSERT, ROW_OK, 0},
        {ROW(a, b, UNSET, b), OP_UPDATE, ROW_OK, 0},
        {ROW(a, UNSET, UNSET, UNSET), OP_DELETE, ROW_MISSING_VALUE, 1},
        {ROW(a, b, UNSET, b), OP_UPSERT_IGNORE, ROW_MISSING_VALUE, 2},
        {ROW(a, b, cell_null(), UNSET), OP_UPDATE, ROW_NULL_VALUE, 2},
        {ROW(a, b, UNSET, UNSET), OP_UPDATE, ROW_NOTHING_TO_UPDATE, 0},
        {ROW(a, b, UNSET, b), OP_DELETE, ROW_DELETE_SETS_VALUE, 3},
        {ROW(a, b, cell_of(slice_of(zeros, SCHEMA_MAX_CELL)), b), OP_INSERT, ROW_OK, 0},
        {ROW(a, b, cell_of(slice_of(zeros, sizeof zeros)), b), OP_INSERT, ROW_CELL_TOO_BIG, 2},
        {ROW(cell_of(slice_of(zeros, 8190)), b, a, b), OP_INSERT, ROW_OK, 0},
        {ROW(cell_of(slice_of(zeros, 8191)), b, a, b), OP_INSERT, ROW_KEY_TOO_BIG, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct row_error got = row_check(table, cases[i].type, cases[i].row);
        if (got.fault != cases[i].fault || got.column != cases[i].column)
            FAIL("case %zu: fault %u in column %u", i, got.fault, got.column);
    }
}

static void test_batches_have_kudus_two_layouts(void **state UNUSED) {
    struct schema *schema OWNED = three_columns();
    struct batch batch CLEANUP(batch_release);
    batch_init(&batch, schema, NULL, 3);
    const struct cell *cells = ROW(I32(1), TEXT("hi"), cell_null(), I32(2), cell_null(), I16(-2));
    for (size_t i = 0; i < 6; i++) vector_append(&batch.columns[i % 3], cells[i]);
    batch.row_count = 2;
    assert_hex(buffer_slice(&batch.columns[1].values), "00000000 02000000 02000000");
    assert_hex(buffer_slice(&batch.columns[2].values), "0000 feff");
    assert_hex(buffer_slice(&batch.columns[2].valid), "02");

    struct buffer rows CLEANUP(buffer_release) = {0}, indirect CLEANUP(buffer_release) = {0};
    batch_to_rows(&batch, NULL, &rows, &indirect);
    assert_hex(buffer_slice(&indirect), "6869");
    assert_hex(buffer_slice(&rows), "01000000 0000000000000000 0200000000000000 0000 04"
                                    "02000000 0000000000000000 0000000000000000 feff 02");
}

static void test_rows_are_laid_out_alike_in_a_batch_of_any_size(void **state UNUSED) {
    enum { ROWS = 2001, STRIDE = 4 + STRING_CELL_SIZE + 2 + 1 };
    struct schema *schema OWNED = three_columns();
    struct batch batch CLEANUP(batch_release);
    batch_init(&batch, schema, NULL, 3);
    for (int32_t row = 0; row < ROWS; row++, batch.row_count++) {
        struct cell number = cell_of(slice_of(&row, 4)), half = cell_of(slice_of(&row, 2));
        vector_append(&batch.columns[0], number);
        vector_append(&batch.columns[1], row % 3 ? number : cell_null());
        vector_append(&batch.columns[2], row % 7 ? half : cell_null());
    }
    struct buffer rows CLEANUP(buffer_release) = {0}, indirect CLEANUP(buffer_release) = {0};
    put_u8(&indirect, 0);
    batch_to_rows(&batch, NULL, &rows, &indirect);
    assert_int_equal(rows.size, ROWS * STRIDE);
    for (size_t row = 0; row < ROWS; row++) {
        const uint8_t *at = rows.data + row * STRIDE;
        assert_int_equal(load_u32(at), row);
        assert_int_equal(load_u64(at + 12), row % 3 ? 4 : 0);
        if (row % 3) assert_int_equal(load_u32(indirect.data + load_u64(at + 4)), row);
        assert_int_equal(load_u16(at + 20), row % 7 ? row : 0);
        assert_int_equal(at[22], (row % 3 ? 0 : 2) | (row % 7 ? 0 : 4));
    }
}

static void test_bad_schemas(void **state UNUSED) {
    const struct {
        struct column second;
        const char *phrase;
    } cases[] = {
        {COLUMN("k", INT8), "duplicate column name"},
        {COLUMN("", INT8), "is empty"},
        {COLUMN("\xff", INT8), "not valid UTF-8"},
        {{.name = "x", .type = 14}, "type 14 is not supported"},
        {COLUMN("x", DECIMAL32, .precision = 10), "width of decimal"},
        {COLUMN("x", DECIMAL64, .precision = 10, .scale = 11), "scale 11"},
        {COLUMN("x", VARCHAR), "length 0"},
        {COLUMN("x", INT32, .read_default = I8(1)), "does not fit"},
        {COLUMN("x", DOUBLE, .id = 1), "may not have type DOUBLE"},
        {COLUMN("x", INT8, .id = 1, .nullable = true), "may not be nullable"},
        {COLUMN("x", INT8), "two columns have the id 0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct schema *schema OWNED = NULL;
        struct error *err = schema_new(COLUMNS(COLUMN("k", INT8), cases[i].second), 2, &schema);
        assert_fails(err ? err : schema_check_table(schema), ERR_INVALID, cases[i].phrase);
    }
}

static void test_a_stored_schema_comes_back_whole_or_not_at_all(void **state UNUSED) {
    struct schema *schema OWNED = make_schema(
        1, COLUMNS(COLUMN("k", VARCHAR, .length = 9, .comment = "key", .block_size = -1),
                   COLUMN("d", DECIMAL64, .id = 7, .precision = 12, .scale = 2, .nullable = true,
                          .read_default = I64(5), .write_default = I64(6))));
    struct buffer bytes CLEANUP(buffer_release) = {0};
    schema_encode(schema, &bytes);
    struct schema *back OWNED = NULL;
    for (size_t size = 0; size < bytes.size; size++)
        assert_fails(schema_decode(&(struct reader){.rest = {bytes.data, size}}, &back),
                     ERR_CORRUPT, "malformed");
    assert_ok(schema_decode(&(struct reader){.rest = buffer_slice(&bytes)}, &back));
    assert_string_equal(back->columns[0].comment, "key");
    assert_int_equal(back->columns[0].block_size, -1);
    assert_int_equal(schema_find_id(back, 7), 1);
    assert_string_equal(column_type_format(&back->columns[1]).text, "DECIMAL(12,2)");
    assert_true(cell_equal(back->columns[1].read_default, I64(5)));
    assert_true(cell_equal(back->columns[1].write_default, I64(6)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rows_are_written_as_kudu_writes_them),
        cmocka_unit_test(test_rows_are_read_into_the_tables_order),
        cmocka_unit_test(test_a_layout_must_fit_the_table),
        cmocka_unit_test(test_damaged_rows_are_refused_or_stay_in_bounds),
        cmocka_unit_test(test_rows_weigh_what_they_would_store),
        cmocka_unit_test(test_row_faults),
        cmocka_unit_test(test_batches_have_kudus_two_layouts),
        cmocka_unit_test(test_rows_are_laid_out_alike_in_a_batch_of_any_size),
        cmocka_unit_test(test_bad_schemas),
        cmocka_unit_test(test_a_stored_schema_comes_back_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
