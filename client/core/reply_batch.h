/* reply_batch.h: the rows of one scan reply, left where they arrived. Threads: any. */
#pragma once

#include "client/core/scan_spec.h"
#include "model/batch.h"
#include "rpc/channel.h"

/* Checked to be laid out as in model/batch.h, but not aligned, and a NULL's slot holds anything. */
struct reply_column {
    enum physical physical;
    bool nullable;
    struct slice values, bytes, valid;
};

/* The buffers may hold more than row_count rows, where a limit cut the reply short. */
struct reply_batch {
    struct link link;
    struct blob *frame;    /* Holds the columns' bytes. */
    struct slice last_key; /* In an ordered scan, of the reply's last row. */
    size_t row_count, column_count;
    struct reply_column columns[];
};

/* Expects those columns, and checks every index, size and offset (ERR_CORRUPT). Gives
 * NULL for a reply without rows. */
MUST_USE struct error *reply_batch_read(const struct rpc_reply *reply, struct scan_columns columns,
                                        struct reply_batch **out);
/* The same for the block, which may be NULL, of a reply of any kind. */
MUST_USE struct error *reply_batch_of_block(const struct rpc_reply *reply,
                                            const Kudu__ColumnBlock *block,
                                            struct scan_columns columns, struct reply_batch **out);
/* A copy of rows that were put together here. */
struct reply_batch *reply_batch_of(const struct batch *rows);
struct cell reply_batch_cell(const struct reply_batch *batch, size_t column, size_t row);
void reply_batch_free(struct reply_batch *batch); /* Lets NULL through. */
