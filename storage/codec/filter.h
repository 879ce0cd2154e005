/* filter.h: a predicate made ready for the kernels, once per scan. Threads: any. */
#pragma once

#include "model/predicate.h"

/* Owns nothing, and borrows the predicate's bytes. */
struct filter {
    struct predicate predicate;
    enum physical physical;
    /* For numbers: every match but NaN lies from low to high, both inclusive. If is_interval, all
     * that lies there matches. Both are values of the type; a low above high matches nothing. */
    bool is_interval;
    union {
        struct {
            __int128 low, high;
        } integer;
        struct {
            double low, high;
        } real;
    };
};

void filter_init(struct filter *filter, const struct predicate *predicate, enum physical physical);
/* If both are ranges of one column: makes the filter test both, and borrow the other's bytes. */
MUST_USE bool filter_absorb(struct filter *filter, const struct predicate *other);
/* For a filter on PHYS_BYTES that tests values. */
bool filter_matches_string(const struct filter *filter, struct slice value);

static inline bool filter_tests_values(const struct filter *filter) {
    return filter->predicate.kind != PREDICATE_IS_NULL &&
           filter->predicate.kind != PREDICATE_IS_NOT_NULL;
}

/* What is known of a block without reading it. */
struct bounds {
    bool has_null, has_nan;
    bool has_value;        /* Other than NULL and NaN. If not, min and max are empty. */
    struct slice min, max; /* Exact for numbers. Long strings are cut, to looser bounds. */
};

enum verdict { MATCHES_NONE, MATCHES_SOME, MATCHES_ALL }; /* SOME: only the rows can tell. */

enum verdict filter_judge(const struct filter *filter, const struct bounds *bounds);
