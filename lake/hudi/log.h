/* log.h: a log file, which holds changes to the keys of one base file. It is written once, and has
 * a data block, a delete block, or both in that order. No key is in both.
 *
 *     data block     a Parquet file with the columns of a base file, in key order
 *     delete block   version (u32) | size (u32) | an Avro array of deletes, in key order
 *     a delete       record key | partition path | ordering value, each a branch of a union
 *
 * Threads: one at a time. Calls that return errors block. */
#pragma once

#include "lake/hudi/records.h"
#include "lake/rows/input.h"
#include "lake/rows/locate.h"

/* What the state knows of a log, as its file's `own`. Hudi's blocks have no checksums. */
struct hudi_log {
    uint64_t update_count, parquet_start, parquet_size;
    uint64_t delete_count, deletes_start, deletes_size; /* Of the array's items. */
    uint64_t deletes_checksum; /* Of each key, seeded with that of the one before. */
};

MUST_USE struct error *hudi_log_decode(const struct lake_file *file, struct hudi_log *out);

/* Writes those rows of the chunk as further logs of the group, whose memory is the outcome's arena.
 * That is one log, unless it would not fit a quarter of the task's memory. */
MUST_USE struct error *hudi_log_write(struct workshop *workshop, struct hudi_records *records,
                                      const struct chunk *chunk, const match_list *matches,
                                      struct file_group *group);

/* Appends an input for each block of one of the group's logs. They borrow the arguments. */
MUST_USE struct error *hudi_log_inputs(struct workshop *workshop, const struct row_layout *layout,
                                       const struct file_group *group, const struct lake_file *file,
                                       input_list *inputs);
