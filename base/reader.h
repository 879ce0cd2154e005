/* reader.h: the only way to parse bytes from a disk or a wire. Reading past the end yields zeros
 * and sets overrun, which sticks: read on, then test once. buffer.h writes the same forms. */
#pragma once

#include "base/slice.h"

struct reader {
    struct slice rest;
    bool overrun;
};

static inline struct slice read_bytes(struct reader *in, size_t size) {
    in->overrun |= size > in->rest.size;
    if (in->overrun || size == 0) return (struct slice){0};
    struct slice taken = {in->rest.data, size};
    in->rest = (struct slice){taken.data + size, in->rest.size - size};
    return taken;
}

static inline uint8_t read_u8(struct reader *in) {
    struct slice bytes = read_bytes(in, 1);
    return bytes.size ? bytes.data[0] : 0;
}

static inline uint16_t read_u16le(struct reader *in) {
    struct slice bytes = read_bytes(in, 2);
    return bytes.size ? load_u16(bytes.data) : 0;
}

static inline uint32_t read_u32le(struct reader *in) {
    struct slice bytes = read_bytes(in, 4);
    return bytes.size ? load_u32(bytes.data) : 0;
}

static inline uint64_t read_u64le(struct reader *in) {
    struct slice bytes = read_bytes(in, 8);
    return bytes.size ? load_u64(bytes.data) : 0;
}

/* Seven bits to a byte, lowest first, as in protobuf. */
static inline uint64_t read_varint(struct reader *in) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = read_u8(in);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return value;
    }
    in->overrun = true;
    return 0;
}

/* A varint size, then that many bytes. */
static inline struct slice read_sized(struct reader *in) {
    return read_bytes(in, read_varint(in));
}

/* A varint count of items that take at least item_size bytes each. A count that the rest cannot
 * hold is an overrun, so the result may size an allocation. */
static inline size_t read_count(struct reader *in, size_t item_size) {
    uint64_t count = read_varint(in);
    in->overrun |= count > in->rest.size / item_size;
    return in->overrun ? 0 : count;
}
