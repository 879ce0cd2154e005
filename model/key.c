#include "model/key.h"

static inline void append_integer(struct buffer *out, struct slice value) {
    uint8_t *at = buffer_extend(out, value.size);
    if (value.size == 8) {
        key_store_integer(at, load_u64(value.data), 8);
    } else if (value.size == 4) {
        key_store_integer(at, load_u32(value.data), 4);
    } else {
        for (size_t i = 0; i < value.size; i++) at[i] = value.data[value.size - 1 - i];
        at[0] ^= 0x80;
    }
}

static void append_escaped(struct buffer *out, struct slice value) {
    uint8_t *start = buffer_reserve(out, 2 * value.size + 2), *at = start;
    for (size_t i = 0; i < value.size; i++)
        if ((*at++ = value.data[i]) == 0) *at++ = 1;
    store_u16(at, 0);
    out->size += (size_t)(at + 2 - start);
}

void key_append(struct buffer *out, enum physical physical, struct slice value, bool last) {
    if (physical != PHYS_BYTES)
        append_integer(out, value);
    else if (last)
        put_bytes(out, value);
    else
        append_escaped(out, value);
}

void key_encode(const struct schema *schema, const struct cell *row, struct buffer *out) {
    for (size_t i = 0; i < schema->key_count; i++)
        key_append(out, schema->columns[i].physical, cell_value(row[i]),
                   i + 1 == schema->key_count);
}

void key_encode_columns(const struct schema *schema, struct key_columns columns,
                        const struct cell *row, struct buffer *out) {
    for (size_t i = 0; i < columns.count; i++) {
        size_t column = columns.indexes[i];
        key_append(out, schema->columns[column].physical, cell_value(row[column]),
                   i + 1 == columns.count);
    }
}

static struct slice read_integer(struct reader *in, size_t width, struct arena *arena) {
    struct slice bytes = read_bytes(in, width);
    if (bytes.size == 0) return bytes;
    uint8_t *value = arena_alloc(arena, width);
    for (size_t i = 0; i < bytes.size; i++) value[i] = bytes.data[width - 1 - i];
    value[width - 1] ^= 0x80;
    return slice_of(value, width);
}

static struct slice read_escaped(struct reader *in, struct arena *arena) {
    struct buffer value CLEANUP(buffer_release) = {0};
    while (!in->overrun) {
        uint8_t byte = read_u8(in);
        if (byte == 0) {
            uint8_t escape = read_u8(in);
            in->overrun |= escape > 1;
            if (escape != 1) break;
        }
        put_u8(&value, byte);
    }
    return arena_copy(arena, buffer_slice(&value));
}

static struct cell read_column(struct reader *in, const struct column *column, bool last,
                               struct arena *arena) {
    if (column->width) return cell_of(read_integer(in, column->width, arena));
    return cell_of(last ? arena_copy(arena, read_bytes(in, in->rest.size))
                        : read_escaped(in, arena));
}

struct error *key_decode_columns(const struct schema *schema, struct key_columns columns,
                                 struct slice key, struct arena *arena, struct cell *row) {
    struct reader in = {.rest = key};
    for (size_t i = 0; i < columns.count; i++) {
        size_t column = columns.indexes[i];
        row[column] = read_column(&in, &schema->columns[column], i + 1 == columns.count, arena);
    }
    if (!in.overrun && in.rest.size == 0) return NULL;
    return error_new(ERR_INVALID, "encoded key does not fit its columns");
}

bool key_range_contains(struct key_range range, struct slice key) {
    return slice_compare(key, range.lower) >= 0 &&
           (range.upper.size == 0 || slice_compare(key, range.upper) < 0);
}

bool key_range_is_empty(struct key_range range) {
    return range.upper.size > 0 && slice_compare(range.lower, range.upper) >= 0;
}

struct key_range key_range_intersect(struct key_range a, struct key_range b) {
    if (slice_compare(b.lower, a.lower) > 0) a.lower = b.lower;
    if (b.upper.size && (a.upper.size == 0 || slice_compare(b.upper, a.upper) < 0))
        a.upper = b.upper;
    return a;
}

static int by_index(const void *a, const void *b) {
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

void key_indexes_sort(uint32_t *indexes, size_t count) {
    qsort(indexes, count, sizeof *indexes, by_index);
}
