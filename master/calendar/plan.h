/* plan.h: which ranges a table should gain and lose at a given time. Pure functions.
 *
 *                  now - age          from        now
 *     ----------------|----------------|-----|-----*--|--------|--------|-------->
 *       ranges that   |                [    the window: each moment in  )
 *       end by here go|                [    it is to have a range       )
 *
 * 1. The window is the present period, those ahead, and those back to range.from. If no range holds
 *    the present, it also reaches back over a gap that an outage may have left. The range
 *    before that gap does not expire until it is filled, since it alone says where the gap begins.
 * 2. A new range is a period, less whatever other ranges hold of it. So the plan needs no memory of
 *    who made a range or by which step, and once it is carried out it is empty.
 * 3. No range is made that is about to expire, so clocks that differ a little do not undo each
 *    other's work.
 *
 * Times are microseconds since 1970 in UTC, for a DATE too. Threads: any. */
#pragma once

#include "base/vec.h"
#include "master/settings.h"
#include "model/text/moment.h"

#define US_PER_HOUR (3600 * US_PER_SECOND)
#define CALENDAR_CATCH_UP_US (31 * US_PER_DAY)
#define CALENDAR_MARGIN_US (US_PER_HOUR / 6) /* Of rule 3. Less than any age. */

/* Half-open. INT64_MIN and INT64_MAX stand for no bound. */
struct time_range {
    int64_t lower_us, upper_us;
};

/* Ascending and disjoint, when they are a table's ranges. */
struct time_ranges {
    const struct time_range *items;
    size_t count;
};

typedef VEC(struct time_range) time_range_list;

/* The hour, day or month that holds a time in the years of a DATE. */
struct time_range period_at(enum calendar_step step, int64_t time_us);

enum shortfall {
    SHORT_OF_NOTHING,
    SHORT_OF_PAST,    /* Nothing before the present period is planned. */
    SHORT_OF_PRESENT, /* Nor is all of the rest. */
};

/* Fills an empty list with the ranges to add, but with no more than room of them. */
enum shortfall calendar_missing(struct calendar calendar, struct time_ranges ranges, int64_t now_us,
                                size_t room, time_range_list *out);
/* How many of the first ranges are to go. Each is wholly past the age. */
size_t calendar_expired(struct calendar calendar, struct time_ranges ranges, int64_t now_us);
/* Until when a table that needs nothing now goes on needing nothing. */
int64_t calendar_due_us(struct calendar calendar, struct time_ranges ranges, int64_t now_us);
/* The most ranges that a calendar with a step and an age keeps at once, if it made them all. */
uint64_t calendar_most_ranges(struct calendar calendar);
