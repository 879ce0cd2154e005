/* Whatever becomes a sheet, the cursor must accept and read alike. */
#include "model/sheet.h"

#include "base/random.h"
#include "tests/unit/model/fixture.h"

static const struct column all_columns[] = {
    COLUMN("a", INT16),
    COLUMN("b", INT64),
    COLUMN("c", STRING),
    COLUMN("d", DECIMAL128, .precision = 38),
    COLUMN("e", INT8),
    COLUMN("f", BOOL),
    COLUMN("g", INT32, .nullable = true),
    COLUMN("h", STRING, .nullable = true),
    COLUMN("i", DOUBLE, .nullable = true),
    COLUMN("j", DECIMAL128, .nullable = true, .precision = 38),
    COLUMN("k", BINARY),
};
enum { MOST_COLUMNS = COUNT_OF(all_columns), KEY_COLUMNS = 5, LONGEST = 80 };

/* How one column's cells are drawn. */
struct habit {
    bool is_set;
    uint64_t base, mask, null_odds, longest;
};

static struct cell draw_cell(struct random *random, const struct column *column, struct habit habit,
                             uint8_t bytes[LONGEST]) {
    if (!habit.is_set) return UNSET;
    if (column->nullable && habit.null_odds && random_one_in(random, habit.null_odds))
        return cell_null();
    uint64_t number = habit.base + (random_next(random) & habit.mask);
    store_u64(bytes, column->type == TYPE_BOOL ? number % 2 : number);
    store_u64(bytes + 8, number * habit.mask);
    if (column->width) return cell_of(slice_of(bytes, column->width));
    /* Strings that differ in one place, or only in how many zeros they have. */
    size_t size = number % (habit.longest + 1);
    memset(bytes, 0, LONGEST);
    bytes[number * 7 % (size + 1) % LONGEST] = (uint8_t)(number / 16);
    return cell_of(slice_of(bytes, size));
}

static void draw_rows(struct random *random, const struct schema *layout, struct row_writer *out) {
    struct habit habits[MOST_COLUMNS];
    for (size_t i = 0; i < layout->column_count; i++)
        habits[i] = (struct habit){
            .is_set = i < KEY_COLUMNS || !random_one_in(random, 10),
            .base = random_one_in(random, 2) ? random_next(random) : -random_below(random, 9),
            .mask = UINT64_MAX >> random_below(random, 64) >> 50 * random_below(random, 2),
            .null_odds = random_below(random, 4),
            .longest = random_one_in(random, 2) ? 32 : random_below(random, LONGEST + 1)};
    enum op_type type = random_one_in(random, 4) ? OP_UPSERT_IGNORE : OP_INSERT;
    for (size_t rows = 5 + random_below(random, random_one_in(random, 10) ? 700 : 40); rows--;) {
        struct cell row[MOST_COLUMNS];
        uint8_t bytes[MOST_COLUMNS][LONGEST];
        for (size_t i = 0; i < layout->column_count; i++)
            row[i] = draw_cell(random, &layout->columns[i], habits[i], bytes[i]);
        row_writer_add(out, layout, type, row);
    }
}

static void expect_same_rows(const struct sheet *sheet, struct row_ops ops) {
    static const uint32_t indexes[KEY_COLUMNS] = {4, 0, 1, 2, 3};
    struct key_columns parts = {indexes, 1 + sheet->row_count % KEY_COLUMNS};
    struct buffer keys CLEANUP(buffer_release) = {0}, key CLEANUP(buffer_release) = {0};
    uint32_t *offsets AUTO_FREE = xcalloc(sheet->row_count + 1, sizeof *offsets);
    sheet_encode_keys(sheet->columns, parts, sheet->row_count, &keys, offsets);

    const struct schema *layout = sheet->layout;
    struct row_cursor cursor CLEANUP(row_cursor_release);
    assert_ok(row_cursor_open(&cursor, layout, layout, ops));
    for (uint32_t row = 0; row < sheet->row_count; row++) {
        struct cell cells[MOST_COLUMNS];
        enum op_type type;
        assert_ok(row_cursor_next(&cursor, &type, cells));
        assert_int_equal(type, sheet->type);
        for (size_t i = 0; i < layout->column_count; i++) {
            const struct sheet_column *column = &sheet->columns[i];
            struct cell_space space;
            assert_true(
                cell_equal(cells[i], column->is_set ? sheet_cell(column, row, &space) : UNSET));
            if (cells[i].state != CELL_VALUE || column->physical == PHYS_BYTES) continue;
            uint8_t value[16];
            sheet_unpack(column, &row, 1, value);
            assert_memory_equal(value, cells[i].data, cells[i].size);
        }
        key.size = 0;
        key_encode_columns(layout, parts, cells, &key);
        assert_slice_equal(buffer_slice(&key),
                           slice_of(keys.data + offsets[row], offsets[row + 1] - offsets[row]));
    }
    assert_true(row_cursor_done(&cursor));
}

/* Gives whether it opened. One that does must stand for well-formed rows. */
static bool open_damaged(struct random *random, const struct schema *layout, struct slice bytes) {
    uint8_t *copy AUTO_FREE = xmemdup(bytes.data, bytes.size);
    copy[random_below(random, bytes.size)] ^= (uint8_t)(1U << random_below(random, 8));
    struct arena arena CLEANUP(arena_release) = {0};
    struct sheet sheet;
    struct error *err = sheet_open(&sheet, layout, slice_of(copy, bytes.size), &arena);
    if (err) {
        assert_fails(err, ERR_INVALID, "malformed");
        return false;
    }
    struct row_writer rows CLEANUP(row_writer_release) = {0};
    sheet_to_rows(&sheet, &rows);
    expect_same_rows(&sheet, row_writer_ops(&rows));
    return true;
}

static void test_agrees_with_the_cursor(void **state UNUSED) {
    size_t packed = 0, declined = 0, opened = 0;
    for (uint64_t seed = 0; seed < 1000; seed++) {
        struct random random = {seed};
        struct schema *layout OWNED = make_schema(0, all_columns, seed % 3 ? MOST_COLUMNS : 6);
        struct row_writer writer CLEANUP(row_writer_release) = {0};
        draw_rows(&random, layout, &writer);
        size_t size = writer.rows.size - random_one_in(&random, 20);
        uint8_t *rows AUTO_FREE = xmemdup(writer.rows.data, size);
        uint8_t *indirect AUTO_FREE = xmemdup(writer.indirect.data, writer.indirect.size);
        if (random_one_in(&random, 2))
            rows[random_below(&random, size)] ^= (uint8_t)(1U << random_below(&random, 8));
        struct row_ops ops = {{rows, size}, {indirect, writer.indirect.size}};

        struct buffer bytes CLEANUP(buffer_release) = {0};
        struct row_tally tally;
        if (!sheet_pack(layout, ops, &bytes, &tally)) {
            assert_int_equal(bytes.size, 0);
            declined++;
            continue;
        }
        struct row_tally counted;
        assert_ok(row_ops_tally(layout, ops, &counted));
        assert_memory_equal(&tally, &counted, sizeof counted);
        struct arena arena CLEANUP(arena_release) = {0};
        struct sheet sheet;
        assert_ok(sheet_open(&sheet, layout, buffer_slice(&bytes), &arena));
        expect_same_rows(&sheet, ops);
        assert_in_range(sheet.least_ops_size, size, size + ops.indirect.size);
        opened += open_damaged(&random, layout, buffer_slice(&bytes));
        packed++;
    }
    assert_true(packed > 500 && declined > 100 && opened > 100 && opened < packed);
}

static struct schema *key_and_text(void) {
    return make_schema(1, COLUMNS(COLUMN("k", INT64), COLUMN("text", STRING)));
}

/* The size of the sheet of 100 rows that take turns at two texts, or 0 if there is none. */
static size_t packed_size(enum op_type type, struct cell even, struct cell odd,
                          struct row_tally *tally) {
    struct schema *layout OWNED = key_and_text();
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    for (int64_t i = 0; i < 100; i++)
        row_writer_add(&writer, layout, type, ROW(I64(INT64_MAX - i), i % 2 ? odd : even));
    struct buffer bytes CLEANUP(buffer_release) = {0};
    return sheet_pack(layout, row_writer_ops(&writer), &bytes, tally) ? bytes.size : 0;
}

static void test_numbers_of_every_width_come_back(void **state UNUSED) {
    enum { ROWS = 8 * 3 + 7 }; /* Some are left over from groups of any size. */
    struct schema *layout CLEANUP(schema_unref_indirect) = NULL;
    assert_ok(schema_new(&(struct column){"k", 0, .type = TYPE_INT64}, 1, 1, &layout));
    struct random random = {1};
    for (unsigned bits = 1; bits <= 64; bits++) {
        struct row_writer rows CLEANUP(row_writer_release) = {0};
        uint64_t values[ROWS], mask = UINT64_MAX >> (64 - bits);
        for (size_t row = 0; row < ROWS; row++) {
            values[row] = ((row < 2 ? -row : random_next(&random)) & mask) - mask / 2 - 1;
            struct cell cell = cell_of(slice_of(&values[row], sizeof *values));
            row_writer_add(&rows, layout, OP_INSERT, &cell);
        }
        struct buffer bytes CLEANUP(buffer_release) = {0};
        struct arena arena CLEANUP(arena_release) = {0};
        struct sheet sheet;
        assert_true(sheet_pack(layout, row_writer_ops(&rows), &bytes, &(struct row_tally){0}));
        assert_ok(sheet_open(&sheet, layout, buffer_slice(&bytes), &arena));
        assert_int_equal(sheet.columns[0].low.bits, bits > SHEET_MAX_PACKED_BITS ? 64 : bits);
        for (size_t row = 0; row < ROWS; row++)
            assert_int_equal(number_at(&sheet.columns[0].low, row), values[row]);
    }
}

static void test_takes_few_bits_for_near_numbers_and_repeated_strings(void **state UNUSED) {
    struct row_tally tally;
    assert_in_range(packed_size(OP_INSERT, TEXT("open"), TEXT("closed"), &tally), 100, 150);
}

static void test_leaves_other_rows_to_the_cursor(void **state UNUSED) {
    static const uint8_t zeros[SCHEMA_MAX_CELL + 1];
    struct row_tally tally;
    assert_true(
        packed_size(OP_INSERT, TEXT("a"), cell_of(slice_of(zeros, SCHEMA_MAX_CELL)), &tally));
    assert_false(packed_size(OP_INSERT, TEXT("a"), cell_of(slice_of(zeros, sizeof zeros)), &tally));
    assert_false(packed_size(OP_INSERT, TEXT("a"), UNSET, &tally));
    assert_false(packed_size(OP_UPSERT, UNSET, UNSET, &tally));
    assert_false(packed_size(OP_UPDATE, TEXT("a"), TEXT("b"), &tally));
}

/* A million rows with one key and one text, in a column of so many strings of that size. */
static struct error *open_equal_rows(size_t strings, size_t size) {
    struct schema *layout OWNED = key_and_text();
    struct buffer bytes CLEANUP(buffer_release) = {0};
    put_u8(&bytes, OP_INSERT);
    put_varint(&bytes, ROW_OPS_MAX_ROWS);
    put_u8(&bytes, 3);
    put_zeros(&bytes, 2);
    put_varint(&bytes, strings);
    put_u8(&bytes, 0);
    put_varint(&bytes, size);
    put_zeros(&bytes, strings * size + (strings == ROW_OPS_MAX_ROWS ? 0 : 2) + SHEET_PADDING);
    struct arena arena CLEANUP(arena_release) = {0};
    struct sheet sheet;
    struct error *err = sheet_open(&sheet, layout, buffer_slice(&bytes), &arena);
    assert_in_range(arena.footprint, 1, 64 * KIB);
    return err;
}

static void test_refuses_strings_that_no_leader_packs(void **state UNUSED) {
    assert_ok(open_equal_rows(1, SHEET_LONGEST_LISTED));
    assert_fails(open_equal_rows(1, SHEET_LONGEST_LISTED + 1), ERR_INVALID, "malformed");
    assert_fails(open_equal_rows(ROW_OPS_MAX_ROWS, 0), ERR_INVALID, "malformed");
}

/* Logs hold these bytes. */
static void test_the_stored_form_stays(void **state UNUSED) {
    struct schema *layout OWNED =
        make_schema(1, COLUMNS(COLUMN("k", INT32), COLUMN("text", STRING, .nullable = true)));
    struct row_writer writer CLEANUP(row_writer_release) = {0};
    for (int32_t i = 0; i < 8; i++)
        row_writer_add(&writer, layout, OP_UPSERT,
                       ROW(I32(5 + i), i % 2 ? cell_null() : TEXT("ab")));
    struct buffer bytes CLEANUP(buffer_release) = {0};
    struct row_tally tally;
    assert_true(sheet_pack(layout, row_writer_ops(&writer), &bytes, &tally));
    assert_hex(buffer_slice(&bytes),
               "05 08 03  0305 88c6fa  0100 aa  02 0200 02 6162 0100 aa  0000000000000000");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_agrees_with_the_cursor),
        cmocka_unit_test(test_numbers_of_every_width_come_back),
        cmocka_unit_test(test_takes_few_bits_for_near_numbers_and_repeated_strings),
        cmocka_unit_test(test_leaves_other_rows_to_the_cursor),
        cmocka_unit_test(test_refuses_strings_that_no_leader_packs),
        cmocka_unit_test(test_the_stored_form_stays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
