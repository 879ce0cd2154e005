#include "storage/rowset/rowset.h"

#include "storage/disk/rowset.h"

void rowset_init(struct rowset *rowset, const struct rowset_ops *ops, struct budget *budget) {
    rowset->ops = ops;
    rowset->refs = 1;
    rowset->deaths.budget = budget;
}

void rowset_set_memory(struct rowset *rowset, size_t bytes) {
    size_t before = atomic_exchange(&rowset->memory, bytes);
    if (bytes > before) budget_charge(rowset->deaths.budget, bytes - before);
    if (bytes < before) budget_refund(rowset->deaths.budget, before - bytes);
}

struct rowset *rowset_ref(struct rowset *rowset) {
    atomic_fetch_add(&rowset->refs, 1);
    return rowset;
}

void rowset_unref(struct rowset *rowset) {
    if (!rowset || atomic_fetch_sub(&rowset->refs, 1) > 1) return;
    rowset_set_memory(rowset, 0);
    deaths_release(&rowset->deaths);
    rowset->ops->free(rowset);
}

bool rowset_is_dead(struct rowset *rowset, uint64_t timestamp) {
    struct deaths_summary all = deaths_summarize(&rowset->deaths, TIMESTAMP_NEVER);
    return all.count == rowset->rows && all.latest < timestamp;
}

size_t rowset_widest_row(struct rowset *rowset, const struct schema *schema, const size_t *columns,
                         size_t count) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const struct column *column = &schema->columns[columns ? columns[i] : i];
        size_t width = physical_width(column->physical);
        if (!width) width = sizeof(uint32_t) + rowset->ops->longest(rowset, column);
        bytes += width + column->nullable;
    }
    return bytes;
}

struct error *rowset_gather_keys(struct rowset *rowset, const struct schema *schema,
                                 const uint32_t *rows, size_t count, struct vector *out) {
    struct batch parts CLEANUP(batch_release);
    batch_init(&parts, schema, NULL, schema->key_count);
    for (size_t i = 0; i < schema->key_count; i++)
        TRY(rowset->ops->gather(rowset, &schema->columns[i], rows, count, &parts.columns[i]));
    keys_encode(parts.columns, parts.column_count, out);
    return NULL;
}

void walk_hide_dead(const struct walk *walk, struct dead_rows *dead, struct selection *selection) {
    const struct span *span = &walk->span;
    if (span->list)
        deaths_hide_listed(&walk->rowset->deaths, dead, span->list, span->count, selection);
    else
        deaths_hide_range(&walk->rowset->deaths, dead, span->first, selection);
}

void walk_pause(struct walk *walk) {
    if (walk->ops->pause) walk->ops->pause(walk);
}

void walk_close(struct walk *walk) {
    if (walk) walk->ops->close(walk);
}

struct view *view_new(void) {
    return NEW(struct view, .refs = 1);
}

void view_add(struct view *view, struct rowset *rowset) {
    VEC_PUSH(&view->rowsets, rowset_ref(rowset));
}

bool view_has(const struct view *view, const struct rowset *rowset) {
    VEC_EACH (each, &view->rowsets)
        if (*each == rowset) return true;
    return false;
}

struct view *view_ref(struct view *view) {
    atomic_fetch_add(&view->refs, 1);
    return view;
}

void view_unref(struct view *view) {
    if (!view || atomic_fetch_sub(&view->refs, 1) > 1) return;
    VEC_EACH (rowset, &view->rowsets) rowset_unref(*rowset);
    VEC_RELEASE(&view->rowsets);
    free(view);
}

void view_unref_indirect(struct view **view) {
    view_unref(*view);
}

struct view *view_replace(const struct view *view, const struct view *old, const struct view *new) {
    struct view *result = view_new();
    VEC_EACH (rowset, &view->rowsets)
        if (!view_has(old, *rowset)) view_add(result, *rowset);
    VEC_EACH (rowset, &new->rowsets) view_add(result, *rowset);
    return result;
}

size_t keys_below(const struct slice *keys, size_t count, struct slice bound) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (slice_compare(keys[middle], bound) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
