/* skews.h: how uneven a board is, for an operator to read. Threads: any. */
#pragma once

#include "master/balance/survey.h"

enum moment { BEFORE, AFTER };

struct skew {
    const char *table; /* NULL: the cluster. */
    /* By moment and subject: the most that a server has, less the fewest. Of leaders, a server that
     * may lead. */
    uint32_t widths[2][2];
    bool racks_uneven; /* The rack rule leaves the servers unequal shares. */
};

/* Of each chosen table, and last of the cluster. Zero is empty. */
typedef VEC(struct skew) skew_list;

/* Takes the survey's board as that of the moment. BEFORE comes first. */
void skews_measure(skew_list *skews, const struct survey *survey, enum moment moment);
