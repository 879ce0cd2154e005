/* tail.h: what a replica keeps in memory of its log: the term of every entry, the lists of members
 * that may still matter, and the newest entries themselves.
 *
 *              base          evicted            last
 *     trimmed    |  on disk only  |   in memory   |
 *
 * Invariants:
 *  1. base <= evicted <= last.
 *  2. runs[0] starts at base, and both the starts and the terms of the runs rise.
 *  3. rosters is never empty, and its indexes rise. The last one is in force.
 *
 * Threads: its owner's. */
#pragma once

#include "base/vec.h"
#include "raft/types.h"

/* Entries from index on have this term, up to the next run. */
struct raft_run {
    uint64_t index, term;
};

/* The members that the entry at index set. */
struct raft_roster {
    uint64_t index;
    struct raft_members members;
};

struct raft_tail {
    uint64_t base, evicted, last;
    VEC(struct raft_run) runs;
    VEC(struct raft_roster) rosters;
    VEC(struct raft_entry) entries; /* Entry evicted + 1 is items[head]. Owns their payloads. */
    size_t head;
    uint64_t last_timestamp; /* Of the last entry, or 0 if that is not known. */
    size_t bytes;            /* The weight of the entries in memory. */
};

/* What an entry counts for in budgets and windows. */
static inline size_t raft_entry_weight(const struct raft_entry *entry) {
    return sizeof *entry + entry->payload.bytes.size;
}

/* An empty log that follows the entry (base, base_term), with the members of a checkpoint. */
void tail_init(struct raft_tail *tail, uint64_t base, uint64_t base_term,
               const struct raft_checkpoint *checkpoint);
void tail_release(struct raft_tail *tail);
/* Recovery: the log on disk goes on up to last, all in one term. */
void tail_extend(struct raft_tail *tail, uint64_t last, uint64_t term);
/* Notes the members that an entry sets. tail_append does so itself. */
void tail_add_roster(struct raft_tail *tail, const struct raft_entry *entry);

void tail_append(struct raft_tail *tail, const struct raft_entry *entry); /* Adds a reference. */
void tail_truncate(struct raft_tail *tail, uint64_t last); /* Drops the entries above last. */
void tail_evict(struct raft_tail *tail, uint64_t index);   /* Frees the entries up to index. */
void tail_trim(struct raft_tail *tail, uint64_t base);     /* Forgets the entries up to base. */
void tail_settle(struct raft_tail *tail, uint64_t commit); /* Forgets superseded members. */

uint64_t tail_term(const struct raft_tail *tail, uint64_t index); /* From base to last. */
/* The last entry up to index whose term is at most term, or else base. */
uint64_t tail_last_within(const struct raft_tail *tail, uint64_t index, uint64_t term);
/* An entry in memory. Later ones follow it; all are good until the tail changes. */
struct raft_entry *tail_entry(const struct raft_tail *tail, uint64_t index);
/* How many of count entries fit into max_bytes, though at least one. Adds up their weight. */
size_t raft_entries_within(const struct raft_entry *entries, size_t count, size_t max_bytes,
                           size_t *bytes);

static inline uint64_t tail_last_term(const struct raft_tail *tail) {
    return VEC_LAST(&tail->runs).term;
}

static inline const struct raft_roster *tail_roster(const struct raft_tail *tail) {
    return &VEC_LAST(&tail->rosters);
}
