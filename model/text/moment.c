/* The calendar arithmetic counts years from March, which puts the leap day last, and eras of 400
 * years, after which the calendar repeats. */
#include "model/text/moment.h"

#include "model/text/chars.h"

enum { DAYS_PER_ERA = 146097, DAYS_BEFORE_1970 = 719468 };

struct date {
    int year, month, day;
};

/* One of a date's three parts: digits, or the name of a month. */
struct part {
    int value;
    int digits; /* 0 for a name. */
};

static int64_t floor_div(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}

static int days_before_year(int year_of_era) {
    return year_of_era * 365 + year_of_era / 4 - year_of_era / 100 + year_of_era / 400;
}

static int32_t day_of_date(struct date date) {
    int year = date.year - (date.month <= 2), month = (date.month + 9) % 12;
    int era = (int)floor_div(year, 400);
    return era * DAYS_PER_ERA + days_before_year(year - era * 400) + (153 * month + 2) / 5 +
           date.day - 1 - DAYS_BEFORE_1970;
}

static struct date date_of_day(int64_t day) {
    int64_t era = floor_div(day + DAYS_BEFORE_1970, DAYS_PER_ERA);
    int rest = (int)(day + DAYS_BEFORE_1970 - era * DAYS_PER_ERA);
    int year = rest / 365;
    year -= days_before_year(year) > rest;
    rest -= days_before_year(year);
    int month = (5 * rest + 2) / 153;
    return (struct date){.year = (int)(era * 400) + year + (month >= 10),
                         .month = (month + 2) % 12 + 1,
                         .day = rest - (153 * month + 2) / 5 + 1};
}

static bool date_exists(struct date date) {
    static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    if (date.month < 1 || date.month > 12 || date.day < 1) return false;
    bool leap = date.year % 4 == 0 && (date.year % 100 != 0 || date.year % 400 == 0);
    return date.day <= lengths[date.month - 1] + (leap && date.month == 2);
}

/* Takes up to most digits, and says how many. */
static int take_digits(struct slice *text, int most, int *value) {
    int count = 0;
    for (*value = 0; count < most && is_digit(text_peek(*text)); count++) {
        *value = *value * 10 + (text->data[0] - '0');
        *text = text_after(*text, 1);
    }
    return count;
}

static void skip_spaces(struct slice *text) {
    while (text_take_byte(text, ' ') || text_take(text, "\u202f") || text_take(text, "\u00a0")) {
    }
}

/* Takes a word that is the first shortest or more letters of a name. Gives its index, or -1. */
static int take_name(struct slice *text, const char *const *names, size_t count, size_t shortest) {
    size_t size = 0;
    while (size < text->size && is_letter(text->data[size])) size++;
    for (size_t i = 0; size >= shortest && i < count; i++) {
        if (strncasecmp(names[i], (const char *)text->data, size) != 0) continue;
        *text = text_after(*text, size);
        return (int)i;
    }
    return -1;
}

static void skip_weekday(struct slice *text) {
    static const char *const names[] = {"monday", "tuesday",  "wednesday", "thursday",
                                        "friday", "saturday", "sunday"};
    if (take_name(text, names, COUNT_OF(names), 3) < 0) return;
    text_take_byte(text, ',');
    skip_spaces(text);
}

static bool take_part(struct slice *text, struct part *part) {
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    static const char *const ordinals[] = {"st", "nd", "rd", "th"};
    part->digits = take_digits(text, 8, &part->value);
    if (part->digits) {
        take_name(text, ordinals, COUNT_OF(ordinals), 2);
        return true;
    }
    part->value = take_name(text, months, COUNT_OF(months), 3) + 1;
    return part->value > 0;
}

/* Takes what stands between two parts, and gives its first character, or 0 if there is nothing. */
static int take_gap(struct slice *text) {
    int c = text_peek(*text);
    if (c != '-' && c != '/' && c != '.' && c != ',' && c != ' ') return 0;
    *text = text_after(*text, 1);
    while (text_take_byte(text, ' ')) {
    }
    return c;
}

/* Reads a/b/year. The habit learns only from dates that exist. */
static enum reading order_date(int a, int b, int year, struct habit *order, struct date *out) {
    struct date day_first = {year, b, a}, month_first = {year, a, b};
    bool may_be_day_first = date_exists(day_first), may_be_month_first = date_exists(month_first);
    *out = may_be_day_first ? day_first : month_first;
    if (!may_be_day_first && !may_be_month_first) return READ_MALFORMED;
    if (a == b) return READ_OK;
    if (may_be_day_first != may_be_month_first)
        return habit_show(order, may_be_day_first ? ORDER_DAY_FIRST : ORDER_MONTH_FIRST);
    if (!habit_is_settled(*order)) return READ_AMBIGUOUS;
    if (order->shown == ORDER_MONTH_FIRST) *out = month_first;
    return READ_OK;
}

/* Whether three short parts are a date in any of the usual orders. */
static enum reading find_short_date(int a, int b, int c, struct date *out) {
    const struct date readings[] = {{2000 + c, b, a}, {2000 + c, a, b}, {2000 + a, b, c}};
    for (size_t i = 0; i < COUNT_OF(readings); i++) {
        *out = readings[i];
        if (date_exists(*out)) return READ_SHORT_YEAR;
    }
    return READ_MALFORMED;
}

/* The form that programs write, alone or before a time, at a fraction of the cost. */
static bool take_iso_date(struct slice *text, struct date *out) {
    const uint8_t *c = text->data;
    bool ends = text->size == 10 || (text->size > 11 && is_digit(c[11]) && !is_digit(c[10]));
    if (!ends || c[4] != '-' || c[7] != '-') return false;
    int digits = 0;
    for (int i = 0; i < 10; i++) {
        if (i == 4 || i == 7) continue;
        if (!is_digit(c[i])) return false;
        digits = digits * 10 + (c[i] - '0');
    }
    *out = (struct date){digits / 10000, digits / 100 % 100, digits % 100};
    *text = text_after(*text, 10);
    return true;
}

static enum reading take_date(struct slice *text, struct habit *order, struct date *out) {
    if (take_iso_date(text, out)) return date_exists(*out) ? READ_OK : READ_MALFORMED;
    /* ISO 8601 puts a sign before years outside 0 to 9999. */
    int sign = text_take_byte(text, '-') ? -1 : text_take_byte(text, '+');
    struct part a, b, c;
    skip_weekday(text);
    if (!take_part(text, &a)) return READ_MALFORMED;
    if (a.digits == 8 && !sign) {
        *out = (struct date){a.value / 10000, a.value / 100 % 100, a.value % 100};
        return date_exists(*out) ? READ_OK : READ_MALFORMED;
    }
    int gap = take_gap(text);
    if (!take_part(text, &b)) return READ_MALFORMED;
    int second_gap = take_gap(text);
    if (!take_part(text, &c) || !c.digits || b.digits > 2) return READ_MALFORMED;
    bool named = !a.digits || !b.digits;
    if (!named && (gap != second_gap || gap == ' ' || gap == ',')) return READ_MALFORMED;

    if (sign ? a.digits >= 4 && a.digits <= 6 : a.digits == 4) {
        *out = (struct date){sign < 0 ? -a.value : a.value, b.value, c.value};
        return c.digits <= 2 && date_exists(*out) ? READ_OK : READ_MALFORMED;
    }
    if (sign || a.digits > 2 || (!a.digits && !b.digits)) return READ_MALFORMED;
    if (c.digits == 2) return find_short_date(a.value, b.value, c.value, out);
    if (c.digits != 4) return READ_MALFORMED;
    if (!named) return order_date(a.value, b.value, c.value, order, out);
    *out = a.digits ? (struct date){c.value, b.value, a.value}
                    : (struct date){c.value, a.value, b.value};
    return date_exists(*out) ? READ_OK : READ_MALFORMED;
}

static bool take_fraction(struct slice *text, struct moment *out) {
    if (!text_take_byte(text, '.') && !text_take_byte(text, ',')) return true;
    int us, digits = take_digits(text, 6, &us);
    for (int i = digits; i < 6; i++) us *= 10;
    out->time_us = us;
    for (int digit; take_digits(text, 1, &digit);) out->too_fine |= digit != 0;
    return digits > 0;
}

static bool take_time(struct slice *text, struct moment *out) {
    static const char *const halves[] = {"am", "pm"};
    int hour, minute, second = 0;
    if (!take_digits(text, 2, &hour)) return false;
    bool colons = text_take_byte(text, ':');
    if (take_digits(text, 2, &minute) != 2) return false;
    if (!colons || text_take_byte(text, ':'))
        if (take_digits(text, 2, &second) != 2 || !take_fraction(text, out)) return false;
    skip_spaces(text);
    int half = take_name(text, halves, COUNT_OF(halves), 2);
    if (half >= 0) {
        if (hour < 1 || hour > 12) return false;
        hour = hour % 12 + 12 * half;
    }
    out->time_us += ((hour * 60 + minute) * 60 + second) * US_PER_SECOND;
    out->has_time = true;
    return hour < 24 && minute < 60 && second < 60;
}

/* Names such as CST and IST mean several zones each, so only offsets are read. */
static bool take_zone(struct slice *text, struct moment *out) {
    static const char *const utc[] = {"utc", "gmt"};
    skip_spaces(text);
    if (text_take_byte(text, 'Z') || text_take_byte(text, 'z')) return true;
    take_name(text, utc, COUNT_OF(utc), 3);
    int sign = text_take_byte(text, '-') ? -1 : text_take_byte(text, '+');
    if (!sign) return true;
    int hours, minutes;
    if (!take_digits(text, 2, &hours)) return false;
    bool colon = text_take_byte(text, ':');
    int digits = take_digits(text, 2, &minutes);
    out->offset_us = sign * (hours * 60 + minutes) * 60 * US_PER_SECOND;
    skip_spaces(text);
    take_name(text, utc, COUNT_OF(utc), 3);
    return (digits == 2 || (digits == 0 && !colon)) && hours < 24 && minutes < 60;
}

enum reading moment_read(struct slice text, struct habit *order, struct moment *out) {
    *out = (struct moment){0};
    struct habit learned = *order;
    struct date date;
    enum reading reading = take_date(&text, &learned, &date);
    if (reading == READ_MALFORMED) return reading;
    if (text.size) {
        if (!text_take_byte(&text, 'T') && !take_gap(&text)) return READ_MALFORMED;
        if (!take_time(&text, out) || !take_zone(&text, out) || text.size) return READ_MALFORMED;
    }
    out->day = day_of_date(date);
    *order = learned;
    return reading;
}

bool moment_to_us(const struct moment *moment, int64_t *us) {
    __int128 wide = (__int128)moment->day * US_PER_DAY + moment->time_us - moment->offset_us;
    *us = (int64_t)wide;
    return *us == wide;
}

static void put_digits(struct buffer *out, char before, int64_t value, size_t count) {
    if (before) put_u8(out, (uint8_t)before);
    uint8_t *digits = buffer_extend(out, count);
    for (; count; value /= 10) digits[--count] = (uint8_t)('0' + value % 10);
}

void put_date(struct buffer *out, int64_t day) {
    struct date date = date_of_day(day);
    if (date.year >= 0 && date.year <= 9999)
        put_digits(out, 0, date.year, 4);
    else
        buffer_format(out, "%+05d", date.year);
    put_digits(out, '-', date.month, 2);
    put_digits(out, '-', date.day, 2);
}

void put_timestamp(struct buffer *out, int64_t us) {
    int64_t time_us = (us % US_PER_DAY + US_PER_DAY) % US_PER_DAY;
    int64_t second = time_us / US_PER_SECOND, fraction = time_us % US_PER_SECOND;
    put_date(out, floor_div(us, US_PER_DAY));
    put_digits(out, 'T', second / 3600, 2);
    put_digits(out, ':', second / 60 % 60, 2);
    put_digits(out, ':', second % 60, 2);
    if (fraction % 1000)
        put_digits(out, '.', fraction, 6);
    else if (fraction)
        put_digits(out, '.', fraction / 1000, 3);
    put_u8(out, 'Z');
}

void put_date_or_timestamp(struct buffer *out, int64_t us) {
    if (us % US_PER_DAY)
        put_timestamp(out, us);
    else
        put_date(out, us / US_PER_DAY);
}

int64_t month_first_day(int64_t day) {
    return day - (date_of_day(day).day - 1);
}

bool duration_read(struct slice text, int64_t *us) {
    static const char *const units[] = {"ms", "s", "m", "h", "d"};
    static const int64_t unit_us[] = {1000, US_PER_SECOND, 60 * US_PER_SECOND, 3600 * US_PER_SECOND,
                                      US_PER_DAY};
    int count;
    if (!take_digits(&text, 7, &count)) return false;
    int unit = text_index(text_trim(text), units, COUNT_OF(units));
    if (unit < 0) return false;
    *us = count * unit_us[unit];
    return true;
}
