/* The planning of automatic ranges. The C library's calendar is the reference. */
#include <time.h>

#include "base/random.h"
#include "master/calendar/ranges.h"
#include "master/setting_values.h"
#include "tests/unit/test.h"

enum { MAX_RANGES = 8, AMPLE = 100000 };

static int64_t time_of(const char *text) {
    int64_t time_us;
    if (!parse_moment(text, &time_us)) FAIL("\"%s\" is no time", text);
    return time_us;
}

/* "a/b c/d", where an empty bound is none. */
static struct time_ranges ranges_of(const char *text, struct arena *arena) {
    struct time_range *items = ARENA_NEW(arena, struct time_range, MAX_RANGES);
    size_t count = 0;
    for (size_t size; *text; text += size + (text[size] == ' ')) {
        size = strcspn(text, " ");
        char *lower = arena_text(arena, slice_of(text, size)), *upper = strchr(lower, '/');
        if (!upper) FAIL("\"%s\" is no range", lower);
        *upper++ = '\0';
        items[count++] = (struct time_range){*lower ? time_of(lower) : INT64_MIN,
                                             *upper ? time_of(upper) : INT64_MAX};
    }
    return (struct time_ranges){items, count};
}

static void test_missing_ranges(void **state UNUSED) {
    static const struct {
        const char *name;
        enum calendar_step step;
        const char *now, *has, *adds, *from;
        int64_t age_days;
        unsigned room;
        enum shortfall shortfall;
    } cases[] = {
        {"the year's last hour", EVERY_HOUR, "2023-12-31T23:59:59.999999", "",
         .adds = "2023-12-31T23:00/2024-01-01 2024-01-01/2024-01-01T01:00"},
        {"a leap day", EVERY_DAY, "2024-02-29", "",
         .adds = "2024-02-29/2024-03-01 2024-03-01/2024-03-02"},
        {"from a long month to a short one", EVERY_MONTH, "2100-01-31T12:00", "",
         .adds = "2100-01-01/2100-02-01 2100-02-01/2100-03-01"},
        {"before 1970", EVERY_DAY, "1969-12-31T00:00:01", "",
         .adds = "1969-12-31/1970-01-01 1970-01-01/1970-01-02"},
        {"nothing to do", EVERY_DAY, "2024-05-05", "/2024-05-07", .adds = ""},
        {"around a range made by hand", EVERY_MONTH, "2024-05-05",
         "2024-05-10/2024-05-20 2024-06-01/2024-09-01",
         .adds = "2024-05-01/2024-05-10 2024-05-20/2024-06-01"},
        {"from days to months", EVERY_MONTH, "2024-05-01", "2024-05-01/2024-05-03",
         .adds = "2024-05-03/2024-06-01 2024-06-01/2024-07-01"},
        {"from months to days", EVERY_DAY, "2024-05-31", "2024-05-01/2024-06-01",
         .adds = "2024-06-01/2024-06-02"},
        {"an old gap stays", EVERY_DAY, "2024-05-05", "2024-05-01/2024-05-02 2024-05-05/2024-05-07",
         .adds = ""},
        {"an outage's gap is filled", EVERY_DAY, "2024-05-05",
         "2024-05-01/2024-05-04 2024-05-06/2024-05-07",
         .adds = "2024-05-04/2024-05-05 2024-05-05/2024-05-06"},
        {"but not one of years", EVERY_DAY, "2024-05-05", "/2020-01-01",
         .adds = "2024-05-05/2024-05-06 2024-05-06/2024-05-07"},
        {"a backfill", EVERY_MONTH, "1970-01-15", "1970-01-01/1971-01-01",
         "1969-11-01/1969-12-01 1969-12-01/1970-01-01", .from = "1969-11-30"},
        {"a backfill ends at the age", EVERY_DAY, "2024-05-05T12:00", "2024-05-05/2024-05-07",
         "2024-05-04/2024-05-05", "0001-01-01", .age_days = 1},
        {"and just short of it", EVERY_DAY, "2024-05-05T23:55", "2024-05-05/2024-05-07", "",
         "0001-01-01", .age_days = 1},
        {"expired days do not come back as a month", EVERY_MONTH, "2024-05-20",
         "2024-05-19/2024-07-01", "", .age_days = 1},
        {"the present comes first", EVERY_HOUR, "2024-05-05", "",
         "2024-05-05/2024-05-05T01:00 2024-05-05T01:00/2024-05-05T02:00", "0001-01-01", .room = 5,
         .shortfall = SHORT_OF_PAST},
        {"as far as it fits", EVERY_DAY, "2024-05-05", "", "2024-05-05/2024-05-06", .room = 1,
         .shortfall = SHORT_OF_PRESENT},
    };
    struct arena arena CLEANUP(arena_release) = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct calendar calendar = {cases[i].step, 1,
                                    cases[i].from ? time_of(cases[i].from) : INT64_MAX,
                                    cases[i].age_days * US_PER_DAY};
        time_range_list got = {0};
        enum shortfall shortfall =
            calendar_missing(calendar, ranges_of(cases[i].has, &arena), time_of(cases[i].now),
                             cases[i].room ?: AMPLE, &got);
        struct time_ranges wanted = ranges_of(cases[i].adds, &arena);
        if (shortfall != cases[i].shortfall ||
            !slice_equal(slice_of(got.items, got.count * sizeof *got.items),
                         slice_of(wanted.items, wanted.count * sizeof *wanted.items)))
            FAIL("%s: %zu ranges, shortfall %d", cases[i].name, got.count, shortfall);
        VEC_RELEASE(&got);
    }
}

static void test_a_range_expires_only_as_a_whole(void **state UNUSED) {
    struct arena arena CLEANUP(arena_release) = {0};
    struct time_ranges ranges = ranges_of("/1969-01-01 2024-02-01/2024-03-01 2024-03-01/", &arena);
    struct calendar calendar = {.age_us = 30 * US_PER_DAY};
    assert_int_equal(calendar_expired(calendar, ranges, time_of("2024-03-31") - 1), 1);
    assert_int_equal(calendar_expired(calendar, ranges, time_of("2024-03-31")), 2);
    assert_int_equal(calendar_expired(calendar, ranges, time_of("9999-12-31")), 2);
    assert_int_equal(calendar_expired((struct calendar){0}, ranges, time_of("9999-12-31")), 0);
}

static void test_periods_are_the_c_librarys(void **state UNUSED) {
    struct random random = {1};
    for (size_t i = 0; i < 30000; i++) {
        enum calendar_step step = EVERY_HOUR + i % 3;
        int64_t day =
            DATE_FIRST_DAY + (int64_t)random_below(&random, DATE_LAST_DAY - DATE_FIRST_DAY);
        time_t second = day * 86400 + (i % 2 ? 0 : (int64_t)random_below(&random, 86400));
        struct time_range period = period_at(step, second * US_PER_SECOND + (i % 4 ? 0 : 999999));
        struct tm lower;
        assert_non_null(gmtime_r(&second, &lower));
        lower.tm_sec = lower.tm_min = 0;
        if (step != EVERY_HOUR) lower.tm_hour = 0;
        if (step == EVERY_MONTH) lower.tm_mday = 1;
        struct tm upper = lower;
        ++*(step == EVERY_HOUR  ? &upper.tm_hour
            : step == EVERY_DAY ? &upper.tm_mday
                                : &upper.tm_mon);
        assert_int_equal(period.lower_us, timegm(&lower) * US_PER_SECOND);
        assert_int_equal(period.upper_us, timegm(&upper) * US_PER_SECOND);
    }
}

/* A table's life: time passes, settings change, and a user adds and drops ranges. */

struct life {
    struct random random;
    struct calendar calendar;
    time_range_list ranges;
    int64_t now_us;
};

static int64_t draw_hours(struct life *life, uint64_t most) {
    return (int64_t)(1 + random_below(&life->random, most)) * US_PER_HOUR;
}

static struct time_ranges ranges_in(const struct life *life) {
    return (struct time_ranges){life->ranges.items, life->ranges.count};
}

static bool overlaps_any(const struct life *life, struct time_range period) {
    VEC_EACH (range, &life->ranges)
        if (range->lower_us < period.upper_us && period.lower_us < range->upper_us) return true;
    return false;
}

static void insert(struct life *life, struct time_range period) {
    VEC_PUSH(&life->ranges, period);
    size_t at = life->ranges.count - 1;
    for (; at > 0 && life->ranges.items[at - 1].lower_us > period.lower_us; at--)
        life->ranges.items[at] = life->ranges.items[at - 1];
    life->ranges.items[at] = period;
}

static void draw_calendar(struct life *life) {
    struct random *random = &life->random;
    life->calendar = (struct calendar){
        EVERY_HOUR + random_below(random, 3), 1 + (uint32_t)random_below(random, 3),
        random_one_in(random, 3) ? life->now_us - draw_hours(life, 100) : INT64_MAX,
        random_one_in(random, 4) ? 0 : draw_hours(life, 100)};
}

static void meddle(struct life *life) {
    struct random *random = &life->random;
    int64_t lower_us = life->now_us + draw_hours(life, 100) - draw_hours(life, 100);
    struct time_range own = {lower_us, lower_us + draw_hours(life, 30)};
    if (random_one_in(random, 4) && !overlaps_any(life, own)) insert(life, own);
    if (random_one_in(random, 4) && life->ranges.count) {
        size_t index = random_below(random, life->ranges.count);
        VEC_ERASE(&life->ranges, index, 1);
    }
    if (random_one_in(random, 8)) draw_calendar(life);
}

static bool needs_nothing(const struct life *life, int64_t time_us) {
    return !calendar_expired(life->calendar, ranges_in(life), time_us) &&
           !calendar_missing(life->calendar, ranges_in(life), time_us, 0, &(time_range_list){0});
}

static bool is_past_the_age(const struct life *life, size_t index) {
    int64_t age_us = life->calendar.age_us;
    return age_us && life->ranges.items &&
           life->ranges.items[index].upper_us <= life->now_us - age_us;
}

static void expire(struct life *life) {
    size_t expired = calendar_expired(life->calendar, ranges_in(life), life->now_us);
    for (size_t i = 0; i < expired; i++) assert_true(is_past_the_age(life, i));
    if (expired && life->ranges.items) VEC_ERASE(&life->ranges, 0, expired);
}

static void follow_the_plan(struct life *life) {
    struct calendar calendar = life->calendar;
    expire(life);
    time_range_list missing = {0};
    assert_false(calendar_missing(calendar, ranges_in(life), life->now_us, AMPLE, &missing));
    VEC_EACH (added, &missing) {
        assert_true(added->lower_us < added->upper_us && !overlaps_any(life, *added));
        assert_true(added->upper_us <= period_at(calendar.step, added->lower_us).upper_us);
        insert(life, *added);
    }
    VEC_RELEASE(&missing);
    expire(life);
    assert_false(is_past_the_age(life, 0));
}

static void assert_covered(const struct life *life, int64_t from_us, int64_t to_us) {
    VEC_EACH (range, &life->ranges)
        if (range->lower_us <= from_us && from_us < range->upper_us) from_us = range->upper_us;
    assert_true(from_us >= to_us);
}

static void test_a_plan_covers_its_window_and_then_rests(void **state UNUSED) {
    static const char *const starts[] = {"1969-12-20", "1900-02-20", "2000-02-20", "2024-12-20"};
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct life life = {{seed}, .now_us = time_of(starts[seed % COUNT_OF(starts)])};
        draw_calendar(&life);
        for (size_t turn = 0; turn < 30; turn++) {
            life.now_us += (int64_t)random_below(&life.random, (uint64_t)draw_hours(&life, 100));
            meddle(&life);
            follow_the_plan(&life);

            struct calendar calendar = life.calendar;
            int64_t now_us = life.now_us, from_us = MIN(now_us, calendar.from_us), to_us = now_us;
            if (calendar.age_us)
                from_us = MAX(from_us, now_us - calendar.age_us + CALENDAR_MARGIN_US);
            for (size_t i = 0; i <= calendar.ahead; i++)
                to_us = period_at(calendar.step, to_us).upper_us;
            assert_covered(&life, from_us, to_us);
            assert_true(needs_nothing(&life, now_us));
            assert_true(
                needs_nothing(&life, calendar_due_us(calendar, ranges_in(&life), now_us) - 1));
        }
        VEC_RELEASE(&life.ranges);
    }
}

static void test_left_alone_it_keeps_to_its_size_and_loses_no_hour(void **state UNUSED) {
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct life life = {{seed}, .now_us = time_of("2023-12-01")};
        int64_t began_us = life.now_us, age_us = draw_hours(&life, 10ULL << seed % 8);
        life.calendar = (struct calendar){EVERY_HOUR + seed % 3, 2, INT64_MAX, age_us};
        for (size_t turn = 0; turn < 20; turn++) {
            follow_the_plan(&life);
            assert_in_range(life.ranges.count, 3, calendar_most_ranges(life.calendar));
            assert_covered(&life, MAX(began_us, life.now_us - age_us + CALENDAR_MARGIN_US),
                           life.now_us);
            life.now_us += (int64_t)random_below(&life.random, 7 * US_PER_DAY);
        }
        VEC_RELEASE(&life.ranges);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_missing_ranges),
        cmocka_unit_test(test_a_range_expires_only_as_a_whole),
        cmocka_unit_test(test_periods_are_the_c_librarys),
        cmocka_unit_test(test_a_plan_covers_its_window_and_then_rests),
        cmocka_unit_test(test_left_alone_it_keeps_to_its_size_and_loses_no_hour),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
