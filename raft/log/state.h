/* state.h: what the parts of the log share.
 *
 *     wal.c       the queue of writes, their completion, and questions about the ledger
 *     writer.c    turns writes into synced records, on LANE_LOG
 *     tail.c      the segment being written, and the space that it holds in reserve
 *     anchor.c    the one file that is written in place
 *     segments.c  names the files, and retires those that nobody needs
 *     reads.c     reads entries back
 *     scrub.c     finds segments that have rotted
 *     recovery.c  rebuilds the ledger at start-up
 *
 * On disk:
 * 1. A segment is written under a spare name until its roster is synced. So every segment opens
 *    with the state of every group, and older ones are needed only for their entries.
 * 2. A segment is synced to its end before the next is begun, so only the last one can have a torn
 *    tail. A start begins a new one, unless the disk is full: then it blanks that tail, and goes
 * on.
 * 3. A mark follows each sync. The mark itself is not synced, which would double the cost. Instead,
 *    once the log falls quiet, the anchor records how far it was synced. So damage passes for a
 *    torn tail only if it strikes the last batch, that batch's mark is lost too, and the server
 * died within half a second of writing them.
 * 4. A segment goes only after the records that released its entries are synced. */
#pragma once

#include <stdatomic.h>

#include "base/mutex.h"
#include "raft/log/ledger.h"

struct segment {
    uint32_t number;
    uint64_t salt; /* Part of its name, where no damage to the file can reach it. */
    uint64_t size;
    size_t readers; /* Reads that start here keep this and all later segments. */
};

enum write_type {
    WRITE_ENTRIES,
    WRITE_VOTE,
    WRITE_BIND,
    WRITE_RELEASE,
    WRITE_RESET,
    WRITE_REMOVAL,
    WRITE_CARRY,
    WRITE_FORSAKE,
    WRITE_CLOCK,
};

/* One call of wal_append, wal_vote or the like. */
struct write {
    struct link link;
    enum write_type type;
    struct wal_replica replica;
    uint64_t value; /* The term, the member or the clock ceiling. */
    struct id voted_for;
    struct wal_base base;
    struct env *env;
    done_fn *done;
    void *arg;
    struct error *err;
    size_t size, entry_count;
    struct wal_entry entries[];
};

/* The segment being written. */
struct tail {
    struct file *file;
    struct segment segment; /* Its size counts staged bytes too. */
    uint64_t full_size;     /* When to begin the next. */
    uint64_t file_size, reserved, roster_size;
    uint64_t synced;      /* The place up to which it is durable. */
    struct buffer staged; /* The segment's last bytes, not yet written. */
    bool blocked;         /* They found no space. */
    struct list batch;    /* The writes that they belong to. */
    uint64_t batch_start;
    struct record mark; /* The next. */
    struct buffer scratch;
    uint64_t carry_credit; /* Bytes that may be carried forward; earned by appends. */
};

struct anchor {
    struct file *file; /* NULL if there was no space to make it. */
    uint64_t synced, ceiling;
};

/* The writes that one loop is yet to hear about. */
struct outbox {
    struct wal *wal;
    struct env *env;
    struct list writes;
    bool announced;
};

struct wal {
    struct env *env;
    char *dir;
    struct wal_options options;
    struct tail tail; /* These two are the writer's alone. */
    struct anchor anchor;
    _Atomic uint64_t extra; /* To hold beyond the reserve, for large entries. */
    atomic_bool is_short, is_tight, thrifty;
    bool lost_unknown;

    struct mutex mutex;   /* Guards the rest. Never held across a file call. */
    struct ledger ledger; /* Only the writer changes it, so the writer reads it unlocked. */
    struct list queue;
    struct outbox *outboxes; /* By loop. */
    uint64_t queued_at_ms, taken_queued_at_ms;
    struct error *failure;
    uint64_t room;                     /* What the tail holds beyond its end. */
    uint64_t queued_size;              /* With what has been promised. */
    uint64_t syncs_seen, syncs_tended; /* At the last wal_tend, and at the last that did work. */
    struct wal_status counts;
    bool writing, trimming, tending, wants_more;

    VEC(struct segment) segments; /* Oldest first; the last is the tail. */
    uint32_t needed_from;         /* Segments below this hold nothing that is needed. */
    uint32_t rotten;              /* The last segment that was found damaged, or 0. */
    VEC(uint32_t) spares;

    struct histogram sync_times; /* Needs no lock. */
};

static inline bool wal_is_scarce(const struct wal *wal) {
    return wal->is_short || wal->thrifty;
}

/* writer.c */

/* Moves writes to the tail's batch, as many as fit the segment but at least one, and makes them
 * durable. If the disk is too full for that, the next call goes on with the same batch. */
MUST_USE struct error *wal_write_batch(struct wal *wal, struct list *writes, bool *durable);
MUST_USE struct error *wal_tend_tail(struct wal *wal); /* Renews the reserve and the anchor. */

/* tail.c. A full disk is an error only for tail_begin_segment, which then changes nothing. */

static inline uint64_t tail_place(const struct tail *tail) {
    return place_at(tail->segment.number, (uint32_t)tail->segment.size);
}

static inline void tail_begin_mark(struct tail *tail) {
    tail->mark = (struct record){.type = RECORD_MARK, .previous = tail_place(tail)};
}

MUST_USE struct error *tail_put_record(struct wal *wal, struct record *record); /* Places it. */
MUST_USE struct error *tail_write_staged(struct wal *wal); /* Unless blocked. */
MUST_USE struct error *tail_write_zeros_ahead(struct wal *wal, uint64_t batch_size);
void tail_publish(struct wal *wal, bool may_have_freed); /* Tells other threads what is durable. */
uint64_t tail_full_reserve(const struct wal *wal);       /* What it holds when just renewed. */
/* Sees to a whole reserve beyond the bytes that are coming, and sets or clears is_short. */
MUST_USE struct error *tail_keep_reserve(struct wal *wal, uint64_t coming);
/* For a tail that another process began: finds out how much it holds. */
MUST_USE struct error *tail_find_reserve(struct wal *wal);
MUST_USE struct error *tail_begin_segment(struct wal *wal, uint64_t reserve_size);
MUST_USE struct error *tail_roll_if_due(struct wal *wal);
MUST_USE struct error *tail_roll_to_save(struct wal *wal); /* If the log is thrifty. */

/* anchor.c */

#define ANCHOR_MAGIC "PUKUANCH"

enum { ANCHOR_SLOT_SIZE = 36 };

MUST_USE struct error *anchor_check_format(struct slice slot); /* As record_check_file_header. */
MUST_USE struct error *anchor_open(struct wal *wal);
/* ceiling may be 0. *done is false if the disk is too full even for this. */
MUST_USE struct error *anchor_write(struct anchor *anchor, uint64_t synced, uint64_t ceiling,
                                    bool *done);

/* segments.c. The caller frees a path. */

char *wal_segment_path(const struct wal *wal, const struct segment *segment);
char *wal_spare_path(const struct wal *wal, uint32_t number);
/* Fills wal->segments from the folder, and deletes spares. */
MUST_USE struct error *wal_find_segments(struct wal *wal);
struct segment *wal_segment(struct wal *wal, uint32_t number); /* Hold the mutex. */
MUST_USE bool wal_take_spare(struct wal *wal, uint32_t *number);
void wal_trim_soon(struct wal *wal, struct env *env); /* If there is anything to trim. */

/* reads.c */

/* wal_read, but blocking. */
MUST_USE struct error *wal_read_blocking(struct wal *wal, const struct wal_range *range,
                                         struct wal_entries *out);

/* scrub.c */

void wal_condemn(struct wal *wal, uint32_t segment);
/* Whether the tail is to move on. Hold the mutex. */
static inline bool wal_tail_is_rotten(const struct wal *wal) {
    return wal->rotten >= VEC_LAST(&wal->segments).number;
}

/* recovery.c */

/* Fills the ledger, and leaves a tail to write to. */
MUST_USE struct error *wal_recover(struct wal *wal);
