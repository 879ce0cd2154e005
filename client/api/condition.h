/* condition.h: a scanner's conditions as the model's predicates. A number that the column cannot
 * hold is compared as a number all the same, except that a floating-point column rounds one within
 * its range. The values are copied into arena. Threads: any. */
#pragma once

#include "client/include/puku.h"
#include "model/predicate.h"

MUST_USE struct error *condition_compare(const struct schema *schema, size_t column,
                                         puku_comparison comparison, puku_value value,
                                         struct arena *arena, struct predicate *out);
MUST_USE struct error *condition_in(const struct schema *schema, size_t column,
                                    const puku_value *values, size_t count, struct arena *arena,
                                    struct predicate *out);
