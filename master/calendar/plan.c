#include "master/calendar/plan.h"

static int64_t floor_to(int64_t value, int64_t unit) {
    return value - (value % unit + unit) % unit;
}

static int64_t shortest_us(enum calendar_step step) {
    return step == EVERY_HOUR ? US_PER_HOUR : step == EVERY_DAY ? US_PER_DAY : 28 * US_PER_DAY;
}

struct time_range period_at(enum calendar_step step, int64_t time_us) {
    if (step != EVERY_MONTH) {
        int64_t lower_us = floor_to(time_us, shortest_us(step));
        return (struct time_range){lower_us, lower_us + shortest_us(step)};
    }
    int64_t first = month_first_day(floor_to(time_us, US_PER_DAY) / US_PER_DAY);
    return (struct time_range){first * US_PER_DAY, month_first_day(first + 31) * US_PER_DAY};
}

/* How many ranges end at or before a time. */
static size_t count_ended(struct time_ranges ranges, int64_t time_us) {
    size_t low = 0, high = ranges.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges.items[middle].upper_us <= time_us)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A new range must end after this. */
static int64_t horizon_us(struct calendar calendar, int64_t now_us) {
    return calendar.age_us ? now_us - calendar.age_us + CALENDAR_MARGIN_US : INT64_MIN;
}

/* NULL unless the present lies in a gap that is short enough to be filled. */
static const struct time_range *last_before_gap(struct time_ranges ranges, int64_t now_us) {
    size_t ended = count_ended(ranges, now_us);
    if (ended == 0 || (ended < ranges.count && ranges.items[ended].lower_us <= now_us)) return NULL;
    const struct time_range *last = &ranges.items[ended - 1];
    return last->upper_us >= now_us - CALENDAR_CATCH_UP_US ? last : NULL;
}

static struct time_range window_of(struct calendar calendar, struct time_ranges ranges,
                                   int64_t now_us) {
    struct time_range window = period_at(calendar.step, MIN(now_us, calendar.from_us));
    window.upper_us = now_us;
    for (uint32_t i = 0; i <= calendar.ahead; i++)
        window.upper_us = period_at(calendar.step, window.upper_us).upper_us;

    const struct time_range *last = last_before_gap(ranges, now_us);
    if (last) window.lower_us = MIN(window.lower_us, last->upper_us);

    if (window.lower_us < horizon_us(calendar, now_us)) {
        int64_t oldest_us = period_at(calendar.step, horizon_us(calendar, now_us)).lower_us;
        window.lower_us = MAX(window.lower_us, oldest_us);
    }
    return window;
}

/* Appends what the ranges leave of a stretch, cut into periods. False if room runs out. */
static bool fill(struct calendar calendar, struct time_ranges ranges, int64_t now_us,
                 struct time_range stretch, size_t room, time_range_list *out) {
    size_t next = count_ended(ranges, stretch.lower_us);
    for (int64_t at_us = stretch.lower_us; at_us < stretch.upper_us;) {
        int64_t taken_us = next < ranges.count ? ranges.items[next].lower_us : INT64_MAX;
        if (taken_us <= at_us) {
            at_us = ranges.items[next++].upper_us;
            continue;
        }
        struct time_range piece = {at_us, period_at(calendar.step, at_us).upper_us};
        at_us = piece.upper_us = MIN(piece.upper_us, taken_us);
        if (piece.upper_us <= horizon_us(calendar, now_us)) continue;
        if (out->count == room) return false;
        VEC_PUSH(out, piece);
    }
    return true;
}

enum shortfall calendar_missing(struct calendar calendar, struct time_ranges ranges, int64_t now_us,
                                size_t room, time_range_list *out) {
    if (!calendar.step) return SHORT_OF_NOTHING;
    struct time_range window = window_of(calendar, ranges, now_us);
    if (fill(calendar, ranges, now_us, window, room, out)) return SHORT_OF_NOTHING;
    out->count = 0;
    window.lower_us = period_at(calendar.step, now_us).lower_us;
    return fill(calendar, ranges, now_us, window, room, out) ? SHORT_OF_PAST : SHORT_OF_PRESENT;
}

size_t calendar_expired(struct calendar calendar, struct time_ranges ranges, int64_t now_us) {
    size_t count = calendar.age_us ? count_ended(ranges, now_us - calendar.age_us) : 0;
    bool marks_gap =
        count && calendar.step && last_before_gap(ranges, now_us) == &ranges.items[count - 1];
    return count - marks_gap;
}

int64_t calendar_due_us(struct calendar calendar, struct time_ranges ranges, int64_t now_us) {
    int64_t due_us = calendar.step ? period_at(calendar.step, now_us).upper_us : INT64_MAX;
    if (calendar.age_us && ranges.count && ranges.items[0].upper_us < due_us - calendar.age_us)
        return ranges.items[0].upper_us + calendar.age_us;
    return due_us;
}

uint64_t calendar_most_ranges(struct calendar calendar) {
    int64_t period_us = shortest_us(calendar.step);
    return (uint64_t)((calendar.age_us + period_us - 1) / period_us) + 1 + calendar.ahead;
}
