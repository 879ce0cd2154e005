/* array.h: filtering and reading up to BLOCK_ROWS values that are not encoded, as a MemRowSet holds
 * them. Nothing past the rows named is touched, so another thread may be appending there.
 * Threads: any. */
#pragma once

#include "model/batch.h"
#include "storage/codec/filter.h"
#include "storage/codec/selection.h"

struct array {
    enum physical physical;
    /* Aligned values, or for PHYS_BYTES a struct slice each. Zero or empty where NULL. */
    const void *values;
    const uint8_t *nulls; /* A byte per row: 1 where NULL, else 0. May be NULL if none is. */
};

/* Of the first count rows, removes from selection those that do not match. */
void array_filter(const struct array *array, size_t count, const struct filter *filter,
                  struct selection *selection);
/* Appends the picked rows to out, which has the same physical type. */
void array_read(const struct array *array, const struct picks *picks, struct vector *out);

static inline struct cell array_cell(const struct array *array, size_t row) {
    if (array->nulls && array->nulls[row]) return cell_null();
    size_t width = physical_width(array->physical);
    if (width) return cell_of(slice_of((const uint8_t *)array->values + row * width, width));
    return cell_of(((const struct slice *)array->values)[row]);
}
