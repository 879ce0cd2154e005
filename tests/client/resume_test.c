/* resume_test.c: reads one tablet in order: some rows for each line of standard input, and the rest
 * at its end. Between the lines, tests/cluster/test_libpuku.py kills the tablet's leader. */
#include <stdio.h>

#include "tests/client/fixture.h"

enum { ROWS = 40000, ROWS_PER_STEP = 10000 };

/* Checks that the keys go on from next, and gives the one that would follow them. */
static int64_t read_until(struct ArrowArrayStream *stream, int64_t next, int64_t end) {
    struct ArrowSchema schema;
    assert_int_equal(stream->get_schema(stream, &schema), 0);
    while (next < end) {
        struct ArrowArray batch;
        if (stream->get_next(stream, &batch)) fail_msg("%s", stream->get_last_error(stream));
        if (!batch.release) break;
        for (size_t row = 0; row < (size_t)batch.length; row++) {
            assert_int_equal(puku_batch_value(&schema, &batch, 0, row).as.integer, next++);
            assert_int_equal(puku_batch_value(&schema, &batch, 1, row).as.integer, 1);
        }
        batch.release(&batch);
    }
    schema.release(&schema);
    return next;
}

static void test_no_row_is_missed_or_repeated(void **state) {
    puku_table *table = create_and_open(*state, pairs_spec("resumed", 1), "resumed");
    upsert_range(table, 0, ROWS, 1);
    puku_scanner *scanner = puku_scanner_new(table);
    puku_scanner_set_order(scanner, PUKU_ORDERED_IN_TABLETS);
    puku_scanner_set_batch_bytes(scanner, 2048);
    struct ArrowArrayStream stream;
    assert_ok(puku_scanner_stream(scanner, &stream));
    upsert_range(table, ROWS - 100, ROWS + 100, 2); /* Later than the snapshot. */

    int64_t next = 0;
    for (char line[8]; fgets(line, sizeof line, stdin);) {
        next = read_until(&stream, next, next + ROWS_PER_STEP);
        assert_true(next < ROWS);
        puts("read");
        fflush(stdout);
    }
    assert_int_equal(read_until(&stream, next, INT64_MAX), ROWS);
    stream.release(&stream);
    puku_scanner_free(scanner);
    puku_table_close(table);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_no_row_is_missed_or_repeated)};
    return cmocka_run_group_tests(tests, connect_to_cluster, disconnect);
}
