/* message.h: what the replicas of one group say to each other. */
#pragma once

#include "raft/types.h"

enum raft_message_kind {
    RAFT_PRE_VOTE, /* term is the one that the sender would stand in. */
    RAFT_PRE_VOTE_REPLY,
    RAFT_VOTE,
    RAFT_VOTE_REPLY,
    RAFT_APPEND,
    RAFT_APPEND_REPLY,
    RAFT_CONFIRM, /* Am I still the leader? Then vouch for this timestamp. */
    RAFT_CONFIRM_REPLY,
    RAFT_TAKE_OVER, /* Stand for election now, without a pre-vote. */
    RAFT_SEEK,      /* If you lead, say so. */
    RAFT_RESIGN,    /* I no longer lead in this term. */
    RAFT_DECLINE,   /* I will not take over. */
};

#define RAFT_LAST_MESSAGE_KIND RAFT_DECLINE

struct raft_message {
    enum raft_message_kind kind;
    struct id peer; /* The sender of one received, the addressee of one to send. */
    uint64_t term;
    union {
        bool ok;     /* Replies: granted or accepted. */
        bool oldest; /* Append: the leader has nothing older to offer. */
    };
    union {
        /* Votes: the last entry. Append: the entry before these. Its reply: if ok, how far the log
         * is the leader's and synced; else the index that was refused. */
        uint64_t index;
        uint64_t round; /* Confirm and its reply. */
    };
    uint64_t index_term; /* The term at index; in a refusal, at hint. */
    uint64_t commit;     /* Append and its reply: the sender's commit index. */
    union {
        uint64_t floor;     /* Append: every member has the log up to here. */
        uint64_t hint;      /* A refusal: the last index at which the logs may agree. */
        uint64_t timestamp; /* Confirm. */
    };
    const struct raft_entry *entries;
    size_t count;
    uint64_t from_joined, to_joined; /* Which members of their servers; not in a resignation. */

    /* A reply to an append: the sender's disk is full or hangs. The driver adds which, and where.
     */
    bool clogged, is_full;
    struct slice trouble;
};
