#include "lake/parquet/encodings.h"

static void put_booleans(struct buffer *out, const struct vector *values) {
    size_t start = out->size;
    put_zeros(out, bitmap_size(values->count));
    uint8_t *bits = out->data + start;
    for (size_t i = 0; i < values->count; i++)
        bits[i / 8] |= (uint8_t)((values->values.data[i] != 0) << (i % 8));
}

static void put_strings(struct buffer *out, const struct vector *values) {
    size_t size = cells_size(values, 0, values->count);
    uint8_t *at = buffer_reserve(out, size + CELLS_PADDING);
    const uint32_t *offsets = cells_offsets(values);
    const uint8_t *bytes = values->bytes.data;
    for (size_t i = 0, count = values->count; i < count; i++) {
        uint32_t start = offsets[i], length = offsets[i + 1] - start;
        store_u32(at, length);
        copy_padded(at + sizeof length, bytes + start, length);
        at += sizeof length + length;
    }
    out->size += size;
}

void plain_put(struct buffer *out, const struct form *form, const struct vector *values) {
    if (form->type == STORED_BOOLEAN)
        put_booleans(out, values);
    else if (form->type == STORED_BYTES)
        put_strings(out, values);
    else
        form_store(form, values->values.data, values->count,
                   buffer_extend(out, values->count * form->width));
}

static void read_strings(struct reader *in, size_t count, struct vector *values) {
    in->overrun |= count * sizeof(uint32_t) > in->rest.size;
    if (in->overrun) return;
    struct reader rest = *in; /* A copy, which can stay in registers. */
    uint32_t *ends = (uint32_t *)buffer_extend(&values->values, count * sizeof *ends), end = 0;
    uint8_t *bytes = buffer_reserve(&values->bytes, rest.rest.size + CELLS_PADDING);
    for (size_t i = 0; i < count; i++) {
        struct slice value = read_bytes(&rest, read_u32le(&rest));
        if (value.size) copy_padded(bytes + end, value.data, value.size);
        ends[i] = end += (uint32_t)value.size;
    }
    values->bytes.size = end;
    values->count = count;
    *in = rest;
}

void plain_read(struct reader *in, const struct form *form, size_t count, struct vector *values) {
    if (form->type == STORED_BYTES) {
        read_strings(in, count, values);
        return;
    }
    bool is_bits = form->type == STORED_BOOLEAN;
    struct slice stored = read_bytes(in, is_bits ? bitmap_size(count) : count * form->width);
    if (stored.size == 0) return;
    uint8_t *out = buffer_extend(&values->values, count * physical_width(form->physical));
    values->count = count;
    if (is_bits)
        for (size_t i = 0; i < count; i++) out[i] = bitmap_get(stored.data, i);
    else
        form_load(form, stored.data, count, out);
}
