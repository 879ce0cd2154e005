/* field.h: a column of a Parquet file, and what is known of its values. */
#pragma once

#include "model/schema.h"

struct parquet_field {
    int32_t id;           /* Distinct within a file. */
    const char *name;     /* The reader ignores it. */
    struct column column; /* Only type, nullable, precision and scale count. */
};

static inline struct parquet_field parquet_field_of(const struct column *column) {
    return (struct parquet_field){(int32_t)(column->id + 1), column->name, *column};
}

enum { PARQUET_BOUND_BYTES = 64 };

/* Of one field, in a row group or in a whole file. */
struct parquet_statistics {
    uint64_t bytes; /* As stored. */
    uint64_t nulls, nans;
    /* Bounds on the other values, laid out as cells of the field's type. An unset one says nothing.
     * A zero is -0 below and +0 above. Strings are cut to PARQUET_BOUND_BYTES, text between
     * characters, and an upper bound that was cut is raised.
     *
     * Readers disagree on where NaN sorts, so a row group that holds one has no bounds. Those that
     * the writer gives for the whole file are set all the same. */
    struct cell lower, upper;
};
