#include "storage/memory/patchset.h"

#include "storage/rowset/weave.h"

struct patchset {
    struct versions versions; /* Its directory has a struct patch for each row. */
    struct map origins;       /* By file number. Holds a reference to each. */
};

static struct patchset *patchset_of(struct rowset *rowset) {
    return CONTAINER_OF(versions_of(rowset), struct patchset, versions);
}

const struct patch *patchset_row(struct rowset *rowset, uint32_t row) {
    return directory_items(&versions_of(rowset)->directory)[row];
}

static uint64_t sketch_bit(size_t column) {
    return (uint64_t)1 << (column % 64);
}

/* One allocation, so that reading a cell touches little memory: the patch, its fields, their bytes.
 */
static struct patch *patch_copy(const struct patch *patch, struct arena *arena) {
    size_t count = patch->fields.count, size = sizeof *patch + count * sizeof(struct field);
    for (size_t i = 0; i < count; i++) size += field_size_to_copy(&patch->fields.items[i]);
    struct patch *copy = arena_alloc(arena, size);
    struct field *fields = (struct field *)(copy + 1);
    uint8_t *bytes = (uint8_t *)(fields + count);
    uint64_t sketch = 0;
    for (size_t i = 0; i < count; i++) {
        fields[i] = patch->fields.items[i];
        sketch |= sketch_bit(fields[i].column);
        if (fields[i].state == FIELD_SHARED) {
            fields[i].state = CELL_VALUE;
            continue;
        }
        copy_bytes(bytes, fields[i].data, fields[i].size);
        fields[i].data = bytes;
        bytes += fields[i].size;
    }
    *copy = (struct patch){patch->origin, patch->origin_row, {fields, count}, sketch};
    return copy;
}

static void hold_origin(struct patchset *self, struct file_rowset *file) {
    struct slice number = slice_of(&file->info.number, sizeof file->info.number);
    if (map_get(&self->origins, number)) return;
    struct rowset *origin = rowset_ref(&file->rowset);
    map_put(&self->origins, number, origin);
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

/* A cell that a patch has, and its place among the rows asked for. */
struct own_cell {
    size_t place;
    const struct field *field;
};

static struct error *patchset_gather(struct rowset *rowset, const struct column *column,
                                     const uint32_t *rows, size_t count, struct vector *out) {
    int index = versions_column(versions_of(rowset), column);
    uint64_t bit = index < 0 ? 0 : sketch_bit((size_t)index);
    void *const *patches = directory_items(&versions_of(rowset)->directory);
    struct own_cell *own AUTO_FREE = xmalloc((count + 1) * sizeof *own);
    size_t own_count = 0;
    struct weave origins CLEANUP(weave_release) = {0};
    VEC_RESERVE(&origins.stitches, count);
    for (size_t i = 0; i < count; i++) {
        const struct patch *patch = patches[rows[i]];
        const struct field *field =
            patch->sketch & bit ? fields_find(patch->fields, (size_t)index) : NULL;
        if (field)
            own[own_count++] = (struct own_cell){i, field};
        else
            weave_add(&origins, &patch->origin->rowset, patch->origin_row);
    }
    if (own_count == 0) return weave_gather(&origins, column, out);

    /* Line up the inherited cells and then the patches' own, and deal both out in order. */
    struct vector both CLEANUP(vector_release);
    vector_init(&both, column->physical, column->nullable);
    TRY(weave_gather(&origins, column, &both));
    uint32_t *places AUTO_FREE = xmalloc(count * sizeof *places);
    own[own_count].place = count;
    for (size_t next = 0, i = 0; next <= own_count; next++) {
        for (; i < own[next].place; i++) places[i] = (uint32_t)(i - next);
        if (i == count) break;
        places[i++] = (uint32_t)both.count;
        vector_append(&both, field_cell(own[next].field));
    }
    vector_append_places(out, &both, places, count);
    return NULL;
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
    .longest = versions_longest,
    .walk = versions_walk,
    .free = patchset_free,
};

struct rowset *patchset_new(struct schema *schema, struct budget *budget) {
    struct patchset *self = xcalloc(1, sizeof *self);
    versions_init(&self->versions, &patchset_ops, schema, budget);
    return &self->versions.rowset;
}
