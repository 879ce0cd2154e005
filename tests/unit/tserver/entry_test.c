/* What a leader makes of a write, and what a replica accepts. */
#include "tserver/entry.h"

#include "base/random.h"
#include "model/sheet.h"
#include "tests/unit/test.h"

static void test_a_write_logged_without_a_weight_is_still_read(void **state UNUSED) {
    static const uint8_t payload[] = {2, 11, 1, 1, 'c', 5, 4, 1, 's', 1, 'r', 1, 'i'};
    struct entry entry;
    assert_ok(entry_unpack(slice_of(payload, sizeof payload), NULL, &entry));
    assert_true(entry.kind == ENTRY_WRITE && entry.id.sequence == 5 && entry.max_row_weight == 0);
    assert_slice_equal(entry.ops.indirect, slice_of_text("i"));
}

static void test_a_sheet_claims_no_more_than_a_request_holds(void **state UNUSED) {
    struct entry entry = {ENTRY_WRITE, .sheet = slice_of_text("sheet"), .ops_size = GIB};
    struct blob *payload = entry_pack(&entry);
    assert_fails(entry_unpack(blob_whole(payload).bytes, NULL, &entry), ERR_CORRUPT, "malformed");
    blob_unref(payload);
}

/* Each row draws one of so many strings of noise, which end in zeros. */
struct texts {
    size_t distinct, size, zeros, first_size;
};

enum { ROWS = 4000, LONGEST = 128 };

static size_t pack_texts(struct texts texts, struct buffer *sheet) {
    static const struct column columns[] = {{.id = 0, .name = "k", .type = TYPE_INT64},
                                            {.id = 1, .name = "text", .type = TYPE_BINARY}};
    struct schema *layout CLEANUP(schema_unref_indirect) = NULL;
    assert_ok(schema_new(columns, 2, 1, &layout));
    struct row_writer rows CLEANUP(row_writer_release) = {0};
    struct random random = {1};
    for (int64_t key = 0; key < ROWS; key++) {
        struct random noise = {random_below(&random, texts.distinct)};
        uint8_t text[LONGEST] = {0};
        for (size_t i = 0; i < texts.size - texts.zeros; i++)
            text[i] = (uint8_t)random_next(&noise);
        size_t size = key ? texts.size : MAX(texts.size, texts.first_size);
        row_writer_add(&rows, layout, OP_INSERT,
                       (struct cell[]){cell_of(slice_of(&key, 8)), cell_of(slice_of(text, size))});
    }
    assert_true(sheet_pack(layout, row_writer_ops(&rows), sheet, &(struct row_tally){0}));
    return rows.rows.size + rows.indirect.size;
}

/* Gives the entry's size, as a percentage of its sheet's. */
static size_t packed_percent(struct texts texts) {
    struct buffer sheet CLEANUP(buffer_release) = {0}, scratch CLEANUP(buffer_release) = {0};
    size_t ops_size = pack_texts(texts, &sheet);
    struct entry entry = {ENTRY_WRITE, .sheet = buffer_slice(&sheet), .ops_size = ops_size};
    struct blob *payload = entry_pack(&entry);
    struct slice bytes = blob_whole(payload).bytes;
    assert_in_range(entry_body_size(bytes), sheet.size, sheet.size + 64);
    assert_ok(entry_unpack(bytes, &scratch, &entry));
    assert_slice_equal(entry.sheet, buffer_slice(&sheet));
    assert_int_equal(entry.ops_size, ops_size);
    blob_unref(payload);
    return 100 * bytes.size / sheet.size;
}

static void test_a_sheet_is_compressed_if_that_halves_it(void **state UNUSED) {
    assert_in_range(packed_percent((struct texts){500, .size = 24}), 1, 50);
    assert_in_range(packed_percent((struct texts){5, .size = 16, .first_size = 100}), 1, 50);
    assert_in_range(packed_percent((struct texts){1, .size = SHEET_LONGEST_LISTED + 1}), 1, 10);
    assert_in_range(packed_percent((struct texts){SIZE_MAX, LONGEST, .zeros = 100}), 1, 50);
    assert_int_equal(packed_percent((struct texts){SIZE_MAX, LONGEST, .zeros = 30}), 100);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_write_logged_without_a_weight_is_still_read),
        cmocka_unit_test(test_a_sheet_claims_no_more_than_a_request_holds),
        cmocka_unit_test(test_a_sheet_is_compressed_if_that_halves_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
