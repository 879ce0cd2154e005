/* Random scans of every kind against the model, while the tablet is written, also by transactions,
 * altered, flushed, compacted and restarted under them. PUKU_SEED replays one seed, and PUKU_SEEDS
 * runs that many. */
#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "storage/split.h"
#include "tests/unit/tablet/model.h"
#include "tests/unit/tablet/rig.h"

enum { DEFAULT_SEEDS = 24, ACTIONS = 150, SCANS = 3 };

struct answer {
    struct slice key;
    const struct cell *row;
    bool is_deleted;
};

struct scan {
    struct scanner *scanner; /* NULL if this slot is free. */
    struct scan_spec spec;
    struct batch batch;
    VEC(struct answer) answers; /* All that it should give, without its limit. */
    size_t given;
};

struct run {
    struct random random;
    struct model model;
    struct rig rig;
    struct maintenance *task;
    struct position last;
    bool transacts;
    VEC(uint64_t) times;
    uint64_t shortest_history_us;
    struct scan scans[SCANS];
};

static struct {
    size_t ordered_rows, changed_rows, deleted_rows, bloom_rows, resumed, expired, parts;
    size_t scans_of_reams, widened_rows;
} seen;

static bool one_in(struct run *run, size_t odds) {
    return chance(&run->model, odds);
}

/* The tablet */

static struct position next_entry(struct run *run) {
    uint64_t wait = one_in(run, 4) ? 1 : 1 + below(&run->model, 2 * SECOND);
    run->last = (struct position){run->last.index + 1, 1, run->last.timestamp + wait};
    VEC_PUSH(&run->times, run->last.timestamp);
    model_pass_time(&run->model, run->last.timestamp);
    return run->last;
}

static void write_rows(struct run *run) {
    struct position position = next_entry(run);
    struct model_write write = model_write(&run->model, position.timestamp);
    struct write_request request = {
        .layout = write.layout, .ops = write.ops, .transaction = write.transaction};
    struct buffer sheet CLEANUP(buffer_release) = {0};
    if (!one_in(run, 4)) make_sheet(&request, &sheet);
    struct write_result result CLEANUP(write_result_release);
    assert_ok(tablet_apply(run->rig.tablet, position, &request, &result));
    assert_int_equal(result.refusal ? result.refusal->code : 0, write.refusal);
}

static void alter(struct run *run) {
    struct position position = next_entry(run);
    model_alter(&run->model);
    assert_ok(tablet_alter(run->rig.tablet, position, &run->model.definition));
}

static void maintain(struct run *run) {
    static const enum maintenance_kind kinds[] = {MAINTENANCE_FLUSH, MAINTENANCE_FLUSH,
                                                  MAINTENANCE_COMPACT, MAINTENANCE_COMPACT_ALL};
    if (!run->task) run->task = maintenance_begin(run->rig.tablet, kinds[below(&run->model, 4)]);
    bool done = false;
    for (size_t steps = one_in(run, 3) ? 2 : SIZE_MAX; steps > 0 && !done; steps--)
        assert_ok(maintenance_step(run->task, &done));
    if (!done) return;
    maintenance_free(run->task);
    run->task = NULL;
}

/* It leaves no stage prepared. */
static void transact(struct run *run) {
    do {
        uint64_t last = run->last.timestamp;
        struct position position = next_entry(run);
        struct model_step step = model_step(&run->model, last, position.timestamp, TIMESTAMP_NEVER);
        if (step.kind == STEP_COMMIT) VEC_LAST(&run->times) = step.timestamp;
        for (bool done = false; !done;) {
            assert_ok(model_step_apply(&step, run->rig.tablet, position, &done));
            if (one_in(run, 3)) maintain(run);
        }
    } while (run->model.prepared);
}

/* What a scan should give */

static bool passes(const struct scan_spec *spec, const struct cell *row) {
    for (size_t i = 0; i < spec->predicate_count; i++) {
        const struct predicate *each = &spec->predicates[i];
        if (!predicate_matches(each, spec->schema->columns[each->column].physical,
                               row[each->column]))
            return false;
    }
    return true;
}

/* A time at which the key had the row that the scan shows, or 0 if it shows none. */
static uint64_t time_shown(const struct scan_spec *spec, const struct model_key *key,
                           bool *is_deleted) {
    struct cell row[MODEL_MAX_COLUMNS];
    *is_deleted = !model_row(key, spec->snapshot, spec->schema, row);
    if (spec->kind != SCAN_DIFF) return *is_deleted ? 0 : spec->snapshot;
    uint64_t last_change = 0;
    VEC_EACH (version, &key->versions)
        if (version->timestamp >= spec->since && version->timestamp < spec->snapshot)
            last_change = version->timestamp;
    if (!last_change) return 0;
    if (!*is_deleted) return spec->snapshot;
    return model_row(key, spec->since, spec->schema, row) ? last_change : 0;
}

static int by_key(const void *a, const void *b) {
    return slice_compare(((const struct answer *)a)->key, ((const struct answer *)b)->key);
}

static void work_out_answers(struct run *run, struct scan *scan) {
    const struct scan_spec *spec = &scan->spec;
    size_t row_size = spec->schema->column_count * sizeof(struct cell);
    VEC_EACH (each, &run->model.keys) {
        const struct model_key *key = *each;
        struct cell row[MODEL_MAX_COLUMNS];
        bool is_deleted;
        uint64_t time = time_shown(spec, key, &is_deleted);
        if (!time || !key_range_contains(spec->keys, key->encoded)) continue;
        assert_true(model_row(key, time, spec->schema, row));
        if (!passes(spec, row)) continue;
        const void *copy = arena_copy(&run->model.arena, slice_of(row, row_size)).data;
        VEC_PUSH(&scan->answers, (struct answer){key->encoded, copy, is_deleted});
    }
    if (scan->answers.count > 1)
        qsort(scan->answers.items, scan->answers.count, sizeof(struct answer), by_key);
}

/* Scans */

/* Adds a predicate with a filter of some of a column's present values. */
static void add_bloom(struct run *run, struct scan_spec *spec) {
    struct model *model = &run->model;
    size_t column = below(model, spec->schema->column_count);
    struct value_bloom *bloom = ARENA_NEW(&model->arena, struct value_bloom, 1);
    *bloom = (struct value_bloom){slice_of(ARENA_NEW(&model->arena, uint8_t, 256), 256),
                                  (uint32_t)below(model, 3)};
    struct cell row[MODEL_MAX_COLUMNS], bounds[2] = {0};
    for (size_t i = 0; i < 20; i++) {
        const struct model_key *key = model->keys.items[below(model, model->keys.count)];
        if (!model_row(key, spec->snapshot, spec->schema, row) || row[column].state != CELL_VALUE)
            continue;
        value_bloom_add(bloom, cell_value(row[column]));
        if (one_in(run, 15)) bounds[below(model, 2)] = row[column];
    }
    struct predicate *list = ARENA_NEW(&model->arena, struct predicate, spec->predicate_count + 1);
    copy_bytes(list, spec->predicates, spec->predicate_count * sizeof *list);
    assert_ok(predicate_bloom(spec->schema, column, bloom, 1, bounds[0], bounds[1], &model->arena,
                              &list[spec->predicate_count++]));
    spec->predicates = list;
}

static uint64_t time_before(struct run *run, size_t most_entries) {
    size_t back = below(&run->model, MIN(run->times.count, most_entries));
    return run->times.items[run->times.count - 1 - back] + one_in(run, 2);
}

static void close_scan(struct scan *scan) {
    scanner_close(scan->scanner);
    batch_release(&scan->batch);
    VEC_RELEASE(&scan->answers);
    *scan = (struct scan){0};
}

/* For a spec whose schema is out of date. The first column that has changed decides. */
static enum error_code expected_refusal(const struct run *run, const struct scan_spec *spec) {
    const struct schema *current = run->model.definition.schema;
    for (size_t i = 0; i < spec->column_count + spec->predicate_count; i++) {
        size_t column = i < spec->column_count ? spec->columns[i]
                                               : spec->predicates[i - spec->column_count].column;
        int index = schema_find_id(current, spec->schema->columns[column].id);
        if (index < 0) return ERR_MISMATCH;
        if (!column_widens_to(&current->columns[index], &spec->schema->columns[column]))
            return ERR_BUSY;
    }
    return 0;
}

/* Gives false if the scan was refused, as it then had to be. */
static bool open_scanner(struct run *run, struct scan *scan, const struct scan_spec *spec) {
    struct error *err = scanner_open(run->rig.tablet, spec, &scan->scanner);
    uint64_t oldest = spec->kind == SCAN_DIFF ? spec->since : spec->snapshot;
    if (error_is(err, ERR_EXPIRED)) {
        assert_true(oldest + timestamp_from_us(run->shortest_history_us) < run->last.timestamp);
        seen.expired++;
    } else {
        assert_int_equal(err ? err->code : 0, expected_refusal(run, spec));
        assert_true(err || oldest >= model_held_from(&run->model) ||
                    oldest + timestamp_from_us(run->model.definition.history_us) >=
                        run->last.timestamp);
    }
    error_free(err);
    return scan->scanner != NULL;
}

static void start_scan(struct run *run, struct scan *scan) {
    uint64_t snapshot = one_in(run, 2) ? run->last.timestamp + 1 : time_before(run, 10);
    struct scan_spec *spec = &scan->spec;
    *spec = model_scan(&run->model, snapshot);
    spec->schema = run->model.definition.schema;
    spec->kind = one_in(run, 2) ? SCAN_DIFF : SCAN_ORDERED;
    spec->marks_deleted = !one_in(run, 4);
    uint64_t since = time_before(run, one_in(run, 2) ? 3 : 40);
    spec->since = MIN(since, snapshot);
    if (one_in(run, 2)) spec->predicate_count = 0;
    if (one_in(run, 4)) add_bloom(run, spec);
    if (!open_scanner(run, scan, spec)) return;
    scanner_init_batch(scan->scanner, &scan->batch);
    work_out_answers(run, scan);
    seen.scans_of_reams += rows_in_ream(run->rig.tablet) > 0;
}

static void check_row(const struct scan *scan, size_t row, const struct answer *answer) {
    const struct scan_spec *spec = &scan->spec;
    for (size_t i = 0; i < spec->column_count; i++)
        if (!cell_equal(vector_cell(&scan->batch.columns[i], row), answer->row[spec->columns[i]]))
            FAIL("row %zu of a scan of kind %d is wrong in column %zu", scan->given, spec->kind, i);
    if (spec->marks_deleted)
        assert_int_equal(scan->batch.columns[spec->column_count].values.data[row],
                         answer->is_deleted);
    seen.ordered_rows += spec->kind == SCAN_ORDERED;
    seen.changed_rows += spec->kind == SCAN_DIFF;
    seen.widened_rows += spec->schema->has_widened;
    seen.deleted_rows += answer->is_deleted;
    seen.bloom_rows += spec->predicate_count && spec->predicates[spec->predicate_count - 1].blooms;
}

/* As a client does that has lost its scanner. */
static void resume(struct run *run, struct scan *scan, struct slice last_key) {
    struct scan_spec rest = scan->spec;
    rest.keys.lower = slice_of(arena_text(&run->model.arena, last_key), last_key.size + 1);
    rest.limit -= scan->given;
    scanner_close(scan->scanner);
    scan->scanner = NULL;
    seen.resumed++;
    if (!open_scanner(run, scan, &rest)) close_scan(scan);
}

static void read_batch(struct run *run, struct scan *scan) {
    bool more;
    batch_clear(&scan->batch);
    size_t target_bytes = (size_t[]){1, 300, 20000, MIB}[below(&run->model, 4)];
    assert_ok(scanner_next(scan->scanner, &scan->batch, target_bytes, &more));
    size_t wanted = MIN(scan->answers.count, scan->spec.limit);
    assert_true(scan->given + scan->batch.row_count <= wanted);
    for (size_t i = 0; i < scan->batch.column_count; i++)
        assert_int_equal(scan->batch.columns[i].count, scan->batch.row_count);
    for (size_t row = 0; row < scan->batch.row_count; row++)
        check_row(scan, row, &scan->answers.items[scan->given++]);

    struct slice key;
    bool has_key = scanner_last_key(scan->scanner, &key);
    assert_true(has_key || scan->batch.row_count == 0);
    if (has_key) assert_slice_equal(key, scan->answers.items[scan->given - 1].key);
    if (!more) {
        assert_int_equal(scan->given, wanted);
        close_scan(scan);
    } else if (has_key && one_in(run, 4)) {
        resume(run, scan, key);
    }
}

static void check_split(struct run *run) {
    struct model *model = &run->model;
    struct scan_spec scan = model_scan(model, TIMESTAMP_NEVER);
    if (key_range_is_empty(scan.keys)) return;
    struct split_spec spec = {model->definition.schema, scan.columns, scan.column_count, scan.keys,
                              (uint64_t)1 << below(model, 16)};
    struct parts parts;
    assert_ok(tablet_split(run->rig.tablet, &spec, &model->arena, &parts));
    assert_true(parts.count > 0);
    struct slice bound = scan.keys.lower;
    for (size_t i = 0; i < parts.count; i++) {
        assert_slice_equal(parts.items[i].keys.lower, bound);
        assert_false(key_range_is_empty(parts.items[i].keys));
        if (i > 0) assert_true(bound.size && map_get(&model->keys_by_encoding, bound));
        bound = parts.items[i].keys.upper;
    }
    assert_slice_equal(bound, scan.keys.upper);
    seen.parts += parts.count - 1;
}

/* The run */

static void finish_everything(struct run *run) {
    for (size_t i = 0; i < SCANS; i++)
        while (run->scans[i].scanner) read_batch(run, &run->scans[i]);
    while (run->task) maintain(run);
}

static void act(struct run *run) {
    size_t choice = below(&run->model, 100);
    struct scan *scan = &run->scans[below(&run->model, SCANS)];
    if (choice < 10 && run->transacts) {
        transact(run);
    } else if (choice < 35) {
        write_rows(run);
    } else if (choice < 38) {
        alter(run);
    } else if (choice < 48) {
        maintain(run);
    } else if (choice < 50) {
        check_split(run);
    } else if (choice < 51) {
        finish_everything(run);
        flush(&run->rig);
        rig_restart(&run->rig, true);
    } else {
        if (!scan->scanner) start_scan(run, scan);
        if (scan->scanner && !one_in(run, 4)) read_batch(run, scan);
    }
    run->shortest_history_us = MIN(run->shortest_history_us, run->model.definition.history_us);
}

static void run_seed(uint64_t seed) {
    struct run run = {.random = {seed}, .transacts = seed % 2 == 0};
    model_init(&run.model, &run.random);
    if (seed % 5 == 0) model_reorder(&run.model, run.model.definition.schema);
    run.shortest_history_us = run.model.definition.history_us;
    struct store_options options = {
        .block_cache_bytes = one_in(&run, 2) ? 1 : 16 * MIB,
        .rowset_bytes = one_in(&run, 2) ? 4 * run.model.key_count : MIB,
    };
    rig_start(&run.rig, seed, options, &run.model.spec, &run.model.definition);
    write_rows(&run);
    for (size_t i = 0; i < ACTIONS; i++) act(&run);
    finish_everything(&run);
    rig_stop(&run.rig);
    VEC_RELEASE(&run.times);
    model_release(&run.model);
}

static uint64_t running_seed;

static void test_ordered_and_diff_scans_agree_with_the_model(void **state UNUSED) {
    const char *one = getenv("PUKU_SEED"), *many = getenv("PUKU_SEEDS");
    uint64_t first = one ? strtoull(one, NULL, 10) : 1;
    uint64_t count = many ? strtoull(many, NULL, 10) : one ? 1 : DEFAULT_SEEDS;
    for (running_seed = first; running_seed < first + count; running_seed++) run_seed(running_seed);
    if (count < DEFAULT_SEEDS) return;
    assert_true(seen.ordered_rows && seen.changed_rows && seen.deleted_rows && seen.bloom_rows);
    assert_true(seen.resumed && seen.expired && seen.parts && seen.scans_of_reams);
    assert_true(seen.widened_rows);
}

int main(void) {
    log_set_level(LOG_ERROR);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ordered_and_diff_scans_agree_with_the_model)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (failures) fprintf(stderr, "replay with PUKU_SEED=%" PRIu64 "\n", running_seed);
    return failures;
}
