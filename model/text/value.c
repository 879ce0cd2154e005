#include "model/text/value.h"

#include <math.h>

#include "model/text/chars.h"
#include "model/text/moment.h"
#include "model/text/number.h"

static struct error *refuse(struct slice text, const char *why) {
    return error_new(ERR_INVALID, "%s %s", excerpt(text).text, why);
}

static struct error *out_of_range(struct slice text, const struct column *column) {
    return error_new(ERR_INVALID, "%s is out of range for %s", excerpt(text).text,
                     column_type_format(column).text);
}

/* Appends the low bytes of value; false if they do not hold it. */
static bool put_integer(struct buffer *out, enum type type, __int128 value) {
    size_t width = physical_width(type_physical(type));
    memcpy(buffer_reserve(out, sizeof value), &value, sizeof value);
    out->size += width;
    __int128 above = value >> (8 * width - 1);
    return above == 0 || above == -1;
}

static struct error *parse_bool(struct slice text, const struct spelling *spelling,
                                struct buffer *out) {
    static const char *const words[] = {"false", "true", "0", "1", "f",   "t",
                                        "no",    "yes",  "n", "y", "off", "on"};
    int index = text_index(text, words, spelling->inferred ? 2 : COUNT_OF(words));
    if (index < 0) return refuse(text, "is not true or false");
    put_u8(out, (uint8_t)(index % 2));
    return NULL;
}

static struct error *read_number(struct slice text, struct spelling *spelling, struct number *out) {
    enum reading reading = number_read(text, &spelling->mark, out);
    if (reading == READ_AMBIGUOUS)
        return refuse(text, "may hold a fraction or thousands; say which mark starts a fraction "
                            "with --decimal-mark . or --decimal-mark ,");
    if (reading == READ_CONTRARY && !spelling->mark.given)
        return refuse(text, "does not use the decimal mark that other numbers suggest; choose one "
                            "with --decimal-mark . or --decimal-mark ,");
    if (reading == READ_CONTRARY)
        return refuse(text, spelling->mark.shown == MARK_POINT
                                ? "is not a number with a decimal point"
                                : "is not a number with a decimal comma");
    if (reading != READ_OK) return refuse(text, "is not a number");
    if (out->ornate && spelling->inferred)
        return refuse(text, "is not a plain number like those that the type was taken from");
    if (out->leading_zero && !spelling->drop_leading_zeros)
        return refuse(text, "would lose its leading zeros as a number; load it into a STRING "
                            "column, or pass --drop-leading-zeros");
    return NULL;
}

static struct error *parse_exact(const struct column *column, struct slice text,
                                 struct spelling *spelling, struct buffer *out) {
    struct number number;
    TRY(read_number(text, spelling, &number));
    bool decimal = type_is_decimal(column->type);
    int scale = decimal ? column->scale : 0;
    int whole_digits = number_whole_digits(&number);

    /* In a column of whole numbers, 1.000 is as likely a thousand, whatever the others show. */
    if (scale == 0 && number.two_readings && number.exponent < 0 && !spelling->mark.given)
        return read_number(text, &(struct spelling){0}, &number);
    if (number_fraction_digits(&number) > scale) {
        if (!decimal) return refuse(text, "is not a whole number");
        return error_new(ERR_INVALID, "%s has more decimal places than %s holds",
                         excerpt(text).text, column_type_format(column).text);
    }
    if (whole_digits > (decimal ? column->precision - scale : DECIMAL_MAX_DIGITS) ||
        !put_integer(out, column->type, number_scaled(&number, scale)))
        return out_of_range(text, column);
    if (number.exponent > 0 && whole_digits > SPREADSHEET_DIGITS && number.count > 1)
        return refuse(text, "may have been rounded by a spreadsheet; write all of its digits");
    return NULL;
}

static struct error *parse_float(const struct column *column, struct slice text,
                                 struct spelling *spelling, struct buffer *out) {
    double value;
    if (!number_read_special(text, &value)) {
        struct number number;
        TRY(read_number(text, spelling, &number));
        value = column->type == TYPE_FLOAT ? number_to_float(&number) : number_to_double(&number);
        if (isinf(value) || (value == 0 && number.count)) return out_of_range(text, column);
        if (spelling->inferred && !number_fits_double(&number))
            return refuse(text, "has more digits than a DOUBLE holds");
    }
    float narrow = (float)value;
    put_bytes(out, column->type == TYPE_FLOAT ? slice_of(&narrow, sizeof narrow)
                                              : slice_of(&value, sizeof value));
    return NULL;
}

static struct error *read_moment(struct slice text, struct spelling *spelling, struct moment *out) {
    struct habit *order = &spelling->order;
    switch (moment_read(text, order, out)) {
    case READ_OK: return out->too_fine ? refuse(text, "is finer than a microsecond") : NULL;
    case READ_MALFORMED:
        return refuse(text, "is not a date or time such as 2024-01-31 or 2024-01-31 13:05:09");
    case READ_SHORT_YEAR: return refuse(text, "has a two-digit year; write all four digits");
    case READ_AMBIGUOUS:
        if (spelling->no_options)
            return refuse(
                text,
                "may start with the day or the month; write the year first, as in 2024-01-31");
        return refuse(text, "may start with the day or the month; write the year first, or load "
                            "with --date-order dmy or --date-order mdy");
    case READ_CONTRARY:
        return refuse(text, order->given ? "does not have day and month in the order given"
                                         : "and other dates order day and month differently; "
                                           "choose with --date-order dmy or --date-order mdy");
    }
    UNREACHABLE();
}

static struct error *parse_time(const struct column *column, struct slice text,
                                struct spelling *spelling, struct buffer *out) {
    struct moment moment;
    TRY(read_moment(text, spelling, &moment));
    if (column->type == TYPE_TIMESTAMP) {
        int64_t us;
        if (!moment_to_us(&moment, &us)) return out_of_range(text, column);
        put_u64le(out, (uint64_t)us);
        return NULL;
    }
    if (moment.time_us) return refuse(text, "has a time of day, which a DATE would lose");
    if (moment.day < DATE_FIRST_DAY || moment.day > DATE_LAST_DAY)
        return out_of_range(text, column);
    put_u32le(out, (uint32_t)moment.day);
    return NULL;
}

struct error *value_not_utf8(struct slice text) {
    return refuse(text, "is not UTF-8; name the file's encoding, as in --encoding windows-1252");
}

static struct error *check_string(const struct column *column, struct slice text,
                                  const struct spelling *spelling) {
    ptrdiff_t length = text_length(text);
    if (length < 0)
        return spelling->no_options ? refuse(text, "is not UTF-8") : value_not_utf8(text);
    if (column->type == TYPE_VARCHAR && length > column->length)
        return error_new(ERR_INVALID, "%s has %td characters, too many for %s", excerpt(text).text,
                         length, column_type_format(column).text);
    return NULL;
}

static struct error *parse_binary(struct slice text, struct buffer *room, struct slice *value) {
    struct slice hex = text;
    if (!text_take(&hex, "\\x")) return NULL;
    for (size_t i = 0; i < hex.size; i += 2) {
        int high = hex_value(hex.data[i]), low = i + 1 < hex.size ? hex_value(hex.data[i + 1]) : -1;
        if (high < 0 || low < 0)
            return refuse(text, "starts with \\x but is not pairs of hex digits");
        put_u8(room, (uint8_t)(high << 4 | low));
    }
    *value = buffer_slice(room);
    return NULL;
}

struct error *value_parse(const struct column *column, struct slice text, struct spelling *spelling,
                          struct buffer *room, struct slice *value) {
    room->size = 0;
    if (type_is_text(column->type)) {
        *value = text;
        TRY(column->type == TYPE_BINARY ? parse_binary(text, room, value)
                                        : check_string(column, text, spelling));
        if (value->size <= SCHEMA_MAX_CELL) return NULL;
        return error_new(ERR_INVALID, "%s has %zu bytes, and a cell holds at most %d",
                         excerpt(text).text, value->size, SCHEMA_MAX_CELL);
    }
    text = text_trim(text);
    if (column->type == TYPE_BOOL)
        TRY(parse_bool(text, spelling, room));
    else if (type_is_time(column->type))
        TRY(parse_time(column, text, spelling, room));
    else if (type_is_float(column->type))
        TRY(parse_float(column, text, spelling, room));
    else
        TRY(parse_exact(column, text, spelling, room));
    *value = buffer_slice(room);
    return NULL;
}

static void put_hex(struct buffer *out, struct slice bytes) {
    static const char digits[] = "0123456789abcdef";
    put_text(out, "\\x");
    for (size_t i = 0; i < bytes.size; i++) {
        put_u8(out, digits[bytes.data[i] >> 4]);
        put_u8(out, digits[bytes.data[i] & 15]);
    }
}

void value_format(const struct column *column, struct slice value, struct buffer *out) {
    float narrow;
    double wide;
    switch (column->type) {
    case TYPE_BOOL: put_text(out, value.data[0] ? "true" : "false"); break;
    case TYPE_INT8:
    case TYPE_INT16:
    case TYPE_INT32:
    case TYPE_INT64: put_decimal(out, value_to_integer(value), 0); break;
    case TYPE_DECIMAL32:
    case TYPE_DECIMAL64:
    case TYPE_DECIMAL128: put_decimal(out, value_to_integer(value), column->scale); break;
    case TYPE_FLOAT:
        memcpy(&narrow, value.data, sizeof narrow);
        put_float(out, narrow);
        break;
    case TYPE_DOUBLE:
        memcpy(&wide, value.data, sizeof wide);
        put_double(out, wide);
        break;
    case TYPE_DATE: put_date(out, (int32_t)load_u32(value.data)); break;
    case TYPE_TIMESTAMP: put_timestamp(out, (int64_t)load_u64(value.data)); break;
    case TYPE_STRING:
    case TYPE_VARCHAR: put_bytes(out, value); break;
    case TYPE_BINARY: put_hex(out, value); break;
    }
}

bool text_means_null(struct slice text) {
    static const char *const words[] = {"", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N"};
    for (size_t i = 0; text.size <= 4 && i < COUNT_OF(words); i++)
        if (slice_equal(text, slice_of_text(words[i]))) return true;
    return false;
}
