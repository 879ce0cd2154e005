/* internal.h: the inside of a stage, and what the rest of storage asks of a tablet's stages.
 *
 * A stage is a view of *records*, one for each key that the transaction has written. A record is a
 * whole row, in a rowset of the table's columns, or else a list of edits (edits.h). Later writes to
 * the key give it a death and add another, as they would in the tablet itself.
 *
 * Invariants
 *   1. A key has at most one live record in a stage.
 *   2. Which kind a record is, and what it says, follows from the log alone. Where it lies does
 *      not, so a commit must come to the same rows whether it attaches a rowset or reads it.
 *   3. While a stage is prepared at P, no version or record is born or dies after P, but for those
 *      that its commit has ended so far. No reader and no manifest looks past P.
 *   4. No horizon passes the `since` of a stage that has yet to be checked for conflicts, nor
 *      of one that a replay of the log would check again.
 *
 * Threads: as in state.h. Only the one that applies makes or frees a stage. */
#pragma once

#include "storage/manifest.h"
#include "storage/stage.h"
#include "storage/write/changes.h"

/* Its fields change under both of the tablet's locks, but for the last two. */
struct stage {
    struct stage_terms terms;
    enum stage_state state;
    uint64_t attempt, last_entry;
    /* Changes from this time on may conflict. TIMESTAMP_NEVER for a blind stage, and 0 if some of
     * them were out of history when it joined. */
    uint64_t since;
    uint64_t column_id_end; /* Its whole rows have set the columns below this. */
    bool is_reordered;      /* The table's ordering has changed since it took a row. */
    struct view *view;

    /* Under apply_lock. Each rowset is NULL until a write needs it, and again once it is frozen. */
    struct intake intake;
    struct rowset *edits;
};

/* Under both locks, unless it says otherwise. */
struct staging {
    uint64_t ended_attempt;
    _Atomic uint64_t prepared;
    uint64_t hold; /* The horizon stops here, for the stages that there are. */
    /* The same for those that have finished since the last flush began, and before flushes that
     * began and have not committed. */
    uint64_t new_hold, lost_hold;
    struct view *filed; /* The manifest's files of records, whatever has become of their stages. */
    double compaction_score; /* Of those. */
    bool wants_flush;        /* To let go of files, or to list those that a commit has added. */
    struct commit *commit;   /* The applier's, while one is under way. */
};

/* Whether row errors can be told as the rows come. */
static inline bool stage_judges(const struct stage *stage) {
    return stage->terms.mode == STAGE_SNAPSHOT || stage->terms.overwrites;
}

/* Whether a whole row of the stage is what its key will have, unless it is stale. */
bool stage_rows_are_final(const struct stage *stage, const struct schema *schema);
struct stage *stage_of(const struct tablet *tablet, uint64_t transaction); /* Or NULL. */
struct view *stage_view(struct tablet *tablet, const struct stage *stage); /* Takes lock. */
/* Takes the reference over. Needs apply_lock, and takes lock. */
void stage_set_view(struct tablet *tablet, struct stage *stage, struct view *view);
void stage_free(struct stage *stage); /* Lets NULL through. */

/* These need both locks. The first leaves the stage for the caller to free once it has let go. */
void stages_remove(struct tablet *tablet, struct stage *stage);
void stages_review(struct tablet *tablet); /* Works out the hold, and whether a flush is wanted. */
void stages_follow_alter(struct tablet *tablet, const struct tablet_definition *before,
                         bool freezes);
/* These need apply_lock, and take lock. */
void stages_drop_all(struct tablet *tablet);
void stages_release(struct tablet *tablet); /* With the tablet, so it needs neither. */

/* stored.c */

void stages_encode(const struct tablet *tablet, struct buffer *out); /* Needs either lock. */
/* Makes the stages of the tablet's manifest, and deals the filed rowsets to them. */
MUST_USE struct error *stages_load(struct tablet *tablet);

/* write.c. Blocks. Leaves result->timestamp zero, and nothing done, if it has to be called again or
 * sets result->refusal. */
MUST_USE struct error *stage_try_write(struct tablet *tablet, struct stage *stage,
                                       struct position position, const struct request_id *id,
                                       struct operations *operations, struct write_result *result);

/* conflicts.c. Blocks. */
MUST_USE struct error *stage_find_conflict(struct tablet *tablet, const struct stage *stage,
                                           bool *found);

/* commit.c. Lets NULL through. */
void commit_free(struct commit *self);
