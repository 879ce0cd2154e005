/* number.h: numbers as people write them, read into exact digits, and written back in full.
 *
 *     1234.5   1,234.5   1.234,5   1 234,5   1'234.5   1.2345e3   (1,234.50)   -$1,234.50 */
#pragma once

#include "base/buffer.h"
#include "model/text/spelling.h"

enum { NUMBER_MAX_DIGITS = 400, DECIMAL_MAX_DIGITS = 38, SPREADSHEET_DIGITS = 11 };

/* digits * 10^exponent. Zero has no digits. */
struct number {
    bool negative;
    bool leading_zero;     /* 00123, which may be a code. */
    bool ornate;           /* Written in a way that codes and telephone numbers are too. */
    bool bookkeepers_sign; /* (12.50) or 12.50- */
    bool two_readings;     /* 1.234 or 1,234. */
    bool scientific;
    int exponent;
    int count;
    char digits[NUMBER_MAX_DIGITS];
};

/* Teaches mark what text shows. Unless text is malformed, out holds a reading of it. */
enum reading number_read(struct slice text, struct habit *mark, struct number *out);
/* NaN and the infinities, which have no digits. */
bool number_read_special(struct slice text, double *out);
/* Whether text is how a spreadsheet shows, and saves, an integer of over 11 digits: 1.23457E+15. */
bool number_looks_rounded(struct slice text);

int number_whole_digits(const struct number *number);
int number_fraction_digits(const struct number *number); /* Not counting final zeros. */

/* number * 10^scale, which must be whole and have at most DECIMAL_MAX_DIGITS digits. */
__int128 number_scaled(const struct number *number, int scale);
/* The nearest value, which may be infinite or zero. */
double number_to_double(const struct number *number);
float number_to_float(const struct number *number);
/* Whether the nearest double still has every digit that was written. */
bool number_fits_double(const struct number *number);

void put_decimal(struct buffer *out, __int128 scaled, int scale);
/* These use the fewest digits that read back as the same value. */
void put_double(struct buffer *out, double value);
void put_float(struct buffer *out, float value);
