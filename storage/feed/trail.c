#include "storage/feed/trail.h"

#include "storage/codec/fill.h"
#include "storage/feed/scatter.h"
#include "storage/rowset/file_rowset.h"

enum {
    MOST_MARKS = 256, /* At a time, or as many as surely have keys of at most this size together. */
    MOST_KEY_BYTES = 64 * KIB,
    WALK_BYTES = 40 * KIB,
};

static bool needs_sorting(const struct trail *trail) {
    enum rowset_kind kind = rowset_kind(trail->rowset);
    return trail->kind == DEATHS && (kind == ROWSET_MEMROWSET || kind == ROWSET_PATCHSET);
}

struct trail *trail_new(struct rowset *rowset, size_t input, enum mark_kind kind,
                        struct trail_spec *spec) {
    const struct file_rowset *file = as_file_rowset(rowset);
    uint64_t floor = MAX(spec->period.from, file ? file->info.first_birth : 0);
    struct trail *trail =
        NEW(struct trail, rowset, input, kind, {floor, .row = NO_ROW}, .spec = spec);
    vector_init(&trail->keys, PHYS_BYTES, false);
    return trail;
}

/* Starting within a timestamp. Any row will do below which all keys are too low, since keys are
 * compared again. The exact one only spares a reader that starts often. */

static struct error *search_keys(struct trail *trail, uint32_t *row) {
    for (uint32_t end = trail->rowset->rows; *row < end;) {
        uint32_t middle = *row + (end - *row) / 2;
        vector_clear(&trail->keys);
        TRY(rowset_gather_keys(trail->rowset, trail->spec->schema, &middle, 1, &trail->keys));
        if (slice_compare(cell_value(vector_cell(&trail->keys, 0)), trail->spec->first_key) < 0)
            *row = middle + 1;
        else
            end = middle;
    }
    return NULL;
}

static struct error *find_first_row(struct trail *trail, uint32_t *row) {
    struct rowset *rowset = trail->rowset;
    struct slice key = trail->spec->first_key;
    *row = 0;
    if (slice_compare(key, rowset->keys.lower) <= 0) return NULL;
    if (rowset_kind(rowset) == ROWSET_REAM || rowset_kind(rowset) == ROWSET_COLD)
        return search_keys(trail, row);
    struct file_rowset *file = as_file_rowset(rowset);
    return file ? disk_rowset_lower_bound(file->disk, key, row) : NULL;
}

static struct error *open_timeline(struct trail *trail) {
    struct trail_spec *spec = trail->spec;
    uint32_t row;
    TRY(find_first_row(trail, &row));
    return timeline_open(trail->rowset, trail->kind, (struct mark){spec->period.from, row},
                         spec->period.below, &spec->allowance, &trail->timeline);
}

/* Crowds */

struct crowd {
    struct walk_spec spec;
    struct walk *walk;
    struct dead_rows before, after;
};

static void end_crowd(struct trail *trail) {
    if (!trail->crowd) return;
    walk_close(trail->crowd->walk);
    dead_rows_release(&trail->crowd->before);
    dead_rows_release(&trail->crowd->after);
    free(trail->crowd);
    trail->crowd = NULL;
}

static struct error *begin_crowd(struct trail *trail, uint64_t timestamp) {
    const struct trail_spec *spec = trail->spec;
    struct crowd *crowd =
        NEW(struct crowd, {.snapshot = timestamp + 1, timestamp, .ordered = true, spec->schema},
            .before.below = timestamp, .after.below = timestamp + 1);
    if (timestamp == spec->period.from) crowd->spec.keys.lower = spec->first_key;
    trail->crowd = crowd;
    trail->past_crowds = timestamp + 1;
    trail->marks.count = 0;
    return trail->rowset->ops->walk(trail->rowset, &crowd->spec, &crowd->walk);
}

static struct error *fill_from_crowd(struct trail *trail) {
    struct crowd *crowd = trail->crowd;
    struct walk *walk = crowd->walk;
    if (walk) TRY(walk->ops->next(walk));
    if (!walk || walk->span.count == 0) {
        end_crowd(trail);
        return NULL;
    }
    struct selection died = walk->span.selection;
    walk_hide_dead(walk, &crowd->before, &died);
    struct selection alive = died;
    walk_hide_dead(walk, &crowd->after, &alive);
    for (size_t i = 0; i < SELECTION_WORDS; i++) died.words[i] &= ~alive.words[i];

    struct picks picks;
    const struct slice *keys;
    selection_to_picks(&died, &picks);
    TRY(walk->ops->keys(walk, &picks, &keys));
    for (size_t i = 0; i < picks.count; i++)
        VEC_PUSH(&trail->ready, (struct keyed_mark){crowd->spec.since, keys[i],
                                                    span_row(&walk->span, picks.rows[i])});
    return NULL;
}

/* Filling */

static struct error *read_keys(struct trail *trail, size_t count) {
    const struct schema *schema = trail->spec->schema;
    struct scatter scatter CLEANUP(scatter_release) = {0};
    for (size_t i = 0; i < count; i++)
        scatter_add(&scatter, (struct image){trail->rowset, .row = trail->marks.items[i].row});
    struct batch parts CLEANUP(batch_release);
    batch_init(&parts, schema, NULL, schema->key_count);
    for (size_t i = 0; i < schema->key_count; i++)
        TRY(scatter_gather(&scatter, &schema->columns[i], &parts.columns[i]));
    vector_clear(&trail->keys);
    keys_encode(parts.columns, parts.column_count, &trail->keys);
    return NULL;
}

static int by_time_and_key(const void *left, const void *right) {
    const struct keyed_mark *a = left, *b = right;
    return COMPARE(a->timestamp, b->timestamp) ?: slice_compare(a->key, b->key);
}

/* Of the first marks. */
static struct error *make_ready(struct trail *trail, size_t count) {
    if (count == 0) return NULL;
    TRY(read_keys(trail, count));
    struct keyed_mark first = {trail->spec->period.from, trail->spec->first_key, 0};
    for (size_t i = 0; i < count; i++) {
        struct mark mark = trail->marks.items[i];
        struct keyed_mark keyed = {mark.timestamp, cell_value(vector_cell(&trail->keys, i)),
                                   mark.row};
        if (by_time_and_key(&keyed, &first) >= 0) VEC_PUSH(&trail->ready, keyed);
    }
    VEC_ERASE(&trail->marks, 0, count);
    if (needs_sorting(trail) && trail->ready.count > 1)
        qsort(trail->ready.items, trail->ready.count, sizeof *trail->ready.items, by_time_and_key);
    return NULL;
}

static size_t count_below(const struct trail *trail, uint64_t timestamp) {
    size_t count = trail->marks.count;
    while (count > 0 && trail->marks.items[count - 1].timestamp >= timestamp) count--;
    return count;
}

static struct error *fill_from_timeline(struct trail *trail, size_t *work) {
    const struct schema *schema = trail->spec->schema;
    size_t widest = rowset_widest_row(trail->rowset, schema, NULL, schema->key_count);
    size_t most = MIN(MOST_KEY_BYTES / widest + 1, (size_t)MOST_MARKS);
    VEC_RESERVE(&trail->marks, most - MIN(most, trail->marks.count));
    TRY(timeline_take(trail->timeline, trail->marks.items, &trail->marks.count, most, work));
    *work += trail->marks.count;
    VEC_ERASE(&trail->marks, 0, count_below(trail, trail->past_crowds));
    if (!needs_sorting(trail)) return make_ready(trail, trail->marks.count);

    size_t complete = count_below(trail, timeline_floor(trail->timeline));
    if (complete > 0 || trail->marks.count < most) return make_ready(trail, complete);
    *work += FEED_WORK_PER_CALL / 16; /* The walk may sort. */
    return begin_crowd(trail, trail->marks.items[0].timestamp);
}

static uint64_t floor_of_rest(const struct trail *trail) {
    if (trail->crowd) return trail->crowd->spec.since;
    return trail->marks.count ? trail->marks.items[0].timestamp : timeline_floor(trail->timeline);
}

void trail_advance(struct trail *trail) {
    if (trail->next_ready < trail->ready.count)
        trail->head = trail->ready.items[trail->next_ready++];
    else
        trail->head = (struct keyed_mark){floor_of_rest(trail), .row = NO_ROW};
}

struct error *trail_fill(struct trail *trail, size_t *work) {
    trail->ready.count = trail->next_ready = 0;
    *work += trail->crowd ? BLOCK_ROWS : FEED_WORK_PER_BLOCK;
    if (!trail->timeline) {
        TRY(open_timeline(trail));
        *work += trail->rowset->rows / BLOCK_ROWS;
    } else {
        TRY(trail->crowd ? fill_from_crowd(trail) : fill_from_timeline(trail, work));
    }
    trail_advance(trail);
    return NULL;
}

size_t trail_footprint(const struct trail *trail) {
    return sizeof *trail + (trail->timeline ? timeline_footprint(trail->timeline) : 0) +
           trail->marks.capacity * sizeof(struct mark) +
           trail->ready.capacity * sizeof(struct keyed_mark) + vector_footprint(&trail->keys) +
           (trail->crowd ? WALK_BYTES : 0);
}

void trail_free(struct trail *trail) {
    end_crowd(trail);
    timeline_free(trail->timeline);
    VEC_RELEASE(&trail->marks);
    VEC_RELEASE(&trail->ready);
    vector_release(&trail->keys);
    free(trail);
}
