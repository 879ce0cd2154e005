/* ledger.h: takes one lake table through its rounds.
 *
 *     recover --> begin --> (tasks, anywhere) --> commit --> begin --> ...
 *        ^          |                |               |
 *        +----------+----------------+---------------+   after any failure
 *
 * Threads: one at a time. Calls that return errors block. */
#pragma once

#include "lake/planner.h"

struct ledger {
    struct env *env;
    struct objects *objects;
    struct lake_state *state; /* A step replaces it; take a reference to keep one. */
    struct round round;       /* The last that was begun here. */
    uint64_t least_timestamp; /* The caller may know that the lake has got so far. */
    bool may_have_rival;      /* Or that an earlier master may be at work, until it is settled. */
    bool has_doubts;
    bool may_have_scratch; /* Services may have run since it was last settled. */
    bool is_in_doubt;      /* A round is unfinished: unless a step is under way, recover next. */
    bool may_roll_back;    /* It is open, and nothing has been done to commit it. */
};

/* What a round's tasks have made. It borrows all that it points to. */
struct harvest {
    const char *table_name; /* These two as given to ledger_begin. */
    struct schema *schema;
    /* Of all tasks together. An export also removes the groups of the tablets that are gone. */
    const struct task_outcome *outcome;
    size_t plan_count; /* A service has run the first so many plans of its kind. */
};

/* Does not block. Closing is fine on a zeroed ledger, and after a failure to open. */
MUST_USE struct error *ledger_open(struct ledger *ledger, struct env *env, struct id id,
                                   enum lake_format_kind format, const char *location);
void ledger_close(struct ledger *ledger);

/* Reads the state from the lake, finishes the last round, abandons one that is open, and removes
 * what abandoned rounds have left. A lake that is behind what is known of it is ERR_NOT_FOUND. It
 * lists the table's folder if there are any. */
MUST_USE struct error *ledger_recover(struct ledger *ledger);
/* Whether anything since the last such call may have effects that are yet to come: a failure, a
 * rival, or a write with no sure answer. If so, settle once they have had the time. */
bool ledger_take_doubts(struct ledger *ledger);
/* Recovers, and so undoes what stray tasks and late requests have done: an old hint, or a file that
 * had been removed. It lists the table's folder if services have run. If no more can come, it also
 * forgets the abandoned rounds, which is a round. */
MUST_USE struct error *ledger_settle(struct ledger *ledger, bool is_final, uint64_t wall_ms);

/* The round has the wall time given, or a later one. A service takes the state's timestamp, name
 * and schema, and will run the first plan_count plans of its kind. */
MUST_USE struct error *ledger_begin(struct ledger *ledger, enum round_kind kind, uint64_t wall_ms,
                                    uint64_t timestamp, const char *table_name,
                                    const struct schema *schema, size_t plan_count);
MUST_USE struct error *ledger_begin_service(struct ledger *ledger, enum round_kind kind,
                                            uint64_t wall_ms, size_t plan_count);
/* A task of the open round, with all of the tablet's groups, but for its ranges and, in an export,
 * its name, schema and since. It borrows from the state. */
struct lake_task ledger_task(const struct ledger *ledger, const struct lake_policy *policy,
                             struct id tablet, uint32_t number);
/* The same with only a plan's groups, which it lists in arena. */
struct lake_task ledger_plan_task(const struct ledger *ledger, const struct lake_policy *policy,
                                  const struct lake_plan *plan, uint32_t number,
                                  struct arena *arena);
/* Also stores the plans that are then due. */
MUST_USE struct error *ledger_commit(struct ledger *ledger, const struct harvest *harvest,
                                     const struct lake_policy *policy);

/* Each of these is a whole round, unless there is nothing to do. */

MUST_USE struct error *ledger_plan(struct ledger *ledger, const struct lake_policy *policy,
                                   enum effort effort, uint64_t wall_ms);
MUST_USE struct error *ledger_tier(struct ledger *ledger, const struct lake_policy *policy,
                                   const struct tier_change *change, uint64_t wall_ms);
/* Expires the commits whose successors have a wall_ms of at most horizon_ms. */
MUST_USE struct error *ledger_clean(struct ledger *ledger, uint64_t horizon_ms, uint64_t wall_ms);
