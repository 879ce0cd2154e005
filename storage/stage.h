/* stage.h: a transaction's rows in one tablet. They wait in a *stage*, which no reader sees, and
 * then all appear at one timestamp. Stages are replicated state like the rows: each call that takes
 * a position applies one log entry, and moves the position unless it gives an error.
 *
 *              join          prepare              commit
 *     (none) -------> OPEN -----------> PREPARED --------> (finished)
 *                       |                |    ^
 *               prepare |        release |    | prepare       abort finishes any of them,
 *                       v                v    |               and so does a seal
 *                  CONFLICTED <--------  CLOSED
 *
 * An open stage takes the writes that name its transaction (struct write_request). At most one
 * stage is prepared, at some timestamp P. While it is, the tablet's rows stand still:
 *
 *   - Every write, staged or not, is refused with ERR_BUSY and leaves no retry record, though a
 *     repeated one still gets its first answer. tablet_alter gives ERR_BUSY, and tablet_seal does
 *     not seal. The position moves in each case.
 *   - P is the tablet's safe time. Snapshots up to P + 1 are final, and storage reads no later one:
 *     it takes P for the timestamp of the latest entry. A reader who needs more must wait.
 *
 * Threads: as in tablet.h. */
#pragma once

#include "storage/tablet.h"

enum { MAX_STAGES = 256 }; /* In one tablet. */

/* The numbers are stored. */
enum stage_mode {
    /* Rows are judged as they come, against the stage laid over the latest rows. A change by anyone
     * else, from the start on, to a key that the stage has written is a conflict. */
    STAGE_SNAPSHOT = 0,
    /* Writes take effect on whatever is there at the commit, and nothing conflicts. Unless it
     * overwrites, an insert, update or delete must be in its IGNORE form, or is ROW_NOT_BLIND. An
     * upsert is taken in that form too, so it leaves the immutable cells of an existing row alone.
     */
    STAGE_BLIND = 1,
};

struct stage_terms {
    uint64_t transaction; /* Never 0. */
    uint64_t start;       /* Only STAGE_SNAPSHOT reads it. */
    enum stage_mode mode;
    /* The writes see an empty tablet, and the commit leaves exactly their rows. Under
     * STAGE_SNAPSHOT, any change from the start on is then a conflict. */
    bool overwrites;
};

enum stage_answer {
    STAGE_OK,
    STAGE_BUSY,     /* The tablet has MAX_STAGES; or, to a prepare, another stage is prepared. */
    STAGE_CONFLICT, /* Only to a prepare, and then to every later one. */
    STAGE_STALE,    /* Only to a prepare: its attempt has ended, and it did nothing. */
    STAGE_SEALED,
};

/* Opens a stage, unless the transaction has one in any state, which is STAGE_OK too. The tablet
 * does not remember finished transactions, so the caller must not let one join again. */
enum stage_answer stage_join(struct tablet *tablet, struct position position,
                             const struct stage_terms *terms);

/* Attempts to prepare are numbered from 1, over all transactions. The tablet remembers the highest
 * that has ended: by a release, a commit or an abort, whether or not that met a stage. */

struct stage_vote {
    enum stage_answer answer;
    uint64_t prepared; /* P, with STAGE_OK. A stage that is prepared already keeps its P. */
};

/* Blocks, for about as long as it takes to read the keys that changed since the start. Makes an
 * empty stage if there is none. An error is as in tablet_apply: nothing has changed. */
MUST_USE struct error *stage_prepare(struct tablet *tablet, struct position position,
                                     const struct stage_terms *terms, uint64_t attempt,
                                     struct stage_vote *out);
/* The stage stays prepared only if a later attempt has prepared it. */
void stage_release(struct tablet *tablet, struct position position, uint64_t transaction,
                   uint64_t attempt);

/* Blocks, for some milliseconds: call it again with the same entry, and apply no other, until
 * *done. That holds after an error too, which is as in tablet_apply, or ERR_BUSY for a full disk. A
 * small commit takes one call, and may succeed on a loop (base/nowait.h).
 *
 * The rows appear at the timestamp, which must not be above the entry's. An entry that is repeated
 * does nothing. If the stage is not prepared below the timestamp, it can only be what a delayed
 * entry made after the real one had finished, and is dropped. */
MUST_USE struct error *stage_commit(struct tablet *tablet, struct position position,
                                    uint64_t transaction, uint64_t attempt, uint64_t timestamp,
                                    bool *done);
/* Frees the stage's memory now, and asks for the flush that frees its files. The attempt may be 0.
 */
void stage_abort(struct tablet *tablet, struct position position, uint64_t transaction,
                 uint64_t attempt);

/* What follows suits a loop, and is as of the latest applied entry. */

/* The numbers are stored. */
enum stage_state { STAGE_OPEN = 0, STAGE_CLOSED = 1, STAGE_PREPARED = 2, STAGE_CONFLICTED = 3 };

struct stage_status {
    struct stage_terms terms;
    enum stage_state state;
    uint64_t attempt;    /* The latest that prepared it, or 0. */
    uint64_t last_entry; /* The timestamp of the last that it took. */
    uint64_t keys;       /* That it has written. */
    uint64_t memory_bytes, disk_bytes;
};

MUST_USE bool stage_find(struct tablet *tablet, uint64_t transaction, struct stage_status *out);
/* Gives the count, and the stages in the order of their joining, which the caller frees. */
size_t stage_list(struct tablet *tablet, struct stage_status **out);
bool tablet_has_stages(struct tablet *tablet);
/* P, or 0 if no stage is prepared. It takes no lock. It is set before the prepare's position shows
 * as applied, and cleared only once the commit's rows can be read. */
uint64_t tablet_prepared(const struct tablet *tablet);
