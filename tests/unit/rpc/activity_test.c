/* Merging what several tablet servers say of their work. */
#include "rpc/activity.h"

#include "tests/unit/test.h"

typedef Puku__ActivityReply__Client Client;
typedef Puku__ActivityReply__Period Period;
typedef Puku__ActivityReply__Table Table;

#define LIST(type, list, ...)                                                                      \
    .list = (type *[]){__VA_ARGS__}, .n_##list = COUNT_OF(((type *[]){__VA_ARGS__}))
#define CLIENT(name, ...)                                                                          \
    &(Client) {                                                                                    \
        PROTOBUF_C_MESSAGE_INIT(&puku__activity_reply__client__descriptor),                        \
            .user = name, .host = "h", .rates = &(Puku__Rates) {                                   \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define PERIOD(end, ...)                                                                           \
    &(Period) {                                                                                    \
        PROTOBUF_C_MESSAGE_INIT(&puku__activity_reply__period__descriptor),                        \
            .end_ms = end, .work = &(Puku__Work) {                                                 \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define TABLE(key, ...)                                                                            \
    &(Table) {                                                                                     \
        PROTOBUF_C_MESSAGE_INIT(&puku__activity_reply__table__descriptor),                         \
            .id = pb_text(key), .rates = &(Puku__Rates){.writes = 1}, __VA_ARGS__                  \
    }

static Puku__ActivityReply merge(const Puku__ActivityReply *a, const Puku__ActivityReply *b,
                                 struct arena *arena) {
    Puku__ActivityReply all = PUKU__ACTIVITY_REPLY__INIT;
    activity_merge(&(Puku__ActivityRequest){.hottest = 1}, (const Puku__ActivityReply *[]){a, b}, 2,
                   arena, &all);
    return all;
}

static void test_clients_are_summed_before_the_hottest_by_each_rate_is_kept(void **state UNUSED) {
    struct arena arena CLEANUP(arena_release) = {0};
    Puku__ActivityReply a = {LIST(Client, clients, CLIENT("chatty", .scans = 9),
                                  CLIENT("spread", .bytes_written = 60),
                                  CLIENT("local", .bytes_written = 100))};
    Puku__ActivityReply b = {LIST(Client, clients, CLIENT("spread", .bytes_written = 60))};
    Puku__ActivityReply all = merge(&a, &b, &arena);
    assert_int_equal(all.n_clients, 2);
    assert_string_equal(all.clients[0]->user, "spread");
    assert_int_equal(all.clients[0]->rates->bytes_written, 120);
    assert_string_equal(all.clients[1]->user, "chatty");
    assert_int_equal(a.clients[1]->rates->bytes_written, 60);
}

static void test_periods_meet_by_their_end(void **state UNUSED) {
    struct arena arena CLEANUP(arena_release) = {0};
    Puku__Latencies some = {.counts = (uint64_t[]){1, 2}, .n_counts = 2, .sum_us = 5};
    Puku__ActivityReply a = {LIST(Period, periods, PERIOD(4000, .write_latencies = &some))};
    Puku__ActivityReply b = {LIST(Period, periods, PERIOD(2000, .rows_written = 3),
                                  PERIOD(4000, .write_latencies = &some))};
    Puku__ActivityReply all = merge(&a, &b, &arena);
    assert_int_equal(all.n_periods, 2);
    assert_int_equal(all.periods[0]->work->rows_written, 3);
    assert_int_equal(all.periods[1]->work->write_latencies->counts[1], 4);
    assert_int_equal(all.periods[1]->work->write_latencies->sum_us, 10);
}

static void test_a_table_has_the_name_that_a_leader_knows(void **state UNUSED) {
    struct arena arena CLEANUP(arena_release) = {0};
    Puku__ActivityReply a = {LIST(Table, tables, TABLE("1", .name = "old", .disk_bytes = 4),
                                  TABLE("2", .name = "a", .leaders = 1))};
    Puku__ActivityReply b = {LIST(Table, tables, TABLE("2", .name = "stale"),
                                  TABLE("1", .name = "new", .leaders = 1, .disk_bytes = 5))};
    Puku__ActivityReply all = merge(&a, &b, &arena);
    assert_int_equal(all.n_tables, 2);
    assert_string_equal(all.tables[0]->name, "a");
    assert_string_equal(all.tables[1]->name, "new");
    assert_int_equal(all.tables[1]->disk_bytes, 9);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_clients_are_summed_before_the_hottest_by_each_rate_is_kept),
        cmocka_unit_test(test_periods_meet_by_their_end),
        cmocka_unit_test(test_a_table_has_the_name_that_a_leader_knows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
