/* order_test.c: writes until its input ends, while whoever runs it kills servers. It prints a line
 * now and then with the count of rows written.
 *
 * Every key goes round insert, update, delete. A write that is lost, repeated or overtaken meets
 * the key in the wrong state, and so draws a row error or leaves the wrong value. */
#include <poll.h>
#include <stdio.h>

#include "tests/client/fixture.h"

enum { KEYS = 2000, ROUNDS_PER_LINE = 15 };

static bool input_has_ended(void) {
    return poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) > 0;
}

static void check_last_value(void *arg, int64_t k UNUSED, int64_t v) {
    assert_int_equal(v, *(int64_t *)arg);
}

static void test_each_keys_writes_stay_in_order(void **state) {
    static const puku_op cycle[] = {PUKU_INSERT, PUKU_UPDATE, PUKU_DELETE};
    puku_table *table = create_and_open(*state, pairs_spec("ordered", 4), "ordered");
    puku_session *session;
    assert_ok(puku_session_open(table, &session));
    puku_session_set_buffer_bytes(session, 256 * KIB);
    puku_row *row = puku_row_new(table);

    int64_t round = 0;
    for (;; round++) {
        for (int64_t k = 0; k < KEYS; k++) apply_pair(session, row, cycle[round % 3], k, round);
        assert_ok(puku_session_next_error(session));
        if (cycle[round % 3] == PUKU_UPDATE && input_has_ended()) break;
        if (round % ROUNDS_PER_LINE) continue;
        printf("written %llu\n", (unsigned long long)puku_session_rows_written(session));
        assert_int_equal(fflush(stdout), 0);
    }
    assert_ok(puku_session_flush(session));
    assert_int_equal(puku_session_rows_written(session), (round + 1) * KEYS);

    puku_scanner *scanner = puku_scanner_new(table);
    puku_scanner_read_snapshot(scanner);
    assert_int_equal(scan_pairs(scanner, check_last_value, &round), KEYS);
    puku_scanner_free(scanner);
    puku_row_free(row);
    assert_ok(puku_session_close(session));
    puku_table_close(table);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_each_keys_writes_stay_in_order)};
    return cmocka_run_group_tests(tests, connect_to_cluster, disconnect);
}
