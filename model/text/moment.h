/* moment.h: dates and times as people write them, in the Gregorian calendar.
 *
 *     2024-01-31   2024/1/31   20240131   31.01.2024   1/31/2024   31-Jan-2024   January 31, 2024
 *     ... then perhaps   T13:05:09.25Z   13:05 +01:00   1:05 PM */
#pragma once

#include "model/text/spelling.h"
#include "model/type.h"

#define US_PER_SECOND INT64_C(1000000)
#define US_PER_DAY (86400 * US_PER_SECOND)

struct moment {
    int32_t day;       /* Since 1970, as written. */
    int64_t time_us;   /* Since that day's midnight. */
    int64_t offset_us; /* Ahead of UTC. A time with no zone is in UTC. */
    bool has_time;
    bool too_fine; /* It had digits below a microsecond that were not zero. */
};

/* Teaches order what text shows. Unless text is malformed, out holds a reading of it. */
enum reading moment_read(struct slice text, struct habit *order, struct moment *out);
/* Microseconds since 1970; false if they overflow. */
MUST_USE bool moment_to_us(const struct moment *moment, int64_t *us);

void put_date(struct buffer *out, int64_t day);             /* 2024-01-31 */
void put_timestamp(struct buffer *out, int64_t us);         /* 2024-01-31T13:05:09.250Z */
void put_date_or_timestamp(struct buffer *out, int64_t us); /* The first for a midnight. */

int64_t month_first_day(int64_t day); /* Of the month that holds it. */

/* 90s, 15m, 2h, 7d or 500ms. */
MUST_USE bool duration_read(struct slice text, int64_t *us);
