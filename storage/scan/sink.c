#include "storage/scan/sink.h"

enum {
    FIRST_ROWS = 64,         /* Until some have been measured, rows could be of any size. */
    SAMPLE_BYTES = 16 * KIB, /* Fewer rows than those, and fewer bytes than this, say little. */
    MOST_ROWS = 1 << 30,
};

size_t sink_room(const struct sink *sink) {
    bool is_full = sink->size >= sink->target_bytes;
    if (is_full && sink->batch->row_count > sink->rows_before) return 0;
    double bytes = is_full ? 0 : (double)(sink->target_bytes - sink->size);
    /* A little too many, since a read of a few more would visit every column again. */
    double rows = sink->row_bytes > 0 ? 1.01 * bytes / sink->row_bytes + 1 : FIRST_ROWS;
    return MIN((size_t)MIN(rows, MOST_ROWS), sink->rows_left);
}

static void reserve_times(struct buffer *buffer, double factor) {
    size_t expected = (size_t)((double)buffer->size * factor);
    if (buffer->capacity >= expected) return;
    /* Decoders of strings ask for more than they will use. */
    buffer_reserve(buffer, expected - buffer->size + expected / 16 + MIN(expected / 2, 16 * KIB));
}

/* A batch that grew by doubling would be copied about once over. So once it has shown its
 * proportions, it gets all its memory. */
static void reserve_rest(const struct sink *sink) {
    struct batch *batch = sink->batch;
    double factor = MIN((double)sink->target_bytes / (double)sink->size,
                        1 + (double)sink->rows_left / (double)batch->row_count);
    for (size_t i = 0; factor > 2 && i < batch->column_count; i++) {
        reserve_times(&batch->columns[i].values, factor);
        reserve_times(&batch->columns[i].bytes, factor);
    }
}

void sink_count(struct sink *sink, size_t rows) {
    if (rows == 0) return;
    sink->batch->row_count += rows;
    if (sink->deleted)
        vector_append_repeated(sink->deleted, cell_of(slice_of(&(bool){false}, 1)),
                               sink->batch->row_count - sink->deleted->count);
    size_t before = sink->size, telling = sink->target_bytes / 16;
    sink->size = batch_size(sink->batch);
    sink->rows_left -= rows;
    size_t bytes = sink->size - before;
    if (sink->row_bytes == 0 || rows >= FIRST_ROWS || bytes >= MIN(SAMPLE_BYTES, telling))
        sink->row_bytes = (double)MAX(bytes, rows) / (double)rows;
    if (before < telling && sink->size >= telling) reserve_rest(sink);
}

void sink_set_last_key(struct sink *sink, struct slice key) {
    sink->has_last_key = true;
    sink->last_key.size = 0;
    put_bytes(&sink->last_key, key);
}
