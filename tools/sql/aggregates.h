/* aggregates.h: the part of SQL's SELECT list that tablet servers can compute.
 *
 *     count(*), count(a), sum(a), sum(a * b) AS revenue, min(c), max(c) */
#pragma once

#include "model/aggregate/aggregation.h"

struct selected {
    const struct selected *next;
    struct aggregate aggregate; /* Its inputs are the table's columns. */
    struct column result;
};

/* Gives a list in arena, which is not empty. */
MUST_USE struct error *aggregates_parse(const char *text, const struct schema *schema,
                                        struct arena *arena, const struct selected **first);
