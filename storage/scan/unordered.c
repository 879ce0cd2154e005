/* Reads one rowset after the other, each in the order that suits it. */
#include "base/nowait.h"
#include "storage/scan/reading.h"

struct unordered {
    struct reading reading;
    const struct walk_spec *spec;
    struct walk *walk;     /* If there is one, it is in the next rowset. */
    struct dead_rows dead; /* These two are of that rowset. */
    size_t widest_row;
    struct picks pending; /* Rows of the walk's span that match, and are yet to be read. */

    size_t next_rowset, rowset_count;
    struct rowset *rowsets[];
};

static struct unordered *unordered_of(const struct reading *reading) {
    return CONTAINER_OF(reading, struct unordered, reading);
}

static void leave_rowset(struct unordered *self) {
    walk_close(self->walk);
    self->walk = NULL;
    dead_rows_release(&self->dead);
    rowset_unref(self->rowsets[self->next_rowset++]);
}

static struct error *open_next_rowset(struct unordered *self) {
    struct rowset *rowset = self->rowsets[self->next_rowset];
    const struct walk_spec *spec = self->spec;
    TRY(rowset->ops->walk(rowset, spec, &self->walk));
    if (!self->walk) {
        leave_rowset(self);
        return NULL;
    }
    self->widest_row = rowset_widest_row(rowset, spec->schema, spec->columns, spec->column_count);
    return NULL;
}

static struct error *filter_next_span(struct unordered *self, struct sink *sink) {
    struct walk *walk = self->walk;
    struct selection *selection = &walk->span.selection;
    TRY(walk->ops->next(walk));
    if (walk->span.count == 0) {
        leave_rowset(self);
        return NULL;
    }
    walk_hide_dead(walk, &self->dead, selection);
    TRY(walk->ops->filter(walk));
    sink->work += sink->filter_work;
    if (sink->batch->column_count > 0) {
        selection_to_picks(selection, &self->pending);
    } else {
        size_t count = selection_count(selection);
        sink_count(sink, MIN(count, sink->rows_left));
    }
    return NULL;
}

static struct error *read_pending(struct unordered *self, struct sink *sink, size_t room) {
    struct picks *pending = &self->pending;
    size_t most = MAX(MAX_READ_BYTES / (self->widest_row + 1), (size_t)1);
    size_t all = pending->count, count = MIN(MIN(room, most), all);
    TRY(nowait_spend(self->widest_row));
    pending->count = count;
    TRY(self->walk->ops->read(self->walk, pending, sink->batch->columns));
    sink_count(sink, count);
    sink->work += self->spec->column_count;
    pending->count = all - count;
    memmove(pending->rows, pending->rows + count, pending->count * sizeof pending->rows[0]);
    return NULL;
}

static bool unordered_done(const struct reading *reading) {
    const struct unordered *self = unordered_of(reading);
    return self->next_rowset == self->rowset_count;
}

static struct error *unordered_fill(struct reading *reading, struct sink *sink) {
    struct unordered *self = unordered_of(reading);
    for (; sink->work < WORK_PER_CALL && sink->rows_left > 0 && !unordered_done(reading);
         sink->work++) {
        if (!self->walk) {
            TRY(open_next_rowset(self));
        } else if (self->pending.count == 0) {
            TRY(filter_next_span(self, sink));
        } else {
            size_t room = sink_room(sink);
            if (room == 0) break;
            TRY(read_pending(self, sink, room));
        }
    }
    return NULL;
}

static size_t unordered_pause(struct reading *reading) {
    struct unordered *self = unordered_of(reading);
    if (self->walk) walk_pause(self->walk);
    return sizeof *self + self->rowset_count * sizeof(struct rowset *);
}

static void unordered_free(struct reading *reading) {
    struct unordered *self = unordered_of(reading);
    while (!unordered_done(reading)) leave_rowset(self);
    free(self);
}

struct reading *unordered_reading_new(struct rowset *const *rowsets, size_t count,
                                      const struct walk_spec *spec) {
    static const struct reading_ops ops = {unordered_fill, unordered_done, unordered_pause,
                                           unordered_free};
    struct unordered *self = xcalloc(1, sizeof *self + count * sizeof(struct rowset *));
    self->reading.ops = &ops;
    self->spec = spec;
    self->dead.below = spec->snapshot;
    self->rowset_count = count;
    for (size_t i = 0; i < count; i++) self->rowsets[i] = rowset_ref(rowsets[i]);
    return &self->reading;
}
