/* core.h: one replica of Raft as a pure state machine. raft_step takes events, and raft_collect
 * then says what to write, send and load, and when to wake. It does no I/O and reads no clock.
 *
 * There are no heartbeats here. A follower trusts its leader until it is told that the leader's
 * server is down, restarted or resigned, so a replica with nothing to do has no deadline.
 *
 * Invariants:
 *  1. No message leaves while the term or the vote is not durable.
 *  2. A follower acknowledges only entries that it has synced, and a leader counts itself only as
 *     far as it has synced, though it sends before that.
 *  3. Members are in force from the moment that their entry is appended.
 *  4. An entry leaves memory only once it is durable.
 *  5. A member is a server and the index at which it joined. A replica heeds only what is meant
 *     for the member that it is, and counts only the answers of the members that it asked.
 *  6. tail.base <= applied <= commit <= tail.last, and durable <= written <= tail.last.
 *
 * Owner: the driver, which may read any field but changes none. Threads: one at a time. */
#pragma once

#include "base/random.h"
#include "raft/core/message.h"
#include "raft/core/tail.h"

struct raft_config {
    struct id self;
    uint64_t joined;
    uint64_t seed;
    uint32_t spread; /* The same on all replicas; varies, by group, who stands first. */
    uint32_t election_ms, silence_ms, copy_hold_ms; /* See struct raft_timing. */
    size_t message_bytes;                           /* The weight of the entries in one append. */
    size_t window_bytes; /* ...and in all that one follower has not acknowledged. */
};

/* What must survive a crash, besides the log. */
struct raft_ballot {
    uint64_t term;
    struct id vote;
};

enum raft_event_kind {
    RAFT_TIMER,       /* The deadline may have come. */
    RAFT_MESSAGE,     /* message */
    RAFT_PERSISTED,   /* The oldest outstanding write is durable. */
    RAFT_LOADED,      /* peer, term, entries, count: the answer to a load; count may be 0. */
    RAFT_APPLIED,     /* index */
    RAFT_READ,        /* timestamp: confirm it in round leading.round + 1. Leaders only. */
    RAFT_CAMPAIGN,    /* A hint to stand now. */
    RAFT_PEER_DOWN,   /* peer */
    RAFT_PEER_UP,     /* peer. A restart is down, then up. */
    RAFT_LOG_STALLED, /* Stop leading, and do not stand... */
    RAFT_LOG_MOVING,  /* ...until this. */
    RAFT_QUIESCE,     /* Lead only if no other voter will... */
    RAFT_RESUME,      /* ...until this. */
    RAFT_CLOGGED,     /* The same, and ask for no entries that can commit without this replica... */
    RAFT_UNCLOGGED,   /* ...until this. */
};

struct raft_event {
    enum raft_event_kind kind;
    uint64_t now_ms;
    const struct raft_message *message;
    struct id peer;
    uint64_t term, index, timestamp;
    const struct raft_entry *entries; /* Borrowed until the next output has been acted on. */
    size_t count;
};

/* Entries that a follower needs and that are on disk only. */
struct raft_load {
    struct id peer;
    uint64_t first, last;
};

/* Its pointers are good until the next call. */
struct raft_output {
    /* One write, to be answered by RAFT_PERSISTED: the ballot, then the entries, which replace any
     * from their first index on. The driver first gives a timestamp to each entry that has none. */
    bool write, ballot_changed;
    struct raft_entry *entries;
    size_t entry_count;

    const struct raft_message *messages; /* To send now, without waiting for the write. */
    size_t message_count;
    struct raft_load loads[RAFT_MAX_MEMBERS];
    size_t load_count;
    uint64_t vouch;       /* A timestamp that the clock's ceiling must pass, or 0. */
    bool copy_needed;     /* From the leader. */
    uint64_t deadline_ms; /* For RAFT_TIMER, or 0. */
};

/* An append that has not been acknowledged. */
struct raft_flight {
    uint64_t last;
    size_t bytes;
};

/* Where a leader stands with one follower. */
struct raft_progress {
    uint64_t match, next;
    uint64_t commit, sent_commit; /* The commit index it reported, and the one it was sent. */
    uint64_t round;               /* The last that it confirmed. */
    bool is_prompt;               /* It helped to meet the last round. */
    bool probing;                 /* Send no entries until an empty append is accepted. */
    bool nudge;                   /* Send an append now, even an empty one. */
    bool loading, clogged;
    bool passed_over;   /* It was asked to take over, and did not. */
    unsigned misses;    /* Retries in a row without an answer. */
    uint64_t copy_base; /* It refused the log from here, our oldest, so it needs a copy; or 0. */
    uint64_t retry_ms, commit_ms, hold_ms; /* Deadlines, or 0. */
    VEC(struct raft_flight) flights;
    size_t flight_bytes;
};

/* A member other than this replica. */
struct raft_peer {
    struct id server;
    uint64_t joined;
    bool voter, down;
    bool granted; /* In the present election. */
    struct raft_progress progress;
};

struct raft {
    struct raft_config config;
    struct random random;
    uint64_t now_ms;

    enum raft_role role;
    struct raft_ballot ballot;
    struct id leader;
    bool stalled, quiescing, clogged;
    VEC(struct raft_peer) peers;
    uint64_t roster_changes; /* Counts changes of the members in force. */

    struct raft_tail tail;
    uint64_t applied, commit, durable, written;
    uint64_t floor; /* Every member has the log up to here. */

    VEC(uint64_t) writes; /* For each outstanding write, how far it makes the log durable. */
    bool ballot_changed;  /* ...since the last write. */
    size_t ballot_wait;   /* How many of the writes must end before the ballot is durable. */
    VEC(struct raft_message) outbox;

    /* Unless leading. */
    uint64_t election_ms; /* The deadline, or 0 while a leader is trusted. */
    unsigned attempts;
    uint64_t resigned_term;
    struct {
        struct id leader; /* Of this term, trusted or not. */
        uint64_t leader_joined;
        uint64_t match, acked; /* How far the log is known to be its, and it was told so. */
        uint64_t round, vouch; /* A confirm that waits for the ceiling, or 0. */
        uint64_t copy_index;   /* Where its log started when that last did not fit ours. */
        bool ack_due, copy_due;
        struct raft_message suitor; /* A pre-vote refused since the leader last spoke, or zero. */
    } following;

    /* While leading. */
    struct {
        uint64_t first;             /* The entry that opened the term. */
        uint64_t round, confirmed;  /* The last round started, and the last that a quorum met. */
        uint64_t vouch, next_vouch; /* The timestamps of this round and the next, or 0. */
        struct id heir;             /* Of a transfer under way. */
        bool heir_told;
        bool any_heir;                                       /* If it declines, ask another. */
        uint64_t round_ms, transfer_ms, quorum_ms, offer_ms; /* Deadlines, or 0. */
    } leading;
};

/* Starts as a follower. Takes over tail, all of which is durable, and applied up to applied. */
void raft_init(struct raft *raft, const struct raft_config *config, struct raft_ballot ballot,
               const struct raft_tail *tail, uint64_t applied, uint64_t now_ms);
void raft_release(struct raft *raft);

void raft_step(struct raft *raft, const struct raft_event *event);
/* The work that the events so far call for. The clock is durably above every timestamp below
 * ceiling; collect again once it has passed out->vouch. */
void raft_collect(struct raft *raft, uint64_t now_ms, uint64_t ceiling, struct raft_output *out);

/* Requests that may be refused. A new entry is raft->tail.last. */
MUST_USE struct error *raft_check_leading(const struct raft *raft);
MUST_USE struct error *raft_propose(struct raft *raft, struct blob_slice payload);
/* Works out the members' index, and when each joined. */
MUST_USE struct error *raft_change_members(struct raft *raft, const struct raft_members *members);
/* With a zero heir, to the voter that is furthest along and willing. */
MUST_USE struct error *raft_transfer(struct raft *raft, struct id heir, uint64_t now_ms);
MUST_USE struct error *raft_step_down(struct raft *raft, uint64_t now_ms);
/* A leader that has an offer out, or a live voter that has not just declined one. */
bool raft_may_hand_over(const struct raft *raft);

/* On a leader: every quorum of live voters has one that is clogged. */
bool raft_lacks_room(const struct raft *raft);

/* Frees the entries that are applied and that no follower in step still needs; then, while more
 * than max_bytes remain, those that can be read back. */
void raft_evict(struct raft *raft, size_t max_bytes);

/* Who may keep the log from being trimmed. */
enum raft_keep {
    RAFT_KEEP_FOR_ALL,
    RAFT_KEEP_FOR_LIVE, /* Followers that are alive, each for copy_hold_ms at most. */
    RAFT_KEEP_FOR_NONE,
};

/* Moves tail.base towards a durable checkpoint. */
void raft_trim(struct raft *raft, uint64_t checkpoint, enum raft_keep keep, uint64_t now_ms);

struct raft_peer *raft_find_peer(const struct raft *raft, struct id server); /* Or NULL. */
/* On a leader: the follower answers, and has been sent all that is committed. */
bool progress_is_in_step(const struct raft *raft, const struct raft_peer *peer);

static inline const struct raft_members *raft_members(const struct raft *raft) {
    return &tail_roster(&raft->tail)->members;
}

/* A leader that has applied all earlier terms. */
static inline bool raft_is_ready(const struct raft *raft) {
    return raft->role == RAFT_LEADER && raft->applied >= raft->leading.first;
}
