/* Random writes, transactions, retries, alters, scans, lookups, tasks, copies, going cold and
 * warming, disk faults and crashes against the model. Scanners and tasks go a step at a time, also
 * from inside each other's file calls. PUKU_SEED=n runs one seed, and PUKU_SEEDS=n that many. */
#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "storage/cold/internal.h"
#include "tests/unit/tablet/cellar.h"
#include "tests/unit/tablet/model.h"
#include "tests/unit/tablet/rig.h"

enum { DEFAULT_SEEDS = 56, ACTIONS = 700, SCANS = 3 };

struct entry {
    struct position position;
    struct model_write write;            /* If it has a layout. */
    struct request_id id;                /* Without a client if there is none. */
    struct tablet_definition definition; /* If it has a schema, which the model owns. */
    const char *note;                    /* If it sets one. */
    struct slice order;                  /* If it is a move. */
    struct model_step step;              /* If it has a kind. */
};

struct scan {
    struct scanner *scanner;
    const struct schema *schema;
    struct scan_spec spec;
    struct batch batch;
};

struct run {
    struct random random;
    struct model model;
    struct rig rig;
    VEC(struct entry) log;
    struct scan scans[SCANS];
    struct maintenance *task;
    struct tablet_image *image;
    struct cellar cellar;
    struct slice order; /* To cool: proven, but not yet in the log. */
    size_t proven_at;   /* The log's length then. */
    bool moves, transacts;
    uint64_t settled; /* The last entry's time, or the prepared one's. */
    uint64_t horizon;
    size_t alter_odds;
    uint64_t durable_index; /* The highest that was reported. */
    bool applying, stepping, looking_up;
    bool may_fail, failed; /* Whether the disk may fail now, and did. */
};

/* Over all seeds. */
static struct {
    size_t rows_scanned, expired, repeats, task_failures, crashes, interleaved, copies, sheets;
    size_t alters_in_steps, mismatches, misnumbered, immutable_errors, errors_of_dropped_columns;
    size_t rows_looked_up, short_lookups, entries_in_lookups, lookups_in_reams;
    struct ordering_counts ordering;
    size_t narrow_writes, widened_rows;
    size_t coolings, stale_orders, overtaken_tasks, orders_in_commits, late_writes, warmings;
    size_t commits[2][2], conflicts, lost_histories, busy_writes, readers_in_commits;
    size_t attached_files, attached_reams, spills;
} seen;

static bool one_in(struct run *run, uint64_t n) {
    return random_one_in(&run->random, n);
}

static uint64_t now(const struct run *run) {
    return run->log.count ? VEC_LAST(&run->log).position.timestamp : 0;
}

static void expect_injected(struct run *run, struct error *err) {
    if (!run->failed && sim_is_up(run->rig.machine)) FAIL("unexpected error: %s", err->text);
    error_free(err);
}

/* Entries */

/* A repeated write's errors name the same columns, wherever they are in the table by now. */
static void expect_errors(const struct write_result *got, const struct model_write *wanted,
                          const struct schema *table) {
    assert_int_equal(got->error_count, wanted->result.error_count);
    for (size_t i = 0; i < got->error_count; i++) {
        struct row_error error = wanted->result.errors[i];
        int column = schema_find_id(table, wanted->table->columns[error.column].id);
        error.column = column < 0 ? ROW_COLUMN_GONE : (uint16_t)column;
        assert_memory_equal(&got->errors[i], &error, sizeof error);
        seen.immutable_errors += error.fault == ROW_IMMUTABLE;
        seen.errors_of_dropped_columns += column < 0;
    }
}

static void apply_write(struct run *run, struct tablet *tablet, const struct entry *entry) {
    const struct model_write *wanted = &entry->write;
    struct write_request request = {entry->id.client.size ? &entry->id : NULL, wanted->layout,
                                    .ops = wanted->ops, .transaction = wanted->transaction};
    struct buffer sheet CLEANUP(buffer_release) = {0};
    /* So an entry may come as a sheet and be replayed as records, or the reverse. */
    seen.sheets += !one_in(run, 4) && make_sheet(&request, &sheet);
    struct write_result got CLEANUP(write_result_release);
    for (struct error *err; (err = tablet_apply(tablet, entry->position, &request, &got));) {
        expect_injected(run, err);
        run->may_fail = false;
    }
    if (got.refusal && !wanted->refusal) FAIL("refused: %s", got.refusal->text);
    assert_int_equal(got.refusal ? got.refusal->code : 0, wanted->refusal);
    assert_int_equal(got.timestamp, wanted->result.timestamp);
    assert_memory_equal(got.succeeded, wanted->result.succeeded, sizeof got.succeeded);
    assert_memory_equal(got.ignored, wanted->result.ignored, sizeof got.ignored);
    expect_errors(&got, wanted, schema_of(tablet));
}

static void look_up(struct run *run);
static void step_task(struct run *run);

static void count_attached(struct tablet *tablet, uint64_t birth) {
    VEC_EACH (rowset, &tablet->view->rowsets) {
        const struct file_rowset *file = as_file_rowset(*rowset);
        if (file && file->info.first_birth == birth)
            ++*(file->info.is_attached ? &seen.attached_files : &seen.spills);
        seen.attached_reams += rowset_kind(*rowset) == ROWSET_REAM &&
                               versions_of(*rowset)->broods.items[0].birth == birth;
    }
}

/* Readers and tasks go on between the steps of a commit. */
static void apply_step(struct run *run, struct tablet *tablet, const struct entry *entry) {
    for (bool done = false; !done;) {
        struct error *err = model_step_apply(&entry->step, tablet, entry->position, &done);
        if (err) {
            expect_injected(run, err);
            run->may_fail = done = false;
        }
        if (done || !run->applying || run->stepping || run->looking_up) continue;
        while (!one_in(run, 3)) step_task(run);
        if (one_in(run, 4)) look_up(run);
        seen.readers_in_commits++;
    }
    if (entry->step.kind == STEP_COMMIT) count_attached(tablet, entry->step.timestamp);
}

static void apply_entry(struct run *run, struct tablet *tablet, const struct entry *entry) {
    if (entry->note)
        tablet_set_note(tablet, entry->position, slice_of_text(entry->note));
    else if (entry->step.kind)
        apply_step(run, tablet, entry);
    else if (entry->order.size)
        assert_ok(tablet_move(tablet, entry->position, entry->order));
    else if (entry->definition.schema)
        assert_ok(tablet_alter(tablet, entry->position, &entry->definition));
    else if (entry->write.layout)
        apply_write(run, tablet, entry);
    else
        tablet_advance(tablet, entry->position);
}

static void make_write(struct run *run, struct entry *entry) {
    run->model.narrow_cells_sent = 0;
    entry->write = model_write(&run->model, entry->position.timestamp);
    seen.narrow_writes += run->model.narrow_cells_sent && !entry->write.refusal;
    seen.mismatches += entry->write.refusal == ERR_MISMATCH;
    seen.misnumbered += entry->write.refusal == ERR_INVALID;
    seen.busy_writes += entry->write.refusal == ERR_BUSY;
    int64_t sequence = (int64_t)entry->position.index;
    if (!one_in(run, 4))
        entry->id = (struct request_id){slice_of_text(one_in(run, 2) ? "ann" : "bob"), sequence,
                                        sequence - 20};
}

/* A recent alter, or a recent write whose result was recorded; or NULL. */
static const struct entry *draw_repeat(struct run *run) {
    size_t count = run->log.count;
    const struct entry *recent =
        &run->log.items[count - 1 - random_below(&run->random, MIN(count, (size_t)10))];
    bool has_record = recent->id.client.size && !recent->write.refusal &&
                      recent->id.sequence + 15 > (int64_t)count;
    return (has_record || recent->definition.schema) && one_in(run, 6) ? recent : NULL;
}

static void move_horizon(struct run *run, uint64_t timestamp) {
    uint64_t history = timestamp_from_us(run->model.definition.history_us);
    uint64_t reach = MIN(timestamp - MIN(history, timestamp), model_held_from(&run->model));
    run->horizon = MAX(run->horizon, reach);
}

static void check_tombstones(struct run *run, uint64_t timestamp) {
    struct tablet *tablet = run->rig.tablet;
    struct view *view CLEANUP(view_unref_indirect) = tablet_tombstones(tablet);
    struct tombstones tombstones = {
        view, tablet->store->tombstone_schema,
        tombstones_since(&tablet->definition, tablet->counters, timestamp)};
    model_pass_time(&run->model, timestamp); /* The commit's own may have expired already. */
    struct vector room CLEANUP(vector_release) = {0};
    const struct column *column =
        &tablet->definition.schema->columns[tablet->definition.ordering.column];
    VEC_EACH (key, &run->model.keys) {
        struct cell got;
        struct cell_space spaces[2];
        assert_ok(tombstones_find(&tombstones, &(*key)->encoded, 1, &room, &got));
        assert_true(cell_equal(cell_convert(got, column->physical, &spaces[0]),
                               cell_convert((*key)->tombstone, column->physical, &spaces[1])));
    }
}

static void step_scan(struct run *run, struct scan *scan);

/* Later writes would hide most faults of a commit from the random scans. */
static void check_commit(struct run *run, uint64_t timestamp) {
    const struct schema *schema = run->model.definition.schema;
    size_t columns[MODEL_MAX_COLUMNS];
    for (size_t i = 0; i < schema->column_count; i++) columns[i] = i;
    struct scan scan = {.schema = schema,
                        .spec = {.columns = columns,
                                 schema->column_count,
                                 .snapshot = timestamp + 1,
                                 .limit = SCAN_NO_LIMIT}};
    run->may_fail = false;
    assert_ok(scanner_open(run->rig.tablet, &scan.spec, &scan.scanner));
    scanner_init_batch(scan.scanner, &scan.batch);
    while (scan.scanner) step_scan(run, &scan);
    if (run->model.definition.ordering.column) check_tombstones(run, timestamp);
}

static void note_applied(struct run *run, const struct entry *entry) {
    move_horizon(run, entry->position.timestamp);
    run->settled = run->model.prepared ?: entry->position.timestamp;
    assert_int_equal(tablet_prepared(run->rig.tablet), run->model.prepared);
    VEC_PUSH(&run->log, *entry);
}

static void make_step(struct run *run, struct entry *entry) {
    bool was_prepared = run->model.prepared;
    struct model_step step =
        model_step(&run->model, now(run), entry->position.timestamp, run->horizon);
    if (step.kind == STEP_COMMIT && was_prepared && !run->model.prepared)
        seen.commits[step.terms.mode][step.terms.overwrites]++;
    seen.conflicts += step.vote.answer == STAGE_CONFLICT;
    seen.lost_histories += step.vote.answer == STAGE_CONFLICT && step.terms.start < run->horizon;
    entry->step = step;
}

static struct entry make_entry(struct run *run, struct position position) {
    if (position.index == 1) return (struct entry){.definition = run->model.definition};
    const struct entry *repeat = draw_repeat(run);
    seen.repeats += repeat != NULL;
    if (repeat) return *repeat;

    struct entry entry = {.position = position};
    if (run->transacts && one_in(run, run->model.prepared ? 2 : 4)) {
        make_step(run, &entry);
    } else if (!run->model.prepared && one_in(run, run->alter_odds)) {
        move_horizon(run, position.timestamp); /* A longer history starts here. */
        model_alter(&run->model);
        if (one_in(run, 8)) model_truncate(&run->model, position.timestamp);
        entry.definition = run->model.definition;
        seen.alters_in_steps += run->stepping;
    } else if (one_in(run, 30)) {
        entry.note = arena_format(&run->model.arena, "note %" PRIu64, position.index);
    } else if (!one_in(run, 30)) {
        make_write(run, &entry);
    }
    return entry;
}

static void append_entry(struct run *run) {
    size_t count = run->log.count;
    uint64_t pause = one_in(run, 3) ? 0 : random_below(&run->random, SECOND);
    struct position position = {count + 1, 1 + count / 50, now(run) + 1 + pause};
    model_pass_time(&run->model, position.timestamp);
    struct entry entry = make_entry(run, position);
    entry.position = position;
    seen.late_writes += entry.write.layout && tablet_has_cold_files(run->rig.tablet);
    run->applying = true;
    apply_entry(run, run->rig.tablet, &entry);
    if (entry.step.kind == STEP_COMMIT && !run->stepping) check_commit(run, position.timestamp);
    run->applying = false;
    note_applied(run, &entry);
}

/* Moves */

static bool cellar_fails(void *arg) {
    struct run *run = arg;
    bool fails = run->may_fail && one_in(run, 30);
    run->failed |= fails;
    return fails;
}

static void append_move(struct run *run, struct slice order) {
    size_t count = run->log.count;
    struct entry entry = {{count + 1, 1 + count / 50, now(run) + 1}, .order = order};
    struct error *err = tablet_move(run->rig.tablet, entry.position, order);
    if (err) {
        assert_true(run->stepping);
        assert_fails(err, ERR_BUSY, "replacing its manifest");
        seen.orders_in_commits++;
        return;
    }
    note_applied(run, &entry);
}

static void append_order_to_cool(struct run *run) {
    size_t count = run->log.count;
    append_move(run, run->order);
    if (run->log.count == count) return;
    bool has_cooled = run->rig.tablet->swapped == now(run);
    assert_true(has_cooled || run->proven_at < count);
    if (has_cooled)
        run->horizon =
            MAX(run->horizon, order_decode(&(struct reader){.rest = run->order}).settled + 1);
    seen.coolings += has_cooled;
    seen.stale_orders += !has_cooled;
    seen.overtaken_tasks += has_cooled && run->task;
    run->order.size = 0;
}

static void move(struct run *run) {
    struct buffer order CLEANUP(buffer_release) = {0};
    if (run->order.size) {
        append_order_to_cool(run);
    } else if (one_in(run, 3)) {
        cold_order_encode(one_in(run, 4) ? MOVE_FENCE : MOVE_WARM, ++run->cellar.generation, 0,
                          &order);
        append_move(run, arena_copy(&run->model.arena, buffer_slice(&order)));
    } else if (run->model.transactions.count == 0) {
        struct error *err = cellar_export(&run->cellar, run->rig.tablet, 1 + below(&run->model, 3));
        if (!err) err = cellar_prove(&run->cellar, run->rig.tablet, &order);
        if (err) expect_injected(run, err);
        run->order = arena_copy(&run->model.arena, buffer_slice(&order));
        run->proven_at = run->log.count;
        if (run->order.size && one_in(run, 2)) append_order_to_cool(run);
    }
}

/* Scans */

static void close_scan(struct scan *scan) {
    scanner_close(scan->scanner);
    batch_release(&scan->batch);
    scan->scanner = NULL;
}

static void open_scan(struct run *run, struct tablet *tablet, struct scan *scan) {
    uint64_t snapshot = TIMESTAMP_NEVER;
    if (run->log.count && one_in(run, 2)) {
        size_t back = random_below(&run->random, MIN(run->log.count, (size_t)40));
        snapshot = run->log.items[run->log.count - 1 - back].position.timestamp + one_in(run, 2);
    }
    scan->spec = model_scan(&run->model, snapshot);
    struct error *err = scanner_open(tablet, &scan->spec, &scan->scanner);
    if (snapshot < run->horizon) {
        assert_fails(err, ERR_EXPIRED, "too old");
        seen.expired++;
        return;
    }
    assert_ok(err);
    scan->spec.snapshot = MIN(snapshot, run->settled + 1);
    scan->schema = run->model.definition.schema;
    batch_init(&scan->batch, scan->schema, scan->spec.columns, scan->spec.column_count);
}

static void step_scan(struct run *run, struct scan *scan) {
    size_t target =
        batch_size(&scan->batch) + random_below(&run->random, 40 * run->model.key_count);
    bool more;
    struct error *err = scanner_next(scan->scanner, &scan->batch, target, &more);
    if (err) {
        expect_injected(run, err);
    } else if (more) {
        return;
    } else {
        model_check(&run->model, scan->schema, &scan->spec, &scan->batch);
        seen.rows_scanned += scan->batch.row_count;
        seen.widened_rows += scan->schema->has_widened ? scan->batch.row_count : 0;
    }
    close_scan(scan);
}

/* Lookups */

static void look_up(struct run *run) {
    struct lookup_spec spec = model_lookup(&run->model);
    uint64_t snapshot = run->settled + 1;
    struct batch rows CLEANUP(batch_release);
    batch_init(&rows, spec.schema, spec.columns, spec.column_count);
    uint8_t *found AUTO_FREE = xcalloc(bitmap_size(spec.key_count), 1);
    size_t answered;
    run->looking_up = true;
    struct error *err = tablet_lookup(run->rig.tablet, &spec, &rows, found, &answered);
    run->looking_up = false;
    if (err) {
        expect_injected(run, err);
        return;
    }
    seen.rows_looked_up += rows.row_count;
    seen.lookups_in_reams += rows_in_ream(run->rig.tablet) > 0;
    seen.short_lookups += answered < spec.key_count;
    assert_in_range(answered, 1, spec.key_count);
    spec.key_count = answered;
    model_check_lookup(&run->model, &spec, snapshot, &rows, found);
}

/* Tasks */

static void end_task(struct run *run) {
    maintenance_free(run->task);
    run->task = NULL;
}

static void step_task(struct run *run) {
    if (!run->task) {
        enum maintenance_kind kind = one_in(run, 2) ? MAINTENANCE_FLUSH : MAINTENANCE_COMPACT;
        if (maintenance_needs(run->rig.tablet).warms && one_in(run, 2)) kind = MAINTENANCE_WARM;
        seen.warmings += kind == MAINTENANCE_WARM;
        run->task =
            maintenance_begin(run->rig.tablet, one_in(run, 15) ? MAINTENANCE_COMPACT_ALL : kind);
    }
    bool done;
    run->stepping = true;
    struct error *err = maintenance_step(run->task, &done);
    run->stepping = false;
    if (err) expect_injected(run, err);
    seen.task_failures += err != NULL;
    if (err || done || one_in(run, 300)) end_task(run);
    if (sim_is_up(run->rig.machine))
        run->durable_index = tablet_stats(run->rig.tablet).durable.index;
}

static struct error *on_file_call(void *arg, enum sim_file_call call UNUSED, const char *path) {
    struct run *run = arg;
    if (run->may_fail && one_in(run, 10)) {
        run->failed = true;
        return error_new(ERR_IO, "injected failure on %s", path);
    }
    if (run->applying && !run->stepping && run->task && one_in(run, 3)) {
        while (run->task && !one_in(run, 20)) step_task(run);
        seen.interleaved++;
    } else if (run->stepping && !run->applying && run->order.size && one_in(run, 10)) {
        append_order_to_cool(run);
    } else if (run->stepping && !run->applying && one_in(run, 100)) {
        append_entry(run);
    } else if (run->looking_up && !run->applying && !run->stepping && one_in(run, 200)) {
        append_entry(run);
        seen.entries_in_lookups++;
    }
    return NULL;
}

/* Recovery */

/* Replays the log into a tablet that was just opened, and checks all of it. */
static void catch_up(struct run *run, struct tablet *tablet) {
    for (size_t i = tablet_stats(tablet).durable.index; i < run->log.count; i++)
        apply_entry(run, tablet, &run->log.items[i]);

    const char *wanted = "first";
    VEC_EACH (entry, &run->log) wanted = entry->note ? entry->note : wanted;
    struct buffer note CLEANUP(buffer_release) = {0};
    tablet_note(tablet, &note);
    assert_slice_equal(buffer_slice(&note), slice_of_text(wanted));

    size_t live = 0;
    VEC_EACH (key, &run->model.keys)
        live += (*key)->versions.count && VEC_LAST(&(*key)->versions).row;
    assert_int_equal(tablet_stats(tablet).version, run->model.definition.version);
    assert_int_equal(tablet_stats(tablet).live_rows, live);
    assert_int_equal(tablet->stages.count, run->model.transactions.count);
    for (size_t i = 0; i < 4; i++) {
        struct scan scan = {0};
        open_scan(run, tablet, &scan);
        while (scan.scanner) step_scan(run, &scan);
    }
}

static void drop_everything(struct run *run) {
    for (size_t i = 0; i < SCANS; i++) close_scan(&run->scans[i]);
    end_task(run);
    tablet_image_release(run->image);
    run->image = NULL;
}

static void crash(struct run *run) {
    sim_set_disk_faults(run->rig.machine, NULL, NULL);
    sim_crash_at_file_call(run->rig.machine, one_in(run, 2) ? SIM_KILL : SIM_POWER_CUT,
                           1 + random_below(&run->random, 12));
    for (size_t i = 0; i < 50 && sim_is_up(run->rig.machine); i++) step_task(run);
    sim_crash_at_file_call(run->rig.machine, SIM_KILL, 0);
    drop_everything(run);
    rig_restart(&run->rig, one_in(run, 2));
    assert_true(tablet_stats(run->rig.tablet).durable.index >= run->durable_index);
    run->durable_index = tablet_stats(run->rig.tablet).durable.index;
    catch_up(run, run->rig.tablet);
    sim_set_disk_faults(run->rig.machine, on_file_call, run);
    seen.crashes++;
}

static void copy_step(struct run *run) {
    if (!run->image) {
        run->image = tablet_image_pin(run->rig.tablet);
        return;
    }
    struct tablet *copy = rig_copy(&run->rig, run->image, "/data/copy");
    assert_int_equal(tablet_stats(copy).durable.index, run->image->position.index);
    catch_up(run, copy);
    assert_ok(tablet_destroy(copy));
    tablet_unref(copy);
    tablet_image_release(run->image);
    run->image = NULL;
    seen.copies++;
}

static struct tablet_definition at_version_zero(const struct model *model) {
    struct tablet_definition definition = model->definition;
    definition.version = 0;
    return definition;
}

/* It is created with the latest schema, and the log takes it back to the first. */
static void replay_on_a_late_replica(struct run *run) {
    struct tablet_definition latest = at_version_zero(&run->model);
    struct tablet *late;
    VEC_EACH (file, &run->cellar.files) (*file)->is_removed = false;
    assert_ok(tablet_create(run->rig.store, "/data/late", &run->model.spec, &latest,
                            slice_of_text("first"), &late));
    catch_up(run, late);
    tablet_unref(late);
}

static void act(struct run *run) {
    uint64_t choice = random_below(&run->random, 200);
    run->failed = false;
    cellar_clean(&run->cellar, run->rig.tablet);
    run->may_fail = choice >= 3 && one_in(run, 25);
    if (choice == 0) {
        crash(run);
    } else if (choice < 3) {
        copy_step(run);
    } else if (choice < 40) {
        append_entry(run);
        while (run->transacts && run->model.key_count < 1000 && !one_in(run, 3)) append_entry(run);
    } else if (choice < 46) {
        look_up(run);
    } else if (choice < 50 && run->moves) {
        move(run);
    } else if (choice < 110) {
        struct scan *scan = &run->scans[random_below(&run->random, 20) / 9];
        if (scan->scanner)
            step_scan(run, scan);
        else
            open_scan(run, run->rig.tablet, scan);
    } else {
        for (size_t i = 1 + random_below(&run->random, 5); i > 0; i--) step_task(run);
    }
}

/* Once all is quiet, the folder holds the manifest and its files alone. */
static void expect_no_strays(struct run *run) {
    tablet_advance(run->rig.tablet, (struct position){run->log.count + 1, 99, now(run) + 1});
    assert_ok(run_task(run->rig.tablet, MAINTENANCE_FLUSH));
    settle(run->rig.tablet);
    struct names names;
    assert_ok(env_list_dir(run->rig.env, RIG_FOLDER, &run->model.arena, &names));
    struct tablet_image *image = tablet_image_pin(run->rig.tablet);
    assert_int_equal(names.count, image->file_count + 1);
    tablet_image_release(image);
}

static void run_seed(uint64_t seed) {
    struct run run = {.random = {seed}};
    model_init(&run.model, &run.random);
    if (seed % 7 >= 5 || seed % 4 == 0) model_reorder(&run.model, run.model.definition.schema);
    run.alter_odds = (size_t[]){3, 10, 10, 1000}[random_below(&run.random, 4)];
    run.moves = seed % 3 == 0;
    run.transacts = seed % 2 == 0;
    cellar_init(&run.cellar);
    run.cellar.fails = cellar_fails;
    run.cellar.arg = &run;
    struct store_options options = {
        .cold = &run.cellar.opener,
        .block_cache_bytes = one_in(&run, 2) ? 1 : 16 * MIB,
        .open_files = 3,
        .rowset_bytes = one_in(&run, 3) ? 20 * run.model.key_count : MIB,
    };
    /* Small files also make a commit attach small rowsets, and spill. */
    if (run.transacts && !one_in(&run, 4)) options.rowset_bytes = 2000 + 8 * run.model.key_count;
    struct tablet_definition first = at_version_zero(&run.model);
    rig_start(&run.rig, seed, options, &run.model.spec, &first);
    append_entry(&run);
    sim_set_disk_faults(run.rig.machine, on_file_call, &run);
    for (size_t i = 0; i < (run.model.key_count > 1000 ? ACTIONS / 3 : ACTIONS); i++) act(&run);

    sim_set_disk_faults(run.rig.machine, NULL, NULL);
    run.may_fail = false;
    drop_everything(&run);
    if (run.model.key_count < 1000) replay_on_a_late_replica(&run);
    expect_no_strays(&run);
    rig_stop(&run.rig);
    cellar_release(&run.cellar);
    VEC_RELEASE(&run.log);
    seen.ordering.behind_rows += run.model.seen.behind_rows;
    seen.ordering.behind_tombstones += run.model.seen.behind_tombstones;
    seen.ordering.expired += run.model.seen.expired;
    seen.ordering.flagged += run.model.seen.flagged;
    model_release(&run.model);
}

static uint64_t running_seed;

static void test_agrees_with_the_model(void **state UNUSED) {
    const char *one = getenv("PUKU_SEED"), *many = getenv("PUKU_SEEDS");
    uint64_t first = one ? strtoull(one, NULL, 10) : 1;
    uint64_t count = many ? strtoull(many, NULL, 10) : one ? 1 : DEFAULT_SEEDS;
    for (running_seed = first; running_seed < first + count; running_seed++) run_seed(running_seed);
    if (count < DEFAULT_SEEDS) return;
    assert_true(seen.rows_scanned && seen.expired && seen.repeats && seen.task_failures);
    assert_true(seen.crashes && seen.interleaved && seen.copies && seen.sheets);
    assert_true(seen.lookups_in_reams && seen.narrow_writes && seen.widened_rows);
    assert_true(seen.ordering.behind_rows && seen.ordering.behind_tombstones);
    assert_true(seen.ordering.expired && seen.ordering.flagged);
    assert_true(seen.rows_looked_up && seen.short_lookups && seen.entries_in_lookups);
    assert_true(seen.alters_in_steps && seen.mismatches && seen.misnumbered);
    assert_true(seen.coolings && seen.stale_orders && seen.overtaken_tasks);
    assert_true(seen.orders_in_commits && seen.late_writes && seen.warmings);
    for (size_t i = 0; i < 4; i++) assert_true(seen.commits[i / 2][i % 2]);
    assert_true(seen.conflicts && seen.lost_histories && seen.busy_writes);
    assert_true(seen.attached_files && seen.attached_reams && seen.spills);
    assert_true(seen.readers_in_commits);
    assert_true(seen.immutable_errors && seen.errors_of_dropped_columns);
}

int main(void) {
    log_set_level(LOG_ERROR);
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_agrees_with_the_model)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (failures) fprintf(stderr, "replay with PUKU_SEED=%" PRIu64 "\n", running_seed);
    return failures;
}
