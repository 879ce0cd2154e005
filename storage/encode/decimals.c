#include "storage/encode/decimals.h"

#include "storage/encode/kernels.h"

enum {
    SAMPLE_ROWS = 32,
    OUTLIER_BITS = 160, /* About what an outlier's correction costs, with the run after it. */
};

static void range_add(struct integer_range *range, int64_t value) {
    *range = (struct integer_range){MIN(range->min, value), MAX(range->max, value)};
}

static size_t range_width(struct integer_range range) {
    return range.min < range.max ? packed_width((uint64_t)range.max - (uint64_t)range.min) : 0;
}

/* The bits that a sample would take. Sets is_exact if it needs no correction. */
static size_t estimate(enum physical physical, const int64_t *sample, size_t count, double scale,
                       bool *is_exact) {
    int64_t digits[SAMPLE_ROWS], corrections[SAMPLE_ROWS];
    size_t outliers =
        kernels->encoding->split_decimals(physical, sample, count, scale, digits, corrections);
    *is_exact = false;
    if (outliers * OUTLIER_BITS >= count * 64) return SIZE_MAX;

    struct integer_range all_digits = {INT64_MAX, INT64_MIN}, all_corrections = {0, 0};
    for (size_t i = 0; i < count; i++) {
        if (corrections[i] == DECIMAL_OUTLIER) continue;
        range_add(&all_digits, digits[i]);
        range_add(&all_corrections, corrections[i]);
    }
    *is_exact = outliers == 0 && range_width(all_corrections) == 0;
    return count * (range_width(all_digits) + range_width(all_corrections)) +
           outliers * OUTLIER_BITS;
}

bool decimal_choose(enum physical physical, const int64_t *bits, size_t count, unsigned *exponent) {
    int64_t sample[SAMPLE_ROWS];
    size_t sampled = 0;
    struct integer_range raw = {INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < count; i += DIV_CEIL(count, SAMPLE_ROWS) | 1) {
        sample[sampled++] = bits[i];
        range_add(&raw, bits[i]);
    }
    size_t raw_bits = sampled * range_width(raw) * 7 / 8, best_bits = raw_bits;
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
    double scale = decimal_scale(exponent);
    if (!kernels->encoding->split_decimals(physical, bits, count, scale, digits, corrections))
        return;
    /* An outlier borrows a neighbour's digits, so as not to widen the frame. */
    size_t first = 0;
    while (first < count && corrections[first] == DECIMAL_OUTLIER) first++;
    int64_t borrowed = first < count ? digits[first] : 0;
    for (size_t i = 0; i < count; borrowed = digits[i++]) {
        if (corrections[i] != DECIMAL_OUTLIER) continue;
        digits[i] = borrowed;
        corrections[i] =
            (int64_t)((uint64_t)bits[i] - (uint64_t)decimal_add(physical, borrowed, scale, 0));
    }
}
