/* input.h: the rows of one file, on their way into a rewrite. Threads: one at a time. */
#pragma once

#include "lake/parquet/reader.h"
#include "lake/rows/layout.h"
#include "lake/task.h"

/* Embed it in a struct of your own. A plan may have any number of inputs, so one holds next to
 * nothing before it is first read, and after it has ended. No key comes twice in one input. */
struct row_input {
    struct row_source source;
    void (*free)(struct row_input *input);
    bool is_sorted; /* By key. */
    bool amends;    /* Only then may its rows replace or delete those of earlier inputs. */
    /* No encoded key is outside these. An empty one is not known. */
    struct slice first_key, last_key;
    size_t memory_bytes; /* Set by its reader before the first call: about what it may hold. */
};

typedef VEC(struct row_input *) input_list;

void inputs_release(input_list *inputs); /* Frees each. */

/* Which of a base file's rows are dead. */
struct dead_rows {
    /* Blocks. Is called once, when the file is first read, to set their bits in a zeroed bitmap
     * of the file's rows. */
    struct error *(*mark)(void *arg, const struct file_group *group, uint8_t *bitmap);
    void *arg;
};

/* A group's base file, in the order that it has, with no row marked as deleted. Columns are found
 * by field id. dead.mark may be NULL. Copies layout, and borrows the rest. */
struct row_input *base_input_new(struct workshop *workshop, const struct row_layout *layout,
                                 const struct file_group *group, struct dead_rows dead);
/* Those by which a layout's rows are read from a file. The caller frees them. */
struct parquet_field *row_layout_fields(const struct row_layout *layout, size_t *count);
/* Blocks. As parquet_open, for a group's base file. */
MUST_USE struct error *base_file_open(struct objects *objects, const struct file_group *group,
                                      const struct parquet_field *fields, size_t field_count,
                                      size_t read_ahead_bytes, struct parquet_reader **out);
