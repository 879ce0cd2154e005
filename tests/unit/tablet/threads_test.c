/* One writer, two scanners and maintenance on real threads, above all for ThreadSanitizer. Each
 * write gives all rows one value, so a snapshot that is torn shows in its sums. */
#include <pthread.h>

#include "base/uv/env_uv.h"
#include "storage/split.h"
#include "tests/unit/tablet/table.h"

enum { ROWS = 1500, LEAST_WRITES = 100, LEAST_TASKS = 12, LEAST_SCANS = 20 };
enum { KINDS = SCAN_DIFF + 1 };

struct race {
    struct tablet *tablet;
    atomic_bool stop;
    atomic_size_t tasks, scans[KINDS], torn_scans;
};

/* There is no history, so only its own hold keeps what a diff reads. An alter changes no row. */
static struct error *scan_once(struct race *race, enum scan_kind kind) {
    struct scan_spec spec = {kind,
                             .columns = (const size_t[]){0, 1, 2},
                             .column_count = 3,
                             .snapshot = TIMESTAMP_NEVER,
                             .since = tablet_stats(race->tablet).applied.timestamp,
                             .limit = SCAN_NO_LIMIT};
    struct scanner *scanner;
    struct sums sums;
    TRY(scanner_open(race->tablet, &spec, &scanner));
    TRY(finish_sums(race->tablet, scanner, &sums));
    if (kind == SCAN_DIFF && sums.count == 0) return NULL;
    race->torn_scans += sums.count != ROWS || sums.a % ROWS != 0 || sums.b != sums.k ||
                        sums.k != ROWS * (ROWS - 1) / 2;
    race->scans[kind]++;
    return NULL;
}

static struct error *split_once(struct tablet *tablet) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct schema *schema CLEANUP(schema_unref_indirect) = tablet_schema(tablet);
    struct split_spec spec = {schema, .column_count = schema->column_count, .target_bytes = KIB};
    return tablet_split(tablet, &spec, &arena, &(struct parts){0});
}

/* Until the tablet is destroyed. */
static void *keep_scanning(void *arg) {
    struct race *race = arg;
    for (size_t round = 0;; round++) {
        enum scan_kind kind = (enum scan_kind)(round % KINDS);
        struct error *err = scan_once(race, kind) ?: split_once(race->tablet);
        bool is_destroyed = race->stop && error_is(err, ERR_CANCELLED);
        CHECK(!err || is_destroyed || (kind == SCAN_DIFF && err->code == ERR_EXPIRED));
        error_free(err);
        if (is_destroyed) return NULL;
    }
}

static bool has_raced_enough(const struct race *race) {
    for (size_t kind = 0; kind < KINDS; kind++)
        if (race->scans[kind] < LEAST_SCANS) return false;
    return race->tasks >= LEAST_TASKS;
}

static void *keep_maintaining(void *arg) {
    struct race *race = arg;
    for (; !race->stop; race->tasks++) {
        enum maintenance_kind kind = race->tasks % 4 ? MAINTENANCE_FLUSH : MAINTENANCE_COMPACT_ALL;
        CHECK(run_task(race->tablet, kind) == NULL);
        tablet_image_release(tablet_image_pin(race->tablet));
        if (maintenance_needs(race->tablet).compaction_score > 0)
            CHECK(run_task(race->tablet, MAINTENANCE_COMPACT) == NULL);
    }
    return NULL;
}

/* Drops the text column and adds it again, which replaces the view under the task's feet. */
static void renew_text(struct tablet *tablet) {
    struct tablet_definition definition CLEANUP(tablet_definition_release) =
        tablet_definition(tablet);
    struct schema *old = definition.schema;
    struct column columns[4];
    memcpy(columns, old->columns, sizeof columns);
    columns[3].id++;
    definition.version++;
    assert_ok(schema_new(columns, COUNT_OF(columns), 1, &definition.schema));
    schema_unref(old);
    assert_ok(tablet_alter(tablet, next_position(tablet, 1), &definition));
}

/* Every other value comes by a transaction, in two writes. */
static void write_all(struct tablet *tablet, int64_t value) {
    struct rows rows = {value % 5 > 1 ? OP_UPDATE : OP_UPSERT, .count = ROWS, .value = value,
                        .as_sheet = value % 5 == 1};
    if (value % 2) {
        write_rows(tablet, rows);
        return;
    }
    rows.transaction = (uint64_t)value;
    rows.count = ROWS / 2;
    join_stage(tablet, (struct stage_terms){rows.transaction, TIMESTAMP_NEVER,
                                            .overwrites = value % 20 < 2});
    for (; rows.first < ROWS; rows.first += rows.count) write_rows(tablet, rows);
    commit_stage(tablet, rows.transaction);
}

static void test_scans_see_whole_writes(void **state UNUSED) {
    char folder[] = "/tmp/puku-tablet-XXXXXX";
    assert_non_null(mkdtemp(folder));
    struct env *env;
    assert_ok(env_uv_start(&(struct env_uv_options){.loops = 1, .skip_fsync = true}, &env));
    struct budget memory = {.limit = GIB};
    struct store *store = store_new(env, &(struct store_options){&memory, 64 * KIB, .open_files = 4,
                                                                 .rowset_bytes = 128 * KIB});
    struct tablet_definition definition CLEANUP(tablet_definition_release) = table_definition();
    definition.history_us = 0;
    struct race race = {0};
    assert_ok(tablet_create(store, folder, &(struct tablet_spec){0}, &definition, (struct slice){0},
                            &race.tablet));
    write_rows(race.tablet, (struct rows){OP_INSERT, .count = ROWS});

    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(
            pthread_create(&threads[i], NULL, i ? keep_scanning : keep_maintaining, &race), 0);
    int64_t value = 0;
    while (value < LEAST_WRITES || !has_raced_enough(&race)) {
        if (++value % 3 == 0 && tablet_stats(race.tablet).unflushed_rowsets < 10)
            renew_text(race.tablet);
        write_all(race.tablet, value);
    }
    race.stop = true;
    assert_int_equal(pthread_join(threads[0], NULL), 0);
    assert_int_equal(sums_at(race.tablet, TIMESTAMP_NEVER).a, value * ROWS);
    assert_ok(tablet_destroy(race.tablet));
    for (size_t i = 1; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);

    assert_int_equal(race.torn_scans, 0);
    tablet_unref(race.tablet);
    assert_int_equal(budget_used(&memory), 0);
    store_free(store);
    env_uv_stop(env);
}

static void *keep_summing(void *arg) {
    struct race *race = arg;
    for (; !race->stop; race->scans[SCAN_UNORDERED]++) {
        struct sums sums = sums_at(race->tablet, TIMESTAMP_NEVER);
        race->torn_scans += sums.count % 100 || sums.k != sums.count * (sums.count - 1) / 2;
    }
    return NULL;
}

/* Neither thread makes a call to the simulated disk. */
static void test_a_ream_is_read_while_it_grows(void **state) {
    struct rig *rig = *state;
    struct race race = {.tablet = rig->tablet};
    pthread_t scanner;
    assert_int_equal(pthread_create(&scanner, NULL, keep_summing, &race), 0);
    for (int64_t i = 0; i < 300; i++) {
        write_rows(rig->tablet, (struct rows){OP_INSERT, 100 * i, 100, .as_sheet = true});
        while (race.scans[SCAN_UNORDERED] < (size_t)i / 30) sched_yield();
    }
    race.stop = true;
    assert_int_equal(pthread_join(scanner, NULL), 0);
    assert_int_equal(race.torn_scans, 0);
    assert_int_equal(rows_in_ream(rig->tablet), 300 * 100);
}

static int start(void **state) {
    return table_start(state, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_scans_see_whole_writes),
        cmocka_unit_test_setup_teardown(test_a_ream_is_read_while_it_grows, start, table_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
