/* survey.h: gathers the statistics of a column. Zero is a survey of nothing. */
#pragma once

#include "lake/parquet/cells.h"
#include "lake/parquet/field.h"
#include "lake/parquet/form.h"

/* A value, or as much of a string as shows that it is too long to be a bound. */
struct extreme {
    uint8_t bytes[PARQUET_BOUND_BYTES + 1];
    uint8_t size;
};

struct survey {
    uint64_t bytes, nulls, nans;
    bool has_extremes; /* There was a value other than NaN. */
    struct extreme least, greatest;
};

static inline struct slice extreme_value(const struct extreme *extreme) {
    return slice_of(extreme->bytes, extreme->size);
}

static inline bool extreme_is_whole(const struct extreme *extreme) {
    return extreme->size <= PARQUET_BOUND_BYTES;
}

/* Of a dense vector's values from first on. */
struct survey survey_of(const struct vector *values, size_t first);
void survey_merge(struct survey *survey, enum physical physical, const struct survey *other);
/* The bounds are allocated from arena. */
struct parquet_statistics survey_statistics(const struct survey *survey, const struct form *form,
                                            struct arena *arena);
