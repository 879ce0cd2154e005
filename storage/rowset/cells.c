#include "storage/rowset/cells.h"

#include "storage/codec/kernels.h"
#include "storage/codec/prefetch.h"

void vector_retype(struct vector *vector, const struct column *column) {
    vector->physical = column->physical;
    vector->nullable = column->nullable;
    vector_clear(vector);
}

static void append_validity(struct vector *out, const uint8_t *nulls, size_t count) {
    put_zeros(&out->valid, bitmap_size(out->count + count) - out->valid.size);
    uint8_t *valid = out->valid.data;
    for (size_t i = 0; i < count;) {
        size_t bit = out->count + i;
        if (bit % 8 == 0 && i + 8 <= count) { /* The product gathers eight flags in its top byte. */
            valid[bit / 8] = (uint8_t) ~(load_u64(nulls + i) * 0x0102040810204080 >> 56);
            i += 8;
        } else {
            valid[bit / 8] |= (uint8_t)(!nulls[i++] << (bit % 8));
        }
    }
}

static inline void copy_fixed(uint8_t *to, const void *const *slots, size_t count, size_t width) {
    for (size_t i = 0; i < count; i++) memcpy(to + i * width, slots[i], width);
}

static void append_strings(struct vector *out, const void *const *slots, size_t count) {
    CHECK(count <= CELL_RUN);
    struct slice strings[CELL_RUN];
    for (size_t i = 0; i < count; i++) {
        strings[i] = *(const struct slice *)slots[i];
        __builtin_prefetch(strings[i].data);
    }
    uint32_t *ends = (uint32_t *)buffer_extend(&out->values, count * sizeof *ends);
    copy_strings(strings, count, ends, &out->bytes);
}

void vector_append_slots(struct vector *out, const void *const *slots, const uint8_t *nulls,
                         size_t count) {
    if (out->nullable) append_validity(out, nulls, count);
    size_t width = physical_width(out->physical);
    uint8_t *to = buffer_extend(&out->values, count * width);
    switch (width) { /* A constant width makes each copy one move. */
    case 0: append_strings(out, slots, count); break;
    case 1: copy_fixed(to, slots, count, 1); break;
    case 2: copy_fixed(to, slots, count, 2); break;
    case 4: copy_fixed(to, slots, count, 4); break;
    case 8: copy_fixed(to, slots, count, 8); break;
    default: copy_fixed(to, slots, count, 16); break;
    }
    out->count += count;
}

/* As copy_strings, but in one piece if they lie end to end, as those of one write mostly do. */
static void copy_neighbours(const struct slice *strings, size_t count, uint32_t *ends,
                            struct buffer *bytes) {
    uintptr_t start = (uintptr_t)strings[0].data, next = start;
    size_t done = 0;
    for (; done < count && (uintptr_t)strings[done].data == next; done++) {
        next += strings[done].size;
        ends[done] = (uint32_t)(bytes->size + (next - start));
    }
    put_bytes(bytes, slice_of(strings[0].data, next - start));
    copy_strings(strings + done, count - done, ends + done, bytes);
}

void vector_append_array(struct vector *out, const struct array *array, size_t first,
                         size_t count) {
    CHECK(array->physical == out->physical && out->nullable == (array->nulls != NULL));
    if (out->nullable) append_validity(out, array->nulls + first, count);
    size_t width = physical_width(out->physical);
    void *to = buffer_extend(&out->values, count * (width ?: sizeof(uint32_t)));
    if (width) memcpy(to, (const uint8_t *)array->values + first * width, count * width);
    for (size_t done = 0; !width && done < count; done += CELL_RUN)
        copy_neighbours((const struct slice *)array->values + first + done,
                        MIN(count - done, (size_t)CELL_RUN), (uint32_t *)to + done, &out->bytes);
    out->count += count;
}

static inline void copy_places(uint8_t *restrict to, const uint8_t *restrict from,
                               const uint32_t *places, size_t count, size_t width) {
    size_t i = 0, line = CACHE_LINE / MAX(width, sizeof(uint32_t));
    for (; i + line <= count; i += line) {
        prefetch_ahead(to + i * width);
        for (size_t j = 0; j < line; j++)
            memcpy(to + (i + j) * width, from + places[i + j] * width, width);
    }
    for (; i < count; i++) memcpy(to + i * width, from + places[i] * width, width);
}

static void copy_string_places(uint32_t *ends, struct buffer *bytes, struct vector *from,
                               const uint32_t *places, size_t count) {
    buffer_reserve(&from->bytes, SHORT_STRING_SIZE);
    buffer_reserve(bytes,
                   from->bytes.size * MIN(count, from->count) / MAX(from->count, 1) * 17 / 16);
    const uint32_t *offsets = (const uint32_t *)from->values.data;
    struct short_strings table = {from->bytes.data, offsets,
                                  kernels->longest_string(offsets, from->count)};
    if (table.longest == 1 && from->bytes.size == from->count) {
        set_even_ends(ends, count, bytes->size, 1);
        copy_places(buffer_extend(bytes, count), table.bytes, places, count, 1);
    } else if (table.longest <= SHORT_STRING_SIZE) {
        for (size_t i = 0; i < count; i += CELL_RUN)
            kernels->look_up_strings(places + i, MIN(count - i, (size_t)CELL_RUN), &table, ends + i,
                                     bytes);
    } else {
        for (size_t i = 0; i < count; i++) {
            const uint32_t *entry = &offsets[places[i]];
            put_bytes(bytes, slice_of(table.bytes + entry[0], entry[1] - entry[0]));
            ends[i] = (uint32_t)bytes->size;
        }
    }
    CHECK(bytes->size <= UINT32_MAX);
}

static bool has_nulls(const struct vector *vector) {
    uint8_t all = 0xff;
    for (size_t i = 0; i < vector->count / 8; i++) all &= vector->valid.data[i];
    size_t rest = vector->count % 8;
    return all != 0xff || (rest && vector->valid.data[vector->count / 8] != (1U << rest) - 1);
}

void vector_append_places(struct vector *out, struct vector *from, const uint32_t *places,
                          size_t count) {
    size_t first = out->count;
    void *to = vector_extend(out, count);
    const uint8_t *values = from->values.data;
    switch (physical_width(from->physical)) {
    case 0: copy_string_places(to, &out->bytes, from, places, count); break;
    case 1: copy_places(to, values, places, count, 1); break;
    case 2: copy_places(to, values, places, count, 2); break;
    case 4: copy_places(to, values, places, count, 4); break;
    case 8: copy_places(to, values, places, count, 8); break;
    default: copy_places(to, values, places, count, 16); break;
    }
    if (!from->nullable || !has_nulls(from)) return;
    for (size_t i = 0, row = first; i < count; i++, row++)
        out->valid.data[row / 8] ^=
            (uint8_t)(!bitmap_get(from->valid.data, places[i]) << (row % 8));
}
