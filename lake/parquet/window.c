#include "lake/parquet/window.h"

struct error *window_move(struct window *window, const struct parquet_source *source,
                          uint64_t offset, size_t size) {
    struct buffer *bytes = &window->bytes;
    size_t kept = 0;
    if (window_has(window, offset, 1)) {
        kept = MIN(size, window->offset + bytes->size - offset);
        memmove(bytes->data, bytes->data + (offset - window->offset), kept);
    }
    if (size > bytes->capacity || size < bytes->capacity / 2) { /* Doubling would waste memory. */
        bytes->data = xrealloc(bytes->data, size);
        bytes->capacity = size;
    }
    window->offset = offset;
    bytes->size = kept;
    if (kept < size)
        TRY(source->read(source, source->start + offset + kept, bytes->data + kept, size - kept));
    bytes->size = size;
    return NULL;
}
