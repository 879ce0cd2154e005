/* export.h: the lake's part in a trial: the table's settings, an operator's requests, and its
 * commits in the history. It outlives the trial, since a commit may come after the drop. */
#pragma once

#include "client/core/question.h"
#include "rpc/lake.h"
#include "tests/outsider/outsider.h"
#include "tests/simulation/tiers.h"

struct export {
    struct run *run;
    struct trial *trial; /* NULL once it is over. */
    struct id table;     /* Zero until the trial has opened it. */
    struct history left; /* The trial's, once it is over. */
    bool has_unchecked_commits;
    bool is_standalone, purges;
    struct tiers tiers;

    uint64_t pause_ms, next_ms;
    bool asking;
    Puku__LakeRequest request;
    struct question question;
    uint64_t written; /* The latest timestamp that had been acknowledged when it was asked. */
    /* What the last answer in the calm has shown to be left, if anything. */
    const char *unfinished;
    Puku__LakeRequest__Work remedy;
    struct arena arena;
};

/* Mostly, if the run has a lake: makes trial->export, and adds to the trial's definition. */
void export_draw(struct trial *trial);
void export_tick(struct export *self);
/* Drops the table with its copy, and ends in trial_end_drop. It must not be asking. */
void export_purge(struct export *self);
void export_inherit(struct export *self); /* Takes the history of a trial that is over. */
void export_close(struct export *self);   /* Checks the commits that came late, and frees it. */

void export_record(struct export *self, const struct sighting *commit, uint64_t timestamp);
/* Unless the table has been dropped: the lake has every write, and no service is left to run. */
MUST_USE struct error *export_check_rest(const struct export *self);
