/* kernels.h: the innermost loops of encoding. As with the codec's own, kernels.c is built once per
 * instruction set, every build gives the same bytes, and kernels->encoding is the one to use.
 * Counts are from 1 to BLOCK_ROWS. Threads: any. */
#pragma once

#include "storage/codec/kernels.h"

/* In place of the correction of a float that no digits come near. */
#define DECIMAL_OUTLIER INT64_MIN

struct integer_range {
    int64_t min, max;
};

struct float_range {
    double min, max; /* Of those that are not NaN. */
    size_t nans;
};

struct encoding_kernels {
    /* Appends integers of up to 64 bits, as codec/integers.h lays them out. */
    struct integer_range (*write_integers)(enum physical physical, const void *values, size_t count,
                                           struct buffer *out);

    /* These two take floats as codec/decimal.h does. The second returns how many are outliers. */
    struct float_range (*bound_floats)(enum physical physical, const int64_t *bits, size_t count);
    size_t (*split_decimals)(enum physical physical, const int64_t *bits, size_t count,
                             double scale, int64_t *digits, int64_t *corrections);
};

static inline struct integer_range integers_write(enum physical physical, const void *values,
                                                  size_t count, struct buffer *out) {
    return kernels->encoding->write_integers(physical, values, count, out);
}
