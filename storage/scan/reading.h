/* reading.h: between a scanner, which plans a scan and pins what it reads, and the ways to read it.
 * Threads: as in scanner.h. */
#pragma once

#include "storage/rowset/rowset.h"

enum {
    /* One call's work, in columns of spans: some milliseconds even if each is a read from disk. */
    WORK_PER_CALL = 2048,
    /* Rows may dwarf those measured, so one read takes no more than surely fit in this. */
    MAX_READ_BYTES = 8 * MIB,
};

/* Where a scan's rows go, and how many more may. */
struct sink {
    uint64_t rows_left;
    size_t filter_work; /* Of testing one span. */
    size_t row_bytes;   /* As last measured; 0 if unknown. */
    bool has_last_key;
    struct buffer last_key;

    /* Of the call under way. */
    struct batch *batch;
    struct vector *deleted; /* The batch's marks, or NULL. */
    size_t target_bytes, size, rows_before;
    size_t work;
};

/* How many more rows should fit. That is at least one until the call has given some. */
static inline size_t sink_room(const struct sink *sink) {
    enum { FIRST_ROWS = 64 }; /* Until some have been measured, rows could be of any size. */
    bool is_full = sink->size >= sink->target_bytes;
    if (is_full && sink->batch->row_count > sink->rows_before) return 0;
    size_t bytes = is_full ? 0 : sink->target_bytes - sink->size;
    size_t rows = sink->row_bytes ? bytes / sink->row_bytes + 1 : FIRST_ROWS;
    return MIN(rows, sink->rows_left);
}

/* Takes note of rows that were appended to the batch's vectors. Those not marked are live. */
static inline void sink_count(struct sink *sink, size_t rows) {
    if (rows == 0) return;
    sink->batch->row_count += rows;
    if (sink->deleted)
        vector_append_repeated(sink->deleted, cell_of(slice_of(&(bool){false}, 1)),
                               sink->batch->row_count - sink->deleted->count);
    size_t size = batch_size(sink->batch);
    sink->rows_left -= rows;
    sink->row_bytes = (size - sink->size) / rows + 1;
    sink->size = size;
}

static inline void sink_set_last_key(struct sink *sink, struct slice key) {
    sink->has_last_key = true;
    sink->last_key.size = 0;
    put_bytes(&sink->last_key, key);
}

/* A pass over a scan's rowsets. It holds a reference to each that it is not done with. */
struct reading {
    const struct reading_ops *ops;
};

struct reading_ops {
    /* Blocks. Appends rows until the sink has no room, or the call's work is done. */
    struct error *(*fill)(struct reading *reading, struct sink *sink);
    bool (*done)(const struct reading *reading);
    /* Lets go of all that it can while the client is away, and gives the memory that remains. */
    size_t (*pause)(struct reading *reading);
    void (*free)(struct reading *reading);
};

/* These borrow spec until they are freed. The second also reads a diff. */
struct reading *unordered_reading_new(struct rowset *const *rowsets, size_t count,
                                      const struct walk_spec *spec);
struct reading *ordered_reading_new(struct rowset *const *rowsets, size_t count,
                                    const struct walk_spec *spec);
