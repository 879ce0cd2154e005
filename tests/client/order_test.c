/* order_test.c: writes until its input ends, while whoever runs it kills servers. It answers each
 * byte of input with a line, once it has written more to every tablet than its buffer holds.
 *
 * Every key goes round insert, update, delete. A write that is lost, repeated or overtaken meets
 * the key in the wrong state, and so draws a row error or leaves the wrong value. */
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/client/fixture.h"

enum { KEYS = 2000, BUFFER_BYTES = 256 * KIB, ROUNDS_TO_ANSWER = 40 };

/* False once the input has ended. */
static bool attend_to_input(int64_t round, int64_t *answer_round) {
    if (round == *answer_round) assert_true(puts("written") >= 0 && fflush(stdout) == 0);
    if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) <= 0) return true;
    *answer_round = round + ROUNDS_TO_ANSWER;
    return read(STDIN_FILENO, &(char){0}, 1) == 1;
}

static void check_last_value(void *arg, int64_t k UNUSED, int64_t v) {
    assert_int_equal(v, *(int64_t *)arg);
}

static void test_each_keys_writes_stay_in_order(void **state) {
    static const puku_op cycle[] = {PUKU_INSERT, PUKU_UPDATE, PUKU_DELETE};
    puku_table *table = create_and_open(*state, pairs_spec("ordered", 4), "ordered");
    puku_session *session;
    assert_ok(puku_session_open(table, &session));
    puku_session_set_buffer_bytes(session, BUFFER_BYTES);
    puku_row *row = puku_row_new(table);

    int64_t round = 0, answer_round = -1;
    for (;; round++) {
        for (int64_t k = 0; k < KEYS; k++) apply_pair(session, row, cycle[round % 3], k, round);
        assert_ok(puku_session_next_error(session));
        if (!attend_to_input(round, &answer_round) && cycle[round % 3] == PUKU_UPDATE) break;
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
