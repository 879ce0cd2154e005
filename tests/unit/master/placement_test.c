#include "base/alloc.h"
#include "base/random.h"
#include "master/placement.h"
#include "tests/unit/test.h"

enum { MAX_SERVERS = 12 };

struct tally {
    size_t replicas[MAX_SERVERS], leaders[MAX_SERVERS];
};

static size_t spread(const size_t *counts, size_t n) {
    size_t low = SIZE_MAX, high = 0;
    for (size_t i = 0; i < n; i++) {
        low = MIN(low, counts[i]);
        high = MAX(high, counts[i]);
    }
    return high - low;
}

static struct tally count(const size_t *chosen, size_t tablets, size_t replication) {
    struct tally tally = {0};
    for (size_t i = 0; i < tablets * replication; i++) {
        tally.replicas[chosen[i]]++;
        tally.leaders[chosen[i]] += i % replication == 0;
        for (size_t j = i - i % replication; j < i; j++) assert_int_not_equal(chosen[i], chosen[j]);
    }
    return tally;
}

/* For ranges that have the same number of tablets. */
static size_t *choose(const struct placement_server *servers, size_t server_count, size_t ranges,
                      size_t buckets, size_t replication) {
    size_t *sizes AUTO_FREE = xcalloc(ranges, sizeof *sizes);
    for (size_t i = 0; i < ranges; i++) sizes[i] = buckets;
    size_t *chosen = xcalloc(ranges * buckets, replication * sizeof *chosen);
    placement_choose(&(struct placement_request){servers, server_count, sizes, ranges, replication},
                     chosen);
    return chosen;
}

static void test_tables_and_ranges_are_even(void **state UNUSED) {
    struct random random = {1};
    for (size_t round = 0; round < 2000; round++) {
        struct placement_server servers[MAX_SERVERS];
        size_t n = 1 + random_below(&random, MAX_SERVERS);
        for (size_t i = 0; i < n; i++)
            servers[i] = (struct placement_server){"", random_below(&random, 50),
                                                   random_below(&random, 9), 0, 0};
        size_t ranges = 1 + random_below(&random, 8), buckets = 1 + random_below(&random, 16);
        size_t replication = 1 + 2 * random_below(&random, MIN((n + 1) / 2, 4));
        size_t *chosen AUTO_FREE = choose(servers, n, ranges, buckets, replication);

        for (size_t range = 0; range < ranges; range++) {
            struct tally tally =
                count(chosen + range * buckets * replication, buckets, replication);
            assert_in_range(spread(tally.leaders, n), 0, 1);
            assert_in_range(spread(tally.replicas, n), 0, 2);
        }
        struct tally tally = count(chosen, ranges * buckets, replication);
        assert_in_range(spread(tally.leaders, n), 0, 1);
        assert_in_range(spread(tally.replicas, n), 0, 3);
    }
}

static void test_small_tables_even_out_the_cluster(void **state UNUSED) {
    struct placement_server servers[5] = {
        {"", 9, 3, 0, 0}, {"", 9, 3, 0, 0}, {"", 9, 3, 0, 0}, {"", 0, 0, 0, 0}, {"", 0, 0, 0, 0}};
    for (size_t table = 0; table < 31; table++) {
        size_t *chosen AUTO_FREE = choose(servers, 5, 1, 1, 3);
        servers[chosen[0]].leaders++;
        for (size_t i = 0; i < 3; i++) servers[chosen[i]].replicas++;
    }
    for (size_t i = 0; i < 5; i++) {
        assert_int_equal(servers[i].leaders, 8);
        assert_in_range(servers[i].replicas, 23, 25);
    }
}

static void test_replicas_span_the_racks(void **state UNUSED) {
    static const struct placement_server servers[] = {{"a", 0, 0, 0, 0}, {"a", 0, 0, 0, 0},
                                                      {"a", 0, 0, 0, 0}, {"b", 0, 0, 0, 0},
                                                      {"b", 0, 0, 0, 0}, {"c", 90, 30, 0, 0}};
    for (size_t n = 5; n <= 6; n++) { /* Two racks, then three. */
        size_t *chosen AUTO_FREE = choose(servers, n, 2, 6, 3);
        for (size_t tablet = 0; tablet < 12; tablet++) {
            unsigned racks = 0;
            for (size_t i = 0; i < 3; i++)
                racks |= 1U << (servers[chosen[tablet * 3 + i]].rack[0] - 'a');
            assert_int_equal(racks, n == 5 ? 3 : 7);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tables_and_ranges_are_even),
        cmocka_unit_test(test_small_tables_even_out_the_cluster),
        cmocka_unit_test(test_replicas_span_the_racks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
