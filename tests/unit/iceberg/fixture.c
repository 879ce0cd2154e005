#include "tests/unit/iceberg/fixture.h"

#include "lake/avro/avro.h"
#include "lake/iceberg/metrics.h"
#include "lake/parquet/reader.h"
#include "tests/unit/test.h"

int fixture_set_up(void **state) {
    struct fixture *fixture = *state = xcalloc(1, sizeof *fixture);
    fixture->sim = sim_new(1);
    fixture->env = sim_boot(sim_add_machine(fixture->sim, "lake", 1));
    fixture->policy = (struct lake_policy){.file_bytes = MIB, .compact_percent = 30};
    fixture->memory_bytes = 16 * MIB;
    assert_ok(schema_new((struct column[]){{.name = "k", .id = 0, .type = TYPE_INT64},
                                           {.name = "v", .id = 1, .type = TYPE_INT64}},
                         2, 1, &fixture->schema));
    assert_ok(ledger_open(&fixture->ledger, fixture->env, id_random(fixture->env), LAKE_ICEBERG,
                          LOCATION));
    assert_ok(ledger_recover(&fixture->ledger));
    return 0;
}

int fixture_tear_down(void **state) {
    struct fixture *fixture = *state;
    ledger_close(&fixture->ledger);
    schema_unref(fixture->schema);
    sim_free(fixture->sim);
    free(fixture);
    return 0;
}

void fixture_set(struct fixture *fixture, size_t key, int64_t value) {
    fixture->values[key] = value;
    fixture->changed[key] = true;
}

struct changes {
    struct row_source source;
    const struct fixture *fixture;
    int64_t next, end;
    bool is_all;
};

static struct error *next_changes(struct row_source *source, struct batch *batch, bool *more) {
    struct changes *changes = CONTAINER_OF(source, struct changes, source);
    for (; changes->next < changes->end && batch->row_count < 100; changes->next++) {
        const int64_t *value = &changes->fixture->values[changes->next];
        bool is_deleted = !*value;
        if (changes->is_all ? is_deleted : !changes->fixture->changed[changes->next]) continue;
        vector_append(&batch->columns[0], cell_of(slice_of(&changes->next, 8)));
        vector_append(&batch->columns[1], cell_of(slice_of(value, 8)));
        if (!changes->is_all) vector_append(&batch->columns[2], cell_of(slice_of(&is_deleted, 1)));
        batch->row_count++;
    }
    *more = changes->next < changes->end;
    return NULL;
}

static struct error *run_task(struct fixture *fixture, struct lake_task task,
                              struct row_source *rows, struct task_outcome *outcome) {
    static const uint32_t first_column = 0;
    uint8_t bounds[2][8];
    for (size_t i = 0; i < 2; i++)
        key_store_integer(bounds[i], (task.tablet.bytes[0] + i) * KEYS_PER_TABLET, 8);
    task.range_columns = (struct key_columns){&first_column, 1};
    task.range = (struct key_range){slice_of(bounds[0], 8), slice_of(bounds[1], 8)};
    task.memory_bytes = fixture->memory_bytes;
    return lake_task_run(fixture->env, &task, rows, NULL, outcome);
}

struct error *fixture_export(struct fixture *fixture, bool afresh) {
    struct ledger *ledger = &fixture->ledger;
    uint64_t since = afresh ? 0 : ledger->state->timestamp;
    fixture->wall_ms += 1000;
    TRY(ledger_begin(ledger, ROUND_EXPORT, fixture->wall_ms, fixture->wall_ms << 22, "t",
                     fixture->schema, 0));
    struct task_outcome outcome CLEANUP(task_outcome_release) = {0};
    for (uint32_t i = 0; i < TABLETS; i++) {
        struct id tablet = {{(uint8_t)i, 1}};
        struct lake_task task = ledger_task(ledger, &fixture->policy, tablet, i);
        task.table_name = "t";
        task.schema = fixture->schema;
        task.since = since;
        struct changes changes = {
            {next_changes}, fixture, i * KEYS_PER_TABLET, (i + 1) * KEYS_PER_TABLET, !since};
        TRY(run_task(fixture, task, &changes.source, &outcome));
    }
    TRY(ledger_commit(ledger, &(struct harvest){"t", fixture->schema, &outcome, 0},
                      &fixture->policy));
    memset(fixture->changed, 0, sizeof fixture->changed);
    return NULL;
}

static void run_first_plan(struct fixture *fixture) {
    struct ledger *ledger = &fixture->ledger;
    const struct lake_state *state = ledger->state;
    const struct lake_plan *plan = state->plans.items;
    assert_ok(ledger_begin(ledger, plan->kind, fixture->wall_ms += 10, state->timestamp,
                           state->table_name, state->schema, 1));
    struct file_group *groups AUTO_FREE = xcalloc(plan->group_count, sizeof *groups);
    for (size_t i = 0; i < plan->group_count; i++)
        groups[i] = *lake_state_find_group(state, plan->tablet, plan->groups[i]);
    struct lake_task task = ledger_task(ledger, &fixture->policy, plan->tablet, 0);
    task.groups = groups;
    task.group_count = plan->group_count;
    struct task_outcome outcome CLEANUP(task_outcome_release) = {0};
    assert_ok(run_task(fixture, task, NULL, &outcome));
    assert_ok(ledger_commit(ledger, &(struct harvest){"t", fixture->schema, &outcome, 1},
                            &fixture->policy));
}

void fixture_run_plans(struct fixture *fixture, enum effort effort) {
    assert_ok(ledger_plan(&fixture->ledger, &fixture->policy, effort, fixture->wall_ms += 10));
    while (fixture->ledger.state->plans.count) run_first_plan(fixture);
}

/* Reading */

json_t *fixture_metadata(struct fixture *fixture) {
    struct buffer text CLEANUP(buffer_release) = {0};
    assert_ok(objects_get(fixture->ledger.objects, "metadata/version-hint.text", KIB, &text));
    char *path AUTO_FREE = xformat("metadata/v%.*s.metadata.json", SLICE_ARGS(buffer_slice(&text)));
    assert_ok(objects_get(fixture->ledger.objects, path, MIB, &text));
    json_t *metadata = json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
    assert_non_null(metadata);
    return metadata;
}

struct listed_file {
    struct slice path, target;
    int64_t sequence, partition, rows, bytes;
};

struct reading {
    struct fixture *fixture;
    struct sighting *out;
    VEC(struct listed_file) files;
    struct arena arena;
};

static struct slice fetch(struct reading *reading, struct slice full_path) {
    const char *path = arena_text(&reading->arena, full_path);
    assert_memory_equal(path, LOCATION "/", strlen(LOCATION "/"));
    path += strlen(LOCATION "/");
    map_put(&reading->out->paths, slice_of_text(path), reading->out);
    struct buffer file CLEANUP(buffer_release) = {0};
    assert_ok(objects_get(reading->fixture->ledger.objects, path, 16 * MIB, &file));
    return arena_copy(&reading->arena, buffer_slice(&file));
}

static int64_t read_optional(struct reader *in) {
    assert_true(avro_read_present(in));
    return avro_read_long(in);
}

/* counts are those of the added, the existing and the deleted files. */
static void read_manifest(struct reading *reading, struct slice bytes, int64_t *counts,
                          const int64_t *bounds) {
    struct avro_container container;
    assert_ok(avro_container_open(bytes, &container));
    while (avro_container_next(&container)) {
        struct reader *in = &container.record;
        int64_t status = avro_read_long(in);
        counts[status == 2 ? 2 : !status]--;
        read_optional(in);
        struct listed_file file = {.sequence = read_optional(in)};
        read_optional(in);
        bool is_deletes = avro_read_long(in);
        file.path = avro_read_bytes(in);
        avro_read_bytes(in);
        file.partition = read_optional(in);
        assert_in_range(file.partition, bounds[0], bounds[1]);
        file.rows = avro_read_long(in);
        file.bytes = avro_read_long(in);
        metrics_read(in);
        assert_int_equal(avro_read_present(in), is_deletes);
        if (is_deletes) file.target = avro_read_bytes(in);
        if (status != 2) VEC_PUSH(&reading->files, file);
    }
    assert_ok(avro_container_check(&container));
    assert_true(!counts[0] && !counts[1] && !counts[2]);
}

static void read_list(struct reading *reading, const char *path) {
    struct avro_container container;
    assert_ok(avro_container_open(fetch(reading, slice_of_text(path)), &container));
    for (; avro_container_next(&container); reading->out->manifests++) {
        struct reader *in = &container.record;
        struct slice manifest = fetch(reading, avro_read_bytes(in));
        int64_t numbers[12], bounds[2];
        for (size_t i = 0; i < COUNT_OF(numbers); i++) numbers[i] = avro_read_long(in);
        assert_int_equal(numbers[0], manifest.size);
        assert_int_equal(read_optional(in), 1);
        read_bytes(in, 3);
        for (size_t i = 0; i < 2; i++) {
            assert_true(avro_read_present(in));
            bounds[i] = (int64_t)value_to_integer(avro_read_bytes(in));
        }
        assert_int_equal(avro_read_long(in), 0);
        read_manifest(reading, manifest, numbers + 6, bounds);
    }
    assert_ok(avro_container_check(&container));
}

static const int64_t *read_column(struct reading *reading, const struct listed_file *file,
                                  int32_t id) {
    struct slice bytes = fetch(reading, file->path);
    assert_int_equal(bytes.size, file->bytes);
    struct parquet_field field = {id, "", {.type = TYPE_INT64}};
    struct parquet_reader *reader;
    assert_ok(parquet_open(parquet_source_of_bytes("file", bytes), &field, 1, 0, &reader));
    assert_int_equal(parquet_row_count(reader), file->rows);
    int64_t *values = ARENA_NEW(&reading->arena, int64_t, (size_t)file->rows);
    struct batch batch CLEANUP(batch_release);
    parquet_batch_init(&batch, &field, 1);
    for (int64_t row = 0; row < file->rows; row += (int64_t)batch.row_count) {
        assert_ok(parquet_read(reader, KEYS, &batch));
        memcpy(values + row, batch.columns[0].values.data, 8 * batch.row_count);
    }
    parquet_close(reader);
    return values;
}

static void read_rows(struct reading *reading, const struct listed_file *file) {
    bool *dead = ARENA_NEW(&reading->arena, bool, (size_t)file->rows);
    VEC_EACH (deletes, &reading->files) {
        if (!slice_equal(deletes->target, file->path)) continue;
        assert_true(deletes->sequence >= file->sequence && deletes->partition == file->partition);
        const int64_t *positions = read_column(reading, deletes, 2147483545);
        for (int64_t i = 0; i < deletes->rows; i++) dead[positions[i]] = true;
        reading->out->delete_files++;
    }
    const int64_t *keys = read_column(reading, file, 1), *values = read_column(reading, file, 2);
    for (int64_t row = 0; row < file->rows; row++) {
        if (dead[row]) continue;
        if (keys[row] - keys[row] % KEYS_PER_TABLET != file->partition ||
            reading->out->values[keys[row]])
            FAIL("key %lld is doubled, or in another's partition", (long long)keys[row]);
        reading->out->values[keys[row]] = values[row];
    }
    reading->out->data_files++;
}

static uint64_t figure(json_t *snapshot, const char *key) {
    json_t *summary = json_object_get(snapshot, "summary");
    return strtoull(json_string_value(json_object_get(summary, key)), NULL, 10);
}

void fixture_read(struct fixture *fixture, json_t *snapshot, struct sighting *out) {
    memset(out, 0, offsetof(struct sighting, paths));
    struct reading reading = {.fixture = fixture, .out = out};
    read_list(&reading, json_string_value(json_object_get(snapshot, "manifest-list")));
    VEC_EACH (file, &reading.files)
        if (!file->target.size) read_rows(&reading, file);

    size_t rows = 0;
    for (size_t key = 0; key < KEYS; key++) rows += out->values[key] != 0;
    assert_int_equal(figure(snapshot, "total-records") - figure(snapshot, "total-position-deletes"),
                     rows);
    assert_int_equal(figure(snapshot, "total-data-files"), out->data_files);
    assert_int_equal(figure(snapshot, "total-delete-files"), out->delete_files);
    assert_int_equal(out->data_files + out->delete_files, reading.files.count);
    VEC_RELEASE(&reading.files);
    arena_release(&reading.arena);
}
