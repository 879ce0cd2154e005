/* internal.h: the parts of a host.
 *
 *     host    one per server: the log, the clock, and under its mutex what all loops share
 *     peer    another server: whether it is alive, and what we have told it
 *     shard   one per loop: its groups, its inbox, and a packet for each peer
 *     group   one replica: a core, and the driver that acts for it
 *
 * A shard works in turns. Whatever happens to a group only steps its core and marks it dirty; the
 * next turn empties the inbox, collects each dirty group's work once, and sends each peer one
 * packet. So load makes batches by itself, and no callback runs inside a call. */
#pragma once

#include "base/map.h"
#include "base/mutex.h"
#include "raft/core/core.h"
#include "raft/host.h"
#include "raft/host/clock.h"
#include "raft/host/packet.h"
#include "raft/log/wal.h"

/* Under the host's mutex. Never freed. */
struct peer {
    struct raft_member member;
    uint64_t boot;   /* 0 until it is heard from; from then on, it tells us its address. */
    bool found;      /* It has been located since it was listed, so lists of members are stale. */
    size_t watchers; /* The groups that want to know whether it is alive. */
    bool down;
    bool urgent; /* Send it a heartbeat now. */
    /* Counted in our own ticks, so that a pause of this process accuses nobody. */
    unsigned silent_ticks;
    unsigned watched_ticks;  /* How much longer it gets heartbeats because it asked for them. */
    struct map resignations; /* Group -> struct resignation, until acknowledged. */
    uint64_t resigned, heard_resigned; /* The latest serial numbers, ours and its. */
};

enum notice_kind {
    NOTICE_MESSAGE,   /* id sent message. */
    NOTICE_PEER_DOWN, /* id */
    NOTICE_PEER_UP,   /* id */
    NOTICE_PINNED,    /* Group id pins the log up to index; keep. */
    NOTICE_CEILING,   /* The clock's ceiling has risen. */
    NOTICE_QUIESCE,   /* The host's quiescing has changed. */
    NOTICE_TROUBLE,   /* The host's trouble has changed, or the log's. */
    NOTICE_LOG_FAILED,
};

/* How any thread tells a shard something. */
struct notice {
    enum notice_kind kind;
    struct id id;
    uint64_t index;
    enum raft_keep keep;
    struct blob_slice message; /* Holds a reference, and is charged to the budget. */
};

static inline size_t notice_weight(struct slice message) {
    return sizeof(struct notice) + message.size;
}

struct notices {
    struct notice *items;
    size_t count, capacity;
};

struct shard {
    struct raft_host *host;
    struct env *env;
    atomic_bool turn_posted;
    struct notices inbox; /* Under the host's mutex. */

    struct map groups;                    /* Id -> struct raft_group. */
    struct map routes;                    /* Server -> struct route. */
    struct list dirty, unvouched, filled; /* Groups, groups that wait for the ceiling, routes. */
    bool stalled;                         /* These two follow the host's. */
    struct error *trouble;
    struct notices taken;        /* Scratch: the inbox during a turn. */
    struct raft_entries decoded; /* Scratch. */
};

struct raft_host {
    struct raft_member self;
    uint64_t boot;
    struct raft_timing timing;
    struct raft_transport transport;
    struct budget *budget;
    struct wal *wal;
    struct hybrid_clock *clock;
    struct shard *shards;
    size_t shard_count;
    atomic_bool quiescing;
    atomic_size_t ventured; /* The bytes of all groups' ventures. */
    _Atomic uint64_t elections, elections_won;

    /* On the first loop. */
    struct timer ticker;
    uint64_t ticks, shortages;
    bool is_short, failed;

    struct mutex mutex;
    struct map homes;   /* Group -> the shard that has claimed it. */
    struct map peers;   /* Server -> struct peer. */
    struct map orphans; /* Group that pins the log and is not open -> struct orphan. */
    bool urgent_posted;
    bool stalled; /* The log is. */
    struct error *trouble;
};

/* A proposal made here that has not been applied. */
struct proposal {
    struct link link;
    uint64_t index, term;
    void *tag;
};

/* What the machine was last told of by changed. */
struct group_view {
    enum raft_role role;
    bool ready;
    uint64_t term, roster_changes, committed_roster;
    struct id leader;
};

struct raft_group {
    struct shard *shard;
    struct wal_replica replica;
    const struct raft_machine *machine;
    void *arg;

    struct recovery *recovery; /* Until core is set up. */
    struct raft core;
    bool halted;                          /* Failed or closing: the core gets no more events. */
    struct error *failure;                /* Until the machine is told. */
    struct error *trouble, *peer_trouble; /* Of its own disk, and the last that it heard of. */
    size_t promised;                      /* By the log, for entries that are not written yet. */
    VEC(struct raft_flight) ventures;     /* Proposals into a tight log that have not committed. */
    struct closing *closing;
    size_t log_calls; /* Outstanding. */

    struct link dirty, unvouched;
    bool is_dirty, is_unvouched;
    struct timer timer;
    uint64_t timer_ms;

    struct group_view view;
    uint64_t led_term;          /* The term that this replica leads, or 0. */
    VEC(struct peer *) watched; /* The other members, and the leader. */
    uint64_t watched_changes;   /* The core's roster_changes and leader that watched stands for. */
    struct id watched_leader;
    struct list proposals, reads;
    uint64_t applied_timestamp; /* Of the last entry applied since opening. */
    struct raft_entries run;    /* Being applied, or about to be. Holds references. */
    bool run_loading, run_out;
    size_t run_bytes; /* If it was read back from the log. */
    size_t charged;
    uint64_t checkpoint;
    uint64_t pinned; /* The log wants its space up to here, or 0. */
    enum raft_keep pinned_keep;
    bool checkpoint_wanted, copy_needed;
    bool quiescing;
    bool awaits_trim; /* A follower needs entries that have rotted. */
};

/* host.c */
struct shard *host_shard(struct raft_host *host, const struct env *loop);
void host_broadcast(struct raft_host *host, struct notice notice); /* Under the mutex. */
/* Half of the budget is kept for new proposals. */
bool host_memory_is_tight(const struct raft_host *host);

/* homes.c */
MUST_USE struct error *homes_claim(struct shard *shard, struct id group); /* Or ERR_EXISTS. */
void homes_unclaim(struct raft_host *host, struct id group);
/* Removes a claimed group from the log, and gives up the claim. */
void homes_forget(struct shard *shard, struct id group, done_fn *done, void *arg);
void homes_press(struct raft_host *host); /* Deals with the groups that pin the log. */

/* peers.c */
struct peer *peers_find(struct raft_host *host, struct id server); /* Or NULL. */
/* *down is its state as of the notices sent so far. address may be NULL for one heard from. */
struct peer *peers_watch(struct raft_host *host, struct id server, const struct address *address,
                         bool *down);
MUST_USE bool peers_locate(struct raft_host *host, struct id server, struct raft_member *out);
void peers_unwatch(struct raft_host *host, struct peer *peer);
void peers_resign(struct raft_host *host, struct peer *peer, struct id group, uint64_t term);
MUST_USE struct error *peers_hear(struct raft_host *host,
                                  const struct packet_header *header); /* Under the mutex. */
void peers_tick(struct raft_host *host);
/* Empties packet. header holds the fields of a heartbeat, or none. */
void peers_send(struct raft_host *host, struct env *loop, struct peer *peer, struct packet *packet,
                struct packet_header *header);

/* shard.c */
void shard_notify(struct shard *shard, struct notice notice); /* Under the host's mutex. */
void shard_mark_dirty(struct raft_group *group);
void shard_await_ceiling(struct raft_group *group);
void shard_send(struct shard *shard, struct id group, const struct raft_message *message);
void shard_drop(struct raft_group *group);

/* group.c */
void group_step(struct raft_group *group, struct raft_event event); /* Fills in the time. */
void group_fail(struct raft_group *group, struct error *err);
void group_pinned(struct raft_group *group, uint64_t index, enum raft_keep keep);
void group_heed_quiescing(struct raft_group *group);
void group_turn(struct raft_group *group); /* May free it. */
void group_unwatch(struct raft_group *group);

/* lifetime.c */
void lifetime_try_finish(struct raft_group *group); /* Frees a closing group once it is still. */
struct raft_status lifetime_status(const struct raft_group *group); /* While recovering. */

/* storage.c */
typedef void loaded_fn(struct raft_group *group, const struct raft_load *load, uint64_t term,
                       const struct raft_entry *entries, size_t count);
void storage_write(struct raft_group *group, const struct raft_output *out);
/* Reads a first piece of a range. Unless the group has halted by then, loaded borrows it, and is
 * told the term at the time of this call. */
void storage_load(struct raft_group *group, struct raft_load range, loaded_fn *loaded);
void storage_release(struct raft_group *group); /* Up to the core's base. */
void storage_bind(struct raft_group *group, uint64_t joined);
void storage_reset(struct raft_group *group, const struct raft_checkpoint *checkpoint);

/* trouble.c */
void trouble_watch_log(struct raft_host *host); /* On each tick. */
void trouble_heed(struct raft_group *group);    /* Tells the core, if there is news. */
void trouble_heed_all(struct shard *shard);
/* These set space aside in a log that is tight, until trouble_settle on the group's turn. */
MUST_USE bool trouble_admit_append(struct raft_group *group, const struct raft_message *append);
MUST_USE struct error *trouble_admit_proposal(struct raft_group *group, size_t weight);
void trouble_settle(struct raft_group *group);
/* For messages that say "clogged". The first sends it. */
void trouble_tell(struct raft_group *group, struct raft_message message);
void trouble_hear(struct raft_group *group, const struct raft_message *message);

/* apply.c */
void apply_turn(struct raft_group *group);
void apply_abandon(struct raft_group *group); /* Once leadership is lost. */
void apply_release_run(struct raft_group *group);
void apply_settle_budget(struct raft_group *group);

/* reads.c */
void reads_turn(struct raft_group *group);
void reads_fail(struct raft_group *group);

/* What the log stores for a member, so that 0 can mean that it does not know. */
static inline uint64_t member_mark(uint64_t joined) {
    return joined + 1;
}

static inline bool group_is_running(const struct raft_group *group) {
    return !group->halted && !group->recovery;
}

static inline struct error *group_check_running(const struct raft_group *group) {
    if (group_is_running(group)) return NULL;
    return error_new(ERR_NOT_LEADER, "this replica is %s", group->halted ? "stopping" : "starting");
}
