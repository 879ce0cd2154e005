/* search.h: runs many seeds, each in a process of its own, because crashed servers are never freed
 * and so that one seed's failure, even a sanitizer's, does not end the search. */
#pragma once

#include "base/log.h"
#include "base/vec.h"

struct seeds {
    uint64_t first, last;
};

struct search_plan {
    VEC(struct seeds) ranges;
    size_t jobs; /* How many run at once. */
    enum log_level level;
    bool wants_coverage;
};

/* Prints each failure as it comes, and then a summary. Says whether all was well. */
MUST_USE bool search_seeds(const struct search_plan *plan);
