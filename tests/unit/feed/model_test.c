/* Random feeds against the model, while the tablet is written, also by transactions, altered,
 * flushed, compacted and restarted under them. PUKU_SEED replays one seed, and PUKU_SEEDS runs that
 * many. */
#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "storage/feed.h"
#include "storage/shared.h"
#include "tests/unit/tablet/model.h"
#include "tests/unit/tablet/rig.h"

enum { DEFAULT_SEEDS = 24, ACTIONS = 200, READERS = 3 };

struct era {
    uint64_t until; /* The timestamp of the alter that ended it. */
    const struct schema *schema;
};

struct answer {
    uint64_t timestamp;
    const struct model_key *key;
};

struct reader_state {
    bool is_active;
    struct feed_spec spec; /* Its position follows the feed's. */
    uint32_t column_ids[MODEL_MAX_COLUMNS];
    struct feed *feed;
    const struct schema *schema;
    VEC(struct answer) answers; /* All from where the feed was opened until the present. */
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
    VEC(struct era) eras;
    uint64_t shortest_history_us;
    struct reader_state readers[READERS];
};

static struct {
    size_t inserts, updates, deletes, snapshot_rows, dropped_cells;
    size_t alters, resumed_in_a_write, expired, caught_up;
} seen;

static bool one_in(struct run *run, size_t odds) {
    return chance(&run->model, odds);
}

/* The tablet */

static struct position next_entry(struct run *run) {
    uint64_t wait = one_in(run, 4) ? 1 : 1 + below(&run->model, SECOND / 2);
    run->last = (struct position){run->last.index + 1, 1, run->last.timestamp + wait};
    VEC_PUSH(&run->times, run->last.timestamp);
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

static bool are_equal(const struct schema *a, const struct schema *b) {
    struct buffer left CLEANUP(buffer_release) = {0}, right CLEANUP(buffer_release) = {0};
    schema_encode(a, &left);
    schema_encode(b, &right);
    return slice_equal(buffer_slice(&left), buffer_slice(&right));
}

static void alter(struct run *run) {
    struct position position = next_entry(run);
    model_alter(&run->model);
    if (one_in(run, 4)) model_truncate(&run->model, position.timestamp);
    assert_ok(tablet_alter(run->rig.tablet, position, &run->model.definition));
    if (are_equal(VEC_LAST(&run->eras).schema, run->model.definition.schema)) return;
    VEC_LAST(&run->eras).until = run->last.timestamp;
    VEC_PUSH(&run->eras, (struct era){TIMESTAMP_NEVER, run->model.definition.schema});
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

/* What a feed should give */

static const struct era *era_at(const struct run *run, uint64_t timestamp) {
    const struct era *era = run->eras.items;
    while (era->until < timestamp) era++;
    return era;
}

static int compare_to(const struct answer *answer, uint64_t timestamp, struct slice key) {
    return COMPARE(answer->timestamp, timestamp) ?: slice_compare(answer->key->encoded, key);
}

static int by_time_and_key(const void *a, const void *b) {
    const struct answer *other = b;
    return compare_to(a, other->timestamp, other->key->encoded);
}

static void add_answer(struct reader_state *reader, struct answer answer) {
    if (compare_to(&answer, reader->spec.from.timestamp, reader->spec.from.key) >= 0)
        VEC_PUSH(&reader->answers, answer);
}

static void work_out_answers(struct run *run, struct reader_state *reader) {
    struct feed_position from = reader->spec.from;
    reader->answers.count = reader->given = 0;
    VEC_EACH (key, &run->model.keys) {
        struct cell row[MODEL_MAX_COLUMNS];
        if (!from.in_snapshot) {
            VEC_EACH (version, &(*key)->versions)
                add_answer(reader, (struct answer){version->timestamp, *key});
        } else if (model_row(*key, from.timestamp, reader->schema, row)) {
            add_answer(reader, (struct answer){from.timestamp, *key});
        }
    }
    if (reader->answers.count > 1)
        qsort(reader->answers.items, reader->answers.count, sizeof(struct answer), by_time_and_key);
}

/* Readers */

static uint64_t time_before(struct run *run, size_t most_entries) {
    size_t back = below(&run->model, MIN(run->times.count, most_entries));
    return run->times.items[run->times.count - 1 - back] + one_in(run, 2);
}

static void start_reader(struct run *run, struct reader_state *reader) {
    reader->is_active = true;
    reader->spec = (struct feed_spec){
        .from = {one_in(run, 5) ? 0 : time_before(run, 60), .in_snapshot = one_in(run, 4)},
        .until = one_in(run, 5) ? time_before(run, 5) : TIMESTAMP_NEVER,
        .column_ids = reader->column_ids,
        .all_columns = one_in(run, 2),
        .omits_old_updates = one_in(run, 4),
    };
    for (uint32_t id = run->model.next_column_id + 2; id-- > 0 && !reader->spec.all_columns;)
        if (one_in(run, 2) && reader->spec.column_count < MODEL_MAX_COLUMNS)
            reader->column_ids[reader->spec.column_count++] = id;
}

static void check_columns(const struct reader_state *reader) {
    const struct feed_outline *outline = feed_outline(reader->feed);
    const struct feed_spec *spec = &reader->spec;
    assert_true(are_equal(outline->shape.schema, reader->schema));
    size_t count = 0, asked = spec->all_columns ? reader->schema->column_count : spec->column_count;
    for (size_t i = 0; i < asked; i++) {
        int index =
            spec->all_columns ? (int)i : schema_find_id(reader->schema, spec->column_ids[i]);
        if (index >= 0) assert_int_equal(outline->columns[count++], index);
    }
    assert_int_equal(outline->column_count, count);
}

/* Now and then with no allowance, so that each block of timestamps is read in several parts. */
static void open_feed(struct run *run, struct reader_state *reader) {
    struct store *store = run->rig.store;
    size_t run_bytes = store->run_bytes;
    if (one_in(run, 2)) store->run_bytes = 0;
    struct error *err = feed_open(run->rig.tablet, &reader->spec, &reader->feed);
    store->run_bytes = run_bytes;
    uint64_t from = reader->spec.from.timestamp;
    if (error_is(err, ERR_EXPIRED)) {
        assert_true(from + timestamp_from_us(run->shortest_history_us) < run->last.timestamp);
        assert_true(from < feed_oldest(run->rig.tablet));
        error_free(err);
        reader->is_active = false;
        seen.expired++;
        return;
    }
    assert_ok(err);
    seen.resumed_in_a_write += reader->spec.from.key.size && !reader->spec.from.in_snapshot;
    reader->schema = era_at(run, from)->schema;
    check_columns(reader);
    work_out_answers(run, reader);
}

static void check_image(const struct run *run, const struct reader_state *reader,
                        const struct batch *images, size_t row, const struct cell *cells) {
    const struct feed_outline *outline = feed_outline(reader->feed);
    assert_true(row < images->row_count);
    for (size_t i = 0; i < outline->column_count; i++) {
        size_t column = outline->columns[i];
        assert_int_equal(images->columns[i].count, images->row_count);
        if (!cell_equal(vector_cell(&images->columns[i], row), cells[column]))
            FAIL("event %zu is wrong in column %zu", reader->given, column);
        uint32_t id = reader->schema->columns[column].id;
        seen.dropped_cells += schema_find_id(run->model.definition.schema, id) < 0;
    }
}

static void check_events(const struct run *run, struct reader_state *reader,
                         const struct feed_batch *batch) {
    const struct vector *events = batch->events.columns;
    bool in_snapshot = reader->spec.from.in_snapshot;
    size_t befores = 0, afters = 0;
    assert_true(reader->given + batch->events.row_count <= reader->answers.count);
    for (size_t i = 0; i < batch->events.row_count; i++, reader->given++) {
        struct answer answer = reader->answers.items[reader->given];
        struct cell before[MODEL_MAX_COLUMNS], after[MODEL_MAX_COLUMNS];
        bool was = !in_snapshot && model_row(answer.key, answer.timestamp, reader->schema, before);
        bool is = model_row(answer.key, answer.timestamp + !in_snapshot, reader->schema, after);
        assert_int_equal(load_u64(events[EVENT_TIMESTAMP_COLUMN].values.data + 8 * i),
                         answer.timestamp);
        assert_int_equal(events[EVENT_OP_COLUMN].values.data[i], !was ? 'c' : is ? 'u' : 'd');
        assert_true(in_snapshot || answer.timestamp < reader->spec.until);
        assert_ptr_equal(era_at(run, answer.timestamp)->schema, reader->schema);
        if (was && !(is && reader->spec.omits_old_updates))
            check_image(run, reader, &batch->before, befores++, before);
        if (is) check_image(run, reader, &batch->after, afters++, after);
        ++*(in_snapshot ? &seen.snapshot_rows
            : !was      ? &seen.inserts
            : is        ? &seen.updates
                        : &seen.deletes);
    }
    assert_true(befores == batch->before.row_count && afters == batch->after.row_count);
}

/* It lies between what was given and what was not. */
static void check_position(const struct reader_state *reader, struct feed_position at) {
    struct feed_position from = reader->spec.from;
    const struct answer *answers = reader->answers.items;
    if (from.in_snapshot && !at.in_snapshot) {
        assert_true(at.timestamp == from.timestamp && at.key.size == 0);
        assert_int_equal(reader->given, reader->answers.count);
        return;
    }
    assert_true((COMPARE(at.timestamp, from.timestamp) ?: slice_compare(at.key, from.key)) >= 0);
    if (reader->given)
        assert_true(compare_to(&answers[reader->given - 1], at.timestamp, at.key) < 0);
    if (reader->given < reader->answers.count)
        assert_true(compare_to(&answers[reader->given], at.timestamp, at.key) >= 0);
}

/* Of a feed that is done. It crosses an alter exactly if it says so. */
static void check_ending(const struct run *run, const struct reader_state *reader,
                         uint64_t opened_after) {
    const struct feed_outline *outline = feed_outline(reader->feed);
    uint64_t reached = reader->spec.from.timestamp;
    const struct era *era = era_at(run, reached);
    if (outline->altered.schema) {
        assert_true(era[-1].schema == reader->schema && era[-1].until + 1 == reached);
        assert_true(are_equal(outline->altered.schema, era->schema));
        assert_true(outline->altered.version > outline->passed_version);
        seen.alters++;
    } else {
        assert_ptr_equal(era->schema, reader->schema);
    }
    assert_true(outline->is_cut_short || reached >= MIN(opened_after + 1, reader->spec.until));
    seen.caught_up += !outline->is_cut_short;
}

static void close_feed(struct reader_state *reader) {
    feed_close(reader->feed);
    reader->feed = NULL;
}

static void read_batch(struct run *run, struct reader_state *reader, uint64_t opened_after) {
    struct feed_batch batch CLEANUP(feed_batch_release);
    feed_batch_init(reader->feed, &batch);
    size_t target_bytes = (size_t[]){1, 300, 20000, MIB}[below(&run->model, 4)];
    for (size_t calls = 1 + below(&run->model, 3); calls > 0; calls--)
        assert_ok(feed_next(reader->feed, &batch, target_bytes));
    check_events(run, reader, &batch);
    struct feed_position at = feed_position(reader->feed);
    check_position(reader, at);
    at.key = arena_copy(&run->model.arena, at.key);
    reader->spec.from = at;
    if (feed_done(reader->feed)) {
        check_ending(run, reader, opened_after);
        reader->is_active = at.timestamp < reader->spec.until && !one_in(run, 8);
    }
    if (feed_done(reader->feed) || one_in(run, 4)) close_feed(reader);
}

static void read_some(struct run *run, struct reader_state *reader) {
    if (!reader->is_active) start_reader(run, reader);
    uint64_t opened_after = 0;
    for (size_t left = 1 + below(&run->model, 6); left > 0 && reader->is_active; left--) {
        if (!reader->feed) {
            open_feed(run, reader);
            opened_after = run->last.timestamp;
        }
        if (reader->feed && !one_in(run, 8)) read_batch(run, reader, opened_after);
    }
}

/* The run */

static void close_everything(struct run *run) {
    for (size_t i = 0; i < READERS; i++) close_feed(&run->readers[i]);
    while (run->task) maintain(run);
}

static void act(struct run *run) {
    size_t choice = below(&run->model, 100);
    if (choice < 10 && run->transacts) {
        transact(run);
    } else if (choice < 35) {
        write_rows(run);
    } else if (choice < 38) {
        alter(run);
    } else if (choice < 50) {
        maintain(run);
    } else if (choice < 52) {
        close_everything(run);
        flush(&run->rig);
        rig_restart(&run->rig, true);
    } else {
        read_some(run, &run->readers[below(&run->model, READERS)]);
    }
    run->shortest_history_us = MIN(run->shortest_history_us, run->model.definition.history_us);
}

static void run_seed(uint64_t seed) {
    struct run run = {.random = {seed}, .transacts = seed % 2 == 0};
    model_init(&run.model, &run.random);
    run.shortest_history_us = run.model.definition.history_us;
    struct store_options options = {
        .block_cache_bytes = one_in(&run, 2) ? 1 : 16 * MIB,
        .rowset_bytes = one_in(&run, 2) ? 4 * run.model.key_count : MIB,
    };
    rig_start(&run.rig, seed, options, &run.model.spec, &run.model.definition);
    run.model.definition.version++; /* No client meets version 0. */
    assert_ok(tablet_alter(run.rig.tablet, next_entry(&run), &run.model.definition));
    VEC_PUSH(&run.eras, (struct era){TIMESTAMP_NEVER, run.model.definition.schema});
    for (size_t i = 0; i < ACTIONS; i++) act(&run);
    close_everything(&run);
    rig_stop(&run.rig);
    for (size_t i = 0; i < READERS; i++) VEC_RELEASE(&run.readers[i].answers);
    VEC_RELEASE(&run.times);
    VEC_RELEASE(&run.eras);
    model_release(&run.model);
}

static uint64_t running_seed;

static void test_feeds_agree_with_the_model(void **state UNUSED) {
    const char *one = getenv("PUKU_SEED"), *many = getenv("PUKU_SEEDS");
    uint64_t first = one ? strtoull(one, NULL, 10) : 1;
    uint64_t count = many ? strtoull(many, NULL, 10) : one ? 1 : DEFAULT_SEEDS;
    for (running_seed = first; running_seed < first + count; running_seed++) run_seed(running_seed);
    if (count < DEFAULT_SEEDS) return;
    assert_true(seen.inserts && seen.updates && seen.deletes && seen.snapshot_rows);
    assert_true(seen.dropped_cells && seen.alters && seen.resumed_in_a_write);
    assert_true(seen.expired && seen.caught_up);
}

int main(void) {
    log_set_level(LOG_ERROR);
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_feeds_agree_with_the_model)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (failures) fprintf(stderr, "replay with PUKU_SEED=%" PRIu64 "\n", running_seed);
    return failures;
}
