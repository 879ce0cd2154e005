#include "storage/rowset/cells.h"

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
    for (size_t i = 0; i < count; i++) memcpy(to + i * width, from + places[i] * width, width);
}

/* Each string is copied as if it had copy_size bytes, unless that is 0. None has more than longest.
 */
static inline void copy_strings_as(size_t copy_size, size_t longest, uint32_t *ends,
                                   struct buffer *bytes, const struct vector *from,
                                   const uint32_t *places, size_t count) {
    const uint32_t *offsets = (const uint32_t *)from->values.data;
    const uint8_t *source = from->bytes.data;
    size_t run = copy_size ? CELL_RUN : 1;
    for (size_t i = 0; i < count;) {
        buffer_reserve(bytes, run * longest + copy_size);
        uint8_t *to = bytes->data;
        size_t end = bytes->size;
        for (size_t stop = MIN(i + run, count); i < stop; i++) {
            const uint32_t *entry = &offsets[places[i]];
            size_t start = entry[0], size = entry[1] - start;
            memcpy(to + end, source + start, copy_size ?: size);
            end += size;
            ends[i] = (uint32_t)end;
        }
        bytes->size = end;
    }
    CHECK(bytes->size <= UINT32_MAX);
}

static void copy_string_places(uint32_t *ends, struct buffer *bytes, struct vector *from,
                               const uint32_t *places, size_t count) {
    enum { SHORT = 8, MEDIUM = 32, LONG = 64 };
    buffer_reserve(&from->bytes, LONG);
    if (count >= from->count) buffer_reserve(bytes, from->bytes.size + from->bytes.size / 16);
    const uint32_t *offsets = (const uint32_t *)from->values.data;
    uint32_t longest = 0;
    for (size_t i = 0; i < from->count; i++) longest = MAX(longest, offsets[i + 1] - offsets[i]);
    if (longest == 1 && from->bytes.size == from->count) {
        for (size_t i = 0, start = bytes->size; i < count; i++) ends[i] = (uint32_t)(start + i + 1);
        copy_places(buffer_extend(bytes, count), from->bytes.data, places, count, 1);
    } else if (longest <= SHORT) {
        copy_strings_as(SHORT, longest, ends, bytes, from, places, count);
    } else if (longest <= MEDIUM) {
        copy_strings_as(MEDIUM, longest, ends, bytes, from, places, count);
    } else if (longest <= LONG) {
        copy_strings_as(LONG, longest, ends, bytes, from, places, count);
    } else {
        copy_strings_as(0, longest, ends, bytes, from, places, count);
    }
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
