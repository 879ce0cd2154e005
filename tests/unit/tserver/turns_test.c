/* Reads of a cold tablet beside a hot one, while the lake is slow or silent. */
#include "base/sim/s3.h"
#include "lake/parquet/writer.h"
#include "lake/place.h"
#include "rpc/cold.h"
#include "rpc/convert.h"
#include "rpc/lake.h"
#include "rpc/lookup.h"
#include "rpc/status.h"
#include "tests/unit/tserver/rig.h"
#include "tserver/cold/lake_rowset.h"

enum { COLD_ROWS = 500, READERS = 120, CLIENT_TIMEOUT_MS = 30000 };

static const struct id hot = {{4, 5, 6}};

struct scene {
    struct rig *rig;
    struct sim_s3 *s3;
    uint64_t delay_ms;
    enum s3_fate fate;

    size_t served, refused;
    const char *phrase; /* Of the refusals that are counted next. */
    size_t refused_so;
    bool all_answered;
};

static enum s3_fate delay(void *arg, struct sim_machine *from UNUSED, const char *method UNUSED,
                          const char *key UNUSED) {
    struct scene *scene = arg;
    sim_stall(scene->rig->sim, scene->delay_ms);
    return scene->fate;
}

static ProtobufCBinaryData key_of(struct rig *rig, uint64_t key) {
    uint8_t *bytes = arena_alloc(&rig->arena, sizeof key);
    key_store_integer(bytes, key, sizeof key);
    return pb_bytes(slice_of(bytes, sizeof key));
}

/* With the rows that write_rows makes of seed 1. Gives its size. */
static size_t write_file(struct rig *rig) {
    struct batch rows CLEANUP(batch_release);
    batch_init(&rows, rig->schema, NULL, 2);
    struct random random = {1};
    for (; rows.row_count < COLD_ROWS; rows.row_count++) {
        vector_append(&rows.columns[0], cell_of(slice_of(&rows.row_count, 8)));
        vector_append(&rows.columns[1], cell_of(slice_of(&(uint64_t){random_next(&random)}, 8)));
    }
    const struct column *columns = rig->schema->columns;
    struct parquet_field fields[] = {parquet_field_of(&columns[0]), parquet_field_of(&columns[1])};
    struct buffer file CLEANUP(buffer_release) = {0};
    struct parquet_writer *writer =
        parquet_writer_new(fields, 2, NULL, parquet_sink_of_buffer(&file));
    assert_ok(parquet_write(writer, &rows, 0, COLD_ROWS));
    assert_ok(parquet_finish(writer, &(struct parquet_summary){0}));
    parquet_writer_free(writer);
    struct objects *objects;
    assert_ok(objects_open(rig->tserver->server->env, "s3://lake/t", NULL, &objects));
    assert_ok(objects_put(objects, "rows.parquet", buffer_slice(&file)));
    objects_close(objects);
    return file.size;
}

static void go_cold(struct rig *rig) {
    struct buffer place CLEANUP(buffer_release) = {0};
    lake_place_encode((struct lake_place){"s3://lake/t", "rows.parquet"}, &place);
    Puku__ColdFile file = PUKU__COLD_FILE__INIT;
    file.place = pb_bytes(buffer_slice(&place));
    file.rows = COLD_ROWS;
    file.bytes = write_file(rig);
    file.first_key = key_of(rig, 0);
    file.last_key = key_of(rig, COLD_ROWS - 1);
    Puku__ProbeChangesRequest probe = PUKU__PROBE_CHANGES_REQUEST__INIT;
    probe.tablet_id = pb_id(&tablet);
    assert_ok(call(rig, &RPC_PROBE_CHANGES, &probe, NULL));

    Puku__MoveTabletRequest request = PUKU__MOVE_TABLET_REQUEST__INIT;
    request.tablet_id = pb_id(&tablet);
    request.move = PUKU__MOVE_TABLET_REQUEST__MOVE__COOL;
    request.generation = request.n_files = 1;
    request.files = (Puku__ColdFile *[]){&file};
    PB_SET(&request, timestamp, ((Puku__ProbeChangesReply *)rig->reply)->timestamp);
    PB_SET(&request, history_ms, HISTORY_MS);
    rig->tserver->server->level = LEVEL_COLD_RANGES;
    sim_run_for(rig->sim, 2 * (uint64_t)HISTORY_MS);
    assert_ok(call(rig, &RPC_MOVE_TABLET, &request, NULL));
    const Puku__MoveTabletReply *reply = rig->reply;
    if (reply->outcome != PUKU__MOVE_TABLET_REPLY__OUTCOME__DONE) FAIL("%s", reply->reason ?: "");
}

static int set_up_scene(void **state) {
    set_up(state);
    struct rig *rig = *state;
    struct scene *scene = *state = NEW(struct scene, rig, .s3 = sim_s3_new(rig->sim, "lake"));
    rig->rows = COLD_ROWS;
    assert_ok(write_rows(rig, OP_INSERT, 1, NULL));
    go_cold(rig);
    rig->target = hot;
    assert_ok(create_replica(rig, tserver_server(rig->tserver)->id));
    sim_run_for(rig->sim, 1000);
    assert_ok(alter(rig, 1, 2, 1));
    sim_s3_set_faults(scene->s3, delay, scene);
    return 0;
}

static int tear_down_scene(void **state) {
    struct scene *scene = *state;
    tear_down((void **)&(struct rig *){scene->rig});
    sim_s3_free(scene->s3);
    free(scene);
    return 0;
}

static Kudu__Column **values_only(struct rig *rig) {
    Kudu__Column **projection = ARENA_NEW(&rig->arena, Kudu__Column *, 1);
    projection[0] = column_outline(&rig->schema->columns[1], &rig->arena);
    return projection;
}

static Kudu__ScanRequest scan_of(struct rig *rig, struct id id) {
    Kudu__ScanRequest request = KUDU__SCAN_REQUEST__INIT;
    request.new_scan = pb_new(&rig->arena, &kudu__new_scan__descriptor);
    request.new_scan->tablet_id = pb_hex_id(id, &rig->arena);
    request.new_scan->n_projection = 1;
    request.new_scan->projection = values_only(rig);
    PB_SET(&request, batch_bytes, 8 * MIB);
    return request;
}

static void count_answer(struct scene *scene, const Kudu__TabletError *refusal) {
    struct error *err = tablet_error_from_pb(refusal);
    if (err && err->code != ERR_IO) FAIL("a client would try again: %s", err->text);
    scene->refused_so += err && strstr(err->text, scene->phrase);
    ++*(err ? &scene->refused : &scene->served);
    scene->all_answered = scene->served + scene->refused == READERS;
    error_free(err);
}

static void on_scanned(void *arg, const struct rpc_reply *reply, struct error *err) {
    assert_ok(err);
    count_answer(arg, ((const Kudu__ScanReply *)reply->message)->error);
}

static void on_looked_up(void *arg, const struct rpc_reply *reply, struct error *err) {
    assert_ok(err);
    count_answer(arg, ((const Puku__LookupReply *)reply->message)->error);
}

/* Were they all charged, they would ask for many times the budget of calls. */
static void start_readers(struct scene *scene, const char *phrase) {
    struct rig *rig = scene->rig;
    scene->phrase = phrase;
    scene->served = scene->refused = scene->refused_so = scene->all_answered = 0;
    Kudu__ScanRequest scan = scan_of(rig, tablet);
    Puku__LookupRequest lookup = PUKU__LOOKUP_REQUEST__INIT;
    lookup.tablet_id = scan.new_scan->tablet_id;
    lookup.n_projection = lookup.n_keys = 1;
    lookup.projection = values_only(rig);
    lookup.keys = (ProtobufCBinaryData[]){key_of(rig, 7)};
    struct rpc_options options = {.timeout_ms = 100 * (uint64_t)CLIENT_TIMEOUT_MS};
    for (size_t i = 0; i < READERS / 2; i++) {
        rpc_channel_call(rig->channel, &RPC_SCAN, &scan, options, on_scanned, scene);
        rpc_channel_call(rig->channel, &RPC_LOOKUP, &lookup, options, on_looked_up, scene);
    }
    sim_run_for(rig->sim, 500);
}

static void use_the_hot_tablet(struct scene *scene) {
    struct rig *rig = scene->rig;
    const struct budget *calls = &rig->tserver->server->calls;
    assert_in_range(lake_access_counts(rig->tserver->lake_access)->waiting, 3, READERS / 4);
    assert_in_range(budget_used(calls), 1, calls->limit / 4);
    rig->rows = ROWS; /* Too many for a loop. */
    assert_ok(write_rows(rig, OP_UPSERT, 2, NULL));
    Kudu__ScanRequest scan = scan_of(rig, hot);
    assert_ok(call(rig, &RPC_SCAN, &scan, NULL));
    assert_ok(tablet_error_from_pb(((Kudu__ScanReply *)rig->reply)->error));
    assert_int_equal(scene->served + scene->refused, 0);
}

static void assert_all_served(struct scene *scene) {
    struct rig *rig = scene->rig;
    assert_true(sim_run_until(rig->sim, &scene->all_answered, CLIENT_TIMEOUT_MS));
    assert_int_equal(scene->served, READERS);
    sim_run_for(rig->sim, 1000);
    assert_int_equal(budget_used(&rig->tserver->server->calls), 0);
}

static void test_a_slow_lake_serves_all_in_turn(void **state) {
    struct scene *scene = *state;
    scene->delay_ms = 3000;
    start_readers(scene, "");
    use_the_hot_tablet(scene);
    assert_all_served(scene);
}

static void test_a_silent_lake_is_named_before_clients_give_up(void **state) {
    struct scene *scene = *state;
    scene->delay_ms = LAKE_PATIENCE_S * UINT64_C(1000);
    scene->fate = S3_LOSES_REQUEST;
    start_readers(scene, "could not read s3://lake/t/rows.parquet");
    use_the_hot_tablet(scene);
    assert_true(sim_run_until(scene->rig->sim, &scene->all_answered, CLIENT_TIMEOUT_MS - 5000));
    assert_int_equal(scene->refused_so, READERS);

    sim_s3_set_faults(scene->s3, NULL, NULL);
    start_readers(scene, "");
    assert_all_served(scene);
}

/* As from a folder on a mount that hangs, where a read cannot be given up. */
static void test_those_behind_a_read_that_hangs_are_told(void **state) {
    struct scene *scene = *state;
    scene->delay_ms = 10 * (uint64_t)CLIENT_TIMEOUT_MS;
    start_readers(scene, "the lake has not answered for");
    use_the_hot_tablet(scene);
    sim_run_for(scene->rig->sim, CLIENT_TIMEOUT_MS / 2);
    size_t hung = lake_access_counts(scene->rig->tserver->lake_access)->waiting;
    assert_int_equal(scene->refused_so, READERS - hung);
    scene->delay_ms = 0;
    assert_true(
        sim_run_until(scene->rig->sim, &scene->all_answered, 10 * (uint64_t)CLIENT_TIMEOUT_MS));
    assert_int_equal(scene->served, hung);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up_scene, tear_down_scene)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_a_slow_lake_serves_all_in_turn),
        TEST(test_a_silent_lake_is_named_before_clients_give_up),
        TEST(test_those_behind_a_read_that_hangs_are_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
