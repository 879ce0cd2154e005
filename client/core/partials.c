#include "client/core/partials.h"

/* A reply's columns are not aligned, and its NULLs may hold anything. */
static void copy_rows(const struct reply_batch *batch, struct batch *out) {
    *out = (struct batch){xcalloc(batch->column_count, sizeof *out->columns), batch->column_count,
                          batch->row_count};
    for (size_t i = 0; i < batch->column_count; i++) {
        vector_init(&out->columns[i], batch->columns[i].physical, batch->columns[i].nullable);
        for (size_t row = 0; row < batch->row_count; row++)
            vector_append(&out->columns[i], reply_batch_cell(batch, i, row));
    }
}

struct error *partials_add(struct aggregator *aggregator, const struct reply_batch *batch) {
    struct batch rows CLEANUP(batch_release);
    copy_rows(batch, &rows);
    aggregator_add_partials(aggregator, &rows);
    if (aggregator_size(aggregator) <= PARTIALS_MAX_BYTES) return NULL;
    return error_new(ERR_INVALID,
                     "the groups take more than %zu MiB; group by fewer columns, or fewer rows",
                     PARTIALS_MAX_BYTES / MIB);
}

struct reply_batch *partials_take(struct aggregator *aggregator) {
    struct batch rows CLEANUP(batch_release);
    aggregator_take_partials(aggregator, &rows);
    return rows.row_count ? reply_batch_of(&rows) : NULL;
}
