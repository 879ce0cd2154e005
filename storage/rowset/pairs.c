#include "storage/rowset/pairs.h"

#include "storage/codec/fill.h"
#include "storage/rowset/weave.h"

struct side {
    struct weave weave;
    struct vector cells;
};

static void sides_release(struct side (*sides)[2]) {
    for (size_t i = 0; i < 2; i++) {
        weave_release(&(*sides)[i].weave);
        vector_release(&(*sides)[i].cells);
    }
}

static bool vectors_are_same(const struct vector *a, const struct vector *b) {
    return slice_equal(buffer_slice(&a->values), buffer_slice(&b->values)) &&
           slice_equal(buffer_slice(&a->bytes), buffer_slice(&b->bytes)) &&
           slice_equal(buffer_slice(&a->valid), buffer_slice(&b->valid));
}

static struct error *gather_side(struct side *side, size_t which, const struct row_pair *pairs,
                                 size_t count, const struct column *column) {
    if (side->weave.stitches.count != count) {
        weave_clear(&side->weave);
        for (size_t i = 0; i < count; i++)
            weave_add(&side->weave, pairs[i].rowsets[which], pairs[i].rows[which]);
    }
    vector_retype(&side->cells, column);
    return weave_gather(&side->weave, column, &side->cells);
}

struct error *pairs_keep_equal(struct row_pair *pairs, size_t *count, const struct schema *schema) {
    struct side sides[2] CLEANUP(sides_release) = {0};
    const struct vector *left = &sides[0].cells, *right = &sides[1].cells;
    for (size_t column = schema->key_count; column < schema->column_count && *count; column++) {
        for (size_t i = 0; i < 2; i++)
            TRY(gather_side(&sides[i], i, pairs, *count, &schema->columns[column]));
        if (vectors_are_same(left, right)) continue;
        size_t kept = 0;
        for (size_t i = 0; i < *count; i++)
            if (cell_equal(vector_cell(left, i), vector_cell(right, i))) pairs[kept++] = pairs[i];
        *count = kept;
    }
    return NULL;
}
