/* write_batch.h: rows on their way to one tablet, each with its tag. They stay laid out by the
 * schema that the table was opened with. Threads: one at a time. */
#pragma once

#include "base/vec.h"
#include "client/core/description.h"

struct write_batch {
    struct link in_lane, in_session;
    uint64_t serial, opened_ms;
    size_t bytes;   /* What it counts for in its session's buffer. */
    bool ambiguous; /* An attempt to send it failed, but may have run. */
    unsigned mismatches;
    struct row_writer writer;
    VEC(uint64_t) tags;
};

/* A row that will not be sent, and why. */
struct refusal {
    uint64_t tag;
    struct error *error;
    bool unknown;
};

struct refusals {
    VEC(struct refusal) rows;
};

/* Returns by how much bytes grew. */
static inline size_t write_batch_add(struct write_batch *batch, const struct schema *schema,
                                     enum op_type type, const struct cell *row, uint64_t tag) {
    size_t before = batch->bytes;
    row_writer_add(&batch->writer, schema, type, row);
    VEC_PUSH(&batch->tags, tag);
    batch->bytes =
        batch->writer.rows.size + batch->writer.indirect.size + batch->tags.count * sizeof tag;
    return batch->bytes - before;
}

void write_batch_free(struct write_batch *batch);

typedef void batch_row_fn(void *arg, enum op_type type, const struct cell *row, uint64_t tag);

void write_batch_each(const struct write_batch *batch, const struct schema *schema,
                      batch_row_fn *visit, void *arg);

/* The rows as a later description lays them out: the batch's own if it can, else written to spare.
 * Rows that set a column which it lacks leave the batch, for refusals. */
struct row_ops write_batch_recast(struct write_batch *batch, const struct schema *schema,
                                  const struct description *later, struct row_writer *spare,
                                  struct refusals *refusals);
