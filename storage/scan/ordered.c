/* Reads rows in key order. The merge only decides the order, of rows that have passed the filters.
 * A long run of them is then read as an unordered scan would read it. The others gather in a weave,
 * so that each rowset decodes its share of some thousands of rows at once. */
#include "storage/rowset/merge.h"
#include "storage/rowset/weave.h"
#include "storage/scan/diff.h"
#include "storage/scan/reading.h"

enum {
    LONG_RUN_ROWS = 256,
    MAX_WOVEN_ROWS = 8 * BLOCK_ROWS,
    ROWS_PER_WORK = 64, /* Merging so many costs about what reading a column of a span does. */
};

struct ordered {
    struct reading reading;
    const struct walk_spec *spec;
    struct merge *merge; /* One of these two. */
    struct diff *diff;

    struct weave weave; /* Empty between calls. */
    size_t max_read_rows;
};

static struct ordered *ordered_of(const struct reading *reading) {
    return CONTAINER_OF(reading, struct ordered, reading);
}

static struct error *read_weave(struct ordered *self, struct sink *sink) {
    const struct walk_spec *spec = self->spec;
    size_t count = self->weave.stitches.count;
    if (count == 0) return NULL;
    for (size_t i = 0; i < spec->column_count; i++)
        TRY(weave_gather(&self->weave, &spec->schema->columns[spec->columns[i]],
                         &sink->batch->columns[i]));
    sink_count(sink, count);
    sink->work += count / ROWS_PER_WORK +
                  spec->column_count * (count / BLOCK_ROWS + self->weave.strands.count);
    weave_clear(&self->weave);
    return NULL;
}

static struct error *read_straight(struct ordered *self, struct sink *sink, struct run run) {
    struct picks picks;
    picks.count = run.count;
    memcpy(picks.rows, run.places, run.count * sizeof *run.places);
    TRY(run.walk->ops->read(run.walk, &picks, sink->batch->columns));
    sink_count(sink, run.count);
    sink->work += self->spec->column_count;
    return NULL;
}

/* Gives up to room rows, or leaves them in the weave. */
static struct error *merge_rows(struct ordered *self, struct sink *sink, size_t room) {
    while (self->weave.stitches.count < room && sink->work < WORK_PER_CALL) {
        size_t most = room - self->weave.stitches.count;
        struct braided braided;
        if (merge_next_braid(self->merge, most, &braided)) {
            VEC_RESERVE(&self->weave.stitches, most);
            weave_add_braid(&self->weave, &braided);
            continue;
        }
        struct run run;
        TRY(merge_next_run(self->merge, most, &run));
        if (run.count == 0) {
            if (merge_done(self->merge)) break;
            sink->work += 2 + sink->filter_work;
        } else if (run.count >= LONG_RUN_ROWS) {
            TRY(read_weave(self, sink));
            return read_straight(self, sink, run);
        } else {
            for (size_t i = 0; i < run.count; i++)
                weave_add_from(&self->weave, run.input, run.walk->rowset,
                               span_row(&run.walk->span, run.places[i]));
        }
    }
    return NULL;
}

static struct error *diff_rows(struct ordered *self, struct sink *sink, size_t room) {
    for (size_t steps = 1;
         self->weave.stitches.count < room && sink->work < WORK_PER_CALL && !diff_done(self->diff);
         steps++) {
        const struct difference *difference;
        size_t spans = diff_spans(self->diff);
        TRY(diff_next(self->diff, &difference));
        sink->work += (diff_spans(self->diff) - spans) * (3 + sink->filter_work) +
                      (steps % ROWS_PER_WORK == 0);
        if (!difference || !difference->matches) continue;
        const struct image *latest = &difference->latest;
        weave_add_from(&self->weave, latest->input, latest->rowset, latest->row);
        if (sink->deleted)
            vector_append(sink->deleted, cell_of(slice_of(&difference->is_deleted, 1)));
        sink_set_last_key(sink, difference->key);
    }
    return NULL;
}

static bool ordered_done(const struct reading *reading) {
    const struct ordered *self = ordered_of(reading);
    return self->diff ? diff_done(self->diff) : merge_done(self->merge);
}

static struct error *ordered_fill(struct reading *reading, struct sink *sink) {
    struct ordered *self = ordered_of(reading);
    while (sink->work < WORK_PER_CALL && !ordered_done(reading)) {
        size_t room = sink_room(sink);
        if (room == 0) break;
        TRY((self->diff ? diff_rows : merge_rows)(self, sink, MIN(room, self->max_read_rows)));
        TRY(read_weave(self, sink));
    }
    if (self->diff || sink->batch->row_count == sink->rows_before) return NULL;
    struct slice key;
    TRY(merge_last_key(self->merge, &key));
    sink_set_last_key(sink, key);
    return NULL;
}

static size_t ordered_pause(struct reading *reading) {
    struct ordered *self = ordered_of(reading);
    weave_release(&self->weave);
    return sizeof *self + (self->diff ? diff_pause(self->diff) : merge_pause(self->merge));
}

static void ordered_free(struct reading *reading) {
    struct ordered *self = ordered_of(reading);
    weave_release(&self->weave);
    merge_free(self->merge);
    diff_free(self->diff);
    free(self);
}

struct reading *ordered_reading_new(struct rowset *const *rowsets, size_t count,
                                    const struct walk_spec *spec) {
    static const struct reading_ops ops = {ordered_fill, ordered_done, ordered_pause, ordered_free};
    struct ordered *self =
        NEW(struct ordered, .reading = {&ops}, .spec = spec, .weave.reads_ranges = true);
    size_t widest = 0;
    for (size_t i = 0; i < count; i++) {
        size_t row = rowset_widest_row(rowsets[i], spec->schema, spec->columns, spec->column_count);
        widest = MAX(widest, row);
    }
    self->max_read_rows =
        MIN(MAX(MAX_READ_BYTES / (widest + 1), (size_t)1), (size_t)MAX_WOVEN_ROWS);
    if (spec->since)
        self->diff = diff_new(rowsets, count, spec);
    else
        self->merge = merge_new_scan(rowsets, count, spec);
    return &self->reading;
}
