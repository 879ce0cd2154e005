/* layout.h: the columns of the rows that pass through a task, and moving rows between batches.
 *
 *     | the table's, the key's first | further ones of the format's | deleted, if it is marked |
 *
 * Threads: any. */
#pragma once

#include "base/vec.h"
#include "model/batch.h"

/* One that a format keeps with each row, such as the commit that wrote it. */
struct further_column {
    uint32_t field_id; /* In Parquet files. */
    enum type type;
    bool nullable;
};

/* A value that borrows what it points to. */
struct row_layout {
    const struct schema *schema;
    const struct further_column *further;
    size_t further_count;
    bool marks_deleted; /* With a BOOL. Only the key of a deleted row means anything. */
};

void row_layout_init_batch(const struct row_layout *layout, struct batch *batch);

/* Of a batch whose layout marks them. */
static inline bool row_is_deleted(const struct batch *batch, size_t row) {
    return batch->columns[batch->column_count - 1].values.data[row];
}

/* Empty vectors like the first count of model's, and then as many more of keys. */
void batch_init_like(struct batch *batch, const struct batch *model, size_t count, size_t keys);
/* Exchanges their rows, as far as both have columns. */
void batch_swap(struct batch *a, struct batch *b);

struct row_range {
    const struct batch *batch;
    uint32_t first, count;
};

typedef VEC(struct row_range) range_list;

void ranges_add_row(range_list *ranges, const struct batch *batch, size_t row);

/* These append. What they copy from may have more columns than `to`, which are left behind. */
void batch_copy_ranges(struct batch *to, const range_list *ranges);
void batch_copy_range(struct batch *to, const struct batch *from, size_t first, size_t count);
void batch_copy_rows(struct batch *to, const struct batch *from, const uint32_t *rows,
                     size_t count);

size_t batch_range_size(const struct batch *batch, size_t first, size_t count); /* In bytes. */
/* How many rows from first on fit into that many bytes; but at least one. */
size_t batch_rows_within(const struct batch *batch, size_t first, size_t bytes);

/* Both append encoded keys, from a batch that begins with the key's columns. */
void row_key(const struct schema *schema, const struct batch *batch, size_t row,
             struct buffer *out);
void batch_keys(const struct schema *schema, const struct batch *batch, struct vector *out);

/* Of a PHYS_BYTES vector without NULLs. */
static inline struct slice key_at(const struct vector *keys, size_t row) {
    const uint32_t *offsets = (const uint32_t *)keys->values.data;
    return slice_of(keys->bytes.data + offsets[row], offsets[row + 1] - offsets[row]);
}

/* The first of sorted keys, from first on, that is not below key; or keys->count. It takes the
 * longer the further that is. */
size_t keys_seek(const struct vector *keys, size_t first, struct slice key);
