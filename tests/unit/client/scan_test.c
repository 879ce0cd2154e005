#include "client/core/table_scan.h"
#include "tests/unit/client/mock.h"

enum { RANGES = 6, ROWS = RANGES * RANGE_WIDTH };

struct consumer {
    struct mock *mock;
    struct table_scan *scan;
    bool seen[ROWS + RANGE_WIDTH];
    size_t rows;
    bool ended;
};

static int setup(void **state) {
    *state = mock_new(1, RANGES);
    return 0;
}

static int teardown(void **state) {
    mock_free(*state);
    return 0;
}

static struct consumer consume(struct mock *mock, struct table_scan_spec spec) {
    spec.columns = (const size_t[]){0, 1};
    spec.column_count = 2;
    return (struct consumer){.mock = mock, .scan = table_scan_open(mock->table, &spec)};
}

static struct error *take_batch(struct consumer *consumer) {
    struct reply_batch *batch = NULL;
    TRY(AWAIT(consumer->mock, table_scan_next, consumer->scan, &batch));
    consumer->ended = !batch;
    for (size_t row = 0; batch && row < batch->row_count; row++) {
        uint64_t k = load_u64(reply_batch_cell(batch, 0, row).data);
        assert_false(consumer->seen[k]);
        consumer->seen[k] = true;
        consumer->rows++;
    }
    reply_batch_free(batch);
    return NULL;
}

/* Reads to the end or to an error, and closes the scan. */
static struct error *finish(struct consumer *consumer) {
    struct error *err = NULL;
    while (!err && !consumer->ended) err = take_batch(consumer);
    assert_ok(AWAIT(consumer->mock, table_scan_close, consumer->scan));
    return err;
}

static size_t count_rows(struct mock *mock, struct table_scan_spec spec) {
    struct consumer consumer = consume(mock, spec);
    assert_ok(finish(&consumer));
    return consumer.rows;
}

static void assert_no_open_scanners(struct mock *mock) {
    VEC_EACH (scanner, &mock->scanners) assert_false(scanner->open);
}

static void test_a_slow_consumer_is_not_buried_or_forgotten(void **state) {
    struct mock *mock = *state;
    struct consumer consumer = consume(mock, (struct table_scan_spec){0});
    sim_run_for(mock->sim, 600000);
    assert_in_range(mock->scan_replies, 2, 8);
    assert_ok(finish(&consumer));
    assert_int_equal(consumer.rows, ROWS);
}

static void test_a_limit_or_a_close_ends_the_servers_scanners(void **state) {
    struct mock *mock = *state;
    static const uint64_t limits[] = {0, 1, 25, ROWS - 1, ROWS + 1};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct table_scan_spec spec = {.has_limit = true, .limit = limits[i]};
        assert_int_equal(count_rows(mock, spec), MIN(limits[i], ROWS));
    }
    for (uint64_t after_ms = 0; after_ms < 6; after_ms++) {
        struct consumer consumer = consume(mock, (struct table_scan_spec){0});
        sim_run_for(mock->sim, after_ms);
        assert_ok(AWAIT(mock, table_scan_close, consumer.scan));
    }
    assert_no_open_scanners(mock);
}

static void test_only_tablets_that_may_match_are_read(void **state) {
    struct mock *mock = *state;
    struct predicate predicate;
    assert_ok(predicate_range(mock->schema, 0, cell_of(slice_of(&(int64_t){100}, 8)),
                              cell_of(slice_of(&(int64_t){300}, 8)), &mock->arena, &predicate));
    struct table_scan_spec spec = {.predicates = &predicate, .predicate_count = 1};
    assert_int_equal(count_rows(mock, spec), 200);
    assert_int_equal(mock->scanners.count, 2);
    assert_int_equal(mock->lookups, 1); /* Known ranges cover it, so the master is not asked. */
}

static void test_a_range_added_since_opening_is_not_missed(void **state) {
    struct mock *mock = *state;
    mock->range_count++;
    assert_int_equal(count_rows(mock, (struct table_scan_spec){0}), ROWS + RANGE_WIDTH);
}

static void test_now_is_above_the_new_leaders_clock(void **state) {
    struct mock *mock = *state;
    mock->leader = 2;
    mock->clock = 777777;
    assert_int_equal(count_rows(mock, (struct table_scan_spec){.mode = TABLE_SCAN_SNAPSHOT_NOW}),
                     ROWS);
    assert_int_equal(mock->snapshot, 777778);
}

static void test_a_lost_reply_is_replayed_or_fails_the_scan(void **state) {
    struct mock *mock = *state;
    for (int replays = 0; replays < 2; replays++) {
        mock->replays = replays;
        struct consumer consumer = consume(mock, (struct table_scan_spec){0});
        sim_run_for(mock->sim, 1000);
        mock->lost_replies = 1;
        if (replays) {
            assert_ok(finish(&consumer));
            assert_int_equal(consumer.rows, ROWS);
        } else {
            assert_fails(finish(&consumer), ERR_INVALID, "out of sequence");
        }
    }
}

/* Gives the first of the mock's counts. */
static struct error *aggregate_while_losing(struct mock *mock, size_t losses, uint64_t *total) {
    static const struct aggregate counts[] = {{.function = AGGREGATE_COUNT},
                                              {.function = AGGREGATE_COUNT}};
    struct aggregation aggregation = {.aggregates = counts, .aggregate_count = COUNT_OF(counts)};
    struct table_scan_spec spec = {.mode = TABLE_SCAN_SNAPSHOT_NOW, .aggregation = &aggregation};
    struct table_scan *scan = table_scan_open(mock->table, &spec);
    mock->lost_scanners = losses;
    struct reply_batch *batch = NULL;
    struct error *err;
    while (!(err = AWAIT(mock, table_scan_next, scan, &batch)) && batch) {
        assert_int_equal(batch->row_count, 1);
        *total += load_u64(reply_batch_cell(batch, 0, 0).data);
        reply_batch_free(batch);
    }
    assert_ok(AWAIT(mock, table_scan_close, scan));
    return err;
}

static void test_an_aggregate_starts_a_lost_tablet_again(void **state) {
    struct mock *mock = *state;
    uint64_t total = 0;
    assert_ok(aggregate_while_losing(mock, RANGES + 2, &total));
    assert_int_equal(mock->lost_scanners, 0);
    assert_int_equal(total, ROWS * (ROWS - 1) / 2);
    assert_fails(aggregate_while_losing(mock, SIZE_MAX, &total), ERR_EXPIRED,
                 "after losing 6 scanners");
    mock->loses_by_damage = true;
    total = 0;
    assert_ok(aggregate_while_losing(mock, 2, &total));
    assert_int_equal(total, ROWS * (ROWS - 1) / 2);
}

static void test_an_aggregate_of_many_groups_takes_tablets_in_turn(void **state) {
    struct mock *mock = *state;
    struct aggregation by_key = {.inputs = mock->schema->columns,
                                 .input_count = 2,
                                 .group_count = 1,
                                 .aggregates = &(struct aggregate){.function = AGGREGATE_COUNT},
                                 .aggregate_count = 1};
    struct consumer consumer =
        consume(mock, (struct table_scan_spec){.aggregation = &by_key, .batch_bytes = 1});
    assert_ok(take_batch(&consumer));
    size_t continued = 0;
    VEC_EACH (scanner, &mock->scanners) continued += scanner->sequence > 0;
    assert_in_range(continued, 1, 2);
    assert_ok(finish(&consumer));
    assert_int_equal(consumer.rows, ROWS);
}

static void test_an_ordered_scan_soon_leaves_a_frozen_server(void **state) {
    struct mock *mock = *state;
    struct consumer consumer = consume(
        mock,
        (struct table_scan_spec){.mode = TABLE_SCAN_SNAPSHOT_AT, .snapshot = 1, .ordered = true});
    assert_ok(take_batch(&consumer));
    sim_pause(mock->servers[0].machine, true);
    mock->leader = mock->reported_leader = 1;
    uint64_t before_us = sim_now_us(mock->sim);
    assert_ok(finish(&consumer));
    assert_int_equal(consumer.rows, ROWS);
    assert_in_range((sim_now_us(mock->sim) - before_us) / 1000, 1000, 4500);
}

static void test_an_error_is_final(void **state) {
    struct mock *mock = *state;
    struct consumer consumer = consume(mock, (struct table_scan_spec){0});
    sim_run_for(mock->sim, 1000);
    mock->scanners.items[0].open = false;
    struct error *err = NULL;
    while (!err && !consumer.ended) err = take_batch(&consumer);
    assert_fails(err, ERR_EXPIRED, "could not scan table \"t\"");
    assert_fails(finish(&consumer), ERR_EXPIRED, "no such scanner");
    assert_no_open_scanners(mock);
}

static void test_a_scan_is_whole_or_fails(void **state UNUSED) {
    size_t whole = 0, failed = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct mock *mock = mock_new(seed, RANGES);
        struct random *random = sim_random(mock->sim);
        mock->replays = seed % 4;
        struct consumer consumer = consume(mock, (struct table_scan_spec){0});
        struct error *err = NULL;
        while (!err && !consumer.ended) {
            if (random_one_in(random, 10)) mock->leader = (int)random_below(random, MOCK_SERVERS);
            mock->lost_replies += random_one_in(random, 30);
            mock->busy_replies += random_one_in(random, 10);
            err = take_batch(&consumer);
        }
        if (!err) assert_int_equal(consumer.rows, ROWS);
        *(err ? &failed : &whole) += 1;
        error_free(err);
        assert_ok(AWAIT(mock, table_scan_close, consumer.scan));
        mock_free(mock);
    }
    assert_true(whole > 30 && failed > 0);
}

static void test_an_ordered_scan_is_always_whole(void **state UNUSED) {
    size_t reopened = 0;
    for (uint64_t seed = 0; seed < 60; seed++) {
        struct mock *mock = mock_new(seed, RANGES);
        struct random *random = sim_random(mock->sim);
        mock->replays = seed % 2;
        struct consumer consumer =
            consume(mock, (struct table_scan_spec){
                              .mode = TABLE_SCAN_SNAPSHOT_AT, .snapshot = 1, .ordered = true});
        while (!consumer.ended) {
            assert_ok(take_batch(&consumer));
            if (random_one_in(random, 10)) mock->leader = (int)random_below(random, MOCK_SERVERS);
            mock->lost_replies += random_one_in(random, 10);
            VEC_EACH (scanner, &mock->scanners) scanner->open &= !random_one_in(random, 10);
        }
        assert_ok(finish(&consumer));
        assert_int_equal(consumer.rows, ROWS);
        reopened += mock->scanners.count - RANGES;
        mock_free(mock);
    }
    assert_true(reopened > 200);
}

static void test_a_truncation_is_passed_over_only_before_any_row(void **state) {
    struct mock *mock = *state;
    struct predicate known; /* Within the known ranges, so that only the servers can tell. */
    assert_ok(predicate_range(mock->schema, 0, cell_of(slice_of(&(int64_t){0}, 8)),
                              cell_of(slice_of(&(int64_t){ROWS}, 8)), &mock->arena, &known));
    struct table_scan_spec spec = {.predicates = &known, .predicate_count = 1};
    for (int snapshot = 0; snapshot < 2; snapshot++) {
        spec.mode = snapshot ? TABLE_SCAN_SNAPSHOT_NOW : TABLE_SCAN_LATEST;
        mock->truncations++;
        assert_int_equal(count_rows(mock, spec), ROWS);
    }
    struct consumer consumer = consume(mock, spec);
    assert_ok(take_batch(&consumer));
    mock->truncations++;
    assert_fails(finish(&consumer), ERR_NOT_FOUND, "was dropped");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_a_slow_consumer_is_not_buried_or_forgotten),
        TEST(test_a_limit_or_a_close_ends_the_servers_scanners),
        TEST(test_only_tablets_that_may_match_are_read),
        TEST(test_a_range_added_since_opening_is_not_missed),
        TEST(test_now_is_above_the_new_leaders_clock),
        TEST(test_a_lost_reply_is_replayed_or_fails_the_scan),
        TEST(test_an_aggregate_starts_a_lost_tablet_again),
        TEST(test_an_aggregate_of_many_groups_takes_tablets_in_turn),
        TEST(test_an_ordered_scan_soon_leaves_a_frozen_server),
        TEST(test_an_error_is_final),
        TEST(test_a_truncation_is_passed_over_only_before_any_row),
        cmocka_unit_test(test_an_ordered_scan_is_always_whole),
        cmocka_unit_test(test_a_scan_is_whole_or_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
