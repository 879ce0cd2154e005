#include "storage/memory/patchset.h"

#include "storage/rowset/weave.h"

struct patchset {
    struct versions versions; /* Its directory has a struct patch for each row. */
    struct map origins;       /* By file number. Holds a reference to each. */
    atomic_bool is_set[];     /* For each column: whether any patch sets it. */
};

static struct patchset *patchset_of(struct rowset *rowset) {
    return CONTAINER_OF(versions_of(rowset), struct patchset, versions);
}

const struct patch *patchset_row(struct rowset *rowset, uint32_t row) {
    return versions_of(rowset)->directory.items[row];
}

/* One allocation, so that reading a cell touches little memory: the patch, its fields, their bytes.
 */
static struct patch *patch_copy(const struct patch *patch, struct arena *arena) {
    size_t count = patch->fields.count, size = sizeof *patch + count * sizeof(struct field);
    for (size_t i = 0; i < count; i++) size += patch->fields.items[i].size;
    struct patch *copy = arena_alloc(arena, size);
    struct field *fields = (struct field *)(copy + 1);
    uint8_t *bytes = (uint8_t *)(fields + count);
    for (size_t i = 0; i < count; i++) {
        fields[i] = patch->fields.items[i];
        copy_bytes(bytes, fields[i].data, fields[i].size);
        fields[i].data = bytes;
        bytes += fields[i].size;
    }
    *copy = (struct patch){patch->origin, patch->origin_row, {fields, count}};
    return copy;
}

void patchset_append(struct rowset *rowset, const struct slice *keys, const struct patch *patches,
                     size_t count, uint64_t birth) {
    struct patchset *self = patchset_of(rowset);
    struct arena *arena = &self->versions.cells;
    for (size_t i = 0; i < count; i++) {
        const struct patch *patch = &patches[i];
        struct slice number = slice_of(&patch->origin->info.number, sizeof(uint64_t));
        if (!map_get(&self->origins, number))
            map_put(&self->origins, number, rowset_ref(&patch->origin->rowset));
        for (size_t field = 0; field < patch->fields.count; field++)
            atomic_store_explicit(&self->is_set[patch->fields.items[field].column], true,
                                  memory_order_relaxed);
        directory_push(&self->versions.directory, patch_copy(patch, arena), arena);
    }
    versions_add(&self->versions, keys, count, birth);
}

static struct error *patchset_gather(struct rowset *rowset, const struct column *column,
                                     const uint32_t *rows, size_t count, struct vector *out) {
    int index = versions_column(versions_of(rowset), column);
    bool is_set = index >= 0 && patchset_of(rowset)->is_set[index];
    struct cell *cells AUTO_FREE = is_set ? xcalloc(count, sizeof *cells) : NULL;
    struct weave origins CLEANUP(weave_release) = {0};
    for (size_t i = 0; i < count; i++) {
        const struct patch *patch = patchset_row(rowset, rows[i]);
        const struct field *field = is_set ? fields_find(patch->fields, (size_t)index) : NULL;
        if (field)
            cells[i] = field_cell(field);
        else
            weave_add(&origins, &patch->origin->rowset, patch->origin_row);
    }
    if (!is_set) return weave_gather(&origins, column, out);

    struct vector inherited CLEANUP(vector_release);
    vector_init(&inherited, column->physical, column->nullable);
    TRY(weave_gather(&origins, column, &inherited));
    for (size_t i = 0, next = 0; i < count; i++)
        if (cells[i].state == CELL_UNSET) cells[i] = vector_cell(&inherited, next++);
    vector_append_cells(out, cells, count);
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
    .find = versions_find,
    .gather = patchset_gather,
    .births = versions_births,
    .walk = versions_walk,
    .free = patchset_free,
};

struct rowset *patchset_new(struct schema *schema, struct budget *budget) {
    struct patchset *self = xcalloc(1, sizeof *self + schema->column_count * sizeof(atomic_bool));
    versions_init(&self->versions, &patchset_ops, schema, budget);
    return &self->versions.rowset;
}

bool is_patchset(const struct rowset *rowset) {
    return rowset->ops == &patchset_ops;
}
