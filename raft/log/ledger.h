/* ledger.h: what the log's records add up to. The writer and recovery both feed it records, so
 * the state in memory is the state that a restart would find. No I/O. Zero is an empty ledger.
 *
 * How damage is pinned on groups:
 * 1. Each record names the place of its group's previous one. A group whose chain is whole has lost
 *    nothing, whatever else has rotted.
 * 2. A break in the chain costs the group its entries so far, and its state until the next state
 *    record. Entries that were released or replaced later on are not missed.
 * 3. After unreadable bytes, the groups that the next mark names are in doubt until their next
 *    record; all groups are, if a mark went with those bytes. Each segment starts with a record for
 *    every group, so only damage to the last one can disable bystanders. */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "raft/log/record.h"

struct ledger_entry {
    uint64_t place;
    struct wal_summary summary;
};

struct ledger_group {
    struct wal_replica replica;
    uint64_t member;
    enum wal_damage damage;
    uint64_t term;
    struct id voted_for;
    struct wal_base base;
    uint64_t first_index; /* Of entries. Follows the base, unless entries were lost. */
    VEC(struct ledger_entry) entries, carried; /* carried: a run of copies, not yet whole. */
    uint64_t last_place;                       /* Of its latest record. */
    bool in_doubt;
};

struct ledger {
    struct map groups;
    uint64_t clock_ceiling;
    uint64_t lineage;     /* From the latest roster. */
    uint64_t last_hole;   /* Where unreadable bytes last began, unless a roster made up for them. */
    bool has_narrow_hole; /* The same for those that put only some groups in doubt. */
};

static inline uint64_t ledger_last_index(const struct ledger_group *group) {
    return group->first_index + group->entries.count - 1;
}

struct ledger_group *ledger_find(const struct ledger *ledger, struct id group); /* Or NULL. */
/* The replica's group, or the blank state that it would start from. */
struct ledger_group ledger_peek(const struct ledger *ledger, struct wal_replica replica);
/* The record that gives a group this state, with entries up to last_index. Uses payload. */
struct record ledger_state_record(const struct ledger_group *state, uint64_t last_index,
                                  struct buffer *payload);

void ledger_apply(struct ledger *ledger, const struct record *record, bool payload_is_sound);
void ledger_note_hole(struct ledger *ledger, uint64_t place);
void ledger_note_hole_before(struct ledger *ledger, const struct record *mark);
void ledger_assess_damage(struct ledger *ledger); /* Once, after the last record of a recovery. */

/* The place of the oldest entry that any group holds, or UINT64_MAX. */
uint64_t ledger_oldest_place(const struct ledger *ledger);
size_t ledger_count_before(const struct ledger_group *group, uint64_t place);
void ledger_release(struct ledger *ledger);
