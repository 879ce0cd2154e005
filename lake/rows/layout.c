#include "lake/rows/layout.h"

#include "model/key.h"

void row_layout_init_batch(const struct row_layout *layout, struct batch *batch) {
    const struct schema *schema = layout->schema;
    size_t count = schema->column_count + layout->further_count + layout->marks_deleted;
    *batch = (struct batch){xcalloc(count, sizeof(struct vector)), count, 0};
    struct vector *next = batch->columns;
    for (size_t i = 0; i < schema->column_count; i++)
        vector_init(next++, schema->columns[i].physical, schema->columns[i].nullable);
    for (size_t i = 0; i < layout->further_count; i++)
        vector_init(next++, type_physical(layout->further[i].type), layout->further[i].nullable);
    if (layout->marks_deleted) vector_init(next, PHYS_I8, false);
}

void batch_init_like(struct batch *batch, const struct batch *model, size_t count, size_t keys) {
    *batch = (struct batch){xcalloc(count + keys, sizeof(struct vector)), count + keys, 0};
    for (size_t i = 0; i < count; i++)
        vector_init(&batch->columns[i], model->columns[i].physical, model->columns[i].nullable);
    for (size_t i = count; i < count + keys; i++)
        vector_init(&batch->columns[i], PHYS_BYTES, false);
}

void batch_swap(struct batch *a, struct batch *b) {
    for (size_t i = 0; i < MIN(a->column_count, b->column_count); i++) {
        struct vector held = a->columns[i];
        a->columns[i] = b->columns[i];
        b->columns[i] = held;
    }
    size_t row_count = a->row_count;
    a->row_count = b->row_count;
    b->row_count = row_count;
}

/* Copying, a column at a time */

void ranges_add_row(range_list *ranges, const struct batch *batch, size_t row) {
    struct row_range *last = ranges->count ? &VEC_LAST(ranges) : NULL;
    if (last && last->batch == batch && last->first + last->count == row)
        last->count++;
    else
        VEC_PUSH(ranges, (struct row_range){batch, (uint32_t)row, 1});
}

static const uint32_t *offsets_of(const struct vector *vector) {
    return (const uint32_t *)vector->values.data;
}

static inline __attribute__((always_inline)) void
copy_fixed(uint8_t *at, size_t width, const range_list *ranges, size_t column) {
    VEC_EACH (range, ranges) {
        const uint8_t *from = range->batch->columns[column].values.data + range->first * width;
        if (range->count == 1)
            memcpy(at, from, width);
        else
            memcpy(at, from, range->count * width);
        at += range->count * width;
    }
}

static void copy_strings(struct vector *to, size_t rows, const range_list *ranges, size_t column) {
    uint32_t *ends = (uint32_t *)buffer_extend(&to->values, rows * sizeof *ends);
    VEC_EACH (range, ranges) {
        const struct vector *from = &range->batch->columns[column];
        const uint32_t *offsets = offsets_of(from) + range->first;
        for (size_t i = 1; i <= range->count; i++)
            *ends++ = (uint32_t)to->bytes.size + (offsets[i] - offsets[0]);
        put_bytes(&to->bytes,
                  slice_of(from->bytes.data + offsets[0], offsets[range->count] - offsets[0]));
    }
    CHECK(to->bytes.size <= UINT32_MAX);
}

static void copy_validity(struct vector *to, size_t rows, const range_list *ranges, size_t column) {
    put_zeros(&to->valid, bitmap_size(to->count + rows) - to->valid.size);
    uint8_t *valid = to->valid.data;
    size_t at = to->count;
    VEC_EACH (range, ranges) {
        const struct vector *from = &range->batch->columns[column];
        for (size_t row = range->first; row < range->first + range->count; row++, at++) {
            bool is_value = !from->nullable || bitmap_get(from->valid.data, row);
            valid[at / 8] |= (uint8_t)(is_value << (at % 8));
        }
    }
}

static void copy_column(struct vector *to, size_t rows, const range_list *ranges, size_t column) {
    size_t width = physical_width(to->physical);
    uint8_t *at = buffer_extend(&to->values, rows * width);
    switch (width) {
    case 1: copy_fixed(at, 1, ranges, column); break;
    case 2: copy_fixed(at, 2, ranges, column); break;
    case 4: copy_fixed(at, 4, ranges, column); break;
    case 8: copy_fixed(at, 8, ranges, column); break;
    case 16: copy_fixed(at, 16, ranges, column); break;
    default: copy_strings(to, rows, ranges, column);
    }
    if (to->nullable) copy_validity(to, rows, ranges, column);
    to->count += rows;
}

void batch_copy_ranges(struct batch *to, const range_list *ranges) {
    size_t rows = 0;
    VEC_EACH (range, ranges) rows += range->count;
    if (rows == 0) return;
    for (size_t i = 0; i < to->column_count; i++) copy_column(&to->columns[i], rows, ranges, i);
    to->row_count += rows;
}

void batch_copy_range(struct batch *to, const struct batch *from, size_t first, size_t count) {
    struct row_range range = {from, (uint32_t)first, (uint32_t)count};
    batch_copy_ranges(to, &(range_list){&range, 1, 1});
}

void batch_copy_rows(struct batch *to, const struct batch *from, const uint32_t *rows,
                     size_t count) {
    range_list ranges = {0};
    for (size_t i = 0; i < count; i++) ranges_add_row(&ranges, from, rows[i]);
    batch_copy_ranges(to, &ranges);
    VEC_RELEASE(&ranges);
}

size_t batch_range_size(const struct batch *batch, size_t first, size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < batch->column_count; i++) {
        const struct vector *vector = &batch->columns[i];
        size += count * (physical_width(vector->physical) ?: sizeof(uint32_t));
        if (vector->physical == PHYS_BYTES)
            size += offsets_of(vector)[first + count] - offsets_of(vector)[first];
    }
    return size;
}

size_t batch_rows_within(const struct batch *batch, size_t first, size_t bytes) {
    size_t low = 1, high = batch->row_count - first;
    while (low < high) {
        size_t middle = high - (high - low) / 2;
        if (batch_range_size(batch, first, middle) <= bytes)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* Keys */

void row_key(const struct schema *schema, const struct batch *batch, size_t row,
             struct buffer *out) {
    for (size_t i = 0; i < schema->key_count; i++)
        key_append(out, schema->columns[i].physical,
                   cell_value(vector_cell(&batch->columns[i], row)), i + 1 == schema->key_count);
}

void batch_keys(const struct schema *schema, const struct batch *batch, struct vector *out) {
    for (size_t row = 0; row < batch->row_count; row++) {
        row_key(schema, batch, row, &out->bytes);
        put_u32le(&out->values, (uint32_t)out->bytes.size);
    }
    out->count += batch->row_count;
}

size_t keys_seek(const struct vector *keys, size_t first, struct slice key) {
    size_t low = first, high = first; /* All below low are less; the one at high may not be. */
    for (size_t step = 1; high < keys->count && slice_compare(key_at(keys, high), key) < 0;
         step *= 2) {
        low = high + 1;
        high = MIN(high + step, keys->count);
    }
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (slice_compare(key_at(keys, middle), key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
