/* base_writer.h: writes rows as the base files of new groups, and adds those to the outcome's
 * `written`. It mends their text (text.h). Threads: one at a time. Calls that return errors block,
 * and after an error the writer can only be freed. */
#pragma once

#include "lake/parquet/writer.h"
#include "lake/rows/layout.h"
#include "lake/task.h"

/* What a format has to say about them. Embed it in a struct of your own. The calls get the group
 * that is being written, whose memory is the outcome's arena. */
struct base_style {
    const struct parquet_field *fields;
    size_t field_count;
    struct parquet_options options; /* The writer chooses memory_bytes. */
    uint64_t order;                 /* Of the rows, as a file_group has it. */
    bool is_one_file;               /* Exactly one, however many rows there are, or none. */

    /* Sets base.path for the file of that index, from 0. It may replace the random id. */
    void (*name)(struct base_style *style, size_t index, struct file_group *group);
    /* Gives the fields of rows that follow base.rows others. The result may borrow their vectors,
     * and must last until the next call. NULL if the fields are just the layout's columns. */
    const struct batch *(*dress)(struct base_style *style, const struct batch *rows,
                                 const struct file_group *group);
    /* Sets base.own and base.details, once all else is set. It may be NULL. */
    void (*describe)(struct base_style *style, const struct parquet_summary *summary,
                     struct file_group *group);
};

struct base_writer;

/* Copies layout, and borrows the rest. It holds about a quarter of the task's memory. In a service,
 * the new groups are lossy if any of the old is. */
struct base_writer *base_writer_new(struct workshop *workshop, const struct row_layout *layout,
                                    struct base_style *style);
void base_writer_free(struct base_writer *writer); /* At any time. Lets NULL through. */

/* Adds those rows of a batch of the layout, or its first count if rows is NULL. Both leave out the
 * ones that are marked as deleted. */
MUST_USE struct error *base_writer_add(struct base_writer *writer, const struct batch *batch,
                                       const uint32_t *rows, size_t count);
MUST_USE struct error *base_writer_drain(struct base_writer *writer, struct row_source *source);
MUST_USE struct error *base_writer_finish(struct base_writer *writer); /* Ends the last file. */
