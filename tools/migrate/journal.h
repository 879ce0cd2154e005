/* journal.h: how far one table's migration has come. It is a file, named by the source table's id.
 *
 * Invariants, which hold of the file after any crash:
 *   1. Where a tablet's as_of is set, the target's rows up to its last_key, or all of them if it is
 *      complete, are the source's at as_of, but for changes from before goal.
 *   2. No change is written unless the file holds the goal that it was read up to. The same window
 *      is then read again after a crash. A longer one would not do: it does not show a row that
 *      came and went within it, and the target may have been given that row. */
#pragma once

#include "base/id.h"
#include "tools/migrate/migration.h"

struct column_link {
    uint32_t source, target; /* Column ids. */
};

struct tablet_mark {
    struct id source, target;
    puku_instant as_of;     /* Zero if nothing is known of the target's rows. */
    struct buffer last_key; /* Its values, by put_value. Empty before the first row. */
    bool complete;
};

/* Zero is that of a table that has not been begun. */
struct journal {
    struct id target; /* The table's id; zero if there is none yet. */
    puku_instant goal;
    uint32_t newest_column; /* The highest column id that the source has been seen with. */
    VEC(struct column_link) columns;
    VEC(struct tablet_mark) tablets; /* In the order of both layouts. */
    uint64_t fingerprint; /* Of the target's definition as it was left; zero while that changes. */
    bool was_level;       /* So a user may have cut over, however the run then ended. */
    /* A run has ended, so others may have begun to write to the target. They have not if the sum of
     * its rows is still this one. */
    bool handed_over;
    uint64_t digest;
};

/* Leaves journal zero if there is no file. */
MUST_USE struct error *journal_load(const struct migration *migration, const char *source_id,
                                    struct journal *journal);
MUST_USE struct error *journal_save(const struct migration *migration, const char *source_id,
                                    const struct journal *journal);
/* Gives the journal a mark for each pair of tablets, keeping those that it has. */
void journal_follow_tablets(struct journal *journal, const struct side *source,
                            const struct side *target);
/* Whether a range that the journal knows has been dropped or truncated at the source. */
bool journal_has_lost_tablets(const struct journal *journal, const struct side *source);
/* The tablet must be compared from its start. */
void mark_forget(struct tablet_mark *mark);
void journal_forget_tablets(struct journal *journal);
void journal_release(struct journal *journal);

/* Libpuku gives ids as 32 hex digits. */
struct id id_of_text(const char *text);
