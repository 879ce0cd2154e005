#include "base/alloc.h"

#include "base/buffer.h"
#include "base/error.h"

static void *or_abort(void *memory) {
    if (UNLIKELY(!memory)) panic(__FILE__, __LINE__, "out of memory");
    return memory;
}

void *xmalloc(size_t size) {
    return or_abort(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size) {
    return or_abort(calloc(count ? count : 1, size ? size : 1));
}

void *xrealloc(void *old, size_t size) {
    return or_abort(realloc(old, size ? size : 1));
}

void *xmemdup(const void *data, size_t size) {
    void *copy = xmalloc(size);
    copy_bytes(copy, data, size);
    return copy;
}

char *xstrdup(const char *text) {
    return xmemdup(text, strlen(text) + 1);
}

char *xformat(const char *format, ...) {
    struct buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vformat(&text, format, args);
    va_end(args);
    return (char *)text.data;
}
