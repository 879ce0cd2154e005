/* docket.h: the transactions in the catalog. README.md argues the protocol.
 *
 *     OPEN --commit--> COMMITTING --decide--> FINISHING --end--> COMMITTED
 *       \------------------\-------abort----> ABORTING ---end--> ABORTED
 *
 * One without participants has nobody to wait for, and goes straight to its end. These hold after
 * every command of the catalog, also those that add and drop ranges:
 *
 * 1. Every tablet that may have a stage of an unfinished transaction is one of its participants.
 * 2. So is every live tablet that a COMMITTING one overwrites.
 * 3. Unless a transaction is decided, its participants are live, or are marked as left out.
 * 4. A commit is above the starts and commits before it. So is a start, unless it was chosen.
 *
 * Zero is an empty docket. Threads: one at a time. */
#pragma once

#include "base/id.h"
#include "base/map.h"
#include "base/reader.h"
#include "base/vec.h"
#include "model/key.h"
#include "rpc/proto/transactions.pb-c.h"

struct catalog;

/* Commands are applied by these, so they change only with the level. */
enum {
    DOCKET_MAX_UNFINISHED = 10000,
    DOCKET_MAX_UNFINISHED_OF_USER = 2000,
    DOCKET_MAX_SPAN_BYTES = 8 * MIB, /* Of all overwrites. One transaction may take a sixteenth. */
    DOCKET_MAX_WHY = 200,
    /* Outcomes. Those with a label are counted apart, so that no flood of others displaces them. */
    DOCKET_KEEP_DAYS = 7,
    DOCKET_KEEP_LABELLED = 65536,
    DOCKET_KEEP_UNLABELLED = 16384,
    DOCKET_KEEP_TEXT_BYTES = 8 * MIB, /* Of either kind: owners, labels and reasons. */
};

/* Stored and sent: see Transaction in transactions.proto. */
enum docket_state {
    DOCKET_OPEN = PUKU__TRANSACTION__STATE__OPEN,
    DOCKET_ABORTED = PUKU__TRANSACTION__STATE__ABORTED,
    DOCKET_COMMITTING = PUKU__TRANSACTION__STATE__COMMITTING,
    DOCKET_COMMITTED = PUKU__TRANSACTION__STATE__COMMITTED,
    DOCKET_ABORTING = PUKU__TRANSACTION__STATE__ABORTING,
    DOCKET_FINISHING = PUKU__TRANSACTION__STATE__FINISHING,
    DOCKET_STATES,
};

enum { DOCKET_CAUSES = PUKU__TRANSACTION__CAUSE__REFUSED + 1 };

struct participant {
    struct id tablet;
    bool is_written; /* Otherwise it is only emptied. */
    bool overwrites;
    bool is_left_out; /* It was dropped before the decision, so whatever it staged is aborted. */
};

struct overwrite {
    struct id table;
    struct key_range span; /* Of range keys. */
    bool if_written;       /* It covers only the ranges that the transaction writes to. */
};

/* What Begin settles. */
struct charter {
    Puku__Transaction__Mode mode;
    uint32_t timeout_ms;
    bool outlives_drops;
    const char *owner, *label; /* The label may be "". */
};

struct transaction_record {
    int64_t id;
    struct charter charter;
    enum docket_state state;
    uint64_t start, commit;         /* commit is 0 unless it is FINISHING or COMMITTED. */
    uint64_t begun;                 /* When it really did start. */
    uint64_t since;                 /* The timestamp at which it entered its state. */
    Puku__Transaction__Cause cause; /* Or 0. */
    char *why;                      /* NULL without a cause. */
    uint32_t tablet_count;
    /* Counts the changes to a COMMITTING one's participants. A decision is for one revision. */
    uint32_t revision;
    struct link link; /* Among the unfinished, or the outcomes of its kind. */

    /* Until it has ended. */
    struct map participants; /* struct participant, by tablet. None ever leaves. */
    VEC(struct overwrite) overwrites;
    size_t span_bytes;
    struct arena arena;
};

struct outcomes {
    struct list records; /* In the order of their ends. */
    size_t text_bytes;
};

struct docket {
    int64_t last_id;
    uint64_t clock;              /* The latest start or commit. */
    struct map all;              /* struct transaction_record, by id and in its order. Owns them. */
    struct map labelled;         /* The same, by owner and label. */
    struct list unfinished;      /* By id. */
    struct map loads;            /* For each owner of any, how many: a size_t. */
    struct outcomes outcomes[2]; /* Without a label, and with one. */
    size_t span_bytes;
    VEC(int64_t) news; /* Not stored. Those whose state or revision has changed. Empty it. */
};

/* Commands of the catalog. Each appends one to out. One that finds its transaction in a state that
 * it does not apply to does nothing, so look at the record afterwards. */

/* Its outcome is that of docket_check_room. Unless the label is taken, last_id is then its own. It
 * starts at the present, or at latest_start if that is earlier. */
void command_begin_transaction(const struct charter *charter, uint64_t latest_start,
                               struct buffer *out);
/* All are of one table. Its outcome is that of docket_check_overwrites, with ERR_BUSY in the place
 * of ERR_INVALID. */
void command_overwrite(int64_t id, const struct overwrite *overwrites, size_t count,
                       struct buffer *out);
void command_enlist(int64_t id, struct id tablet, struct buffer *out); /* If the tablet is live. */
void command_commit_transaction(int64_t id, struct buffer *out);
/* Every participant of that revision is prepared, at that timestamp or before. */
void command_decide_transaction(int64_t id, uint32_t revision, uint64_t prepared,
                                struct buffer *out);
/* EXPIRED applies only to one that is OPEN. why is cut to DOCKET_MAX_WHY. */
void command_abort_transaction(int64_t id, Puku__Transaction__Cause cause, const char *why,
                               struct buffer *out);
void command_end_transaction(int64_t id, struct buffer *out);

/* For the catalog */

enum { DOCKET_COMMAND = 26 }; /* The first byte of them all. */

MUST_USE struct error *docket_apply(struct catalog *catalog, struct reader *in);
/* Call it after a command that may have added, dropped or replaced tablets. */
void docket_review(struct catalog *catalog);
/* The tablet starts again from one replica, which may lack what was staged or prepared. */
void docket_distrust_tablet(struct catalog *catalog, struct id tablet);
void docket_encode(const struct docket *docket, struct buffer *out);
void docket_decode(struct reader *in, struct docket *docket); /* Into an empty one. */
void docket_release(struct docket *docket);

/* Questions. A record is good until the next command. */

const struct transaction_record *docket_find(const struct docket *docket,
                                             int64_t id); /* Or NULL. */
const struct transaction_record *docket_find_label(const struct docket *docket, const char *owner,
                                                   const char *label);
MUST_USE struct error *docket_check_room(const struct docket *docket, const char *owner);
MUST_USE struct error *docket_check_overwrites(const struct catalog *catalog,
                                               const struct transaction_record *record,
                                               const struct overwrite *overwrites, size_t count);

static inline bool docket_is_undecided(enum docket_state state) {
    return state == DOCKET_OPEN || state == DOCKET_COMMITTING;
}

static inline bool docket_has_ended(enum docket_state state) {
    return state == DOCKET_COMMITTED || state == DOCKET_ABORTED;
}
