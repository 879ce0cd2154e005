#include "lake/parquet/window.h"

/* Starts the window at offset with what it has from there on, and room for exactly size bytes. */
static void slide(struct window *window, uint64_t offset, size_t size) {
    struct buffer *bytes = &window->bytes;
    size_t kept = 0;
    if (window_has(window, offset, 1)) {
        kept = MIN(size, window->offset + bytes->size - offset);
        memmove(bytes->data, bytes->data + (offset - window->offset), kept);
    }
    *window = (struct window){offset, {xrealloc(bytes->data, size), kept, size}};
}

struct error *window_move(struct window *window, const struct parquet_source *source,
                          uint64_t offset, size_t size) {
    slide(window, offset, size);
    struct buffer *bytes = &window->bytes;
    if (bytes->size < size)
        TRY(source->read(source, source->start + offset + bytes->size, bytes->data + bytes->size,
                         size - bytes->size));
    bytes->size = size;
    return NULL;
}

void window_drop_before(struct window *window, uint64_t offset) {
    if (window_has(window, offset, 0))
        slide(window, offset, window->offset + window->bytes.size - offset);
}
