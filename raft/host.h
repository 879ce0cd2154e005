/* host.h: a server's Raft groups, on all its loops, over one log. An entry reaches a machine only
 * once a majority has synced it, and every replica's machine gets the same entries in the same
 * order. README.md argues the design.
 *
 * Owner: a host lasts as long as its process. A group is its opener's, until closed or removed.
 * Threads: raft_host_ calls may come from any loop. A group belongs to the loop that opened it:
 * all its calls and callbacks run there. No callback runs inside a call, and any call may be made
 * inside a callback. */
#pragma once

#include "base/budget.h"
#include "base/env.h"
#include "raft/clock.h"
#include "raft/types.h"

struct raft_host;
struct raft_group;

/* The host */

#define RAFT_MAX_MESSAGE (RAFT_MAX_PAYLOAD + 4 * MIB)

/* May lose, repeat and reorder messages, though losing or reordering them costs time. */
struct raft_transport {
    /* Called on loop. The message is the parts joined. They are borrowed for the call, so take a
     * reference to each blob that is kept. Bound what waits for a peer by dropping messages. */
    void (*send)(void *arg, struct env *loop, const struct raft_member *to,
                 const struct blob_slice *parts, size_t count);
    void *arg;
};

/* A zero field takes its default. */
struct raft_timing {
    uint32_t heartbeat_ms; /* 250: between two heartbeats to a server. */
    uint32_t silence_ms;   /* 2,000: a server unheard for this long is taken for dead. */
    uint32_t election_ms;  /* 200: before a failed election or a lost message is first retried. */
    uint32_t stall_ms;     /* 5,000: a log write this late makes the server give up leading. */
    uint32_t copy_hold_ms; /* 600,000: how long old log is kept for a replica that catches up. */
};

struct raft_host_options {
    struct id server;
    struct address address; /* Where peers reach this server; every message tells them. */
    const char *log_dir;    /* Created if missing. */
    struct budget *budget;  /* Charged for entries in memory. Borrowed. */
    struct raft_transport transport;
    struct raft_timing timing;
    size_t segment_bytes; /* Of the log; 0 for its default. */
    bool wary_clock;      /* Other servers will be heard: do not go by the wall clock until then. */
    size_t log_bytes;     /* Above this the log asks for checkpoints; 0 for its default. */
    size_t reserve_bytes; /* What the log holds for a full disk; 0 for its default. */
};

/* Recovers the log and the clock. Blocks, so it is for start-up. Sends nothing until a group is
 * opened or a message received. */
MUST_USE struct error *raft_host_open(struct env *env, const struct raft_host_options *options,
                                      struct raft_host **out);
struct hybrid_clock *raft_host_clock(struct raft_host *host);
/* Borrows message for the call. One that is malformed, or meant for another server, is ERR_INVALID
 * and has no effect. */
MUST_USE struct error *raft_host_receive(struct raft_host *host, struct blob_slice message);
/* The connection to a server closed, or could not be made. */
void raft_host_peer_lost(struct raft_host *host, struct id server);
/* The servers that share a group with this one, and have not been heard or are down. */
size_t raft_host_lost_peers(struct raft_host *host, struct arena *arena, struct id **servers);
/* Says where a server is by a fresher source than lists of members. Its own word, while it is
 * heard, goes before both. */
void raft_host_peer_found(struct raft_host *host, struct id server, const struct address *address);
/* Where to call a member. A list of members has only the address at which it joined. */
struct address raft_host_locate(struct raft_host *host, const struct raft_member *member);
/* A quiescing server hands over every group that it leads, and takes one on only if no other voter
 * does. That lasts until it is undone, or the process ends. */
void raft_host_quiesce(struct raft_host *host, bool quiescing);
bool raft_host_is_quiescing(struct raft_host *host);
/* Whether a quiescing server leads a group of this loop that another voter may soon take over.
 * Call it on loop. */
bool raft_host_is_handing_over(struct raft_host *host, struct env *loop);

struct raft_logged {
    struct id group;
    uint64_t joined; /* Which member's log it is; 0 also if that was never recorded. */
    bool took_part;  /* It may have voted, or acknowledged entries. */
};

size_t raft_host_list(struct raft_host *host, struct arena *arena, struct raft_logged **out);
/* Changes at any start after which that list may lack a group that was never removed. 0: unknown.
 */
uint64_t raft_host_lineage(struct raft_host *host);
/* For start-up: drops from the log, for good, every group but these. The others are left over from
 * creations and removals that a crash cut short. */
void raft_host_keep_only(struct raft_host *host, const struct id *groups, size_t count);
/* Durably enters a new group in the log, unless it is there. Do so before its machine stores
 * anything: then a machine whose group the log does not know has lost its log. Call it on loop. */
void raft_host_create(struct raft_host *host, struct env *loop, struct id group, done_fn *done,
                      void *arg);
/* The same, for a server that may yet come across the files of an earlier member: that one's log is
 * discarded, and it is never opened with this one's. */
void raft_host_create_member(struct raft_host *host, struct env *loop, struct id group,
                             uint64_t joined, done_fn *done, void *arg);
/* raft_group_remove for a group that is not open, such as one that was refused. Call it on loop. */
void raft_host_remove(struct raft_host *host, struct env *loop, struct id group, done_fn *done,
                      void *arg);

/* A disk's trouble is NULL if it is sound, ERR_NO_SPACE if it is full, and any other error if it
 * hangs or has failed. A replica with a full disk hands over, votes, and confirms reads, but is
 * sent only the entries that cannot commit without it. With other trouble it never leads, unless
 * alone. */

/* Copies the trouble of a disk that all groups depend on. While that is full, the log is trimmed as
 * far as it can be. */
void raft_host_set_trouble(struct raft_host *host, const struct error *trouble);
/* What the log has met itself: ERR_NO_SPACE, ERR_TIMEOUT, or ERR_IO if it has failed. */
MUST_USE struct error *raft_host_log_trouble(struct raft_host *host);

/* Groups */

/* What a group replicates. Each callback gets the group's arg; all but apply may be NULL. */
struct raft_machine {
    /* The next committed entries, at least one. They are borrowed, by any thread, until
     * raft_group_applied, and no other run comes before that. */
    void (*apply)(void *arg, const struct raft_entry *entries, size_t count);
    /* This server will not learn, as leader, what became of a proposal: it may yet commit, and is
     * then applied without its tag. Each tag but NULL comes back once, here or in apply. */
    void (*abandoned)(void *arg, void *tag);
    /* The role, term, leader, readiness, or latest or committed members changed. */
    void (*changed)(void *arg);
    /* The group pins old log: make a checkpoint of all that is applied, even if no entry since the
     * last one changed the state. Repeated while that is so. */
    void (*checkpoint_wanted)(void *arg);
    /* This replica is behind the start of the leader's log. Fetch the leader's durable checkpoint;
     * if its index is above the applied index, close the group, swap the copy in, and open the
     * group from it. Repeated every few seconds while that is so. */
    void (*copy_needed)(void *arg, const struct raft_member *leader);
    /* The log could not be written or read back. The group has fallen silent: close it. The
     * callee owns err. */
    void (*failed)(void *arg, struct error *err);
    /* The highest snapshot that no later entry can change, or TIMESTAMP_NEVER if an entry changes
     * only those above itself. It moves only by apply. Reads wait for it; it must make no call. */
    uint64_t (*safe_time)(void *arg);
    /* Whether entries below its checkpoint may need what it has let go of since. A new member then
     * begins with a copy, however short the log is. It must make no call. */
    bool (*forbids_replay)(void *arg);
};

struct raft_group_options {
    struct id id;
    /* The machine's durable state; entries above it are applied again. A new group has index 0,
     * term 0 and its first members, the same on each of them. A replica that joins an existing
     * group has index 0 and no members, or starts from a copy. */
    const struct raft_checkpoint *checkpoint;
    const struct raft_machine *machine; /* Borrowed until closed. */
    void *arg;
    /* Which member this replica is, for as long as it exists. Make a replica only for a member that
     * is committed, and never again for the same one once it may have voted. One that is
     * forced (forced.h) applies its whole log, and waits for a checkpoint at this index. */
    uint64_t joined;
};

/* Call it on loop; it does not block. If the log does not hold the checkpoint's (index, term), it
 * is reset to the checkpoint, keeping the term and the vote. A group whose log is missing,
 * damaged, a later member's, or starts after the checkpoint, is ERR_CORRUPT and never votes.
 * One that is open is ERR_EXISTS.
 * Once the log has failed, every group is ERR_IO until the server restarts. */
MUST_USE struct error *raft_group_open(struct raft_host *host, struct env *loop,
                                       const struct raft_group_options *options,
                                       struct raft_group **out);
/* Fails the reads, abandons the proposals, waits for raft_group_applied if a run is out, and frees
 * the group. Of the machine's callbacks only abandoned still runs, and none after done. From done
 * on, the group may be opened again. */
void raft_group_close(struct raft_group *group, done_fn *done, void *arg);
/* Right after raft_group_close: still gets its arg before done does, once the machine is left
 * alone. Closing also waits for the log, which may be waiting for the space that the machine takes
 * up. */
void raft_group_when_still(struct raft_group *group, task_fn *still);
/* Closes the group and durably forgets its log and its vote. This server may hold the group
 * again only as a new member. */
void raft_group_remove(struct raft_group *group, done_fn *done, void *arg);

/* A hint to stand for election now. It unseats no live leader. */
void raft_group_campaign(struct raft_group *group);

/* The run given to apply is applied. May be called inside apply. */
void raft_group_applied(struct raft_group *group);
/* A checkpoint at index is durable, so the log up to there may go. */
void raft_group_checkpointed(struct raft_group *group, uint64_t index);

/* Copies the trouble of the disk that its machine uses. */
void raft_group_set_trouble(struct raft_group *group, const struct error *trouble);
/* Ask before proposing what would take space. ERR_NO_SPACE, which names a server and its disk, if
 * no quorum has any; ERR_BUSY if the trouble may pass soon, or another replica is about to lead. */
MUST_USE struct error *raft_group_check_room(struct raft_group *group);

/* Appends an entry, taking a reference of its own to the payload. Fails with ERR_NOT_LEADER,
 * ERR_BUSY (memory, or a transfer under way), ERR_NO_SPACE (the log's reserve is spent) or
 * ERR_INVALID (above RAFT_MAX_PAYLOAD), and then the tag does not come back. A leader accepts
 * proposals before it is ready. */
MUST_USE struct error *raft_group_propose(struct raft_group *group, struct blob_slice payload,
                                          void *tag);

#define RAFT_READ_NOW 0

/* *timestamp is T, or RAFT_READ_NOW to have T chosen and stored there; it is borrowed until done.
 * On success every entry below T is applied, and no leader will ever commit another, so a snapshot
 * at T is the same for ever. A T chosen here is above every write acknowledged before this call.
 * Fails with ERR_NOT_LEADER, ERR_TIMEOUT (at deadline_ms, by env_now_ms), ERR_BUSY, or ERR_INVALID
 * (T is far in the future). A leader that is not ready yet waits.
 *
 * With a NULL timestamp it confirms the latest state instead: on success the machine holds every
 * entry that any leader had applied before this call. It awaits no write, and syncs nothing.
 *
 * While the machine has a safe time, a read above it waits, and one of the latest state waits
 * until that safe time has moved. */
void raft_group_read(struct raft_group *group, uint64_t *timestamp, uint64_t deadline_ms,
                     done_fn *done, void *arg);

/* Starts to hand leadership to a voter, or with a zero id to whichever is fittest; changed tells if
 * it worked. Proposals are ERR_BUSY meanwhile, for silence_ms at most. Fails with ERR_NOT_LEADER,
 * ERR_INVALID or ERR_UNAVAILABLE. */
MUST_USE struct error *raft_group_transfer(struct raft_group *group, struct id server);
/* For as long as it is open, the replica acts as if its server were quiescing. */
void raft_group_quiesce(struct raft_group *group);
/* Stops leading at once, and leaves the rest to an election. Fails with ERR_NOT_LEADER. */
MUST_USE struct error *raft_group_step_down(struct raft_group *group);
/* Proposes new members, whose voters differ from the present ones by one server at most. A
 * server joins as a learner. The index and when each joined are filled in; with RAFT_JOINS_ANEW
 * there, a member leaves and its server joins again at once. Fails like a proposal;
 * also ERR_BUSY until the leader's first entry and the last change commit. */
MUST_USE struct error *raft_group_change_members(struct raft_group *group,
                                                 const struct raft_members *members, void *tag);

struct raft_status {
    enum raft_role role;
    bool ready; /* A leader that has applied all earlier terms. */
    uint64_t term;
    struct id leader; /* Zero if unknown. */
    /* The latest in the log, committed or not. Good until the next call on the group, or the end
     * of this loop turn. */
    const struct raft_members *members;
    const struct raft_members *committed; /* The latest known to be. Often the same pointer. */
    uint64_t first_index, last_index, durable_index, commit_index, applied_index;
    uint64_t copy_index; /* After copy_needed: a checkpoint before this is of no use. */
    uint64_t matched[RAFT_MAX_MEMBERS]; /* On a leader: how far each member's log is synced. */
    bool in_step[RAFT_MAX_MEMBERS]; /* ...and whether it answers, and has been sent all commits. */
};

struct raft_status raft_group_status(const struct raft_group *group);
