/*     integers   block size, parts in a block, count, first value; then for each block its least
 *                difference, a width for each part, and the parts: differences less the least
 *     strings    as integers, how much each shares with the one before, and how much it adds;
 *                then what each adds
 */
#include "lake/parquet/encodings.h"
#include "lake/parquet/thrift.h"

enum {
    BLOCK = 128,
    PARTS = 4,
    PART = BLOCK / PARTS,
    MAX_WIDTH = 56, /* So that a packed value lies within one word. */
};

bool deltas_suit(const struct form *form, struct slice lowest, struct slice highest) {
    if (form->type != STORED_INT32 && form->type != STORED_INT64) return false;
    int bits = form->type == STORED_INT32 ? 30 : MAX_WIDTH - 1;
    return (value_to_integer(highest) - value_to_integer(lowest)) >> bits == 0;
}

static uint8_t *pack(uint8_t *out, const uint64_t *values, unsigned width) {
    uint64_t word = 0;
    for (unsigned i = 0, used = 0; i < PART; i++) {
        word |= values[i] << used;
        used += width;
        store_u64(out, word);
        out += used / 8;
        word >>= used & ~7U;
        used %= 8;
    }
    return out;
}

/* Of the count values that follow values[0]. */
static void put_block(struct buffer *out, const int64_t *values, size_t count) {
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < count; i++) least = MIN(least, values[i + 1] - values[i]);
    uint64_t rises[BLOCK];
    for (size_t i = 0; i < count; i++) rises[i] = (uint64_t)(values[i + 1] - values[i] - least);
    memset(rises + count, 0, (BLOCK - count) * sizeof *rises);

    put_zigzag(out, least);
    uint8_t *widths = buffer_reserve(out, PARTS + sizeof rises), *at = widths + PARTS;
    for (size_t part = 0; part < PARTS; part++) {
        uint64_t all = 0;
        for (size_t i = 0; i < PART; i++) all |= rises[part * PART + i];
        widths[part] = all ? (uint8_t)(64 - __builtin_clzll(all)) : 0;
        if (all) at = pack(at, rises + part * PART, widths[part]);
    }
    out->size += (size_t)(at - widths);
}

static void put_integers(struct buffer *out, const int64_t *values, size_t count) {
    put_varint(out, BLOCK);
    put_varint(out, PARTS);
    put_varint(out, count);
    put_zigzag(out, values[0]);
    for (size_t at = 0; at + 1 < count; at += BLOCK)
        put_block(out, values + at, MIN(count - 1 - at, BLOCK));
}

static void read_part(struct reader *in, unsigned width, uint64_t least, uint64_t *values,
                      size_t count) {
    in->overrun |= width > MAX_WIDTH;
    struct slice packed = read_bytes(in, width * PART / 8);
    uint64_t value = values[0];
    if (packed.size == 0) {
        for (size_t i = 1; i <= count; i++) values[i] = value += least;
        return;
    }
    uint64_t mask = ((uint64_t)1 << width) - 1;
    for (size_t i = 1, bit = 0; i <= count; i++, bit += width)
        values[i] = value += least + (load_u64(packed.data + bit / 8) >> (bit % 8) & mask);
}

static void read_integers(struct reader *in, uint64_t *values, size_t count) {
    uint64_t block = read_varint(in), parts = read_varint(in), total = read_varint(in);
    in->overrun |= block != BLOCK || parts != PARTS || total != count;
    values[0] = (uint64_t)read_zigzag(in);
    for (size_t at = 0; at + 1 < count && !in->overrun;) {
        uint64_t least = (uint64_t)read_zigzag(in);
        struct slice widths = read_bytes(in, PARTS);
        for (size_t part = 0; part < widths.size && at + 1 < count; part++, at += PART)
            read_part(in, widths.data[part], least, values + at, MIN(count - 1 - at, PART));
    }
}

/* Both are padded. */
static size_t shared_size(struct slice a, struct slice b) {
    size_t most = MIN(a.size, b.size);
    for (size_t at = 0; at < most; at += sizeof(uint64_t)) {
        uint64_t differs = load_u64(a.data + at) ^ load_u64(b.data + at);
        if (differs) return MIN(most, at + (size_t)__builtin_ctzll(differs) / 8);
    }
    return most;
}

static void put_strings(struct buffer *out, const struct vector *values, int64_t *shared) {
    size_t count = values->count;
    int64_t *added = shared + count;
    struct slice last = {0};
    for (size_t i = 0; i < count; i++) {
        struct slice value = cells_string(values, i);
        shared[i] = (int64_t)shared_size(last, value);
        added[i] = (int64_t)value.size - shared[i];
        last = value;
    }
    put_integers(out, shared, count);
    put_integers(out, added, count);
    uint8_t *at = buffer_reserve(out, values->bytes.size + CELLS_PADDING);
    const uint32_t *offsets = cells_offsets(values);
    const uint8_t *bytes = values->bytes.data;
    for (size_t i = 0; i < count; at += added[i++])
        copy_padded(at, bytes + offsets[i] + shared[i], (size_t)added[i]);
    out->size = (size_t)(at - out->data);
}

static void read_strings(struct reader *in, size_t count, size_t max_bytes, struct vector *values,
                         uint64_t *shared) {
    uint64_t *added = shared + count, total = 0, total_added = 0;
    read_integers(in, shared, count);
    read_integers(in, added, count);
    for (size_t i = 0, last = 0; i < count && !in->overrun; i++) {
        in->overrun |= shared[i] > last || added[i] > max_bytes;
        total += last = shared[i] + added[i];
        total_added += added[i];
    }
    in->overrun |= total > max_bytes;
    const uint8_t *from = in->rest.data;
    read_bytes(in, total_added);
    if (in->overrun) return;

    uint32_t *ends = (uint32_t *)buffer_extend(&values->values, count * sizeof *ends);
    uint8_t *bytes = buffer_reserve(&values->bytes, total + CELLS_PADDING);
    for (size_t i = 0, last = 0, at = 0; i < count; from += added[i++]) {
        /* These overlap only in the padding, which is then written over. */
        for (size_t done = 0; done < shared[i]; done += CELLS_PADDING)
            memmove(bytes + at + done, bytes + last + done, CELLS_PADDING);
        copy_padded(bytes + at + shared[i], from, added[i]);
        last = at;
        at += shared[i] + added[i];
        ends[i] = (uint32_t)at;
    }
    values->bytes.size = total;
}

static void *wide_integers(struct buffer *scratch, size_t count) {
    scratch->size = 0;
    return buffer_reserve(scratch, count * sizeof(int64_t));
}

void deltas_put(struct buffer *out, const struct vector *values, struct buffer *scratch) {
    size_t count = values->count, width = physical_width(values->physical);
    int64_t *wide = wide_integers(scratch, width ? count : 2 * count);
    const uint8_t *narrow = values->values.data;
    if (width == 0) {
        put_strings(out, values, wide);
        return;
    }
    if (width == 8)
        memcpy(wide, narrow, count * width);
    else if (width == 4)
        for (size_t i = 0; i < count; i++) wide[i] = (int32_t)load_u32(narrow + 4 * i);
    else
        for (size_t i = 0; i < count; i++)
            wide[i] = (int64_t)value_to_integer(slice_of(narrow + i * width, width));
    put_integers(out, wide, count);
}

void deltas_read(struct reader *in, size_t count, size_t max_bytes, struct vector *values,
                 struct buffer *scratch) {
    size_t width = physical_width(values->physical);
    uint64_t *wide = wide_integers(scratch, width ? count : 2 * count);
    values->count = count;
    if (width == 0) {
        read_strings(in, count, max_bytes, values, wide);
        return;
    }
    read_integers(in, wide, count);
    if (in->overrun) return;
    uint8_t *narrow = buffer_extend(&values->values, count * width);
    if (width == 8)
        memcpy(narrow, wide, count * width);
    else if (width == 4)
        for (size_t i = 0; i < count; i++) store_u32(narrow + 4 * i, (uint32_t)wide[i]);
    else
        for (size_t i = 0; i < count; i++) memcpy(narrow + i * width, &wide[i], width);
}
