/* Workers share one rowset over a file in a real folder, and a cache that is too small for it. */
#include <semaphore.h>

#include "base/uv/env_uv.h"
#include "tests/unit/lake_rowset/twins.h"

enum { ROWS = 40000, ROWS_PER_GROUP = 2000, READERS = 6, ROUNDS = 4, KEYS = 16 };

struct reader_job {
    struct twins *twins;
    struct random random;
    sem_t *ended;
    struct error *err;
};

static struct error *check_cells(const struct twins *twins, const struct vector *cells,
                                 const uint32_t *rows) {
    for (size_t i = 0; i < cells->count; i++)
        if (!cell_equal(vector_cell(cells, i), vector_cell(&twins->rows.columns[1], rows[i])))
            return error_new(ERR_MISMATCH, "row %u differs", rows[i]);
    return NULL;
}

static struct error *look_up(struct reader_job *job) {
    struct rowset *cold = job->twins->cold;
    struct slice keys[KEYS];
    uint32_t wanted[KEYS], rows[KEYS];
    for (uint32_t i = 0; i < KEYS; i++) {
        wanted[i] = i * (ROWS / KEYS) + (uint32_t)random_below(&job->random, ROWS / KEYS);
        keys[i] = twins_key(job->twins, wanted[i]);
    }
    struct vector cells CLEANUP(vector_release);
    vector_init(&cells, PHYS_I64, false);
    TRY(cold->ops->find(cold, keys, KEYS, rows));
    TRY(cold->ops->gather(cold, &job->twins->schema->columns[1], rows, KEYS, &cells));
    return check_cells(job->twins, &cells, wanted);
}

static struct error *scan(struct reader_job *job) {
    struct walk_spec spec = {.snapshot = TIMESTAMP_NEVER,
                             .schema = job->twins->schema,
                             .columns = (size_t[]){1},
                             .column_count = 1};
    struct harvest harvest CLEANUP(harvest_release);
    TRY(harvest_walk(job->twins->cold, &spec, &job->random, &harvest));
    if (harvest.rows.count != ROWS) return error_new(ERR_MISMATCH, "rows are missing");
    return check_cells(job->twins, &harvest.cells.columns[0], harvest.rows.items);
}

static struct error *read_some(void *job) {
    for (size_t i = 0; i < ROUNDS; i++) TRY(look_up(job) ?: scan(job));
    return NULL;
}

static void end_job(void *arg, struct error *err) {
    struct reader_job *job = arg;
    job->err = err;
    sem_post(job->ended);
}

static void start_job(void *arg) {
    struct reader_job *job = arg;
    env_work(job->twins->env, LANE_FOREGROUND, read_some, end_job, job);
}

static void fill(struct twins *twins) {
    struct column columns[] = {{"k", 0, .type = TYPE_INT64}, {"v", 1, .type = TYPE_INT64}};
    assert_ok(schema_new(columns, 2, 1, &twins->schema));
    batch_init(&twins->rows, twins->schema, NULL, 2);
    struct random random = {1};
    for (size_t *row = &twins->rows.row_count; *row < ROWS; ++*row) {
        vector_append(&twins->rows.columns[0], cell_of(slice_of(row, 8)));
        vector_append(&twins->rows.columns[1],
                      cell_of(slice_of(&(uint64_t){random_next(&random)}, 8)));
    }
    twins_write_cold(twins, &(struct parquet_options){.group_rows = ROWS_PER_GROUP});
}

static void test_workers_share_a_rowset(void **state UNUSED) {
    char *folder AUTO_FREE = xformat("%s/puku-cold-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    assert_non_null(mkdtemp(folder));
    struct env *env;
    assert_ok(env_uv_start(&(struct env_uv_options){.loops = 1, .skip_fsync = true}, &env));
    struct twins twins;
    twins_start_in(&twins, env, folder, 768 * KIB);
    fill(&twins);

    sem_t ended;
    assert_int_equal(sem_init(&ended, 0, 0), 0);
    struct reader_job jobs[READERS];
    for (size_t i = 0; i < READERS; i++) {
        jobs[i] = (struct reader_job){&twins, {i}, &ended, NULL};
        env_post(env, start_job, &jobs[i]);
    }
    for (size_t i = 0; i < READERS; i++) sem_wait(&ended);
    struct objects *objects;
    assert_ok(objects_open(env, folder, NULL, &objects));
    assert_ok(objects_purge(objects));
    objects_close(objects);
    env_uv_stop(env);
    for (size_t i = 0; i < READERS; i++) assert_ok(jobs[i].err);
    assert_true(store_cache_stats(twins.store).evictions > 0);
    sem_destroy(&ended);
    twins_stop(&twins);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_workers_share_a_rowset)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
