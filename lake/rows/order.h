/* order.h: the rows of a plan, in the order that its round asks for. Memory is bounded however
 * large and however many the inputs are. Threads: one at a time. */
#pragma once

#include "lake/rows/input.h"

struct ordering;

/* Gives the latest row of each key, unless that is deleted:
 *
 *     ROUND_MERGE     by key
 *     ROUND_CLUSTER   by the task's clustering
 *     ROUND_COMPACT   as its group was; but by key, if there are inputs that amend a group whose
 *                     clustering is no longer the task's
 *
 * Only an input that amends may have a key that an earlier one has. Temporary files are named by
 * a number after scratch_prefix, which must make them files of the round, and of this task.
 *
 * It holds about half of the task's memory. Copies layout and the prefix, and borrows the rest. */
struct ordering *ordering_new(struct workshop *workshop, const struct row_layout *layout,
                              const input_list *inputs, const char *scratch_prefix);
/* Its batches have the layout. By the time that it ends, the temporary files are removed. */
struct row_source *ordering_rows(struct ordering *ordering);
uint64_t ordering_hash(const struct ordering *ordering); /* For the order of new groups. */
void ordering_free(struct ordering *ordering);           /* Lets NULL through. */
