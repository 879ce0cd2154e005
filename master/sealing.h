/* sealing.h: the part of the reconciler's round that sees dropped ranges off.
 *
 *     dropped --all its tablets are sealed--> ended --nobody needs it--> forgotten
 *            \------------------it cannot be sealed in time---------------/
 *
 * Until it is forgotten, a range's tablets are healed and moved like any others, for the sake of
 * the change feed. Then their replicas are deleted.
 *
 * 1. A drop is done when the range has ended. One that is forgotten sooner may still take writes,
 *    so it is done only once most of each tablet's replicas are gone; and the feed's readers fail.
 * 2. That way out is not taken while it would be no quicker: while most of a tablet's servers are
 *    silent, and no other range waits.
 * 3. A range gets its first definition, and so its first write, only after each dropped one that it
 *    overlaps has ended or been forgotten.
 *
 * Threads: the master's loop. */
#pragma once

#include "master/table.h"

struct master;

/* Zero is ready for use. */
struct sealing {
    /* One for each range that has not ended, by its first tablet's id: as of the last sweep, and of
     * the one before. */
    struct map attempts, earlier;
};

void sealing_begin_sweep(struct sealing *sealing);
void sealing_release(struct sealing *sealing);

/* In a sweep: has the table's dropped ranges forgotten, if their time has come. */
void sealing_review_table(struct master *master, const struct table *table, uint64_t now_ms);
/* Of a dropped range. Orders its seal if it lacks that. */
void sealing_review_tablet(struct master *master, const struct tablet_record *tablet,
                           uint64_t now_ms);
/* In any round: records the ranges that have ended. */
void sealing_note_ends(struct master *master, const struct table *table);
/* Whether most voters of each of its tablets are heard. */
bool sealing_is_within_reach(const struct master *master, const struct range_record *range,
                             uint64_t now_ms);
/* Whether rule 3 holds the range back. */
bool sealing_delays(const struct table *table, const struct range_record *range);
