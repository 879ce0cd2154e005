/* transaction_test.c: what is particular to transactions in C. The tests of the Python package have
 * the isolation level. */
#include <pthread.h>

#include "tests/client/fixture.h"

static puku_transaction *begin(puku_client *client, puku_mode mode, const char *label) {
    puku_transaction *transaction;
    assert_ok(puku_transaction_begin(client, mode, label, 0, &transaction));
    return transaction;
}

/* Gives the session, unflushed. */
static puku_session *queue(puku_transaction *transaction, puku_table *table, puku_op op,
                           int64_t from, int64_t to) {
    puku_session *session;
    assert_ok(puku_transaction_session(transaction, table, &session));
    puku_session_set_linger_ms(session, 60000);
    puku_row *row = puku_row_new(table);
    for (int64_t k = from; k < to; k++) apply_pair(session, row, op, k, 1);
    puku_row_free(row);
    return session;
}

static puku_state state_of(puku_client *client, int64_t id) {
    puku_transaction *joined;
    puku_state state;
    assert_ok(puku_transaction_join(client, id, &joined));
    assert_ok(puku_transaction_state(joined, &state));
    puku_transaction_close(joined);
    return state;
}

static uint64_t count_at(puku_table *table, puku_instant instant) {
    puku_scanner *scanner = puku_scanner_new(table);
    puku_scanner_read_at(scanner, instant);
    uint64_t count = count_rows(scanner);
    puku_scanner_free(scanner);
    return count;
}

static void test_a_commit_flushes_and_has_one_instant(void **state) {
    puku_table *table = create_and_open(*state, pairs_spec("flushed", 3), "flushed");
    puku_transaction *transaction = begin(*state, PUKU_SNAPSHOT, NULL);
    puku_session *early = queue(transaction, table, PUKU_INSERT, 0, 50);
    assert_ok(puku_session_flush(early));
    puku_session *late = queue(transaction, table, PUKU_INSERT, 50, 100);
    assert_int_equal(count_table(table), 0);
    assert_int_equal(puku_transaction_instant(transaction), 0);

    assert_ok(puku_transaction_commit(transaction));
    puku_instant instant = puku_transaction_instant(transaction);
    assert_int_equal(count_at(table, instant), 0);
    assert_int_equal(count_at(table, instant + 1), 100);
    assert_ok(puku_session_close(early));
    assert_ok(puku_session_close(late));

    assert_ok(puku_transaction_commit(transaction));
    assert_fails(puku_transaction_abort(transaction), PUKU_INVALID, "has committed");
    puku_session *too_late = queue(transaction, table, PUKU_INSERT, 100, 101);
    puku_transaction_close(transaction);
    puku_table_close(table);
    assert_fails(puku_session_close(too_late), PUKU_INVALID, "has committed");
}

static void test_a_commit_leaves_out_only_the_rows_known_to_have_failed(void **state) {
    puku_table *table = create_and_open(*state, pairs_spec("noticed", 2), "noticed");
    upsert_range(table, 0, 2, 7);

    puku_transaction *careless = begin(*state, PUKU_SNAPSHOT, NULL);
    puku_session *session = queue(careless, table, PUKU_INSERT, 0, 10);
    assert_fails(puku_transaction_commit(careless), PUKU_EXISTS, "not committed: 2 rows failed");
    assert_fails(puku_session_close(session), PUKU_EXISTS, "2 rows failed");
    puku_error *again = puku_transaction_commit(careless);
    assert_false(puku_error_outcome_unknown(again));
    assert_fails(again, PUKU_EXISTS, "not committed");
    assert_int_equal(state_of(*state, puku_transaction_id(careless)), PUKU_STATE_ABORTED);
    assert_int_equal(count_table(table), 2);
    puku_transaction_close(careless);

    puku_transaction *careful = begin(*state, PUKU_SNAPSHOT, NULL);
    assert_fails(puku_session_close(queue(careful, table, PUKU_INSERT, 0, 10)), PUKU_EXISTS, "");
    assert_ok(puku_transaction_commit(careful));
    assert_int_equal(count_table(table), 10);
    puku_transaction_close(careful);
    puku_table_close(table);
}

static void test_a_close_aborts_only_what_nobody_else_can_have(void **state) {
    puku_transaction *own = begin(*state, PUKU_SNAPSHOT, NULL);
    puku_transaction *shared = begin(*state, PUKU_BLIND, "shared"), *other;
    int64_t own_id = puku_transaction_id(own), shared_id = puku_transaction_id(shared);
    assert_int_equal(state_of(*state, own_id), PUKU_STATE_OPEN);
    assert_int_equal(state_of(*state, own_id), PUKU_STATE_OPEN);
    puku_transaction_close(own);
    puku_transaction_close(shared);
    assert_int_equal(state_of(*state, own_id), PUKU_STATE_ABORTED);
    assert_int_equal(state_of(*state, shared_id), PUKU_STATE_OPEN);

    assert_fails(puku_transaction_begin(*state, PUKU_SNAPSHOT, "shared", 0, &other), PUKU_INVALID,
                 "which is blind");
    assert_ok(puku_transaction_join_label(*state, "shared", &other));
    assert_int_equal(puku_transaction_id(other), shared_id);
    assert_int_equal(puku_transaction_mode(other), PUKU_BLIND);
    assert_ok(puku_transaction_abort(other));
    assert_ok(puku_transaction_abort(other));
    assert_fails(puku_transaction_commit(other), PUKU_ABORTED, "was aborted");
    puku_transaction_close(other);
}

static void test_mistakes(void **state) {
    puku_transaction *transaction;
    assert_fails(puku_transaction_begin(*state, 0, NULL, 0, &transaction), PUKU_INVALID, "mode");
    assert_fails(puku_transaction_begin(*state, PUKU_BLIND, "", 0, &transaction), PUKU_INVALID,
                 "label");
    assert_fails(puku_transaction_begin(*state, PUKU_BLIND, NULL, 1, &transaction), PUKU_INVALID,
                 "timeout");
    assert_fails(puku_transaction_join(*state, INT64_MAX, &transaction), PUKU_NOT_FOUND, "");
    assert_fails(puku_transaction_join_label(*state, NULL, &transaction), PUKU_INVALID, "NULL");
    assert_null(transaction);
    puku_transaction_close(transaction);

    void *stranger;
    connect_to_cluster(&stranger);
    puku_table *table = create_and_open(stranger, pairs_spec("foreign", 2), "foreign");
    puku_session *session;
    transaction = begin(*state, PUKU_SNAPSHOT, NULL);
    assert_fails(puku_transaction_session(transaction, table, &session), PUKU_INVALID, "clients");
    assert_fails(puku_transaction_overwrite(transaction, table), PUKU_INVALID, "clients");
    puku_table_close(table);
    disconnect(&stranger);

    assert_ok(puku_table_open(*state, "foreign", &table));
    session = queue(transaction, table, PUKU_INSERT, 0, 10);
    assert_fails(puku_transaction_overwrite(transaction, table), PUKU_INVALID, "written");
    assert_ok(puku_session_close(session));
    puku_transaction_close(transaction);
    puku_table_close(table);
}

enum { THREADS = 4, ROWS_EACH = 500 };

struct share {
    puku_transaction *transaction;
    puku_table *table;
    int64_t first;
    puku_session *session;
};

static void *write_share(void *arg) {
    struct share *share = arg;
    share->session = queue(share->transaction, share->table, PUKU_UPSERT, share->first,
                           share->first + ROWS_EACH);
    return NULL;
}

static void test_threads_share_an_overwrite(void **state) {
    puku_table *table = create_and_open(*state, pairs_spec("threads", 3), "threads");
    upsert_range(table, -100, 100, 7);
    puku_transaction *transaction = begin(*state, PUKU_BLIND, NULL);
    assert_ok(puku_transaction_overwrite(transaction, table));
    pthread_t threads[THREADS];
    struct share shares[THREADS];
    for (int64_t i = 0; i < THREADS; i++) {
        shares[i] = (struct share){transaction, table, i * ROWS_EACH, NULL};
        assert_int_equal(pthread_create(&threads[i], NULL, write_share, &shares[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) assert_int_equal(pthread_join(threads[i], NULL), 0);
    assert_int_equal(count_table(table), 200);
    assert_ok(puku_transaction_commit(transaction));

    puku_scanner *scanner = puku_scanner_new(table);
    assert_int_equal(count_rows(scanner), THREADS * ROWS_EACH);
    assert_int_equal(sum_values(scanner), THREADS * ROWS_EACH);
    puku_scanner_free(scanner);
    for (size_t i = 0; i < THREADS; i++) assert_ok(puku_session_close(shares[i].session));
    puku_transaction_close(transaction);
    puku_table_close(table);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_commit_flushes_and_has_one_instant),
        cmocka_unit_test(test_a_commit_leaves_out_only_the_rows_known_to_have_failed),
        cmocka_unit_test(test_a_close_aborts_only_what_nobody_else_can_have),
        cmocka_unit_test(test_mistakes),
        cmocka_unit_test(test_threads_share_an_overwrite),
    };
    return cmocka_run_group_tests(tests, connect_to_cluster, disconnect);
}
