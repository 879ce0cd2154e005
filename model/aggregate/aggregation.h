/* aggregation.h: what is to be computed from some rows, and the columns that come of it.
 *
 *     aggregate                     result                  in a partial row
 *     count(*), count(a)            INT64                   the same
 *     sum of integers               INT64                   the low 128 bits, then INT64 wraps
 *     sum with a decimal            DECIMAL(38, the scales  the same two
 *                                   of its operands added)
 *     sum with a FLOAT or DOUBLE    DOUBLE                  the same
 *     min(a), max(a)                the type of a           the same
 *
 * A partial row stands for some of a group's rows. Its exact sums are low + wraps * 2^128, which
 * cannot overflow. So whether a total fits does not depend on how the rows were divided.
 * Threads: any. */
#pragma once

#include "model/schema.h"

enum {
    AGGREGATION_MAX_GROUP_COLUMNS = 8,
    AGGREGATION_MAX_AGGREGATES = 64,
    AGGREGATE_MAX_OPERANDS = 3,
    AGGREGATE_SUM_DIGITS = 38,
};

/* The numbers are those of the protocol. */
enum aggregate_function { AGGREGATE_COUNT = 1, AGGREGATE_SUM, AGGREGATE_MIN, AGGREGATE_MAX };

/* A count may have no operand, and a sum several, which it multiplies. It passes over the rows in
 * which an operand is NULL. Without any row a count is 0, and the others are NULL. */
struct aggregate {
    enum aggregate_function function;
    size_t operand_count;
    size_t operands[AGGREGATE_MAX_OPERANDS]; /* Indexes of inputs. */
    /* An exact sum first adds these to its operands, each in units of its operand's last digit. */
    int64_t offsets[AGGREGATE_MAX_OPERANDS];
};

/* Borrows everything. */
struct aggregation {
    const struct column *inputs; /* The columns of the rows. */
    size_t input_count;
    size_t group_count; /* Rows are grouped by the first so many. */
    const struct aggregate *aggregates;
    size_t aggregate_count;
};

/* Both give ERR_INVALID. All else here takes only what has passed. */
MUST_USE struct error *aggregate_check(const struct aggregate *aggregate,
                                       const struct column *inputs, size_t input_count);
MUST_USE struct error *aggregation_check(const struct aggregation *aggregation);

const char *aggregate_function_name(enum aggregate_function function); /* "sum" */
bool aggregate_has_offsets(const struct aggregate *aggregate);
bool aggregate_is_exact_sum(const struct aggregate *aggregate, const struct column *inputs);
/* Its name, from arena, is like "sum(a * b)". */
struct column aggregate_result(const struct aggregate *aggregate, const struct column *inputs,
                               struct arena *arena);

/* Of the inputs, it keeps only the names and types. */
struct aggregation aggregation_copy(const struct aggregation *aggregation, struct arena *arena);
/* The columns of partial rows: those grouped by, and then one or two for each aggregate. */
struct column *aggregation_partial_columns(const struct aggregation *aggregation,
                                           struct arena *arena, size_t *count);
