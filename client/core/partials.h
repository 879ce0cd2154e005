/* partials.h: the partial rows of aggregates, between replies and an aggregator. Threads: any. */
#pragma once

#include "client/core/reply_batch.h"
#include "model/aggregate/aggregator.h"

#define PARTIALS_MAX_BYTES GIB /* Of one aggregator's groups, which must fit a batch. */

/* batch has the aggregator's partial columns. Too many groups are ERR_INVALID. */
MUST_USE struct error *partials_add(struct aggregator *aggregator, const struct reply_batch *batch);
/* Gives the caller all that was added as one batch, or NULL if that has no rows. */
struct reply_batch *partials_take(struct aggregator *aggregator);
