#include "storage/memory/gathered.h"

#include "storage/codec/array.h"
#include "storage/rowset/cells.h"

static void list_picked(const struct span *span, const struct picks *picks,
                        uint32_t *restrict rows) {
    if (span->list)
        for (size_t i = 0; i < picks->count; i++) rows[i] = span->list[picks->rows[i]];
    else
        for (size_t i = 0; i < picks->count; i++) rows[i] = span->first + picks->rows[i];
}

static void vector_filter(const struct vector *vector, const struct filter *filter,
                          struct selection *selection) {
    struct slice strings[BLOCK_ROWS];
    uint8_t nulls[BLOCK_ROWS];
    bool is_bytes = vector->physical == PHYS_BYTES;
    for (size_t i = 0; is_bytes && i < vector->count; i++)
        strings[i] = cell_value(vector_cell(vector, i));
    for (size_t i = 0; vector->nullable && i < vector->count; i++)
        nulls[i] = !bitmap_get(vector->valid.data, i);
    struct array array = {vector->physical, is_bytes ? (void *)strings : vector->values.data,
                          vector->nullable ? nulls : NULL};
    array_filter(&array, vector->count, filter, selection);
}

/* Leaves in the selection those of the picks whose numbers are in matches. */
static void keep_picks(const struct picks *picks, const struct selection *matches,
                       struct selection *selection) {
    if (picks_are_all(picks, picks->count)) {
        *selection = *matches;
        return;
    }
    struct picks kept;
    selection_to_picks(matches, &kept);
    *selection = (struct selection){0};
    for (size_t i = 0; i < kept.count; i++) selection_add(selection, picks->rows[kept.rows[i]]);
}

struct error *gathered_filter(struct walk *walk, struct vector *cells) {
    const struct walk_spec *spec = walk->spec;
    for (size_t i = 0; i < spec->filter_count && !selection_is_empty(&walk->span.selection); i++) {
        const struct column *column = &spec->schema->columns[spec->filters[i].predicate.column];
        struct picks picks;
        uint32_t rows[BLOCK_ROWS];
        selection_to_picks(&walk->span.selection, &picks);
        list_picked(&walk->span, &picks, rows);
        vector_retype(cells, column);
        TRY(walk->rowset->ops->gather(walk->rowset, column, rows, picks.count, cells));

        struct selection matches;
        selection_set_range(&matches, 0, picks.count);
        vector_filter(cells, &spec->filters[i], &matches);
        keep_picks(&picks, &matches, &walk->span.selection);
    }
    return NULL;
}

struct error *gathered_read(struct walk *walk, const struct picks *picks, struct vector *out) {
    const struct walk_spec *spec = walk->spec;
    uint32_t rows[BLOCK_ROWS];
    list_picked(&walk->span, picks, rows);
    for (size_t i = 0; i < spec->column_count; i++)
        TRY(walk->rowset->ops->gather(walk->rowset, &spec->schema->columns[spec->columns[i]], rows,
                                      picks->count, &out[i]));
    return NULL;
}

/* Moves on from count for as long as whole strides are consecutive. */
static inline size_t pass_strides(const uint32_t *rows, size_t count, size_t most,
                                  uint32_t stride) {
    for (; count + stride <= most; count += stride) {
        const uint32_t *next = rows + count;
        uint32_t expected = rows[0] + (uint32_t)count, differs = 0;
#pragma GCC unroll 1 /* Unrolled, it is not vectorized. */
        for (uint32_t i = 0; i < stride; i++) differs |= next[i] ^ (expected + i);
        if (differs) break;
    }
    return count;
}

size_t count_consecutive(const uint32_t *rows, size_t most) {
    enum { SHORT = 16, LONG = 128 };
    size_t count = pass_strides(rows, 0, MIN(most, (size_t)SHORT), SHORT);
    if (count) count = pass_strides(rows, pass_strides(rows, count, most, LONG), most, SHORT);
    while (count < most && rows[count] == rows[0] + count) count++;
    return count;
}
