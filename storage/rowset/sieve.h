/* sieve.h: applies a walk's filters to one span after another, and learns in which order. A filter
 * that removes more rows for its cost moves ahead, so that the others test fewer, and their pages
 * may not be read at all. The order follows the data as it changes, and never affects the result.
 * Threads: one at a time. */
#pragma once

#include "storage/codec/filter.h"
#include "storage/codec/selection.h"

struct sieve {
    struct sieve_stage *stages;
    size_t count;
};

/* Removes from selection the rows that fail the filter with that index. */
typedef struct error *sieve_test_fn(void *arg, size_t filter, struct selection *selection);

void sieve_init(struct sieve *sieve, const struct filter *filters, size_t count);
void sieve_release(struct sieve *sieve);
/* Stops once no row is left. */
MUST_USE struct error *sieve_run(struct sieve *sieve, sieve_test_fn *test, void *arg,
                                 struct selection *selection);
