#include "model/text/number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "model/text/chars.h"

enum { MAX_RUNS = 16, EXPONENT_LIMIT = 100000 };

/* The powers of ten that a double holds exactly. */
static const double exact_powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                      1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                      1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

/* A number's body is runs of digits with one separator between each two. */
struct body {
    int run_count;
    int lengths[MAX_RUNS];
    char separators[MAX_RUNS]; /* '.', ',', or ' ' for those that can only group thousands. */
    bool starts_with_zero;
};

static bool take_currency(struct slice *text) {
    static const char *const signs[] = {"$", "€", "£", "¥", "₹"};
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (text_take(text, signs[i]) || text_take_end(text, signs[i])) {
            *text = text_trim(*text);
            return true;
        }
    }
    return false;
}

static bool take_minus(struct slice *text) {
    return text_take_byte(text, '-') || text_take(text, "\u2212");
}

/* Removes the sign and the currency, in whichever order and place. */
static struct slice strip_ornaments(struct slice text, struct number *out) {
    if (text.size && is_digit(text.data[0]) && is_digit(text.data[text.size - 1])) return text;
    bool currency = take_currency(&text);
    if (text_take_byte(&text, '+')) {
        out->ornate = text.size > 6 && !memchr(text.data, '.', text.size);
    } else if (take_minus(&text)) {
        out->negative = true;
    } else if (text_take_end(&text, "-")) {
        out->negative = out->bookkeepers_sign = true;
    } else if (text_peek(text) == '(' && text_take_end(&text, ")")) {
        text = text_after(text, 1);
        out->negative = out->bookkeepers_sign = true;
    }
    out->ornate |= currency || take_currency(&text);
    return text;
}

static char take_separator(struct slice *text) {
    static const char *const spacers[] = {" ", "'", "\u00a0", "\u202f", "\u2009", "\u2019"};
    if (text_take_byte(text, '.')) return '.';
    if (text_take_byte(text, ',')) return ',';
    for (size_t i = 0; text->size && i < COUNT_OF(spacers); i++)
        if (text_take(text, spacers[i])) return ' ';
    return 0;
}

static bool take_body(struct slice *text, struct body *body, struct number *out) {
    body->run_count = 0;
    body->starts_with_zero = text_peek(*text) == '0';
    size_t total = 0;
    while (body->run_count < MAX_RUNS) {
        size_t length = 0;
        for (; length < text->size && is_digit(text->data[length]); length++)
            if (out->count || text->data[length] != '0')
                out->digits[out->count++] = (char)text->data[length];
        *text = text_after(*text, length);
        total += length;
        body->lengths[body->run_count] = (int)length;
        body->separators[body->run_count] = take_separator(text);
        if (!body->separators[body->run_count++]) return total > 0;
    }
    return false;
}

static bool take_exponent(struct slice *text, struct number *out) {
    if (!text_take_byte(text, 'e') && !text_take_byte(text, 'E')) return true;
    bool negative = !text_take_byte(text, '+') && take_minus(text);
    if (!is_digit(text_peek(*text))) return false;
    for (; is_digit(text_peek(*text)); *text = text_after(*text, 1))
        out->exponent = MIN(out->exponent * 10 + (text->data[0] - '0'), EXPONENT_LIMIT);
    if (negative) out->exponent = -out->exponent;
    out->scientific = true;
    return true;
}

/* Whether the first runs are thousands: 1,234,567, or 12,34,567 as in India. */
static bool is_grouped(const struct body *body, int runs) {
    if (body->starts_with_zero || body->lengths[0] < 1 || body->lengths[0] > 3) return false;
    int middle = body->lengths[1] == 2 && body->separators[0] == ',' ? 2 : 3;
    for (int i = 1; i < runs; i++) {
        if (body->separators[i - 1] != body->separators[0]) return false;
        if (body->lengths[i] != (i == runs - 1 ? 3 : middle)) return false;
    }
    return true;
}

/* Decides whether the last of several runs is a fraction. */
static enum reading place_mark(const struct body *body, struct habit *mark, struct number *out) {
    int runs = body->run_count;
    char first = body->separators[0], last = body->separators[runs - 2];
    uint8_t as_mark = last == '.' ? MARK_POINT : MARK_COMMA;
    bool whole = !out->scientific && is_grouped(body, runs);
    bool fraction = last != ' ' && (runs == 2 || (first != last && is_grouped(body, runs - 1)));

    enum reading reading = READ_OK;
    if (whole && fraction) {
        out->two_readings = true;
        if (habit_is_settled(*mark) && !(mark->assumed && last == ','))
            fraction = mark->shown == as_mark;
        else
            reading = READ_AMBIGUOUS;
    } else if (fraction) {
        reading = habit_show(mark, as_mark);
        out->ornate |= body->lengths[runs - 1] == 0;
    } else if (!whole) {
        return READ_MALFORMED;
    } else if (last == ' ') {
        out->ornate |= runs > 2;
    } else {
        reading = habit_show(mark, as_mark ^ (MARK_POINT | MARK_COMMA));
        out->ornate |= last == '.' && runs == 4; /* 192.168.100.200 */
    }
    if (fraction) out->exponent -= body->lengths[runs - 1];
    return reading;
}

enum reading number_read(struct slice text, struct habit *mark, struct number *out) {
    memset(out, 0, offsetof(struct number, digits));
    if (text.size > NUMBER_MAX_DIGITS) return READ_MALFORMED;
    text = strip_ornaments(text, out);
    struct body body;
    if (!take_body(&text, &body, out) || !take_exponent(&text, out) || text.size)
        return READ_MALFORMED;
    out->leading_zero = body.starts_with_zero && body.lengths[0] > 1;
    return body.run_count == 1 ? READ_OK : place_mark(&body, mark, out);
}

bool number_read_special(struct slice text, double *out) {
    bool negative = !text_take_byte(&text, '+') && take_minus(&text);
    if (text_is(text, "nan"))
        *out = NAN;
    else if (text_is(text, "inf") || text_is(text, "infinity"))
        *out = negative ? -INFINITY : INFINITY;
    else
        return false;
    return true;
}

bool number_looks_rounded(struct slice text) {
    if (text.size < 5 || text.data[text.size - 3] != '+') return false;
    struct number number;
    return number_read(text, &(struct habit){0}, &number) == READ_OK && number.scientific &&
           number.exponent > 0 && number_whole_digits(&number) > SPREADSHEET_DIGITS;
}

static int significant_digits(const struct number *number) {
    int count = number->count;
    while (count && number->digits[count - 1] == '0') count--;
    return count;
}

int number_whole_digits(const struct number *number) {
    return number->count ? MAX(number->count + number->exponent, 0) : 0;
}

int number_fraction_digits(const struct number *number) {
    if (number->count == 0 || number->exponent >= 0) return 0;
    int final_zeros = number->count - significant_digits(number);
    return MAX(-number->exponent - final_zeros, 0);
}

__int128 number_scaled(const struct number *number, int scale) {
    int length = number->count ? number->count + number->exponent + scale : 0;
    __int128 value = 0;
    for (int i = 0; i < length; i++)
        value = value * 10 + (i < number->count ? number->digits[i] - '0' : 0);
    return number->negative ? -value : value;
}

struct number_text {
    char text[NUMBER_MAX_DIGITS + 16];
};

static struct number_text text_for_strtod(const struct number *number) {
    struct number_text plain;
    snprintf(plain.text, sizeof plain.text, "%s0%.*se%d", number->negative ? "-" : "",
             number->count, number->digits, number->exponent);
    return plain;
}

double number_to_double(const struct number *number) {
    int places = -number->exponent;
    if (number->count > DBL_DIG || places < 0 || places >= (int)COUNT_OF(exact_powers))
        return strtod(text_for_strtod(number).text, NULL);
    /* Both operands are exact, so the one rounding is the right one. */
    double value = (double)(int64_t)number_scaled(number, places) / exact_powers[places];
    return copysign(value, number->negative ? -1 : 1);
}

float number_to_float(const struct number *number) {
    return strtof(text_for_strtod(number).text, NULL);
}

bool number_fits_double(const struct number *number) {
    int count = significant_digits(number);
    if (count <= DBL_DIG && abs(number->count + number->exponent) < DBL_MAX_10_EXP - 1) return true;
    double value = fabs(number_to_double(number));
    if (value == 0 || isinf(value)) return count == 0;
    struct number_text back; /* d.ddde+xx */
    snprintf(back.text, sizeof back.text, "%.*e", count - 1, value);
    return back.text[0] == number->digits[0] &&
           memcmp(back.text + 2, number->digits + 1, (size_t)count - 1) == 0;
}

void put_decimal(struct buffer *out, __int128 scaled, int scale) {
    char text[DECIMAL_MAX_DIGITS + 8];
    char *end = text + sizeof text, *at = end;
    unsigned __int128 rest = scaled < 0 ? -(unsigned __int128)scaled : (unsigned __int128)scaled;
    for (int written = 0; rest || written <= scale; written++) {
        if (written == scale && scale) *--at = '.';
        unsigned __int128 next = rest >> 64 ? rest / 10 : (uint64_t)rest / 10;
        *--at = (char)('0' + (int)(rest - next * 10));
        rest = next;
    }
    if (scaled < 0) *--at = '-';
    put_bytes(out, slice_of(at, (size_t)(end - at)));
}

static bool put_special(struct buffer *out, double value) {
    if (isfinite(value)) return false;
    put_text(out, isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity");
    return true;
}

/* A whole value keeps a ".0", so that readers which infer types see a float. */
static void put_float_text(struct buffer *out, const char *text) {
    put_text(out, text);
    if (!strpbrk(text, ".e")) put_text(out, ".0");
}

/* Most stored doubles are prices and readings with a few decimals, which need no printf. */
static bool put_short_double(struct buffer *out, double value) {
    for (int places = 1; places <= 4 && value != 0; places++) {
        double scaled = nearbyint(value * exact_powers[places]);
        if (fabs(scaled) < exact_powers[DBL_DIG] && scaled / exact_powers[places] == value) {
            put_decimal(out, (int64_t)scaled, places);
            return true;
        }
    }
    return false;
}

void put_double(struct buffer *out, double value) {
    if (put_special(out, value) || put_short_double(out, value)) return;
    char text[48];
    for (int digits = isnormal(value) ? DBL_DIG : 1; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value) break;
    }
    put_float_text(out, text);
}

void put_float(struct buffer *out, float value) {
    if (put_special(out, value)) return;
    char text[48];
    for (int digits = isnormal(value) ? FLT_DIG : 1; digits <= FLT_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtof(text, NULL) == value) break;
    }
    put_float_text(out, text);
}
