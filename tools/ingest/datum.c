#include "tools/ingest/datum.h"

#include <inttypes.h>

#include "base/text.h"
#include "model/text/chars.h"
#include "model/text/moment.h"
#include "model/text/number.h"
#include "model/text/value.h"
#include "tools/ingest/base64.h"

enum { MAX_DECIMAL_BYTES = 64, MAX_DECIMAL_SCALE = 200 };

#define NS_PER_US 1000
#define NS_PER_MS 1000000
#define NS_PER_S 1000000000

/* What Debezium gives for a large value that an update left alone, and the log lacks. */
#define UNAVAILABLE "__debezium_unavailable_value"

void scratch_release(struct scratch *scratch) {
    arena_release(&scratch->arena);
    buffer_release(&scratch->text);
    buffer_release(&scratch->value);
}

static struct error *refuse(struct json value, const char *why) {
    return error_new(ERR_INVALID, "%s %s", excerpt(value.text).text, why);
}

/* Member by member, since to copy a struct that was just put together stalls the processor. */
static void read_plain(struct json value, struct datum *out) {
    out->text = value.text;
    out->integer = json_is_true(value);
    if (value.kind == JSON_INTEGER)
        out->kind = json_to_int64(value, &out->integer) ? DATUM_INTEGER : DATUM_NUMBER;
    else if (value.kind == JSON_REAL)
        out->kind = DATUM_NUMBER;
    else
        out->kind = value.kind == JSON_BOOL ? DATUM_BOOL : DATUM_TEXT;
}

/* Bytes */

static struct error *read_bytes_of(struct json value, struct scratch *scratch, struct slice *out) {
    if (value.kind != JSON_STRING || !base64_is_valid(value.text))
        return refuse(value, "is not base64");
    *out = base64_decode(value.text, &scratch->arena);
    return NULL;
}

static struct error *read_bits(struct json value, struct scratch *scratch, struct datum *out) {
    struct slice bytes = {0};
    TRY(read_bytes_of(value, scratch, &bytes));
    if (bytes.size > sizeof out->integer) return refuse(value, "has more than 64 bits");
    *out = (struct datum){.kind = DATUM_INTEGER};
    copy_bytes(&out->integer, bytes.data, bytes.size);
    return NULL;
}

/* Decimals */

/* MySQL's have up to 65 digits, so this is long division. */
static struct slice decimal_text(struct slice bytes, int scale, struct arena *arena) {
    uint8_t magnitude[MAX_DECIMAL_BYTES];
    bool negative = bytes.data[0] >= 0x80, more = true;
    unsigned carry = negative;
    for (size_t i = bytes.size; i-- > 0; carry >>= 8) {
        carry += negative ? (uint8_t)~bytes.data[i] : bytes.data[i];
        magnitude[i] = (uint8_t)carry;
    }
    char text[3 * MAX_DECIMAL_BYTES + MAX_DECIMAL_SCALE + 3], *end = text + sizeof text, *at = end;
    for (int i = scale; i < 0; i++) *--at = '0';
    for (int written = 0; more || written <= scale; written++) {
        unsigned rest = 0;
        more = false;
        for (size_t i = 0; i < bytes.size; i++) {
            rest = rest << 8 | magnitude[i];
            magnitude[i] = (uint8_t)(rest / 10);
            more |= rest >= 10;
            rest %= 10;
        }
        if (written == scale && scale) *--at = '.';
        *--at = (char)('0' + rest);
    }
    if (negative) *--at = '-';
    return arena_copy(arena, slice_of(at, (size_t)(end - at)));
}

static struct error *read_decimal(struct json value, int64_t scale, struct scratch *scratch,
                                  struct datum *out) {
    if (value.kind == JSON_OBJECT) { /* Debezium's VariableScaleDecimal. */
        json_members parts CLEANUP(json_members_release) = {0};
        json_open(value, &scratch->arena, &parts);
        if (!json_to_int64(json_find(&parts, "scale"), &scale))
            return refuse(value, "is not a decimal");
        value = json_find(&parts, "value");
    } else if (value.kind != JSON_STRING) {
        return NULL;
    }
    struct slice bytes = {0};
    TRY(read_bytes_of(value, scratch, &bytes));
    if (!bytes.size || bytes.size > MAX_DECIMAL_BYTES || scale > MAX_DECIMAL_SCALE ||
        scale < -MAX_DECIMAL_SCALE)
        return refuse(value, "is not a decimal of a usual size");
    *out = (struct datum){DATUM_NUMBER, .text = decimal_text(bytes, (int)scale, &scratch->arena)};
    return NULL;
}

static bool is_all_digits(struct slice text) {
    for (size_t i = 0; i < text.size; i++)
        if (!is_digit(text.data[i])) return false;
    return true;
}

static bool column_holds(const struct column *column, const struct datum *datum,
                         struct scratch *scratch) {
    __int128 room;
    struct cell cell;
    struct error *err = datum_store(datum, column, scratch, &room, &cell);
    error_free(err);
    return !err;
}

/* Only digits, four at a time, are both base64 and a number. As text, Debezium writes every decimal
 * place, so that can only happen without any. */
static struct error *guess_decimal(struct json value, const struct coding *coding,
                                   const struct column *column, struct scratch *scratch,
                                   struct datum *out) {
    if (value.kind == JSON_OBJECT || coding->decimals == DECIMALS_BASE64)
        return read_decimal(value, column->scale, scratch, out);
    if (value.kind != JSON_STRING || coding->decimals == DECIMALS_TEXT ||
        !base64_is_valid(value.text))
        return NULL;
    struct datum as_text = *out;
    TRY(read_decimal(value, column->scale, scratch, out));
    if (column->scale || !is_all_digits(value.text)) return NULL;
    if (column_holds(column, out, scratch))
        return refuse(value, "may be base64 or digits; say which with decimals: base64 or "
                             "decimals: text");
    *out = as_text;
    return NULL;
}

/* Times */

/* Debezium counts in milliseconds or in microseconds, by the source column's precision. The first
 * is taken from 1897 to 2201, and for the first and last days that MySQL has; the second where
 * milliseconds would be outside the years 1 to 9999. */
static int64_t guess_debezium_unit(int64_t count) {
    const int64_t day_ms = US_PER_DAY / 1000, year_1000_ms = -30610224000000;
    const int64_t first_ms = DATE_FIRST_DAY * day_ms, last_ms = DATE_LAST_DAY * day_ms;
    if (count >= (last_ms + day_ms) * 1000 || count < first_ms * 1000) return 1;
    if (count >= last_ms + day_ms || count < first_ms) return NS_PER_US;
    bool is_usual = count > -2300000000000 && count < 7300000000000;
    return is_usual || count >= last_ms || count == year_1000_ms ? NS_PER_MS : 0;
}

/* Only one unit puts a count between 1979 and 2201. */
static int64_t guess_unit(int64_t count) {
    for (int64_t unit_ns = NS_PER_S; unit_ns; unit_ns /= 1000) {
        int64_t seconds = count / (NS_PER_S / unit_ns);
        if (seconds >= 300000000 && seconds < 7300000000) return unit_ns;
    }
    return count == 0 ? NS_PER_S : 0;
}

static struct error *convert_to_us(struct datum *datum, int64_t unit_ns) {
    int64_t count = datum->integer;
    if (unit_ns < NS_PER_US)
        datum->integer = count / NS_PER_US - (count % NS_PER_US < 0);
    else if (__builtin_mul_overflow(count, unit_ns / NS_PER_US, &datum->integer))
        return error_new(ERR_INVALID, "%" PRId64 " is out of range for a time", count);
    return NULL;
}

/* Leaves text that is no time alone, for datum_store to explain. */
static void read_time_text(struct datum *datum, bool is_date) {
    struct slice text = datum->text;
    struct moment moment;
    if (is_date) text_take_end(&text, "Z");
    if (moment_read(text, &(struct habit){0}, &moment) != READ_OK) return;
    if (is_date && !moment.time_us)
        *datum = (struct datum){DATUM_DATE, .integer = moment.day};
    else if (!is_date && moment_to_us(&moment, &datum->integer))
        datum->kind = DATUM_TIMESTAMP;
}

static struct error *read_instant(const struct coding *coding, struct datum *datum) {
    if (datum->kind == DATUM_TEXT) read_time_text(datum, false);
    if (datum->kind != DATUM_INTEGER) return NULL;
    int64_t unit_ns = coding->unit_ns;
    if (!unit_ns)
        unit_ns = (coding->is_debezium ? guess_debezium_unit : guess_unit)(datum->integer);
    if (!unit_ns)
        return error_new(
            ERR_INVALID,
            "the unit of the time %" PRId64 " is unclear; give it under units:", datum->integer);
    datum->kind = DATUM_TIMESTAMP;
    return convert_to_us(datum, unit_ns);
}

/* Reading */

static enum coding_kind guess_kind(struct json value, const struct coding *coding,
                                   const struct column *column) {
    if (!column) return CODING_PLAIN;
    if (column->type == TYPE_DATE) return CODING_DATE;
    if (column->type == TYPE_TIMESTAMP) return CODING_INSTANT;
    if (coding->kind != CODING_GUESS || !coding->is_debezium || value.kind != JSON_STRING)
        return CODING_PLAIN;
    if (column->type == TYPE_BINARY) return CODING_BYTES;
    bool is_bits =
        type_is_integer(column->type) && base64_is_valid(value.text) && !is_all_digits(value.text);
    return is_bits ? CODING_BITS : CODING_PLAIN;
}

struct error *datum_read(struct json value, const struct coding *coding,
                         const struct column *column, struct scratch *scratch, struct datum *out) {
    if (!json_is_given(value) || (coding->is_debezium && slice_is(value.text, UNAVAILABLE))) {
        *out = (struct datum){.kind = value.kind == JSON_NULL ? DATUM_NULL : DATUM_UNSET};
        return NULL;
    }
    read_plain(value, out);
    enum coding_kind kind = coding->kind;
    if (kind == CODING_GUESS && coding->is_debezium && column && type_is_decimal(column->type))
        return guess_decimal(value, coding, column, scratch, out);
    if (kind == CODING_GUESS || kind == CODING_PLAIN) kind = guess_kind(value, coding, column);
    switch (kind) {
    case CODING_GUESS:
    case CODING_PLAIN: return NULL;
    case CODING_FLOAT: out->kind = DATUM_FLOAT; return NULL;
    case CODING_BYTES:
        TRY(read_bytes_of(value, scratch, &out->text));
        out->kind = slice_is(out->text, UNAVAILABLE) ? DATUM_UNSET : DATUM_BYTES;
        return NULL;
    case CODING_BITS: return read_bits(value, scratch, out);
    case CODING_DECIMAL: return read_decimal(value, coding->scale, scratch, out);
    case CODING_DATE:
        if (out->kind == DATUM_TEXT) read_time_text(out, true);
        if (out->kind != DATUM_INTEGER && out->kind != DATUM_DATE) return NULL;
        out->kind = DATUM_DATE;
        return out->integer >= DATE_FIRST_DAY && out->integer <= DATE_LAST_DAY
                   ? NULL
                   : refuse(value, "is not a day of the years 1 to 9999");
    case CODING_INSTANT: return read_instant(coding, out);
    case CODING_TIME:
        return out->kind == DATUM_INTEGER ? convert_to_us(out, coding->unit_ns) : NULL;
    }
    UNREACHABLE();
}

/* Storing */

struct slice datum_text(const struct datum *datum, struct scratch *scratch) {
    struct buffer *text = &scratch->text;
    text->size = 0;
    switch (datum->kind) {
    case DATUM_BOOL: return slice_of_text(datum->integer ? "true" : "false");
    case DATUM_INTEGER: put_decimal(text, datum->integer, 0); break;
    case DATUM_DATE: put_date(text, datum->integer); break;
    case DATUM_TIMESTAMP: put_timestamp(text, datum->integer); break;
    default: return datum->text;
    }
    return arena_copy(&scratch->arena, buffer_slice(text));
}

/* Whether the datum's integer is the column's value as it stands. */
static bool is_stored_as_is(const struct datum *datum, enum type type) {
    bool is_whole = datum->kind == DATUM_INTEGER || datum->kind == DATUM_BOOL;
    switch (type) {
    case TYPE_BOOL: return datum->kind == DATUM_BOOL;
    case TYPE_INT8: return is_whole && datum->integer == (int8_t)datum->integer;
    case TYPE_INT16: return is_whole && datum->integer == (int16_t)datum->integer;
    case TYPE_INT32: return is_whole && datum->integer == (int32_t)datum->integer;
    case TYPE_INT64: return is_whole;
    case TYPE_DATE: return datum->kind == DATUM_DATE;
    case TYPE_TIMESTAMP: return datum->kind == DATUM_TIMESTAMP;
    default: return false;
    }
}

/* The usual decimal: up to 18 digits that fit as they are. value_parse takes or explains the rest.
 */
static bool scale_short_decimal(struct slice text, const struct column *column, __int128 *out) {
    bool negative = text_take_byte(&text, '-');
    int64_t digits = 0;
    int point = (int)text.size;
    if (text.size == 0 || text.size > 18) return false;
    for (int i = 0; i < (int)text.size; i++) {
        if (is_digit(text.data[i]))
            digits = digits * 10 + (text.data[i] - '0');
        else if (text.data[i] == '.' && i > 0 && point == (int)text.size)
            point = i;
        else
            return false;
    }
    int places = MAX((int)text.size - point - 1, 0);
    if (places > column->scale || point > column->precision - column->scale) return false;
    *out = (negative ? -digits : digits) * power_of_ten(column->scale - places);
    return true;
}

static struct error *parse(const struct column *column, struct slice text, struct scratch *scratch,
                           __int128 *room, struct cell *out) {
    struct slice value;
    TRY(value_parse(column, text, &SPELLING_OF_PROGRAMS, &scratch->value, &value));
    if (!type_is_text(column->type))
        value.data = memcpy(room, value.data, value.size);
    else if (value.data != text.data)
        value = arena_copy(&scratch->arena, value);
    *out = cell_of(value);
    return NULL;
}

struct error *datum_store(const struct datum *datum, const struct column *column,
                          struct scratch *scratch, __int128 *room, struct cell *out) {
    if (datum->kind <= DATUM_NULL) {
        *out = datum->kind == DATUM_NULL ? cell_null() : (struct cell){0};
        return NULL;
    }
    *room = datum->integer;
    if (is_stored_as_is(datum, column->type) ||
        (type_is_decimal(column->type) &&
         (datum->kind == DATUM_NUMBER || datum->kind == DATUM_TEXT) &&
         scale_short_decimal(datum->text, column, room))) {
        *out = cell_of(slice_of(room, physical_width(type_physical(column->type))));
        return NULL;
    }
    if (datum->kind == DATUM_BYTES && column->type == TYPE_BINARY &&
        datum->text.size > SCHEMA_MAX_CELL)
        return error_new(ERR_INVALID, "it has %zu bytes, and a cell holds at most %d",
                         datum->text.size, SCHEMA_MAX_CELL);
    if (datum->kind == (column->type == TYPE_BINARY ? DATUM_BYTES : DATUM_TEXT) &&
        (column->type == TYPE_STRING || column->type == TYPE_BINARY) &&
        datum->text.size <= SCHEMA_MAX_CELL) {
        *out = cell_of(datum->text);
        return NULL;
    }
    if (datum->kind != DATUM_FLOAT || column->type != TYPE_DOUBLE)
        return parse(column, datum_text(datum, scratch), scratch, room, out);
    /* Gives what the widening made of the same value, so that a replay changes nothing. */
    TRY(parse(&(struct column){.type = TYPE_FLOAT}, datum->text, scratch, room, out));
    double wide = value_to_real(cell_value(*out));
    *out = cell_of(slice_of(memcpy(room, &wide, sizeof wide), sizeof wide));
    return NULL;
}
