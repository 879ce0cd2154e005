/* range_text.h: a table's ranges in an operator's words. Results come from arena. */
#pragma once

#include "master/table.h"

/* "[2026-01-01, 2026-02-01)" */
char *range_text_of(const struct table *table, const struct range_record *range,
                    struct arena *arena);
/* The values of the range columns, with commas between them. key need not be well formed. */
char *range_text_of_key(const struct table *table, struct slice key, struct arena *arena);
