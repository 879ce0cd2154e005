#include "base/random.h"
#include "master/balance/planner.h"
#include "master/placement.h"
#include "tests/unit/test.h"

enum { MAX_SERVERS = 12, MAX_TABLETS = 1000 };

struct farm {
    struct board_server servers[MAX_SERVERS];
    struct board_tablet tablets[MAX_TABLETS];
    struct board board;
    uint32_t ranges;
};

/* A letter for each server's rack. */
static struct farm *farm_new(const char *racks) {
    struct farm *farm = xcalloc(1, sizeof *farm);
    farm->board = (struct board){farm->servers, strlen(racks), farm->tablets, 0};
    for (size_t i = 0; racks[i]; i++)
        farm->servers[i].rack = (const char *[]){"a", "b", "c"}[racks[i] - 'a'];
    return farm;
}

static void place(struct farm *farm, uint32_t table, size_t ranges, size_t buckets,
                  uint32_t replication) {
    struct board *board = &farm->board;
    for (size_t i = 0; i < board->tablet_count; i++) farm->tablets[i].fixed = true;
    for (size_t range = 0; range < ranges; range++, farm->ranges++)
        for (size_t i = 0; i < buckets; i++)
            farm->tablets[board->tablet_count++] =
                (struct board_tablet){table, farm->ranges, replication, NOWHERE, .fixed = false};
    placement_choose(board);
    for (size_t i = 0; i < board->tablet_count; i++) {
        farm->tablets[i].fixed = false;
        assert_int_equal(farm->tablets[i].replica_count, farm->tablets[i].replication);
        assert_int_equal(farm->tablets[i].leader, farm->tablets[i].replicas[0].server);
    }
}

static size_t skew(const struct farm *farm, enum subject subject, size_t first, size_t end) {
    uint32_t counts[MAX_SERVERS] = {0}, low = UINT32_MAX, high = 0;
    board_count(&farm->board, subject, first, end, counts);
    for (size_t i = 0; i < farm->board.server_count; i++) {
        low = MIN(low, counts[i]);
        high = MAX(high, counts[i]);
    }
    return high - low;
}

static size_t moves_needed(struct farm *farm) {
    struct arena arena CLEANUP(arena_release) = {0};
    return board_balance(&farm->board, SUBJECT_REPLICAS, &arena).count;
}

static void test_tables_and_ranges_are_even(void **state UNUSED) {
    struct random random = {1};
    for (size_t round = 0; round < 300; round++) {
        size_t n = 1 + random_below(&random, MAX_SERVERS);
        struct farm *farm AUTO_FREE = farm_new(&"aaaaaaaaaaaa"[MAX_SERVERS - n]);
        for (uint32_t table = 0; table < 5; table++) {
            size_t ranges = 1 + random_below(&random, 8), buckets = 1 + random_below(&random, 16);
            size_t first = farm->board.tablet_count, end = first + ranges * buckets;
            place(farm, table, ranges, buckets,
                  1 + 2 * (uint32_t)random_below(&random, MIN((n + 1) / 2, 4)));
            for (size_t i = first; i < end; i += buckets)
                assert_in_range(skew(farm, SUBJECT_REPLICAS, i, i + buckets), 0, 1);
            assert_in_range(skew(farm, SUBJECT_REPLICAS, first, end), 0, 1);
            assert_in_range(skew(farm, SUBJECT_LEADERS, first, end), 0, 1);
            assert_int_equal(moves_needed(farm), 0);
        }
    }
}

static void test_small_tables_even_out_the_cluster(void **state UNUSED) {
    struct farm *farm AUTO_FREE = farm_new("aaaaa");
    farm->board.server_count = 3;
    place(farm, 0, 1, 9, 3);
    farm->board.server_count = 5;
    for (uint32_t table = 1; table <= 31; table++) place(farm, table, 1, 1, 3);
    assert_int_equal(skew(farm, SUBJECT_REPLICAS, 0, 40), 0);
    assert_int_equal(skew(farm, SUBJECT_LEADERS, 0, 40), 0);
}

/* Or the writes of a stream would all go to the new server. */
static void test_a_new_range_is_spread_even_if_its_table_is_not(void **state UNUSED) {
    struct farm *farm AUTO_FREE = farm_new("aaaa");
    farm->board.server_count = 3;
    place(farm, 0, 5, 8, 3);
    farm->board.server_count = 4;
    place(farm, 0, 1, 8, 3);
    assert_int_equal(skew(farm, SUBJECT_REPLICAS, 40, 48), 0);
}

static void test_replicas_span_the_racks(void **state UNUSED) {
    for (size_t n = 5; n <= 6; n++) { /* Two racks, then three. */
        struct farm *farm AUTO_FREE = farm_new(n == 5 ? "aaabb" : "aaabbc");
        place(farm, 0, 2, 6, 3);
        for (size_t tablet = 0; tablet < 12; tablet++) {
            unsigned racks = 0;
            for (size_t i = 0; i < 3; i++)
                racks |=
                    1U << (*farm->servers[farm->tablets[tablet].replicas[i].server].rack - 'a');
            assert_int_equal(racks, n == 5 ? 3 : 7);
        }
        assert_int_equal(moves_needed(farm), 0);
    }
}

/* So that all the others help to replace a server, and share its leadership. */
static void test_every_server_shares_tablets_with_every_other(void **state UNUSED) {
    struct farm *farm AUTO_FREE = farm_new("aaaaaaaaa");
    place(farm, 0, 1, 90, 3);
    unsigned peers[MAX_SERVERS] = {0};
    for (size_t i = 0; i < 90; i++)
        for (size_t j = 0; j < 9; j++)
            peers[farm->tablets[i].replicas[j / 3].server] |=
                1U << farm->tablets[i].replicas[j % 3].server;
    for (size_t i = 0; i < 9; i++) assert_int_equal(peers[i], 0x1ff);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tables_and_ranges_are_even),
        cmocka_unit_test(test_small_tables_even_out_the_cluster),
        cmocka_unit_test(test_a_new_range_is_spread_even_if_its_table_is_not),
        cmocka_unit_test(test_replicas_span_the_racks),
        cmocka_unit_test(test_every_server_shares_tablets_with_every_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
