/* keeper.h: looks after one lake table, a step at a time, for as long as this master leads.
 *
 *     register -> recover -> export, serve, clean, tier, ... -> retire
 *                    ^                   |
 *                    +---- a failure ----+
 *
 * A keeper remembers nothing that its successor needs: that is in the lake and the catalog.
 * Owner: itself. Threads: the master's loop. The ledger belongs to the step that is under way. */
#pragma once

#include "lake/ledger.h"
#include "master/lake/ages.h"
#include "master/lake/doubts.h"
#include "master/lake/tiering/tiering.h"
#include "master/lake/volunteer.h"
#include "master/state.h"

/* Each fails and backs off by itself, so a service that keeps failing stops no export. */
enum duty { DUTY_LEDGER, DUTY_EXPORT, DUTY_PLAN, DUTY_SERVICE, DUTY_CLEAN, DUTY_TIER, DUTY_COUNT };

struct trouble {
    struct error *error; /* NULL if the last try worked. */
    unsigned tries;
    uint64_t retry_ms;
};

static inline void trouble_clear(struct trouble *trouble) {
    error_free(trouble->error);
    *trouble = (struct trouble){0};
}

struct keeper {
    struct master *master;
    struct lake_key key;
    struct ledger ledger;      /* Zero until the catalog has a record. */
    struct lake_state *state;  /* As of the last step that worked. NULL until it has been read. */
    struct ages ages;          /* Of its commits. */
    uint64_t current;          /* The latest timestamp at which the table is known to equal it. */
    uint64_t exporting;        /* The timestamp of the export that is under way, or 0. */
    uint64_t planned_revision; /* Of the table, when its settings were last planned by; plus one. */
    struct list wishes;
    struct volunteer volunteer;
    struct tiering tiering;

    struct trouble troubles[DUTY_COUNT];
    bool needs_recovery;
    bool is_halted; /* By a foreign writer, until an operator asks again. */
    bool is_dismissed;

    /* agenda.c */
    bool is_stepping, has_just_exported;
    unsigned purges; /* That have been begun. */
    enum duty duty;  /* Of the step. */
    uint64_t step_began_ms;
    uint64_t exported_ms;    /* When the last export that worked began; 0 before the first. */
    uint64_t quiet_since_ms; /* When an export last found a change; 0 once all is compacted. */
    struct doubts doubts;
    struct timer timer;

    bool is_recording;        /* hold.c */
    unsigned round_doublings; /* service.c */
};

struct keeper *keeper_new(struct master *master, struct lake_key key);
void keeper_wake(struct keeper *keeper);
/* Takes it out of the master's lakes. It fails its wishes, and frees itself after its step. */
void keeper_dismiss(struct keeper *keeper);

/* These are good until the catalog next changes, and NULL if there is none or the keeper has been
 * dismissed. The claimant is the table if it asks for this format; it is the keeper's table unless
 * it did not for a time, and so wants a new copy. */
const struct table *keeper_claimant(const struct keeper *keeper);
const struct table *keeper_table(const struct keeper *keeper);
const struct lake_record *keeper_record(const struct keeper *keeper);
/* The table's, with the clustering if schema, which may be NULL, has all of its columns. */
struct lake_policy keeper_policy(const struct table *table, const struct schema *schema);
/* Its current, or until it has read the lake, the catalog's. 0 before the first export. */
uint64_t keeper_current(const struct keeper *keeper);
uint64_t keeper_wall_ms(const struct keeper *keeper);
uint64_t keeper_lag_ms(const struct keeper *keeper, uint64_t timestamp); /* From that until now. */
const struct error *keeper_error(const struct keeper *keeper);           /* Or NULL. */
bool keeper_has_lost_journal(const struct keeper *keeper); /* Missing, damaged or another's. */

/* Ends a step. A done_fn, whose arg is the keeper. */
void keeper_step_done(void *arg, struct error *err);
/* Why a step cannot go on once keeper_table is NULL. */
MUST_USE struct error *keeper_lost_table(void);

/* Steps. Each needs keeper_table to begin with, and ends in keeper_step_done. */

void export_start(struct keeper *keeper, bool afresh); /* export.c */
void service_start(struct keeper *keeper);             /* service.c: a round of the first plans. */
