/* condition.h: one filter on a lake's file. It is tried on a row group's bounds, then on its
 * dictionary, and only then on a page. Threads: one at a time. */
#pragma once

#include "tserver/cold/rowset/cursor.h"

struct lake_condition {
    const struct filter *filter;
    struct lake_cursor cursor;

    uint32_t judged_first, judged_end; /* The rows of a row group... */
    enum verdict verdict;              /* ...and what its bounds say. */

    /* For that group, if it is not empty: 1 for each entry of the dictionary that matches. */
    struct buffer matches;
    bool has_match;
};

/* Borrows all that it is given. */
MUST_USE struct error *lake_condition_open(struct lake_condition *condition, struct visit *visit,
                                           const struct column *column, const struct filter *filter,
                                           const struct company *company);
/* As for a cursor. */
void lake_condition_pause(struct lake_condition *condition);
void lake_condition_close(struct lake_condition *condition);

/* Sets the verdict, for the row group of a row. It reads only the outline. */
MUST_USE struct error *lake_condition_judge(struct lake_condition *condition, uint32_t row);
/* Of count rows from first on, removes from selection those that do not match. */
MUST_USE struct error *lake_condition_test(struct lake_condition *condition, uint32_t first,
                                           size_t count, struct selection *selection);
