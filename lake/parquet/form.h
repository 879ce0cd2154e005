/* form.h: how a Puku type is stored in Parquet. The enums' numbers are Parquet's.
 *
 *     BOOL                  BOOLEAN
 *     INT8, INT16, INT32    INT32, with no width: that annotation crashes Hudi 0.15
 *     INT64, FLOAT, DOUBLE  the same
 *     STRING, VARCHAR       BYTE_ARRAY, as UTF8
 *     BINARY                BYTE_ARRAY
 *     DATE                  INT32, as DATE
 *     TIMESTAMP             INT64, as TIMESTAMP_MICROS in UTC
 *     DECIMAL               INT32, INT64, or the shortest big-endian array that its precision
 * allows
 */
#pragma once

#include "model/schema.h"

enum stored_type {
    STORED_BOOLEAN = 0,
    STORED_INT32 = 1,
    STORED_INT64 = 2,
    STORED_FLOAT = 4,
    STORED_DOUBLE = 5,
    STORED_BYTES = 6,
    STORED_FIXED = 7,
};

enum converted_type {
    CONVERTED_NONE = -1,
    CONVERTED_UTF8 = 0,
    CONVERTED_DECIMAL = 5,
    CONVERTED_DATE = 6,
    CONVERTED_TIMESTAMP_MICROS = 10,
};

struct form {
    enum physical physical;
    enum stored_type type;
    enum converted_type converted;
    size_t width; /* Of a stored value. 1 for a BOOLEAN, and 0 for a BYTE_ARRAY. */
    int32_t precision, scale;
    bool optional;
};

struct form form_of(const struct column *column, bool fixed_decimals);

static inline bool form_is_real(const struct form *form) {
    return form->type == STORED_FLOAT || form->type == STORED_DOUBLE;
}

/* Whether storing a value keeps it. Only a decimal beyond its precision can fail. */
bool form_holds(const struct form *form, struct slice value);
/* Convert count values of a fixed width between the layouts of a vector and of a file. */
void form_store(const struct form *form, const uint8_t *values, size_t count, uint8_t *out);
void form_load(const struct form *form, const uint8_t *stored, size_t count, uint8_t *out);
