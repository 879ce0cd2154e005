/* What a tablet server says of its work. Time is simulated, so rates and durations are known. */
#include <math.h>

#include "rpc/activity.h"
#include "rpc/predicates.h"
#include "rpc/status.h"
#include "tests/unit/tserver/rig.h"
#include "tserver/heat.h"

enum { CELL_BYTES = 16, WIRE_BYTES = 2 + CELL_BYTES }; /* Of a row of the rig's. */

static const Puku__ActivityReply *ask(struct rig *rig) {
    Puku__ActivityRequest request = PUKU__ACTIVITY_REQUEST__INIT;
    PB_SET(&request, hottest, 10);
    PB_SET(&request, scans, 100);
    PB_SET(&request, tables, true);
    PB_SET(&request, periods_after_ms, 0);
    assert_ok(call(rig, &RPC_ACTIVITY, &request, NULL));
    return rig->reply;
}

static void assert_near(double got, double wanted, double share) {
    if (!(fabs(got - wanted) <= wanted * share)) FAIL("got %g; expected %g", got, wanted);
}

static Kudu__NewScan *new_scan(struct rig *rig, const struct predicate *predicates, size_t count) {
    Kudu__NewScan *out = pb_new(&rig->arena, &kudu__new_scan__descriptor);
    out->tablet_id = pb_hex_id(tablet, &rig->arena);
    out->n_projection = 2;
    out->projection = ARENA_NEW(&rig->arena, Kudu__Column *, 2);
    for (size_t i = 0; i < 2; i++)
        out->projection[i] = column_outline(&rig->schema->columns[i], &rig->arena);
    out->n_predicates = count;
    out->predicates = predicates_to_pb(predicates, count, rig->schema, &rig->arena);
    return out;
}

static const Kudu__ScanReply *scan(struct rig *rig, Kudu__ScanRequest request, uint32_t bytes) {
    PB_SET(&request, batch_bytes, bytes);
    assert_ok(call(rig, &RPC_SCAN, &request, NULL));
    assert_ok(tablet_error_from_pb(((Kudu__ScanReply *)rig->reply)->error));
    return rig->reply;
}

static ProtobufCBinaryData begin_scan(struct rig *rig, Kudu__NewScan *asked, uint32_t bytes) {
    Kudu__ScanRequest request = KUDU__SCAN_REQUEST__INIT;
    request.new_scan = asked;
    return scan(rig, request, bytes)->scanner_id;
}

static void end_scan(struct rig *rig, ProtobufCBinaryData scanner, uint32_t bytes) {
    Kudu__ScanRequest request = KUDU__SCAN_REQUEST__INIT;
    PB_SET(&request, scanner_id, scanner);
    PB_SET(&request, sequence, 1);
    PB_SET(&request, close, bytes == 0);
    assert_false(scan(rig, request, bytes)->more);
}

static void test_each_row_is_counted_once_however_it_is_read(void **state) {
    struct rig *rig = *state;
    rig->rows = 100;
    assert_ok(write_rows(rig, OP_INSERT, 1, NULL));
    rig->rows = 130;
    assert_ok(write_rows(rig, OP_INSERT, 1, NULL)); /* 100 of these are duplicates. */
    begin_scan(rig, new_scan(rig, NULL, 0), MIB);
    struct predicate one;
    assert_ok(predicate_compare(rig->schema, 0, COMPARE_EQ, slice_of(&(int64_t){7}, 8), &rig->arena,
                                &one));
    begin_scan(rig, new_scan(rig, &one, 1), MIB);

    const Puku__Work *work = ask(rig)->servers[0]->work;
    assert_int_equal(work->writes, 2);
    assert_int_equal(work->rows_written, 130);
    assert_int_equal(work->bytes_written, 230 * WIRE_BYTES);
    assert_int_equal(work->scans, 2);
    assert_int_equal(work->rows_scanned, 131);
    assert_int_equal(work->bytes_scanned, 131 * CELL_BYTES);
}

static void test_a_write_is_timed_and_so_is_its_sync(void **state) {
    struct rig *rig = *state;
    rig->rows = 1;
    struct latencies before = latencies_from_pb(ask(rig)->servers[0]->work->sync_latencies);
    uint64_t began_us = sim_now_us(rig->sim);
    assert_ok(write_rows(rig, OP_INSERT, 1, NULL));
    uint64_t took_us = sim_now_us(rig->sim) - began_us;
    const Puku__Work *work = ask(rig)->servers[0]->work;
    struct latencies syncs = latencies_from_pb(work->sync_latencies);
    assert_true(latencies_count(&syncs) > latencies_count(&before));
    assert_in_range(work->write_latencies->sum_us, 1, took_us);
}

static void test_rates_follow_a_steady_load_and_then_fade(void **state) {
    struct rig *rig = *state;
    rig->rows = 10;
    uint64_t began_ms = sim_now_us(rig->sim) / 1000;
    for (uint64_t i = 1; i <= 300; i++) {
        assert_ok(write_rows(rig, OP_UPSERT, i, NULL));
        sim_run_for(rig->sim, began_ms + 100 * i - sim_now_us(rig->sim) / 1000);
    }
    const Puku__ActivityReply *busy = ask(rig);
    assert_int_equal(busy->n_tablets, 1);
    assert_int_equal(busy->n_clients, 1);
    assert_string_equal(busy->tablets[0]->table, "t");
    assert_string_equal(busy->clients[0]->user, "user");
    const Puku__Rates *all[] = {busy->servers[0]->rates, busy->tables[0]->rates,
                                busy->tablets[0]->rates, busy->clients[0]->rates};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        assert_near(all[i]->writes, 10, 0.03);
        assert_near(all[i]->rows_written, 100, 0.03);
        assert_near(all[i]->bytes_written, 100 * WIRE_BYTES, 0.03);
        assert_true(all[i]->scans == 0);
    }
    sim_run_for(rig->sim, 5000);
    assert_near(ask(rig)->tablets[0]->rates->writes, 10 / M_E, 0.03);
    sim_run_for(rig->sim, 60000);
    const Puku__ActivityReply *idle = ask(rig);
    assert_int_equal(idle->n_tablets + idle->n_clients, 0);
}

static void test_periods_add_up_and_only_five_minutes_are_kept(void **state) {
    struct rig *rig = *state;
    rig->rows = 10;
    for (uint64_t i = 0; i < 9; i++) {
        assert_ok(write_rows(rig, OP_UPSERT, i, NULL));
        sim_run_for(rig->sim, ACTIVITY_PERIOD_MS + 100);
    }
    const Puku__ActivityReply *reply = ask(rig);
    uint64_t rows = 0;
    for (size_t i = 0; i < reply->n_periods; i++) {
        assert_int_equal(reply->periods[i]->end_ms,
                         reply->periods[0]->end_ms + i * ACTIVITY_PERIOD_MS);
        assert_in_range(reply->periods[i]->work->writes, 0, 1);
        rows += reply->periods[i]->work->rows_written;
    }
    assert_int_equal(reply->periods[0]->end_ms % ACTIVITY_PERIOD_MS, 0);
    assert_int_equal(rows, 90);

    sim_run_for(rig->sim, (uint64_t)ACTIVITY_PERIODS * ACTIVITY_PERIOD_MS);
    reply = ask(rig);
    assert_int_equal(reply->n_periods, ACTIVITY_PERIODS);
    for (size_t i = 0; i < reply->n_periods; i++) assert_false(reply->periods[i]->work->writes);
}

static void test_a_table_knows_its_raw_size_also_after_a_restart(void **state) {
    struct rig *rig = *state;
    Puku__TabletRequest flush = PUKU__TABLET_REQUEST__INIT;
    flush.tablet_id = pb_id(&tablet);
    assert_ok(write_rows(rig, OP_INSERT, 1, NULL));
    assert_int_equal(ask(rig)->tables[0]->raw_bytes, 0);
    assert_ok(call(rig, &RPC_FLUSH, &flush, NULL));
    sim_crash(rig->machine, SIM_POWER_CUT);
    boot(rig);
    sim_reset_streams(rig->machine);
    error_free(call(rig, &RPC_TSERVER_PING, NULL, NULL));

    const Puku__ActivityReply__Table *table = ask(rig)->tables[0];
    assert_int_equal(table->rows, ROWS);
    assert_int_equal(table->raw_bytes, ROWS * CELL_BYTES);
    assert_int_equal(table->encoded_bytes, table->disk_bytes);
    assert_in_range(table->encoded_bytes, ROWS * 8, ROWS * 10); /* The values are random. */
}

static void test_a_scan_shows_its_shape_and_none_of_its_values(void **state) {
    struct rig *rig = *state;
    int64_t low = 0x1122, high = 0x7172737475767778;
    struct predicate predicates[2];
    struct slice values[] = {slice_of(&low, 8), slice_of(&high, 8)};
    assert_ok(predicate_range(rig->schema, 0, cell_of(values[0]), cell_of(values[1]), &rig->arena,
                              &predicates[0]));
    assert_ok(predicate_in(rig->schema, 1, values, 2, &rig->arena, &predicates[1]));
    begin_scan(rig, new_scan(rig, predicates, 2), 0);
    sim_run_for(rig->sim, 3000);

    const Puku__ActivityReply *reply = ask(rig);
    assert_int_equal(reply->n_running_scans, 1);
    assert_int_equal(reply->servers[0]->open_scans, 1);
    const Puku__ActivityReply__Scan *running = reply->running_scans[0];
    assert_string_equal(running->predicates, "k >= ? and k < ? and v in (2 values)");
    assert_string_equal(running->user, "user");
    assert_string_equal(running->table, "t");
    assert_string_equal(running->columns[1], "v");
    assert_in_range(running->open_ms, 3000, 3100);
    assert_in_range(running->busy_ms, 0, 100);
    struct buffer bytes CLEANUP(buffer_release) = {0};
    pb_encode(reply, &bytes);
    assert_null(memmem(bytes.data, bytes.size, &high, sizeof high));
}

static void test_slow_scans_are_kept_with_how_they_ended(void **state) {
    struct rig *rig = *state;
    rig->rows = 500;
    assert_ok(write_rows(rig, OP_INSERT, 1, NULL));
    ProtobufCBinaryData scanners[4];
    for (size_t i = 0; i < 4; i++) scanners[i] = begin_scan(rig, new_scan(rig, NULL, 0), 0);
    end_scan(rig, scanners[0], MIB); /* It was quick. */
    sim_run_for(rig->sim, 1000);
    end_scan(rig, scanners[1], MIB);
    sim_run_for(rig->sim, 1000);
    end_scan(rig, scanners[2], 0);
    sim_run_for(rig->sim, 60000);

    const Puku__ActivityReply *reply = ask(rig);
    assert_int_equal(reply->n_running_scans, 0);
    assert_int_equal(reply->n_slow_scans, 3);
    assert_int_equal(reply->slow_scans[0]->state, PUKU__ACTIVITY_REPLY__SCAN__STATE__EXPIRED);
    assert_int_equal(reply->slow_scans[1]->state, PUKU__ACTIVITY_REPLY__SCAN__STATE__CLOSED);
    assert_int_equal(reply->slow_scans[2]->state, PUKU__ACTIVITY_REPLY__SCAN__STATE__FINISHED);
    assert_int_equal(reply->slow_scans[2]->rows, 500);

    for (size_t i = 0; i < 80; i++) begin_scan(rig, new_scan(rig, NULL, 0), 0);
    sim_run_for(rig->sim, 61000);
    assert_int_equal(ask(rig)->n_slow_scans, 64);
}

static void test_too_long_a_list_is_refused(void **state) {
    Puku__ActivityRequest request = PUKU__ACTIVITY_REQUEST__INIT;
    PB_SET(&request, hottest, ACTIVITY_MAX_LISTED + 1);
    assert_fails(call(*state, &RPC_ACTIVITY, &request, NULL), ERR_INVALID, "at most 1000");
}

static void test_a_crowd_of_clients_neither_grows_nor_hides_the_hot_one(void **state UNUSED) {
    struct hot_clients clients CLEANUP(hot_clients_release) = {0};
    struct caller hot = {.name = "hot"}, passer = {.name = "hot"}; /* On other hosts. */
    uint64_t now_us = 0;
    for (uint32_t i = 1; i <= 30000; i++, now_us += 1000) {
        store_u32(passer.peer.bytes, i);
        hot_clients_add(&clients, &passer, &(struct deed){DEED_SCAN, 1, 100, now_us});
        if (i % 100 == 0)
            hot_clients_add(&clients, &hot, &(struct deed){DEED_WRITE, 5, 100, now_us});
        assert_in_range(map_count(&clients.all), 1, MAX_HOT_CLIENTS);
    }
    Puku__Rates rates = PUKU__RATES__INIT;
    heat_read(&clients.last->heat, now_us, &rates);
    assert_near(rates.rows_written, 50, 0.03);
    assert_true(rates.scans == 0);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_each_row_is_counted_once_however_it_is_read),
        TEST(test_a_write_is_timed_and_so_is_its_sync),
        TEST(test_rates_follow_a_steady_load_and_then_fade),
        TEST(test_periods_add_up_and_only_five_minutes_are_kept),
        TEST(test_a_table_knows_its_raw_size_also_after_a_restart),
        TEST(test_a_scan_shows_its_shape_and_none_of_its_values),
        TEST(test_slow_scans_are_kept_with_how_they_ended),
        TEST(test_too_long_a_list_is_refused),
        cmocka_unit_test(test_a_crowd_of_clients_neither_grows_nor_hides_the_hot_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
