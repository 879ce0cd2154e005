/* api_test.c: puku.h against a cluster of one master and three tablet servers, with no tables.
 * Given --kudu, it expects the servers to be Apache Kudu's. */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "tests/client/fixture.h"

static bool is_kudu;

static void assert_text(puku_value value, const char *text, size_t size) {
    assert_int_equal(value.kind, PUKU_VALUE_BYTES);
    assert_int_equal(value.as.bytes.size, size);
    if (size) assert_memory_equal(value.as.bytes.data, text, size);
}

static void assert_integer(puku_value value, int64_t integer) {
    assert_int_equal(value.kind, PUKU_VALUE_INT);
    assert_int_equal(value.as.integer, integer);
}

static uint64_t count_and_free(puku_scanner *scanner) {
    uint64_t count = count_rows(scanner);
    puku_scanner_free(scanner);
    return count;
}

static uint64_t count_where(puku_table *table, const char *column, puku_comparison comparison,
                            puku_value value) {
    puku_scanner *scanner = puku_scanner_new(table);
    puku_scanner_where(scanner, column, comparison, value);
    return count_and_free(scanner);
}

/* Tables */

static void test_tables_are_created_listed_and_dropped(void **state) {
    puku_table *table = create_and_open(*state, pairs_spec("zebra", 1), "zebra");
    puku_spec *spec = pairs_spec("aardvark", 1);
    assert_ok(puku_client_create_table(*state, spec));
    assert_fails(puku_client_create_table(*state, spec), PUKU_EXISTS, "aardvark");
    puku_spec_free(spec);

    puku_names *names;
    assert_ok(puku_client_list_tables(*state, &names));
    assert_int_equal(puku_names_count(names), 2);
    assert_string_equal(puku_names_get(names, 0), "aardvark");
    assert_string_equal(puku_names_get(names, 1), "zebra");
    assert_null(puku_names_get(names, 2));
    puku_names_free(names);

    assert_ok(puku_client_drop_table(*state, "aardvark"));
    assert_ok(puku_client_drop_table(*state, "zebra"));
    assert_fails(puku_client_drop_table(*state, "zebra"), PUKU_NOT_FOUND, "could not drop");
    puku_layout *layout;
    assert_fails(puku_table_layout(table, &layout), PUKU_NOT_FOUND, "zebra");
    puku_table_close(table);
    assert_fails(puku_table_open(*state, "zebra", &table), PUKU_NOT_FOUND, "could not open");
    assert_null(table);

    spec = pairs_spec("too_many", 1);
    puku_spec_set_replicas(spec, 5);
    puku_error *error = puku_client_create_table(*state, spec);
    assert_null(strstr(puku_error_message(error), ": could not create"));
    assert_fails(error, PUKU_INVALID, "could not create table \"too_many\": ");
    puku_spec_free(spec);
}

static void test_servers_are_listed_with_their_load(void **state) {
    puku_table_close(create_and_open(*state, pairs_spec("load", 4), "load"));
    size_t replicas = 0, leaders = 0;
    for (int tries = 0; tries < 600 && (replicas != 12 || leaders != 4); tries++) {
        if (tries) usleep(100000); /* The counts come by heartbeat. */
        puku_servers *servers;
        assert_ok(puku_client_list_servers(*state, &servers));
        assert_int_equal(puku_servers_count(servers), 4);
        const puku_server *master = puku_servers_get(servers, 0);
        assert_int_equal(puku_server_role(master), PUKU_MASTER);
        assert_string_equal(puku_server_address(master), getenv("PUKU_MASTERS"));
        assert_int_equal(puku_server_leaders(master), 1);
        replicas = leaders = 0;
        for (size_t i = 1; i < 4; i++) {
            const puku_server *server = puku_servers_get(servers, i);
            assert_int_equal(puku_server_role(server), PUKU_TABLET_SERVER);
            assert_int_equal(strlen(puku_server_id(server)), 32);
            assert_true(puku_server_is_live(server));
            replicas += puku_server_replicas(server);
            leaders += puku_server_leaders(server);
        }
        puku_servers_free(servers);
    }
    assert_int_equal(replicas, 12);
    assert_int_equal(leaders, 4);
}

static puku_spec *elaborate_spec(void) {
    puku_spec *spec = puku_spec_new("elaborate");
    puku_spec_add_key(spec, "id", PUKU_INT32);
    puku_spec_add_key(spec, "day", PUKU_DATE);
    puku_spec_add_key(spec, "city", PUKU_STRING);
    puku_column *price = puku_spec_add_column(spec, "price", PUKU_DECIMAL);
    puku_column_set_default(price, puku_decimal(-15, 1));
    puku_column_set_decimal(price, 12, 2);
    puku_column_set_nullable(price, false);
    puku_column_set_comment(price, "in euros");
    puku_column *code = puku_spec_add_column(spec, "code", PUKU_VARCHAR);
    puku_column_set_length(code, 3);
    puku_column_set_hint(code, PUKU_COMPRESSION, 3);
    puku_spec_add_hash(spec, NAMES("city", "id"), 2, 42);
    puku_spec_set_range_columns(spec, NAMES("day", "city"));
    puku_spec_add_range(spec, NULL, 0, VALUES(puku_int(10), puku_string("m")),
                        PUKU_UPPER_INCLUSIVE);
    puku_spec_add_range(spec, VALUES(puku_int(20)), NULL, 0, 0);
    puku_spec_add_split(spec, VALUES(puku_int(30), puku_string("x")));
    puku_spec_set_replicas(spec, 1);
    puku_spec_set_comment(spec, "all the trimmings");
    puku_spec_set_setting(spec, "kudu.table.history_max_age_sec", "3600");
    return spec;
}

static void check_elaborate_layout(puku_table *table) {
    puku_layout *layout;
    assert_ok(puku_table_layout(table, &layout));
    assert_int_equal(puku_layout_range_count(layout), 3);
    assert_int_equal(puku_layout_range_lower(layout, 0, 0).kind, PUKU_VALUE_NONE);
    assert_integer(puku_layout_range_upper(layout, 0, 0), 10);
    assert_text(puku_layout_range_upper(layout, 0, 1), "m\0", 2);
    assert_integer(puku_layout_range_lower(layout, 1, 0), 20);
    assert_text(puku_layout_range_lower(layout, 1, 1), "", 0);
    assert_text(puku_layout_range_lower(layout, 2, 1), "x", 1);
    assert_int_equal(puku_layout_range_upper(layout, 2, 0).kind, PUKU_VALUE_NONE);
    assert_int_equal(puku_layout_tablet_count(layout), 6);
    for (size_t i = 0; i < 6; i++) {
        const puku_tablet *tablet = puku_layout_tablet(layout, i);
        assert_int_equal(strlen(puku_tablet_id(tablet)), 32);
        assert_int_equal(puku_tablet_bucket(tablet, 0), i / 3);
        assert_int_equal(puku_tablet_range(tablet), i % 3);
        assert_int_equal(puku_tablet_replica_count(tablet), 1);
        assert_string_equal(puku_tablet_leader(tablet), puku_tablet_replica(tablet, 0));
    }
    puku_layout_free(layout);
}

static void test_a_table_is_described_as_it_was_created(void **state) {
    puku_table *table = create_and_open(*state, elaborate_spec(), "elaborate");
    assert_string_equal(puku_table_comment(table), "all the trimmings");
    assert_int_equal(puku_table_replicas(table), 1);
    assert_int_equal(puku_table_setting_count(table), 1);
    assert_string_equal(puku_table_setting_value(table, 0), "3600");
    assert_int_equal(puku_table_column_count(table), 5);
    assert_int_equal(puku_table_key_count(table), 3);

    const puku_column *price = puku_table_column(table, puku_table_find_column(table, "price"));
    assert_int_equal(puku_column_type(price), PUKU_DECIMAL);
    assert_int_equal(puku_column_precision(price), 12);
    assert_false(puku_column_is_nullable(price));
    assert_string_equal(puku_column_comment(price), "in euros");
    assert_int_equal(puku_column_default(price).scale, 2);
    assert_int_equal(puku_column_default(price).as.decimal.low, (uint64_t)-150);
    const puku_column *code = puku_table_column(table, 4);
    assert_int_equal(puku_column_length(code), 3);
    assert_int_equal(puku_column_hint(code, PUKU_COMPRESSION), 3);
    assert_int_equal(puku_column_default(code).kind, PUKU_VALUE_NONE);

    assert_int_equal(puku_table_hash_buckets(table, 0), 2);
    assert_int_equal(puku_table_hash_seed(table, 0), 42);
    assert_int_equal(puku_table_hash_column(table, 0, 1), 2);
    assert_int_equal(puku_table_range_column(table, 0), 1);
    check_elaborate_layout(table);

    /* The servers refuse a row that is sent to the wrong tablet, so this checks the routing. */
    puku_session *session;
    assert_ok(puku_session_open(table, &session));
    puku_row *row = puku_row_new(table);
    for (int day = 0; day < 40; day++) {
        puku_row_set_int(row, 0, day * 7919);
        puku_row_set_int(row, 1, day);
        puku_row_set_string(row, 2, day % 2 ? "zagreb" : "m");
        bool in_gap = day > 10 && day < 20;
        assert_fails(puku_session_apply(session, PUKU_INSERT, row, 0),
                     in_gap ? PUKU_NOT_FOUND : PUKU_OK, in_gap ? "no range" : "");
    }
    assert_ok(puku_session_close(session));
    assert_int_equal(count_where(table, "price", PUKU_EQ, puku_decimal(-1500, 3)), 31);
    assert_int_equal(count_where(table, "day", PUKU_GT, puku_int(9)), 21);
    assert_int_equal(count_where(table, "day", PUKU_EQ, puku_int(15)), 0);
    puku_row_free(row);
    puku_table_close(table);
}

static void test_flush_compact_and_statistics(void **state) {
    puku_table *table = create_and_open(*state, pairs_spec("kept", 2), "kept");
    upsert_range(table, 0, 500, 1);
    assert_fails(puku_table_flush(table), is_kudu ? PUKU_UNSUPPORTED : PUKU_OK, "");
    assert_fails(puku_table_compact(table), is_kudu ? PUKU_UNSUPPORTED : PUKU_OK, "");
    int64_t rows = -1, bytes;
    for (int tries = 0; tries < 600 && rows != 500; tries++) {
        if (tries) usleep(100000);
        assert_ok(puku_table_statistic(table, PUKU_LIVE_ROWS, &rows));
    }
    assert_int_equal(rows, 500);
    assert_ok(puku_table_statistic(table, PUKU_DISK_BYTES, &bytes));
    assert_true(bytes >= 0);
    assert_int_equal(count_and_free(puku_scanner_new(table)), 500);
    puku_table_close(table);
}

/* Sessions */

static void assert_next_error(puku_session *session, puku_code code, uint64_t tag) {
    puku_error *error = puku_session_next_error(session);
    assert_int_equal(puku_error_tag(error), tag);
    assert_false(puku_error_outcome_unknown(error));
    assert_fails(error, code, "");
}

static void test_row_errors_carry_their_tags(void **state) {
    puku_table *table = create_and_open(*state, pairs_spec("errors", 1), "errors");
    puku_session *session;
    assert_ok(puku_session_open(table, &session));
    puku_session_set_max_errors(session, 2);
    puku_row *row = puku_row_new(table);
    apply_pair(session, row, PUKU_INSERT, 1, 10);
    apply_pair(session, row, PUKU_INSERT, 1, 11);
    apply_pair(session, row, PUKU_UPDATE, 2, 20);
    apply_pair(session, row, PUKU_DELETE, 3, 30);
    apply_pair(session, row, PUKU_INSERT_IGNORE, 1, 12);
    apply_pair(session, row, PUKU_UPDATE_IGNORE, 2, 21);
    apply_pair(session, row, PUKU_DELETE_IGNORE, 3, 31);
    apply_pair(session, row, PUKU_UPSERT_IGNORE, 4, 40);
    puku_row_set_int(row, 0, 4); /* Leaves v as it is. */
    assert_ok(puku_session_apply(session, PUKU_UPSERT, row, 0));

    assert_fails(puku_session_flush(session), PUKU_EXISTS, "3 rows failed");
    assert_next_error(session, PUKU_EXISTS, 1);
    assert_next_error(session, PUKU_NOT_FOUND, 2);
    assert_null(puku_session_next_error(session));
    assert_int_equal(puku_session_rows_written(session), 6);
    assert_int_equal(puku_session_rows_failed(session), 3);
    assert_ok(puku_session_flush(session));
    puku_scanner *scanner = puku_scanner_new(table);
    assert_int_equal(sum_values(scanner), 50);
    puku_scanner_free(scanner);

    assert_fails(puku_session_apply(session, PUKU_INSERT, row, 0), PUKU_INVALID, "\"k\"");
    assert_false(puku_row_set_string(row, 1, "ten"));
    assert_false(puku_row_set_int(row, 2, 0));
    assert_true(puku_row_set_int(row, 0, 5));
    assert_non_null(puku_row_error(row));
    assert_fails(puku_session_apply(session, PUKU_INSERT, row, 0), PUKU_INVALID, "a string");
    assert_null(puku_row_error(row));

    apply_pair(session, row, PUKU_INSERT, 1, 13);
    assert_fails(puku_session_close(session), PUKU_EXISTS, "1 row failed");
    puku_row_free(row);
    puku_table_close(table);
}

static void test_writes_to_a_dropped_table_fail(void **state) {
    puku_table *table = create_and_open(*state, pairs_spec("doomed", 2), "doomed");
    puku_session *session;
    assert_ok(puku_session_open(table, &session));
    assert_ok(puku_client_drop_table(*state, "doomed"));
    puku_row *row = puku_row_new(table);
    puku_error *error = NULL;
    for (int tries = 0; tries < 600 && !error; tries++) {
        if (tries) usleep(100000); /* The tablets outlive the table by a moment. */
        apply_pair(session, row, PUKU_UPSERT, 1, tries);
        error = puku_session_flush(session);
    }
    assert_fails(error, PUKU_NOT_FOUND, "dropped");
    assert_ok(puku_session_close(session));
    puku_row_free(row);
    puku_table_close(table);
}

enum { THREADS = 4, ROWS_PER_THREAD = 50000 };

struct writer {
    pthread_t thread;
    puku_table *table;
    puku_session *session;
    int64_t first;
    puku_error *error;
};

static void *write_rows(void *arg) {
    struct writer *writer = arg;
    puku_row *row = puku_row_new(writer->table);
    for (int64_t i = 0; i < ROWS_PER_THREAD && !writer->error; i++) {
        puku_row_set_int(row, 0, writer->first + i * THREADS);
        puku_row_set_int(row, 1, 1);
        writer->error = puku_session_apply(writer->session, PUKU_INSERT, row, 0);
        if (!writer->error && i % 10000 == 0) writer->error = puku_session_flush(writer->session);
    }
    puku_row_free(row);
    return NULL;
}

static void test_threads_share_a_session(void **state) {
    puku_table *table = create_and_open(*state, pairs_spec("shared", 2), "shared");
    puku_session *session;
    assert_ok(puku_session_open(table, &session));
    puku_session_set_buffer_bytes(session, 128 * KIB);
    struct writer writers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        writers[i] = (struct writer){.table = table, .session = session, .first = i};
        assert_int_equal(pthread_create(&writers[i].thread, NULL, write_rows, &writers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) assert_int_equal(pthread_join(writers[i].thread, NULL), 0);
    for (int i = 0; i < THREADS; i++) assert_ok(writers[i].error);
    assert_ok(puku_session_close(session));

    puku_scanner *scanner = puku_scanner_new(table); /* Several replies from each tablet. */
    assert_int_equal(sum_values(scanner), THREADS * ROWS_PER_THREAD);
    puku_scanner_set_limit(scanner, 150001);
    assert_int_equal(count_and_free(scanner), 150001);
    puku_table_close(table);
}

/* Scanners */

static puku_table *table_of_numbers(puku_client *client) {
    puku_spec *spec = pairs_spec("numbers", 3);
    puku_spec_add_column(spec, "small", PUKU_INT8);
    puku_spec_add_column(spec, "real", PUKU_DOUBLE);
    puku_spec_add_column(spec, "word", PUKU_STRING);
    puku_table *table = create_and_open(client, spec, "numbers");
    puku_session *session;
    assert_ok(puku_session_open(table, &session));
    puku_row *row = puku_row_new(table);
    for (int k = 0; k < 100; k++) {
        puku_row_set(row, 2, k % 10 ? puku_int(k + 28) : puku_null());
        puku_row_set_double(row, 3, k / 2.0);
        puku_row_set_string(row, 4, k < 30 ? "ant" : k < 40 ? "" : "bee");
        apply_pair(session, row, PUKU_INSERT, k, k);
    }
    puku_row_free(row);
    assert_ok(puku_session_close(session));
    return table;
}

static void test_conditions_select_their_rows(void **state) {
    puku_table *table = table_of_numbers(*state);
    const struct {
        const char *column;
        puku_comparison comparison;
        puku_value value;
        uint64_t rows;
    } cases[] = {
        {"k", PUKU_EQ, puku_int(7), 1},
        {"k", PUKU_LT, puku_int(7), 7},
        {"k", PUKU_LE, puku_int(7), 8},
        {"k", PUKU_GT, puku_int(7), 92},
        {"k", PUKU_GE, puku_int(7), 93},
        {"k", PUKU_GE, puku_decimal(75, 1), 92},
        {"k", PUKU_LE, puku_int(INT64_MAX), 100},
        {"small", PUKU_EQ, puku_int(127), 1},
        {"small", PUKU_LE, puku_int(127), 90},
        {"small", PUKU_GT, puku_int(127), 0},
        {"small", PUKU_LT, puku_int(1000), 90},
        {"small", PUKU_LT, puku_int(-1000), 0},
        {"small", PUKU_EQ, puku_null(), 0},
        {"real", PUKU_LE, puku_double(1.5), 4},
        {"real", PUKU_EQ, puku_double(NAN), 0},
        {"word", PUKU_EQ, puku_string(""), 10},
        {"word", PUKU_GT, puku_string("ant"), 60},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t rows = count_where(table, cases[i].column, cases[i].comparison, cases[i].value);
        if (rows != cases[i].rows) fail_msg("case %zu gave %llu rows", i, (unsigned long long)rows);
    }

    puku_scanner *scanner = puku_scanner_new(table);
    puku_scanner_select(scanner, NAMES("v", "k"));
    puku_scanner_where_in(
        scanner, "k",
        VALUES(puku_int(50), puku_int(3), puku_int(20), puku_null(), puku_int(3), puku_int(500)));
    assert_int_equal(sum_values(scanner), 73);
    puku_scanner_where_null(scanner, "small");
    assert_int_equal(sum_values(scanner), 70);
    puku_scanner_where_not_null(scanner, "small");
    assert_int_equal(count_and_free(scanner), 0);

    struct ArrowArrayStream stream;
    scanner = puku_scanner_new(table);
    puku_scanner_where(scanner, "nope", PUKU_EQ, puku_int(1));
    assert_fails(puku_scanner_stream(scanner, &stream), PUKU_NOT_FOUND, "no column \"nope\"");
    assert_null(stream.release);
    puku_scanner_free(scanner);
    puku_table_close(table);
}

static int64_t wall_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void test_snapshots_see_what_was_acknowledged(void **state) {
    puku_table *table = create_and_open(*state, pairs_spec("history", 6), "history");
    upsert_range(table, 0, 60, 1);
    usleep(2000); /* The servers' clocks are this machine's. */
    int64_t between_us = wall_us();
    usleep(2000);

    /* Another client has seen none of this one's timestamps. */
    void *other;
    puku_table *same;
    connect_to_cluster(&other);
    assert_ok(puku_table_open(other, "history", &same));
    puku_scanner *scanner = puku_scanner_new(same);
    puku_table_close(same); /* The scanner keeps both alive. */
    puku_client_close(other);

    puku_scanner_read_snapshot(scanner);
    for (int64_t v = 2; v < 10; v++) {
        upsert_range(table, 0, 60, v);
        assert_int_equal(sum_values(scanner), 60 * v);
    }
    puku_scanner_read_as_of(scanner, between_us);
    assert_int_equal(sum_values(scanner), 60);

    uint64_t count;
    puku_scanner_read_as_of(scanner, 1);
    assert_fails(puku_scanner_count(scanner, &count), PUKU_EXPIRED, "history");
    puku_scanner_read_as_of(scanner, wall_us() + INT64_C(3600000000));
    assert_fails(puku_scanner_count(scanner, &count), PUKU_INVALID, "could not scan");
    puku_scanner_free(scanner);
    puku_table_close(table);
}

int main(int argc, char **argv) {
    is_kudu = argc > 1 && strcmp(argv[1], "--kudu") == 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tables_are_created_listed_and_dropped),
        cmocka_unit_test(test_servers_are_listed_with_their_load),
        cmocka_unit_test(test_a_table_is_described_as_it_was_created),
        cmocka_unit_test(test_flush_compact_and_statistics),
        cmocka_unit_test(test_row_errors_carry_their_tags),
        cmocka_unit_test(test_writes_to_a_dropped_table_fail),
        cmocka_unit_test(test_threads_share_a_session),
        cmocka_unit_test(test_conditions_select_their_rows),
        cmocka_unit_test(test_snapshots_see_what_was_acknowledged),
    };
    return cmocka_run_group_tests(tests, connect_to_cluster, disconnect);
}
