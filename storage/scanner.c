#include "storage/scanner.h"

#include "base/timestamp.h"
#include "storage/state.h"

enum {
    /* One call's work, in columns of spans: some milliseconds even if each is a read from disk. */
    WORK_PER_CALL = 2048,
    FIRST_ROWS = 64, /* Until some have been measured, rows could be of any size. */
    /* Rows may dwarf those measured, so one read takes no more than surely fit in this. */
    MAX_READ_BYTES = 8 * MIB,
};

struct scanner {
    struct tablet *tablet;
    struct schema *schema;
    struct hold hold;
    struct arena arena;
    struct walk_spec spec;
    uint64_t rows_left;
    size_t row_bytes; /* As last measured; 0 if unknown. */

    /* A reference to each that is yet to be walked, from next_rowset on. The walk, if there is one,
     * is in that one. So a scanner that waits for its client keeps nothing that it is done with. */
    struct rowset **rowsets;
    size_t next_rowset, rowset_count;
    struct walk *walk;
    struct dead_rows dead; /* These two are of its rowset. */
    size_t max_read_rows;
    struct picks pending; /* Rows of the walk's span that match, and are yet to be read. */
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
        filter_init(&filters[filter_count++], copy, schema->columns[copy->column].physical);
    }
    size_t *columns = ARENA_NEW(arena, size_t, spec->column_count);
    copy_bytes(columns, spec->columns, spec->column_count * sizeof *columns);
    scanner->spec = (struct walk_spec){
        .keys = key_range_intersect(keys, asked),
        .snapshot = scanner->hold.timestamp,
        .schema = schema,
        .columns = columns,
        .column_count = spec->column_count,
        .filters = filters,
        .filter_count = filter_count,
    };
    scanner->dead.below = scanner->spec.snapshot;
    scanner->rows_left = key_range_is_empty(scanner->spec.keys) ? 0 : spec->limit;
}

static void choose_rowsets(struct scanner *scanner, const struct view *view) {
    const struct walk_spec *spec = &scanner->spec;
    scanner->rowsets = ARENA_NEW(&scanner->arena, struct rowset *, view->rowsets.count);
    VEC_EACH (rowset, &view->rowsets)
        if (!key_range_is_empty(key_range_intersect((*rowset)->keys, spec->keys)) &&
            !rowset_is_dead(*rowset, spec->snapshot))
            scanner->rowsets[scanner->rowset_count++] = rowset_ref(*rowset);
}

static struct error *pin(struct scanner *scanner, struct tablet *tablet, uint64_t snapshot,
                         struct view **view) {
    LOCK_SCOPE(&tablet->lock);
    uint64_t horizon = tablet_horizon(tablet);
    if (snapshot < horizon)
        return error_new(ERR_EXPIRED,
                         "the snapshot at %s is too old: the table's history starts at %s",
                         timestamp_format(snapshot).text, timestamp_format(horizon).text);
    scanner->tablet = tablet_ref(tablet);
    scanner->schema = schema_ref(tablet->definition.schema);
    *view = view_ref(tablet->view);
    scanner->hold.timestamp = MIN(snapshot, tablet->applied.timestamp + 1);
    list_push(&tablet->holds, &scanner->hold.link);
    return NULL;
}

struct error *scanner_open(struct tablet *tablet, const struct scan_spec *spec,
                           struct scanner **out) {
    struct scanner *scanner = xcalloc(1, sizeof *scanner);
    struct view *view = NULL;
    struct error *err = pin(scanner, tablet, spec->snapshot, &view);
    if (err) {
        free(scanner);
        return err;
    }
    CHECK(view);
    plan(scanner, spec);
    if (scanner->rows_left > 0) choose_rowsets(scanner, view);
    view_unref(view);
    budget_charge(tablet->store->memory, sizeof *scanner + scanner->arena.footprint);
    *out = scanner;
    return NULL;
}

static bool has_more(const struct scanner *scanner) {
    return scanner->rows_left > 0 && scanner->next_rowset < scanner->rowset_count;
}

static void leave_rowset(struct scanner *scanner) {
    walk_close(scanner->walk);
    scanner->walk = NULL;
    dead_rows_release(&scanner->dead);
    rowset_unref(scanner->rowsets[scanner->next_rowset++]);
}

static void leave_all_rowsets(struct scanner *scanner) {
    while (scanner->next_rowset < scanner->rowset_count) leave_rowset(scanner);
}

static struct error *open_next_rowset(struct scanner *scanner) {
    struct rowset *rowset = scanner->rowsets[scanner->next_rowset];
    const struct walk_spec *spec = &scanner->spec;
    TRY(rowset->ops->walk(rowset, spec, &scanner->walk));
    if (!scanner->walk) {
        leave_rowset(scanner);
        return NULL;
    }
    size_t widest = rowset_widest_row(rowset, spec->schema, spec->columns, spec->column_count);
    scanner->max_read_rows = MAX(MAX_READ_BYTES / (widest + 1), (size_t)1);
    return NULL;
}

static void count_rows(struct scanner *scanner, struct batch *batch, size_t count) {
    batch->row_count += count;
    scanner->rows_left -= count;
}

static struct error *filter_next_span(struct scanner *scanner, struct batch *batch) {
    struct walk *walk = scanner->walk;
    struct selection *selection = &walk->span.selection;
    TRY(walk->ops->next(walk));
    if (walk->span.count == 0) {
        leave_rowset(scanner);
        return NULL;
    }
    walk_hide_dead(walk, &scanner->dead, selection);
    TRY(walk->ops->filter(walk));
    if (scanner->spec.column_count > 0) {
        selection_to_picks(selection, &scanner->pending);
    } else {
        size_t count = selection_count(selection);
        count_rows(scanner, batch, MIN(count, scanner->rows_left));
    }
    return NULL;
}

/* Reads as many of the pending rows as should fit, and at least one. */
static struct error *read_pending(struct scanner *scanner, struct batch *batch, size_t size,
                                  size_t target_bytes) {
    struct picks *pending = &scanner->pending;
    size_t room = target_bytes > size ? target_bytes - size : 0, all = pending->count;
    size_t count = scanner->row_bytes ? room / scanner->row_bytes + 1 : FIRST_ROWS;
    count = MIN(count, scanner->max_read_rows);
    pending->count = count = MIN(MIN(count, all), scanner->rows_left);
    CHECK(count > 0);
    TRY(scanner->walk->ops->read(scanner->walk, pending, batch->columns));
    count_rows(scanner, batch, count);
    scanner->row_bytes = (batch_size(batch) - size) / count + 1;
    pending->count = all - count;
    memmove(pending->rows, pending->rows + count, pending->count * sizeof pending->rows[0]);
    return NULL;
}

static struct error *fill(struct scanner *scanner, struct batch *batch, size_t target_bytes) {
    size_t size = batch_size(batch), rows_before = batch->row_count;
    for (size_t work = 0; work < WORK_PER_CALL && has_more(scanner); work++) {
        if (!scanner->walk) {
            TRY(open_next_rowset(scanner));
        } else if (scanner->pending.count == 0) {
            TRY(filter_next_span(scanner, batch));
            work += scanner->spec.filter_count;
        } else {
            if (size >= target_bytes && batch->row_count > rows_before) break;
            TRY(read_pending(scanner, batch, size, target_bytes));
            size = batch_size(batch);
            work += scanner->spec.column_count;
        }
    }
    return NULL;
}

struct error *scanner_next(struct scanner *scanner, struct batch *batch, size_t target_bytes,
                           bool *more) {
    CHECK(batch->column_count == scanner->spec.column_count);
    struct error *err = scanner->tablet->destroyed ? NULL : fill(scanner, batch, target_bytes);
    if (scanner->walk && scanner->walk->ops->pause) scanner->walk->ops->pause(scanner->walk);
    *more = has_more(scanner);
    if (!*more) leave_all_rowsets(scanner);
    if (!scanner->tablet->destroyed) return err;
    error_free(err); /* Whatever was read may be of another tablet that took over the folder. */
    return tablet_check_alive(scanner->tablet);
}

void scanner_close(struct scanner *scanner) {
    if (!scanner) return;
    struct tablet *tablet = scanner->tablet;
    leave_all_rowsets(scanner);
    mutex_lock(&tablet->lock);
    list_remove(&tablet->holds, &scanner->hold.link);
    mutex_unlock(&tablet->lock);
    budget_refund(tablet->store->memory, sizeof *scanner + scanner->arena.footprint);
    tablet_unref(tablet);
    schema_unref(scanner->schema);
    arena_release(&scanner->arena);
    free(scanner);
}
