/* successor.h: the state that follows from a round's work, with the files that come and go. It is
 * pure. */
#pragma once

#include "lake/format.h"

/* Zero is empty. The changes point into the two states. */
struct file_changes {
    VEC(struct file_change) added, dropped;
};

void file_changes_release(struct file_changes *changes);

/* A copy of the state whose last round is that one, which has done nothing yet. */
struct lake_state *successor_of(const struct lake_state *state, const struct round *round);
/* Puts the outcome's groups in the place of those that after has from before. */
void successor_take_outcome(struct lake_state *after, const struct lake_state *before,
                            const struct task_outcome *outcome, struct file_changes *changes);
void successor_drop_plans(struct lake_state *after, size_t count); /* The first of its kind. */
/* Moves the first plan to the end if the round was to run it, lest one that fails stop all. */
void successor_put_off_plan(struct lake_state *after);
/* Takes out the oldest commits, and dooms the garbage that only they needed. */
void successor_expire(struct lake_state *after, size_t commit_count);
void successor_shed_details(struct lake_state *after);
