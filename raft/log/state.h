/* state.h: what the parts of the log share.
 *
 *     wal.c       the queue of writes, their completion, and questions about the ledger
 *     writer.c    turns writes into synced records, on LANE_LOG
 *     segments.c  names the files, and retires those that nobody needs
 *     reads.c     reads entries back
 *     recovery.c  rebuilds the ledger at start-up
 *
 * On disk:
 * 1. A segment is written under a spare name until its roster is synced. So every segment opens
 *    with the state of every group, and older ones are needed only for their entries.
 * 2. A segment is synced to its end before the next is begun, and no process appends to a segment
 *    that another began. So only the last one can have a torn tail.
 * 3. A mark follows each sync, before any write is acknowledged. The mark itself is not synced,
 *    which would double the cost; so rot in the very last batch, together with a power cut that
 *    takes its mark, reads as a torn tail.
 * 4. A segment goes only after the records that released its entries are synced. */
#pragma once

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
    uint64_t value; /* The term or the clock ceiling. */
    struct id voted_for;
    struct wal_base base;
    struct env *env;
    done_fn *done;
    void *arg;
    struct error *err;
    size_t entry_count;
    struct wal_entry entries[];
};

/* The segment being written. */
struct tail {
    struct file *file;
    struct segment segment; /* Its size counts staged bytes too. */
    uint64_t full_size;     /* When to begin the next. */
    uint64_t file_size;
    struct buffer staged; /* The segment's last bytes, not yet written. */
    struct buffer scratch;
    uint64_t carry_credit; /* Bytes that may be carried forward; earned by appends. */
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
    bool lost_unknown;
    struct tail tail; /* The writer's alone. */

    struct mutex mutex;   /* Guards the rest. Never held across a file call. */
    struct ledger ledger; /* Only the writer changes it, so the writer reads it unlocked. */
    struct list queue;
    struct outbox *outboxes; /* By loop. */
    uint64_t queued_at_ms, taken_queued_at_ms;
    bool writing;
    struct error *failure;
    struct wal_status counts;

    VEC(struct segment) segments; /* Oldest first; the last is the tail. */
    uint32_t needed_from;         /* Segments below this hold nothing that is needed. */
    VEC(uint32_t) spares;
    bool trimming;
};

/* writer.c */

/* Moves writes to batch, as many as fit the segment but at least one, and makes them durable. */
MUST_USE struct error *wal_write_batch(struct wal *wal, struct list *writes, struct list *batch);
MUST_USE struct error *wal_begin_segment(struct wal *wal);

/* segments.c. The caller frees a path. */

char *wal_segment_path(const struct wal *wal, const struct segment *segment);
char *wal_spare_path(const struct wal *wal, uint32_t number);
/* Fills wal->segments from the folder, and deletes spares. */
MUST_USE struct error *wal_find_segments(struct wal *wal);
struct segment *wal_segment(struct wal *wal, uint32_t number); /* Hold the mutex. */
void wal_trim_soon(struct wal *wal, struct env *env);          /* If there is anything to trim. */

/* reads.c */

/* wal_read, but blocking. */
MUST_USE struct error *wal_read_blocking(struct wal *wal, const struct wal_range *range,
                                         struct wal_entries *out);

/* recovery.c */

/* Fills the ledger, and leaves the last segment, if there is one, open as the tail. */
MUST_USE struct error *wal_recover(struct wal *wal);
