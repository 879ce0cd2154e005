/* sink.h: where a scan's rows go, and how many more may. Threads: as in scanner.h. */
#pragma once

#include "model/batch.h"

struct sink {
    uint64_t rows_left;
    size_t filter_work; /* Of testing one span. */
    double row_bytes;   /* As last measured; 0 if unknown. */
    bool has_last_key;
    struct buffer last_key;

    /* Of the call under way. */
    struct batch *batch;
    struct vector *deleted; /* The batch's marks, or NULL. */
    size_t target_bytes, size, rows_before;
    size_t work;
};

/* How many more rows should fit. That is at least one until the call has given some. */
size_t sink_room(const struct sink *sink);
/* Takes note of rows that were appended to the batch's vectors. Those not marked are live. */
void sink_count(struct sink *sink, size_t rows);
void sink_set_last_key(struct sink *sink, struct slice key);
