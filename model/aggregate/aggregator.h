/* aggregator.h: computes an aggregation. A server adds a tablet's rows to one and takes partial
 * rows from it; a client adds those to another, and finishes that.
 *
 * Counts and exact sums do not depend on the order of the rows, and neither do extremes: NaN is
 * above all else, and -0 below 0. A sum of floats is rounded as it goes, and so does.
 * Threads: one at a time. */
#pragma once

#include "model/aggregate/aggregation.h"
#include "model/batch.h"

struct aggregator;

/* Copies aggregation. The seed changes no result. It should be random, so that nobody can write
 * values that all hash alike. */
struct aggregator *aggregator_new(const struct aggregation *aggregation, uint64_t seed);
void aggregator_free(struct aggregator *aggregator); /* Lets NULL through. */

/* Adds a batch of the inputs from *next_row on, which starts at 0 and is moved. It stops early, but
 * not before it has added some, once aggregator_size has reached max_size.
 * A product of over 38 digits is ERR_INVALID, after which the aggregator can only be freed. */
MUST_USE struct error *aggregator_add_rows(struct aggregator *aggregator, const struct batch *rows,
                                           size_t *next_row, size_t max_size);
void aggregator_add_partials(struct aggregator *aggregator, const struct batch *partials);

/* The memory in use for its groups, which is no less than their partial rows take. */
size_t aggregator_size(const struct aggregator *aggregator);
size_t aggregator_footprint(const struct aggregator *aggregator); /* The most that it holds. */

/* These two make a batch for the caller to release, also after an error. */

/* A partial row for each group that has had a row, in no order. It then starts anew. */
void aggregator_take_partials(struct aggregator *aggregator, struct batch *out);
/* The columns grouped by and the results, sorted by the former with NULL last. Without such
 * columns there is always one row. A sum that does not fit its type is ERR_INVALID. */
MUST_USE struct error *aggregator_finish(struct aggregator *aggregator, struct batch *out);
