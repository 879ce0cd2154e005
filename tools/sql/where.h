/* where.h: the part of SQL's WHERE that a scan can apply: conditions on single columns, joined by
 * AND.
 *
 *     a >= 5 AND b = 'x' AND c BETWEEN 1 AND 9 AND d IN (1, 2) AND e IS NOT NULL */
#pragma once

#include "model/predicate.h"

enum condition_kind { CONDITION_COMPARE, CONDITION_IN, CONDITION_NULL, CONDITION_NOT_NULL };

struct condition {
    const struct condition *next;
    enum condition_kind kind;
    enum comparison comparison;
    /* The table's column, with the widest type of its kind: a TINYINT may be compared with 1000. */
    struct column column;
    const struct cell *values;
    size_t value_count;
};

/* Gives a list in arena, which borrows the schema's names. */
MUST_USE struct error *where_parse(const char *text, const struct schema *schema,
                                   struct arena *arena, const struct condition **first);

/* A time in the past, in microseconds since 1970: "2025-01-31 13:05:09", "-5m" or "5m ago". */
MUST_USE struct error *as_of_parse(const char *text, int64_t now_us, int64_t *us);
