/* drive.h: what the coordinator keeps of one unfinished transaction.
 *
 *                 /------------ RESTING <-- RELEASING <--\------------\
 *                v                                        \            \
 *     OPEN --> QUEUED ------------------------------> PREPARING --> DECIDING
 *
 *     any of those --the docket has a decision--> FINISHING --> ENDING
 *
 * PREPARING, RELEASING and FINISHING are rounds: one call is repeated to each participant until
 * that has answered. Threads: the master's loop. */
#pragma once

#include "master/state.h"

enum phase {
    PHASE_OPEN,
    PHASE_QUEUED, /* For its turn on all its tablets. */
    PHASE_PREPARING,
    PHASE_DECIDING,  /* The decision, either way, is in the log. */
    PHASE_RELEASING, /* The attempt has failed. */
    PHASE_RESTING,
    PHASE_FINISHING,
    PHASE_ENDING,
};

/* One participant. They are in the docket's order. */
struct leg {
    struct participant participant;
    bool is_due;       /* It has yet to answer in this round... */
    uint64_t retry_ms; /* ...and is called then; UINT64_MAX while a call is out. */
    uint64_t heard_ms; /* When it last showed progress, or the round began. */
    bool has_tenure;
};

struct drive {
    struct master *master;
    int64_t id;
    enum phase phase;
    uint64_t phase_number;
    struct timer timer; /* Of its phase. */
    struct link turn;   /* In the queue, if QUEUED. */
    struct list watches;

    VEC(struct leg) legs;
    uint32_t revision; /* Of the docket's participants that those are. */
    size_t due_count;
    uint64_t attempt;  /* The latest; 0 if no master can have made one. */
    uint64_t prepared; /* The highest timestamp in that attempt. */
    unsigned failures;
    uint64_t asked_us; /* When this master learnt of the commit. */
    /* The latest way in which a tablet has held it up, or NULL; when that was, and when the spell
     * of such troubles began. */
    char *trouble;
    uint64_t trouble_ms, spell_ms;
};

static inline const struct transaction_record *drive_record(const struct drive *drive) {
    return docket_find(&drive->master->group.catalog.docket, drive->id);
}

/* drive.c */

/* is_inherited: an earlier leader may have made attempts. */
struct drive *drive_new(struct master *master, const struct transaction_record *record,
                        bool is_inherited);
void drive_follow(struct drive *drive, const struct transaction_record *record);
void drive_keep_alive(struct drive *drive);
void drive_free(struct drive *drive);

void drive_prepare(struct drive *drive); /* It is QUEUED, and its turn has come. */
/* A tablet stands in its way. If such trouble has lasted too long, that proposes the abort. */
PRINTF(3, 4)
void drive_note_trouble(struct drive *drive, struct id tablet, const char *format, ...);
const char *drive_trouble(const struct drive *drive); /* NULL unless there has been any of late. */
void drive_end_round(struct drive *drive);            /* Every participant has answered. */
void drive_give_up_attempt(struct drive *drive);
void drive_refuse(struct drive *drive, Puku__Transaction__Cause cause, const char *why);

/* round.c */

void round_start(struct drive *drive); /* That of its phase. */
/* Where to call the tablet, or NULL if no leader is known to take orders. */
const struct address *round_find_leader(const struct master *master,
                                        const struct tablet_record *tablet);

/* turns.c */

void turns_review(struct master *master); /* Has the queue looked at, in this turn of the loop. */
void turns_hold(struct drive *drive, struct leg *leg);
void turns_let_go(struct drive *drive, struct leg *leg);
void turns_note_failure(struct drive *drive, const struct leg *leg);
