/* ranger.h: on the leading master, adds and drops ranges as tables' settings and the time ask.
 *
 * A survey lists the chores that plan.h finds. It is repeated only when the catalog has changed,
 * the next range is due or it found chores, so a round in between costs the same for any number
 * of tables. The chores are then done one by one, with pauses.
 *
 * 1. A chore is an ordinary alter. It is planned afresh in its turn among the clients', and names
 *    the table's revision. Nothing else is stored, so a new master neither repeats nor misses one.
 * 2. Adding and dropping are separate alters, so that neither waits for what the other lacks: full
 *    disks take no new replicas, and expiry is what empties them.
 * 3. A range is dropped only once it has expired by the clocks of this master and of every live
 *    tablet server, and most of each of its tablets' voters are among those.
 * 4. A soft-deleted table is left as it is.
 *
 * Threads: the master's loop. */
#pragma once

#include "base/env.h"
#include "master/table.h"

struct master;

enum range_chore_kind { RANGES_DROP, RANGES_ADD, RANGE_CHORE_KINDS };

struct range_chore {
    struct id table;
    uint32_t kind;
};

/* Zero is ready for use. */
struct ranger {
    VEC(struct range_chore) chores; /* The last is next. */
    struct map troubles;            /* By chore, the error that it last met. Owns them. */
    bool busy;                      /* With a chore, or the pause after it. */
    struct timer pause;

    /* The last survey holds while all of these do. */
    uint64_t upheavals;
    int64_t surveyed_us, due_us;
    uint64_t retry_ms; /* 0 unless it found a chore. */
    uint64_t surveys;  /* So far. */
};

void ranger_review(struct master *master); /* In each round, whether this master leads or not. */
/* Why the table's ranges are not as its settings ask, or soon will not be; or NULL. */
const char *ranger_trouble(const struct master *master, const struct table *table,
                           struct arena *arena);
