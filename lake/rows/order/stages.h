/* stages.h: what an ordering is put together from. Each stage is an input that reads others, which
 * it borrows. It does nothing until it is first read.
 *
 * A keyed batch has one more vector, of byte strings by which its rows are to be ordered. Merging
 * and sorting know nothing else of the rows. Threads: one at a time. */
#pragma once

#include "lake/rows/order/curve.h"
#include "lake/rows/order/scratch.h"

static inline struct vector *keys_of(const struct batch *keyed) {
    return &keyed->columns[keyed->column_count - 1];
}

/* keyed.c */

/* Adds primary keys. If the input says that it is sorted and is not, that is ERR_CORRUPT. */
struct row_input *stage_key(struct row_input *input, const struct schema *schema);
/* Adds places on a curve. If that needs a sample, all rows first go to a temporary file. */
struct row_input *stage_curve(struct row_input *input, struct curve_keys *curve,
                              struct scratch_space *space);
/* Takes the keys off again, and leaves out the rows that are marked as deleted. */
struct row_input *stage_unkey(struct row_input *input, bool marks_deleted);

/* These two take and give keyed batches. Of rows with one key, they give only the last. */

/* merge.c. Reads at most fan_in sorted inputs at a time, which share its memory. */
struct row_input *stage_merge(const input_list *inputs, size_t fan_in, struct scratch_space *space);
/* sort.c. A share of its memory is for its input. */
enum { SORT_INPUT_SHARE = 4 };
struct row_input *stage_sort(struct row_input *input, struct scratch_space *space);
