#include "client/core/lookup.h"

#include "tests/unit/client/mock.h"

enum { RANGES = 3, KEY_LIMIT = (RANGES + 1) * RANGE_WIDTH };

static int setup(void **state) {
    *state = mock_new(1, RANGES);
    return 0;
}

static int teardown(void **state) {
    mock_free(*state);
    return 0;
}

/* Looks up count keys, which hop over the ranges and repeat, and checks their rows. */
static struct error *look_up(struct mock *mock, size_t count) {
    struct table_lookup_key *keys = ARENA_NEW(&mock->arena, struct table_lookup_key, count);
    for (size_t i = 0; i < count; i++) {
        struct buffer key CLEANUP(buffer_release) = {0};
        key_append(&key, PHYS_I64, slice_of(&(uint64_t){i * 137 % KEY_LIMIT}, 8), true);
        keys[i].encoded = arena_copy(&mock->arena, buffer_slice(&key));
    }
    struct table_lookup_spec spec = {(const size_t[]){0, 1}, 2, keys, count};
    struct batch rows CLEANUP(batch_release) = {0};
    TRY(AWAIT(mock, table_lookup, mock->table, &spec, &rows));
    assert_int_equal(rows.row_count, count);
    for (size_t i = 0; i < count; i++) {
        uint64_t k = i * 137 % KEY_LIMIT;
        bool exists = k % 2 == 0 && k < mock->range_count * RANGE_WIDTH;
        assert_true(cell_equal(vector_cell(&rows.columns[2], i), cell_of(slice_of(&exists, 1))));
        assert_true(cell_equal(vector_cell(&rows.columns[1], i),
                               exists ? cell_of(slice_of(&k, 8)) : cell_null()));
    }
    return NULL;
}

static void test_a_lookup_outlasts_faults_and_alters(void **state) {
    struct mock *mock = *state;
    assert_ok(look_up(mock, 1000));
    mock->leader = (mock->leader + 1) % MOCK_SERVERS;
    mock->busy_replies = mock->lost_replies = 2;
    assert_ok(look_up(mock, 1000));
    mock->range_count++;
    assert_ok(look_up(mock, 1000));
    mock->truncations++;
    mock->range_count = 2;
    assert_ok(look_up(mock, 100));
    mock->leader = NO_LEADER;
    assert_fails(look_up(mock, 100), ERR_TIMEOUT, "no reachable leader");
}

static void test_a_reply_that_does_not_add_up_is_refused(void **state) {
    struct mock *mock = *state;
    for (mock->lookup_flaw = LOOKUP_ANSWERS_NONE; mock->lookup_flaw <= LOOKUP_LACKS_ROWS;
         mock->lookup_flaw++)
        assert_fails(look_up(mock, 1), ERR_CORRUPT, "the reply does not");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_a_lookup_outlasts_faults_and_alters, setup, teardown),
        cmocka_unit_test_setup_teardown(test_a_reply_that_does_not_add_up_is_refused, setup,
                                        teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
