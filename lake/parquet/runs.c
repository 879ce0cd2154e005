/* A sequence of runs, each of which starts with a varint:
 *
 *     count << 1         then one value, in as many whole bytes as the width needs
 *     groups << 1 | 1    then that many groups of eight values, packed from the lowest bit up
 */
#include "lake/parquet/encodings.h"

enum {
    GROUP = 8,
    MAX_WIDTH = 16,
    MIN_RUN_BITS = 128, /* A shorter run saves less than it costs zstd and the readers. */
};

/* Levels are one bit wide, so a bitmap is a packed run as it stands. Zstd finds the runs in it. */
void levels_put(struct buffer *out, const uint8_t *valid, size_t rows, size_t present) {
    size_t start = out->size;
    put_u32le(out, 0);
    if (present == 0 || present == rows) {
        put_varint(out, rows << 1);
        put_u8(out, present > 0);
    } else {
        put_varint(out, bitmap_size(rows) << 1 | 1);
        put_bytes(out, slice_of(valid, bitmap_size(rows)));
    }
    store_u32(out->data + start, (uint32_t)(out->size - start - sizeof(uint32_t)));
}

size_t levels_read(struct reader *in, size_t rows, struct buffer *valid) {
    struct reader levels = {.rest = read_bytes(in, read_u32le(in))};
    uint64_t header = read_varint(&levels);
    bool is_run = header == rows << 1;
    struct slice bits = read_bytes(&levels, is_run ? 1 : bitmap_size(rows));
    in->overrun |= !bits.size || levels.rest.size || (!is_run && header != (bits.size << 1 | 1));
    if (in->overrun) return 0;
    valid->size = 0;
    if (is_run) return bits.data[0] ? rows : 0;
    put_bytes(valid, bits);
    return bits_count(bits.data, 0, rows);
}

static unsigned width_of(size_t entries) {
    return entries <= 2 ? 1 : 64 - (unsigned)__builtin_clzll(entries - 1);
}

static void put_run(struct buffer *out, uint16_t index, size_t count, unsigned width) {
    put_varint(out, count << 1);
    put_bytes(out, slice_of(&index, DIV_CEIL(width, 8)));
}

static uint64_t pack_four(const uint16_t *indices, unsigned width) {
    uint64_t word = load_u64(indices), even = 0x0000ffff0000ffff;
    word = (word & even) | (word >> 16 & even) << width;
    return (uint32_t)word | word >> 32 << 2 * width;
}

static void put_packed(struct buffer *out, const uint16_t *indices, size_t count, unsigned width) {
    if (count == 0) return;
    size_t groups = DIV_CEIL(count, GROUP);
    put_varint(out, groups << 1 | 1);
    uint8_t *at = buffer_reserve(out, groups * width + MAX_WIDTH);
    for (size_t i = 0; i < groups; i++, indices += GROUP, at += width) {
        uint64_t low = pack_four(indices, width), high = pack_four(indices + 4, width);
        store_u64(at, low | high << (4 * width - 1) << 1);
        store_u64(at + 8, high >> (64 - 4 * width));
    }
    out->size += groups * width;
}

/* How many of the count indices equal the first, if a whole group of them does. */
static size_t run_length(const uint16_t *indices, size_t count) {
    uint64_t four = indices[0] * 0x0001000100010001UL;
    if (count < GROUP || (load_u64(indices) ^ four) | (load_u64(indices + 4) ^ four)) return 0;
    size_t length = GROUP;
    while (length + 4 <= count && load_u64(indices + length) == four) length += 4;
    while (length < count && indices[length] == indices[0]) length++;
    return length;
}

void indices_put(struct buffer *out, uint16_t *indices, size_t count, size_t entries) {
    unsigned width = width_of(entries);
    put_u8(out, (uint8_t)width);
    memset(indices + count, 0, GROUP * sizeof *indices);
    size_t written = 0;
    for (size_t at = 0; at < count;) {
        size_t length = run_length(indices + at, count - at);
        if (length * width < MIN_RUN_BITS) {
            at += MAX(length / GROUP, 1) * GROUP;
            continue;
        }
        put_packed(out, indices + written, at - written, width);
        put_run(out, indices[at], length, width);
        written = at += length;
    }
    put_packed(out, indices + written, count - written, width);
}

void indices_put_run(struct buffer *out, uint16_t index, size_t count, size_t entries) {
    put_u8(out, (uint8_t)width_of(entries));
    put_run(out, index, count, width_of(entries));
}

static void unpack(const uint8_t *packed, size_t groups, unsigned width, uint16_t *indices) {
    uint64_t mask = ((uint64_t)1 << width) - 1;
    for (size_t i = 0; i < groups; i++, packed += width, indices += GROUP) {
        uint64_t low = load_u64(packed), high = load_u64(packed + width / 2) >> (width % 2 * 4);
        for (unsigned k = 0; k < 4; k++) {
            indices[k] = (uint16_t)(low >> k * width & mask);
            indices[k + 4] = (uint16_t)(high >> k * width & mask);
        }
    }
}

/* Returns the number of indices, which the padding of a last group may take past `left`. */
static size_t read_run(struct reader *in, size_t left, unsigned width, uint16_t *indices) {
    uint64_t header = read_varint(in), count = header >> 1;
    bool is_packed = header & 1;
    in->overrun |= count == 0 || count > (is_packed ? DIV_CEIL(left, GROUP) : left);
    struct slice bytes = read_bytes(in, is_packed ? count * width : DIV_CEIL(width, 8));
    if (bytes.size == 0) return 0;
    if (is_packed) {
        unpack(bytes.data, count, width, indices);
        return count * GROUP;
    }
    uint16_t index = bytes.size == 1 ? bytes.data[0] : load_u16(bytes.data);
    for (size_t i = 0; i < count; i++) indices[i] = index;
    return count;
}

void indices_read(struct reader *in, size_t count, size_t entries, uint16_t *indices) {
    unsigned width = read_u8(in);
    in->overrun |= width == 0 || width > MAX_WIDTH;
    for (size_t at = 0; at < count && !in->overrun;)
        at += read_run(in, count - at, width, indices + at);
    if (in->overrun || count == 0) return;
    uint16_t highest = 0;
    for (size_t i = 0; i < count; i++) highest = MAX(highest, indices[i]);
    in->overrun = highest >= entries;
}
