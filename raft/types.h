/* types.h: what Raft and the machines that it replicates both speak of: members, entries and
 * checkpoints. All are plain values. Threads: any. */
#pragma once

#include "base/address.h"
#include "base/blob.h"
#include "base/id.h"

#define RAFT_MAX_MEMBERS 9
#define RAFT_JOINS_ANEW UINT64_MAX /* For joined, in a change of members: see host.h. */
#define RAFT_MAX_PAYLOAD (64 * MIB)
/* No index or term gets this far, so a greater one is refused, and no sum of two wraps. */
#define RAFT_MAX_INDEX (((uint64_t)1 << 62) - 1)

enum raft_role { RAFT_FOLLOWER, RAFT_PRE_CANDIDATE, RAFT_CANDIDATE, RAFT_LEADER };

struct raft_member {
    struct id server;
    struct address address;
    bool voter; /* Else a learner: it gets the log, but counts in no quorum. */
    /* The index of the entry that added it; 0 for a founder. A server that leaves and comes back is
     * another member, which nobody takes for the first. */
    uint64_t joined;
};

struct raft_members {
    size_t count;
    struct raft_member items[RAFT_MAX_MEMBERS];
    uint64_t index; /* Of the entry that set them; 0 for the founders. */
};

enum raft_entry_kind {
    RAFT_ENTRY_DATA,    /* A proposal. */
    RAFT_ENTRY_EMPTY,   /* The first entry of a leader's term. */
    RAFT_ENTRY_MEMBERS, /* The payload is an encoded struct raft_members. */
};

struct raft_entry {
    uint64_t index, term;
    uint64_t timestamp; /* Rises strictly along the log. */
    enum raft_entry_kind kind;
    struct blob_slice payload;
    void *tag; /* In apply: the proposer's, if it still waits on this server. Else NULL. */
};

/* The last entry that a state holds, and the members as of that entry. */
struct raft_checkpoint {
    uint64_t index, term;
    struct raft_members members;
};

const char *raft_role_name(enum raft_role role);

void put_address(struct buffer *out, const struct address *address);
void read_address(struct reader *in, struct address *out);

/* NULL if the server is not a member. */
const struct raft_member *raft_members_find(const struct raft_members *members, struct id server);
/* NULL also if the server is a member that joined at another time. */
const struct raft_member *raft_members_match(const struct raft_members *members, struct id server,
                                             uint64_t joined);
bool raft_members_is_voter(const struct raft_members *members, struct id server);
size_t raft_members_voters(const struct raft_members *members);
/* ERR_INVALID if there are too many, or a server is unnamed or named twice. */
MUST_USE struct error *raft_members_check(const struct raft_members *members);
void raft_members_encode(const struct raft_members *members, struct buffer *out);
/* Consumes one list from in. Malformed bytes are ERR_CORRUPT. */
MUST_USE struct error *raft_members_decode(struct reader *in, struct raft_members *out);

/* Moves a checkpoint over the next entry that was applied. */
void raft_checkpoint_advance(struct raft_checkpoint *checkpoint, const struct raft_entry *entry);
void raft_checkpoint_encode(const struct raft_checkpoint *checkpoint, struct buffer *out);
MUST_USE struct error *raft_checkpoint_decode(struct reader *in, struct raft_checkpoint *out);
