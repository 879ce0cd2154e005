#include "storage/rowset/file_rowset.h"

#include "model/widening.h"
#include "storage/disk/cursor.h"
#include "storage/rowset/sieve.h"
#include "storage/shared.h"

struct file_rowset *as_file_rowset(struct rowset *rowset) {
    return rowset_kind(rowset) == ROWSET_FILE ? CONTAINER_OF(rowset, struct file_rowset, rowset)
                                              : NULL;
}

static struct disk_rowset *disk_of(struct rowset *rowset) {
    return CONTAINER_OF(rowset, struct file_rowset, rowset)->disk;
}

/* Walks */

struct condition {
    const struct filter *filter;
    struct disk_cursor cursor;
    const struct bounds *bounds; /* NULL while paused. */
};

struct file_walk {
    struct walk walk;
    uint32_t next_row, end_row;
    struct disk_cursor *cursors; /* For the spec's columns; closed where the file lacks one. */
    /* One for each of the spec's filters, whose cursor is closed if the file lacks the column. Then
     * one on births, if that is needed. */
    struct condition *conditions;
    size_t condition_count;
    struct arena narrowed; /* The filters on columns that have been widened since the file. */
    struct sieve sieve;
    uint64_t birth_bounds[2];
    struct filter born;
    bool is_all_new;      /* With `since`: it was attached then. */
    bool matches_nothing; /* A filter fails on a column that the file lacks. */
    /* With `since`: the next block in which rows died then, and those rows. */
    uint32_t death_block;
    struct selection died;
    struct vector key_vector;
    struct slice *keys;
};

static struct file_walk *file_walk_of(struct walk *walk) {
    return CONTAINER_OF(walk, struct file_walk, walk);
}

static struct error *load_bounds(struct file_walk *self) {
    for (size_t i = 0; i < self->condition_count; i++) {
        struct condition *condition = &self->conditions[i];
        if (!condition->bounds && condition->cursor.rowset)
            TRY(disk_cursor_bounds(&condition->cursor, &condition->bounds));
    }
    return NULL;
}

static bool block_may_match(const struct file_walk *self, uint32_t block) {
    for (size_t i = 0; i < self->condition_count; i++) {
        const struct condition *condition = &self->conditions[i];
        if (condition->bounds &&
            filter_judge(condition->filter, &condition->bounds[block]) == MATCHES_NONE)
            return false;
    }
    return true;
}

/* Makes the rest of the next row's block the span. */
static void enter_block(struct file_walk *self) {
    struct span *span = &self->walk.span;
    uint32_t block = self->next_row / BLOCK_ROWS, begin = self->next_row % BLOCK_ROWS;
    span->first = block * BLOCK_ROWS;
    span->count = MIN(self->end_row - span->first, (uint32_t)BLOCK_ROWS);
    self->next_row = span->first + (uint32_t)span->count;
    selection_set_range(&span->selection, begin, span->count);
}

static struct condition *birth_condition(struct file_walk *self) {
    size_t place = self->walk.spec->filter_count;
    return self->condition_count > place ? &self->conditions[place] : NULL;
}

static struct error *next_matching(struct file_walk *self) {
    struct condition *births = birth_condition(self);
    TRY(load_bounds(self));
    uint32_t block = self->next_row / BLOCK_ROWS, last = (self->end_row - 1) / BLOCK_ROWS;
    while (block <= last && !block_may_match(self, block)) block++;
    self->next_row = block > last ? self->end_row : MAX(self->next_row, block * BLOCK_ROWS);
    if (block > last) return NULL;
    enter_block(self);
    if (!births) return NULL;
    return disk_cursor_filter(&births->cursor, block, &self->born, &self->walk.span.selection);
}

static void find_deaths(struct file_walk *self, uint32_t first_block) {
    const struct walk_spec *spec = self->walk.spec;
    struct period period = {spec->since, spec->snapshot};
    self->death_block =
        deaths_find_block(&self->walk.rowset->deaths, period, first_block, &self->died);
}

/* The bounds of the births and the lists of deaths name the blocks that changed, and no other is
 * read. */
static struct error *next_changed(struct file_walk *self) {
    struct condition *births = birth_condition(self);
    uint32_t block = self->death_block, last = (self->end_row - 1) / BLOCK_ROWS;
    if (self->is_all_new) block = self->next_row / BLOCK_ROWS;
    if (births) {
        TRY(disk_cursor_bounds(&births->cursor, &births->bounds));
        for (block = self->next_row / BLOCK_ROWS; block <= last && block < self->death_block;
             block++)
            if (filter_judge(&self->born, &births->bounds[block]) != MATCHES_NONE) break;
    }
    self->next_row = block > last ? self->end_row : MAX(self->next_row, block * BLOCK_ROWS);
    if (block > last) return NULL;
    enter_block(self);

    struct selection *selection = &self->walk.span.selection, changed = {0};
    if (births || self->is_all_new) changed = *selection;
    if (births) TRY(disk_cursor_filter(&births->cursor, block, &self->born, &changed));
    bool has_deaths = block == self->death_block;
    for (size_t i = 0; i < SELECTION_WORDS; i++)
        selection->words[i] &= changed.words[i] | (has_deaths ? self->died.words[i] : 0);
    if (has_deaths) find_deaths(self, block + 1);
    return NULL;
}

static struct error *file_walk_next(struct walk *walk) {
    struct file_walk *self = file_walk_of(walk);
    walk->span.count = 0;
    if (self->next_row >= self->end_row) return NULL;
    return walk->spec->since ? next_changed(self) : next_matching(self);
}

static struct error *test_block(void *arg, size_t filter, struct selection *selection) {
    struct file_walk *self = arg;
    struct condition *condition = &self->conditions[filter];
    if (!condition->cursor.rowset) return NULL;
    return disk_cursor_filter(&condition->cursor, self->walk.span.first / BLOCK_ROWS,
                              condition->filter, selection);
}

static struct error *file_walk_filter(struct walk *walk) {
    struct file_walk *self = file_walk_of(walk);
    if (self->matches_nothing) walk->span.selection = (struct selection){0};
    return sieve_run(&self->sieve, test_block, self, &walk->span.selection);
}

static struct error *file_walk_read(struct walk *walk, const struct picks *picks,
                                    struct vector *out) {
    const struct walk_spec *spec = walk->spec;
    if (picks->count == 1)
        TRY(disk_cursors_approach(file_walk_of(walk)->cursors, spec->column_count,
                                  walk->span.first + picks->rows[0]));
    for (size_t i = 0; i < spec->column_count; i++) {
        struct disk_cursor *cursor = &file_walk_of(walk)->cursors[i];
        const struct column *column = &spec->schema->columns[spec->columns[i]];
        if (cursor->rowset)
            TRY(disk_cursor_read(cursor, walk->span.first / BLOCK_ROWS, picks, &out[i]));
        else
            vector_append_repeated(&out[i], absent_cell(column), picks->count);
    }
    return NULL;
}

static struct error *file_walk_keys(struct walk *walk, const struct picks *picks,
                                    const struct slice **out) {
    struct file_walk *self = file_walk_of(walk);
    if (!self->keys) {
        self->keys = xcalloc(BLOCK_ROWS, sizeof *self->keys);
        vector_init(&self->key_vector, PHYS_BYTES, false);
    }
    vector_clear(&self->key_vector);
    TRY(disk_rowset_read_keys(disk_of(walk->rowset), walk->span.first / BLOCK_ROWS, picks,
                              &self->key_vector));
    const uint32_t *offsets = (const uint32_t *)self->key_vector.values.data;
    const uint8_t *bytes = self->key_vector.bytes.data;
    struct slice *keys = self->keys;
    for (size_t i = 0, count = picks->count; i < count; i++)
        keys[i] = slice_of(bytes + offsets[i], offsets[i + 1] - offsets[i]);
    *out = keys;
    return NULL;
}

static void file_walk_pause(struct walk *walk) {
    struct file_walk *self = file_walk_of(walk);
    for (size_t i = 0; i < walk->spec->column_count; i++)
        if (self->cursors[i].rowset) disk_cursor_unpin(&self->cursors[i]);
    for (size_t i = 0; i < self->condition_count; i++) {
        disk_cursor_unpin(&self->conditions[i].cursor);
        self->conditions[i].bounds = NULL;
    }
}

static void file_walk_close(struct walk *walk) {
    struct file_walk *self = file_walk_of(walk);
    for (size_t i = 0; i < walk->spec->column_count; i++) disk_cursor_close(&self->cursors[i]);
    for (size_t i = 0; i < self->condition_count; i++)
        disk_cursor_close(&self->conditions[i].cursor);
    sieve_release(&self->sieve);
    arena_release(&self->narrowed);
    vector_release(&self->key_vector);
    free(self->keys);
    free(self->cursors);
    free(self->conditions);
    free(self);
}

static const struct walk_ops file_walk_ops = {
    .next = file_walk_next,
    .filter = file_walk_filter,
    .read = file_walk_read,
    .keys = file_walk_keys,
    .pause = file_walk_pause,
    .close = file_walk_close,
};

/* The same test in the type that the file has, so that it too runs on bounds and codes. */
static const struct filter *filter_as_stored(struct file_walk *self, const struct column *column,
                                             const struct filter *filter) {
    if (LIKELY(!column_is_widened(column))) return filter;
    const struct disk_column *stored = disk_rowset_column(disk_of(self->walk.rowset), column->id);
    if (!stored || stored->physical == filter->physical) return filter;
    CHECK(physical_widens_to(stored->physical, filter->physical));
    struct predicate predicate =
        predicate_narrow(&filter->predicate, filter->physical, stored->physical, &self->narrowed);
    struct filter *narrow = ARENA_NEW(&self->narrowed, struct filter, 1);
    filter_init(narrow, &predicate, stored->physical);
    return narrow;
}

/* Returns false if the file has no such column. */
static bool add_condition(struct file_walk *self, uint32_t id, const struct filter *filter) {
    struct condition *condition = &self->conditions[self->condition_count++];
    condition->filter = filter;
    return disk_cursor_open(&condition->cursor, disk_of(self->walk.rowset), id);
}

static void add_birth_condition(struct file_walk *self) {
    uint64_t *bounds = self->birth_bounds;
    bounds[0] = birth_flip(self->walk.spec->since);
    bounds[1] = birth_flip(self->walk.spec->snapshot);
    struct predicate born = {.kind = PREDICATE_RANGE,
                             .lower = cell_of(slice_of(&bounds[0], sizeof *bounds)),
                             .upper = cell_of(slice_of(&bounds[1], sizeof *bounds))};
    filter_init(&self->born, &born, PHYS_I64);
    CHECK(add_condition(self, BIRTH_COLUMN_ID, &self->born));
}

static void open_cursors(struct file_walk *self, const struct file_rowset *file) {
    const struct walk_spec *spec = self->walk.spec;
    const struct column *columns = spec->schema->columns;
    self->cursors = xcalloc(spec->column_count, sizeof *self->cursors);
    for (size_t i = 0; i < spec->column_count; i++)
        if (!disk_cursor_open(&self->cursors[i], file->disk, columns[spec->columns[i]].id))
            self->cursors[i] = (struct disk_cursor){0};

    self->conditions = xcalloc(spec->filter_count + 1, sizeof *self->conditions);
    for (size_t i = 0; i < spec->filter_count; i++) {
        const struct filter *filter = &spec->filters[i];
        const struct column *column = &columns[filter->predicate.column];
        if (!add_condition(self, column->id, filter_as_stored(self, column, filter)) &&
            !absent_matches(column, filter))
            self->matches_nothing = true;
    }
    bool is_recent = file->info.last_birth >= (spec->since ?: spec->snapshot);
    self->is_all_new = is_recent && file->info.is_attached;
    if (is_recent && !file->info.is_attached) add_birth_condition(self);
    sieve_init(&self->sieve, spec->filters, spec->filter_count);
    if (self->matches_nothing && !spec->since) self->end_row = 0;
}

static struct error *find_rows(const struct file_rowset *file, struct key_range range,
                               uint32_t *begin, uint32_t *end) {
    *begin = 0;
    *end = file->rowset.rows;
    if (key_range_is_one_key(range)) { /* The Bloom filter can answer that. */
        uint32_t row;
        TRY(disk_rowset_find(file->disk, &range.lower, 1, &row));
        *end = row == DISK_NO_ROW ? 0 : row + 1;
        if (row != DISK_NO_ROW && file->info.repeats_keys)
            return disk_rowset_lower_bound(file->disk, range.lower, begin);
        *begin = row;
        return NULL;
    }
    if (slice_compare(range.lower, disk_rowset_first_key(file->disk)) > 0)
        TRY(disk_rowset_lower_bound(file->disk, range.lower, begin));
    if (range.upper.size && slice_compare(range.upper, disk_rowset_last_key(file->disk)) <= 0)
        TRY(disk_rowset_lower_bound(file->disk, range.upper, end));
    return NULL;
}

static struct error *file_rowset_walk(struct rowset *rowset, const struct walk_spec *spec,
                                      struct walk **out) {
    const struct file_rowset *file = CONTAINER_OF(rowset, struct file_rowset, rowset);
    *out = NULL;
    if (file->info.first_birth >= spec->snapshot) return NULL;
    if (file->info.last_birth < spec->since &&
        deaths_summarize(&rowset->deaths, TIMESTAMP_NEVER).latest < spec->since)
        return NULL;
    uint32_t begin, end;
    TRY(find_rows(file, spec->keys, &begin, &end));
    if (begin >= end) return NULL;
    struct file_walk *self = NEW(struct file_walk, .walk = {&file_walk_ops, rowset, spec, {0}},
                                 .next_row = begin, .end_row = end);
    open_cursors(self, file);
    if (spec->since) find_deaths(self, begin / BLOCK_ROWS);
    *out = &self->walk;
    return NULL;
}

/* The rowset */

static struct error *file_rowset_find(struct rowset *rowset, const struct slice *keys, size_t count,
                                      uint32_t *rows) {
    return disk_rowset_find(disk_of(rowset), keys, count, rows);
}

static struct error *file_rowset_gather(struct rowset *rowset, const struct column *column,
                                        const uint32_t *rows, size_t count, struct vector *out) {
    struct disk_cursor cursor CLEANUP(disk_cursor_close) = {0};
    if (disk_cursor_open(&cursor, disk_of(rowset), column->id))
        return disk_cursor_gather(&cursor, rows, count, out);
    vector_append_repeated(out, absent_cell(column), count);
    return NULL;
}

static struct error *file_rowset_gather_range(struct rowset *rowset, const struct column *column,
                                              uint32_t first, size_t count, struct vector *out) {
    struct disk_cursor cursor CLEANUP(disk_cursor_close) = {0};
    if (disk_cursor_open(&cursor, disk_of(rowset), column->id))
        return disk_cursor_read_range(&cursor, first, count, out);
    vector_append_repeated(out, absent_cell(column), count);
    return NULL;
}

struct file_gathering {
    struct gathering gathering;
    struct disk_rowset *disk;
    const uint32_t *rows;
    size_t count;
};

static struct error *gather_once(struct gathering *gathering, const struct column *column,
                                 struct vector *out) {
    struct file_gathering *self = CONTAINER_OF(gathering, struct file_gathering, gathering);
    struct disk_cursor cursor CLEANUP(disk_cursor_close) = {0};
    if (disk_cursor_open(&cursor, self->disk, column->id))
        return disk_cursor_gather_once(&cursor, self->rows, self->count, out);
    vector_append_repeated(out, absent_cell(column), self->count);
    return NULL;
}

static void gathering_free(struct gathering *gathering) {
    free(CONTAINER_OF(gathering, struct file_gathering, gathering));
}

static struct gathering *file_rowset_prepare(struct rowset *rowset, const uint32_t *rows,
                                             size_t count, bool once) {
    if (!once) return NULL;
    return &NEW(struct file_gathering, {gather_once, gathering_free}, disk_of(rowset), rows, count)
                ->gathering;
}

static struct error *file_rowset_births(struct rowset *rowset, const uint32_t *rows, size_t count,
                                        uint64_t *out) {
    const struct rowset_info *info = &as_file_rowset(rowset)->info;
    if (info->is_attached) {
        for (size_t i = 0; i < count; i++) out[i] = info->first_birth;
        return NULL;
    }
    struct vector cells CLEANUP(vector_release);
    vector_init(&cells, PHYS_I64, false);
    TRY(file_rowset_gather(rowset, &(struct column){.id = BIRTH_COLUMN_ID}, rows, count, &cells));
    for (size_t i = 0; i < count; i++) out[i] = birth_flip(load_u64(cells.values.data + 8 * i));
    return NULL;
}

static size_t file_rowset_longest(struct rowset *rowset, const struct column *column) {
    const struct disk_column *stored = disk_rowset_column(disk_of(rowset), column->id);
    return stored ? stored->longest : absent_cell(column).size;
}

static void file_rowset_free(struct rowset *rowset) {
    disk_rowset_close(disk_of(rowset));
    free((void *)rowset->keys.upper.data);
    free(CONTAINER_OF(rowset, struct file_rowset, rowset));
}

static const struct rowset_ops file_rowset_ops = {
    .kind = ROWSET_FILE,
    .find = file_rowset_find,
    .gather = file_rowset_gather,
    .births = file_rowset_births,
    .gather_range = file_rowset_gather_range,
    .prepare = file_rowset_prepare,
    .longest = file_rowset_longest,
    .walk = file_rowset_walk,
    .free = file_rowset_free,
};

static struct file_rowset *file_rowset_new(struct disk_rowset *disk, const struct rowset_info *info,
                                           struct budget *budget) {
    struct buffer past_last = {0};
    put_bytes(&past_last, disk_rowset_last_key(disk));
    put_u8(&past_last, 0);

    struct file_rowset *file = NEW(struct file_rowset, .info = *info, .disk = disk);
    rowset_init(&file->rowset, &file_rowset_ops, budget);
    file->rowset.rows = disk_rowset_rows(disk);
    file->rowset.keys = (struct key_range){disk_rowset_first_key(disk), buffer_slice(&past_last)};
    file->info.size = disk_rowset_size(disk);
    return file;
}

struct error *file_rowset_open(struct store *store, const char *path,
                               const struct rowset_info *info, struct file_rowset **out) {
    struct disk_rowset *disk;
    TRY(disk_rowset_open(store->cache, path, &disk));
    const struct disk_column *births = disk_rowset_column(disk, BIRTH_COLUMN_ID);
    if (!births || births->physical != PHYS_I64 || births->nullable) {
        disk_rowset_close(disk);
        return error_new(ERR_CORRUPT, "%s has no column of births", path);
    }
    *out = file_rowset_new(disk, info, store->memory);
    return NULL;
}

struct rowset *file_rowset_twin(struct file_rowset *file, uint64_t birth) {
    struct rowset_info info = file->info;
    info.first_birth = info.last_birth = birth;
    info.is_attached = true;
    info.transaction = 0;
    struct file_rowset *twin =
        file_rowset_new(disk_rowset_share(file->disk), &info, file->rowset.deaths.budget);
    twin->is_unlisted = true;
    return &twin->rowset;
}

bool rowset_is_unlisted(struct rowset *rowset) {
    const struct file_rowset *file = as_file_rowset(rowset);
    return file && file->is_unlisted;
}

static bool has_been_held_so(const struct column *column, const struct disk_column *stored) {
    struct column original = column_original(column);
    return physical_widens_to(original.physical, stored->physical) &&
           physical_widens_to(stored->physical, column->physical) &&
           original.nullable <= stored->nullable && stored->nullable <= column->nullable;
}

bool file_rowset_fits(const struct file_rowset *file, const struct schema *schema) {
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        const struct disk_column *stored = disk_rowset_column(file->disk, column->id);
        if (i < schema->key_count && (!stored || stored != disk_rowset_column_at(file->disk, i)))
            return false;
        if (stored && !has_been_held_so(column, stored)) return false;
    }
    return true;
}

static size_t width_of(const struct disk_column *column) {
    return physical_width(column->physical) ?: 1 + column->longest;
}

double file_rowset_share_beyond(const struct file_rowset *file, const struct schema *schema) {
    size_t all = 0, kept = 0;
    const struct disk_column *column;
    for (size_t i = 0; (column = disk_rowset_column_at(file->disk, i)); i++)
        if (column->id != BIRTH_COLUMN_ID) all += width_of(column);
    for (size_t i = 0; i < schema->column_count; i++) {
        column = disk_rowset_column(file->disk, schema->columns[i].id);
        if (column) kept += width_of(column);
    }
    return all > kept ? (double)(all - kept) / (double)all : 0;
}

struct error *file_rowset_create(struct env *env, const char *path, const struct schema *schema,
                                 struct disk_writer **out) {
    size_t count = schema->column_count;
    struct disk_column *columns AUTO_FREE = xcalloc(count + 1, sizeof *columns);
    for (size_t i = 0; i < count; i++) {
        const struct column *column = &schema->columns[i];
        columns[i] =
            (struct disk_column){column->id, column->physical, .nullable = column->nullable};
    }
    columns[count] = (struct disk_column){.id = BIRTH_COLUMN_ID, .physical = PHYS_I64};
    return disk_writer_open(env, path, columns, count + 1, schema->key_count, out);
}
