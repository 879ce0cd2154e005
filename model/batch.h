/* batch.h: rows held as columns. The layout is that of Kudu's columnar replies and, but for BOOL
 * and narrow decimals, of Arrow, so a scan decodes straight into what is sent.
 *
 *     values   fixed types: count values, zero where NULL.  PHYS_BYTES: count + 1 u32 offsets
 *     bytes    PHYS_BYTES: the strings, end to end
 *     valid    if nullable: count bits, set where NOT NULL; the spare bits are zero
 *
 * Kernels may append to the buffers directly, keeping these rules and count. */
#pragma once

#include "base/bitmap.h"
#include "model/schema.h"

struct vector {
    enum physical physical;
    bool nullable;
    size_t count;
    struct buffer values, bytes, valid;
};

void vector_init(struct vector *vector, enum physical physical, bool nullable);
void vector_clear(struct vector *vector); /* Keeps its memory. */
void vector_release(struct vector *vector);
void vector_append(struct vector *vector, struct cell cell); /* A value or NULL. */
void vector_append_repeated(struct vector *vector, struct cell cell, size_t count);
size_t vector_size(const struct vector *vector); /* Bytes in use. */

/* Good until the vector next changes. */
static inline struct cell vector_cell(const struct vector *vector, size_t row) {
    if (vector->nullable && !bitmap_get(vector->valid.data, row)) return cell_null();
    size_t width = physical_width(vector->physical);
    if (width) return cell_of(slice_of(vector->values.data + row * width, width));
    const uint32_t *offsets = (const uint32_t *)vector->values.data;
    return cell_of(slice_of(vector->bytes.data + offsets[row], offsets[row + 1] - offsets[row]));
}

struct batch {
    struct vector *columns;
    size_t column_count;
    size_t row_count; /* Kept apart, since a batch that only counts rows has no columns. */
};

/* One vector for each of the given columns of schema, or for all of them if columns is NULL. */
void batch_init(struct batch *batch, const struct schema *schema, const size_t *columns,
                size_t column_count);
void batch_clear(struct batch *batch);
void batch_release(struct batch *batch); /* Also fine on a zeroed batch. */
size_t batch_size(const struct batch *batch);

/* Appends the batch to rows and indirect in Kudu's row-wise layout: every cell, then a bitmap with
 * bits set for NULL if any column is nullable. A string is a u64 offset and size into indirect.
 * padding, unless NULL, has for each column the number of zeros that follow its cells. */
void batch_to_rows(const struct batch *batch, const uint8_t *padding, struct buffer *rows,
                   struct buffer *indirect);
/* The sum of a hash of each row, so that neither their order nor their division into batches
 * matters. */
uint64_t batch_checksum(const struct batch *batch);
