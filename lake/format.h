/* format.h: what differs between Iceberg and Hudi. A round calls on its format in this order:
 *
 *     begin -> export or rewrite, for each task -> prepare -> (the journal decides) -> publish
 *                                                                                   \-> roll_back
 *
 * Until publish, readers must see no change. Any step may be cut short by a crash, and a deposed
 * master may be running one late. A ROUND_PLAN calls none of them.
 *
 * Threads: any. Calls that return errors block. */
#pragma once

#include "lake/task.h"

/* A file of the table that a round adds or drops, with its group as of after or before. */
struct file_change {
    const struct file_group *group;
    const struct lake_file *file;
    bool is_base;
};

struct lake_commit {
    struct env *env;
    struct objects *objects;
    const struct lake_state *before;
    /* Complete but for its own, which is still that of before. Its last is this round. Dropped
     * files are in its garbage, or held. A ROUND_CLEAN has taken the expired out of its commits. */
    struct lake_state *after;
    const struct file_change *added, *dropped;
    size_t added_count, dropped_count;
};

struct lake_format {
    const char *name;
    /* False if the files that the state has would be misread under that schema, and so must all
     * be written afresh. */
    bool (*can_follow)(const struct lake_state *state, const struct schema *schema);

    /* A commit by another writer is ERR_MISMATCH, here and in publish, with a text that names it.
     * The name and schema are those that the round will commit. A service will run the state's
     * first plan_count plans of its kind. If it may have a rival, an earlier master may yet publish
     * any commit again, and that must do no harm. */
    struct error *(*begin)(struct objects *objects, const struct lake_state *state,
                           const struct round *round, const char *table_name,
                           const struct schema *schema, size_t plan_count, bool may_have_rival);
    /* See lake_task_run. With a `since` of 0, the task's groups are removed for it. */
    struct error *(*export)(struct workshop *workshop, struct row_source *rows);
    /* Runs a plan of the round's kind. */
    struct error *(*rewrite)(struct workshop *workshop);
    /* Sets after->own, to all that publish will need. Files of its own that it drops go through
     * lake_state_discard. */
    struct error *(*prepare)(struct lake_commit *commit);
    /* Makes the last commit visible. It is repeated, for any state that has been committed to,
     * until it is known to have worked, so it must write the same bytes each time. */
    struct error *(*publish)(struct objects *objects, const struct lake_state *state);

    /* Whether a file is one that a round may have made. Those of an abandoned round are removed. */
    bool (*is_of_round)(const char *path, const struct round *round);
    bool (*is_scratch)(const char *path); /* Whether a task only sorts through it. */
    /* Ends an abandoned round, once those are gone. It may be repeated, and it may be NULL. */
    struct error *(*roll_back)(struct objects *objects, const struct lake_state *state,
                               const struct round *round);
    /* Removes what late requests have brought back of committed rounds. It may be NULL. */
    struct error *(*settle)(struct objects *objects);
};

const struct lake_format *lake_format_of(enum lake_format_kind kind);
