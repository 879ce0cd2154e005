/* value.h: the text of a value of any column type. What value_format writes, value_parse reads
 * back as the same value. Parsing never rounds a decimal or a time, and never cuts text short. */
#pragma once

#include "model/schema.h"
#include "model/text/spelling.h"

static inline bool type_is_text(enum type type) {
    return type == TYPE_STRING || type == TYPE_VARCHAR || type == TYPE_BINARY;
}

static inline bool type_is_float(enum type type) {
    return type == TYPE_FLOAT || type == TYPE_DOUBLE;
}

static inline bool type_is_time(enum type type) {
    return type == TYPE_DATE || type == TYPE_TIMESTAMP;
}

static inline bool type_is_number(enum type type) {
    return !type_is_text(type) && !type_is_time(type) && type != TYPE_BOOL;
}

/* *value points into text or into room, whose contents it replaces. A failure is ERR_INVALID,
 * quotes the text, and names the option that would settle it, if there is one. */
MUST_USE struct error *value_parse(const struct column *column, struct slice text,
                                   struct spelling *spelling, struct buffer *room,
                                   struct slice *value);
MUST_USE struct error *value_not_utf8(struct slice text); /* For text from a file. */

/* Appends to out. Times are ISO 8601 in UTC, BINARY is \x and hex digits, and strings are raw. */
void value_format(const struct column *column, struct slice value, struct buffer *out);

/* Whether CSV must quote this text to keep it apart from NULL: nothing, NA, NULL and the like. */
bool text_means_null(struct slice text);
