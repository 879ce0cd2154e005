/* ranges.h: a table's ranges as plan.h sees them, and its plans as changes to the table. Every
 * error names the cause and the remedy. Results come from arena.
 * Threads: one at a time, as for the table. */
#pragma once

#include "master/alter_ranges.h"
#include "master/calendar/plan.h"

/* The change's traits must fit the table, and the ranges that it leaves (ERR_INVALID). If they ask
 * for ranges that before did not, the change gains those. before is NULL for a new table. */
MUST_USE struct error *calendar_amend(const struct table *table, const struct traits *before,
                                      int64_t now_us, struct arena *arena,
                                      struct table_change *change);

/* ERR_INVALID unless the table is ranged on a time, as that setting needs. */
MUST_USE struct error *calendar_require_column(const struct table *table, const char *key);

/* The rest is for a table that has passed either. */

struct time_range calendar_period(const struct table *table, struct key_range bounds);
struct time_ranges calendar_ranges(const struct table *table, struct arena *arena);
/* Adds to the change what there is room for. An error says what is still missing then. */
MUST_USE struct error *calendar_add_missing(const struct table *table, int64_t now_us,
                                            struct arena *arena, struct table_change *change);
/* Fails if the table will soon have too many tablets to get its next range. */
MUST_USE struct error *calendar_check_outlook(const struct table *table);

const char *calendar_time_text(int64_t time_us, struct arena *arena);
/* "[2024-01-31, 2024-02-01)" */
const char *calendar_range_text(const struct table *table, struct key_range bounds,
                                struct arena *arena);
