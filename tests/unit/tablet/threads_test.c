/* One writer, two scanners and maintenance on real threads, above all for ThreadSanitizer. Each
 * write gives all rows one value, so a snapshot that is torn shows in its sums. */
#include <pthread.h>

#include "base/uv/env_uv.h"
#include "tests/unit/tablet/table.h"

enum { ROWS = 1500, LEAST_WRITES = 100, LEAST_TASKS = 12, LEAST_SCANS = 40 };

struct race {
    struct tablet *tablet;
    atomic_bool stop;
    atomic_size_t tasks, scans, torn_scans;
};

static void *keep_scanning(void *arg) {
    struct race *race = arg;
    for (; !race->stop; race->scans++) {
        struct sums sums = sums_at(race->tablet, TIMESTAMP_NEVER);
        race->torn_scans += sums.count != ROWS || sums.a % ROWS != 0 || sums.b != sums.k ||
                            sums.k != ROWS * (ROWS - 1) / 2;
    }
    return NULL;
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

static void test_scans_see_whole_writes(void **state UNUSED) {
    char folder[] = "/tmp/puku-tablet-XXXXXX";
    assert_non_null(mkdtemp(folder));
    struct env *env;
    assert_ok(env_uv_start(&(struct env_uv_options){.loops = 1, .skip_fsync = true}, &env));
    struct budget memory = {.limit = GIB};
    struct store *store = store_new(env, &(struct store_options){&memory, 64 * KIB, 4, MIB});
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
    while (value < LEAST_WRITES || race.tasks < LEAST_TASKS || race.scans < LEAST_SCANS) {
        if (++value % 3 == 0 && tablet_stats(race.tablet).unflushed_rowsets < 10)
            renew_text(race.tablet);
        write_rows(race.tablet,
                   (struct rows){value % 5 ? OP_UPDATE : OP_UPSERT, .count = ROWS, .value = value});
    }
    race.stop = true;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);

    assert_int_equal(race.torn_scans, 0);
    assert_int_equal(sums_at(race.tablet, TIMESTAMP_NEVER).a, value * ROWS);
    assert_ok(tablet_destroy(race.tablet));
    tablet_unref(race.tablet);
    assert_int_equal(budget_used(&memory), 0);
    store_free(store);
    env_uv_stop(env);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_scans_see_whole_writes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
