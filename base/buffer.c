#include "base/buffer.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/error.h"

void buffer_release(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_grow(struct buffer *buffer, size_t extra) {
    CHECK(extra <= SIZE_MAX / 2 - buffer->size);
    size_t doubled = MAX(buffer->capacity * 2, 64);
    buffer->capacity = MAX(buffer->size + extra, doubled);
    buffer->data = xrealloc(buffer->data, buffer->capacity);
}

void buffer_vformat(struct buffer *buffer, const char *format, va_list args) {
    va_list measured;
    va_copy(measured, args);
    /* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it loses track across va_copy. */
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    CHECK(length >= 0);
    size_t size = (size_t)length;
    vsnprintf((char *)buffer_reserve(buffer, size + 1), size + 1, format, args);
    buffer->size += size;
}

void buffer_format(struct buffer *buffer, const char *format, ...) {
    va_list args;
    va_start(args, format);
    buffer_vformat(buffer, format, args);
    va_end(args);
}
