/* maintenance.h: flushes and compactions. The tablet says what would help; the server, which sees
 * all tablets, its memory and its log, decides when. A task that fails or is abandoned loses
 * nothing, and the next one starts afresh.
 *
 * Threads: any, but a tablet has one task at a time. Only maintenance_step blocks. */
#pragma once

#include "storage/tablet.h"

struct maintenance_needs {
    size_t flush_bytes;     /* The memory that a flush would free. */
    uint64_t flush_weight;  /* The same, were no rows packed: a measure of the files to come. */
    uint64_t flush_entries; /* The log entries that it would release. */
    /* A flush would drop tombstones that have run out, or let a compaction drop such history. */
    bool flush_expires;
    /* Alters have left many rowsets in memory, or a column in the files that a compaction could
     * drop after a flush. */
    bool flush_follows_alters;
    /* It would let go of the files that the tablet had before it went cold, or settle those of a
     * transaction that has finished. */
    bool flush_sheds;
    bool flush_mends; /* It would replace a damaged manifest or deaths file. */
    /* 0 if a compaction has nothing to do. Otherwise it is worth running, and the higher the score,
     * the sooner: from 1 up, about how many times over its threshold the tablet is. */
    double compaction_score;
    bool warms; /* MAINTENANCE_WARM has work. */
    /* Files wait to be deleted, so the score may rise when a reader ends. Nothing else changes the
     * needs but an entry, a task or the news of damage. */
    bool has_leftovers;
    /* An entry with this timestamp or a later one, even an empty entry, would set flush_expires or
     * a compaction score, or age the retry records. TIMESTAMP_NEVER if it would free nothing, or
     * only bring on work that is due now. */
    uint64_t expiry_timestamp;
};

struct maintenance_needs maintenance_needs(struct tablet *tablet);

enum maintenance_kind {
    MAINTENANCE_FLUSH,   /* Makes all that was applied before its first step durable. */
    MAINTENANCE_COMPACT, /* One round of what the policy asks for, which may be nothing. */
    /* A flush, then rounds that leave no overlap and no dead row in what the tablet had by then.
     * Between them it flushes again if much has arrived. */
    MAINTENANCE_COMPACT_ALL,
    MAINTENANCE_WARM, /* Rewrites one cold file into local ones, if the tablet is warming. */
};

struct maintenance;

/* The task holds a reference to the tablet. */
struct maintenance *maintenance_begin(struct tablet *tablet, enum maintenance_kind kind);
/* Blocks, for some milliseconds of work or a few syncs. After an error or *done, only free it. */
MUST_USE struct error *maintenance_step(struct maintenance *task, bool *done);
uint64_t maintenance_written(const struct maintenance *task); /* About, in its present round. */
void maintenance_free(struct maintenance *task); /* At any time between steps. Lets NULL through. */
