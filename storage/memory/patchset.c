#include "storage/memory/patchset.h"

#include "storage/rowset/file_rowset.h"
#include "storage/rowset/weave.h"

struct patchset {
    struct versions versions; /* Its directory has a struct patch for each row. */
    struct map origins;       /* By address. Holds a reference to each. */
};

static struct patchset *patchset_of(struct rowset *rowset) {
    return CONTAINER_OF(versions_of(rowset), struct patchset, versions);
}

const struct patch *patchset_row(struct rowset *rowset, uint32_t row) {
    return directory_items(&versions_of(rowset)->directory)[row];
}

/* One allocation, so that reading a cell touches little memory: the patch, its fields, their bytes.
 */
static struct patch *patch_copy(const struct patch *patch, struct arena *arena) {
    size_t count = patch->fields.count, size = sizeof *patch + count * sizeof(struct field);
    for (size_t i = 0; i < count; i++) size += field_size_to_copy(&patch->fields.items[i]);
    struct patch *copy = arena_alloc(arena, size);
    struct field *fields = (struct field *)(copy + 1);
    uint8_t *bytes = (uint8_t *)(fields + count);
    for (size_t i = 0; i < count; i++) {
        fields[i] = patch->fields.items[i];
        if (fields[i].state == FIELD_SHARED) {
            fields[i].state = CELL_VALUE;
            continue;
        }
        copy_bytes(bytes, fields[i].data, fields[i].size);
        fields[i].data = bytes;
        bytes += fields[i].size;
    }
    *copy = (struct patch){patch->origin, patch->origin_row, {fields, count}};
    return copy;
}

static void hold_origin(struct patchset *self, struct rowset *origin) {
    struct slice address = slice_of(&(uintptr_t){(uintptr_t)origin}, sizeof(uintptr_t));
    if (map_get(&self->origins, address)) return;
    map_put(&self->origins, address, rowset_ref(origin));
    const struct schema *schema = self->versions.schema;
    for (size_t i = 0; i < schema->column_count; i++)
        versions_note_size(&self->versions, i, origin->ops->longest(origin, &schema->columns[i]));
}

void patchset_append(struct rowset *rowset, const struct slice *keys, const struct patch *patches,
                     size_t count, uint64_t birth) {
    struct patchset *self = patchset_of(rowset);
    struct arena *arena = &self->versions.cells;
    for (size_t i = 0; i < count; i++) {
        const struct patch *patch = &patches[i];
        hold_origin(self, patch->origin);
        for (size_t j = 0; j < patch->fields.count; j++) {
            const struct field *field = &patch->fields.items[j];
            versions_note_size(&self->versions, field->column, field->size);
        }
        directory_push(&self->versions.directory, patch_copy(patch, arena), arena);
    }
    versions_add(&self->versions, keys, count, birth);
}

/* Gathering. A column is read from the origins for all the rows, which find their origins only
 * once, and the patches' own cells then take the place of some. */

enum { STRIDE = 16 }; /* So many patches are passed over at once. */

/* A cell that a patch has, and its place among the rows asked for. */
struct own_cell {
    size_t place;
    const struct field *field;
};

struct patch_gathering {
    struct gathering gathering;
    struct versions *versions;
    size_t count;
    const struct patch **patches;
    /* Columns are mostly asked for in order. So by patch: it sets none from passed up to this. */
    uint16_t *next_set;
    size_t passed;
    struct weave origins; /* Empty until a column needs them. */
    struct vector inherited;
    VEC(struct own_cell) own;
};

/* The first field of this column or a later one, or the end. */
static const struct field *seek_field(struct fields fields, size_t column) {
    size_t low = 0, high = MIN(fields.count, column);
    if (high > 0 && fields.items[high - 1].column < column) return fields.items + high;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (fields.items[middle].column < column)
            low = middle + 1;
        else
            high = middle;
    }
    return fields.items + low;
}

/* Lists the patches that may set the column, and starts loading them. */
static void list_candidates(struct patch_gathering *self, size_t column) {
    if (column < self->passed) memset(self->next_set, 0, self->count * sizeof(uint16_t));
    self->passed = column + 1;
    for (size_t start = 0; start < self->count; start += STRIDE) {
        const uint16_t *next_set = self->next_set + start;
        uint16_t any = 0; /* Its top bit is set if some difference is negative. */
        for (size_t i = 0; i < STRIDE; i++) any |= (uint16_t)(next_set[i] - column - 1);
        for (size_t i = 0; any > INT16_MAX && i < STRIDE; i++) {
            if (next_set[i] > column) continue;
            VEC_PUSH(&self->own, (struct own_cell){.place = start + i});
            __builtin_prefetch(self->patches[start + i]);
            __builtin_prefetch(self->patches[start + i] + 2); /* Its fields follow it. */
        }
    }
}

static void list_own_cells(struct patch_gathering *self, const struct column *column) {
    self->own.count = 0;
    int index = versions_column(self->versions, column);
    list_candidates(self, (size_t)index);
    size_t count = 0;
    VEC_EACH (own, &self->own) {
        size_t place = own->place;
        struct fields fields = self->patches[place]->fields;
        const struct field *field = seek_field(fields, (size_t)index);
        const struct field *end = fields.items + fields.count;
        if (field < end && field->column == index)
            self->own.items[count++] = (struct own_cell){place, field++};
        self->next_set[place] = field < end ? field->column : SCHEMA_MAX_COLUMNS;
    }
    self->own.count = count;
}

static struct error *gather_origins(struct patch_gathering *self, const struct column *column,
                                    struct vector *out) {
    VEC_RESERVE(&self->origins.stitches, self->count - self->origins.stitches.count);
    for (size_t i = self->origins.stitches.count; i < self->count; i++) {
        const struct patch *patch = self->patches[i];
        const struct file_rowset *file = as_file_rowset(patch->origin);
        weave_add_from(&self->origins, file ? file->info.number : 0, patch->origin,
                       patch->origin_row);
    }
    return weave_gather(&self->origins, column, out);
}

static inline void append_field(struct vector *out, const struct field *field) {
    struct cell cell = field_cell(field);
    struct cell_space space;
    size_t width = physical_width(out->physical);
    vector_append(out,
                  width && cell.size != width ? cell_convert(cell, out->physical, &space) : cell);
}

static struct error *gather_prepared(struct gathering *gathering, const struct column *column,
                                     struct vector *out) {
    struct patch_gathering *self = CONTAINER_OF(gathering, struct patch_gathering, gathering);
    if (versions_column(self->versions, column) < 0) { /* Also if the origins have a dropped one. */
        vector_append_repeated(out, absent_cell(column), self->count);
        return NULL;
    }
    list_own_cells(self, column);
    if (self->own.count == 0) return gather_origins(self, column, out);

    vector_retype(&self->inherited, column);
    if (self->own.count < self->count) TRY(gather_origins(self, column, &self->inherited));
    size_t next = 0;
    VEC_EACH (own, &self->own) {
        if (own->place > next) vector_append_range(out, &self->inherited, next, own->place - next);
        append_field(out, own->field);
        next = own->place + 1;
    }
    if (next < self->count) vector_append_range(out, &self->inherited, next, self->count - next);
    return NULL;
}

static void gathering_free(struct gathering *gathering) {
    struct patch_gathering *self = CONTAINER_OF(gathering, struct patch_gathering, gathering);
    weave_release(&self->origins);
    vector_release(&self->inherited);
    VEC_RELEASE(&self->own);
    free(self->patches);
    free(self->next_set);
    free(self);
}

static struct gathering *patchset_prepare(struct rowset *rowset, const uint32_t *rows, size_t count,
                                          bool once) {
    struct patch_gathering *self =
        NEW(struct patch_gathering, {gather_prepared, gathering_free}, versions_of(rowset), count,
            .patches = xmalloc((count + 1) * sizeof(const struct patch *)),
            .origins.reads_once = once, .next_set = xcalloc(count + STRIDE, sizeof(uint16_t)));
    void *const *all = directory_items(&versions_of(rowset)->directory);
    for (size_t i = 0; i < count; i++) self->patches[i] = all[rows[i]];
    for (size_t i = 0; i < STRIDE; i++) self->next_set[count + i] = SCHEMA_MAX_COLUMNS;
    return &self->gathering;
}

/* A lookup of one row would spend more on a gathering than on its cell. */
static struct error *gather_one(struct rowset *rowset, const struct column *column, uint32_t row,
                                struct vector *out) {
    const struct patch *patch = patchset_row(rowset, row);
    int index = versions_column(versions_of(rowset), column);
    const struct field *field = index < 0 ? NULL : fields_find(patch->fields, (size_t)index);
    struct rowset *origin = patch->origin;
    if (!field) return origin->ops->gather(origin, column, &patch->origin_row, 1, out);
    append_field(out, field);
    return NULL;
}

static struct error *patchset_gather(struct rowset *rowset, const struct column *column,
                                     const uint32_t *rows, size_t count, struct vector *out) {
    if (count == 1) return gather_one(rowset, column, rows[0], out);
    struct gathering *gathering = patchset_prepare(rowset, rows, count, false);
    struct error *err = gather_prepared(gathering, column, out);
    gathering_free(gathering);
    return err;
}

static void patchset_free(struct rowset *rowset) {
    struct patchset *self = patchset_of(rowset);
    MAP_EACH (origin, &self->origins) rowset_unref(origin->value);
    map_release(&self->origins);
    versions_release(&self->versions);
    free(self);
}

static const struct rowset_ops patchset_ops = {
    .kind = ROWSET_PATCHSET,
    .find = versions_find,
    .gather = patchset_gather,
    .births = versions_births,
    .prepare = patchset_prepare,
    .longest = versions_longest,
    .walk = versions_walk,
    .free = patchset_free,
};

struct rowset *patchset_new(struct schema *schema, struct budget *budget) {
    struct patchset *self = xcalloc(1, sizeof *self);
    versions_init(&self->versions, &patchset_ops, schema, budget);
    return &self->versions.rowset;
}
