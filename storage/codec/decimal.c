#include "storage/codec/decimal.h"

#include <math.h>

#include "storage/codec/packed.h"

enum {
    SAMPLE_ROWS = 32,
    NEAR_ULPS = 3,      /* A greater correction means that the digits are of no use. */
    OUTLIER_BITS = 160, /* About what such a correction costs, with the run that follows it. */
};

double decimal_scale(unsigned exponent) {
    static const double scales[DECIMAL_MAX_EXPONENT + 1] = {
        1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8, 1e9,
        1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18};
    return scales[exponent];
}

static inline int64_t correction_for(enum physical physical, int64_t bits, int64_t digits,
                                     double scale) {
    return (int64_t)((uint64_t)bits - (uint64_t)decimal_add(physical, digits, scale, 0));
}

/* False for an outlier, which no digits come near. */
static inline bool split(enum physical physical, int64_t bits, double scale, int64_t *digits,
                         int64_t *correction) {
    double scaled = decimal_to_double(physical, bits) * scale;
    if (!(fabs(scaled) < 0x1p50)) return false;
    *digits = (int64_t)(scaled + DECIMAL_PIVOT - DECIMAL_PIVOT);
    *correction = correction_for(physical, bits, *digits, scale);
    return *correction >= -NEAR_ULPS && *correction <= NEAR_ULPS;
}

struct spread {
    int64_t min, max;
};

static void spread_add(struct spread *spread, int64_t value) {
    *spread = (struct spread){MIN(spread->min, value), MAX(spread->max, value)};
}

static size_t spread_width(struct spread spread) {
    return spread.min < spread.max ? packed_width((uint64_t)spread.max - (uint64_t)spread.min) : 0;
}

/* The bits that a sample would take. Sets is_exact if it needs no correction. */
static size_t estimate(enum physical physical, const int64_t *sample, size_t count, double scale,
                       bool *is_exact) {
    struct spread all_digits = {INT64_MAX, INT64_MIN}, corrections = {0, 0};
    size_t outliers = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t digits, correction;
        if (split(physical, sample[i], scale, &digits, &correction)) {
            spread_add(&all_digits, digits);
            spread_add(&corrections, correction);
        } else {
            outliers++;
        }
    }
    *is_exact = outliers == 0 && spread_width(corrections) == 0;
    return count * (spread_width(all_digits) + spread_width(corrections)) + outliers * OUTLIER_BITS;
}

bool decimal_choose(enum physical physical, const int64_t *bits, size_t count, unsigned *exponent) {
    int64_t sample[SAMPLE_ROWS];
    size_t sampled = 0;
    struct spread raw = {INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < count; i += DIV_CEIL(count, SAMPLE_ROWS) | 1) {
        sample[sampled++] = bits[i];
        spread_add(&raw, bits[i]);
    }
    size_t raw_bits = sampled * spread_width(raw) * 7 / 8, best_bits = raw_bits;
    bool is_exact = false;
    for (unsigned e = 0; e <= DECIMAL_MAX_EXPONENT && !is_exact; e++) {
        size_t needed = estimate(physical, sample, sampled, decimal_scale(e), &is_exact);
        if (needed >= best_bits) continue;
        best_bits = needed;
        *exponent = e;
    }
    return best_bits < raw_bits;
}

void decimal_split(enum physical physical, const int64_t *bits, size_t count, unsigned exponent,
                   int64_t *digits, int64_t *corrections) {
    /* An outlier borrows a neighbour's digits, so as not to widen the frame. */
    double scale = decimal_scale(exponent);
    int64_t borrowed = 0;
    for (size_t i = 0; i < count; i++)
        if (split(physical, bits[i], scale, &borrowed, &corrections[i])) break;
    for (size_t i = 0; i < count; i++) {
        if (!split(physical, bits[i], scale, &digits[i], &corrections[i])) {
            digits[i] = borrowed;
            corrections[i] = correction_for(physical, bits[i], borrowed, scale);
        }
        borrowed = digits[i];
    }
}
