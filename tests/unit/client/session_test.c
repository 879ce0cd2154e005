#include "client/core/session.h"

#include "client/core/admin.h"
#include "tests/unit/client/mock.h"

struct result {
    uint64_t tag, timestamp;
    enum error_code code; /* 0 for success. */
    bool unknown;
};

struct writer {
    struct mock *mock;
    struct session *session;
    VEC(struct result) results;
};

static void on_outcome(void *arg, const struct write_outcome *outcome) {
    struct writer *writer = arg;
    VEC_PUSH(&writer->results,
             (struct result){outcome->tag, outcome->timestamp,
                             outcome->error ? outcome->error->code : 0, outcome->unknown});
}

static struct writer *writer_new(uint64_t seed) {
    struct writer *writer = NEW(struct writer, .mock = mock_new(seed, 3));
    writer->session = session_open(writer->mock->table, on_outcome, writer);
    return writer;
}

static void writer_free(struct writer *writer) {
    assert_ok(AWAIT(writer->mock, session_close, writer->session));
    mock_free(writer->mock);
    VEC_RELEASE(&writer->results);
    free(writer);
}

static int setup(void **state) {
    *state = writer_new(1);
    return 0;
}

static int teardown(void **state) {
    writer_free(*state);
    return 0;
}

/* The tag is v. */
static enum session_admission try_add(struct writer *writer, int64_t k, int64_t v) {
    struct cell row[] = {cell_of(slice_of(&k, 8)), cell_of(slice_of(&v, 8))};
    return session_add(writer->session, OP_UPSERT, row, (uint64_t)v);
}

static void add(struct writer *writer, int64_t k, int64_t v) {
    assert_int_equal(try_add(writer, k, v), SESSION_ADDED);
}

/* Gives how long it took, in virtual milliseconds. */
static uint64_t flush(struct writer *writer) {
    uint64_t before_us = sim_now_us(writer->mock->sim);
    assert_ok(AWAIT(writer->mock, session_flush, writer->session));
    return (sim_now_us(writer->mock->sim) - before_us) / 1000;
}

static void test_rows_linger_and_then_go_together(void **state) {
    struct writer *writer = *state;
    session_set_linger_ms(writer->session, 1000);
    for (int64_t v = 0; v < 5; v++) {
        add(writer, 1, v);
        sim_run_for(writer->mock->sim, 150);
    }
    assert_int_equal(writer->mock->writes, 0);
    sim_run_for(writer->mock->sim, 400);
    assert_int_equal(writer->mock->writes, 1);
    assert_int_equal(session_counts(writer->session).written, 5);

    add(writer, 1, 5);
    sim_run_for(writer->mock->sim, 10);
    assert_in_range(flush(writer), 0, 100);
    assert_int_equal(VEC_LAST(&writer->results).timestamp, writer->mock->clock);
}

static void test_a_full_batch_does_not_linger(void **state) {
    struct writer *writer = *state;
    session_set_linger_ms(writer->session, 10000);
    for (int64_t v = 0; v < 50000; v++) add(writer, 1, v);
    sim_run_for(writer->mock->sim, 1000);
    assert_int_equal(writer->mock->writes, 1);
    assert_in_range(session_counts(writer->session).written, 1, 49999);
}

static void test_row_errors_go_to_their_rows(void **state) {
    struct writer *writer = *state;
    static const int64_t values[] = {-1, 2, 3, -4, -5, 6};
    for (size_t i = 0; i < COUNT_OF(values); i++) add(writer, 1, values[i]);
    flush(writer);
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        assert_int_equal(writer->results.items[i].tag, values[i]);
        assert_int_equal(writer->results.items[i].code, values[i] < 0 ? ERR_INVALID : 0);
    }
    assert_int_equal(session_counts(writer->session).failed, 3);
}

static void test_the_buffer_is_bounded(void **state) {
    struct writer *writer = *state;
    session_set_buffer_bytes(writer->session, 1000);
    writer->mock->busy_replies = 12;
    int64_t added = 0;
    while (added < 1000 && try_add(writer, added % 300, added) == SESSION_ADDED) added++;
    assert_in_range(added, 1000 / 32, 1000 / 24);
    assert_ok(AWAIT(writer->mock, session_wait_for_room, writer->session));
    assert_int_equal(writer->mock->busy_replies, 0);
    assert_true(sim_now_us(writer->mock->sim) > 500000); /* It backed off. */
    add(writer, 0, added);
}

static void test_a_new_leader_is_found_soon_and_cheaply(void **state) {
    struct writer *writer = *state;
    writer->mock->leader = NO_LEADER;
    for (int64_t v = 0; v < 10000; v++) add(writer, 1, v);
    sim_run_for(writer->mock->sim, 2000);
    writer->mock->leader = 2;
    assert_in_range(flush(writer), 0, 50);
    assert_int_equal(writer->mock->applied.count, 10000);
    assert_in_range(writer->mock->bytes_to_followers, 1,
                    10000 * 18); /* Sent once, not each round. */
}

static void test_a_frozen_leader_is_left_behind(void **state) {
    struct writer *writer = *state;
    add(writer, 1, 0);
    flush(writer);
    sim_pause(writer->mock->servers[0].machine, true);
    add(writer, 1, 1);
    sim_run_for(writer->mock->sim, 1200);
    writer->mock->leader = writer->mock->reported_leader = 2;
    assert_in_range(flush(writer), 0, 400);
    sim_pause(writer->mock->servers[0].machine, false);
    assert_int_equal(session_counts(writer->session).written, 2);
}

static void test_a_frozen_leader_is_left_without_the_masters_help(void **state) {
    struct writer *writer = *state;
    add(writer, 1, 0);
    flush(writer);
    sim_pause(writer->mock->master.machine, true);
    sim_pause(writer->mock->servers[0].machine, true);
    writer->mock->leader = 2;
    add(writer, 1, 1);
    assert_in_range(flush(writer), 1000, 3200);
    assert_int_equal(session_counts(writer->session).written, 2);
}

static void test_a_slow_leader_is_not_sent_a_write_twice(void **state) {
    struct writer *writer = *state;
    writer->mock->hold_writes = true;
    add(writer, 1, 0);
    sim_run_for(writer->mock->sim, 20000);
    assert_int_equal(writer->mock->held.count, 1);
    mock_release_writes(writer->mock);
    flush(writer);
    assert_int_equal(session_counts(writer->session).written, 1);
}

static void test_a_server_that_stays_too_busy_is_not_taken_for_the_leader(void **state) {
    struct writer *writer = *state;
    writer->mock->swamped = &writer->mock->servers[0];
    writer->mock->leader = writer->mock->reported_leader = 1;
    add(writer, 1, 0);
    assert_in_range(flush(writer), 0, 1000);
    assert_int_equal(session_counts(writer->session).written, 1);
}

static void test_a_master_that_was_added_takes_over_from_a_frozen_one(void **state) {
    struct writer *writer = *state;
    struct mock *mock = writer->mock;
    mock->second_master = &(struct address){"s1", 7050};
    sim_run_for(mock->sim, 60000);
    add(writer, 1, 0);
    flush(writer);
    sim_run_for(mock->sim, 100);
    sim_pause(mock->master.machine, true);
    mock->range_count++;
    uint64_t before_us = sim_now_us(mock->sim);
    assert_ok(AWAIT(mock, session_find_tablets, writer->session));
    assert_in_range((sim_now_us(mock->sim) - before_us) / 1000, 1000, 3200);
    add(writer, 3 * RANGE_WIDTH, 1);
    mock->second_master = NULL;
}

static void test_an_outage_costs_one_timeout(void **state) {
    struct writer *writer = *state;
    writer->mock->leader = NO_LEADER;
    for (int64_t v = 0; v < 150000; v++) add(writer, 1, v); /* Several batches. */
    assert_in_range(flush(writer), MOCK_TIMEOUT_MS - 10, MOCK_TIMEOUT_MS + 1000);
    assert_int_equal(session_counts(writer->session).failed, 150000);
    assert_int_equal(writer->results.items[0].code, ERR_TIMEOUT);
    assert_true(writer->results.items[0].unknown);
    assert_false(VEC_LAST(&writer->results).unknown); /* It was never sent. */
}

static void test_a_write_given_up_cannot_overtake_a_later_one(void **state) {
    struct writer *writer = *state;
    writer->mock->hold_writes = true;
    add(writer, 1, 1);
    flush(writer);
    assert_true(writer->results.items[0].unknown);
    writer->mock->hold_writes = false;
    add(writer, 1, 2);
    flush(writer);
    mock_release_writes(writer->mock);
    assert_int_equal(VEC_LAST(&writer->mock->applied).v, 2);
}

static void test_a_servers_own_error_gets_its_address(void **state) {
    struct mock *mock = ((struct writer *)*state)->mock; /* Its servers cannot flush. */
    assert_fails(AWAIT(mock, client_table_flush, mock->table), ERR_UNSUPPORTED,
                 "could not flush table \"t\": s");
}

static void test_ranges_come_and_go(void **state) {
    struct writer *writer = *state;
    struct mock *mock = writer->mock;
    assert_int_equal(try_add(writer, -1, 0), SESSION_NO_TABLET);
    assert_int_equal(try_add(writer, 300, 0), SESSION_NO_TABLET);
    mock->range_count = 4;
    sim_run_for(mock->sim, 1000);
    for (int i = 0; i < 5; i++) assert_ok(AWAIT(mock, session_find_tablets, writer->session));
    assert_int_equal(mock->lookups, 2);
    add(writer, 300, 1);
    flush(writer);
    assert_int_equal(VEC_LAST(&writer->results).code, 0);

    mock->range_count = 3;
    add(writer, 300, 2);
    assert_in_range(flush(writer), 0, 1000);
    assert_int_equal(VEC_LAST(&writer->results).code, ERR_NOT_FOUND);
    assert_int_equal(try_add(writer, 300, 3), SESSION_NO_TABLET);
}

static void disturb(struct mock *mock) {
    struct random *random = sim_random(mock->sim);
    switch (random_below(random, 12)) {
    case 0: mock->leader = (int)random_below(random, MOCK_SERVERS); break;
    case 1: mock->busy_replies += 2; break;
    case 2: mock->lost_replies++; break;
    case 3: sim_reset_streams(mock->servers[random_below(random, MOCK_SERVERS)].machine); break;
    default: sim_run_for(mock->sim, random_below(random, 8));
    }
}

static void test_writes_apply_once_and_in_order_whatever_fails(void **state UNUSED) {
    enum { ROWS = 1500 };
    for (uint64_t seed = 0; seed < 25; seed++) {
        struct writer *writer = writer_new(seed);
        struct mock *mock = writer->mock;
        session_set_buffer_bytes(writer->session, 2000);
        for (int64_t v = 0; v < ROWS; v++) {
            int64_t k = (int64_t)random_below(sim_random(mock->sim), 3 * RANGE_WIDTH);
            while (try_add(writer, k, v) == SESSION_FULL)
                assert_ok(AWAIT(mock, session_wait_for_room, writer->session));
            if (v % 5 == 0) disturb(mock);
        }
        flush(writer);
        assert_int_equal(session_counts(writer->session).written, ROWS);
        assert_int_equal(mock->applied.count, ROWS);
        int64_t last[3] = {-1, -1, -1};
        VEC_EACH (pair, &mock->applied) {
            if (pair->v <= last[pair->k / RANGE_WIDTH])
                FAIL("seed %llu: row %lld is out of order", (unsigned long long)seed,
                     (long long)pair->v);
            last[pair->k / RANGE_WIDTH] = pair->v;
        }
        writer_free(writer);
    }
}

/* A batch whose reply was lost with its tablet goes to the next tablet too, so rows may repeat. */
static void test_truncations_lose_and_reorder_no_row(void **state UNUSED) {
    enum { ROWS = 600 };
    for (uint64_t seed = 0; seed < 25; seed++) {
        struct writer *writer = writer_new(seed);
        struct mock *mock = writer->mock;
        struct random *random = sim_random(mock->sim);
        int64_t keys[ROWS];
        for (int64_t v = 0; v < ROWS; v++) {
            keys[v] = (int64_t)random_below(random, 3) * RANGE_WIDTH;
            add(writer, keys[v], v);
            if (v % 3 == 0) disturb(mock);
            mock->truncations += random_one_in(random, 40);
            if (!random_one_in(random, 60)) continue;
            flush(writer);
            assert_int_equal(session_counts(writer->session).written, v + 1);
        }
        flush(writer);
        assert_int_equal(session_counts(writer->session).written, ROWS);
        for (int64_t k = 0; k < 3 * RANGE_WIDTH; k += RANGE_WIDTH) {
            int64_t last = -1, highest = -1;
            VEC_EACH (pair, &mock->applied) {
                if (pair->k != k) continue;
                for (int64_t v = last + 1; v < pair->v; v++) assert_true(keys[v] != k);
                last = pair->v;
                highest = MAX(highest, last);
            }
            assert_int_equal(last, highest);
            for (int64_t v = last + 1; v < ROWS; v++) assert_true(keys[v] != k);
        }
        writer_free(writer);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_rows_linger_and_then_go_together),
        TEST(test_a_full_batch_does_not_linger),
        TEST(test_row_errors_go_to_their_rows),
        TEST(test_the_buffer_is_bounded),
        TEST(test_a_new_leader_is_found_soon_and_cheaply),
        TEST(test_a_frozen_leader_is_left_behind),
        TEST(test_a_frozen_leader_is_left_without_the_masters_help),
        TEST(test_a_slow_leader_is_not_sent_a_write_twice),
        TEST(test_a_server_that_stays_too_busy_is_not_taken_for_the_leader),
        TEST(test_a_master_that_was_added_takes_over_from_a_frozen_one),
        TEST(test_an_outage_costs_one_timeout),
        TEST(test_a_write_given_up_cannot_overtake_a_later_one),
        TEST(test_a_servers_own_error_gets_its_address),
        TEST(test_ranges_come_and_go),
        cmocka_unit_test(test_writes_apply_once_and_in_order_whatever_fails),
        cmocka_unit_test(test_truncations_lose_and_reorder_no_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
