/* tiers.h: a trial whose tablets go cold and come back. Its history is short and its shards take
 * turns to rest from writes, so that tablets can go cold and are then written to late. An operator
 * moves ranges either way. All the checks of a trial hold as they are. */
#pragma once

#include "client/core/question.h"
#include "rpc/lake.h"
#include "tests/simulation/cold.h"
#include "tests/simulation/trial.h"

enum { TIERS_EVERY = 11 };

/* Such a seed has a lake, and its lasting table is tiered. */
static inline bool seed_has_tiers(uint64_t seed) {
    return seed % TIERS_EVERY == 2;
}

/* A part of an export. Zero is that of a table that is not tiered. */
struct tiers {
    struct trial *trial; /* NULL too once it is over. */
    struct cold_table table;
    bool has_setting, trusts_setting; /* With the second, the storm sends nothing cold by hand. */
    size_t seasons;
    uint64_t season_ends_ms, pause_ms, next_ms;

    bool dawdles; /* A slow scan is under way, and counts among the trial's followers. */

    bool asking;
    Puku__LakeRequest request;
    struct question question;
    struct arena arena;
    Puku__LakeRequest__Place last_word; /* Where the operator leaves all ranges in the calm. */
    bool has_said_it;
    const char *unfinished; /* By the last answer in the calm, or NULL. */
};

/* Adds to the definition of a trial that has its export's settings. */
void tiers_draw(struct tiers *self, struct trial *trial, bool is_hudi);
void tiers_tick(struct tiers *self);
/* Each range is where it was told to be, and no pin is left but for the files in use. */
MUST_USE struct error *tiers_check_rest(const struct tiers *self);
/* Whether a range may never come to rest: its history may last until a day that is yet to come. */
bool tiers_may_stay_unsettled(const struct tiers *self);
