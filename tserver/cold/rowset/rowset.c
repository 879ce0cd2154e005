#include "tserver/cold/rowset/crew.h"
#include "tserver/cold/rowset/keys.h"
#include "tserver/cold/rowset/walk.h"

/* A write or a lookup asks for one column after another, and each would be a request. */
enum { AHEAD_BYTES = 2 << 20 };

static struct company key_company(const struct lake_rowset *file) {
    return (struct company){file->schema->columns, .count = file->schema->key_count};
}

static bool may_hold_one(const struct key_bounds *bounds, const struct slice *keys, size_t count) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (slice_compare(keys[middle], bounds->least) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count &&
           (!bounds->has_greatest || slice_compare(keys[low], bounds->greatest) <= 0);
}

/* Where the bounds leave far more groups than there are keys, the search visits few of them. */
static struct error *fetch_keys(struct visit *visit, const struct slice *keys, size_t count) {
    struct lake_rowset *file = visit->file;
    const struct outline *outline;
    TRY(visit_outline(visit, &outline));
    group_numbers groups = {0};
    for (size_t i = 0; i < outline->footer.groups.count; i++)
        if (may_hold_one(&outline->keys[i], keys, count)) VEC_PUSH(&groups, i);
    size_t field = outline_field_of(outline, &file->schema->columns[0]);
    struct error *err = groups.count <= 2 * count
                            ? crew_fetch(file, outline, field, key_company(file), &groups)
                            : NULL;
    VEC_RELEASE(&groups);
    return err;
}

static struct error *lake_rowset_find(struct rowset *rowset, const struct slice *keys, size_t count,
                                      uint32_t *rows) {
    struct visit visit CLEANUP(visit_pause) = {.file = lake_rowset_of(rowset)};
    struct lake_keys finder CLEANUP(lake_keys_close) = {.visit = &visit};
    if (count > 1) TRY(fetch_keys(&visit, keys, count));
    uint32_t row = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_equal = false;
        if (key_range_contains(rowset->keys, keys[i]))
            TRY(lake_keys_seek(&finder, keys[i], &row, &is_equal));
        rows[i] = is_equal ? row : NO_ROW;
    }
    return NULL;
}

static bool is_of_key(const struct schema *schema, const struct column *column) {
    for (size_t i = 0; i < schema->key_count; i++)
        if (schema->columns[i].id == column->id) return true;
    return false;
}

/* Chooses the cursor's company. What is read ahead in all the rows' groups must still be cached
 * when its turn comes. */
static struct error *fetch_rows(struct lake_cursor *cursor, const uint32_t *rows, size_t count,
                                struct company *company) {
    struct lake_rowset *file = cursor->visit->file;
    const struct outline *outline;
    TRY(visit_outline(cursor->visit, &outline));
    const struct footer *footer = &outline->footer;
    CHECK(rows[count - 1] < footer->rows);
    group_numbers groups = {0};
    for (size_t i = 0; i < count;) {
        VEC_PUSH(&groups, footer_group_of(footer, rows[i]));
        const struct parquet_group *group = &footer->groups.items[VEC_LAST(&groups)];
        while (i < count && rows[i] < group->first_row + group->row_count) i++;
    }
    size_t ahead = MIN(file->access->crew.cached_bytes / groups.count, (size_t)AHEAD_BYTES);
    *company = is_of_key(file->schema, cursor->column) ? key_company(file)
                                                       : (struct company){.ahead_bytes = ahead};
    struct error *err = crew_fetch(file, outline, cursor->field, *company, &groups);
    VEC_RELEASE(&groups);
    return err;
}

static struct error *gather(struct lake_rowset *file, bool in_passing, const struct column *column,
                            const uint32_t *rows, size_t count, struct vector *out) {
    if (count == 0) return NULL;
    struct visit visit CLEANUP(visit_pause) = {file, in_passing, NULL};
    struct company company = {0};
    struct lake_cursor cursor CLEANUP(lake_cursor_pause) = {0};
    TRY(lake_cursor_open(&cursor, &visit, column, &company));
    if (cursor.field != NO_FIELD) TRY(fetch_rows(&cursor, rows, count, &company));
    return lake_cursor_read_rows(&cursor, rows, count, out);
}

static struct error *lake_rowset_gather(struct rowset *rowset, const struct column *column,
                                        const uint32_t *rows, size_t count, struct vector *out) {
    return gather(lake_rowset_of(rowset), false, column, rows, count, out);
}

static struct error *lake_rowset_gather_range(struct rowset *rowset, const struct column *column,
                                              uint32_t first, size_t count, struct vector *out) {
    struct visit visit CLEANUP(visit_pause) = {lake_rowset_of(rowset), true, NULL};
    struct company nobody = {0};
    struct lake_cursor cursor CLEANUP(lake_cursor_pause) = {0};
    TRY(lake_cursor_open(&cursor, &visit, column, &nobody));
    return lake_cursor_read_range(&cursor, first, count, out);
}

struct lake_gathering {
    struct gathering gathering;
    struct lake_rowset *file;
    const uint32_t *rows;
    size_t count;
};

static struct error *gather_once(struct gathering *gathering, const struct column *column,
                                 struct vector *out) {
    struct lake_gathering *self = CONTAINER_OF(gathering, struct lake_gathering, gathering);
    return gather(self->file, true, column, self->rows, self->count, out);
}

static void gathering_free(struct gathering *gathering) {
    free(CONTAINER_OF(gathering, struct lake_gathering, gathering));
}

static struct gathering *lake_rowset_prepare(struct rowset *rowset, const uint32_t *rows,
                                             size_t count, bool once) {
    if (!once) return NULL;
    return &NEW(struct lake_gathering, {gather_once, gathering_free}, lake_rowset_of(rowset), rows,
                count)
                ->gathering;
}

static void lake_rowset_free(struct rowset *rowset) {
    struct lake_rowset *self = lake_rowset_of(rowset);
    cached_file_free(self->cached);
    schema_unref(self->schema);
    arena_release(&self->arena);
    cold_rowset_release(&self->cold);
    free(self);
}

static const struct rowset_ops lake_rowset_ops = {
    .kind = ROWSET_COLD,
    .find = lake_rowset_find,
    .gather = lake_rowset_gather,
    .births = cold_rowset_births,
    .gather_range = lake_rowset_gather_range,
    .prepare = lake_rowset_prepare,
    .longest = cold_rowset_longest,
    .walk = lake_rowset_walk,
    .free = lake_rowset_free,
};

struct error *lake_rowset_open(void *access, const struct cold_file *file, struct schema *schema,
                               struct budget *budget, struct cold_rowset **out) {
    struct lake_rowset opened = {.access = access};
    struct error *err = lake_place_decode(file->place, &opened.arena, &opened.place);
    if (err) {
        arena_release(&opened.arena);
        return err;
    }
    struct lake_rowset *self = xmemdup(&opened, sizeof opened);
    cold_rowset_init(&self->cold, &lake_rowset_ops, file, &self->access->crew, budget);
    self->schema = schema_ref(schema);
    self->cached = cached_file_new(self->access->cache, self->place.path);
    *out = &self->cold;
    return NULL;
}
