#include "storage/codec/filter.h"

#include <math.h>

static void bound_integers(struct filter *filter, struct cell low, struct cell high,
                           bool high_matches) {
    size_t spare_bits = 128 - 8 * physical_width(filter->physical);
    __int128 highest = (__int128)(~(unsigned __int128)0 >> (spare_bits + 1)), lowest = -highest - 1;
    filter->integer.low = low.state ? value_to_integer(cell_value(low)) : lowest;
    filter->integer.high = high.state ? value_to_integer(cell_value(high)) : highest;
    if (!high.state || high_matches) return;
    if (filter->integer.high == lowest)
        filter->integer.low = highest;
    else
        filter->integer.high--;
}

static void bound_reals(struct filter *filter, struct cell low, struct cell high,
                        bool high_matches) {
    filter->real.low = low.state ? value_to_real(cell_value(low)) : -INFINITY;
    filter->real.high = high.state ? value_to_real(cell_value(high)) : INFINITY;
    if (!high.state || high_matches) return;
    if (filter->real.high == -INFINITY)
        filter->real.low = INFINITY;
    else if (filter->physical == PHYS_F64)
        filter->real.high = nextafter(filter->real.high, -INFINITY);
    else
        filter->real.high = nextafterf((float)filter->real.high, -INFINITY);
}

void filter_init(struct filter *filter, const struct predicate *predicate, enum physical physical) {
    *filter = (struct filter){.predicate = *predicate, .physical = physical};
    if (physical == PHYS_BYTES || !filter_tests_values(filter)) return;

    bool is_real = physical == PHYS_F32 || physical == PHYS_F64;
    bool is_list = predicate->kind == PREDICATE_IN;
    filter->is_interval =
        is_list ? predicate->value_count <= 1 : predicate->kind == PREDICATE_RANGE;
    if (is_list && predicate->value_count == 0) {
        if (is_real)
            filter->real.low = 1;
        else
            filter->integer.low = 1;
        return;
    }
    struct cell low = is_list ? cell_of(predicate->values[0]) : predicate->lower;
    struct cell high =
        is_list ? cell_of(predicate->values[predicate->value_count - 1]) : predicate->upper;
    (is_real ? bound_reals : bound_integers)(filter, low, high, is_list);
}

static struct cell tighter(enum physical physical, struct cell a, struct cell b, int sign) {
    if (!a.state || !b.state) return a.state ? a : b;
    return sign * value_compare(physical, cell_value(a), cell_value(b)) > 0 ? a : b;
}

bool filter_absorb(struct filter *filter, const struct predicate *other) {
    struct predicate both = filter->predicate;
    if (both.column != other->column || both.kind != PREDICATE_RANGE ||
        other->kind != PREDICATE_RANGE)
        return false;
    both.lower = tighter(filter->physical, both.lower, other->lower, +1);
    both.upper = tighter(filter->physical, both.upper, other->upper, -1);
    filter_init(filter, &both, filter->physical);
    return true;
}

bool filter_matches_string(const struct filter *filter, struct slice value) {
    const struct predicate *predicate = &filter->predicate;
    if (predicate->kind == PREDICATE_IN && predicate->value_count == 1)
        return slice_equal(predicate->values[0], value);
    return predicate_matches(predicate, PHYS_BYTES, cell_of(value));
}

/* Whether all that lies within the bounds matches. A range has no gaps, so its ends tell. */
static bool covers(const struct filter *filter, const struct bounds *bounds) {
    if (filter->predicate.kind == PREDICATE_IN && !slice_equal(bounds->min, bounds->max))
        return false;
    if (filter->predicate.kind == PREDICATE_BLOOM) return false;
    return predicate_matches(&filter->predicate, filter->physical, cell_of(bounds->min)) &&
           predicate_matches(&filter->predicate, filter->physical, cell_of(bounds->max));
}

static inline int64_t bound_integer(struct slice bound) {
    if (bound.size == 8) return (int64_t)load_u64(bound.data);
    return bound.size == 4 ? (int32_t)load_u32(bound.data) : (int64_t)value_to_integer(bound);
}

/* The commonest case, in a few instructions. */
static enum verdict judge_integers(const struct filter *filter, const struct bounds *bounds) {
    int64_t low = (int64_t)filter->integer.low, high = (int64_t)filter->integer.high;
    int64_t min = bound_integer(bounds->min), max = bound_integer(bounds->max);
    if (MAX(min, low) > MIN(max, high)) return MATCHES_NONE;
    return min >= low && max <= high && !bounds->has_null ? MATCHES_ALL : MATCHES_SOME;
}

enum verdict filter_judge(const struct filter *filter, const struct bounds *bounds) {
    if (filter->is_interval && filter->physical <= PHYS_I64 && bounds->has_value)
        return judge_integers(filter, bounds);
    if (!filter_tests_values(filter)) {
        if (bounds->has_null && (bounds->has_value || bounds->has_nan)) return MATCHES_SOME;
        bool wants_null = filter->predicate.kind == PREDICATE_IS_NULL;
        return bounds->has_null == wants_null ? MATCHES_ALL : MATCHES_NONE;
    }
    if (bounds->has_nan && filter->predicate.kind == PREDICATE_BLOOM) return MATCHES_SOME;
    if (!bounds->has_value ||
        !predicate_overlaps(&filter->predicate, filter->physical, bounds->min, bounds->max))
        return MATCHES_NONE;
    if (bounds->has_null || bounds->has_nan) return MATCHES_SOME;
    return covers(filter, bounds) ? MATCHES_ALL : MATCHES_SOME;
}
