#include "tserver/cold/rowset/walk.h"

#include "storage/disk/rowset.h"
#include "storage/rowset/sieve.h"
#include "tserver/cold/rowset/condition.h"
#include "tserver/cold/rowset/keys.h"

struct lake_walk {
    struct walk walk;
    struct visit visit;
    uint32_t next_row, end_row;

    /* The columns that are only projected are fetched once a row has passed the filters. */
    struct company filtered, projected;
    size_t *filtered_columns;
    struct lake_condition *conditions;
    struct lake_cursor *cursors;
    struct sieve sieve;

    struct lake_keys keys;
    struct batch key_parts;
    struct vector key_vector;
    struct slice *key_slices;
};

static struct lake_walk *lake_walk_of(struct walk *walk) {
    return CONTAINER_OF(walk, struct lake_walk, walk);
}

/* Makes the rest of the next row's block the span. */
static void enter_block(struct lake_walk *self) {
    struct span *span = &self->walk.span;
    uint32_t begin = self->next_row % BLOCK_ROWS;
    span->first = self->next_row - begin;
    span->count = MIN(self->end_row - span->first, (uint32_t)BLOCK_ROWS);
    self->next_row = span->first + (uint32_t)span->count;
    selection_set_range(&span->selection, begin, span->count);
}

static struct error *next_matching(struct lake_walk *self) {
    for (size_t i = 0; i < self->walk.spec->filter_count && self->next_row < self->end_row;) {
        struct lake_condition *condition = &self->conditions[i++];
        TRY(lake_condition_judge(condition, self->next_row));
        if (condition->verdict != MATCHES_NONE) continue;
        self->next_row = condition->judged_end;
        i = 0;
    }
    if (self->next_row < self->end_row) enter_block(self);
    return NULL;
}

/* No row was born within history, so only deaths are changes. */
static void next_changed(struct lake_walk *self) {
    const struct walk_spec *spec = self->walk.spec;
    struct selection died;
    uint64_t block =
        deaths_find_block(&self->walk.rowset->deaths, (struct period){spec->since, spec->snapshot},
                          self->next_row / BLOCK_ROWS, &died);
    self->next_row = MAX(self->next_row, (uint32_t)MIN(block * BLOCK_ROWS, self->end_row));
    if (self->next_row == self->end_row) return;
    enter_block(self);
    for (size_t i = 0; i < SELECTION_WORDS; i++)
        self->walk.span.selection.words[i] &= died.words[i];
}

static struct error *lake_walk_next(struct walk *walk) {
    struct lake_walk *self = lake_walk_of(walk);
    walk->span.count = 0;
    if (self->next_row >= self->end_row) return NULL;
    if (!walk->spec->since) return next_matching(self);
    next_changed(self);
    return NULL;
}

static struct error *test_block(void *arg, size_t filter, struct selection *selection) {
    struct lake_walk *self = arg;
    const struct span *span = &self->walk.span;
    return lake_condition_test(&self->conditions[filter], span->first, span->count, selection);
}

static struct error *lake_walk_filter(struct walk *walk) {
    struct lake_walk *self = lake_walk_of(walk);
    return sieve_run(&self->sieve, test_block, self, &walk->span.selection);
}

static struct error *read_picks(struct lake_cursor *cursors, size_t count, uint32_t first,
                                const struct picks *picks, struct vector *out) {
    if (picks_are_adjacent(picks)) {
        for (size_t i = 0; i < count; i++)
            TRY(lake_cursor_read_range(&cursors[i], first + picks->rows[0], picks->count, &out[i]));
        return NULL;
    }
    uint32_t rows[BLOCK_ROWS];
    for (size_t i = 0; i < picks->count; i++) rows[i] = first + picks->rows[i];
    for (size_t i = 0; i < count; i++)
        TRY(lake_cursor_read_rows(&cursors[i], rows, picks->count, &out[i]));
    return NULL;
}

static struct error *lake_walk_read(struct walk *walk, const struct picks *picks,
                                    struct vector *out) {
    return read_picks(lake_walk_of(walk)->cursors, walk->spec->column_count, walk->span.first,
                      picks, out);
}

static struct error *lake_walk_keys(struct walk *walk, const struct picks *picks,
                                    const struct slice **out) {
    struct lake_walk *self = lake_walk_of(walk);
    struct batch *parts = &self->key_parts;
    if (!self->key_slices) {
        const struct schema *schema = self->visit.file->schema;
        self->key_slices = xcalloc(BLOCK_ROWS, sizeof *self->key_slices);
        batch_init(parts, schema, NULL, schema->key_count);
        vector_init(&self->key_vector, PHYS_BYTES, false);
    }
    batch_clear(parts);
    vector_clear(&self->key_vector);
    struct lake_cursor *cursors;
    TRY(lake_keys_cursors(&self->keys, &cursors));
    TRY(read_picks(cursors, parts->column_count, walk->span.first, picks, parts->columns));
    keys_encode(parts->columns, parts->column_count, &self->key_vector);
    for (size_t i = 0; i < picks->count; i++)
        self->key_slices[i] = cells_string(&self->key_vector, i);
    *out = self->key_slices;
    return NULL;
}

static void lake_walk_pause(struct walk *walk) {
    struct lake_walk *self = lake_walk_of(walk);
    for (size_t i = 0; i < walk->spec->column_count; i++) lake_cursor_pause(&self->cursors[i]);
    for (size_t i = 0; i < walk->spec->filter_count; i++)
        lake_condition_pause(&self->conditions[i]);
    lake_keys_pause(&self->keys);
    visit_pause(&self->visit);
}

static void lake_walk_close(struct walk *walk) {
    struct lake_walk *self = lake_walk_of(walk);
    for (size_t i = 0; i < walk->spec->column_count; i++) lake_cursor_close(&self->cursors[i]);
    for (size_t i = 0; i < walk->spec->filter_count; i++)
        lake_condition_close(&self->conditions[i]);
    lake_keys_close(&self->keys);
    visit_pause(&self->visit);
    sieve_release(&self->sieve);
    batch_release(&self->key_parts);
    vector_release(&self->key_vector);
    free(self->key_slices);
    free(self->cursors);
    free(self->conditions);
    free(self->filtered_columns);
    free(self);
}

static const struct walk_ops lake_walk_ops = {
    .next = lake_walk_next,
    .filter = lake_walk_filter,
    .read = lake_walk_read,
    .keys = lake_walk_keys,
    .pause = lake_walk_pause,
    .close = lake_walk_close,
};

static struct error *find_rows(struct lake_walk *self) {
    const struct cold_file *file = &self->visit.file->cold.file;
    struct key_range range = self->walk.spec->keys;
    bool is_equal;
    if (slice_compare(range.lower, file->first_key) > 0)
        TRY(lake_keys_seek(&self->keys, range.lower, &self->next_row, &is_equal));
    if (range.upper.size && slice_compare(range.upper, file->last_key) <= 0) {
        self->end_row = self->next_row;
        TRY(lake_keys_seek(&self->keys, range.upper, &self->end_row, &is_equal));
    }
    lake_keys_pause(&self->keys);
    return NULL;
}

static struct error *open_cursors(struct lake_walk *self) {
    const struct walk_spec *spec = self->walk.spec;
    const struct column *columns = spec->schema->columns;
    self->projected = (struct company){columns, spec->columns, .count = spec->column_count};
    self->filtered = (struct company){columns, self->filtered_columns, .count = spec->filter_count};
    for (size_t i = 0; i < spec->column_count; i++)
        TRY(lake_cursor_open(&self->cursors[i], &self->visit, &columns[spec->columns[i]],
                             &self->projected));
    for (size_t i = 0; i < spec->filter_count; i++) {
        size_t column = self->filtered_columns[i] = spec->filters[i].predicate.column;
        TRY(lake_condition_open(&self->conditions[i], &self->visit, &columns[column],
                                &spec->filters[i], &self->filtered));
    }
    return NULL;
}

static bool has_nothing_for(struct rowset *rowset, const struct walk_spec *spec) {
    if (spec->snapshot == 0 || key_range_is_empty(key_range_intersect(rowset->keys, spec->keys)))
        return true;
    return spec->since && deaths_summarize(&rowset->deaths, TIMESTAMP_NEVER).latest < spec->since;
}

struct error *lake_rowset_walk(struct rowset *rowset, const struct walk_spec *spec,
                               struct walk **out) {
    *out = NULL;
    if (has_nothing_for(rowset, spec)) return NULL;
    struct lake_walk *self =
        NEW(struct lake_walk, .walk = {&lake_walk_ops, rowset, spec, {0}},
            .visit = {.file = lake_rowset_of(rowset)}, .end_row = rowset->rows);
    self->keys.visit = &self->visit;
    self->filtered_columns = xcalloc(spec->filter_count, sizeof *self->filtered_columns);
    self->conditions = xcalloc(spec->filter_count, sizeof *self->conditions);
    self->cursors = xcalloc(spec->column_count, sizeof *self->cursors);
    sieve_init(&self->sieve, spec->filters, spec->filter_count);
    struct error *err = find_rows(self) ?: open_cursors(self);
    if (err || self->next_row >= self->end_row) {
        lake_walk_close(&self->walk);
        return err;
    }
    self->visit.in_passing = self->end_row - self->next_row > BLOCK_ROWS;
    *out = &self->walk;
    return NULL;
}
