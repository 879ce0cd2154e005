/* rows.h: the history's rows and conditions as the product's schemas, cells and predicates. */
#pragma once

#include "base/random.h"
#include "client/core/table_scan.h"
#include "tests/simulation/history.h"

#define LONG_TEXT INT64_C(1000000) /* Numbers from here up make texts of many kilobytes. */

enum { MAX_COLUMNS = COLUMNS + 3 }; /* With those that alters add, which come last. */

struct schema *rows_schema(void);
/* Draws hash buckets and range splits on the shard, and notes which tablet each shard is in. */
struct partitioning rows_draw_partitioning(struct random *random, const struct schema *schema,
                                           struct row_writer *splits, struct history *history);

void rows_to_cells(const struct row *row, struct arena *arena, struct cell *cells);
/* False for text that was never written. */
MUST_USE bool rows_from_cell(size_t column, struct cell cell, int64_t *value);
struct predicate rows_predicate(const struct condition *condition, const struct schema *schema,
                                struct arena *arena);
