#include "tserver/cold/rowset/keys.h"

static const struct schema *schema_of(const struct lake_keys *keys) {
    return keys->visit->file->schema;
}

void lake_keys_pause(struct lake_keys *keys) {
    for (size_t i = 0; keys->cursors && i < schema_of(keys)->key_count; i++)
        lake_cursor_pause(&keys->cursors[i]);
}

void lake_keys_close(struct lake_keys *keys) {
    for (size_t i = 0; keys->cursors && i < schema_of(keys)->key_count; i++)
        lake_cursor_close(&keys->cursors[i]);
    free(keys->cursors);
    keys->cursors = NULL;
    buffer_release(&keys->part);
}

struct error *lake_keys_cursors(struct lake_keys *keys, struct lake_cursor **out) {
    const struct schema *schema = schema_of(keys);
    if (!keys->cursors) {
        struct lake_cursor *cursors AUTO_FREE = xcalloc(schema->key_count, sizeof *cursors);
        keys->company = (struct company){schema->columns, .count = schema->key_count};
        for (size_t i = 0; i < schema->key_count; i++)
            TRY(lake_cursor_open(&cursors[i], keys->visit, &schema->columns[i], &keys->company));
        keys->cursors = cursors;
        cursors = NULL;
    }
    *out = keys->cursors;
    return NULL;
}

/* A column at a time, so that the later ones are decoded only near the key. */
static struct error *compare_cells(struct lake_keys *keys, uint32_t row, struct slice key,
                                   int *order) {
    const struct schema *schema = schema_of(keys);
    struct lake_cursor *cursors;
    TRY(lake_keys_cursors(keys, &cursors));
    for (size_t i = 0; i < schema->key_count; i++) {
        struct cell cell;
        TRY(lake_cursor_cell(&cursors[i], row, &cell));
        keys->part.size = 0;
        key_append(&keys->part, schema->columns[i].physical, cell_value(cell),
                   i + 1 == schema->key_count);
        size_t size = MIN(keys->part.size, key.size);
        *order = slice_compare(buffer_slice(&keys->part), slice_of(key.data, size));
        if (*order) return NULL;
        if (size) key = slice_of(key.data + size, key.size - size);
    }
    *order = key.size ? -1 : 0;
    return NULL;
}

/* Of a row's key against the one given. */
static struct error *compare(struct lake_keys *keys, uint32_t row, struct slice key, int *order) {
    const struct outline *outline;
    TRY(visit_outline(keys->visit, &outline));
    const struct key_bounds *bounds = &outline->keys[footer_group_of(&outline->footer, row)];
    if (slice_compare(bounds->least, key) > 0)
        *order = +1;
    else if (bounds->has_greatest && slice_compare(bounds->greatest, key) < 0)
        *order = -1;
    else
        return compare_cells(keys, row, key, order);
    return NULL;
}

struct error *lake_keys_seek(struct lake_keys *keys, struct slice key, uint32_t *row,
                             bool *is_equal) {
    uint32_t low = *row, high = keys->visit->file->cold.rowset.rows;
    *is_equal = false;
    for (uint64_t stride = low ? 1 : high; low < high && !*is_equal;) {
        uint32_t probe = low + (uint32_t)MIN(stride - 1, (uint64_t)(high - low) / 2);
        int order;
        TRY(compare(keys, probe, key, &order));
        *is_equal = order == 0;
        if (order <= 0) low = probe + (order < 0);
        if (order > 0) high = probe;
        stride = MIN(4 * stride, (uint64_t)UINT32_MAX);
    }
    *row = low;
    return NULL;
}
