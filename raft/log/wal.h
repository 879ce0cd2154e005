/* wal.h: a server's one write-ahead log, shared by all its Raft groups on all its loops.
 *
 * 1. A write whose done reports success survives any crash, with every write started before it.
 * 2. Of the writes still pending at a crash, a prefix survives; an append may survive in part, and
 *    a ceiling out of its turn.
 * 3. After one failed sync, or a write that fails for another cause than a full disk, every pending
 *    and later write fails. Only a restart, which looks at what the disk really holds, ends that.
 * 4. Damage is reported, never hidden, and only for the groups that it may have touched.
 * 5. A full disk fails nothing, not even a start. The log holds space in reserve, and says when it
 *    is living on that. Once that is gone too, writes wait for space. Ceilings need none.
 *
 * The log lives until the process ends. Threads: any loop; env names the caller's. A loop's done
 * callbacks run there, in the order of its calls. One group is written by one loop at a time. */
#pragma once

#include "base/blob.h"
#include "base/env.h"
#include "base/histogram.h"
#include "base/id.h"

#define WAL_MAX_PAYLOAD (64 * MIB)

struct wal;

struct wal_options {
    size_t segment_size;   /* When to start the next file. 0: 32 MiB. */
    uint64_t target_size;  /* Above this, wal_pins names groups. 0: 1 GiB. */
    uint64_t reserve_size; /* Held for a full disk. 0: two segments. */
};

/* Whose write it is. The first write under an id, or under another incarnation than the log knows
 * for that id, starts from nothing: term 0, no vote, base 0, no entries. */
struct wal_replica {
    struct id group;
    uint64_t incarnation;
};

struct wal_entry {
    uint64_t term, index, timestamp;
    uint8_t kind;              /* The caller's to define. */
    struct blob_slice payload; /* Stored as it is. Appends use only the bytes. */
};

/* The last entry that the log no longer holds. */
struct wal_base {
    uint64_t index, term;
};

/* Start-up */

/* Blocks. Creates dir if it is missing, and recovers what it holds. Damage to records is no error:
 * see wal_state. options may be NULL. */
MUST_USE struct error *wal_open(struct env *env, const char *dir, const struct wal_options *options,
                                struct wal **out);

/* Blocks. ERR_UNSUPPORTED if the file, which starts with found, is a log's, sound, and of another
 * format. Other errors tell nothing of its format. */
struct file_format;
MUST_USE struct error *wal_check_format(struct env *env, const char *path,
                                        const struct file_format *found);

enum wal_damage {
    WAL_INTACT,
    WAL_LOST_ENTRIES, /* Term, vote and base are right, but acknowledged entries are gone. */
    WAL_LOST_STATE,   /* Term, vote and base may be out of date as well. */
};

struct wal_summary {
    uint64_t term;
    uint32_t size; /* Of the payload. */
    uint8_t kind;
};

struct wal_state {
    struct wal_replica replica;
    /* A damaged group has no entries, and stays damaged across restarts until it is reset or
     * removed. It may record votes meanwhile, but must not append or release. */
    enum wal_damage damage;
    uint64_t term;
    struct id voted_for; /* Zero: nobody. */
    struct wal_base base;
    struct wal_summary *entries; /* entries[i] is the entry at base.index + 1 + i. */
    size_t entry_count;
    uint64_t member; /* From wal_bind, or 0. */
};

/* These copy into arena what the log holds. They see every write whose done has run, and may see
 * pending ones. */
size_t wal_list(struct wal *wal, struct arena *arena, struct id **groups);
MUST_USE bool wal_state(struct wal *wal, struct id group, struct arena *arena,
                        struct wal_state *out); /* False if the log knows no such group. */
uint64_t wal_clock_ceiling(struct wal *wal);    /* The highest one recorded, or 0. */
/* Whether this start met damage that could hide a whole group, or a higher clock ceiling. */
bool wal_lost_unknown(struct wal *wal);
/* A random number, which stays the same until a start meets such damage or finds no log. While it
 * does, no group has left the log but by wal_remove. 0 if the log has recorded none yet. */
uint64_t wal_lineage(struct wal *wal);

/* Writes. Each copies its arguments, but borrows entries' payload bytes until done; so the callers'
 * memory budgets bound the queue. done may be NULL, except for an append. */

/* At least one entry, with consecutive indexes. The first lies above the base and at most one past
 * the last entry; it replaces any entry at its index, and truncates the log there. */
void wal_append(struct wal *wal, struct env *env, struct wal_replica replica,
                const struct wal_entry *entries, size_t count, done_fn *done, void *arg);
void wal_vote(struct wal *wal, struct env *env, struct wal_replica replica, uint64_t term,
              struct id voted_for, done_fn *done, void *arg);
/* Records a number of the caller's, which says whose log this is. */
void wal_bind(struct wal *wal, struct env *env, struct wal_replica replica, uint64_t member,
              done_fn *done, void *arg);
/* Moves the base forward to an entry that the group holds, and keeps those after it. Old segments
 * are deleted once no group needs them. */
void wal_release(struct wal *wal, struct env *env, struct wal_replica replica,
                 const struct wal_base *base, done_fn *done, void *arg);
/* Discards every entry and sets any base: how a group is created, or takes on a checkpoint. Keeps
 * the term and vote, and clears damage; so after WAL_LOST_STATE, record a safe vote first. */
void wal_reset(struct wal *wal, struct env *env, struct wal_replica replica,
               const struct wal_base *base, done_fn *done, void *arg);
/* Forgets the group, with its term and vote. */
void wal_remove(struct wal *wal, struct env *env, struct wal_replica replica, done_fn *done,
                void *arg);
/* Copies a group's entries to the end of the log, so that they pin no old segment. It is a hint,
 * and changes nothing that a caller can see, so any loop may give it at any time. It is ignored
 * if the entries are many, or if copies would make up over a third of what the log writes. */
void wal_carry_forward(struct wal *wal, struct env *env, struct id group);
/* Discards a group's entries, and marks it WAL_LOST_ENTRIES. Keeps its term and vote. */
void wal_forsake(struct wal *wal, struct env *env, struct id group, done_fn *done, void *arg);
void wal_raise_clock_ceiling(struct wal *wal, struct env *env, uint64_t timestamp, done_fn *done,
                             void *arg);

/* Reads. Ask only for entries that were recovered or whose append is done, and that no write
 * started since has discarded. Writes started after the call do not disturb it. */

struct wal_range {
    struct id group;
    uint64_t first, last; /* Both included. */
    size_t max_bytes;     /* Stops before the payloads pass this, but gives at least one entry. */
};

struct wal_entries {
    struct wal_entry *items; /* Each holds a reference to its payload's blob. */
    size_t count;
};

/* Fills *out before done reports success. A first entry that the log does not hold is
 * ERR_NOT_FOUND; bytes that have rotted since they were written are ERR_CORRUPT. */
void wal_read(struct wal *wal, struct env *env, const struct wal_range *range,
              struct wal_entries *out, done_fn *done, void *arg);
void wal_entries_release(struct wal_entries *entries); /* Leaves it empty. */

/* Space */

bool wal_is_short(struct wal *wal); /* Whether it is living on its reserve. */
/* Whether the disk has so little left that entries are taken only into space that the log holds. */
bool wal_is_tight(struct wal *wal);
/* Whether entries of that size may be taken on. If so, and the log is tight, their space is set
 * aside and added to *promised, until wal_settle. The end of the reserve is kept for small entries,
 * and the very end for votes, releases and removals. For entries too large for it, the reserve
 * grows. */
MUST_USE bool wal_promise(struct wal *wal, size_t size, size_t *promised);
void wal_settle(struct wal *wal, size_t *promised); /* They have been appended, or will not be. */
/* Others need the disk. The log then keeps as little as it can, as it does while it is short. */
void wal_be_thrifty(struct wal *wal, bool thrifty);
/* Why it has failed (ERR_IO) or is short (ERR_NO_SPACE), or NULL. */
MUST_USE struct error *wal_trouble(struct wal *wal);

/* Blocks. Checks about max_bytes of records from *place on, and gives how many. *place is 0 to
 * begin with, and again at the end. Rot that this or a read finds makes pins of the groups in its
 * way. */
size_t wal_check(struct wal *wal, uint64_t *place, size_t max_bytes);

/* Upkeep. Cheap enough to ask every second. */

/* Call it a few times a second. It looks for space while the log is short, and sets the anchor. */
void wal_tend(struct wal *wal, struct env *env);

struct wal_pin {
    struct id group;
    uint64_t index; /* Releasing up to here unpins. */
    bool rotten;    /* Some of those entries are in a damaged segment. */
};

/* The groups whose entries keep the log above its target size; none while it is below. A log that
 * is short or thrifty aims at one segment. */
size_t wal_pins(struct wal *wal, struct arena *arena, struct wal_pin **pins);

struct wal_status {
    bool failed;
    bool scarce;         /* It is short or thrifty. */
    uint64_t waiting_ms; /* How long the oldest pending write has waited. */
    uint64_t size;       /* Of the segments in use. */
    uint64_t target_size, reserve_size;
    uint64_t segments, segments_trimmed, syncs, shortages;
};

struct wal_status wal_status(struct wal *wal);
void wal_read_syncs(const struct wal *wal, struct latencies *sum); /* How long each batch's took. */
