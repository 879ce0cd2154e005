/* Plans a scan, and pins the rowsets and the history that it reads. scan/ does the reading. */
#include "storage/scanner.h"

#include "base/log.h"
#include "base/timestamp.h"
#include "model/widening.h"
#include "storage/rowset/file_rowset.h"
#include "storage/scan/reading.h"
#include "storage/state.h"

struct scanner {
    struct tablet *tablet;
    struct schema *schema;
    struct hold hold;
    struct arena arena;
    struct walk_spec spec;
    struct column *given_as;
    bool marks_deleted;
    struct reading *reading; /* NULL once there are no more rows. */
    struct sink sink;
    size_t charged;
};

static bool is_equality(const struct predicate *predicate) {
    return predicate->kind == PREDICATE_IN && predicate->value_count == 1;
}

/* If each key column must equal something, gives the range of that one key, and marks the
 * predicates that it stands for. */
static bool single_key(const struct schema *schema, const struct scan_spec *spec,
                       struct arena *arena, bool *implied, struct key_range *out) {
    if (spec->predicate_count < schema->key_count) return false;
    struct buffer key CLEANUP(buffer_release) = {0};
    size_t *used = ARENA_NEW(arena, size_t, schema->key_count);
    for (size_t column = 0; column < schema->key_count; column++) {
        const struct predicate *each = spec->predicates, *end = each + spec->predicate_count;
        while (each < end && !(each->column == column && is_equality(each))) each++;
        if (each == end) return false;
        used[column] = (size_t)(each - spec->predicates);
        key_append(&key, schema->columns[column].physical, each->values[0],
                   column == schema->key_count - 1);
    }
    for (size_t column = 0; column < schema->key_count; column++) implied[used[column]] = true;
    put_u8(&key, 0);
    out->upper = arena_copy(arena, buffer_slice(&key));
    out->lower = slice_of(out->upper.data, key.size - 1);
    return true;
}

static struct column *copy_types(const struct column *columns, size_t count, struct arena *arena) {
    struct column *copies = ARENA_NEW(arena, struct column, count);
    for (size_t i = 0; i < count; i++) {
        copies[i] = columns[i];
        copies[i].name = arena_text(arena, slice_of_text(columns[i].name));
    }
    return copies;
}

static void plan(struct scanner *scanner, const struct scan_spec *spec) {
    const struct schema *schema = scanner->schema;
    struct arena *arena = &scanner->arena;
    bool *implied = ARENA_NEW(arena, bool, spec->predicate_count);
    struct key_range keys,
        asked = {arena_copy(arena, spec->keys.lower), arena_copy(arena, spec->keys.upper)};
    if (!single_key(schema, spec, arena, implied, &keys))
        keys = predicates_key_range(schema, spec->predicates, spec->predicate_count, arena);

    struct filter *filters = ARENA_NEW(arena, struct filter, spec->predicate_count);
    size_t filter_count = 0;
    for (size_t i = 0; i < spec->predicate_count; i++) {
        if (implied[i]) continue;
        struct predicate *copy = ARENA_NEW(arena, struct predicate, 1);
        *copy = predicate_copy(&spec->predicates[i], arena);
        if (filter_count && filter_absorb(&filters[filter_count - 1], copy)) continue;
        filter_init(&filters[filter_count++], copy, schema->columns[copy->column].physical);
        scanner->sink.filter_work += MAX(copy->bloom_count, (size_t)1);
    }
    size_t *columns = ARENA_NEW(arena, size_t, spec->column_count);
    copy_bytes(columns, spec->columns, spec->column_count * sizeof *columns);
    scanner->spec.keys = key_range_intersect(keys, asked);
    scanner->spec.ordered = spec->kind != SCAN_UNORDERED;
    scanner->spec.schema = schema;
    scanner->spec.columns = columns;
    scanner->spec.column_count = spec->column_count;
    scanner->spec.filters = filters;
    scanner->spec.filter_count = filter_count;
    if (spec->given_as) scanner->given_as = copy_types(spec->given_as, spec->column_count, arena);
    scanner->marks_deleted = spec->marks_deleted;
    scanner->sink.rows_left = spec->limit;
}

static void start_reading(struct scanner *scanner, const struct view *view) {
    const struct walk_spec *spec = &scanner->spec;
    if (scanner->sink.rows_left == 0 || key_range_is_empty(spec->keys) ||
        spec->since >= spec->snapshot)
        return;
    struct rowset **rowsets AUTO_FREE = xcalloc(view->rowsets.count, sizeof(struct rowset *));
    size_t count = 0;
    VEC_EACH (rowset, &view->rowsets) {
        if (key_range_is_empty(key_range_intersect((*rowset)->keys, spec->keys)) ||
            rowset_is_dead(*rowset, scanner->hold.timestamp))
            continue;
        rowsets[count++] = *rowset;
    }
    if (count == 0) return;
    scanner->reading =
        (spec->ordered ? ordered_reading_new : unordered_reading_new)(rowsets, count, spec);
}

static void stop_reading(struct scanner *scanner) {
    if (scanner->reading) scanner->reading->ops->free(scanner->reading);
    scanner->reading = NULL;
}

/* Until the next call the scanner holds as little as it can, and is charged for that. */
static void pause_reading(struct scanner *scanner) {
    size_t bytes = sizeof *scanner + scanner->arena.footprint + scanner->sink.last_key.capacity;
    if (scanner->reading) bytes += scanner->reading->ops->pause(scanner->reading);
    budget_charge(scanner->tablet->store->memory, bytes);
    budget_refund(scanner->tablet->store->memory, scanner->charged);
    scanner->charged = bytes;
}

static struct error *check_times(const struct scan_spec *spec, uint64_t horizon) {
    bool is_diff = spec->kind == SCAN_DIFF;
    if (is_diff && spec->since > spec->snapshot)
        return error_new(ERR_INVALID, "a diff scan's start timestamp (%s) is after its end (%s)",
                         timestamp_format(spec->since).text, timestamp_format(spec->snapshot).text);
    uint64_t oldest = is_diff ? spec->since : spec->snapshot;
    if (oldest >= horizon) return NULL;
    return error_new(ERR_EXPIRED, "%s at %s is too old: the table's history starts at %s",
                     is_diff ? "the start of the diff scan" : "the snapshot",
                     timestamp_format(oldest).text, timestamp_format(horizon).text);
}

static struct error *check_columns(const struct scan_spec *spec, const struct schema *current) {
    if (!spec->schema || spec->schema == current || spec->is_of_snapshot) return NULL;
    const struct column *columns = spec->schema->columns;
    for (size_t i = 0; i < spec->column_count; i++)
        TRY(check_column_remains(current, &columns[spec->columns[i]]));
    for (size_t i = 0; i < spec->predicate_count; i++)
        TRY(check_column_remains(current, &columns[spec->predicates[i].column]));
    return NULL;
}

static struct error *pin(struct scanner *scanner, struct tablet *tablet,
                         const struct scan_spec *spec, struct view **view) {
    LOCK_SCOPE(&tablet->lock);
    if (tablet->refuses_scanners)
        return error_new(ERR_CANCELLED, "the tablet in %s is being deleted", tablet->folder);
    TRY(check_times(spec, tablet_horizon(tablet)));
    TRY(check_columns(spec, tablet->definition.schema));
    scanner->tablet = tablet_ref(tablet);
    scanner->schema = schema_ref(spec->schema ?: tablet->definition.schema);
    *view = view_ref(tablet->view);
    uint64_t snapshot = MIN(spec->snapshot, tablet_settled(tablet) + 1);
    scanner->spec.snapshot = scanner->hold.timestamp = snapshot;
    if (spec->kind == SCAN_DIFF) {
        scanner->spec.since = MAX(spec->since, 1); /* No entry is at 0. */
        scanner->hold.timestamp = MIN(scanner->spec.since, snapshot);
    }
    list_push(&tablet->holds, &scanner->hold.link);
    return NULL;
}

struct error *scanner_open(struct tablet *tablet, const struct scan_spec *spec,
                           struct scanner **out) {
    struct scanner *scanner = xcalloc(1, sizeof *scanner);
    struct view *view = NULL;
    struct error *err = pin(scanner, tablet, spec, &view);
    if (err) {
        free(scanner);
        return err;
    }
    CHECK(view);
    plan(scanner, spec);
    start_reading(scanner, view);
    view_unref(view);
    pause_reading(scanner);
    *out = scanner;
    return NULL;
}

const struct tablet *scanner_tablet(const struct scanner *scanner) {
    return scanner->tablet;
}

static void init_batch_as_read(const struct scanner *scanner, struct batch *batch) {
    size_t count = scanner->spec.column_count;
    batch_init(batch, scanner->schema, scanner->spec.columns, count);
    if (!scanner->marks_deleted) return;
    batch->columns = xrealloc(batch->columns, ++batch->column_count * sizeof *batch->columns);
    vector_init(&batch->columns[count], PHYS_I8, false);
}

void scanner_init_batch(const struct scanner *scanner, struct batch *batch) {
    init_batch_as_read(scanner, batch);
    for (size_t i = 0; scanner->given_as && i < scanner->spec.column_count; i++) {
        batch->columns[i].physical = scanner->given_as[i].physical;
        batch->columns[i].nullable = scanner->given_as[i].nullable;
    }
}

static struct error *fill(struct scanner *scanner, struct batch *batch, size_t target_bytes) {
    struct sink *sink = &scanner->sink;
    struct reading *reading = scanner->reading;
    sink->batch = batch;
    sink->deleted = scanner->marks_deleted ? &batch->columns[batch->column_count - 1] : NULL;
    sink->target_bytes = target_bytes;
    sink->size = batch_size(batch);
    sink->rows_before = batch->row_count;
    sink->work = 0;
    TRY(reading->ops->fill(reading, sink));
    if (sink->rows_left == 0 || reading->ops->done(reading)) stop_reading(scanner);
    return NULL;
}

static struct error *fill_narrowed(struct scanner *scanner, struct batch *batch,
                                   size_t target_bytes) {
    struct batch wide CLEANUP(batch_release);
    init_batch_as_read(scanner, &wide);
    TRY(fill(scanner, &wide, target_bytes - MIN(target_bytes, batch_size(batch))));
    size_t count = scanner->spec.column_count;
    for (size_t i = 0; i < count; i++)
        TRY(vector_append_narrowed(&batch->columns[i], &wide.columns[i], &scanner->given_as[i]));
    if (scanner->marks_deleted)
        vector_append_converted(&batch->columns[count], &wide.columns[count]);
    batch->row_count += wide.row_count;
    return NULL;
}

struct error *scanner_next(struct scanner *scanner, struct batch *batch, size_t target_bytes,
                           bool *more) {
    CHECK(batch->column_count == scanner->spec.column_count + scanner->marks_deleted);
    TRY(tablet_check_files(scanner->tablet));
    struct error *err = NULL;
    if (scanner->reading)
        err = (scanner->given_as ? fill_narrowed : fill)(scanner, batch, target_bytes);
    pause_reading(scanner);
    disk_cache_repay(scanner->tablet->store->cache);
    *more = scanner->reading != NULL;
    struct error *deleted = tablet_check_files(scanner->tablet);
    if (!deleted) return err;
    error_free(err);
    return deleted;
}

bool scanner_last_key(const struct scanner *scanner, struct slice *key) {
    *key = buffer_slice(&scanner->sink.last_key);
    return scanner->sink.has_last_key;
}

void scanner_close(struct scanner *scanner) {
    if (!scanner) return;
    struct tablet *tablet = scanner->tablet;
    stop_reading(scanner);
    mutex_lock(&tablet->lock);
    list_remove(&tablet->holds, &scanner->hold.link);
    mutex_unlock(&tablet->lock);
    budget_refund(tablet->store->memory, scanner->charged);
    tablet_unref(tablet);
    schema_unref(scanner->schema);
    buffer_release(&scanner->sink.last_key);
    arena_release(&scanner->arena);
    free(scanner);
}

/* Every file that a scanner can reach is in the view, or is a leftover that has readers. Gives NULL
 * if there is no scanner, or if this was asked before. */
static struct view *stop_admitting(struct tablet *tablet) {
    LOCK_SCOPE(&tablet->lock);
    bool is_first = !tablet->refuses_scanners;
    tablet->refuses_scanners = true;
    if (!is_first || tablet->holds.count == 0) return NULL;
    struct view *reachable = view_new();
    VEC_EACH (rowset, &tablet->view->rowsets) view_add(reachable, *rowset);
    VEC_EACH (leftover, &tablet->leftovers)
        if (leftover->rowset && leftover->rowset->refs > 1) view_add(reachable, leftover->rowset);
    return reachable;
}

struct error *tablet_check_files(const struct tablet *tablet) {
    return tablet->files_kept ? NULL : tablet_check_alive(tablet);
}

void scanners_outlive(struct tablet *tablet) {
    struct view *reachable = stop_admitting(tablet);
    if (!reachable) return;
    struct error *err = NULL;
    VEC_EACH (rowset, &reachable->rowsets)
        if (!err && as_file_rowset(*rowset))
            err = disk_rowset_keep_open(as_file_rowset(*rowset)->disk);
    tablet->files_kept = !err;
    log_failure(LOG_WARN, err, "the open scans of the tablet in %s end with it", tablet->folder);
    view_unref(reachable);
}
