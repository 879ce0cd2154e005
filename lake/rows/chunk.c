#include "lake/rows/chunk.h"

#include "base/courtesy.h"

enum {
    MEMORY_SHARE = 4,
    MAX_CHUNK_BYTES = 1 * GIB, /* A vector's offsets have 32 bits. */
    MATCHING_BYTES = 32,       /* What finding a row takes, besides the row and its key. */
};

void chunk_init(struct chunk *chunk, const struct lake_task *task, struct row_source *source) {
    *chunk = (struct chunk){.has_next = true, .task = task, .source = source};
    struct row_layout layout = {task->schema, .marks_deleted = task->since != 0};
    row_layout_init_batch(&layout, &chunk->rows);
    vector_init(&chunk->keys, PHYS_BYTES, false);
}

static bool is_full(const struct chunk *chunk) {
    size_t rows = chunk->rows.row_count;
    size_t size = batch_size(&chunk->rows) + vector_size(&chunk->keys) + rows * MATCHING_BYTES;
    return rows > 0 && size >= MIN(chunk->task->memory_bytes / MEMORY_SHARE, MAX_CHUNK_BYTES);
}

struct error *chunk_next(struct chunk *chunk) {
    struct batch part CLEANUP(batch_release);
    batch_init_like(&part, &chunk->rows, chunk->rows.column_count, 0);
    batch_clear(&chunk->rows);
    vector_clear(&chunk->keys);
    while (chunk->has_next && !is_full(chunk)) {
        batch_clear(&part);
        courtesy_pause();
        TRY(chunk->source->next(chunk->source, &part, &chunk->has_next));
        batch_keys(chunk->task->schema, &part, &chunk->keys);
        batch_copy_range(&chunk->rows, &part, 0, part.row_count);
    }
    return NULL;
}

void chunk_release(struct chunk *chunk) {
    batch_release(&chunk->rows);
    vector_release(&chunk->keys);
}
