/* move.h: one table on its way from the source to the target.
 *
 * The work is done in rounds. A round mirrors the definition, brings all that has been copied up to
 * a new instant by diff scans, and then copies some more at that instant. So a copy that takes
 * longer than the source keeps history still ends, and once all is copied, every round leaves the
 * target a snapshot of the source. Whenever a diff cannot be had or trusted, the tablet is compared
 * instead, and only what differs is written. */
#pragma once

#include "base/map.h"
#include "tools/migrate/journal.h"
#include "tools/migrate/rows.h"

/* Set migration and source_id; the rest starts at zero. */
struct move {
    const struct migration *migration;
    const char *source_id;

    struct side source, target; /* target is closed while there is no such table. */
    struct journal journal;
    puku_instant as_of;   /* Of the last round that ended. */
    uint64_t written;     /* Rows that this run has upserted or deleted. */
    unsigned lost_passes; /* Comparisons of all rows, in a row, that outlasted the history. */

    bool unproven; /* Others may have written to the target, and that has yet to be ruled out. */
    bool may_diff, noted_no_diffs;
    puku_instant wanted; /* It is level once as_of is here. Zero takes the next round's instant. */
    uint64_t noted_ms;
    struct map verdicts; /* struct tally, by source tablet id, while verifying. */
};

/* Takes up what an earlier run left. Do so for all tables before planning any: the name of one may
 * still be that of another's copy. */
MUST_USE struct error *move_load(struct move *move);
/* Changes nothing. Fails if the table is blocked, or if rows of others would be overwritten. */
MUST_USE struct error *move_plan(struct move *move);
/* Copies for *copy_ms at most, and takes the time that it used from that. May be called again after
 * an error, unless that is ERR_EXISTS: the target holds the work of others. */
MUST_USE struct error *move_round(struct move *move, uint64_t *copy_ms);
/* The move is not level again until it has every write that the source has acknowledged so far. */
void move_demand_latest(struct move *move);
/* Whether the last round left nothing to copy. */
bool move_is_level(const struct move *move);

/* Compares every row with the source's at as_of. ERR_EXPIRED asks for a round, after which it goes
 * on where it was. Tablets that differ are left for the next round if the migration overwrites. */
MUST_USE struct error *move_verify(struct move *move, struct tally *total);
/* Records that the run has ended, with that result of its verification. */
MUST_USE struct error *move_hand_over(struct move *move, const struct tally *total);
/* Counts the rows that the source has changed since as_of. */
MUST_USE struct error *move_count_later_changes(struct move *move, uint64_t *count);
/* Frees its target for other moves. May be called twice. */
void move_release(struct move *move);
