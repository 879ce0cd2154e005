/* buffer.h: bytes that grow at the end. Zero is an empty buffer, and growth moves the bytes.
 * reader.h parses what the put_ functions write. */
#pragma once

#include <stdarg.h>

#include "base/slice.h"

struct buffer {
    uint8_t *data; /* From malloc, so an owner may take it and free() it. */
    size_t size, capacity;
};

void buffer_release(struct buffer *buffer); /* Leaves it empty and usable. */
void buffer_grow(struct buffer *buffer, size_t extra);
/* Appends text. A NUL follows it, not counted in size. */
PRINTF(2, 3) void buffer_format(struct buffer *buffer, const char *format, ...);
PRINTF(2, 0) void buffer_vformat(struct buffer *buffer, const char *format, va_list args);

/* Makes room for extra more bytes and returns where they would start. */
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t extra) {
    if (UNLIKELY(!buffer->data || extra > buffer->capacity - buffer->size))
        buffer_grow(buffer, extra);
    return buffer->data + buffer->size;
}

/* Appends size bytes for the caller to fill. */
static inline uint8_t *buffer_extend(struct buffer *buffer, size_t size) {
    uint8_t *start = buffer_reserve(buffer, size);
    buffer->size += size;
    return start;
}

static inline struct slice buffer_slice(const struct buffer *buffer) {
    return (struct slice){buffer->data, buffer->size};
}

static inline void put_bytes(struct buffer *out, struct slice bytes) {
    copy_bytes(buffer_extend(out, bytes.size), bytes.data, bytes.size);
}

static inline void put_zeros(struct buffer *out, size_t size) {
    memset(buffer_extend(out, size), 0, size);
}

static inline void put_u8(struct buffer *out, uint8_t value) {
    *buffer_extend(out, 1) = value;
}

static inline void put_u16le(struct buffer *out, uint16_t value) {
    store_u16(buffer_extend(out, 2), value);
}

static inline void put_u32le(struct buffer *out, uint32_t value) {
    store_u32(buffer_extend(out, 4), value);
}

static inline void put_u64le(struct buffer *out, uint64_t value) {
    store_u64(buffer_extend(out, 8), value);
}

static inline void put_varint(struct buffer *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) put_u8(out, (uint8_t)(value | 0x80));
    put_u8(out, (uint8_t)value);
}

static inline void put_sized(struct buffer *out, struct slice bytes) {
    put_varint(out, bytes.size);
    put_bytes(out, bytes);
}
